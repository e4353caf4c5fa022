"""Spans in and results out, through the command, with a model whose answers are known."""

import html
import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pympi
import pysubs2
import pytest
import soundfile
from typer.testing import CliRunner

from emotone import EmotoneError, Recognizer
from emotone.cli import app
from emotone.inference import engines
from emotone.inference.engines import Scores
from tests.audio.recordings import HIGH, LOW, RATE, SPEECH, at_rate, babble, silence, write_wav
from tests.export.tiny import SMALL_SETEAB, mel_checkpoint, with_onnx
from tests.inference.conftest import by_pitch
from tests.processes import EMOTONE

CALL = np.concatenate([babble(LOW, 3), silence(1.5), babble(HIGH, 2), silence(1.5), babble(LOW, 2)])
LINES = [(0.0, 3.0, "Ann", "Hello there."), (4.5, 6.5, "Bob", "No, café!"), (8.0, 10.0, "Ann", "Sorry.")]
SAID = ["neutral", "angry", "neutral"]
HOSTILE = '=1+1 <b>a</b> & "q" --> {\\an8}\n\n2\tx'


def textgrid(file):
    grid = pympi.Praat.TextGrid(xmax=10)
    tiers = {name: grid.add_tier(name) for name in ("Ann", "Bob", "words")}
    for start, end, speaker, text in [*LINES, (0, 1, "words", "hello")]:
        tiers[speaker].add_interval(start, end, text)
    grid.to_file(file, codec="utf-16")


def each(template, head=""):
    def write(file):
        rows = [
            template.format(
                n=n,
                s=s,
                e=e,
                d=e - s,
                ms=int(1000 * s),
                me=int(1000 * e),
                who=who,
                text=text,
                a=f"00:{s:06.3f}",
                b=f"00:{e:06.3f}",
                c=f"00:00:{s:06.3f} --> 00:00:{e:06.3f}".replace(".", ","),
            )
            for n, (s, e, who, text) in enumerate(LINES, 1)
        ]
        file.write_text(head + "".join(rows), encoding="utf-8-sig", newline="\r\n")

    return write


def as_json(key, rows):
    return lambda file: file.write_text(json.dumps({"text": "", key: rows}))


