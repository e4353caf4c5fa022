import json

import pytest

import emotone
from emotone.checkpoint import bundled_names
from emotone.training import load_recipe
from research.bundle import FILES, RELEASE_RECIPES, bundle
from tests.export.tiny import SMALL_SETEAB, mel_checkpoint


def test_a_bundled_checkpoint_is_replaced_only_by_a_whole_one(tmp_path, monkeypatch):
    monkeypatch.setattr(emotone, "__file__", str(tmp_path / "__init__.py"))
    (bundled := tmp_path / "checkpoints/seteab-r4").mkdir(parents=True)
    (bundled / "metrics.json").write_text("{}")
    run = mel_checkpoint(tmp_path / "run", **SMALL_SETEAB)
    (run / "run.json").write_text(json.dumps({"corpora": ["cremad"]}))
    (run / "recipe.yaml").write_text(load_recipe(RELEASE_RECIPES / "release-seteab-r4.yaml").to_yaml())
    with pytest.raises(FileNotFoundError, match=r"model\.onnx"):
        bundle(run, "seteab-r4")
    assert [file.name for file in bundled.parent.glob("*/*")] == ["metrics.json"]

    (run / "model.onnx").write_bytes(b"graph")
    bundle(run, "seteab-r4")
    assert {file.name: file.read_bytes() for file in bundled.parent.glob("*/*")} == {
        name: (run / name).read_bytes() for name in FILES
    }


@pytest.mark.parametrize("name", bundled_names())
def test_a_bundled_checkpoint_carries_its_release_recipe(name):
    assert load_recipe(f"release-{name}") == load_recipe(RELEASE_RECIPES / f"release-{name}.yaml")
