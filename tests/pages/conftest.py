import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
SPEECH = REPOSITORY / "examples" / "speech.wav"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
MICROPHONE = [
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
    f"--use-file-for-fake-audio-capture={SPEECH}",
]
PHONE = {"width": 390, "height": 800}


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def page():
    """A tab in headless Chromium, with the example as its microphone. It may ask loopback alone."""
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("install Chromium to test the pages")
    expect.set_options(timeout=60_000)
    elsewhere = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET + MICROPHONE)
        tab = browser.new_page(viewport={"width": 1000, "height": 800})
        tab.route(
            lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"),
            lambda route: (elsewhere.append(route.request.url), route.abort()),
        )
        yield tab
        browser.close()
    assert elsewhere == []
