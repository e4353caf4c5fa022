"""The demo page: record or choose a file, and see and hear when each emotion comes."""

import html
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from emotone.apps.demo_models import DemoModels
from emotone.audio import Recording
from emotone.errors import EmotoneError, needs_extra
from emotone.inference.predicting import unwrap

with needs_extra("demo", "The demo"):
    import gradio

    from emotone.apps.demo_answer import answer_html, write_playable
    from emotone.apps.pictures import minutes

INTRODUCTION = """# emotone
Record yourself, or choose a file. Nothing leaves this computer. The answer is a guess at how a voice \
sounds, learned mostly from actors, and no measure of what a person feels."""
MODEL_HINT = "A laugh, a sigh or a gasp needs one of the bursts models."
LARGEST_UPLOAD = 2_000_000_000
UPLOAD_LIFETIME_SECONDS = 3600
UPDATE_SECONDS = 0.3
# Gradio's own progress is a guess from earlier runs, and by default one tab's event waits for another's.
EVENT: dict[str, Any] = {
    "show_progress": "hidden",
    "concurrency_limit": None,
    "api_visibility": "private",
}


class Analysis:
    """The work on one recording. Another thread reads its `progress`, and may set `stopped`."""

    def __init__(self, uploads: Path, closing: threading.Event) -> None:
        self.progress, self.stopped = notice("Opening the model…"), False
        self.answered: tuple[object, ...] = ()  # the choices, once their answer is on the page
        self._closing = closing
        self._folder = TemporaryDirectory(dir=uploads, ignore_cleanup_errors=True)

    def run(
        self,
        models: DemoModels,
        model: str,
        file: Path,
        spans: Path | None,
        calm: Path | None,
        **options: bool,
    ) -> str:
        recognizer = models.open(model)
        baseline = recognizer.baseline(calm) if calm else None
        (outcome,) = recognizer.predict_each(
            [file],
            channels="split" if options["split"] else "mix",
            spans=spans,
            baseline=baseline or (None if options["learns"] else False),
            timeline=True,
            on_block=lambda recording: self._advance("Scoring", recording),
        )
        predictions, sound = unwrap(outcome), Path(self._folder.name) / "sound.flac"
        write_playable(file, sound, lambda recording: self._advance("Preparing the player", recording))
        # Both inputs outlast a change of recording, in a panel that may be closed.
        notes = [f"Only the lines of {spans.name} are scored."] if spans else []
        notes += [f"Every voice is judged against the baseline from {calm.name}."] if calm else []
        return answer_html(recognizer, file, predictions, f"gradio_api/file={quote(str(sound))}", notes)

    def _advance(self, step: str, recording: Recording) -> None:
        if self.stopped or self._closing.is_set():
            raise CancelledError
        self.progress = notice(f"{step}: {recording.fraction_read:.0%}", recording.fraction_read)


def notice(text: str, done: float | None = None, role: str = "status") -> str:
    bar = "" if done is None else f'<progress value="{done:.3f}"></progress>'
    return f'<p class="notice" role="{role}">{html.escape(text)}{bar}</p>'


class Demo:
    """What the page's events do. A `tab` is a dictionary that holds that tab's latest analysis."""

    def __init__(self, models: DemoModels, uploads: Path) -> None:
        self.models, self._uploads, self.closing = models, uploads, threading.Event()

    def interrupt(self, tab: dict[str, Analysis]) -> None:
        """A tab runs one analysis at a time, so that none writes over a newer one. This ends the wait."""
        if "analysis" in tab:
            tab["analysis"].stopped = True

    def analyse(
        self, tab: dict[str, Analysis], model: str, split: bool, learns: bool, *paths: str | None
    ) -> Iterator[tuple[Any, Any]]:
        """The answer so far, and the download button."""
        choices = (model, split, learns, *paths)
        if "analysis" in tab and tab["analysis"].answered == choices:  # or the player would start again
            yield gradio.skip(), gradio.skip()
            return
        tab["analysis"] = analysis = Analysis(self._uploads, self.closing)
        hidden = gradio.Button(visible=False)
        try:
            if offer := self.models.download_notice(model):
                yield notice(offer), gradio.Button(f"Download {model}", visible=True)
                return
            file, spans, calm = map(self._uploaded, paths)
            if file is None:
                yield "", hidden
                return
            worker = ThreadPoolExecutor(1)
            answer = worker.submit(
                analysis.run, self.models, model, file, spans, calm, split=split, learns=learns
            )
            worker.shutdown(wait=False)
            while not (analysis.stopped or answer.done()):
                yield analysis.progress, hidden
                wait([answer], UPDATE_SECONDS)
            if not (analysis.stopped or self.closing.is_set()):
                yield answer.result(), hidden
                analysis.answered = choices
        except EmotoneError as error:
            message = str(error)
            for path in filter(None, paths):
                message = message.replace(path, Path(path).name)
            yield notice(message, role="alert"), hidden

    def _uploaded(self, path: str | None) -> Path | None:
        """The browser names the file, so it is believed only about what it uploaded."""
        if path and not (Path(path).resolve().is_relative_to(self._uploads) and Path(path).is_file()):
            raise EmotoneError(
                f"{path} is no longer here, since uploads are kept for an hour. Choose it again."
            )
        return Path(path) if path else None

    def download(self, model: str) -> Iterator[tuple[str, Any]]:
        """How it is going, and the button that cancels it."""
        download = self.models.download(model)
        while download.is_running(UPDATE_SECONDS):
            elapsed = minutes(time.monotonic() - download.started)
            text = f"Downloading {download.model}, for {elapsed} so far. The other models work meanwhile."
            yield notice(text) + notice(download.latest, download.done), gradio.Button(visible=True)
        failure = notice(f"The download failed. {download.latest}", role="alert")
        ending = notice("The download was cancelled.") if download.cancelled else failure
        yield ending if download.process.returncode else "", gradio.Button(visible=False)


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def picker(title: str, hint: str, records: bool = True, takes_any_drop: bool = False) -> gradio.State:
    """An input whose state is the path of its file. Gradio's own refuses formats that emotone reads."""
    path, newest = gradio.State(), gradio.State(0)
    box: Any = gradio.HTML(
        html_template=f"""<div class="picker" role="group" aria-label="{title}">
            <div><b>{title}</b> <span class="hint">{hint}</span></div><input type="file" hidden>
            <button class="choose" disabled>Choose a file</button>
            <button class="record" disabled {"" if records else "hidden"}>Record</button>
            <button class="remove" hidden>Remove</button><p role="status"></p></div>""",
        js_on_load=asset("demo_picker.js"),
        apply_default_css=False,
        largest=LARGEST_UPLOAD,
        takes_any_drop=takes_any_drop,
    )

    def remember(latest: float, event: gradio.EventData) -> Any:
        """The browser's messages may overtake each other."""
        return gradio.skip() if event.time < latest else (event.path, event.time)

    box.upload(remember, newest, [path, newest], trigger_mode="multiple", **EVENT | {"concurrency_limit": 1})
    return path


