import gc
import io
import tracemalloc
from itertools import cycle

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from emotone import EmotoneError
from tests.audio.recordings import HIGH, LOW, RATE, SPEECH, at_rate, babble, hiss, silence

CALL = np.concatenate(
    [silence(1.2), SPEECH, silence(1), babble(HIGH, 7), silence(0.2), SPEECH / 9, silence(2)]
)
CALL += hiss(len(CALL), 0.001)


def run(stream, audio, sizes):
    segments, position = [], 0
    for size in cycle(sizes):
        if position >= len(audio):
            return [segment for segment in segments + stream.flush() if segment.final]
        segments += stream.feed(audio[position : position + size])
        position += size


def assert_same(streamed, timeline):
    assert [(s.start, s.end, s.label) for s in streamed] == [(s.start, s.end, s.label) for s in timeline]
    for ours, theirs in zip(streamed, timeline, strict=True):
        assert ours.scores == pytest.approx(theirs.scores, abs=1e-4)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    st.sampled_from([8000, 16_000, 44_100]),
    st.lists(st.integers(0, 40_000), max_size=4),
    st.integers(160, 900_000),
    st.floats(0.1, 1),
)
def test_a_stream_ends_with_the_timeline(recognizer, rate, sizes, size, share):
    audio = at_rate(CALL[: round(share * len(CALL))], rate)
    assert_same(run(recognizer.stream(rate), audio, [*sizes, size]), recognizer.predict(audio, rate).segments)


@pytest.mark.parametrize(("encoding", "subtype"), [("pcm16", "PCM_16"), ("mulaw", "ULAW"), ("alaw", "ALAW")])
def test_raw_bytes_cut_anywhere(recognizer, encoding, subtype):
    raw, wav = io.BytesIO(), io.BytesIO()
    soundfile.write(raw, at_rate(CALL, 8000), 8000, subtype, "LITTLE", "RAW")
    soundfile.write(wav, at_rate(CALL, 8000), 8000, subtype, format="WAV")
    streamed = run(recognizer.stream(8000, encoding), raw.getvalue(), [161, 1, 320])
    assert_same(streamed, recognizer.predict(wav.getvalue()).segments)


def test_stereo_chunks_of_a_single_frame(recognizer):
    stereo = np.stack([SPEECH, SPEECH / 2], axis=1)
    assert_same(
        run(recognizer.stream(RATE), stereo, [999, 1, 2, 0]), recognizer.predict(stereo, RATE).segments
    )


def test_provisional_scores_come_within_a_second_and_keep_up(pitch_recognizer):
    stream = pitch_recognizer.stream(RATE)
    chunks = np.concatenate([babble(HIGH, 1), silence(2), babble(LOW, 1)]).reshape(4, 50, -1)
    first, _, third, fourth = ([s for chunk in second for s in stream.feed(chunk)] for second in chunks)
    assert [(s.label, s.end, s.final) for s in first] == [("angry", 0.5, False), ("angry", 1, False)]
    assert [s.label for s in third if s.final] == ["angry"]
    assert (fourth[-1].label, fourth[-1].end) == ("neutral", 4)


def test_flush_answers_at_once_and_the_clock_runs_on(pitch_recognizer):
    stream = pitch_recognizer.stream(RATE)
    assert stream.flush() == []
    for start, pitch, label in [(0, HIGH, "angry"), (0.25, LOW, "neutral")]:
        assert stream.feed(babble(pitch, 0.25)) == []
        assert [(s.start, s.end, s.label, s.final) for s in stream.flush()] == [
            (start, start + 0.25, label, True)
        ]


def test_half_a_sample_does_not_outlast_a_flush(recognizer):
    stream, data = recognizer.stream(RATE, baseline=False), (SPEECH * 32767).astype("<i2").tobytes()
    (first,), (second,) = (run(stream, part, [len(part)]) for part in (data + b"\x01", data))
    assert second.scores == first.scores and second.label != "no_voice"


def test_streams_share_a_model_and_nothing_else(pitch_recognizer):
    high, low = pitch_recognizer.stream(RATE), pitch_recognizer.stream(RATE)
    buffer = silence(0.25)
    for _ in range(9):
        for stream, pitch in [(high, HIGH), (low, LOW)]:
            buffer[:] = babble(pitch, 0.25)
            stream.feed(buffer)
    assert [s.label for s in high.flush() + low.flush()] == ["angry", "neutral"]


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [
        (SPEECH * np.nan, "NaN"),
        ("AAAA", "cannot be a str"),
        ((RATE, SPEECH), "give the rate"),
        ([[1], []], "differ"),
    ],
)
def test_a_bad_chunk_costs_only_itself(pitch_recognizer, chunk, cause):
    stream = pitch_recognizer.stream(RATE)
    stream.feed(babble(HIGH, 1))
    with pytest.raises(EmotoneError, match=cause):
        stream.feed(chunk)
    assert [(s.end, s.label) for s in stream.flush()] == [(1, "angry")]


def test_memory_is_constant(pitch_recognizer):
    stream, sizes = pitch_recognizer.stream(RATE), []
    tracemalloc.start()
    for _ in range(12):
        stream.feed(CALL)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[6:]) < max(sizes[:6]) + 100_000, sizes


def test_a_piece_that_has_ended_is_scored_once(pitch_recognizer, monkeypatch):
    engine, heard = pitch_recognizer.scorer.engine, []

    def listening(sounds):
        heard.extend(sound.tobytes() for sound in sounds)
        return engine(sounds)

    monkeypatch.setattr(pitch_recognizer.scorer, "engine", listening)
    run(pitch_recognizer.stream(RATE), CALL, [320])
    assert len(set(heard)) == len(heard) > 10
