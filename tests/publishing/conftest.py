import json
import os

import pytest
import yaml
from huggingface_hub import constants

from tests.export.tiny import SMALL_SETEAB, mel_checkpoint
from tests.publishing.stand_in import TOKEN, Hub

SCORES = {"ua": 0.612, "wa": 0.634, "macro_f1": 0.598, "ece": 0.041}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The stand-in, as the only Hub that this process and `hub.environment` know of."""
    server = Hub()
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf-home/hub"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    server.environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_ENDPOINT": server.url,
        "HF_TOKEN": TOKEN,
        "HF_HOME": str(tmp_path / "hf-home"),
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    }
    yield server
    server.shutdown()
    server.server_close()


def add_records(folder, corpora=("cremad", "own"), **recipe):
    """What a run leaves beside its weights, private files included."""
    recipe = {"name": "seteab-r4", "epochs": 7, **recipe}
    data = {"train": {"clips": 1200, "hours": 1.5, "speakers": 12, "labels": {"angry": 600, "sad": 600}}}
    run = {
        "recipe": recipe["name"],
        "base": recipe.get("base"),
        "seed": 3,
        "corpora": list(corpora),
        "data": data,
        "epochs": 7,
        "seconds": 60,
    }
    (folder / "run.json").write_text(json.dumps(run | {"validation": SCORES | {"ua": 0.7}, "test": SCORES}))
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    (folder / "clips.csv").write_text(
        "id,corpus,digest,speaker,split\ncalls/one.wav,own,ab,private-speaker,train\n"
    )
    for private in ("training_args.bin", "one.wav", "notes.json", "stray.py"):
        (folder / private).write_text("private-speaker")
    return folder


@pytest.fixture
def run(tmp_path):
    return add_records(mel_checkpoint(tmp_path / "run", **SMALL_SETEAB))
