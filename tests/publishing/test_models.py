import json
import subprocess
import sys

import numpy as np
import pytest
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner

from emotone import Recognizer
from emotone.cli import app
from emotone.errors import EmotoneError
from emotone.export import export_onnx, writing
from emotone.inference.engines import OnnxEngine
from emotone.publishing import publish_adapter, publish_model
from tests.audio.recordings import SPEECH, SPEECH_FILE
from tests.export.tiny import edit_json, hybrid_checkpoint, mel_checkpoint
from tests.publishing.conftest import add_records
from tests.publishing.stand_in import TOKEN, Handler, Repository
from tests.tiny_hybrid import save_tiny_hybrid

NAME = "org/model"
LOAD = """
import json, sys, numpy
names, samples = sys.argv[3:], numpy.load(sys.argv[2])
if remote := sys.argv[1] == "remote":
    sys.modules["emotone"] = None  # as where it is not installed
else:
    import emotone.hf
    for name in names:
        print(json.dumps(emotone.Recognizer(name).predict(samples, 16000).scores))
from transformers import pipeline
for name in names:
    classify = pipeline("audio-classification", model=name, **({"trust_remote_code": True} if remote else {}))
    print(json.dumps({row["label"]: row["score"] for row in classify(samples, top_k=99)}))
if remote:
    from transformers import AutoModel
    assert type(AutoModel.from_pretrained(names[0], trust_remote_code=True)).__name__ == "SeteabModel"
"""


def test_one_private_commit_holds_the_model_and_nothing_else(hub, run):
    result = publish_model(run, NAME)
    repository = hub.repositories[NAME]
    assert (repository.private, repository.commits, result.url) == (True, 1, f"{hub.url}/{NAME}")
    assert {name: len(data) for name, data in repository.files.items()} == result.files
    code = {name for name in repository.files if name.endswith(".py")}
    assert "modeling_seteab.py" in code and not code & {"stray.py", "modeling_hybrid.py"}
    assert set(repository.files) - code == {
        *("README.md", "config.json", "preprocessor_config.json", "model.safetensors", "model.onnx"),
        *("recipe.yaml", "run.json"),
    }
    assert repository.files["model.safetensors"] == (run / "model.safetensors").read_bytes()


def test_no_path_speaker_or_token_goes_along(hub, tmp_path):
    teacher = add_records(mel_checkpoint(tmp_path / "private-teacher", num_levels=1), corpora=["emodb"])
    run = add_records(save_tiny_hybrid(tmp_path), base="private-base", distillation={"teacher": str(teacher)})
    publish_model(run, NAME)
    files = hub.repositories[NAME].files
    assert "onnx/model.onnx" in files and b"EmoDB" in files["README.md"]
    for secret in (str(tmp_path), tmp_path.name, "private-", "calls/one", TOKEN, sys.prefix):
        assert not [name for name, data in files.items() if secret.encode() in data], secret


