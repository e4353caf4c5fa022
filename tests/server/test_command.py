"""`emotone serve` as a process, and as the manual and a browser use it."""

import re
import subprocess
from pathlib import Path

import pytest
import soundfile

from emotone import EmotoneError
from emotone.apps.server.listening import listen
from tests.audio.recordings import RATE, SPEECH, SPEECH_FILE, at_rate
from tests.manual import blocks, run_command
from tests.pages.conftest import page  # noqa: F401
from tests.processes import EMOTONE
from tests.server.conftest import CALL, CLIP, PATIENCE, Served, last_updates, pcm16, status_of, until


@pytest.mark.parametrize(
    ("options", "message"), [("--host 0.0.0.0", "needs a token"), ("--token short", "16 ASCII characters")]
)
def test_it_does_not_start_unguarded(options, message, monkeypatch):
    monkeypatch.delenv("EMOTONE_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it opened a port"))
    with pytest.raises(EmotoneError, match=message):
        run_command(f"serve {options}")


def test_a_port_in_use_is_told():
    with listen("127.0.0.1", 0, None) as taken, pytest.raises(EmotoneError, match="another --port"):
        run_command(f"serve --port {taken.getsockname()[1]}")


def test_sigterm_finishes_what_has_begun_and_torch_is_never_loaded():
    command = [
        EMOTONE[0],
        "-c",
        f"import sys; sys.modules['torch'] = None; {EMOTONE[2]}",
        "serve",
        "--port",
        "0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            served = Served(int(re.search(r"http://127.0.0.1:(\d+)", process.stderr.readline())[1]))
            with served, served.begin(len(CLIP), CLIP[:9]) as upload, served.live() as stream:
                stream.send(pcm16(CALL))
                stream.ping().wait(PATIENCE)
                process.terminate()
                until(lambda: served.get("/health").status_code == 503)
                updates = last_updates(stream)
                assert stream.close_code == 1012
                assert updates[-1]["segments"][-1]["end"] == len(CALL) / RATE
                upload.sendall(CLIP[9:])
                assert status_of(upload) == 200
            assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")
        finally:
            process.kill()


def test_the_manuals_clients_run(served, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("call.wav").write_bytes(CLIP)
    soundfile.write("call.ulaw", at_rate(SPEECH, 8000), 8000, "ULAW", format="RAW")
    for code in blocks("docs/server.md", "python"):
        exec(code.replace("localhost:8000", f"127.0.0.1:{served.port}"), {})
        assert "score" in capsys.readouterr().out


@pytest.mark.slow
def test_the_openapi_page_scores_a_file_and_asks_no_other_site(served, page):  # noqa: F811
    from playwright.sync_api import expect

    page.goto(f"{served.url}/docs#/default/predict_predict_post")
    page.locator("input[type=file]").first.set_input_files(SPEECH_FILE)
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"duration"')
