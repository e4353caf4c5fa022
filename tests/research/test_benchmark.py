import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from research.speed.measuring import Timing
from research.speed.report import cells
from tests.export.tiny import mel_checkpoint, with_onnx
from tests.tiny_hybrid import save_tiny_hybrid

SCRIPT = Path(__file__).parents[2] / "scripts" / "benchmark.py"


@pytest.mark.parametrize(
    ("kind", "shown"), [("faster", "300 times as fast"), ("within", "300 times the time")]
)
def test_a_ratio_is_the_right_way_round(kind, shown):
    ours, theirs = (0.002, 0.6) if kind == "faster" else (0.6, 0.002)
    assert cells(asdict(Timing("work", ours, "peer", theirs, kind)), 1)[-1] == shown


def run_quickly(folder, *arguments):
    model = with_onnx(mel_checkpoint(folder / "seteab"))
    command = [sys.executable, SCRIPT, *arguments, "--quick", "--model", model, "--output", folder / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == (folder / "out" / "speed.md").read_text()
    return {file.stem: json.loads(file.read_text())["rows"] for file in (folder / "out").glob("*.json")}


def test_a_chosen_case_is_saved_as_json_and_markdown(tmp_path):
    ((name, (row, _)),) = run_quickly(tmp_path, "threads").items()
    assert name == "threads" and row["ratio"] == pytest.approx(row["theirs"] / row["ours"])


@pytest.mark.slow
def test_every_case_runs(tmp_path):
    results = run_quickly(tmp_path, "all", "--hybrid", save_tiny_hybrid(tmp_path))
    assert len(results) == 17 and all(results.values())
    assert results["clip"][0]["ratio"] > 20
