import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import av
import numpy as np
import psutil
import pytest
from filelock import FileLock
from playwright.sync_api import expect

from emotone import Recognizer
from emotone.checkpoint import strip
from emotone.errors import EmotoneError
from emotone.results import Prediction, Segment
from tests.audio.recordings import (
    RATE,
    add_picture,
    add_track,
    encode,
    fill_track,
    silence,
    write_wav,
)
from tests.audio.recordings import SPEECH as SAMPLES
from tests.pages.conftest import PHONE, SPEECH, fits_the_screen, wait_until, watch_microphone
from tests.processes import EMOTONE
from tests.tiny_hybrid import save_tiny_hybrid

DROP = """([name, bytes]) => {
    const target = document.querySelector("audio");
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
    target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def test_a_wrong_model_fails_before_there_is_a_page(tmp_path):
    from emotone.apps.demo_models import DemoModels

    with pytest.raises(EmotoneError, match="not a checkpoint"):
        DemoModels(["compact", str(tmp_path)])


@pytest.mark.parametrize(
    ("whole", "segments", "headline"),
    [
        (("sad", 0.79), [(0, 3, "sad", 0.79)], "Sounds sad (79%)"),
        (("sad", 0.79), [(0, 0.02, "sad", 0.79)], "Too short to judge"),
        (("awe", 0.05), [(0, 3, "awe", 0.05)], "Unsure, perhaps awe (5%)"),
        (("no_voice", 1), [(0, 9, "no_voice", 1)], "No voice was found"),
        (("neutral", 0.8), [(0, 79, "neutral", 0.9), (79, 85, "angry", 0.7)], "Sounds angry at 1:19 (70%)"),
        (("neutral", 0.8), [(0, 79, "neutral", 0.9), (79, 85, "angry", 0.3)], "Sounds neutral (80%)"),
    ],
)
def test_the_headline_is_no_surer_than_the_model(whole, segments, headline):
    from emotone.apps.demo_answer import voices_of

    timeline = [Segment(*segment, {}) for segment in segments]
    (voice,) = voices_of([Prediction(*whole, {}, timeline[-1].end, None, None, np.zeros(0), timeline)])
    assert voice.headline == headline


@contextmanager
def running_demo(folder, *options):
    settings = {
        "GRADIO_SERVER_NAME": "127.0.0.2",
        "GRADIO_TEMP_DIR": str(folder / "uploads"),
        "EMOTONE_CACHE": str(folder / "cache"),
    }
    command = [*EMOTONE, "demo", *options]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | settings, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield (
                next(found[0] for line in process.stderr if (found := re.search(r"http://127\S+", line))),
                process,
            )
        finally:
            process.terminate()
        assert "Traceback" not in (printed := process.communicate(timeout=60)[1]), printed


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Beside the bundled models, it offers a tiny hybrid whose backbones are yet to be fetched."""
    folder = tmp_path_factory.mktemp("demo")
    strip(save_tiny_hybrid(folder), folder / "tiny")
    with running_demo(folder, "--model", "compact", "--model", "./tiny") as (url, process):
        yield folder, url, process


def give(page, file, picker="Recording"):
    group = page.get_by_role("group", name=picker)
    expect(group.get_by_text("Choose a file")).to_be_enabled()
    group.locator("input").set_input_files(file)


def shows(page, *predictions):
    """Wait until the page has these predictions' scores, and no others."""
    wanted = [sorted(each.scores.values(), reverse=True)[:7] for each in predictions]
    wait_until(
        page,
        f"""((shown, wanted) =>
            shown.length == wanted.length && shown.every((m, i) => Math.abs(m.value - wanted[i]) < 1e-3)
        )([...document.querySelectorAll(".score meter")], {np.ravel(wanted).tolist()})""",
    )


def position(page):
    wait_until(page, "!document.querySelector('audio').seeking")
    return page.locator("audio").evaluate("player => player.currentTime")


