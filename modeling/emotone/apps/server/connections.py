"""Keeping connections that do nothing from shutting others out. uvicorn would wait for ever for a header."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from emotone.apps.server.limits import Limits


class Connections:
    """One that is between requests is dropped when it stalls, or sooner if a newcomer needs its place."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._idle: dict[asyncio.Transport, asyncio.TimerHandle] = {}  # the longest idle first
        self.in_use = 0

    def protocol(self) -> type[asyncio.Protocol]:
        """uvicorn's own, which also reports here and puts its transport in each request's state."""
        connections = self

        class WatchedProtocol(H11Protocol):
            def __init__(self, *, app_state: dict[str, Any], **others: Any) -> None:
                self._own_state = dict(app_state)
                super().__init__(app_state=self._own_state, **others)

            def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
                super().connection_made(transport)
                self._own_state["transport"] = transport
                connections._admit(transport)

            def connection_lost(self, exc: Exception | None) -> None:
                super().connection_lost(exc)
                connections._forget(self._own_state["transport"])

        return WatchedProtocol

    @contextmanager
    def using(self, transport: asyncio.Transport) -> Iterator[None]:
        self._forget(transport)
        self.in_use += 1
        try:
            yield
        finally:
            self.in_use -= 1
            self._rest(transport)

    def _admit(self, transport: asyncio.Transport) -> None:
        while self._idle and len(self._idle) + self.in_use >= self._limits.connections:
            self._drop(next(iter(self._idle)))
        self._rest(transport)

    def _rest(self, transport: asyncio.Transport) -> None:
        self._forget(transport)
        if not transport.is_closing() or transport.get_write_buffer_size():
            loop = asyncio.get_running_loop()
            self._idle[transport] = loop.call_later(self._limits.stall_seconds, self._drop, transport)

    def _forget(self, transport: asyncio.Transport) -> None:
        if timer := self._idle.pop(transport, None):
            timer.cancel()

    def _drop(self, transport: asyncio.Transport) -> None:
        self._forget(transport)
        transport.abort()
