"""The routes, and the page that describes them."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from emotone.apps.server.answers import Answers
from emotone.apps.server.bodies import FORM, Bodies
from emotone.apps.server.gate import error_response, json_response
from emotone.apps.server.limits import Refusal
from emotone.apps.server.live import LiveStreams
from emotone.apps.server.scheduling import Pause, RequestWorkers
from emotone.apps.server.schemas import BINARY, BaselineForm, ClassifyRequest, PredictForm, request_body
from emotone.errors import EmotoneError

DESCRIPTION = """Tells the emotion in a voice. An error is `{"error": "..."}`.

For live audio, open a WebSocket to `/stream?rate=16000&encoding=pcm16` (or `mulaw` or `alaw`), send binary
messages, and end with `{"end": true}`. Each answer has `duration`, `segments` and `provisional`.
"""
CLIENT_LEFT = 499
BEARER = {"token": {"type": "http", "scheme": "bearer"}}


def build_routes(answers: Answers, workers: RequestWorkers, streams: LiveStreams, has_token: bool) -> FastAPI:
    # FastAPI's own page would fetch its scripts from another site.
    app = FastAPIOffline(
        title="emotone",
        version=version("emotone"),
        description=DESCRIPTION,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )
    bodies = Bodies(answers.limits)

    async def respond(request: Request, answer: Callable[[str, bytes, Pause], Any]) -> Response:
        if request.query_params:
            raise EmotoneError("This route takes no query. Give its options in the body: see /docs.")
        content_type = request.headers.get("content-type", "")
        workers.check_room()
        async with bodies.received(request) as body:
            left = asyncio.ensure_future(request.receive())  # after the body, only a disconnection can come
            try:
                return await workers.run(
                    lambda pause: json_response(answer(content_type, body, pause)), left.done
                )
            finally:
                left.cancel()

    def post(path: str, content: dict[str, Any]) -> Callable[[Any], Any]:
        security: dict[str, Any] = {"security": [{"token": []}]} if has_token else {}
        return app.post(path, openapi_extra=request_body(content) | security)

    @post("/", {"application/octet-stream": BINARY, "application/json": ClassifyRequest})
    async def classify(request: Request) -> Response:
        """`[{"label", "score"}, ...]`, best first, as Hugging Face's audio classification answers."""
        return await respond(request, answers.classify)

    @post("/predict", {FORM: PredictForm})
    async def predict(request: Request) -> Response:
        """The row of `emotone predict --format jsonl`, with a timeline, channels, spans or a baseline."""
        return await respond(request, answers.predict)

    @post("/baseline", {FORM: BaselineForm})
    async def baseline(request: Request) -> Response:
        """Measure a speaker's ordinary voice. Store the answer, and send it with their later audio."""
        return await respond(request, answers.baseline)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """The model's labels, the present load and the limits."""
        load = {"queue": workers.count, "streams": len(streams.open)}
        return {"status": "ok", "labels": answers.recognizer.labels, **load, "limits": asdict(answers.limits)}

    app.add_api_websocket_route("/stream", streams.serve)
    for kind in (EmotoneError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _failure)
    if has_token:
        app.openapi().setdefault("components", {})["securitySchemes"] = BEARER
    return app


async def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_response({"error": f"{error.detail}. See /docs."}, error.status_code, error.headers)
    if isinstance(error, EmotoneError):
        return error_response(str(error), error.status if isinstance(error, Refusal) else 400)
    return Response(status_code=CLIENT_LEFT)
