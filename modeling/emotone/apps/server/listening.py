"""Opening the port, running uvicorn on it, and stopping without losing work."""

import socket

from emotone.errors import EmotoneError, needs_extra

with needs_extra("serve", "The server"):
    import uvicorn
    import websockets  # noqa: F401 (without it, uvicorn would refuse each stream)

    from emotone.apps.server.answers import Answers
    from emotone.apps.server.connections import Connections
    from emotone.apps.server.gate import Gate, is_loopback
    from emotone.apps.server.limits import LARGEST_MESSAGE_BYTES, Limits
    from emotone.apps.server.live import LiveStreams
    from emotone.apps.server.routes import build_routes
    from emotone.apps.server.scheduling import RequestWorkers, StreamWorkers
    from emotone.inference import Recognizer

SHORTEST_TOKEN = 16
MAKE_A_TOKEN = "Set EMOTONE_TOKEN to a secret, such as the output of `openssl rand -hex 16`."


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if token is not None and not (len(token) >= SHORTEST_TOKEN and all("!" <= each <= "~" for each in token)):
        raise EmotoneError(f"A token needs {SHORTEST_TOKEN} ASCII characters and no spaces. {MAKE_A_TOKEN}")
    if token is None and not is_loopback(host):
        raise EmotoneError(f"Other machines could reach {host!r}, so it needs a token. {MAKE_A_TOKEN}")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise EmotoneError(
            f"{host}, port {port} cannot be used: {error.strerror}. Choose another --port or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an answer's second write waits 40 ms
    return listener


def address(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class EmotionServer(uvicorn.Server):
    """Start it with `run([listener])`. It works on `cores` threads, so give it a recognizer with one."""

    def __init__(self, recognizer: Recognizer, cores: int, limits: Limits, token: str | None) -> None:
        requests, connections = RequestWorkers(cores, limits.queue), Connections(limits)
        self._streams = LiveStreams(recognizer, limits, StreamWorkers(requests))
        routes = build_routes(Answers(recognizer, limits), requests, self._streams, token is not None)
        self._gate = Gate(routes, token, limits, connections)
        config = uvicorn.Config(
            self._gate,
            http=connections.protocol(),
            ws="websockets-sansio",
            ws_max_size=LARGEST_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            ws_ping_timeout=None,  # a pong can wait behind much audio, and a silent stream is closed anyway
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            log_level="warning",  # an address in a line of the log could hold the token
            access_log=False,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn waits for requests, but would cut streams off before their last segments."""
        self._gate.closed = True
        await self._streams.finish()
        await super().shutdown(sockets)
