"""`emotone predict --output`, while the files, the folders and the archive change between runs."""

import csv
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from emotone import EmotoneError, Recognizer
from emotone.annotations.rows import JsonRows
from emotone.cli.archive import Archive
from tests.audio.recordings import RATE, SPEECH, write_wav
from tests.cli.test_predict import COMMAND, json_rows, model, predict  # noqa: F401

# ruff: noqa: F811


def record(file, seconds):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    return write_wav(Path(file), SPEECH[: int(seconds * RATE)])


def durations(archive):
    text = Path(archive).read_text(encoding="utf-8")
    rows = csv.DictReader(text.splitlines()) if ".csv" in str(archive) else json_rows(text)
    return [(row["file"], float(row.get("duration") or 0)) for row in rows]


@pytest.fixture(params=["rows.jsonl", "rows.csv"])
def output(request):
    return request.param


def test_a_changed_file_is_scored_again_and_its_old_rows_are_kept_aside(predict, output):
    record("a.wav", 1), record("b.wav", 1)
    predict(".", "--output", output)
    record("a.wav", 2)
    os.utime("b.wav", (0, 0))
    said = predict(".", "--output", output).stderr
    assert "1 scored, 0 failed, 1 already done" in said and f"{output}.replaced" in said
    assert durations(output) == [("b.wav", 1), ("a.wav", 2)]
    assert durations(f"{output}.replaced") == [("a.wav", 1)]


def test_a_change_is_seen_though_the_size_and_the_date_stay(predict, model):
    before = record("a.wav", 1).stat()
    predict("a.wav", "--output", "rows.jsonl")
    write_wav("a.wav", SPEECH[RATE : 2 * RATE])
    os.utime("a.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    predict("a.wav", "--output", "rows.jsonl")
    assert json_rows(Path("rows.jsonl").read_text()) == [Recognizer(model).predict("a.wav").to_dict()]


def test_a_file_that_grows_while_it_is_scored_is_not_done(model, tmp_path):
    recognizer, file = Recognizer(model), str(record(tmp_path / "a.wav", 1))
    for seconds in (2, 3):
        archive = Archive(tmp_path / "rows", JsonRows(recognizer.labels, False, False), {"identity": 1})
        with archive.resume([file]) as waiting:
            assert waiting == [file]
            prediction = recognizer.predict(file)
            record(file, seconds)
            archive.write(file, [prediction])


def test_the_same_name_in_another_folder_gets_rows_of_its_own(predict, output, tmp_path, monkeypatch):
    record("january/a.wav", 1), record("february/a.wav", 2)
    for month, done in [("january", 0), ("february", 0), ("january", 1), ("february", 1)]:
        monkeypatch.chdir(tmp_path / month)
        assert f"{done} already done" in predict(".", "--output", tmp_path / output).stderr
    assert durations(tmp_path / output) == [("a.wav", 1), (str(tmp_path / "february/a.wav"), 2)]


def test_every_spelling_of_a_path_shares_one_row(predict, output):
    file = record("calls/a.wav", 1)
    Path("link").symlink_to("calls")
    os.link(file, "calls/A.WAV")  # as a file system that ignores case would have it
    spellings = [file, "./calls/a.wav", file.absolute(), "calls/../calls//a.wav", "link/a.wav", "calls/A.WAV"]
    assert "1 scored, 0 failed, 0 already" in predict(*spellings, "--output", output).stderr
    for spelling in spellings:
        assert "0 scored, 0 failed, 1 already" in predict(spelling, "--output", output).stderr
    assert durations(output) == [("calls/a.wav", 1)]


@pytest.mark.parametrize("options", [(), ("--timeline", "--channels", "split")])
def test_rows_outlive_their_file(predict, output, options):
    file = record("a.wav", 1)
    predict(file, "--output", output, *options)
    rows = Path(output).read_bytes()
    file.unlink()
    assert predict(file, "--output", output, *options).exit_code == 0
    assert Path(output).read_bytes() == rows


def test_the_error_of_a_missing_folder_goes_once_it_is_there(predict, output):
    assert predict("calls", "--output", output).exit_code == 1
    record("calls/a.wav", 1)
    predict("calls", "--output", output)
    assert durations(output) == [("calls/a.wav", 1)]


def test_a_project_can_be_copied_and_its_recordings_moved(predict, tmp_path, monkeypatch):
    record("first/calls/a.wav", 1)
    monkeypatch.chdir("first")
    predict("calls", "--output", "rows.csv")
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "second"))
    assert "1 already done" in predict("calls", "--output", "rows.csv").stderr
    Path("calls").rename(tmp_path / "calls")
    monkeypatch.chdir(tmp_path)
    assert "1 already done" in predict("calls", "--output", "second/rows.csv").stderr


