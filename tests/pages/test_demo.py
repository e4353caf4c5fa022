import os
import re
import subprocess

import psutil
import pytest
from playwright.sync_api import expect

from emotone import Recognizer
from emotone.errors import EmotoneError
from tests.export.tiny import SMALL_SETEAB, mel_checkpoint, with_onnx
from tests.pages.conftest import SPEECH
from tests.processes import EMOTONE
from tests.tiny_hybrid import save_tiny_hybrid


def test_a_wrong_model_fails_before_there_is_a_page(tmp_path):
    from emotone.apps.demo_page import build_page

    with pytest.raises(EmotoneError, match="not a checkpoint"):
        build_page([str(tmp_path)])


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with_onnx(mel_checkpoint(folder / "small", **SMALL_SETEAB))
    save_tiny_hybrid(folder)
    command = [*EMOTONE, "demo"]
    settings = {"GRADIO_SERVER_NAME": "127.0.0.2", "GRADIO_TEMP_DIR": str(folder / "uploads")}
    process = subprocess.Popen(
        [*command, "--model", "small", "--model", "./hybrid"],
        cwd=folder,
        env=os.environ | settings,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        yield (
            folder,
            next(found[0] for line in process.stderr if (found := re.search(r"http://127\S+", line))),
            process,
        )
    finally:
        process.kill()
        process.wait()


def picture_height(page):
    picture = page.locator("#picture img")
    expect(picture).to_be_visible()
    return picture.evaluate("image => image.decode().then(() => image.naturalHeight)")


@pytest.mark.slow
def test_it_listens_on_loopback_with_analytics_off(page, demo):
    _, url, process = demo
    listening = [each for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
    page.goto(url)
    assert page.evaluate("window.gradio_config.analytics_enabled") is False


@pytest.mark.slow
def test_a_file_gets_scores_and_a_timeline_and_the_hybrid_adds_its_attention(page, demo, tmp_path):
    folder, url, _ = demo
    page.goto(url)
    page.locator("input[type=file]").set_input_files(SPEECH)
    prediction = Recognizer(folder / "small").predict(SPEECH)
    expect(page.locator("#scores h2")).to_have_text(prediction.label)
    expect(page.locator("#scores")).to_contain_text(f"{round(100 * prediction.score)}%")
    timeline_alone = picture_height(page)
    page.get_by_label("Model").click()
    page.get_by_role("option", name="./hybrid").click()
    page.wait_for_function(
        f"document.querySelector('#picture img')?.naturalHeight > {2 * timeline_alone}", timeout=90_000
    )
    expect(page.locator("#scores h2")).to_have_text(Recognizer(folder / "hybrid").predict(SPEECH).label)
    page.screenshot(path=tmp_path / "demo.png", full_page=True)


@pytest.mark.slow
def test_a_bad_file_is_explained_and_the_microphone_works(page, demo, tmp_path):
    (tmp_path / "notes.wav").write_text("not audio")
    page.goto(demo[1])
    page.locator("input[type=file]").set_input_files(tmp_path / "notes.wav")
    expect(page.locator("p[role=alert]")).to_contain_text("notes.wav")
    page.reload()
    page.get_by_label("Record audio").click()
    page.get_by_role("button", name="Record", exact=True).click()
    page.wait_for_timeout(2_500)
    page.get_by_role("button", name="Stop", exact=True).first.click()
    expect(page.locator("#scores h2")).to_have_text(re.compile("angry|happy|neutral|sad"))
