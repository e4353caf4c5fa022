"""`emotone demo`"""

import signal
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer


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
    from emotone.apps.demo_page import serving
    from emotone.checkpoint import DEFAULT_MODEL, bundled_names

    for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():  # Windows has no SIGHUP
        signal.signal(signal.Signals[name], signal.default_int_handler)
    bundled = sorted(bundled_names(), key=lambda name: name.endswith("-bursts"))
    names = list(dict.fromkeys([*(model or [DEFAULT_MODEL]), *bundled]))
    with serving(names, port) as url, suppress(KeyboardInterrupt):
        print(f"Open {url} in a browser. Ctrl-C stops the demo.", file=sys.stderr, flush=True)
        while True:
            time.sleep(60)
