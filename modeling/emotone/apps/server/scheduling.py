"""Sharing the cores, so that neither a long recording nor a full queue holds up short requests or streams."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import ClientDisconnect

from emotone.apps.server.limits import busy

Result = TypeVar("Result")
Pause = Callable[[], None]
"""Long work calls it often. It returns when the work's turn has come again, or raises if nobody waits."""

TURN_SECONDS = 0.05
OVERDUE_SECONDS = 0.5  # work that has not paused by then runs on beside the next, up to one for each core


class RequestWorkers:
    """Requests take turns on the cores, in the order in which they came. Each keeps a thread meanwhile."""

    def __init__(self, cores: int, limit: int) -> None:
        self.cores, self._limit = cores, limit
        self.free_cores = asyncio.Semaphore(cores)
        self._threads = ThreadPoolExecutor(limit, "request")
        self.count = self.overdue = 0

    def check_room(self) -> None:
        if self.count >= self._limit:
            raise busy(f"has its limit of {self._limit:,} requests in the queue")

    async def run(self, work: Callable[[Pause], Result], gone: Callable[[], bool]) -> Result:
        """`gone` tells, on any thread, that the client has left."""
        self.check_room()
        loop, seat = asyncio.get_running_loop(), Seat(self)

        def pause() -> None:
            if gone():
                raise ClientDisconnect
            if time.monotonic() > seat.since + TURN_SECONDS:
                asyncio.run_coroutine_threadsafe(seat.take(), loop).result()

        def start() -> Result:
            if gone():
                raise ClientDisconnect
            return work(pause)

        self.count += 1
        try:
            await seat.take()
            return await loop.run_in_executor(self._threads, start)
        finally:
            self.count -= 1
            seat.leave()


class Seat:
    """One request's claim on a core."""

    def __init__(self, workers: RequestWorkers) -> None:
        self._workers, self.since = workers, 0.0
        self._timer: asyncio.TimerHandle | None = None  # set while it holds a core
        self._is_overdue = False

    async def take(self) -> None:
        """Go to the back of the line, and wait."""
        self.leave()
        await self._workers.free_cores.acquire()
        self.since = time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(OVERDUE_SECONDS, self._expire)

    def leave(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._workers.free_cores.release()
        self._workers.overdue -= self._is_overdue
        self._timer, self._is_overdue = None, False

    def _expire(self) -> None:
        if self._workers.overdue < self._workers.cores:
            self.leave()
            self._workers.overdue += 1
            self._is_overdue = True


class StreamWorkers:
    """Streams have threads of their own. Each has at most one short piece of work with them at a time."""

    def __init__(self, requests: RequestWorkers) -> None:
        self._requests = requests
        self._threads = ThreadPoolExecutor(requests.cores, "stream")
        self._count = 0

    @property
    def has_free_core(self) -> bool:
        return self._count + max(self._requests.count - 1, 0) < self._requests.cores

    async def run(self, work: Callable[[], Result]) -> Result:
        self._count += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self._count -= 1
