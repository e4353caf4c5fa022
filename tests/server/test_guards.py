"""Who is let in, the limits, and clients that are slow or leave."""

import gc
import json
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from huggingface_hub import InferenceClient
from websockets.exceptions import InvalidStatus

from emotone.apps.server import answers
from emotone.inference.engines import Scores
from tests.audio.recordings import RATE, SPEECH, encode, silence
from tests.server.conftest import CLIP, PATIENCE, pcm16, status_of, until, wav

TOKEN = "a-secret-of-some-length"


def is_dropped(connection):
    with suppress(ConnectionResetError):
        while connection.recv(2**20):
            pass
    return True


def test_a_token_is_needed_for_all_but_health_and_the_page(serve):
    served = serve(token=TOKEN)
    for route in ("/", "/predict", "/baseline"):
        for headers in ({}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": b"Bearer \xe9"}):
            assert served.post(f"{route}?token={TOKEN}", content=CLIP, headers=headers).status_code == 401
    assert InferenceClient(served.url, token=TOKEN).audio_classification(CLIP)
    assert served.get("/health", headers={"Host": "emotions.example"}).status_code == 200
    assert "bearer" in served.get("/openapi.json").text
    with pytest.raises(InvalidStatus, match="401"), served.live():
        pass
    with (
        served.live(f"rate=8000&token={TOKEN}", origin="https://pages.example"),
        served.live(additional_headers={"Authorization": f"Bearer {TOKEN}"}),
    ):
        assert served.load("streams") == 2


def test_without_a_token_no_other_sites_page_is_answered(served):
    for origin in ("https://pages.example", "null", "http://127.0.0.1:1"):
        assert served.post("/", content=CLIP, headers={"Origin": origin}).status_code == 403
        with pytest.raises(InvalidStatus, match="403"), served.live(origin=origin):
            pass
    for host, status in {
        "pages.example": 403,
        "localhost.example": 403,
        "localhost": 200,
        "[::1]": 200,
    }.items():
        headers = {"Host": f"{host}:{served.port}", "Origin": f"http://{host}:{served.port}"}
        assert served.get("/health", headers=headers).status_code == status


def test_uploads_are_limited_in_bytes_alone_and_together(serve):
    served = serve(upload_megabytes=1)
    with served.begin(2**20 + 1) as announced:
        assert status_of(announced) == 413  # before any of it is sent
    assert served.post("/", content=iter([bytes(2**19)] * 3)).status_code == 413
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(served.begin(2**20, bytes(2**20 - 1)))
        until(lambda: served.post("/", content=bytes(100)).status_code == 503)
    until(lambda: served.post("/", content=CLIP).status_code == 200)


def test_large_uploads_do_not_stay_in_memory(served):
    audio = CLIP + bytes(20_000_000)
    forms = [served.build_request("POST", "/predict", files={"audio": each}) for each in (audio, audio[9:])]
    gc.disable()
    tracemalloc.start()
    try:
        assert [served.send(form).status_code for form in forms] == [200, 400]
        until(lambda: tracemalloc.get_traced_memory()[0] < len(audio))
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_small_file_of_much_audio_is_refused_by_its_header_or_as_it_is_decoded(
    serve, tmp_path, monkeypatch
):
    served, read, state = serve(audio_seconds=40), [], answers.Recording.blocks
    monkeypatch.setattr(
        answers.Recording, "blocks", lambda self, *args: read.append(self) or state(self, *args)
    )
    long = encode(tmp_path / "long.flac", "flac", samples=silence(120)).read_bytes()
    assert "limit of 40 s" in served.post("/", content=long).json()["error"]
    monkeypatch.setattr(answers, "stated_seconds", lambda _: 0)
    assert served.post("/", content=long).status_code == 413
    assert [round(recording.seconds_read / 15) for recording in read] == [1, 3]
    assert served.post("/", content=wav(silence(40))).status_code == 200


@pytest.fixture
def held_engine(compact, monkeypatch):
    """Requests wait inside the model until this is set. Streams do not."""
    released, engine = threading.Event(), compact.scorer.engine

    def held(clips):
        assert threading.current_thread().name.startswith("stream") or released.wait(PATIENCE)
        return engine(clips)

    monkeypatch.setattr(compact.scorer, "engine", held)
    yield released
    released.set()


def test_a_full_queue_refuses_at_once_and_holds_up_no_stream(serve, held_engine):
    served = serve(queue=3)
    with ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(served.post, "/", content=CLIP) for _ in range(3)]
        until(lambda: served.load("queue") == 3)
        assert served.post("/", content=CLIP).headers["Retry-After"] == "1"
        with served.begin(100) as announced:
            assert status_of(announced) == 503
        with served.live() as stream:
            stream.send(pcm16(SPEECH))
            assert json.loads(stream.recv(PATIENCE))["duration"] > 0
        held_engine.set()
        assert [each.result().status_code for each in waiting] == [200] * 3


