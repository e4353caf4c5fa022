from typer.testing import CliRunner

from emotone.checkpoint import describes_checkpoint
from emotone.cli import app
from tests.export.test_export import open_session
from tests.export.tiny import SMALL_SETEAB, mel_checkpoint


def test_export_writes_a_file_and_replaces_one_only_when_asked(tmp_path):
    model, file = mel_checkpoint(tmp_path / "model", **SMALL_SETEAB), tmp_path / "new" / "model.onnx"
    command = ["export", str(model), "--output", str(file)]
    assert "of torch's" in CliRunner().invoke(app, command).stderr
    first = file.read_bytes()

    assert "--overwrite" in str(CliRunner().invoke(app, [*command, "--int8"]).exception)
    assert file.read_bytes() == first

    assert CliRunner().invoke(app, [*command, "--int8", "--overwrite"]).exit_code == 0
    metadata = open_session(file).get_modelmeta().custom_metadata_map
    assert metadata["precision"] == "int8" and describes_checkpoint(metadata, model)
