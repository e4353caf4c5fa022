"""Receiving a request's body, and taking it apart, in memory. Starlette's own forms go to the disk."""

import asyncio
import gc
import io
import math
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

import python_multipart
from pydantic import BaseModel, ValidationError
from python_multipart.multipart import Field, File
from starlette.requests import Request

from emotone.annotations.sheets import Upload
from emotone.apps.server.limits import UPLOADS_HELD, Limits, Refusal, busy
from emotone.errors import EmotoneError
from emotone.text import printable

Fields = TypeVar("Fields", bound=BaseModel)
FORM = "multipart/form-data"
LONGEST_NAME = 200
COLLECTED_BYTES = 16 * 2**20


class Bodies:
    """An upload takes no place in the queue until it is whole, so a slow one keeps nobody waiting."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._largest = limits, limits.upload_megabytes * 2**20
        self._held = self._released = 0

    @asynccontextmanager
    async def received(self, request: Request) -> AsyncIterator[bytes]:
        self._check(int(request.headers.get("content-length", 0)))
        body, size, clock = io.BytesIO(), 0, asyncio.get_running_loop().time
        deadline = clock() + self._limits.upload_seconds
        try:
            try:
                async with asyncio.timeout(self._limits.stall_seconds) as timeout:
                    async for piece in request.stream():
                        size, self._held = size + len(piece), self._held + len(piece)
                        self._check(size)
                        body.write(piece)
                        timeout.reschedule(min(clock() + self._limits.stall_seconds, deadline))
            except TimeoutError:
                raise Refusal(
                    408,
                    f"The upload stalled for {self._limits.stall_seconds:g} s, or took over "
                    f"{self._limits.upload_seconds:g} s. Send it again, or compress it.",
                ) from None
            yield body.getvalue()
        finally:
            self._release(size)

    def _release(self, size: int) -> None:
        """Parsers and tracebacks keep an upload in reference cycles, and Python does not go by their size."""
        self._held, self._released = self._held - size, self._released + size
        if self._released > COLLECTED_BYTES:
            self._released = 0
            asyncio.get_running_loop().call_soon(gc.collect)

    def _check(self, size: int) -> None:
        if size > self._largest:
            raise Refusal(
                413,
                f"The upload is over the limit of {self._limits.upload_megabytes:,} MiB. Compress or divide "
                "it, or start the server with a higher --max-upload.",
            )
        if self._held > UPLOADS_HELD * self._largest:
            raise busy("has no memory left for uploads")


def read_form(kind: type[Fields], content_type: str, body: bytes) -> Fields:
    """A part with a file's name becomes an `Upload`, and any other its text. An empty text is left out."""
    if not content_type.lower().startswith(FORM):
        raise Refusal(415, f"This route takes {FORM}. With curl, write -F audio=@call.wav.")
    parts: dict[str, Upload | str] = {}

    def add(field: bytes | None, value: Upload | str) -> None:
        if (name := _name(field)) not in kind.model_fields or name in parts:
            raise EmotoneError(
                f"The field {name!r} is unknown or repeated. Give each once: {', '.join(kind.model_fields)}."
            )
        parts[name] = value

    def on_field(field: Field) -> None:
        add(field.field_name, (field.value or b"").decode())

    def on_file(file: File) -> None:
        file.file_object.seek(0)
        upload = Upload(_name(file.file_name) or _name(file.field_name), file.file_object.read())
        add(file.field_name, upload if file.file_name or upload.content else "")

    try:
        parser = python_multipart.create_form_parser(
            {"Content-Type": content_type.encode("latin-1")},
            on_field,
            on_file,
            config={"MAX_MEMORY_FILE_SIZE": math.inf},
        )
        parser.write(body)
        parser.finalize()
    except ValueError as error:
        raise EmotoneError(f"The form is damaged ({error}). Send it again.") from error
    if not body[-1024:].rstrip().endswith(b"--"):  # the parser would drop an unfinished part in silence
        raise EmotoneError("The form is cut short. Send it again.")
    return validated(kind, {name: value for name, value in parts.items() if value})


def validated(kind: type[Fields], content: object) -> Fields:
    """From JSON as bytes, or from a dictionary."""
    try:
        return (
            kind.model_validate_json(content) if isinstance(content, bytes) else kind.model_validate(content)
        )
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = ".".join(map(str, problem["loc"]))[:LONGEST_NAME] or "The request"
        raise EmotoneError(f"{place}: {problem['msg'].removeprefix('Value error, ')}.") from None


def _name(given: bytes | None) -> str:
    """A file's name only labels its row and tells its format."""
    return printable(re.split(r"[/\\]", (given or b"")[-LONGEST_NAME:].decode(errors="replace"))[-1])
