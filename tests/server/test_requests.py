"""Over HTTP, the answers are those of `Recognizer`."""

import io
import json
import os
import random
import tempfile
import zipfile

import numpy as np
import openpyxl
import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import BadRequestError

from tests.audio.recordings import SPEECH, SPEECH_FILE, encode, silence
from tests.cli.test_conversations import FORMATS
from tests.server.conftest import CALL, CLIP, wav

TEN_SECONDS = wav(np.resize(CALL, 160_000))


def predict(served, audio=CLIP, **fields):
    files = {name: value for name, value in fields.items() if isinstance(value, tuple)}
    texts = {name: value for name, value in fields.items() if name not in files}
    return served.post("/predict", files={"audio": ("call.wav", audio)} | files, data=texts)


def row(prediction, timeline=False):
    return prediction.to_dict(timeline) | {"file": "call.wav"}


def test_the_hugging_face_client_works_unchanged(served, compact, tmp_path):
    classify = InferenceClient(served.url, token="hf_whatever_the_user_has").audio_classification
    for file in (SPEECH_FILE, encode(tmp_path / "call.m4a", "aac", 44_100)):
        expected = sorted(compact.predict(file).scores.items(), key=lambda item: -item[1])
        for audio, top_k in ((file, None), (file.read_bytes(), None), (str(file), 2)):
            assert [(each.label, each.score) for each in classify(audio, top_k=top_k)] == expected[:top_k]
    assert classify(file, function_to_apply="none")[0].score == pytest.approx(np.log(expected[0][1]))
    with pytest.raises(BadRequestError, match="not audio in a known format"):
        classify(b"no audio")
    with pytest.raises(BadRequestError, match="'softmax' or 'none'"):
        classify(CLIP, function_to_apply="sigmoid")


def test_a_row_a_timeline_and_channels(served, compact):
    assert predict(served).json() == row(compact.predict(CLIP))
    stereo = wav(np.stack([CALL, CALL[::-1]], axis=1))
    found = predict(served, stereo, channels="split", timeline="true", spans="").json()
    assert found == [row(each, True) for each in compact.predict(stereo, channels="split")]


def workbook(file):
    book = openpyxl.Workbook()
    for cells in (["start", "end", "speaker"], [0, 3, "Ann"], [4.5, 6.5, "Bob"], [8, 10, "Ann"]):
        book.active.append(cells)
    book.save(file)


@pytest.mark.parametrize("name", [*FORMATS, "a.xlsx"])
def test_spans_are_uploaded_in_any_format(served, compact, tmp_path, name):
    FORMATS.get(name, [workbook])[0](file := tmp_path / name)
    found = predict(served, TEN_SECONDS, spans=(name, file.read_bytes())).json()
    assert len(found["segments"]) == 3 and found == row(compact.predict(TEN_SECONDS, spans=file), True)


def test_a_baseline_is_audio_or_stored_or_by_speaker_or_off(served, compact):
    calm = served.post("/baseline", files={"audio": CLIP}).json()
    assert calm == compact.baseline(CLIP)
    audio, spans = wav(CALL), [[0, 2, "Ann"], [4, 6, "Bob"]]
    expected = row(compact.predict(audio, baseline=calm))
    assert expected != predict(served, audio).json()
    for given in (("calm.wav", CLIP), ("calm.json", json.dumps(calm).encode()), json.dumps(calm)):
        assert predict(served, audio, baseline=given).json() == expected
    for baseline in ({"Bob": calm}, False):
        found = predict(served, audio, spans=json.dumps(spans), baseline=json.dumps(baseline)).json()
        assert found == row(compact.predict(audio, spans=spans, baseline=baseline), True)


def test_a_file_of_several_recordings_spans_gives_those_of_this_name(served):
    table = b"audio,start,end\nother.wav,0,1\nfolder/call.wav,1,2\n"
    assert [each["start"] for each in predict(served, spans=("a.csv", table)).json()["segments"]] == [1]
    assert "no spans under" in predict(served, spans=("a.csv", table.replace(b"call", b"x"))).json()["error"]


