"""Who is let in: by a token, or without one, programs on this machine but no web page of another site."""

import asyncio
import ipaddress
import json
import re
import secrets
from collections.abc import Mapping
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from emotone.apps.server.connections import Connections
from emotone.apps.server.limits import Limits, Refusal, busy

HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}


def json_response(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """As ASCII, since a transcript may hold what UTF-8 cannot."""
    return Response(json.dumps(content), status, headers, "application/json")


def error_response(message: str, status: int) -> Response:
    return json_response({"error": message}, status, HEADERS.get(status))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Gate:
    """Stands before the routes. It refuses before a body is read, and drops a client that stops reading."""

    def __init__(self, app: ASGIApp, token: str | None, limits: Limits, connections: Connections) -> None:
        self._app, self._token, self._limits, self._connections = app, token, limits, connections
        self.closed = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        transport: asyncio.Transport = scope["state"]["transport"]

        async def send_in_time(message: Message) -> None:
            timer = asyncio.get_running_loop().call_later(self._limits.stall_seconds, transport.abort)
            try:
                await send(message)
            finally:
                timer.cancel()

        with self._connections.using(transport):
            app = self._app
            try:
                self._check(HTTPConnection(scope))
            except Refusal as refusal:
                app = error_response(str(refusal), refusal.status)
            await app(scope, receive, send_in_time)

    def _check(self, client: HTTPConnection) -> None:
        if self._token is None:
            _check_local(client)
        elif client.scope.get("method") not in ("GET", "HEAD"):  # those give only health and the API's page
            _check_token(client, self._token)
        if self.closed:
            raise busy("is stopping")
        if self._connections.in_use > self._limits.connections:
            raise busy(f"has its limit of {self._limits.connections:,} connections")


def _check_token(client: HTTPConnection, token: str) -> None:
    scheme, _, given = client.headers.get("authorization", "").partition(" ")
    given = given if scheme.lower() == "bearer" else ""
    if client.scope["type"] == "websocket":  # to which a browser cannot add a header
        given = client.query_params.get("token", given)
    if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
        raise Refusal(401, "The token is missing or wrong. Send the header Authorization: Bearer TOKEN.")


def _check_local(client: HTTPConnection) -> None:
    """A browser lets any page post to loopback, and read the answer if its own name is pointed there."""
    host = client.headers.get("host", "").lower()
    name = re.sub(r":\d+$", "", host).strip("[]")
    if not is_loopback(name) or client.headers.get("origin", f"http://{host}").lower() != f"http://{host}":
        raise Refusal(
            403,
            "Without a token, this server answers only as localhost, and to no page from another site. "
            "Start it with EMOTONE_TOKEN set, and send that token.",
        )