def test_a_second_run_is_kept_out_until_the_first_ends(model, tmp_path):
    file, output = record(tmp_path / "a.wav", 1), tmp_path / "rows.jsonl"
    os.mkfifo(pipe := tmp_path / "slow")
    command = [*COMMAND, "--model", model, "--output", output, file]
    with subprocess.Popen([*command, pipe]) as first, pipe.open("wb") as writer:
        second = subprocess.run(command, capture_output=True, text=True)
        writer.write(file.read_bytes())
    assert (first.returncode, second.returncode) == (0, 1) and "another run" in second.stderr
    assert durations(output) == [(str(file), 1), (str(pipe), 1)]


def test_rows_of_an_unknown_model_are_never_added_to(predict, output):
    record("a.wav", 1), record("b.wav", 1)
    Path(output).write_text(rows := predict("a.wav", "--format", output[5:]).stdout)
    Path(f".{output}.model").write_text("{}")  # as version 0.1 left
    with pytest.raises(EmotoneError, match=r"earlier emotone.*Choose another --output"):
        predict("b.wav", "--output", output)
    assert Path(output).read_text() == rows


def test_rows_from_elsewhere_are_not_taken_for_the_archives_own(predict):
    record("a.wav", 1), record("b.wav", 1)
    predict("a.wav", "--output", "rows.jsonl")
    own = Path("rows.jsonl").read_text()
    Path("rows.jsonl").write_text(other := json.dumps(json.loads(own) | {"score": 0.123}) + "\n")
    with pytest.raises(EmotoneError, match=r"a\.wav were edited or come from elsewhere"):
        predict("b.wav", "--output", "rows.jsonl")
    predict("a.wav", "--output", "rows.jsonl")
    assert (Path("rows.jsonl").read_text(), Path("rows.jsonl.replaced").read_text()) == (own, other)


def test_an_option_that_the_model_ignores_does_not_stop_it_resuming(predict):
    predict(record("a.wav", 1), "--output", "rows.jsonl")
    assert "1 already done" in predict("a.wav", "--output", "rows.jsonl", "--int8").stderr


@pytest.mark.parametrize("name", ["x.xlsx", "x.wav", "x.docx"])
def test_a_name_that_promises_another_format_is_refused(predict, name):
    with pytest.raises(EmotoneError, match="does not write"):
        predict(record("a.wav", 1), "--output", name)
    assert [file.name for file in Path().iterdir()] == ["a.wav"]
    predict("a.wav", "--output", name, "--format", "jsonl")
    assert durations(name) == [("a.wav", 1)]


def test_after_any_history_each_file_has_one_row_which_is_current(predict, output):
    chance, seconds = random.Random(0), {}
    for _ in range(25):
        name = f"calls/{chance.randrange(4)}.wav"
        seconds[name] = chance.choice([0.5, 0.75, 1])
        record(name, seconds[name])
        for file in (Path(output), Path(f".{output}.index")):
            if file.exists() and chance.random() < 0.3:  # a power cut can lose the end of either
                os.truncate(file, max(file.stat().st_size - chance.randrange(60), 0))
        predict(chance.choice(["calls", "./calls/"]), "--output", output)
        assert sorted(durations(output)) == sorted(seconds.items())


def test_many_files_go_to_processes_and_give_the_same_rows(predict, monkeypatch):
    files = [record(f"{number}.wav", 1 + number % 3) for number in range(7)]
    files.insert(3, "missing.wav")
    alone = predict(*files, "--format", "jsonl", "--jobs", "1")
    monkeypatch.setattr("emotone.cli.workers.FEWEST_FILES", 2)
    monkeypatch.setattr("emotone.cli.workers.TURN_FILES", 3)
    monkeypatch.setattr("emotone.inference.opening.available_cores", lambda: 2)
    monkeypatch.setattr("emotone.inference.engines.OnnxEngine.__call__", None)  # in this process alone
    shared = predict(*files, "--format", "jsonl", "--jobs", "2")
    assert (shared.exit_code, shared.stdout) == (1, alone.stdout) and "missing.wav" in shared.stderr
