"""Real servers on loopback, with the default model."""

import io
import json
import socket
import threading
import time
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from emotone import Recognizer
from emotone.apps.server.limits import Limits
from emotone.apps.server.listening import EmotionServer, listen
from tests.audio.recordings import RATE, SPEECH, SPEECH_FILE, silence, write_wav

CLIP = SPEECH_FILE.read_bytes()
CALL = np.concatenate([SPEECH, silence(1.5), SPEECH[::-1]])
PATIENCE = 30  # only a failing test waits this long


def wav(samples, rate=RATE):
    return write_wav(io.BytesIO(), samples, rate, "PCM_16", format="WAV").getvalue()


def pcm16(samples):
    return (samples * 32767).astype("<i2").tobytes()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def last_updates(stream):
    """Every message until the server closes."""
    updates = []
    with pytest.raises(ConnectionClosed):
        while True:
            updates.append(json.loads(stream.recv(PATIENCE)))
    return updates


class Served(httpx.Client):
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        super().__init__(base_url=self.url, timeout=PATIENCE, trust_env=False, verify=False)

    def live(self, query=f"rate={RATE}", **options):
        return connect(f"ws://127.0.0.1:{self.port}/stream?{query}", proxy=None, max_queue=None, **options)

    def bare(self, opening=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        connection.sendall(opening)
        return connection

    def begin(self, length, start=b""):
        """A request of which only the start has been sent."""
        return self.bare(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length + start)

    def load(self, name):
        return self.get("/health").json()[name]


def status_of(connection):
    with connection.makefile("rb") as answer:
        return int(answer.readline().split()[1])


@contextmanager
def serving(recognizer, token=None, cores=1, **limits):
    with listen("127.0.0.1", 0, token) as listener, Served(listener.getsockname()[1]) as client:
        server = EmotionServer(recognizer, cores, Limits(**limits), token)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        until(lambda: server.started)
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join(PATIENCE)
            assert not thread.is_alive()


@pytest.fixture(scope="session")
def compact():
    return Recognizer(threads=1)


@pytest.fixture(scope="session")
def served(compact):
    with serving(compact) as client:
        yield client


@pytest.fixture
def serve(compact):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(serving(compact, **options))