@pytest.mark.slow
def test_it_listens_on_loopback_and_sigterm_deletes_the_uploads(page, call, tmp_path):
    with running_demo(tmp_path) as (url, process):
        sockets = psutil.Process(process.pid).net_connections()
        assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
        page.goto(url)
        assert page.evaluate("window.gradio_config.analytics_enabled") is False
        give(page, write_wav(tmp_path / "long.wav", np.tile(call, 8), subtype="PCM_16"))
        expect(page.locator(".notice")).to_contain_text("Scoring: ")
        assert list((tmp_path / "uploads").rglob("long.wav"))
    assert process.returncode == 0 and not any(path.is_file() for path in (tmp_path / "uploads").rglob("*"))


@pytest.mark.slow
def test_on_a_phone_the_anger_in_a_long_call_is_shown_and_plays(page, demo, call, tmp_path):
    page.set_viewport_size(PHONE)
    page.goto(demo[1])
    give(page, file := write_wav(tmp_path / f"{'call' * 30}.wav", call))
    shows(page, Recognizer().predict(file))
    assert fits_the_screen(page)
    page.locator(".summary li", has_text="angry").get_by_role("button").click()
    assert 76 < position(page) < 97
    timeline = page.locator(".timeline")
    timeline.click(position={"x": timeline.bounding_box()["width"] / 4, "y": 9})
    assert position(page) == pytest.approx(30, abs=5)
    expect(page.locator("audio")).to_have_js_property("paused", False)
    page.screenshot(path=tmp_path / "demo.png", full_page=True)


@pytest.mark.slow
def test_channels_a_transcript_and_a_baseline(page, demo, call, tmp_path):
    calm, shout, recognizer = call[: 6 * RATE], call[80 * RATE : 86 * RATE], Recognizer()
    sides = np.stack([np.append(calm, silence(6)), np.append(silence(6), shout)], axis=1)
    file, words = write_wav(tmp_path / "call.wav", sides), "<b>${1 + 1}</b> {{x}}"
    transcript = tmp_path / "call.csv"
    transcript.write_text(f"start,end,speaker,text\n0,6,<i>Agent,Hello\n6,12,Caller,{words}\n")
    page.goto(demo[1])
    give(page, file)
    page.get_by_text("Conversations:").click()
    page.get_by_label("each channel").check()
    shows(page, *recognizer.predict(file, channels="split"))
    expect(page.locator(".answer h2")).to_contain_text(["Channel 1: ", "Channel 2: "])
    page.get_by_label("each channel").uncheck()
    give(page, transcript, "Transcript")
    shows(page, *recognizer.predict(file, spans=transcript).speakers.values())
    expect(page.locator(".answer h2")).to_contain_text(["<i>Agent: ", "Caller: "])
    expect(page.locator(".segments q")).to_have_text(["Hello", words])
    give(page, SPEECH, "Baseline")
    shows(
        page,
        *recognizer.predict(file, spans=transcript, baseline=recognizer.baseline(SPEECH)).speakers.values(),
    )
    page.screenshot(path=tmp_path / "demo.png", full_page=True)
    for _ in ("close", "open"):
        page.get_by_text("Conversations:").click()
    for picker in ("Baseline", "Transcript"):
        page.get_by_role("group", name=picker).get_by_text("Remove").click()
    page.get_by_label("Learn each").uncheck()
    give(page, file := write_wav(tmp_path / "long.wav", call[: 40 * RATE]))
    shows(page, recognizer.predict(file, baseline=False))


