"""All of a file's sound is read, at the times that a player shows."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emotone import EmotoneError
from emotone.audio import Recording, read_audio, read_spans
from tests.audio.recordings import (
    RATE,
    SPEECH,
    SPEECH_FILE,
    add_picture,
    add_track,
    at_rate,
    babble,
    encode,
    fill_track,
    likeness,
    silence,
    write_wav,
)

TONE = babble(200, 1)


class Pipe:
    def __init__(self, content, piece=4096):
        file = io.BytesIO(content)
        self.read = lambda size: file.read(min(size, piece))


def timed(path, codec, starts, rate=48_000, picture=False):
    """A second of sound at each of these times, and no packets between them."""
    with av.open(path, "w") as container:
        write_picture = add_picture(container, "mpeg4") if picture else lambda: None
        track = add_track(container, codec, rate)
        write_picture()
        frame = av.AudioFrame.from_ndarray(at_rate(np.tile(TONE, len(starts)), rate)[None], "flt", "mono")
        frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        for packet in [*track.encode(frame), *track.encode(None)]:
            second = int(np.clip(packet.pts * packet.time_base, 0, len(starts) - 1))
            packet.pts = packet.dts = packet.pts + round((starts[second] - second) / packet.time_base)
            container.mux(packet)
    return path


def onsets(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.05)
    return list(loud[np.diff(loud, prepend=-RATE) > RATE // 2] / RATE)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.webm", "libopus"), ("a.mkv", "flac"), ("a.mp4", "aac"), ("a.flv", "aac"), ("a.ts", "aac")],
)
def test_gaps_in_the_timestamps_are_silence(tmp_path, name, codec):
    file = timed(tmp_path / name, codec, [0, 4, 30])
    tolerance = 0.4 if name == "a.ts" else 0.1  # a broadcast stamps only every few packets
    assert onsets(read_audio(file)) == pytest.approx([0, 4, 30], abs=tolerance)
    late, gap = read_spans(file, [(30.4, 30.9, None), (10, 20, None)])
    assert late.std() > 0.05 and not gap.any()
    if name != "a.mp4":
        assert np.array_equal(read_audio(Pipe(file.read_bytes())), read_audio(file))


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
def test_time_starts_with_the_picture_or_else_with_the_sound(tmp_path, name):
    video = timed(tmp_path / name, "aac", [10], picture=True)
    assert onsets(read_audio(video)) == pytest.approx([10], abs=0.1)
    if name == "a.mkv":
        assert np.array_equal(read_audio(Pipe(video.read_bytes())), read_audio(video))
    assert onsets(read_audio(timed(tmp_path / name, "aac", [5000]))) == pytest.approx([0], abs=0.1)


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.m4a", "aac", 8000),
        ("a.mkv", "aac", 8000),
        ("a.mp3", "libmp3lame", 8000),
        ("a.avi", "libmp3lame", 8000),
        ("a.opus", "libopus", 8000),
        ("a.webm", "libopus", 8000),
        ("a.wma", "wmav2", 8000),
        ("a.mpg", "mp2", 16_000),
    ],
)
def test_priming_is_no_gap(tmp_path, name, codec, rate):
    file = encode(tmp_path / name, codec, rate)
    with av.open(file) as container:
        seconds = sum(frame.samples / frame.sample_rate for frame in container.decode(audio=0))
    assert len(read_audio(file)) == pytest.approx(seconds * RATE, abs=1)


def test_a_clock_that_starts_again_loses_nothing(tmp_path):
    muted = timed(tmp_path / "a.webm", "libopus", [0, 4]).read_bytes()
    assert onsets(read_audio(muted * 2)) == pytest.approx([0, 4, 9], abs=0.1)
    spliced = timed(tmp_path / "a.ts", "aac", [0, 20_000])
    assert len(read_audio(spliced)) == pytest.approx(2 * RATE, abs=0.1 * RATE)


def test_an_absurd_timestamp_is_refused_before_it_costs_anything(tmp_path):
    blocks = Recording(timed(tmp_path / "a.webm", "libopus", [0, 10**9])).blocks()
    with pytest.raises(EmotoneError, match=r"a\.webm: its timestamps leave 277,777.8 hours"):
        next(blocks)


def two_tracks(path, first, second, languages=("und", "und"), disposition=0):
    with av.open(path, "w") as container:
        tracks = add_track(container, "flac", RATE), add_track(container, "flac", 48_000, 2)
        tracks[1].disposition = disposition
        for track, language in zip(tracks, languages, strict=True):
            track.metadata["language"] = language
        for track, samples in zip(tracks, (first, second), strict=True):
            fill_track(container, track, samples)
    return path


@pytest.mark.parametrize("seconds", [1, 20])
def test_further_tracks_are_further_channels(tmp_path, seconds):
    voice = np.tile(SPEECH, 5)
    file = two_tracks(tmp_path / "a.mkv", silence(seconds), voice)
    mixed, first, third = read_spans(file, [(None, None, channel) for channel in (None, 1, 3)])
    assert len(mixed) == max(len(voice), seconds * RATE)
    assert likeness(mixed, voice) > 0.99 and not first.any()
    assert third[: len(voice)] == pytest.approx(voice, abs=0.02)
    with pytest.raises(EmotoneError, match=r"several audio tracks.*as a file"):
        read_audio(Pipe(file.read_bytes()))


@pytest.mark.parametrize(
    "marks", [{"languages": ("eng", "fra")}, {"disposition": av.stream.Disposition.comment.value}]
)
def test_a_translation_or_a_commentary_is_left_out(tmp_path, marks):
    assert read_audio(two_tracks(tmp_path / "a.mkv", SPEECH, TONE, **marks)) == pytest.approx(
        SPEECH, abs=1e-4
    )


def wav(samples=SPEECH, subtype="PCM_16", stated=None, rate=RATE):
    content = bytearray(write_wav(io.BytesIO(), samples, rate, subtype, format="WAV").getvalue())
    if stated is not None:
        at = content.index(b"data") + 4
        content[4:8] = content[at : at + 4] = stated.to_bytes(4, "little")
    return bytes(content)


TAGS = [b"", b"LIST\x04\x04\0\0INFO" + b"x" * 1024, b"ID3\x03\0" + b"x" * 999, b"\0" * 4000, b"signed"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.integers(2, len(SPEECH) - 4), max_size=4),
    st.sampled_from(["PCM_16", "PCM_24", "FLOAT", "ULAW"]),
    st.sampled_from([(None, tag) for tag in TAGS] + [(0, b""), (0xFFFFFFFF, b"")]),
    st.sampled_from([None, 61, 4096]),
)
def test_joined_wavs_are_read_to_the_end(cuts, subtype, ending, piece):
    stated, tag = ending
    parts = np.split(SPEECH[: len(SPEECH) // 2 * 2], sorted({cut // 2 * 2 for cut in cuts}))
    content = b"".join(wav(part, subtype, stated) + tag for part in parts)
    expected = read_audio(wav(np.concatenate(parts), subtype))
    assert np.array_equal(read_audio(Pipe(content, piece) if piece else content), expected)


@pytest.mark.parametrize("stated", [2, 3200, 2 * RATE, len(SPEECH) // 2 * 2])
@pytest.mark.parametrize("pause", [0, 5])
def test_a_wav_whose_header_was_never_finished(stated, pause):
    samples = np.concatenate([silence(pause), SPEECH])
    for source in (wav(samples, stated=stated), Pipe(wav(samples, stated=stated))):
        assert np.array_equal(read_audio(source), read_audio(wav(samples)))


def test_joined_wavs_may_differ_but_may_not_be_cut():
    content = (
        SPEECH_FILE.read_bytes()
        + wav(SPEECH[:0])
        + wav(np.stack([at_rate(SPEECH, 44_100)] * 2, 1), rate=44_100)
    )
    assert likeness(read_audio(content), np.tile(SPEECH, 2)) > 0.99
    with pytest.raises(EmotoneError, match="cut short: its last part lacks 1,000 bytes"):
        read_audio(content[:-1000])


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.aiff", "pcm_s16be")])
def test_joined_files_that_cannot_be_read_to_the_end_are_refused(tmp_path, name, codec):
    with pytest.raises(EmotoneError, match="several files are joined"):
        read_audio(encode(tmp_path / name, codec).read_bytes() * 2)
