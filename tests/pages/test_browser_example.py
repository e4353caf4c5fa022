import json
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from playwright.sync_api import expect

from emotone import Recognizer, checkpoint_path
from emotone.audio import read_audio
from emotone.export import export_onnx
from emotone.inference.baseline import Judges
from emotone.inference.voice import NETWORK
from tests.audio.recordings import RATE, at_rate, hiss, silence, write_wav
from tests.export.tiny import SMALL_SETEAB, mel_checkpoint, with_onnx
from tests.pages.conftest import PHONE, REPOSITORY, SPEECH, fits_the_screen, wait_until, watch_microphone
from tests.processes import EMOTONE

EXAMPLE = REPOSITORY / "examples" / "browser"
PREDICT = """async (file) => {
    const { decode } = await import("./audio.js");
    const { loadRecognizer } = await import("./recognizer.js");
    window.recognize ??= await loadRecognizer("model.onnx", "voice.onnx");
    return recognize(await decode(await (await fetch(file)).blob()));
}"""
CORRECT = """import { RunningBaseline } from "./baseline.js";
const [labels, pieces] = JSON.parse(process.argv[1]);
const baseline = new RunningBaseline(labels);
console.log(JSON.stringify(pieces.map(([own, seconds]) => {
    const corrected = baseline.correct(own);
    baseline.learn(own, seconds);
    return corrected;
})));"""


def test_the_example_s_voice_finder_is_the_package_s():
    assert (EXAMPLE / "voice.onnx").read_bytes() == NETWORK.read_bytes(), f"Copy {NETWORK} to {EXAMPLE}"