@pytest.mark.slow
def test_a_download_is_offered_and_can_be_cancelled_and_then_there_is_attention(page, demo, call, tmp_path):
    folder, url, process = demo
    page.goto(url)
    give(page, file := write_wav(tmp_path / "call.wav", call[: 20 * RATE]))
    for model in ("seteab-r4:", "./tiny", "compact", "./tiny"):  # no earlier choice may have the last word
        page.get_by_label("Model").click()
        page.get_by_role("option", name=model).click()
    expect(page.locator(".notice")).to_contain_text("./tiny must download")
    assert not (folder / "cache").exists()
    shutil.move(folder / "whisper", folder / "away")
    page.get_by_role("button", name="Download ./tiny").click()
    expect(page.locator(".notice[role=alert]")).to_contain_text("The download failed. tiny is assembled from")
    shutil.move(folder / "away", folder / "whisper")
    with FileLock(next((folder / "cache/checkpoints").iterdir()) / ".lock"):  # so that it cannot finish
        page.get_by_role("button", name="Download ./tiny").click()
        expect(page.get_by_text("Downloading ./tiny")).to_be_visible()
        expect(page.get_by_text("must download")).to_be_hidden()
        other = page.context.new_page()
        other.goto(url)
        give(other, SPEECH)
        shows(other, Recognizer().predict(SPEECH))
        other.close()
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_text("was cancelled")).to_be_visible()
        assert psutil.Process(process.pid).children() == []
    page.get_by_role("button", name="Download ./tiny").click()
    expect(page.get_by_text("at most 15 s at a time")).to_be_visible()
    shows(page, Recognizer(folder / "hybrid").predict(file))
    assert page.locator(".answer img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0


@pytest.mark.slow
def test_any_format_plays_and_a_file_dropped_on_the_player_replaces_it(page, demo, call, tmp_path):
    with av.open(video := tmp_path / "video.mp4", "w") as container:
        picture, track = add_picture(container, "mpeg4"), add_track(container, "aac", 44_100)
        picture()
        fill_track(container, track, call[80 * RATE : 83 * RATE])
    page.goto(demo[1])
    webm = encode(tmp_path / "a.webm", "libopus", 48_000, call[: 3 * RATE])
    for file in (video, webm, encode(tmp_path / "a.caf", "alac", 44_100)):
        give(page, file)
        shows(page, prediction := Recognizer().predict(file))
        wait_until(page, f"Math.abs(document.querySelector('audio').duration - {prediction.duration}) < 0.1")
    blip = write_wav(tmp_path / "blip.wav", SAMPLES[RATE : RATE + 320])
    page.evaluate(DROP, [blip.name, list(blip.read_bytes())])
    expect(page.locator(".answer h2")).to_have_text(re.compile("Too short to judge|No voice"))
    shows(page)


@pytest.mark.slow
def test_the_newest_input_wins_and_problems_are_explained(page, demo, call, tmp_path):
    page.goto(demo[1])
    picker = page.get_by_role("group", name="Recording")
    (tmp_path / "notes.wav").write_text("not audio")
    give(page, tmp_path / "notes.wav")
    expect(page.locator(".notice[role=alert]")).to_have_text(re.compile(r"^notes\.wav: "))
    watch_microphone(page)
    picker.locator(".record").press("Enter")
    expect(picker).to_contain_text("Recording…")
    page.wait_for_timeout(2_000)
    page.keyboard.press("Enter")
    expect(page.locator(".answer h2")).to_be_visible()
    picker.locator(".record").click()
    expect(picker).to_contain_text("Recording…")
    give(page, write_wav(tmp_path / "long.wav", np.tile(call, 4), subtype="PCM_16"))
    expect(page.locator(".notice")).to_contain_text("Scoring: ")
    give(page, SPEECH)
    shows(page, expected := Recognizer().predict(SPEECH))
    page.wait_for_timeout(2_000)
    shows(page, expected)
    assert page.evaluate("tracks.map(track => track.readyState)") == ["ended", "ended"]
    watch_microphone(page, "NotAllowedError")
    picker.locator(".record").click()
    expect(picker).to_contain_text("may not use the microphone. Allow it")


def test_only_an_upload_is_read(tmp_path):
    from emotone.apps.demo_models import DemoModels
    from emotone.apps.demo_page import Demo

    demo = Demo(DemoModels(["compact"]), tmp_path)
    ((answer, _),) = demo.analyse({}, "compact", False, True, str(SPEECH), None, None)
    assert "speech.wav is no longer here" in answer
