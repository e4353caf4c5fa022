"""Files to blocks of samples, through PyAV."""

from collections.abc import Iterator
from typing import BinaryIO

import av
from av.container import InputContainer

from emotone.audio.samples import BLOCK_SECONDS, Block, check_channels, checked_rate, to_float
from emotone.errors import EmotoneError

# Playlists (hls, concat, dash) are absent, and no protocol is allowed: only the given bytes are ever read.
CONTAINERS = "wav,w64,flac,mp3,ogg,mov,matroska,aac,aiff,caf,au,amr,gsm,asf,avi,flv,mpegts,nistsphere,wv,ac3"
OPTIONS = {"format_whitelist": CONTAINERS, "protocol_whitelist": "none"}
# These say everything in their header. Probing further costs more than decoding a short clip.
SELF_DESCRIBING = (b"RIFF", b"RF64", b"fLaC", b"ID3", b"\xff\xfb", b"\xff\xf3")
MAX_BLOCK_VALUES = 1 << 21


def decode(file: BinaryIO) -> Iterator[Block]:
    head = file.read(64)
    file.seek(0)
    if not head:
        raise EmotoneError("the file is empty. Record or copy it again.")
    if head.startswith(b"version https://git-lfs"):
        raise EmotoneError("this is a Git LFS pointer, not audio. Run `git lfs pull` in its repository.")
    options = OPTIONS | ({"probesize": "32"} if head.startswith(SELF_DESCRIBING) else {})
    try:
        with av.open(file, "r", container_options=options, metadata_errors="ignore") as container:
            yield from _blocks(container)
    except av.FFmpegError as error:
        raise EmotoneError(
            "this is not audio in a known format, or it is damaged. Copy it again, or convert it to wav."
        ) from error


def _blocks(container: InputContainer) -> Iterator[Block]:
    if not container.streams.audio:
        raise EmotoneError("the file has no audio track. Export it again with its sound.")
    fifo, kind, full = av.AudioFifo(), None, 0
    for frame in container.decode(container.streams.audio[0]):
        if (this := (frame.sample_rate, frame.layout.nb_channels, frame.format.name)) != kind:
            yield from _drain(fifo)
            fifo, kind = av.AudioFifo(), this
            check_channels(kind[1])
            full = min(BLOCK_SECONDS * checked_rate(kind[0]), MAX_BLOCK_VALUES // kind[1])
        frame.pts = None
        fifo.write(frame)
        if fifo.samples >= full:
            yield from _drain(fifo)
    yield from _drain(fifo)


def _drain(fifo: av.AudioFifo) -> Iterator[Block]:
    if frame := fifo.read():
        samples = frame.to_ndarray()
        if not frame.format.is_planar:
            samples = samples.reshape(frame.samples, -1).T
        yield Block(to_float(samples), frame.sample_rate)
