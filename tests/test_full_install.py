"""The `train` extra, from a git URL into a new environment, used away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest

from emotone import Recognizer
from tests.audio.recordings import SPEECH_FILE
from tests.evaluation.pitches import write_manifest
from tests.manual import ROOT
from tests.processes import install

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="uses bin/")]

PIPELINE = """
import json, sys, emotone.hf, transformers
assert sys.prefix in emotone.__file__
classify = transformers.pipeline("audio-classification", model=emotone.checkpoint_path("compact"))
print(json.dumps({row["label"]: row["score"] for row in classify(sys.argv[1], top_k=99)}))
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    torch = f"torch=={version('torch').partition('+')[0]}"
    url = f"git+file://localhost{ROOT}"  # older pips need a host
    install(folder, "--no-compile", torch, f"emotone[train] @ {url}")
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("torchaudio", ["absent", "broken"])
def test_it_predicts_and_trains(installed, tmp_path, torchaudio):
    def run(program, *arguments):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [installed / "bin" / program, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    if torchaudio == "broken":  # built for another torch
        install(installed, "--no-compile", "--no-deps", "torchaudio==2.8.0", "torchcodec==0.7.0")
    failure = "ModuleNotFoundError" if torchaudio == "absent" else "OSError"
    assert failure in run("python", "-c", "import torchaudio").stderr

    piped = run("python", "-c", PIPELINE, SPEECH_FILE)
    assert piped.returncode == 0, piped.stderr
    assert json.loads(piped.stdout) == pytest.approx(Recognizer().predict(SPEECH_FILE).scores, abs=1e-3)

    manifest = write_manifest(
        tmp_path, [(who, label, label) for who in "abcde" for label in ["angry", "sad"] * 2]
    )
    trained = run("emotone", "train", "seteab-r4", "--data", manifest, "--output", "run", "epochs=2")
    assert trained.returncode == 0, trained.stderr
    predicted = run("emotone", "predict", SPEECH_FILE, "--model", "run", "--format", "jsonl")
    assert list(json.loads(predicted.stdout)["scores"]) == ["angry", "sad", "no_voice"]