def test_long_recordings_take_turns_with_a_short_one_and_stop_when_their_clients_leave(
    serve, compact, monkeypatch
):
    scored = []

    def slow(clips):
        scored.extend(clips)
        time.sleep(0.1)
        return [Scores(np.eye(len(compact.labels))[0], np.zeros(1)) for _ in clips]

    monkeypatch.setattr(compact.scorer, "engine", slow)
    served, long = serve(), wav(np.resize(SPEECH, 900 * RATE))
    with served.begin(len(long), long), served.begin(len(long), long):
        until(lambda: scored and served.load("queue") == 2)
        assert served.post("/", content=CLIP).status_code == 200
        assert served.load("queue") == 2
    until(lambda: served.load("queue") == 0)
    assert sum(map(len, scored)) < 600 * RATE


def test_work_that_never_pauses_loses_its_core(serve, monkeypatch):
    served, released = serve(), threading.Event()
    monkeypatch.setattr(answers, "load_spans", lambda _: released.wait(2 * PATIENCE) and [])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(served.post, "/predict", files={"audio": CLIP}, data={"spans": "[]"})
        try:
            until(lambda: served.load("queue") == 1)
            assert served.post("/", content=CLIP).status_code == 200
        finally:
            released.set()


def test_slow_clients_take_no_place_in_the_queue_and_idle_ones_give_way(serve):
    served = serve(queue=1, connections=4, stall_seconds=2 * PATIENCE)
    with ExitStack() as stack:
        uploads = [stack.enter_context(served.begin(len(CLIP), CLIP[:9])) for _ in range(2)]
        assert served.post("/", content=CLIP).status_code == 200
        idle = [stack.enter_context(served.bare(b"POST / HT")) for _ in range(10)]
        assert is_dropped(idle[7])
        assert served.post("/", content=CLIP).status_code == 200
        with served.live(), served.live():
            assert "limit of 4 connections" in served.post("/", content=b"").json()["error"]
        uploads[0].sendall(CLIP[9:])
        assert status_of(uploads[0]) == 200


def test_a_client_that_stalls_is_dropped(serve):
    served = serve(stall_seconds=0.3)
    with served.bare() as mute, served.bare(b"GET /hea") as halting, served.begin(100, b"RIFF") as uploading:
        assert is_dropped(mute) and is_dropped(halting) and status_of(uploading) == 408
    with serve(upload_seconds=0.1, stall_seconds=2 * PATIENCE).begin(100, b"RIFF") as trickling:
        assert status_of(trickling) == 408


def test_a_client_that_does_not_read_is_dropped(serve):
    served = serve(stall_seconds=0.3)
    request = b"GET /static-offline-docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n"

    def is_reset(connection):
        try:
            connection.send(b"\r\n")
        except ConnectionError:
            return True

    with served.bare(request * 50) as deaf:
        assert deaf.recv(12) == b"HTTP/1.1 200"
        until(lambda: is_reset(deaf))
