"""Files to blocks of samples, through PyAV."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer

from emotone.audio.completeness import (
    CUT,
    HEADER_BYTES,
    READ_BYTES,
    SLACK_BYTES,
    WAV_HEADER,
    Lookahead,
    may_hold_more,
    promised_size,
    wav_parts,
)
from emotone.audio.samples import BLOCK_SECONDS, Block, check_channels, checked_rate, to_float
from emotone.audio.tracks import Clock, choose_tracks, side_by_side
from emotone.errors import EmotoneError

# Playlists (hls, concat, dash) are absent, and no protocol is allowed: only the given bytes are ever read.
CONTAINERS = (
    "wav,w64,flac,mp3,ogg,mov,matroska,aac,aiff,caf,au,amr,gsm,asf,avi,flv,mpeg,mpegts,nistsphere,wv,ac3"
)
GSM_SIGNATURE = 0xD  # starts every frame. FFmpeg does not insist, and plays any file named .gsm
OPTIONS = {"format_whitelist": CONTAINERS, "protocol_whitelist": "none"}
# Unless told this, PyAV before 19 refuses a file whose tags are not UTF-8. Later ones lack the option.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
# These say everything in their header. Probing further costs more than decoding a short clip.
SELF_DESCRIBING = (b"RIFF", b"RF64", b"fLaC", b"ID3", b"\xff\xfb", b"\xff\xf3")
NO_PROBING = {"probesize": "32"}
SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
MAX_BLOCK_VALUES = 1 << 21
PIPE_BLOCK_SECONDS = 0.25


class Pipe:
    """Gives what has arrived, without waiting for more."""

    def __init__(self, file: Any) -> None:
        self._read = getattr(file, "read1", file.read)
        self.interruption: BaseException | None = None

    def read(self) -> bytes:
        try:
            return b"" if self.interruption else bytes(self._read(READ_BYTES))
        except KeyboardInterrupt as interruption:  # PyAV's callback would print it and carry on
            self.interruption = interruption
            return b""


class Cursor:
    """A place of its own in a file, so that each track can be read at its own pace."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._position = file, 0

    def read(self, size: int) -> bytes:
        self._file.seek(self._position)
        piece = self._file.read(size)
        self._position += len(piece)
        return piece

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._position = self._file.seek(offset, whence)
        return self._position

    def tell(self) -> int:
        return self._position


def decode(file: BinaryIO, size: int | None) -> Iterator[Block]:
    """Blocks on the container's clock. A pipe has no `size`, and gives short blocks as they arrive."""
    try:
        yield from _pipe_blocks(Pipe(file)) if size is None else _file_blocks(file, size)
    except (av.FFmpegError, ValueError) as error:
        cure = (
            "Convert it to wav, or pass it as a file."
            if size is None
            else "Copy it again, or convert it to wav."
        )
        raise EmotoneError(f"this is not audio in a known format, or it is damaged. {cure}") from error


def has_audio(path: Path) -> bool:
    """Whether a file's content, whatever its name, is a known container with an audio track."""
    try:
        if not path.is_file():  # opening a pipe would wait for its writer
            return False
        with path.open("rb") as file, _open(file, {}) as container:
            decoders = (track.codec_context for track in container.streams.audio)
            return any(decoder and decoder.sample_rate for decoder in decoders)
    except (av.FFmpegError, OSError, ValueError):
        return False


def stated_seconds(source: Path | bytes) -> float:
    """The length by the file's header, or 0 if it has none that can be read."""
    try:
        file = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
        with file, _open(file, {}) as container:
            return float((container.duration or 0) / av.time_base)
    except (av.FFmpegError, OSError):
        return 0


def _open(file: Any, options: dict[str, str]) -> InputContainer:
    container: InputContainer = av.open(file, "r", container_options=OPTIONS | options, **ANY_TAGS)
    return container


def _file_blocks(file: BinaryIO, size: int) -> Iterator[Block]:
    if not size:
        raise EmotoneError("the file is empty. Record or copy it again.")
    if (promised := promised_size(file, size)) > size + SLACK_BYTES:
        raise EmotoneError(CUT.format(f"it has {size:,} of {promised:,} bytes"))
    file.seek(promised)
    after = file.read(READ_BYTES) if 0 < promised < size else b""
    file.seek(0)
    head = file.read(32)
    file.seek(0)
    if head.startswith(b"version https://git-lfs"):
        raise EmotoneError("this is a Git LFS pointer, not audio. Run `git lfs pull` in its repository.")
    if WAV_HEADER.match(head) and (not promised or may_hold_more(after)):
        yield from _wav_blocks(Lookahead(iter(lambda: file.read(READ_BYTES), b"")), is_pipe=False)
        return
    options = NO_PROBING if head.startswith(SELF_DESCRIBING) else {}
    with _open(file, options) as container:
        tracks = choose_tracks(container)
        if len(tracks) == 1:
            yield from _track_blocks(container, tracks[0], BLOCK_SECONDS)
            return
        places = [container.streams.audio.index(track) for track in tracks]
    with ExitStack() as stack:
        readers = [stack.enter_context(_open(Cursor(file), options)) for _ in places]
        yield from side_by_side(
            [
                _track_blocks(reader, reader.streams.audio[place], BLOCK_SECONDS)
                for reader, place in zip(readers, places, strict=True)
            ]
        )


