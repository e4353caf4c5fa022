import contextlib
import datetime
import json
import random
import time
import zipfile

import openpyxl
import pytest

from emotone.annotations import sheets
from emotone.corpora import column, make_splits
from emotone.corpora.manifests import read_manifest
from emotone.errors import EmotoneError
from tests.corpora.made import load, rows, write_wavs

CLEAN = """path,label,speaker,start,end
calls/a.wav,angry,zoë,0.5,1.25
calls/a.wav,sad,ben,1.5,2
b 1.wav,angry,7,,
"""
EXPECTED = [
    ("calls/a.wav#0.5-1.25", "angry", "zoë", 0.5, 1.25),
    ("calls/a.wav#1.5-2.0", "sad", "ben", 1.5, 2),
    ("b 1.wav", "angry", "7", None, None),
]
FIELDS = ("id", "label", "speaker", "start", "end")
CELLS = [
    ["path", "label", "speaker", "start", "end"],
    ["calls/a.wav", "angry", "zoë", 0.5, 1.25],
    ["calls/a.wav", "sad", "ben", 1.5, 2],
    ["b 1.wav", "angry", 7.0, None, None],
]


@pytest.fixture
def save(tmp_path):
    write_wavs(tmp_path, ["calls/a.wav", "b 1.wav"], seconds=2, channels=2)

    def write(text, name="clips.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def workbook(file, *pages):
    book = openpyxl.Workbook()
    for page in pages:
        sheet = book.create_sheet()
        for row in page:
            sheet.append(row)
    book.save(file)
    return file


AS_SAVED = {
    "clean": CLEAN,
    "european": CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "tabs": CLEAN.replace(",", "\t"),
    "windows": "\ufeff" + CLEAN.replace("/", "\\").replace("\n", "\r\n"),
    "title": 'sep=,\n"Calls; March",,\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", ",,\n,,,,\n\n"),
    "typed": CLEAN.replace("angry,7", "Angry ,7").replace("ben", "\u00a0\uff22EN.").replace("ë", "e\u0308"),
    "spaced and quoted": CLEAN.replace(",sad,", ', "sad", '),
    "headings": CLEAN.replace(
        "path,label,speaker,start,end", "File Name,Emotion,SpeakerID,Start (s),End time"
    ),
    "clock times": CLEAN.replace("0.5", "0:00.5").replace(",2\n", ",00:00:02\n"),
    "durations": CLEAN.replace("start,end", "offset,duration")
    .replace("1.25", "0.75")
    .replace(",2\n", ",.5\n"),
    "two files joined": CLEAN + CLEAN,
    "excel": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "excel's unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "praat's unicode": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "no extensions": CLEAN.replace(".wav", ""),
    "timedeltas": CLEAN.replace("0.5", "0 days 00:00:00.500000").replace(",2\n", ",P0DT0H0M2S\n"),
    "milliseconds": CLEAN.replace("start,end", "startMs,End time (ms)")
    .replace("0.5,1.25", "500,1250")
    .replace("1.5,2", "0:01.5,2000"),
    **{
        names: CLEAN.replace("start,end", names)
        for names in ("Begin Time,End Time", "tmin,tmax", "from,to", "onset,offset", "start_in_s,stop_time")
    },
    "dotted paths": CLEAN.replace("calls/", "./calls//"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_manifest_as_people_save_it_gives_the_clean_result(save, form):
    assert rows(load(save(AS_SAVED[form]))["train"], *FIELDS) == EXPECTED


ELAN = """\
"#file:///calls/a.wav -- offset: 0"

Begin Time - msec|Begin Time - ss.msec|End Time - hh:mm:ss.ms|End Time - msec|Duration - ss.msec|emotion|file
500|0.5|00:00:01.250|1250|0.75|angry|calls/a.wav
250|0.25|00:00:02.000|2000|1.75|sad|b 1.wav
"""
RAVEN = """\
Selection|View|Begin Time (s)|End Time (s)|Delta Time (s)|Begin File|Begin Path|File Offset (s)|Annotation
1|Waveform 1|0.5|1.25|0.75|a.wav|calls/a.wav|0.5|angry
1|Spectrogram 1|0.5|1.25|0.75|a.wav|calls/a.wav|0.5|angry
2|Waveform 1|2.25|4.0|1.75|b 1.wav|b 1.wav|0.25|sad
"""


@pytest.mark.parametrize("table", [ELAN, RAVEN], ids=["elan", "raven"])
def test_the_tables_of_annotation_programs(save, table):
    clips = load(save(table.replace("|", "\t"), "clips.txt"))["train"]
    assert rows(clips, "id", "label") == [("calls/a.wav#0.5-1.25", "angry"), ("b 1.wav#0.25-2.0", "sad")]


@pytest.mark.parametrize("end", ["1,200.5", "1.200,5", "1\u00a0200,5", "1200500 ms"])
def test_a_time_with_its_thousands_grouped(save, end):
    assert read_manifest(save(f"path;label;start;end\nb 1.wav;sad;0;{end}\n"), {})[0].end == 1200.5


def test_columns_that_only_sound_like_times_are_passed_over(save):
    spare = {
        "timestamp": "1799087400",
        "time": "2027-01-04 09:30",
        "call_start": "4.1.2027",
        "from": "anna",
        "end_user": "ben",
        "duration": "2",
        "length (s)": "0:02",
        "latency_ms": "40",
        "reaction_time": "1.5",
        "gender": "f",
    }
    file = save(f"path,label,{','.join(spare)}\nb 1.wav,sad,{','.join(spare.values())}\n")
    assert rows(load(file)["train"], "start", "end") == [(None, None)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("name", ["núñez", "søren", "dégoût", "joão", "straße", "é"])
def test_one_accented_name_far_down(save, name, encoding, capsys):
    text = "file,label,speaker\r\n" + (" " * 999 + "\r\n") * 300 + f"call.wav,angry,{name}\r\n"
    (clip,) = read_manifest(save(text.encode(encoding)), {})
    assert clip.speaker == name
    assert ("is read as Windows-1252" in capsys.readouterr().err) == (encoding == "cp1252")


def test_a_path_without_an_extension_must_mean_one_recording(save, tmp_path):
    write_wavs(tmp_path, ["1.2.flac", "1.2.txt", "1.2/3.wav", "bare", "bare.wav", "two.wav", "two.mp3"])
    clips = read_manifest(save("path,label\n1.2,sad\nbare,sad\ngone/4,sad\n"), {})
    assert [clip.id for clip in clips] == ["1.2.flac", "bare", "gone/4"]
    with pytest.raises(EmotoneError, match=r"row 2: 'two' could be two\.mp3 or two\.wav"):
        read_manifest(save("path,label\ntwo,sad\n"), {})


def test_jsonl_and_xlsx_give_the_clean_result(save, tmp_path):
    records = [{k: v for k, v in zip(CELLS[0], row, strict=True) if v is not None} for row in CELLS[1:]]
    lines = save("\n\n".join(map(json.dumps, records)), "clips.jsonl")
    cells = [["March"], [], *CELLS[:2], [*CELLS[2][:4], datetime.time(0, 0, 2)], CELLS[3]]
    book = workbook(tmp_path / "clips.XLSX", [["Notes"]], cells)
    assert rows(load(lines)["train"], *FIELDS) == rows(load(book)["train"], *FIELDS) == EXPECTED


def test_paths_are_relative_to_the_manifest_or_whole(save, tmp_path, monkeypatch):
    save(f"path,label\n../b 1.wav,sad\n{tmp_path}/calls/a.wav,angry\n", "calls/clips.csv")
    monkeypatch.chdir(tmp_path.parent)
    table = load(f"{tmp_path.name}/calls/clips.csv")["train"]
    assert [audio["path"] for audio in column(table, "audio")] == [
        f"{tmp_path}/b 1.wav",
        f"{tmp_path}/calls/a.wav",
    ]
    assert column(table, "id") == ["../b 1.wav", "a.wav"]


def test_options_name_the_columns(save):
    file = save("Datei;label;Gefühl;Wer;channel;gender;split\nb 1.wav;x;Wut;A;right;F;Dev\n")
    tables = load(file, audio_column="datei", label_column="Gefühl", speaker_column="Wer")
    assert rows(tables["validation"], "label", "speaker", "channel", "sex") == [("wut", "a", 2, "female")]
    with pytest.raises(EmotoneError, match=r"no column 'who'.*'Wer'.*--speaker-column"):
        load(file, audio_column="Datei", speaker_column="who")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column for the audio"),
        ("path;mood\nb 1.wav;sad\n", "no column for the label.*'path', 'mood'.*--label-column"),
        ("file,path,label\na,b,c\n", "could be in file, path.*--audio-column"),
        ("path,label\n", "no row with both"),
        ("path,label\nb 1.wav,sad\n,sad\n", "row 3: it has a label but no audio"),
        ("path,label\nb, 1.wav,sad\n", "row 2 has more cells"),
        ('path,label\nb 1.wav,"sad\ncalls/a.wav,angry\n', "row 2: a quote is unclosed"),
        ("path,label\nb 1.wav,sad\nb 1.wav,angry\n", "row 3: row 2 has the same audio"),
        ("path,label\nhttp://127.0.0.1/a.wav,sad\n", "row 2.*never fetched"),
        ("path,label\nb 1.wav,sad\x1b[2J\n", "row 2.*hidden characters"),
        ("path,label\nelsewhere.wav,sad\n", "none of its audio files exists.*relative to the manifest"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text in a known encoding"),
        ("path,label,split\nb 1.wav,sad,holdout\n", "row 2: 'holdout' is not a split"),
        ("path,label,start\nb 1.wav,sad,1\n", "no column end or duration"),
        ("path,label,start_sample,end_sample\nb 1.wav,sad,1,900\n", "'start_sample' looks like a time"),
        ("path,label,seg_start,end\nb 1.wav,sad,1,2\n", "row 2: 'seg_start' looks like a time"),
        ("path,label,t1,t2\nb 1.wav,sad,,\nb 1.wav,sad,1,2\n", "row 3: 't1' looks like a time"),
        ("path,label,time\nb 1.wav,sad,0:01-0:02\n", "'time' looks like a time"),
        ("path,label,von,bis\nb 1.wav,sad,0:01,0:02\n", "'von' looks like a time"),
        ("path,label,von (s),bis (s)\nb 1.wav,sad,1,2\n", r"'von \(s\)' looks like a time"),
        ("path,label,Begin Time - PAL\nb 1.wav,sad,00:00:01:12\n", "PAL' looks like a time"),
        ("path,label,from\nb 1.wav,sad,1\n", "'from' looks like a time"),
        ("path,label,end,duration\nb 1.wav,sad,2,1\n", "no column start"),
        ("path,label,begin_time,offset,end\nb 1.wav,sad,0,1,2\n", "could be in begin_time, offset"),
        ("path,label,start,end\nb 1.wav,sad,0,2.3148e-05\n", "too short to hear. If these are days"),
        ("path;label;start;end\nb 1.wav;sad;0;1,250\n", "row 2.*decimal comma or a thousands comma"),
        ("path,label,start,end\n\nb 1.wav,sad,-1,1\n", "row 3: '-1' is not a time"),
        ("path,label,start,end\nb 1.wav,sad,0,inf\n", "row 2: 'inf' is not a time"),
        ("path,label,start,end\nb 1.wav,sad,1,1\n", "row 2: the span from 1 to 1 s ends before"),
        (CLEAN + "calls/a.wav,sad,ben,1,2.5\n", r"row 5: a\.wav lasts 2.00 s, and has no span from 1 to 2.5"),
        (CLEAN + "calls/a.wav,sad,ben,3,4\n", r"row 5: a\.wav lasts 2.00 s"),
        ("path,label,channel\nb 1.wav,sad,0\n", "row 2.*count from 1"),
        ("path,label,channel\nb 1.wav,sad,2\nb 1.wav,sad,3\n", "row 3.*no channel 3"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_cause(save, text, message):
    with pytest.raises(EmotoneError, match=rf"clips\.csv.*{message}"):
        load(save(text))


def test_faulty_jsonl_and_workbooks_are_refused(save, tmp_path):
    with pytest.raises(EmotoneError, match="row 2: this is not a JSON object"):
        load(save('{"path": "b 1.wav", "label": "sad"}\n[1]', "clips.jsonl"))
    with pytest.raises(EmotoneError, match="not a whole xlsx workbook"):
        load(save(CLEAN, "clips.xlsx"))
    with pytest.raises(EmotoneError, match="several sheets"):
        load(workbook(tmp_path / "two.xlsx", CELLS, CELLS))


def test_nothing_is_left_out_in_silence(save, tmp_path, capsys):
    write_wavs(tmp_path, [f"{number}.wav" for number in range(6)])
    (tmp_path / "broken.wav").write_text("not audio")
    good = "".join(f"{number}.wav,sad,,\n" for number in range(6))
    text = (
        f"path,label,start,end\nb 1.wav,n/a,,\nbroken.wav,sad,0,1\ngone.wav,sad,,\ncalls/a.wav,sad,1,\n{good}"
    )
    assert sum(map(len, make_splits(load(save(text))).values())) == 7
    said = capsys.readouterr().err
    assert "without a label, left out: 2" in said and "recording's edge: 5" in said
    assert "broken.wav: this is not audio" in said and "gone.wav: No such file" in said


def test_input_past_a_limit_is_refused_quickly(save, tmp_path):
    with (tmp_path / "large.csv").open("wb") as large:
        large.truncate(sheets.MAX_BYTES + 1)
    with zipfile.ZipFile(tmp_path / "swollen.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "")
        archive.filelist[0].file_size = sheets.MAX_BYTES + 1
    labels = "".join(f"{number}.wav,{number}\n" for number in range(1000))
    cases = {
        tmp_path / "large.csv": "256 MiB",
        tmp_path / "swollen.xlsx": "256 MiB",
        save("path,label\n" + "a,b\n" * sheets.MAX_ROWS, "long.csv"): "1,048,576 rows",
        save("," * (sheets.MAX_LINE_LENGTH + 1), "line.csv"): "1,048,576 characters",
        save("path,label" + ",x" * sheets.MAX_COLUMNS, "wide.csv"): "1,024 columns",
        save(f"path,label\nb 1.wav,sad\n{labels}", "labels.csv"): "1,001 different labels",
        save("path,label\nb 1.wav," + "x" * 201, "name.csv"): "too long for a name",
    }
    started = time.thread_time()
    for file, message in cases.items():
        with pytest.raises(EmotoneError, match=message):
            load(file)
    assert time.thread_time() - started < 2


PIECES = [
    *'",;\t\n\r\\/:.-#@{}[]\0\ufeff',
    "1e99",
    "nan",
    "9" * 5000,
    "\\ud800",
    "null",
    "~/",
    "../",
    "start",
    "²",
    "٣",
]


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(content) + 1)
        piece = rng.choice([rng.choice(PIECES).encode(), rng.choice(PIECES).encode(), rng.randbytes(1), b""])
        content[at : at + rng.choice([0, 0, 1, 8])] = piece
    return bytes(content)


@pytest.mark.parametrize("seconds", [0.5, pytest.param(20, marks=pytest.mark.slow)])
def test_a_mangled_manifest_gives_sound_clips_or_a_message(tmp_path, seconds):
    rng = random.Random(0)
    lines = "\n".join(json.dumps(dict(zip(CELLS[0], row, strict=True)) | {"channel": 1}) for row in CELLS[1:])
    with zipfile.ZipFile(workbook(tmp_path / "clean.xlsx", CELLS)) as book:
        members = {name: book.read(name) for name in book.namelist()}
    accepted, deadline = 0, time.thread_time() + seconds
    while time.thread_time() < deadline:
        file = tmp_path / rng.choices(["m.csv", "m.jsonl", "m.xlsx"], [20, 10, 1])[0]
        if file.suffix == ".xlsx":
            victim = rng.choice(sorted(members))
            with zipfile.ZipFile(file, "w") as book:
                for name, content in members.items():
                    book.writestr(name, mutated(content, rng) if name == victim else content)
        else:
            text = lines if file.suffix == ".jsonl" else rng.choice(list(AS_SAVED.values()))
            file.write_bytes(mutated(text.encode() if isinstance(text, str) else text, rng))
        with contextlib.suppress(EmotoneError):
            clips = read_manifest(file, {})
            accepted += 1
            assert len({clip.id for clip in clips}) == len(clips)
            for clip in clips:
                assert clip.label.encode() and b"\0" not in clip.path.encode()
                assert clip.end is None or 0 <= (clip.start or 0) < clip.end < float("inf")
    assert accepted


def test_a_broken_formula_is_no_label_and_no_voice_is_no_emotion(save, capsys):
    table = "path,label,speaker,end\n" + "".join(
        f"b 1.wav,{label},{speaker},{number + 1}\n"
        for number, (label, speaker) in enumerate([("#REF!", "a"), ("No voice", "a"), ("sad", "")])
    )
    assert [clip.label for clip in read_manifest(save(table), {})] == ["no_voice", "sad"]
    messages = capsys.readouterr().err
    assert "without a label, left out: 2" in messages and "names only its first): 4" in messages
    with pytest.raises(EmotoneError, match="'#REF!' is not a time"):
        read_manifest(save("path,label,start,end\nb 1.wav,sad,#REF!,1"), {})


@pytest.mark.parametrize(
    ("stored", "typed"), [("e\u0301.wav", "é.wav"), ("é.wav", "e\u0301.wav"), ("a.wav", '"a.wav"')]
)
def test_a_path_is_found_as_a_mac_stores_it_and_as_windows_copies_it(tmp_path, stored, typed):
    write_wavs(tmp_path, [stored])
    (clip,) = read_manifest(workbook(tmp_path / "clips.xlsx", [["path", "label"], [typed, "sad"]]), {})
    assert (tmp_path / stored).samefile(clip.path)
