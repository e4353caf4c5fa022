"""A wav that holds more than its header says: several joined end to end, or one whose writer never finished.

FFmpeg stops where the first header says, so these are walked here, forwards only, as a pipe must be.
"""

import re
from collections import deque
from collections.abc import Iterator
from itertools import chain

from emotone.audio.completeness import CUT, MAX_CHUNKS, SLACK_BYTES, stated_wav_size
from emotone.errors import EmotoneError

WAV_HEADER = re.compile(rb"RIFF....WAVE", re.DOTALL)
HEADER_BYTES = 12
# A chunk of under 16 MB with a name, or a tag that was made for mp3. The first byte may be padding.
METADATA = re.compile(rb"\0?(?:[A-Za-z_][\w ]{3}...\0|ID3[\2-\4]\0|TAG|APETAGEX)", re.DOTALL)
STRAY_BYTES = 512  # too few to be sound: a signature, or what a buffer held
READ_BYTES = 1 << 16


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
