"""`emotone serve`"""

import gc
import signal
from typing import Annotated, Any

import typer

from emotone.apps.server.limits import Limits
from emotone.errors import notify


def _limit(metavar: str, description: str) -> Any:
    return typer.Option(min=1, metavar=metavar, help=description, rich_help_panel="Limits")


def serve(
    model: Annotated[
        str | None, typer.Option(help="A bundled name (see `emotone models`), a folder or a Hub id.")
    ] = None,
    host: Annotated[str, typer.Option(help="Any but a loopback address needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    token: Annotated[
        str | None,
        typer.Option(envvar="EMOTONE_TOKEN", help="What clients must send. Other users can see an option."),
    ] = None,
    labels: Annotated[str | None, typer.Option(metavar="A,B", help="Choose only between these.")] = None,
    min_score: Annotated[
        float, typer.Option(metavar="P", help="Label an emotion with a lower score as unsure.")
    ] = 0,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="The cores to work on.")] = None,
    device: Annotated[str, typer.Option(help="cpu, or a torch device such as cuda.")] = "cpu",
    max_upload: Annotated[int, _limit("MIB", "The size of a request.")] = Limits.upload_megabytes,
    max_seconds: Annotated[int, _limit("S", "The length of an uploaded recording.")] = Limits.audio_seconds,
    max_queue: Annotated[int, _limit("N", "Requests that wait or are being scored.")] = Limits.queue,
    max_streams: Annotated[int, _limit("N", "Open WebSockets.")] = Limits.streams,
    max_connections: Annotated[int, _limit("N", "Connections of any kind.")] = Limits.connections,
) -> None:
    """Answer over HTTP, as a Hugging Face endpoint does, and score live audio over WebSockets."""
    from emotone.apps.server.listening import EmotionServer, address, listen
    from emotone.checkpoint import DEFAULT_MODEL
    from emotone.inference import Recognizer
    from emotone.inference.opening import MAX_DEFAULT_THREADS
    from emotone.inference.threads import available_cores

    with listen(host, port, token) as listener:
        model = DEFAULT_MODEL if model is None else model
        recognizer = Recognizer(model, 1, device=device, labels=labels, min_score=min_score)
        limits = Limits(max_upload, max_seconds, max_queue, max_streams, max_connections)
        server = EmotionServer(recognizer, min(jobs or MAX_DEFAULT_THREADS, available_cores()), limits, token)
        # uvicorn sends itself the signal again once it has finished, which would count as being killed.
        signal.signal(signal.SIGTERM, server.handle_exit)
        gc.freeze()  # or each full collection would walk through the libraries while every stream waits
        notify(f"Serving {model} at {address(listener)} (see /docs there). Ctrl-C stops it.")
        server.run([listener])
