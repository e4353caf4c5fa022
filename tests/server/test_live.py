"""Over a WebSocket, the segments are those of `Recognizer.stream`."""

import json
import time

import numpy as np
import pytest
import soundfile
from websockets.exceptions import InvalidStatus

from emotone.apps.server.scheduling import StreamWorkers
from tests.audio.recordings import RATE, SPEECH, at_rate
from tests.server.conftest import CALL, CLIP, PATIENCE, last_updates, pcm16, until

END = '{"end": true}'


def finals(stream, audio):
    return [each.to_dict() for each in stream.feed(audio) + stream.flush() if each.final]


def assert_same(updates, expected):
    found = [segment for update in updates for segment in update["segments"]]
    assert len(found) > 1 and [(each["end"], each["label"]) for each in found] == [
        (each["end"], each["label"]) for each in expected
    ]
    assert [each["score"] for each in found] == pytest.approx([each["score"] for each in expected], abs=1e-4)


def companded(subtype, tmp_path):
    soundfile.write(tmp_path / "call.raw", at_rate(CALL, 8000), 8000, subtype)
    return (tmp_path / "call.raw").read_bytes()


@pytest.mark.parametrize(
    ("encoding", "subtype", "chunk"), [("pcm16", None, 641), ("mulaw", "ULAW", 160), ("alaw", "ALAW", 2**20)]
)
def test_each_encoding_gives_the_segments_of_a_stream(served, compact, tmp_path, encoding, subtype, chunk):
    audio = companded(subtype, tmp_path) if subtype else pcm16(CALL)
    with served.live(f"encoding={encoding}" + f"&rate={RATE}" * (not subtype)) as stream:
        for start in range(0, len(audio), chunk):
            stream.send(audio[start : start + chunk])
        stream.send(END)
        updates = last_updates(stream)
    assert stream.close_code == 1000
    assert updates[-1]["duration"] == pytest.approx(len(CALL) / RATE, abs=1e-3)
    assert_same(updates, finals(compact.stream(8000 if subtype else RATE, encoding), audio))


def test_a_baseline_comes_first(served, compact):
    calm = compact.baseline(CLIP)
    with served.live(f"rate={RATE}&provisional=false") as stream:
        for message in (json.dumps({"baseline": calm}), pcm16(CALL), END):
            stream.send(message)
        updates = last_updates(stream)
    assert not any("provisional" in update for update in updates)
    assert_same(updates, finals(compact.stream(RATE, baseline=calm), pcm16(CALL)))


@pytest.mark.parametrize("is_free", [True, False])
def test_provisional_segments_use_only_a_free_core(served, monkeypatch, is_free):
    if not is_free:
        monkeypatch.setattr(StreamWorkers, "has_free_core", False)
    with served.live() as stream:
        for second in (1, 2):
            stream.send(pcm16(SPEECH[(second - 1) * RATE : second * RATE]))
            update = json.loads(stream.recv(PATIENCE))
            assert update["duration"] == second
            assert [each["end"] for each in update["provisional"]][-1:] == [second] * is_free
            time.sleep(0.3)


def test_a_stream_that_is_not_refreshed_scores_each_piece_once_and_lags_little(compact, monkeypatch):
    audio, scored, engine = np.resize(SPEECH, 14 * RATE), [], compact.scorer.engine
    expected = finals(compact.stream(RATE), audio)
    monkeypatch.setattr(compact.scorer, "engine", lambda clips: (scored.extend(clips), engine(clips))[1])
    stream, found = compact.stream(RATE), []
    for end in range(RATE // 2, len(audio) + 1, RATE // 2):
        segments = stream.feed(audio[end - RATE // 2 : end], refresh=False)
        found += [each for each in segments if each.final]
        assert max([0, *(each.end for each in segments)]) > end / RATE - 6.5
    assert [each.end for each in found + stream.flush()] == [each["end"] for each in expected]
    assert sum(map(len, scored)) <= len(audio)


@pytest.mark.parametrize(
    ("query", "message"),
    [("", "does not say its rate"), ("rate=1", "outside"), ("encoding=opus", "'alaw'"), ("rat=8000", "rat")],
)
def test_bad_options_are_refused_before_the_stream_opens(served, query, message):
    with pytest.raises(InvalidStatus) as refusal, served.live(query):
        pass
    assert refusal.value.response.status_code == 400 and message in refusal.value.response.body.decode()


@pytest.mark.parametrize(
    ("messages", "error"),
    [(["end"], "not whole JSON"), (['{"baseline": false}'], "first"), ([b""] * 1001, "too short")],
)
def test_a_mistake_ends_a_stream_and_loses_no_audio(served, compact, messages, error):
    with served.live() as stream:
        for message in (pcm16(CALL), *messages):
            stream.send(message)
        updates = last_updates(stream)
    assert stream.close_code == 1008 and error in updates[-1]["error"]
    assert_same(updates, finals(compact.stream(RATE), pcm16(CALL)))


def test_streams_are_limited_and_one_that_breaks_or_is_silent_frees_its_place(serve):
    served = serve(streams=1)
    with served.live() as stream:
        with pytest.raises(InvalidStatus, match="503"), served.live():
            pass
        stream.send(pcm16(CALL))
        stream.socket.shutdown(2)
    until(lambda: served.load("streams") == 0)
    with served.live() as stream:
        stream.send(bytes(2**20 + 1))
        assert last_updates(stream) == [] and stream.close_code in (1009, 1006)  # a reset may outrun the code
    with serve(idle_stream_seconds=0.1).live() as stream:
        assert "No audio came" in last_updates(stream)[-1]["error"]
