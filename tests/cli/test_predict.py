import csv
import io
import json
import os
import random
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from emotone import EmotoneError, Recognizer
from emotone.cli import app
from tests.audio.recordings import RATE, SPEECH, SPEECH_FILE, babble, encode, silence, write_wav
from tests.export.tiny import SMALL_SETEAB, edit_json, mel_checkpoint, with_onnx
from tests.processes import EMOTONE

COMMAND = [*EMOTONE, "predict"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
CALL = np.concatenate([SPEECH, silence(2), SPEECH])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(with_onnx(mel_checkpoint(tmp_path_factory.mktemp("model"), **SMALL_SETEAB)))


@pytest.fixture
def predict(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(
        app, ["predict", "--model", model, *map(str, arguments)], catch_exceptions=False
    )


@pytest.fixture
def calls(tmp_path):
    (tmp_path / "calls").mkdir()
    for name, pitch in [("a", 100), ("b", 200), ("c", 300)]:
        write_wav(tmp_path / f"calls/{name}.wav", np.stack([CALL, babble(pitch, len(CALL) / RATE)], axis=1))
    return "calls"


def json_rows(text):
    return [json.loads(line) for line in text.splitlines()]


def test_jsonl_agrees_with_recognizer_and_a_bad_file_costs_only_itself(predict, model):
    Path("empty").mkdir()
    result = predict("gone.wav", "empty", SPEECH_FILE, "--format", "jsonl")
    *bad, good = json_rows(result.stdout)
    assert result.exit_code == 1
    assert [(row["file"], list(row)) for row in bad] == [
        (name, ["file", "error"]) for name in ("empty", "gone.wav")
    ]
    assert "gone.wav: No such file" in result.stderr
    assert list(good) == ["file", "label", "score", "scores", "duration", "seconds"]
    assert good == Recognizer(model).predict(SPEECH_FILE).to_dict()


def test_a_csv_timeline_has_a_row_for_each_file_channel_and_segment(predict, model, calls):
    result = predict(calls, "--timeline", "--channels", "split", "--format", "csv", "--labels", "sad, angry")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert list(rows[0]) == "file,channel,start,end,label,score,angry,sad,no_voice,error".split(",")  # noqa: SIM905
    files = Recognizer(model, labels=["sad", "angry"]).predict(calls, channels="split")
    assert [(r["file"], int(r["channel"]), float(r["end"]), float(r["sad"])) for r in rows] == [
        (side.file, side.channel, s.end, round(s.scores["sad"], 6))
        for sides in files
        for side in sides
        for s in side.segments
    ]


def test_the_table(predict, model):
    prediction = Recognizer(model).predict(write_wav(Path("call.wav"), CALL))
    header, row, *segments = predict("call.wav", "--timeline").stdout.splitlines()
    assert row.split()[:3] == [prediction.label, f"{prediction.score:.2f}", "9.4"]
    assert row.index("call.wav") == header.index("file")
    assert [line.split()[0] for line in segments] == [segment.label for segment in prediction.segments]


def test_names_stay_text(predict):
    names = ["=1+1.wav", "-a [b].wav", "x\x1b[2J\ny.wav", "caf\udce9.wav"]
    for name in names:
        Path(name).write_bytes(SPEECH_FILE.read_bytes())
    shown = ["=1+1.wav", "-a [b].wav", r"x\x1b[2J\ny.wav", r"caf\udce9.wav"]
    assert [line.rsplit("  ", 1)[1] for line in predict("--", *names).stdout.splitlines()[1:]] == shown
    rows = csv.DictReader(io.StringIO(predict("--format", "csv", "--", *names).stdout))
    assert [row["file"] for row in rows] == ["'=1+1.wav", "'-a [b].wav", *shown[2:]]
    assert [row["file"] for row in json_rows(predict("--format", "jsonl", "--", *names).stdout)] == names


@pytest.mark.parametrize("form", ["csv", "table"])
def test_redirected_rows_are_utf8_whatever_the_code_page(model, tmp_path, form):
    file = shutil.copy(SPEECH_FILE, tmp_path / "Zoë 通話.wav")
    command = [*COMMAND, file, "--model", model, "--format", form]
    assert str(file).encode() in subprocess.check_output(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )


def test_a_folders_recordings_are_known_by_their_content_and_the_rest_is_counted(predict):
    Path("mixed").mkdir()
    shutil.copy(SPEECH_FILE, "mixed/20270104-0930")
    for name, usual in (("broadcast.ts", "a.ts"), ("voice.mp4a", "a.m4a")):
        encode(Path(usual), "aac").rename(f"mixed/{name}")
    Path("mixed/app.ts").write_text("export const volume = 11;\n" * 50)
    Path("mixed/noise.bin").write_bytes(random.Random(0).randbytes(50_000))
    Path("mixed/notes.txt").write_text("none")
    os.mkfifo("mixed/pipe")
    for counts in ("3 scored, 0 failed, 0", "0 scored, 0 failed, 3"):
        result = predict("mixed", "--output", "mixed/rows.csv")
        assert counts in result.stderr and "skipped as not audio: 4, such as mixed/app.ts" in result.stderr


def test_a_plot_is_drawn_and_never_overwritten(predict):
    predict(SPEECH_FILE, "--plot", "clip.png")
    assert Image.open("clip.png").width > 1000
    with pytest.raises(EmotoneError, match="already exists"):
        predict(SPEECH_FILE, "--plot", "clip.png")


@pytest.mark.parametrize("options", [(), ("--timeline", "--channels", "split")])
@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_an_archive_cut_anywhere_resumes_to_the_same_rows(predict, calls, name, options):
    assert "3 scored, 0 failed, 0 already done" in predict(calls, "--output", name, *options).stderr
    whole = Path(name).read_bytes()
    line_ends = np.cumsum([len(line) for line in whole.splitlines(keepends=True)])
    for size in [0, 5, line_ends[0], line_ends[-2], len(whole) // 2, len(whole) - 1, len(whole)]:
        Path(name).write_bytes(whole[:size])
        predict(calls, "--output", name, "--jobs", 2, *options)
        assert Path(name).read_bytes() == whole


def test_an_archive_skips_what_is_done_and_retries_what_failed(predict, calls):
    Path("calls/b.wav").write_text("not yet")
    first = predict(calls, "--output", "rows.jsonl")
    assert (first.exit_code, first.stdout) == (1, "")
    assert "2 scored, 1 failed" in first.stderr
    write_wav("calls/b.wav")
    again = predict(Path(calls).absolute(), "--output", "rows.jsonl")
    assert "1 scored, 0 failed, 2 already done" in again.stderr
    assert [Path(row["file"]).stem for row in json_rows(Path("rows.jsonl").read_text())] == ["a", "c", "b"]


@pytest.mark.parametrize("name", ["mine.jsonl", "mine.csv"])
@pytest.mark.parametrize(
    "content", [b"file,notes\na.wav,mine\n", b"no line end", b'{"file": "a", "x": 1}\n', b"\xff\n"]
)
def test_a_users_file_is_never_taken_for_an_archive(predict, name, content):
    Path(name).write_bytes(content)
    with pytest.raises(EmotoneError, match="Choose another --output"):
        predict(SPEECH_FILE, "--output", name)
    assert Path(name).read_bytes() == content


def test_an_archive_does_not_mix_options_or_models(predict, model, tmp_path):
    predict(SPEECH_FILE, "--output", "rows.jsonl")
    other = with_onnx(mel_checkpoint(tmp_path / "other", hidden_size=16, num_levels=1))
    edit_json(shutil.copytree(model, tmp_path / "warmer") / "config.json", calibration_temperature=2.0)
    for options in (["--timeline"], ["--labels", "sad"], ["--model", other], ["--model", "warmer"]):
        with pytest.raises(EmotoneError, match="Choose another --output"):
            predict(SPEECH_FILE, "--output", "rows.jsonl", *options)


def test_a_repaired_archive_keeps_its_link_and_its_privacy(predict):
    Path("rows.jsonl").write_text('{"file": "torn')
    Path("rows.jsonl").chmod(0o600)
    Path("link.jsonl").symlink_to("rows.jsonl")
    predict(SPEECH_FILE, "--output", "link.jsonl")
    assert [row["file"] for row in json_rows(Path("rows.jsonl").read_text())] == [str(SPEECH_FILE)]
    assert Path("link.jsonl").is_symlink()
    assert {Path(name).stat().st_mode & 0o777 for name in ("rows.jsonl", ".rows.jsonl.index")} == {0o600}


def test_a_named_pipe_is_neither_an_archive_nor_read_twice(predict):
    os.mkfifo("pipe")
    with pytest.raises(EmotoneError, match="Give --output a file's name"):
        predict(SPEECH_FILE, "--output", "pipe")
    with pytest.raises(EmotoneError, match="Save it as a file"):
        predict("pipe", "--plot", "clip.png")


def test_a_recording_that_is_already_archived_is_still_drawn(predict):
    predict(SPEECH_FILE, "--output", "rows.jsonl")
    assert "1 already done" in predict(SPEECH_FILE, "--output", "rows.jsonl", "--plot", "clip.svg").stderr
    assert "<svg" in Path("clip.svg").read_text()


@pytest.fixture
def listening(model):
    """The command, part of the way through a wav on a pipe, with the first row that it gave."""
    wav = write_wav(io.BytesIO(), CALL, subtype="PCM_16", format="WAV").getvalue()
    with subprocess.Popen(
        [*COMMAND, "-", "--model", model, "--timeline", "--format", "jsonl"],
        # A shell's background job ignores Ctrl-C, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **PIPES,
    ) as process:
        process.stdin.write(wav[: 2 * 6 * RATE])
        process.stdin.flush()
        try:
            assert select.select([process.stdout], [], [], 30)[0], "nothing came before the pipe was closed"
            yield process, json.loads(process.stdout.readline()), wav
        finally:
            process.kill()


def test_a_pipe_is_read_as_it_arrives(listening, model):
    process, first, wav = listening
    process.stdin.write(wav[2 * 6 * RATE :])
    process.stdin.close()
    *later, overall = json_rows(process.stdout.read())
    assert overall == Recognizer(model).predict(wav).to_dict(timeline=True) | {"file": "-"}
    assert [first, *later] == [{"file": "-"} | segment for segment in overall["segments"]]


def test_ctrl_c_ends_quietly(listening):
    process, _, _ = listening
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert process.stderr.read() == b""


def test_a_closed_pipe_ends_quietly(model):
    with subprocess.Popen([*COMMAND, "--model", model, *[SPEECH_FILE] * 9], **PIPES) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait(30) != 0


def test_an_error_is_one_line_and_help_loads_nothing_heavy():
    failed = subprocess.run([*COMMAND, "a.wav", "--model", "nonesuch"], capture_output=True, text=True)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert failed.stderr.startswith("error: nonesuch: there is no such model")
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, emotone.cli; print(*sys.modules)"], text=True
    )
    assert not {"numpy", "torch", "av"} & set(loaded.split())


@pytest.fixture
def archive_job(model, tmp_path):
    (tmp_path / "many").mkdir()
    for number in range(600):
        (tmp_path / f"many/{number}.wav").symlink_to(SPEECH_FILE)
    command = [*COMMAND, tmp_path / "many", "--model", model, "--output"]
    subprocess.run([*command, tmp_path / "unbroken.jsonl"], check=True)
    return (
        [*command, tmp_path / "rows.jsonl"],
        tmp_path / "rows.jsonl",
        (tmp_path / "unbroken.jsonl").read_bytes(),
    )


@pytest.mark.slow
def test_twenty_kills_lose_and_repeat_nothing(archive_job):
    command, rows, unbroken = archive_job
    chance = random.Random(0)
    for size in sorted(chance.randrange(len(unbroken)) for _ in range(20)):
        with subprocess.Popen(command) as process:
            while process.poll() is None and not (rows.exists() and rows.stat().st_size > size):
                time.sleep(0.002)
            process.kill()
        assert unbroken.startswith(rows.read_bytes())
    subprocess.run(command, check=True)
    assert rows.read_bytes() == unbroken


@pytest.mark.slow
def test_a_full_disk_loses_nothing(archive_job):
    import resource

    command, rows, unbroken = archive_job
    full = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)),
    )
    assert (full.returncode, rows.read_bytes()) == (1, unbroken[:9999])
    assert "rows so far are kept" in full.stderr
    subprocess.run(command, check=True)
    assert rows.read_bytes() == unbroken


