"""The demo page: record or choose a file, and see the scores, the timeline and the hybrid's attention."""

import html
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from emotone.errors import EmotoneError, needs_extra
from emotone.inference import Recognizer

with needs_extra("demo", "The demo"):
    import gradio

    from emotone.apps.pictures import draw_recording

INTRODUCTION = """# emotone
Record yourself, or choose a file. Nothing leaves this computer. The answer is a guess at how a voice \
sounds, learned mostly from actors, and no measure of what a person feels."""
SHOWN_LABELS = 7
LARGEST_UPLOAD = "2gb"
UPLOAD_LIFETIME_SECONDS = 3600


def build_page(models: Sequence[str]) -> gradio.Blocks:
    """The first model is opened at once, so that a wrong name fails before there is a page."""
    open_model = cache(Recognizer)
    open_model(models[0])

    def analyse(file: str | None, model: str) -> tuple[Any, Any, str]:
        if file is None:
            return None, None, ""
        try:
            recognizer = open_model(model)
            prediction = recognizer.predict(file)
            return prediction.scores, draw_recording(recognizer, file, [prediction]), ""
        except EmotoneError as error:
            message = str(error).replace(file, Path(file).name)
            return None, None, f'<p role="alert">{html.escape(message)}</p>'

    lifetime = (UPLOAD_LIFETIME_SECONDS, UPLOAD_LIFETIME_SECONDS)
    with gradio.Blocks(title="emotone", analytics_enabled=False, delete_cache=lifetime) as page:
        gradio.Markdown(INTRODUCTION)
        with gradio.Row():
            with gradio.Column():
                audio = gradio.Audio(
                    sources=["upload", "microphone"], type="filepath", label="Recording", buttons=["download"]
                )
                model = gradio.Dropdown(list(models), value=models[0], label="Model")
                problem = gradio.HTML()
            scores = gradio.Label(num_top_classes=SHOWN_LABELS, label="Scores", elem_id="scores")
        picture = gradio.Plot(show_label=False, format="png", elem_id="picture")
        gradio.on([audio.change, model.change], analyse, [audio, model], [scores, picture, problem])
    return page  # type: ignore[no-any-return]


def serve(page: gradio.Blocks, port: int | None) -> str:
    """On loopback alone. Each setting is spelled out, or Gradio's environment variables could change it."""
    _, url, _ = page.launch(
        server_name="127.0.0.1",
        server_port=port,
        share=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
        run_history=False,
        footer_links=[],
        max_file_size=LARGEST_UPLOAD,
        quiet=True,
        prevent_thread_lock=True,
    )
    return str(url)
