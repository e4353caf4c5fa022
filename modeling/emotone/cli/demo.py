"""`emotone demo`"""

import sys
from typing import Annotated

import typer

from emotone.errors import EmotoneError


def demo(
    model: Annotated[
        list[str] | None,
        typer.Option(help="A folder or Hub id to offer before the bundled models; repeatable."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default the first free from 7860.")
    ] = None,
) -> None:
    """Serve a page, on this computer alone, that records or takes a file and shows its emotion."""
    from emotone.apps.demo_page import build_page, serve
    from emotone.checkpoint import DEFAULT_MODEL, bundled_names

    page = build_page(list(dict.fromkeys([*(model or [DEFAULT_MODEL]), *bundled_names()])))
    try:
        url = serve(page, port)
    except OSError as error:
        raise EmotoneError(
            f"The demo cannot listen on port {port or 7860}. Choose another with --port."
        ) from error
    print(f"Open {url} in a browser. Ctrl-C stops the demo.", file=sys.stderr, flush=True)
    page.block_thread()
