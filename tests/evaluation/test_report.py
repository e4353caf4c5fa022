import base64
import html
import re

import numpy as np
import pytest

from emotone.audio import read_audio
from emotone.corpora import DataSource, load_data
from emotone.evaluation.evaluating import evaluate_model
from emotone.evaluation.report import summary_table
from tests.audio.recordings import RATE, babble, write_wav
from tests.evaluation.pitches import PITCHES, PitchReader, write_manifest


def evaluated(manifest, **options):
    """The summary, the page, and the page's words."""
    output = manifest.parent.parent / "out"
    summary = evaluate_model(PitchReader(output, PITCHES), load_data(DataSource(manifest)), output, **options)
    page = (output / "report.html").read_text(encoding="utf-8")
    return summary, page, " ".join(html.unescape(re.sub("<[^>]*>", "", page.split("</style>")[1])).split())


def sounds(page):
    return [
        read_audio(base64.b64decode(data)) for data in re.findall('src="data:audio/mpeg;base64,(.*?)"', page)
    ]


def test_it_opens_with_plain_sentences_and_ranks_nothing_on_one_clip(tmp_path):
    rows = [(speaker, "angry", "angry") for speaker in "ab" * 6] + [(s, "sad", "sad") for s in "ab" * 4]
    rows += [("b", "sad", "neutral")] * 3 + [("a", "sad", "angry"), ("once", "bored", "sad")]
    _, page, words = evaluated(write_manifest(tmp_path / "calls", rows))
    assert words.startswith(
        "How well pitch reader does on the clips in calls 25 clips, 3 speakers, 3 labels."
    )
    assert "is right for 20 of 25 clips (80%)" in words
    assert "it is right 56% of the time, where a guess is right 33% of the time" in words
    assert "weakest on sad: it gets 8 of those 12 clips right, and takes 3 for neutral" in words
    assert "too few clips (under 10) to judge bored." in words
    assert re.findall('"row">(\\w+)', page.split('id="speakers"')[1]) == ["b", "a", "once"]
    assert "oncetoo few to judge0 of 1" in words and "These are all 5 mistakes." in words
    assert "Macro recall" not in words


@pytest.mark.parametrize(
    ("answers", "verdict"),
    [
        (["angry", "sad"], "It does better than guessing"),
        (["sad", "angry"], "It does worse than guessing"),
        (["sad", "sad"], "do not show that it does better than guessing"),
    ],
)
def test_it_compares_the_model_with_guessing(tmp_path, answers, verdict):
    rows = [(name, *pair) for name in "abcde" for pair in zip(["angry", "sad"], answers, strict=True)]
    _, _, words = evaluated(write_manifest(tmp_path / "calls", rows), audio=False)
    assert verdict in words and not re.search(r"([\d.]+%) (to|and) \1", words)


def test_one_clip_gives_no_interval(tmp_path):
    summary, _, words = evaluated(write_manifest(tmp_path / "calls", [("a", "sad", "sad")]))
    assert "right for 1 of 1 clip. That is too few" in words
    assert "% to " not in words + summary_table(summary)


def test_a_mistake_plays_its_own_span_and_channel_up_to_a_stated_length(tmp_path):
    left = np.concatenate([babble(PITCHES["angry"], 2), babble(PITCHES["happy"], 32)])
    (tmp_path / "calls").mkdir()
    write_wav(tmp_path / "calls/call.wav", np.stack([left, babble(PITCHES["neutral"], 34)], axis=1))
    manifest = tmp_path / "calls/clips.csv"
    manifest.write_text("path,label,start,end,channel\ncall.wav,sad,2,34,1\ncall.wav,sad,1,2.5,2\n")
    _, page, words = evaluated(manifest)
    played = {round(np.abs(np.fft.rfft(s)).argmax() * RATE / len(s), -1): len(s) / RATE for s in sounds(page)}
    assert played == pytest.approx({PITCHES["happy"]: 30, PITCHES["neutral"]: 1.5}, abs=0.1)
    assert "call.wav, from 2 s to 34 s, channel 1. The player has the first 30 of its 32 s." in words


def test_a_list_that_is_cut_short_says_so_and_the_audio_can_be_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr("emotone.evaluation.mistakes.MISTAKES_SHOWN", 2)
    _, page, words = evaluated(write_manifest(tmp_path / "calls", [("a", "sad", "angry")] * 3), audio=False)
    assert "the 2 most confident of 3 mistakes" in words and "audio was left out" in words
    assert not sounds(page) and "listen" not in words and str(tmp_path) not in page