@pytest.mark.slow
def test_files_past_the_limits_are_refused_under_caps_on_memory_and_time(model, tmp_path):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    # The offsets of a wav's channels, rate and length.
    for name, offset, value in [("a", 22, b"\xff\xff"), ("b", 24, b"\1\0\0\0"), ("c", 40, b"\0\0\0\xf0")]:
        data = bytearray(SPEECH_FILE.read_bytes())
        data[offset : offset + len(value)] = value
        (tmp_path / f"{name}.wav").write_bytes(data)
    command = [*COMMAND, tmp_path, SPEECH_FILE, "--model", model, "--format", "jsonl"]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert ["error" in row for row in json_rows(result.stdout)] == [True, True, True, False]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ten_hours_take_under_300_mb(tmp_path):
    part = encode(tmp_path / "part.mp3", "libmp3lame", samples=CALL, write_xing="0", id3v2_version="0")
    (tmp_path / "day.mp3").write_bytes(part.read_bytes() * (36_000 * RATE // len(CALL)))
    code = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read())); " + COMMAND[2]
    command = [sys.executable, "-c", code, "predict", tmp_path / "day.mp3", "--timeline", "--format", "jsonl"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    megabytes = int(re.search(r"VmHWM:\s*(\d+)", result.stdout)[1]) * 1024 / 1e6
    print(f"peak memory: {megabytes:.0f} MB")
    assert json.loads(result.stdout.splitlines()[0])["duration"] >= 36_000
    assert megabytes < 300
    assert "%, 0 of 1 files" in result.stderr
