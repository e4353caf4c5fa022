"""Files that hold less or more than their header says. Decoders read both in silence, as another length."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO, Literal

from emotone.errors import EmotoneError

SLACK_BYTES = 64  # some writers count their header wrongly
CUT = "the file is cut short: {}. Copy or download it again."
JOINED = "several files are joined in it, and only the first can be read. Pass them one by one."
MAX_CHUNKS = 4_096
MAX_OGG_PAGE = 65_307
# What sox, arecord, GStreamer and FFmpeg write as a wav's length when they write to a pipe.
UNKNOWN_WAV_SIZES = (range(0x7FFF_0000, 0x8000_1000), range(0xFFFF_0000, 1 << 32))


WAV_HEADER = re.compile(rb"RIFF....WAVE", re.DOTALL)
HEADER_BYTES = 12
# A chunk of under 16 MB with a name, or a tag that was made for mp3. The first byte may be padding.
METADATA = re.compile(rb"\0?(?:[A-Za-z_][\w ]{3}...\0|ID3[\2-\4]\0|TAG|APETAGEX)", re.DOTALL)
STRAY_BYTES = 512  # too few to be sound: a signature, or what a buffer held
READ_BYTES = 1 << 16


def promised_size(file: BinaryIO, size: int) -> int:
    """The bytes that the container says the file has at least; 0 if it does not say.

    Joined files are refused if a decoder would stop, in silence, after the first.
    """
    head = _read(file, 0, 128)
    if head.startswith(b"RIFF"):
        return _wav(file, size)
    if head.startswith(b"RF64"):
        promised = _number(head[20:28], "little")
        return promised if promised < 1 << 62 else 0
    if head.startswith(b"FORM"):
        if _read(file, 8 + _number(head[4:8]), 4) == b"FORM":
            raise EmotoneError(JOINED)
        return _number(head[4:8])
    if head.startswith(b"OggS"):
        return _ogg(file, size)
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return _matroska(head)
    if head[4:8] == b"ftyp":
        return _mp4(file, size)
    if head.startswith((b"ID3", b"\xff")):
        return _mp3(file, head)
    return 0


def stated_wav_size(chunk_header: bytes) -> int:
    """The bytes of sound in a wav's data chunk; 0 if its writer did not know."""
    length = _number(chunk_header[4:], "little")
    return 0 if any(length in sizes for sizes in UNKNOWN_WAV_SIZES) else length


def _wav(file: BinaryIO, size: int) -> int:
    position = 12
    for _ in range(MAX_CHUNKS):
        if position + 8 > size:
            break
        header = _read(file, position, 8)
        length = _number(header[4:], "little")
        if header.startswith(b"data"):
            return position + 8 + length if stated_wav_size(header) else 0
        position += 8 + length + length % 2
    return 0


def _mp4(file: BinaryIO, size: int) -> int:
    position = 0
    for _ in range(MAX_CHUNKS):
        header = _read(file, position, 16)
        length = _number(header[:4])
        length = _number(header[8:]) if length == 1 else length
        if length < 8:
            break
        if position and header[4:8] == b"ftyp":
            raise EmotoneError(JOINED)
        position += length
        if position >= size:  # phones append data of their own, so only the boxes of the sound count
            return position if header[4:8] in (b"mdat", b"moov", b"moof") else 0
    return 0


def _ogg(file: BinaryIO, size: int) -> int:
    start = max(size - MAX_OGG_PAGE, 0)
    tail = _read(file, start, MAX_OGG_PAGE)
    if (page := tail.rfind(b"OggS\0")) < 0:
        return 0
    segments = _number(tail[page + 26 : page + 27])
    return start + page + 27 + segments + sum(tail[page + 27 : page + 27 + segments])


def _matroska(head: bytes) -> int:
    before, segment, rest = head.partition(b"\x18\x53\x80\x67")
    if not rest:
        return 0
    width = 9 - rest[0].bit_length()
    unknown = (1 << 7 * width) - 1  # a browser's recorder does not know the length
    length = _number(rest[:width]) & unknown
    return 0 if length == unknown else len(before + segment) + width + length


