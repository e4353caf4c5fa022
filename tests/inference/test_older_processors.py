"""Low precision on a processor without AVX-512, which oneDNN imitates when it is held to AVX2."""

import json
import os
import platform
import subprocess
import sys

import pytest

from emotone import Recognizer
from tests.audio.recordings import SPEECH_FILE

PROGRAM = """
import json, sys, torch
from emotone import Recognizer
from emotone.training.trainer import uses_bfloat16

def scores(**precision):
    return Recognizer(sys.argv[1], 1, **precision).predict(sys.argv[2]).scores

found = {"bfloat16": scores(bfloat16=True)}
with torch.autocast("cpu", torch.bfloat16):
    found["autocast"] = scores()
found["trains in it"] = [uses_bfloat16(asked, torch.device("cpu")) for asked in ("auto", "bfloat16")]
print(json.dumps(found))
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="AVX2 is x86's")
def test_low_precision_gives_way_to_float32(hybrid):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, hybrid, SPEECH_FILE],
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    found, exact = json.loads(done.stdout), Recognizer(hybrid).predict(SPEECH_FILE).scores
    assert found["bfloat16"] == pytest.approx(exact, abs=1e-5)
    assert found["autocast"] == pytest.approx(exact, abs=0.03)
    assert found["trains in it"] == [False, False]
    assert "float32 is used instead" in done.stderr