def build_page(demo: Demo) -> gradio.Blocks:
    lifetime = (UPLOAD_LIFETIME_SECONDS, UPLOAD_LIFETIME_SECONDS)
    with gradio.Blocks(
        title="emotone", analytics_enabled=False, delete_cache=lifetime, fill_width=True
    ) as page:
        gradio.Markdown(INTRODUCTION)
        with gradio.Row():
            with gradio.Column(scale=1):
                file = picker("Recording", "Audio or video. You can drop it anywhere.", takes_any_drop=True)
                offered = demo.models.choices
                model = gradio.Dropdown(
                    offered,
                    value=offered[0][1],
                    label="Model",
                    info=MODEL_HINT,
                    filterable=False,
                    elem_id="model",
                )
                with gradio.Accordion("Conversations: channels, transcript, baseline", open=False):
                    split = gradio.Checkbox(label="Score each channel on its own")
                    spans = picker(
                        "Transcript", "SRT, VTT, RTTM, Whisper's JSON, TextGrid or a table.", False
                    )
                    learns = gradio.Checkbox(True, label="Learn each speaker's ordinary voice as it goes")
                    calm = picker("Baseline", "Or give ten seconds of the speaker's ordinary speech.")
            with gradio.Column(scale=2):
                downloading = gradio.HTML(js_on_load=None, apply_default_css=False)
                cancel = gradio.Button("Cancel the download", visible=False)
                answer = gradio.HTML(js_on_load=asset("demo_player.js"), apply_default_css=False)
                download = gradio.Button(visible=False, variant="primary")
        tab, downloads_ended = gradio.State({}), gradio.State()
        choices: list[Any] = [model, split, learns, file, spans, calm]
        changes = [page.load, downloads_ended.change, *(each.change for each in choices)]
        changed = gradio.on(changes, demo.interrupt, tab, trigger_mode="always_last", **EVENT)
        changed.then(demo.analyse, [tab, *choices], [answer, download], trigger_mode="always_last", **EVENT)
        agreed = download.click(lambda: ("", gradio.Button(visible=False)), None, [answer, download], **EVENT)
        ended = agreed.then(demo.download, model, [downloading, cancel], **EVENT)
        ended.then(lambda: time.monotonic(), None, downloads_ended, **EVENT)
        cancel.click(demo.models.cancel_download, **EVENT)
    return page  # type: ignore[no-any-return]


@contextmanager
def serving(names: Sequence[str], port: int | None) -> Iterator[str]:
    """Give the page's address. On leaving, its work stops and all that was uploaded is deleted."""
    models = DemoModels(names)
    if parent := os.environ.get("GRADIO_TEMP_DIR") or None:
        Path(parent).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="emotone-", dir=parent) as uploads:
        os.environ["GRADIO_TEMP_DIR"] = uploads = str(Path(uploads).resolve())
        demo = Demo(models, Path(uploads))
        page = build_page(demo)
        try:
            yield _launch(page, port)
        finally:
            demo.closing.set()
            models.cancel_download()
            page.close(verbose=False)


def _launch(page: gradio.Blocks, port: int | None) -> str:
    """On loopback alone. Each setting is spelled out, or Gradio's environment variables could change it."""
    try:
        _, url, _ = page.launch(
            server_name="127.0.0.1",
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            enable_monitoring=False,
            run_history=False,
            footer_links=[],
            css=asset("demo.css"),
            max_file_size=LARGEST_UPLOAD,
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise EmotoneError(
            f"The demo cannot listen on port {port or 7860}. Choose another with --port."
        ) from error
    return str(url)
