import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from emotone.audio import read_audio
from tests.audio.recordings import RATE, hiss

REPOSITORY = Path(__file__).parents[2]
SPEECH = REPOSITORY / "examples" / "speech.wav"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
MICROPHONE = [
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
    f"--use-file-for-fake-audio-capture={SPEECH}",
]
FIREFOX_SETTINGS = {
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
    "media.autoplay.default": 0,
}
PHONE = {"width": 390, "height": 800}


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def watch_microphone(page, refusal=None):
    """Keep each track in `tracks`, or answer as a browser does that gives no microphone."""
    page.evaluate(
        """refusal => {
            const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
            window.tracks = [];
            navigator.mediaDevices.getUserMedia = async (wanted) => {
                if (refusal) throw new DOMException("", refusal);
                const stream = await ask(wanted);
                tracks.push(...stream.getTracks());
                return stream;
            };
        }""",
        refusal,
    )


def wait_until(page, condition):
    """`wait_for_function` needs `eval`, which the example's content security policy forbids."""
    for _ in range(600):
        if page.evaluate(condition):
            return
        page.wait_for_timeout(100)
    raise TimeoutError(condition)


@pytest.fixture(scope="session")
def call(sample_data):
    """Two minutes of calm voices over a faint hiss, with shouting from 1:19 to 1:35."""

    def voices(pattern, seconds):
        clips = [read_audio(file) for file in sorted(sample_data.rglob(pattern))]
        paused = [np.pad(clip, (0, RATE * (number % 3) // 2)) for number, clip in enumerate(clips)]
        return np.resize(np.concatenate(paused), seconds * RATE)

    audio = np.concatenate(
        [voices("1*_NEU_*.wav", 79), voices("?????W?.wav", 16), voices("1*_NEU_*.wav", 25)]
    )
    return audio + hiss(len(audio), 1e-4)


@pytest.fixture
def page():
    """A tab in headless Chromium, with the example as its microphone. It may ask loopback alone.

    `EMOTONE_TEST_FIREFOX` names a Firefox to use instead.
    """
    from playwright.sync_api import expect, sync_playwright

    firefox = os.environ.get("EMOTONE_TEST_FIREFOX")
    if not (program := shutil.which(firefox or "chromium") or shutil.which(firefox or "chromium-browser")):
        pytest.skip(f"install {firefox or 'Chromium'} to test the pages")
    expect.set_options(timeout=60_000)
    elsewhere, faults = [], []
    with sync_playwright() as playwright:
        if firefox:
            browser = playwright.firefox.launch(
                channel="moz-firefox", executable_path=program, firefox_user_prefs=FIREFOX_SETTINGS
            )
        else:
            browser = playwright.chromium.launch(executable_path=program, args=QUIET + MICROPHONE)
        tabs = browser.new_context(viewport={"width": 1000, "height": 800})
        tabs.route(
            lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"),
            lambda route: (elsewhere.append(route.request.url), route.abort()),
        )
        tab = tabs.new_page()
        tab.on("pageerror", lambda fault: faults.append(fault))
        yield tab
        browser.close()
    assert elsewhere == [] and faults == []
