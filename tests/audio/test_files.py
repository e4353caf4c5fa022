import io
import struct
import tempfile

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emotone import EmotoneError
from emotone.audio import find_audio, read_audio, read_spans
from emotone.audio.completeness import promised_size
from emotone.audio.decoding import stated_seconds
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
    write_wav,
)

ENCODED = {
    "a.flac": ("flac", 22_050),
    "a.mp3": ("libmp3lame", 44_100),
    "a.ogg": ("vorbis", 44_100, SPEECH, 2),
    "whatsapp.opus": ("libopus", 48_000),
    "memo.m4a": ("aac", 44_100),
    "lossless.m4a": ("alac", 16_000),
    "a.mp4": ("aac", 48_000, SPEECH, 2),
    "a.webm": ("libopus", 48_000),
    "a.aiff": ("pcm_s16be", 16_000),
    "a.caf": ("pcm_s16le", 16_000),
    "a.wma": ("wmav2", 44_100),
    "a.avi": ("libmp3lame", 44_100),
    "a.mov": ("pcm_s24le", 48_000),
    "a.aac": ("aac", 32_000),
    "a.mpg": ("mp2", 44_100),
    "surround.flac": ("flac", 16_000, SPEECH, 8),
}


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")
    files = {name: encode(folder / name, *how) for name, how in ENCODED.items()}
    files["web.m4a"] = encode(folder / "web.m4a", "aac", movflags="faststart")
    files["long.rf64"] = write_wav(folder / "long.rf64", format="RF64")
    return files | {"a.wav": SPEECH_FILE}


def assert_is_speech(decoded, at_least=0.95):
    assert decoded.dtype == np.float32
    assert len(decoded) == pytest.approx(len(SPEECH), abs=0.1 * RATE)
    assert likeness(decoded) > at_least
    assert np.linalg.norm(decoded) == pytest.approx(np.linalg.norm(SPEECH), rel=0.15)


@pytest.mark.parametrize("name", [*ENCODED, "web.m4a", "long.rf64"])
def test_each_container_gives_the_same_sound_from_a_path_or_bytes(encoded, name):
    assert_is_speech(read_audio(encoded[name]))
    assert np.array_equal(read_audio(encoded[name].read_bytes()), read_audio(encoded[name]))


@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW", "IMA_ADPCM"]
)
def test_each_kind_of_wav(tmp_path, subtype):
    assert_is_speech(read_audio(write_wav(tmp_path / "a.wav", subtype=subtype)), 0.98)


def test_gsm_in_a_wav(tmp_path):
    assert_is_speech(read_audio(write_wav(tmp_path / "a.wav", at_rate(SPEECH, 8000), 8000, "GSM610")), 0.85)


def test_raw_gsm_is_told_by_its_content(tmp_path):
    file = write_wav(tmp_path / "a.gsm", at_rate(SPEECH, 8000), 8000, "GSM610", format="RAW")
    assert_is_speech(read_audio(file), 0.85)
    file.write_text("a shopping list\n" * 99)
    with pytest.raises(EmotoneError, match="packets are damaged"):
        read_audio(file)


def test_a_file_that_cannot_be_read_as_given():
    with SPEECH_FILE.open() as text, pytest.raises(EmotoneError, match=r"speech\.wav: .*open as text"):
        read_audio(text)
    with SPEECH_FILE.open("rb") as closed:
        pass
    with tempfile.SpooledTemporaryFile() as upload:
        for source, message in [
            (closed, "is closed"),
            (upload, "the input: the file is empty"),
            ("", "not a path"),
            (SPEECH_FILE.parent, "Pass a folder alone"),
        ]:
            with pytest.raises(EmotoneError, match=message):
                read_audio(source)


def test_64_bit_integer_wav(tmp_path):
    data = (SPEECH.astype(np.float64) * 2**63).astype("<i8").tobytes()
    header = struct.pack(
        "<4sI8sIHHIIHH4sI",
        b"RIFF",
        36 + len(data),
        b"WAVEfmt ",
        16,
        1,
        1,
        RATE,
        8 * RATE,
        8,
        64,
        b"data",
        len(data),
    )
    assert read_audio(header + data) == pytest.approx(SPEECH, abs=1e-6)


