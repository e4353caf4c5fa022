import json

import pytest
import torch

from emotone.checkpoint import load_model
from emotone.errors import EmotoneError
from emotone.export.writing import probe_clips
from emotone.publishing import publish_adapter, publish_model
from emotone.training.lora import add_lora, load_adapter, merge_lora
from tests.publishing.conftest import add_records
from tests.publishing.stand_in import Repository
from tests.tiny_hybrid import save_tiny_hybrid

NAME = "org/adapter"


@pytest.fixture
def adapted(tmp_path):
    base, run = save_tiny_hybrid(tmp_path), tmp_path / "run"
    model, extractor = load_model(base)
    model = add_lora(model)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * parameter.requires_grad * torch.randn_like(parameter)
    merge_lora(model, extractor, run).save_pretrained(run)
    extractor.save_pretrained(run)
    return base, add_records(run, base=str(base))


def test_a_published_adapter_turns_its_base_into_the_adapted_model(hub, adapted, tmp_path):
    base, run = adapted
    publish_adapter(run, NAME)
    files = hub.repositories[NAME].files
    assert set(files) == {
        "README.md",
        "adapter_config.json",
        "adapter_model.safetensors",
        "emotone_config.json",
    }
    assert not [name for name, data in files.items() if tmp_path.name.encode() in data]
    assert json.loads(files["adapter_config.json"])["base_model_name_or_path"] == "(local)"
    (tmp_path / "downloaded").mkdir()
    for name, data in files.items():
        (tmp_path / "downloaded" / name).write_bytes(data)
    model, extractor = load_adapter(base, tmp_path / "downloaded")
    batch = extractor(probe_clips()[-1], return_tensors="pt")
    torch.testing.assert_close(model(**batch).logits, load_model(run)[0](**batch).logits, atol=1e-4, rtol=0)
    assert not torch.allclose(model(**batch).logits, load_model(base)[0](**batch).logits, atol=1e-2)


def test_a_run_without_an_adapter_is_refused(hub, run):
    with pytest.raises(EmotoneError, match="leave out --adapter"):
        publish_adapter(run, NAME)


def test_a_model_does_not_go_into_an_adapter_s_repository(hub, run):
    hub.repositories[NAME] = Repository(True, {"adapter_config.json": b"{}"})
    with pytest.raises(EmotoneError, match="Choose another repository"):
        publish_model(run, NAME)
    assert hub.repositories[NAME].commits == 0


def test_an_adapter_from_before_alignment_hears_its_clips_unaligned(adapted):
    base, run = adapted
    assert load_adapter(base, run / "adapter")[1].aligns_frames
    settings = json.loads((file := run / "adapter/emotone_config.json").read_text())
    del settings["aligns_frames"]
    file.write_text(json.dumps(settings))
    assert not load_adapter(base, run / "adapter")[1].aligns_frames