def _pipe_blocks(pipe: Pipe) -> Iterator[Block]:
    source = Lookahead(iter(pipe.read, b""))
    try:
        if WAV_HEADER.match(source.peek(HEADER_BYTES)):
            yield from _wav_blocks(source, is_pipe=True)
            return
        with _open(source, NO_PROBING) as container:
            track, *others = choose_tracks(container)
            if others:
                raise EmotoneError(
                    "it has several audio tracks, which a pipe cannot give. Pass it as a file."
                )
            yield from _track_blocks(container, track, PIPE_BLOCK_SECONDS)
    finally:
        if pipe.interruption:
            raise pipe.interruption


def _wav_blocks(source: Lookahead, is_pipe: bool) -> Iterator[Block]:
    for part in wav_parts(source, may_be_cut=is_pipe):
        with _open(part, NO_PROBING | {"ignore_length": "1"}) as container:
            seconds = PIPE_BLOCK_SECONDS if is_pipe else BLOCK_SECONDS
            yield from _track_blocks(container, choose_tracks(container)[0], seconds)


def _track_blocks(container: InputContainer, track: AudioStream, block_seconds: float) -> Iterator[Block]:
    """Join frames inside FFmpeg: an array for each would cost more than decoding it."""
    fifo, kind, full, clock = av.AudioFifo(), None, 0.0, Clock.of(container, track)
    for frame in _frames(container, track):
        if (this := (frame.sample_rate, frame.layout, frame.format.name)) != kind:
            yield from _drain(fifo)
            fifo, kind, channels = av.AudioFifo(), this, frame.layout.nb_channels
            check_channels(channels)
            full = min(block_seconds * checked_rate(frame.sample_rate), MAX_BLOCK_VALUES // channels)
        if clock and (gap := clock.gap_before(frame)):
            yield from _drain(fifo)
            yield from _silence(gap, frame.sample_rate, frame.layout.nb_channels)
        frame.pts = None
        fifo.write(frame)
        if fifo.samples >= full:
            yield from _drain(fifo)
    yield from _drain(fifo)


def _frames(container: InputContainer, track: AudioStream) -> Iterator[av.AudioFrame]:
    decoder = track.codec_context
    decoder.thread_count = 1
    packets = damaged = samples = 0
    is_gsm = container.format.name == "gsm"
    for packet in container.demux(track):
        packets += 1
        if is_gsm and packet.size and bytes(packet)[0] >> 4 != GSM_SIGNATURE:
            damaged += 1
            continue
        try:
            frames = decoder.decode(packet)
        except av.InvalidDataError:  # a stray tag or a dropped frame, which players skip too
            damaged += 1
            continue
        for frame in frames:
            samples += frame.samples
            yield frame
    if damaged > 2 + packets // 100 or (damaged and not samples):
        raise EmotoneError(f"{damaged:,} of its {packets:,} packets are damaged. Copy or download it again.")
    if container.format.name == "flac" and samples < (track.duration or 0):
        raise EmotoneError(CUT.format(f"it has {samples:,} of {track.duration:,} samples"))


def _silence(seconds: float, rate: int, channels: int) -> Iterator[Block]:
    length, step = round(seconds * rate), min(BLOCK_SECONDS * rate, MAX_BLOCK_VALUES // channels)
    for done in range(0, length, step):
        yield Block(np.zeros((channels, min(step, length - done)), np.float32), rate)


def _drain(fifo: av.AudioFifo) -> Iterator[Block]:
    if frame := fifo.read():
        dtype = np.dtype(SAMPLE_TYPES[frame.format.packed.name])  # PyAV's own conversion lacks s64
        planes: Any = frame.planes
        if frame.format.is_planar:
            # From 8 channels on, PyAV up to 18.0 lists more planes than there are.
            planes = planes[: frame.layout.nb_channels]
            samples = np.stack([np.frombuffer(plane, dtype, frame.samples) for plane in planes])
        else:
            count = frame.samples * frame.layout.nb_channels
            samples = np.frombuffer(planes[0], dtype, count).reshape(frame.samples, -1).T
        yield Block(to_float(samples / 2.0**63 if dtype == np.int64 else samples), frame.sample_rate)
