"""The example scripts and the manual's code, run as users would, on the bundled model."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from emotone import Recognizer
from emotone.audio import read_audio
from emotone.cli import COMMANDS, app
from tests import manual
from tests.audio.recordings import EXAMPLES, RATE, SPEECH, SPEECH_FILE, at_rate, silence, write_wav


@pytest.fixture(scope="module")
def expected():
    return Recognizer().predict(SPEECH_FILE)


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "calls").mkdir()
    shutil.copy(SPEECH_FILE, tmp_path / "calls/a.wav")
    write_wav(tmp_path / "calls/b.wav", silence(1))
    (tmp_path / "calls/c.wav").touch()
    return tmp_path / "calls"


def assert_scored(parquet, expected):
    rows = pd.read_parquet(parquet).sort_values("file")
    assert list(rows.label[:2]) == [expected.label, "no_voice"]
    assert rows.score.iloc[0] == pytest.approx(expected.score)
    assert "empty" in rows.error.iloc[2]


def test_the_example_clip_is_a_voice(expected):
    assert expected.scores["no_voice"] < 0.1


def test_models_lists_the_default_with_its_labels(expected):
    name, labels, *_ = CliRunner().invoke(app, ["models"]).stdout.splitlines()
    assert name.startswith("compact (the default)")
    assert labels.strip().split(", ") == list(expected.scores)


@pytest.mark.parametrize("name", ["predict_clip.py", "use_pipeline.py"])
def test_one_clip(run_example, expected, name):
    label, score = run_example(name, SPEECH_FILE).split()[:2]
    assert (label, float(score.strip("()"))) == (expected.label, pytest.approx(expected.score, abs=0.006))


def test_an_outburst_is_found_in_ten_neutral_minutes(run_example, sample_data, tmp_path):
    def clips(emotion):
        return [read_audio(file) for file in sorted((sample_data / "cremad").rglob(f"*_{emotion}_*.wav"))]

    # Clips on which the model agrees with the actor: this tests the search, and not the model.
    recognizer = Recognizer()
    neutral = [clip for clip in clips("NEU") if recognizer.predict(clip, RATE).label == "neutral"]
    outburst = max(clips("ANG"), key=lambda clip: recognizer.predict(clip, RATE).scores["angry"])[: 3 * RATE]
    talk = np.resize(np.concatenate(neutral), 600 * RATE)
    write_wav(tmp_path / "call.wav", np.insert(talk, 417 * RATE, outburst), subtype="PCM_16")
    _, start, _, end, *_ = run_example("angriest_moments.py", tmp_path).split()
    assert 413 < float(start) < 417 + len(outburst) / RATE / 2 < float(end) < 424


def test_the_microphone(run_example, monkeypatch):
    audio = at_rate(np.concatenate([SPEECH, silence(2), SPEECH]), 48_000)
    chunks = np.array_split(audio[:, None], 200)

    def read(_):
        if not chunks:
            raise KeyboardInterrupt
        return chunks.pop(0), False

    microphone = SimpleNamespace(samplerate=48_000.0, read=read)
    monkeypatch.setitem(
        sys.modules, "sounddevice", SimpleNamespace(InputStream=lambda **_: nullcontext(microphone))
    )
    lines = run_example("listen_to_microphone.py").split("\n")[:-1]
    assert [line.split()[-2] for line in lines] == [
        s.label for s in Recognizer().predict(audio, 48_000).segments
    ]


def test_datasets_map_in_two_processes(folder, tmp_path, expected):
    subprocess.run(
        [sys.executable, EXAMPLES / "score_with_datasets.py", folder, tmp_path / "s.parquet"], check=True
    )
    assert_scored(tmp_path / "s.parquet", expected)


def test_the_ray_worker_on_a_batch_as_ray_gives_it(folder, tmp_path, expected):
    worker = runpy.run_path(str(EXAMPLES / "score_with_ray.py"))["Score"]()
    batch = {"file": np.array([str(file) for file in sorted(folder.iterdir())], dtype=object)}
    worker(batch).to_pandas().to_parquet(tmp_path / "s.parquet")
    assert_scored(tmp_path / "s.parquet", expected)


@pytest.mark.slow
def test_ray_data_on_a_local_cluster(folder, tmp_path, expected):
    """Ray asks cloud metadata services about the machine unless it finds a cluster's configuration.

    So it gets an empty one, and a network of its own that has only loopback.
    """
    pytest.importorskip("ray.data", reason='needs `pip install "ray[data]"`')
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("needs Linux's unshare and ip")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    subprocess.run(
        [*isolated, sys.executable, EXAMPLES / "score_with_ray.py", folder, tmp_path / "scores"],
        env=os.environ | {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0"},
        check=True,
        timeout=300,
    )
    assert_scored(tmp_path / "scores", expected)


def test_the_manuals_code_and_commands(tmp_path, monkeypatch, expected):
    page = "docs/predicting.md"
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES, "examples", ignore=shutil.ignore_patterns("browser"))
    (tmp_path / "calls").mkdir()
    for name in ("call.wav", "calls/a.wav"):
        write_wav(name, np.stack([SPEECH, SPEECH[::-1]], axis=1))
    assert manual.run_python(page)["prediction"].scores == expected.scores
    assert len(manual.commands(page)) > 4
    for command in manual.commands(page):
        manual.run_command(command)


def test_the_reference_lists_every_command_and_only_names_that_exist():
    page = (manual.ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [command for command in COMMANDS if not re.search(f"`{command}[ `]", page)] == []
    rows = re.findall(r"^\| `(emotone[.\w]*)` \| (`.*) \|$", page, re.MULTILINE)
    assert len(rows) > 5
    for module, names in rows:
        for name in re.findall(r"`(\w+)`", re.sub(r"\(.*\)", "", names)):
            assert hasattr(import_module(module), name), f"{module}.{name}"