def test_the_example_s_baseline_follows_the_package_s_rule():
    if not (node := shutil.which("node")):
        pytest.skip("install Node.js to test the browser example")
    labels, random = ["angry", "neutral", "sad", "no_voice"], np.random.default_rng(0)
    moods = np.repeat([[1, 6, 2, 0.1], [4, 1, 1, 0.1]], 150, axis=0)  # a calm voice turns angry
    pieces = [(random.dirichlet(mood), 0.3 * random.integers(1, 9)) for mood in moods]
    judge, expected = Judges(labels).of(), []
    for probabilities, seconds in pieces:
        expected.append(judge.correct(probabilities))
        judge = judge.after(probabilities, seconds)
    given = json.dumps([labels, pieces], default=list)
    printed = subprocess.check_output([node, "--input-type=module", "-e", CORRECT, given], cwd=EXAMPLE)
    np.testing.assert_allclose(json.loads(printed), expected, atol=1e-6, err_msg="Update baseline.js")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not (npm := shutil.which("npm")):
        pytest.skip("install npm to test the browser example")
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    subprocess.run([npm, "install", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=folder, check=True)
    emotions = ["angry", "<b>glad</b>", "neutral"]
    with_onnx(
        mel_checkpoint(folder / "small", emotions=emotions, calibration_temperature=3.0, **SMALL_SETEAB)
    )
    export_onnx(checkpoint_path("compact"), folder / "float32.onnx")
    export_onnx(checkpoint_path("compact"), folder / "int8.onnx", True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield folder, f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


def open_with(page, site, graph):
    folder, url = site
    shutil.copy(folder / graph, folder / "model.onnx")
    page.goto(url)
    expect(page.get_by_role("status")).to_have_text("Ready.")


def choose(page, file):
    page.locator("#file").set_input_files(file)
    expect(page.get_by_role("status")).to_have_text(f"Scored all of {file.name}.")


def shown_scores(page):
    return {
        row.locator("th").inner_text(): float(row.locator("meter").get_attribute("value"))
        for row in page.locator("tr").all()
    }


@pytest.mark.slow
@pytest.mark.parametrize(("model", "graph"), [("compact", "float32.onnx"), ("./small", "small/model.onnx")])
def test_it_agrees_with_the_command(page, site, call, sample_data, model, graph):
    folder, _ = site
    speech, shout = read_audio(SPEECH), call[79 * RATE : 82 * RATE]
    bursts = [read_audio(file) for file in sorted((sample_data / "emogator").rglob("*-02-*.mp3"))[:6]]
    bursts = np.concatenate([np.pad(burst, RATE) for burst in bursts])
    recordings = {
        "call": call,
        "late": np.concatenate([silence(16), shout, silence(2)]),
        "opposite": np.stack([speech, -0.9 * speech], axis=1),
        "bursts": bursts + hiss(len(bursts), 1e-3),
        "bursts-then-speech": np.concatenate([bursts, speech]),
        "hiss": hiss(20 * RATE, 0.05),
        "blip": speech[RATE : RATE + 320],
    }
    files = [write_wav(folder / f"{name}.wav", samples).name for name, samples in recordings.items()]
    command = [*EMOTONE, "predict", *files, "--model", model, "--timeline", "--format", "jsonl"]
    rows = list(map(json.loads, subprocess.check_output(command, cwd=folder).splitlines()))
    assert len(rows) == len(files)
    open_with(page, site, graph)
    for row in rows:
        answer = page.evaluate(PREDICT, row["file"])
        assert answer["scores"] == pytest.approx(row["scores"], abs=2e-3), row["file"]
        for ours, theirs in zip(answer["segments"], row["segments"], strict=True):
            assert (ours["start"], ours["end"]) == pytest.approx((theirs["start"], theirs["end"]), abs=2e-3)
            assert ours["scores"] == pytest.approx(theirs["scores"], abs=2e-3), (row["file"], ours["start"])


@pytest.mark.slow
def test_on_a_phone_the_anger_in_a_long_call_is_shown_and_plays(page, site, call, tmp_path):
    page.set_viewport_size(PHONE)
    open_with(page, site, "int8.onnx")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    file = write_wav(tmp_path / f"{'call' * 30}.wav", at_rate(call, 44_100), 44_100, "PCM_16")
    page.locator("#file").set_input_files(file)
    wait_until(page, "(({ value }) => value > 0.2 && value < 1)(document.querySelector('progress'))")
    expect(page.get_by_role("status")).to_have_text(f"Scored all of {file.name}.")
    assert shown_scores(page) == pytest.approx(Recognizer().predict(file).scores, abs=0.05)
    assert fits_the_screen(page)
    assert min(page.evaluate("[...document.querySelectorAll('button')].map(b => b.offsetHeight)")) >= 44
    page.locator("#summary li", has_text="angry").get_by_role("button").click()
    assert 76 < page.locator("audio").evaluate("player => player.currentTime") < 97
    page.locator("#timeline").click(
        position={"x": page.locator("#timeline").bounding_box()["width"] / 4, "y": 9}
    )
    assert page.locator("audio").evaluate("player => player.currentTime") == pytest.approx(30, abs=5)
    expect(page.locator("audio")).to_have_js_property("paused", False)
    assert [url for url in requests if url.startswith("http")] == []


@pytest.mark.slow
def test_the_newest_input_wins_and_record_keeps_the_focus(page, site, call, tmp_path):
    open_with(page, site, "small/model.onnx")
    watch_microphone(page)
    status, expected = page.get_by_role("status"), Recognizer(site[0] / "small").predict(SPEECH).scores
    choose(page, SPEECH)
    page.locator("#record").press("Enter")
    expect(status).to_have_text("Recording…")
    page.wait_for_timeout(1_500)
    page.keyboard.press("Enter")
    expect(status).to_have_text("Scored all of your recording.")
    expect(page.locator("#record")).to_be_focused()
    assert page.locator("#file").input_value() == ""  # so the same file counts as a change
    page.keyboard.press("Enter")
    expect(status).to_have_text("Recording…")
    page.locator("#file").set_input_files(write_wav(tmp_path / "call.wav", call))
    choose(page, SPEECH)
    page.wait_for_timeout(3_000)
    assert status.inner_text() == "Scored all of speech.wav."
    assert shown_scores(page) == pytest.approx(expected, abs=1e-3) and "<b>glad</b>" in expected
    assert page.evaluate("tracks.map(track => track.readyState)") == ["ended", "ended"]


@pytest.mark.slow
def test_it_explains_what_goes_wrong(page, site, tmp_path):
    folder, url = site
    status = page.get_by_role("status")
    (folder / "model.onnx").unlink(missing_ok=True)
    page.goto(url)
    expect(status).to_contain_text("model.onnx is missing. Run: emotone export")
    (folder / "model.onnx").write_bytes((folder / "int8.onnx").read_bytes()[:99_999])
    page.reload()
    expect(status).to_contain_text("model.onnx is damaged, or is not an ONNX model. Run: emotone export")
    open_with(page, site, "small/model.onnx")
    page.locator("#file").set_input_files(folder / "package.json")
    expect(status).to_contain_text("Could not score package.json: this browser finds no audio")
    page.locator("#file").set_input_files(
        write_wav(tmp_path / "day.wav", np.zeros(8000 * 3700), 8000, "PCM_U8")
    )
    expect(status).to_contain_text("longer than an hour")
    watch_microphone(page, "NotAllowedError")
    page.locator("#record").click()
    expect(status).to_contain_text("may not use the microphone. Allow it")
