"""The wheel as a user gets it: no extras, another folder, no network and a read-only home."""

import json
import shutil
import subprocess
import sys

import pytest

from emotone import Recognizer
from emotone.checkpoint import BUNDLED, bundled_names
from emotone.cli import COMMANDS
from tests.audio.recordings import SPEECH_FILE, encode
from tests.manual import ROOT
from tests.processes import PIP, install

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="uses bin/ and modes")]

# An exit, because a library could swallow an exception.
NO_NETWORK = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(99))
"""
NEEDS = {
    "train seteab-r4 --data clips --output run": "train",
    "adapt seteab-r4 --data clips --output run": "train",
    "evaluate seteab-r4 --data clips --output run": "train",
    "compare seteab-r4 --data clips --output run": "train",
    "publish seteab-r4 org/name --dry-run": "train",
    "export seteab-r4 --output model.onnx": "torch",
    "predict call.m4a --model hybrid": "torch",
    "predict call.m4a --device cuda": "torch",
    "predict call.m4a --plot call.png": "demo",
    "serve": "serve",
    "demo": "demo",
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    return next(folder.glob("emotone-*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    install(folder, wheel)
    size = sum(file.stat().st_size for file in (folder / "lib").rglob("*") if file.is_file())
    print(f"\nthe wheel is {wheel.stat().st_size / 1e6:.1f} MB, and the base install {size / 1e6:.0f} MB")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def run(installed, tmp_path):
    home, work, hook = tmp_path / "home", tmp_path / "work", tmp_path / "hook"
    home.mkdir(mode=0o555)
    work.mkdir()
    hook.mkdir()
    (hook / "sitecustomize.py").write_text(NO_NETWORK)
    encode(work / "call.m4a", "aac", 44_100)
    environment = {"HOME": str(home), "PATH": str(installed / "bin"), "PYTHONPATH": str(hook)}
    yield lambda *command: subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)
    # Modes do not bind root. This also sees ONNX Runtime's telemetry, which starts with an identifier there.
    assert list(home.iterdir()) == []
    assert [file.name for file in work.iterdir()] == ["call.m4a"]


def test_it_predicts_what_the_checkout_predicts(run, tmp_path):
    done = run("emotone", "predict", SPEECH_FILE, "call.m4a", "--format", "jsonl")
    assert (done.returncode, done.stderr) == (0, "")
    expected = Recognizer().predict([SPEECH_FILE, tmp_path / "work/call.m4a"])
    assert [json.loads(line)["scores"] for line in done.stdout.splitlines()] == [
        pytest.approx(prediction.scores, abs=1e-3) for prediction in expected
    ]


def test_every_bundled_file_is_installed_and_listed(run, installed):
    (there,) = installed.glob("lib/*/site-packages/emotone/checkpoints")
    assert {file.relative_to(there) for file in there.glob("*/*.*")} == {
        file.relative_to(BUNDLED) for file in BUNDLED.glob("*/*.*")
    }
    lines = run("emotone", "models").stdout.splitlines()
    assert sorted(line.split()[0].rstrip(":") for line in lines if line[0] != " ") == bundled_names()


def test_torch_is_absent(run):
    assert "No module named 'torch'" in run("python", "-c", "import torch").stderr
    assert 'pip install ".[torch]"' in run("python", "-c", "import emotone.hf").stderr


def test_every_command_is_tried():
    assert {command.split()[0] for command in NEEDS} | {"models"} == set(COMMANDS)


@pytest.mark.parametrize(("command", "extra"), NEEDS.items())
def test_a_missing_extra_names_its_install_command(run, command, extra):
    done = run("emotone", *command.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    assert f'pip install ".[{extra}]"' in done.stderr


def test_it_resolves_to_arm_wheels(wheel, tmp_path):
    # pip does not widen a platform to the older manylinux tags, as an ARM machine would.
    tags = ["manylinux2014", *(f"manylinux_2_{glibc}" for glibc in range(17, 29))]
    options = [f"--platform={tag}_aarch64" for tag in tags] + ["--only-binary=:all:", "--target", tmp_path]
    report = subprocess.check_output([*PIP, "install", "--dry-run", "--report", "-", *options, wheel])
    files = {each["metadata"]["name"]: each["download_info"]["url"] for each in json.loads(report)["install"]}
    assert all("aarch64" in files[name] for name in ("av", "numpy", "onnxruntime", "soxr"))
