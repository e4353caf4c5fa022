import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from emotone import Recognizer, checkpoint_path
from emotone.export import export_onnx
from tests.export.tiny import mel_checkpoint
from tests.pages.conftest import REPOSITORY, SPEECH

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not (npm := shutil.which("npm")):
        pytest.skip("install npm to test the browser example")
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(REPOSITORY / "examples" / "browser", folder, dirs_exist_ok=True)
    subprocess.run([npm, "install", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=folder, check=True)
    mel_checkpoint(
        folder / "model", emotions=["angry", "<b>glad</b>", "neutral"], calibration_temperature=3.0
    )
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield folder, f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


def shown_scores(page):
    return {
        row.locator("th").inner_text(): float(row.locator("meter").get_attribute("value"))
        for row in page.locator("tr").all()
    }


@pytest.mark.parametrize("bundled", [None, "compact"])
@pytest.mark.parametrize(("int8", "tolerance"), [(False, 1e-3), (True, 0.03)])
def test_the_page_gives_the_recognizer_s_scores_and_sends_nothing(
    page, site, tmp_path, bundled, int8, tolerance
):
    folder, url = site
    model = checkpoint_path(bundled or folder / "model")
    export_onnx(model, folder / "model.onnx", int8)
    page.goto(url)
    expect(page.get_by_role("status")).to_have_text("Ready.")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.get_by_label("Recording").set_input_files(SPEECH)
    expect(page.get_by_role("status")).to_contain_text("speech.wav: scored")
    page.screenshot(path=tmp_path / "browser.png")
    assert shown_scores(page) == pytest.approx(Recognizer(model).predict(SPEECH).scores, abs=tolerance)
    assert requests == []


def test_it_explains_a_missing_model_and_a_bad_file_and_then_records(page, site):
    folder, url = site
    (folder / "model.onnx").unlink(missing_ok=True)
    page.goto(url)
    expect(page.get_by_role("status")).to_contain_text("emotone export")
    export_onnx(folder / "model", folder / "model.onnx")
    page.reload()
    expect(page.get_by_role("status")).to_have_text("Ready.")
    page.get_by_label("Recording").set_input_files(folder / "package.json")
    expect(page.get_by_role("status")).to_contain_text("package.json could not be read")
    page.get_by_role("button", name="Record", exact=True).click()
    page.wait_for_timeout(2_000)
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("status")).to_contain_text("Your recording: scored")
    scores = shown_scores(page)
    assert sum(scores.values()) == pytest.approx(1, abs=1e-3) and scores["no_voice"] < 0.01
