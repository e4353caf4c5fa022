"""The WebSocket: raw audio in, and segments out."""

import asyncio
import json
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from emotone.apps.server.answers import parsed_json
from emotone.apps.server.bodies import validated
from emotone.apps.server.gate import error_response
from emotone.apps.server.limits import Limits, Refusal, busy
from emotone.apps.server.scheduling import StreamWorkers
from emotone.apps.server.schemas import StreamOptions
from emotone.audio.raw import WAV_FORMATS
from emotone.errors import EmotoneError
from emotone.inference import Recognizer
from emotone.inference.streams import UPDATE_SECONDS
from emotone.results import Segment

MOST_UPDATES_AT_ONCE = 4  # of a long message, before other streams get their turn
MOST_MESSAGES_TO_AN_UPDATE = 1000
PARTING_SECONDS = 1  # once the server is stopping, for audio that is on its way


@dataclass
class LiveStreams:
    recognizer: Recognizer
    limits: Limits
    workers: StreamWorkers
    open: set["Caller"] = field(default_factory=set)
    stops_at: float = math.inf

    async def serve(self, socket: WebSocket) -> None:
        try:
            if len(self.open) >= self.limits.streams:
                raise busy(f"has its limit of {self.limits.streams:,} streams")
            caller = Caller(self, socket, validated(StreamOptions, dict(socket.query_params)))
        except EmotoneError as error:
            code = error.status if isinstance(error, Refusal) else 400
            await socket.send_denial_response(error_response(str(error), code))
            return
        self.open.add(caller)
        try:
            with suppress(WebSocketDisconnect):
                await caller.converse()
        finally:
            self.open.remove(caller)

    async def finish(self) -> None:
        """Have every stream send its last segments and close."""
        self.stops_at = time.monotonic() + PARTING_SECONDS
        while self.open:
            await asyncio.sleep(0.05)


class Caller:
    """One connection. Nothing more is read from it while its audio is scored, so it can pile up no work."""

    def __init__(self, streams: LiveStreams, socket: WebSocket, options: StreamOptions) -> None:
        self._streams, self._socket, self._options = streams, socket, options
        self._start = partial(streams.recognizer.stream, options.rate, options.encoding)
        self._stream = self._start()
        self._width = WAV_FORMATS[options.encoding][1]
        self._update_bytes = math.ceil(UPDATE_SECONDS * options.rate) * self._width
        self._waiting, self._messages, self._bytes_scored = bytearray(), 0, 0
        self._refreshed = -math.inf

    async def converse(self) -> None:
        await self._socket.accept()
        try:
            code, last_words = await self._listen(), {}
        except EmotoneError as error:
            code, last_words = status.WS_1008_POLICY_VIOLATION, {"error": str(error)}
        rest = self._take(len(self._waiting))
        final = await self._streams.workers.run(
            lambda: [*(each for each in self._stream.feed(rest) if each.final), *self._stream.flush()]
        )
        await self._send(final, last_words)
        await self._socket.close(code)

    async def _listen(self) -> int:
        """Score what comes until there is a reason to close, and give its code."""
        last_message, patience = time.monotonic(), self._streams.limits.idle_stream_seconds
        while time.monotonic() < self._streams.stops_at:
            try:
                async with asyncio.timeout(min(PARTING_SECONDS, patience)):
                    message = await self._socket.receive()
            except TimeoutError:
                if time.monotonic() - last_message < patience:
                    continue
                raise EmotoneError(
                    f"No audio came for {patience:g} s. Connect again when there is."
                ) from None
            if message["type"] == "websocket.disconnect":
                raise WebSocketDisconnect
            self._messages += 1
            if (audio := message.get("bytes")) is not None:
                self._waiting += audio
                while len(self._waiting) >= self._update_bytes:
                    await self._update()
            elif self._obey(message["text"]):
                return status.WS_1000_NORMAL_CLOSURE
            if self._messages > MOST_MESSAGES_TO_AN_UPDATE:
                raise EmotoneError("The messages are too short. Send 20 ms of audio or more in each.")
            last_message = time.monotonic()
        return status.WS_1012_SERVICE_RESTART

    def _obey(self, text: str) -> bool:
        """Whether the message ends the stream."""
        match parsed_json(text, "A text message"):
            case {"end": True}:
                return True
            case {"baseline": baseline} if self._messages == 1 and not self._bytes_scored:
                self._stream = self._start(baseline=baseline)
                return False
        raise EmotoneError(
            'Send audio as binary messages. Text is for {"baseline": ...} first, and {"end": true} last.'
        )

    async def _update(self) -> None:
        """Provisional segments are most of a stream's cost, so they use only a core that is free."""
        workers, now = self._streams.workers, time.monotonic()
        is_live = now - self._refreshed > UPDATE_SECONDS / 2  # and not a file that is sent at full speed
        if refresh := self._options.provisional and is_live and workers.has_free_core:
            self._refreshed = now
        audio = self._take(MOST_UPDATES_AT_ONCE * self._update_bytes)
        await self._send(await workers.run(partial(self._stream.feed, audio, refresh=refresh)), {})

    def _take(self, count: int) -> bytearray:
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        self._bytes_scored, self._messages = self._bytes_scored + len(taken), 0
        return taken

    async def _send(self, segments: list[Segment], more: dict[str, Any]) -> None:
        update: dict[str, Any] = {
            "duration": self._bytes_scored // self._width / self._options.rate,
            "segments": [segment.to_dict() for segment in segments if segment.final],
        }
        if self._options.provisional:
            update["provisional"] = [segment.to_dict() for segment in segments if not segment.final]
        await self._socket.send_text(json.dumps(update | more))