FORMATS = {
    "a.rttm": (each("SPEAKER call 1 {s} {d} <NA> <NA> {who} <NA> <NA>\n", ";; made by hand\n"), "speaker"),
    "a.srt": (each("{n}\n{c}\n[{who}]: <i>{text}</i>\n\n"), "speaker text"),
    "a.vtt": (each("{a} --> {b} align:start\n<v {who}>{text}\n\n", "WEBVTT\n\nNOTE a\n\n"), "speaker text"),
    "a.csv": (
        each("{who};{a};{b};{text}\n", "Calls\nSpeaker;Begin Time;End Time;Transcript\n"),
        "speaker text",
    ),
    "a.tsv": (each("{ms}\t{me}\t{text}\n", "start\tend\ttext\n"), "text"),
    "a.txt": (each("{s:.6f}\t{e:.6f}\t{text}\n"), "text"),
    "a.TextGrid": (textgrid, "speaker text"),
    "x.json": (
        as_json("segments", [{"start": s, "end": e, "speaker": w, "text": f" {t}"} for s, e, w, t in LINES]),
        "speaker text",
    ),
    "h.json": (
        as_json("chunks", [{"timestamp": [s, e if e < 10 else None], "text": t} for s, e, _, t in LINES]),
        "text",
    ),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    labels = ["angry", "happy", "neutral", "sad"]
    return with_onnx(
        mel_checkpoint(tmp_path_factory.mktemp("m"), emotions=labels, voice_sensitivity=0.0, **SMALL_SETEAB)
    )


@pytest.fixture
def predict(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(engines.OnnxEngine, "__call__", lambda _, clips: by_pitch(clips))
    write_wav("call.wav", CALL)
    FORMATS["x.json"][0](Path("call.json"))
    return lambda *words: CliRunner().invoke(
        app, ["predict", "--model", str(model), *words], catch_exceptions=False
    )


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_its_lines_back_with_their_scores(predict, name):
    write, kept = FORMATS[name]
    write(Path(name))
    (row,) = rows(predict("call.wav", "--spans", name, "--format", "jsonl"))
    for segment, line, label in zip(row["segments"], LINES, SAID, strict=True):
        given = dict(zip(("start", "end", "speaker", "text"), line, strict=True))
        assert {key: segment[key] for key in given if key in segment} == {
            key: given[key] for key in ["start", "end", *kept.split()]
        }
        assert segment["label"] == label
    assert row["seconds"] == {"angry": 2, "happy": 0, "neutral": 5, "sad": 0, "no_voice": 0}
    if "speaker" in kept:
        assert row["speakers"]["Ann"]["strongest"] is None
        assert row["speakers"]["Bob"]["strongest"] == row["segments"][1]


@pytest.mark.parametrize("seed", range(3))
def test_a_span_gets_the_scores_of_that_clip_alone_whatever_else_is_asked(model, seed):
    rng, recognizer, audio = np.random.default_rng(seed), Recognizer(model), np.resize(CALL, 50 * RATE)
    starts = rng.uniform(0, 30, 6).round(2)
    spans = list(zip(starts, starts + rng.choice([1, 4, 18], 6), strict=True))
    segments = recognizer.predict(audio, RATE, spans=spans, baseline=False).segments
    for segment, (start, end) in zip(segments, spans, strict=True):
        alone = recognizer.predict(audio[round(start * RATE) : round(end * RATE)], RATE, baseline=False)
        assert segment.scores == pytest.approx(alone.scores, abs=1e-5)


def test_odd_spans_each_have_a_result(predict, model, capsys):
    spans = [(4.5, 6.5), (4, 7), (5, 5.1), (5, 5), (3.2, 4.2), (8, 99), (50, 52)]
    prediction = Recognizer(model).predict("call.wav", spans=spans)
    expected = ["angry", "angry", "unsure", "unsure", "no_voice", "neutral", "no_voice"]
    assert [segment.label for segment in prediction.segments] == expected
    assert "1 spans start after its end" in capsys.readouterr().err
    assert Recognizer(model).predict("call.wav", spans=[]).label == "no_voice"
    for wrong, message in (
        ([(3, 2)], "span 1: .* ends before"),
        ([(4500, 6500)], "times in seconds"),
        ([3], "no start"),
        ([(float("nan"), 2)], "no start"),
        ([(1, 2)] * 65, "over 64 spans overlap at 1 s"),
        ([(1, float("inf"))], "not a time"),
    ):
        with pytest.raises(EmotoneError, match=message):
            Recognizer(model).predict("call.wav", spans=wrong)


def test_a_line_belongs_to_the_channel_on_which_it_is_loudest(predict):
    angry = CALL * (np.abs(np.arange(len(CALL)) / RATE - 5.5) < 1.2)
    write_wav("call.wav", np.stack([CALL - 0.9 * angry, angry], axis=1))
    left, right = rows(
        predict("call.wav", "--spans", "call.json", "--channels", "split", "--format", "jsonl")
    )
    assert [list(side["speakers"]) for side in (left, right)] == [["Ann"], ["Bob"]]
    assert (left["strongest"], right["strongest"]["start"]) == (None, 4.5)


def test_a_folders_recordings_take_the_spans_of_their_names_and_an_archive_follows_them(predict):
    for folder in ("calls/may", "calls/june", "texts/may", "texts/june"):
        Path(folder).mkdir(parents=True)
    for name in ("may/a", "june/a", "june/b"):
        write_wav(f"calls/{name}.wav", CALL)
    Path("texts/may/a.csv").write_text("start,end\n0,3\n")
    Path("texts/june/a.csv").write_text("start,end\n4.5,6.5\n")
    result = predict("calls", "--spans", "texts", "--output", "out.tsv")
    assert result.exit_code == 1 and "no spans under the name b" in result.stderr
    assert list(pd.read_csv("out.tsv", sep="\t")["label"].fillna("")) == ["angry", "", "neutral"]
    Path("texts/june/a.csv").write_text("start,end\n8,10\n")
    assert (
        "1 scored, 1 failed, 1 already done"
        in predict("calls", "--spans", "texts", "--output", "out.tsv").stderr
    )
    assert list(pd.read_csv("out.tsv", sep="\t")["label"].dropna()) == ["neutral", "neutral"]
    with pytest.raises(EmotoneError, match="which recording it is for"):
        predict("calls", "--spans", "call.json")


def test_a_manifest_is_scored_directly(predict):
    write_wav("other.wav", babble(HIGH, 2))
    Path("clips.csv").write_text(
        "file,start,end,speaker\ncall.wav,0,3,Ann\nother.wav,,,Bob\ncall.wav,4.5,6.5,Bob\n"
    )
    table = pd.read_csv(io.StringIO(predict("clips.csv", "--format", "csv").stdout))
    assert table[["file", "end", "label"]].values.tolist() == [
        ["call.wav", 3, "neutral"],
        ["call.wav", 6.5, "angry"],
        ["other.wav", 2, "angry"],
    ]
    Path("clips.csv").write_text("path,label\nother.wav,sad\n")
    assert [(row["file"], row["label"]) for row in rows(predict("clips.csv", "--format", "jsonl"))] == [
        ("other.wav", "angry")
    ]


def test_a_summary_can_be_sorted_by_anger(predict):
    (whole,) = pd.read_csv(io.StringIO(predict("call.wav", "--format", "csv").stdout)).to_dict("records")
    assert (whole["seconds_angry"], whole["seconds_neutral"], whole["seconds_no_voice"]) == pytest.approx(
        (2, 5, 3), abs=0.1
    )
    text = predict("call.wav", "--spans", "call.json", "--summary", "--format", "csv").stdout
    top = pd.read_csv(io.StringIO(text)).sort_values("seconds_angry").iloc[-1]
    assert (top["speaker"], top["strongest_label"], top["strongest_start"]) == ("Bob", "angry", 4.5)
    assert "Bob: angry 2.0 s; strongest: angry" in predict("call.wav", "--spans", "call.json").stdout


def test_a_weak_guess_is_unsure_and_labels_take_synonyms(predict, monkeypatch):
    weak = Scores(np.array([0.5, 0.1, 0.3, 0.1, 0]), np.zeros(1))
    monkeypatch.setattr(engines.OnnxEngine, "__call__", lambda _, clips: [weak] * len(clips))
    (row,) = rows(predict("call.wav", "--min-score", "0.6", "--format", "jsonl"))
    assert (row["label"], row["score"], round(row["seconds"]["unsure"])) == ("unsure", 0.5, 7)
    (row,) = rows(predict("call.wav", "--min-score", "0.6", "--labels", "Anger,sadness", "--format", "jsonl"))
    assert (row["label"], list(row["scores"])) == ("angry", ["angry", "sad", "no_voice"])


@pytest.mark.parametrize("suffix", ["srt", "vtt", "TextGrid", "txt", "csv", "tsv", "json", "jsonl"])
def test_another_parser_reads_each_output_and_text_stays_text(predict, suffix):
    lines = [{"start": s, "end": e, "speaker": "A<i>", "text": HOSTILE} for s, e, *_ in [*LINES, (5, 6.4)]]
    Path("call.json").write_text(json.dumps(lines))
    file = f"out.{suffix}"
    assert predict("call.wav", "--spans", "call.json", "--output", file).exit_code == 0
    text = " ".join(HOSTILE.split())
    if suffix in ("srt", "vtt"):
        found = [(cue.start / 1000, cue.end / 1000, cue.text) for cue in pysubs2.load(file)]
        shown = html.unescape(found[1][2]).replace("\u2060", "")
        assert shown.endswith(f"(angry) {text}")
    elif suffix == "TextGrid":
        tiers = pympi.Praat.TextGrid(file).get_tiers()
        marks = [(tier.name, *mark) for tier in tiers for mark in tier.get_intervals() if mark[2]]
        found = [mark[1:] for mark in marks if mark[0].endswith("emotion")]
        assert {mark[3].replace('""', '"') for mark in marks if mark[0].endswith("text")} == {text}
    elif suffix == "txt":
        found = pd.read_csv(file, sep="\t", header=None, quoting=3).values.tolist()
        assert found[1][2] == f"[A<i>]: (angry) {text}"
    elif suffix in ("csv", "tsv"):
        table = pd.read_csv(file, sep={"csv": ",", "tsv": "\t"}[suffix])
        found = table[["start", "end", "label"]].values.tolist()
        assert table["text"][0].startswith("'=1+1 <b>")
    else:
        (segments,) = pd.read_json(file, lines=suffix == "jsonl")["segments"]
        found = [(each["start"], each["end"], each["label"]) for each in segments]
        assert segments[0]["text"] == HOSTILE
    found = sorted(map(tuple, found))
    assert np.array([each[:2] for each in found]) == pytest.approx(
        np.array([(0, 3), (4.5, 6.5), (5, 6.4), (8, 10)])
    )
    assert ["angry" in each[2] for each in found] == [False, True, True, False]


def test_outputs_never_replace_a_transcript_or_each_other(predict):
    before = Path("call.json").read_bytes()
    write_wav("other.wav", SPEECH)
    for words, message in (
        (["--spans", "call.json", "--output", "call.json"], "already exists"),
        (["--output", "call.xlsx"], "does not write .xlsx"),
        (["other.wav", "--output", "both.srt"], "holds one recording"),
    ):
        with pytest.raises(EmotoneError, match=message):
            predict("call.wav", *words)
    assert Path("call.json").read_bytes() == before
    predict("call.wav", "other.wav", "--output", "out/{name}.srt")
    assert [cue.text for cue in pysubs2.load("out/call.srt")] == [f"({label})" for label in SAID]


def test_a_baseline_is_audio_or_stored_and_an_archive_keeps_to_one(predict, model):
    write_wav("calm.wav", babble(LOW, 4))
    Path("calm.json").write_text(json.dumps(Recognizer(model).baseline("calm.wav")))
    found = [
        rows(predict("call.wav", "--format", "jsonl", *words))
        for words in (["--baseline", "calm.wav"], ["--baseline", "calm.json"], [])
    ]
    assert found[0] == found[1] != found[2]
    assert predict("call.wav", "--spans", "call.json", "--baseline", "Ann=calm.wav").exit_code == 0
    with pytest.raises(EmotoneError, match="not a stored baseline"):
        predict("call.wav", "--baseline", "call.json")
    predict("call.wav", "--output", "out.csv")
    with pytest.raises(EmotoneError, match="same --baseline"):
        predict("call.wav", "--output", "out.csv", "--no-baseline")


@pytest.mark.parametrize(("encoding", "subtype"), [("alaw", "ALAW"), ("mulaw", "ULAW")])
def test_a_pipe_of_raw_telephone_samples(model, encoding, subtype):
    raw, wav = io.BytesIO(), io.BytesIO()
    soundfile.write(raw, at_rate(CALL, 8000), 8000, subtype, format="RAW")
    soundfile.write(wav, at_rate(CALL, 8000), 8000, subtype, format="WAV")
    command = [*EMOTONE, "predict", "-", "--model", model, "--encoding", encoding, "--format", "jsonl"]
    row = json.loads(subprocess.run(command, input=raw.getvalue(), capture_output=True, check=True).stdout)
    assert row["duration"] == 10
    assert row["scores"] == pytest.approx(Recognizer(model).predict(wav.getvalue()).scores, abs=1e-4)


CUE = "{}\n00:00:0{},000 --> 00:00:0{},000\n{}\n\n".format
SHORT_GRID = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n5\n<exists>\n1\n"IntervalTier"\n"A"\n'
AS_SAVED = {
    "wordless.srt": (
        CUE(1, 0, 1, "") + CUE(2, 1, 2, "a") + CUE(3, 2, 3, ""),
        [(0, 1, None), (1, 2, "a"), (2, 3, None)],
    ),
    "quotation.tsv": (
        'start\tend\ttext\n0\t1000\t"Go away\n1000\t2000\tnow."\n2000\t3000\t"No," I said.\n',
        [(0, 1, '"Go away'), (1, 2, 'now."'), (2, 3, '"No," I said.')],
    ),
    "slipped.json": (
        json.dumps({"segments": [{"start": 2.02, "end": 2.0}, {"start": 7.001, "end": 7.002}]}),
        [(2.02, 2.02, None), (7.001, 7.002, None)],
    ),
    "brief.rttm": ("SPEAKER call <NA> 1.001 0.001 <NA> <NA> A <NA> <NA>\n", [(1.001, 1.002, None)]),
    "unended.TextGrid": (SHORT_GRID + '0\n5\n2\n0\n2\n"a"\n2\n5\n"b"', [(0, 2, "a"), (2, 5, "b")]),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_an_odd_line_neither_spoils_a_transcript_nor_is_lost(predict, name):
    content, expected = AS_SAVED[name]
    Path(name).write_text(content)
    (row,) = rows(predict("call.wav", "--spans", name, "--format", "jsonl"))
    assert [(each["start"], each["end"], each.get("text")) for each in row["segments"]] == expected


@pytest.mark.parametrize(
    ("output", "cure"),
    [
        ("{name}.json", "all go to one file"),
        ("{name}.csv", "all go to one file"),
        ("{name}.srt", "Rename one"),
    ],
)
def test_a_file_for_each_name_is_refused_where_it_cannot_be_given(predict, output, cure):
    Path("call.flac").touch()
    with pytest.raises(EmotoneError, match=cure):
        predict("call.wav", "call.flac", "--output", output)


def test_short_fractions_in_subtitles_and_a_speaker_of_few_words(predict):
    Path("a.srt").write_text("1\n00:00:04,5 --> 00:00:04,75\n[Bob]: At 1:02.5\n")
    (row,) = rows(predict("call.wav", "--spans", "a.srt", "--format", "jsonl"))
    assert [row["segments"][0][key] for key in ("start", "end", "text")] == [4.5, 4.75, "At 1:02.5"]
    assert row["speakers"]["Bob"]["label"] == "unsure"