def test_amr():
    """No AMR encoder is at hand, but any 31 bytes after this frame header are 20 ms of sound."""
    rng = np.random.default_rng(0)
    decoded = read_audio(b"#!AMR\n" + b"".join(b"\x3c" + rng.bytes(31) for _ in range(50)))
    assert len(decoded) == RATE
    assert decoded.any()


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_a_wav_that_was_written_to_a_pipe(size):
    data = bytearray(SPEECH_FILE.read_bytes())
    data[4:8] = data[40:44] = size.to_bytes(4, "little")
    assert np.array_equal(read_audio(data), SPEECH)


def test_a_browser_webm_with_no_duration(tmp_path):
    assert_is_speech(read_audio(encode(tmp_path / "a.webm", "libopus", 48_000, live="1")))


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "whatsapp.opus", "a.webm", "a.flac", "a.aac"])
def test_a_pipe(encoded, name):
    class Pipe:
        read = io.BytesIO(encoded[name].read_bytes()).read

    assert_is_speech(read_audio(Pipe()))


def test_a_video_gives_its_default_track(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        write_picture = add_picture(container, "mpeg4")
        commentary, main = add_track(container, "flac", RATE), add_track(container, "flac", RATE)
        commentary.disposition = av.stream.Disposition.comment.value
        main.disposition = av.stream.Disposition.default.value
        write_picture()
        fill_track(container, commentary, babble(200, 1))
        fill_track(container, main, SPEECH)
    assert_is_speech(read_audio(tmp_path / "a.mkv"))


def test_a_video_with_no_sound(tmp_path):
    with av.open(tmp_path / "mute.mp4", "w") as container:
        add_picture(container, "mpeg4")()
    with pytest.raises(EmotoneError, match=r"mute\.mp4: the file has no audio track"):
        read_audio(tmp_path / "mute.mp4")


def test_cover_art(tmp_path):
    with av.open(tmp_path / "a.mp3", "w") as container:
        track, write_picture = add_track(container, "libmp3lame", 44_100), add_picture(container, "mjpeg")
        write_picture()
        fill_track(container, track, SPEECH)
    assert_is_speech(read_audio(tmp_path / "a.mp3"))


def test_a_tag_that_is_not_utf_8(tmp_path):
    with av.open(tmp_path / "a.flac", "w") as container:
        container.metadata["title"] = "cafe noir"
        fill_track(container, add_track(container, "flac", RATE), SPEECH)
    data = (tmp_path / "a.flac").read_bytes()
    assert b"cafe noir" in data
    assert_is_speech(read_audio(data.replace(b"cafe noir", "café noir".encode("latin-1"))))


def test_joined_mp3_files_of_two_rates(tmp_path, encoded):
    second = encode(tmp_path / "b.mp3", "libmp3lame", 22_050)
    decoded = read_audio(encoded["a.mp3"].read_bytes() + second.read_bytes())
    assert len(decoded) == pytest.approx(2 * len(SPEECH), abs=0.25 * RATE)


@pytest.mark.parametrize(
    "name", ["wrong.wav", "LOUD.MP3", "none", "-é [1] %d.mp3", "concat:a|b.mp3", "caf\udce9.mp3"]
)
def test_the_name_does_not_matter(tmp_path, monkeypatch, encoded, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(encoded["a.mp3"].read_bytes())
    assert np.array_equal(read_audio(name), read_audio(encoded["a.mp3"]))


def test_an_address_is_only_a_file_name():
    with pytest.raises(EmotoneError, match="never fetched"):
        read_audio(SPEECH_FILE.as_uri())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.wav", "ffconcat version 1.0\nfile real.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nreal.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_not_followed(tmp_path, encoded, name, text):
    (tmp_path / "real.mp3").write_bytes(encoded["a.mp3"].read_bytes())
    (tmp_path / name).write_text(text)
    with av.open(tmp_path / name) as followed:  # what FFmpeg does when left to itself
        assert next(followed.decode(audio=0)).samples
    with pytest.raises(EmotoneError, match="not audio"):
        read_audio(tmp_path / name)
    assert stated_seconds(tmp_path / name) == 0 < stated_seconds(tmp_path / "real.mp3")


@pytest.mark.parametrize(
    "name",
    ["a.wav", "long.rf64", "a.flac", "a.mp3", "whatsapp.opus", "memo.m4a", "web.m4a", "a.webm", "a.aiff"],
)
def test_a_cut_file_is_refused(encoded, name):
    data = encoded[name].read_bytes()
    with pytest.raises(EmotoneError, match="cut short"):
        read_audio(data[: len(data) * 2 // 3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a shopping list\n" * 99, "not audio"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
@pytest.mark.parametrize("name", ["bad.wav", "bad.mp3"])
def test_what_is_not_audio_is_named_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(EmotoneError, match=f"{name}: .*{cause}"):
        read_audio(tmp_path / name)


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.zeros(0), RATE, "no samples"),
        (np.append(SPEECH, np.nan), RATE, "NaN"),
        (SPEECH, 1, "sampling rate of 1 "),
        (SPEECH, 2_000_000, "sampling rate of 2000000"),
        (np.zeros((100, 33)), RATE, "limit of 32"),
    ],
)
def test_a_wav_past_the_limits(tmp_path, samples, rate, cause):
    with pytest.raises(EmotoneError, match=f"bad.wav: .*{cause}"):
        read_audio(write_wav(tmp_path / "bad.wav", samples, rate))


def test_spans_and_channels(tmp_path):
    left, right = np.tile(SPEECH, 6), np.tile(SPEECH[::-1], 6)
    call = write_wav(tmp_path / "call.wav", np.stack([left, right], axis=1))
    spans = read_spans(call, [(14, 17, 2), (None, 1, 1), (20, None, None)])
    assert np.array_equal(spans[0], right[14 * RATE : 17 * RATE])
    assert np.array_equal(spans[1], left[:RATE])
    assert spans[2] == pytest.approx((left + right)[20 * RATE :] / 2)
    with pytest.raises(EmotoneError, match="no channel 3"):
        read_audio(call, channel=3)
    with pytest.raises(EmotoneError, match="no audio from 30 to 31"):
        read_spans(call, [(30, 31, None)])


def test_finding_recordings(tmp_path):
    for name in ["b/c.WAV", "a.mp3", "notes.txt", "._a.mp3", ".hidden/d.wav", "__MACOSX/e.wav"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert find_audio(tmp_path) == [tmp_path / "a.mp3", tmp_path / "b/c.WAV"]


MAGIC = [
    b"RIFF\0\0\0\0WAVE",
    b"RF64",
    b"FORM",
    b"OggS\0",
    b"\x1a\x45\xdf\xa3\x18\x53\x80\x67",
    b"\0\0\0\x08ftyp",
    b"ID3",
]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(MAGIC), st.binary(max_size=80))
def test_any_header_gives_a_size(magic, rest):
    assert promised_size(io.BytesIO(magic + rest), len(magic + rest)) >= 0


@pytest.mark.parametrize("rounds", [60, pytest.param(3_000, marks=pytest.mark.slow)])
def test_damage_gives_finite_samples_or_a_message(encoded, rounds):
    rng = np.random.default_rng(0)
    originals = [path.read_bytes() for path in encoded.values()]
    refused = 0
    for _ in range(rounds):
        data = np.frombuffer(originals[rng.integers(len(originals))], np.uint8).copy()
        reach = rng.choice([64, 600, len(data)])
        data[rng.integers(reach, size=4)] = rng.integers(256, size=4)
        try:
            assert np.isfinite(read_audio(data.tobytes())).all()
        except EmotoneError:
            refused += 1
    assert 0 < refused < rounds