def test_no_path_or_address_is_opened_and_nothing_is_written(served, tmp_path, monkeypatch):
    (secret := tmp_path / "secret.wav").write_bytes(wav(silence(1)))
    (turns := tmp_path / "secret.json").write_text("[[0, 1]]")
    expected, touched = predict(served, spans="[[0, 2]]").json(), []

    def spy(function):
        return lambda *args, **options: (touched.append(str(args[:1])), function(*args, **options))[1]

    for module, name in ((os, "stat"), (os, "scandir"), (os, "open"), (io, "open")):
        monkeypatch.setattr(module, name, spy(getattr(module, name)))
    for place in (str(secret), str(secret.with_suffix("")), f"{served.url}/secret"):
        assert served.post("/", json={"inputs": place}).status_code == 400
        assert "never opened" in served.post("/predict", files={"audio": (None, place)}).json()["error"]
        assert "never opened" in predict(served, baseline=place).json()["error"]
        span = {"start": 0, "end": 2, "audio": place, "recording": place}
        assert predict(served, spans=json.dumps([span])).json() == expected
        assert predict(served, spans=("a.csv", f"audio,start,end\n{place},0,2".encode())).json() == expected
    for spans in (str(turns), (str(turns), b""), ("a.json", json.dumps(str(turns)).encode())):
        assert predict(served, spans=spans).status_code == 400
    assert [path for path in touched if "secret" in path] == []
    touched.clear()
    assert predict(served, wav(silence(100))).json()["duration"] == 100  # 3 MB, which a form parser spools
    assert [path for path in touched if tempfile.gettempdir() in path] == []


def packed(size):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(size))
    return file.getvalue()


BAD_FIELDS = [
    ({"audio": b""}, "call.wav: the file is empty"),
    ({"audio": CLIP[:9000]}, "call.wav: the file is cut short"),
    ({"channels": "both"}, "channels: Input should be 'mix' or 'split'"),
    ({"timelines": "true"}, "'timelines' is unknown"),
    ({"spans": "[[2, 1]]"}, "ends before it starts"),
    ({"spans": f"[[0, {10**400}]]"}, "is not a time"),
    ({"spans": '{"segments": 5}'}, "no list of segments"),
    ({"spans": ("a.doc", b"x")}, "spans are read from files that end in"),
    ({"spans": ("a.xlsx", packed(9 * 2**20))}, "more than 8 MiB"),
    ({"spans": json.dumps([[0, 1]] * 65)}, "over 64 spans overlap"),
    ({"spans": json.dumps([[n, n + 1] for n in range(10_001)])}, "10,001 spans"),
    ({"baseline": "[1"}, "not whole JSON"),
    ({"baseline": '{"a": 1}'}, "not a baseline"),
    ({"baseline": ("calm.wav", wav(silence(2)))}, "too little for a baseline"),
    ({"baseline": ("calm.wav", wav(silence(61)))}, "limit of 60 s"),
]


@pytest.mark.parametrize(("fields", "message"), BAD_FIELDS, ids=[message for _, message in BAD_FIELDS])
def test_a_bad_field_is_told(served, fields, message):
    answer = predict(served, **fields)
    assert answer.status_code in (400, 413) and message in answer.json()["error"]


def test_a_request_in_the_wrong_place_is_shown_the_right_one(served):
    assert "/predict" in served.post("/", files={"audio": CLIP}).json()["error"]
    assert "-F audio=@" in served.post("/predict", content=CLIP).json()["error"]
    assert "in the body" in served.post("/predict?timeline=true", files={"audio": CLIP}).json()["error"]
    assert "/docs" in served.get("/").json()["error"]


def test_a_damaged_form_is_never_a_fault_of_the_server(served):
    parts = {
        "audio": ("a.wav", wav(SPEECH[:100])),
        "spans": (None, '[{"start": 0, "end": 1, "recording": []}]'),
    }
    request = served.build_request("POST", "/predict", files=parts)
    body, headers, rng = request.read(), {"content-type": request.headers["content-type"]}, random.Random(0)
    assert served.post("/predict", content=body, headers=headers).status_code == 200
    assert served.post("/predict", content=body[:-50], headers=headers).status_code == 400
    for _ in range(100):
        place = rng.randrange(len(body))
        damaged = body[:place] + rng.randbytes(rng.randrange(4)) + body[place + rng.randrange(1, 9) :]
        assert served.post("/predict", content=damaged, headers=headers).status_code in (200, 400)


def test_health_and_the_openapi_page(served, compact):
    assert served.get("/health").json()["labels"] == compact.labels
    described = served.get("/openapi.json")
    assert set(described.json()["paths"]) == {"/", "/predict", "/baseline", "/health"}
    assert "top_k" in described.text and "$defs" not in described.text
    assert "//" not in served.get("/docs").text