@pytest.mark.parametrize("how", ["installed", "remote"])
def test_published_models_give_the_local_scores(hub, run, tmp_path, how):
    samples = SPEECH
    np.save(tmp_path / "samples.npy", samples)
    models = {"org/seteab": run, "org/hybrid": save_tiny_hybrid(tmp_path)}
    for name, folder in models.items():
        publish_model(folder, name)
    command = [sys.executable, "-c", LOAD, how, tmp_path / "samples.npy", *models]
    done = subprocess.run(
        command, env=hub.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    local = [
        pytest.approx(Recognizer(folder).predict(samples, 16000).scores, abs=1e-3)
        for folder in models.values()
    ]
    assert list(map(json.loads, done.stdout.splitlines())) == local * (2 if how == "installed" else 1)
    assert "does not match" not in done.stderr


def test_a_hybrid_that_runs_without_torch_does_so_from_the_hub(hub, tmp_path):
    run = save_tiny_hybrid(tmp_path, acoustic_backbone=None, trains_semantic=True)
    export_onnx(run, run / "model.onnx", int8=True)
    publish_model(run, NAME)
    files = hub.repositories[NAME].files
    assert files["model.onnx"] == (run / "model.onnx").read_bytes() and "onnx/model.onnx" not in files
    assert b"base install, without torch" in files["README.md"] and b"(fine-tuned)" in files["README.md"]
    assert isinstance(Recognizer(NAME).scorer.engine, OnnxEngine)


def test_a_stale_graph_is_exported_afresh(hub, run):
    export_onnx(run, run / "model.onnx")
    edit_json(run / "config.json", calibration_temperature=2.0)
    publish_model(run, NAME)
    assert isinstance(Recognizer(NAME).scorer.engine, OnnxEngine)


def test_a_hybrid_too_large_for_onnx_is_published_without(hub, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(writing, "LARGEST_FILE", 1)
    run = hybrid_checkpoint(tmp_path / "run")
    publish_model(run, NAME)
    files = hub.repositories[NAME].files
    assert not [name for name in files if "onnx" in name] and b"onnx" not in files["README.md"]
    assert b"It needs emotone's `torch` extra" in files["README.md"]
    assert f"No ONNX file is published. {run} is over" in capsys.readouterr().err

    weights = {name: tensor.clone() for name, tensor in load_file(run / "model.safetensors").items()}
    weights["head.emotion.bias"].fill_(float("nan"))
    save_file(weights, run / "model.safetensors", {"format": "pt"})
    with pytest.raises(EmotoneError, match="not finite"):
        publish_model(run, NAME)


def test_a_dry_run_lists_the_files_and_needs_no_hub(hub, run, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    result = CliRunner().invoke(app, ["publish", str(run), NAME, "--dry-run"])
    assert result.exit_code == 0, result.exception
    assert {"model.safetensors", "model.onnx", "README.md"} <= set(result.stdout.split())
    assert hub.actions == []


def test_public_applies_only_to_a_new_repository(hub, run):
    hub.repositories["org/old"] = Repository(private=True)
    for name in (NAME, "org/old"):
        result = CliRunner().invoke(app, ["publish", str(run), name, "--public", "--license", "mit"])
    assert (hub.repositories[NAME].private, hub.repositories["org/old"].private) == (False, True)
    assert "which is private" in result.stderr and "keeps its visibility" in result.stderr
    assert b"license: mit" in hub.repositories[NAME].files["README.md"]


def test_a_repository_that_is_already_public_must_be_asked_for(hub, run):
    repository = hub.repositories[NAME] = Repository(private=False)
    for send in (publish_model, publish_adapter):
        with pytest.raises(EmotoneError, match=r"exists and is public.*--public"):
            send(run, NAME)
    assert set(hub.actions) == {"info"}
    assert publish_model(run, NAME, public=True).private is False and repository.commits == 1


def test_a_repository_that_turns_public_meanwhile_is_refused_too(hub, run, monkeypatch):
    create = Handler.create

    def after_someone_else(request):
        hub.repositories[NAME] = Repository(private=False)
        create(request)

    monkeypatch.setattr(Handler, "create", after_someone_else)
    with pytest.raises(EmotoneError, match="HTTP 409"):
        publish_model(run, NAME)
    assert hub.repositories[NAME].files == {}


@pytest.mark.parametrize(
    ("action", "status", "reason"),
    [
        ("batch", 403, "Private repository storage limit reached"),
        ("store", 400, "The part is too small"),
        ("commit", 400, "Your push was rejected because it contains a secret"),
        ("create", 429, "You have created too many repositories today"),
        ("validate", 400, "base_model is not valid"),
    ],
)
def test_the_hub_s_own_reason_is_given(hub, run, action, status, reason):
    hub.faults[action], hub.reason = status, reason
    with pytest.raises(EmotoneError, match=f"HTTP {status}: {reason}") as raised:
        publish_model(run, NAME)
    assert "hf auth login" not in str(raised.value)
    assert bool(hub.repositories) == (action not in ("create", "validate"))


def test_a_repeated_upload_commits_only_when_something_changed(hub, run):
    publish_model(run, NAME)
    publish_model(run, NAME)
    repository = hub.repositories[NAME]
    assert repository.commits == 1
    repository.files |= {"onnx/model.onnx": b"of an earlier hybrid", "NOTES.md": b"the owner's"}
    edit_json(run / "config.json", calibration_temperature=2.0)
    publish_model(run, NAME)
    assert repository.commits == 2 and b"temperature of 2.000" in repository.files["README.md"]
    assert "onnx/model.onnx" not in repository.files and "NOTES.md" in repository.files


@pytest.mark.parametrize(("action", "fault"), [("store", 412), ("commit", "drop")])
def test_an_interrupted_upload_leaves_nothing_half_done_and_can_be_repeated(hub, run, action, fault):
    hub.faults[action] = fault
    with pytest.raises(EmotoneError, match="Run the same command again"):
        publish_model(run, NAME)
    assert hub.repositories[NAME].files == {}
    hub.faults.clear()
    publish_model(run, NAME)
    assert hub.repositories[NAME].commits == 1


def test_a_refused_token_names_the_cure_and_is_not_shown(hub, run, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(EmotoneError, match="hf auth login") as raised:
        publish_model(run, NAME)
    assert "hf_wrong" not in str(raised.value) and hub.repositories == {}


def test_mistakes_are_found_before_the_hub_is_changed(hub, run, monkeypatch):
    for name, message in (("model", "names no owner"), ("org/a b", "cannot name a repository")):
        with pytest.raises(EmotoneError, match=message):
            publish_model(run, name)
    (run / "model.safetensors").write_bytes((run / "model.safetensors").read_bytes()[:-100])
    with pytest.raises(EmotoneError, match="cannot be loaded"):
        publish_model(run, NAME)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(EmotoneError, match="needs a Hub token"):
        publish_model(run, NAME)
    assert set(hub.actions) == {"info"}


def test_a_licence_is_spelled_as_the_hub_does_and_an_unknown_one_has_its_cure(hub, run):
    with pytest.raises(EmotoneError, match=r'"license" must be one of .* Give --license'):
        publish_model(run, NAME, licence="Proprietary")
    assert hub.repositories == {}
    publish_model(run, NAME, licence="CC BY 4.0")
    assert b"license: cc-by-4.0\n" in hub.repositories[NAME].files["README.md"]


def test_the_publisher_is_told_what_the_card_lacks(run, tmp_path, capsys):
    publish_model(run, NAME, dry_run=True)
    assert "the card" not in capsys.readouterr().err
    add_records(run, base=str(tmp_path / "deleted"))
    (run / "metrics.json").write_text(json.dumps({"model": "seteab-r4"}))
    publish_model(run, NAME, dry_run=True)
    said = capsys.readouterr().err
    assert "metrics.json scores another model" in said and "cannot credit its corpora" in said


def test_a_published_hybrid_runs_without_torch_and_without_its_weights(hub, tmp_path):
    publish_model(folder := save_tiny_hybrid(tmp_path), NAME)
    program = (
        "import sys, json; sys.modules['torch'] = None; from emotone import Recognizer\n"
        "r = Recognizer(sys.argv[1]); fetched = [f.name for f in r.folder.iterdir()]\n"
        "print(json.dumps([r.predict(sys.argv[2]).scores, r.precision, fetched]))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, NAME, SPEECH_FILE],
        env=hub.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    scores, precision, fetched = json.loads(done.stdout)
    assert precision == "int8" and "model.safetensors" not in fetched
    assert scores == pytest.approx(Recognizer(folder).predict(SPEECH_FILE).scores, abs=0.05)