def _mp3(file: BinaryIO, head: bytes) -> int:
    tag = 0
    if head.startswith(b"ID3"):
        tag = 10 + sum((byte & 0x7F) << 7 * place for place, byte in enumerate(reversed(head[6:10])))
    frame = _read(file, tag, 52)
    for offset in (13, 21, 36):
        if (
            frame[offset : offset + 4] in (b"Xing", b"Info")
            and _number(frame[offset + 4 : offset + 8]) & 3 == 3
        ):
            return _number(
                frame[offset + 12 : offset + 16]
            )  # some encoders count the tag, so it is not added
    return 0


def _read(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def _number(data: bytes, order: Literal["big", "little"] = "big") -> int:
    return int.from_bytes(data, order)


class Lookahead:
    """Bytes that come in pieces of any size, as a file that can be read forwards and peeked at."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._held = pieces, b""

    def peek(self, count: int) -> bytes:
        """All that has arrived, which is at least `count` bytes unless the end is nearer."""
        while len(self._held) < count and (piece := next(self._pieces, None)) is not None:
            self._held += piece
        return self._held

    def read(self, size: int) -> bytes:
        piece, self._held = self.peek(1)[:size], self._held[size:]
        return piece

    def take(self, count: int) -> Iterator[bytes]:
        while count and (piece := self.read(count)):
            count -= len(piece)
            yield piece


def may_hold_more(after: bytes) -> bool:
    """Whether the first `READ_BYTES` after a wav's stated sound could be other than its tags."""
    only_tags = len(after) <= STRAY_BYTES or (len(after) < READ_BYTES and METADATA.match(after))
    return not only_tags or WAV_HEADER.search(after) is not None


def wav_parts(source: Lookahead, may_be_cut: bool) -> Iterator[Lookahead]:
    """Each wav in turn, as its header and all the sound that follows it, whatever length the header gives."""
    while source.peek(1):
        header, stated = _header(source)
        sound = chain(_stated_sound(source, stated, may_be_cut), _further_sound(source, stated))
        if opening := next(sound, b""):
            yield Lookahead(chain([header, opening], sound))
        deque(chain(sound, _until_next_wav(source)), maxlen=0)  # what the decoder left, and the tags


def _header(source: Lookahead) -> tuple[bytes, int]:
    """What a decoder needs of the bytes before the sound, and the sound's stated size: 0 if there is none."""
    header = b"".join(source.take(HEADER_BYTES))
    layout = b""
    for _ in range(MAX_CHUNKS):
        if len(chunk := b"".join(source.take(8))) < 8:
            break
        if chunk.startswith(b"data"):
            return header + layout + chunk, stated_wav_size(chunk)
        length = int.from_bytes(chunk[4:], "little")
        content = source.take(length + length % 2)
        if chunk.startswith(b"fmt ") and length < READ_BYTES:
            layout = chunk + b"".join(content)
        deque(content, maxlen=0)
    raise EmotoneError("a wav header in it is cut short or damaged. Copy or download it again.")


def _stated_sound(source: Lookahead, stated: int, may_be_cut: bool) -> Iterator[bytes]:
    missing = stated
    for piece in source.take(stated):
        missing -= len(piece)
        yield piece
    if missing > SLACK_BYTES and not may_be_cut:
        raise EmotoneError(CUT.format(f"its last part lacks {missing:,} bytes"))


def _further_sound(source: Lookahead, stated: int) -> Iterator[bytes]:
    """What follows the stated sound, unless it is tags, padding or a few stray bytes."""
    if METADATA.match(source.peek(HEADER_BYTES)):
        return
    rest = _until_next_wav(source)
    if stated:
        zeros, opening = 0, b""
        for piece in rest:
            if opening or piece.strip(b"\0"):
                opening += piece
            else:
                zeros += len(piece)
            if len(opening.strip(b"\0")) > STRAY_BYTES or len(opening) > 2 * READ_BYTES:
                break
        else:
            return
        yield from (bytes(min(READ_BYTES, zeros - done)) for done in range(0, zeros, READ_BYTES))
        yield opening
    yield from rest


def _until_next_wav(source: Lookahead) -> Iterator[bytes]:
    while held := source.peek(HEADER_BYTES):
        if found := WAV_HEADER.search(held):
            yield from source.take(found.start())
            return
        # The last few bytes may be the start of a header.
        yield source.read(len(held) - HEADER_BYTES + 1 if len(held) >= HEADER_BYTES else len(held))
