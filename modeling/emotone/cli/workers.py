"""Scoring many short files in several processes. Threads would wait on Python's lock while they decode."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path

from emotone.errors import EmotoneError
from emotone.inference.threads import submit_in_order
from emotone.results import Outcome

Predict = Callable[..., Generator[Outcome, None, None]]

FEWEST_FILES = 600  # fewer do not repay starting the processes
TURN_FILES, TURN_BYTES = 32, 4_000_000

_predict: Predict


def predict_in_processes(
    predict: Predict, count: int, files: list[str], on_block: object = None
) -> Generator[Outcome, None, None]:
    """`predict` is pickled to each of `count` processes, and should use one thread. No block is reported."""
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start, (predict,))
    try:
        for outcomes in submit_in_order(pool, _work, _turns(files), ahead=4 * count):
            yield from outcomes
    except BrokenProcessPool as error:
        raise EmotoneError(
            "A process that was scoring files was ended, perhaps for lack of memory. Try --jobs 1."
        ) from error
    finally:
        for worker in multiprocessing.active_children():  # or Ctrl-C would wait for the end of a long file
            worker.kill()


def _turns(files: list[str]) -> Iterator[list[str]]:
    """A long file goes alone, so that its rows do not wait for others."""
    turn, size = list[str](), 0
    for file in files:
        turn.append(file)
        with suppress(OSError, ValueError):
            size += Path(file).stat().st_size
        if len(turn) == TURN_FILES or size >= TURN_BYTES:
            yield turn
            turn, size = [], 0
    if turn:
        yield turn


def _start(predict: Predict) -> None:
    global _predict
    _predict = predict
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(files: list[str]) -> list[Outcome]:
    return list(_predict(files))
