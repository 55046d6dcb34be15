"""KServe's REST routes and gRPC service around our models.

They are assembled here because kserve.ModelServer listens on every address, bounds neither the size nor the
number of requests, lets any caller unload a model, and on SIGTERM unloads the models before it drains.
"""

import asyncio
import contextlib
import logging
import signal
import socket
import sys
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple, NoReturn

import grpc
import uvicorn
from fastapi import FastAPI, Request, Response
from grpc_interceptor import AsyncExceptionToStatusInterceptor
from kserve import errors
from kserve.model_repository import ModelRepository
from kserve.protocol.dataplane import DataPlane
from kserve.protocol.grpc.grpc_predict_v2_pb2_grpc import add_GRPCInferenceServiceServicer_to_server
from kserve.protocol.grpc.servicer import InferenceServicer
from kserve.protocol.rest.server import metrics_handler
from kserve.protocol.rest.v2_endpoints import register_v2_endpoints
from prometheus_client import Counter
from starlette.requests import ClientDisconnect

import oarlock
from oarlock.serve import grpc_messages, rest, tensors
from oarlock.serve.pool import Pool
from oarlock.serve.rest import Refusal

REQUESTS = Counter("oarlock_requests", "Inference requests, by HTTP status", ["model", "protocol", "status"])
GRPC_CODES = {
    HTTPStatus.BAD_REQUEST: grpc.StatusCode.INVALID_ARGUMENT,
    HTTPStatus.NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: grpc.StatusCode.RESOURCE_EXHAUSTED,
    HTTPStatus.NOT_IMPLEMENTED: grpc.StatusCode.UNIMPLEMENTED,
    HTTPStatus.SERVICE_UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
}
GRPC_ERROR_CHARACTERS = 600  # Clients drop a status of over 8 KiB, and a character may take 12 bytes.
KEEP_ALIVE_SECONDS = 65  # Longer than the usual proxy's, so that the proxy is the one to close.


class Listening(NamedTuple):
    host: str
    rest_port: int
    grpc_port: int
    max_request_bytes: int
    grace_seconds: int


class _Models(DataPlane):
    """What KServe asks about health and metadata. The models are loaded first, and never change."""

    def __init__(self, models: Mapping[str, oarlock.Model], pool: Pool) -> None:
        super().__init__(ModelRepository())
        self.model_registry.models.update(models)
        self._models, self.pool = models, pool

    def find(self, name: str, version: str = "") -> oarlock.Model:
        if name not in self._models:
            raise Refusal(
                HTTPStatus.NOT_FOUND, f'there is no model "{name}"; the models are {list(self._models)}'
            )
        if version:
            raise Refusal(
                HTTPStatus.NOT_FOUND, f'"{name}" has no versions; leave out the version "{version}"'
            )
        return self._models[name]

    @contextlib.contextmanager
    def accept(self, name: str, version: str, protocol: str) -> Iterator[oarlock.Model]:
        """Give an inference request its model and a place in the pool, and count how it ends."""
        label = name if name in self._models else ""  # A caller must not be able to add series.
        try:
            model = self.find(name, version)
            with self.pool.place():
                yield model
        except Exception as error:
            REQUESTS.labels(label, protocol, rest.status_of(error).value).inc()
            raise
        REQUESTS.labels(label, protocol, HTTPStatus.OK.value).inc()

    def metadata(self) -> dict[str, Any]:
        return {"name": "oarlock", "version": oarlock.__version__, "extensions": ["binary_tensor_data"]}

    async def ready(self) -> bool:
        return True

    async def model_ready(self, model_name: str) -> bool:
        self.find(model_name)
        return True

    async def model_metadata(self, model_name: str) -> dict[str, Any]:
        model = self.find(model_name)
        inputs, outputs = (
            [tensors.describe(port) for port in side] for side in (model.inputs, model.outputs)
        )
        return {"name": model_name, "platform": "paddle", "inputs": inputs, "outputs": outputs}

    async def load(self, model_name: str) -> NoReturn:
        raise Refusal(
            HTTPStatus.NOT_IMPLEMENTED, "the models are those of the command line; restart to change them"
        )

    unload = load


async def _read_body(request: Request, limit: int) -> bytes:
    chunks, size = [], 0
    promised = int(request.headers.get("content-length", 0))
    if promised <= limit:
        async for chunk in request.stream():
            chunks.append(chunk)
            size += len(chunk)
            if size > limit:
                break
    if max(promised, size) > limit:
        reason = f"the request is larger than {limit >> 20} MiB; split it, or raise --max-request-mib"
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
    return b"".join(chunks)


def _rest_app(models: _Models, listening: Listening) -> FastAPI:
    async def infer(request: Request) -> Response:
        name = request.path_params["name"]
        with models.accept(name, request.path_params.get("version", ""), "rest") as model:
            try:
                body = await asyncio.wait_for(
                    _read_body(request, listening.max_request_bytes), listening.grace_seconds
                )
            except (asyncio.TimeoutError, ClientDisconnect):
                reason = f"the request's body did not arrive within {listening.grace_seconds} s"
                raise Refusal(HTTPStatus.REQUEST_TIMEOUT, reason) from None
            return await models.pool.run(name, lambda: rest.answer(name, model, body, request.headers))

    async def explain(_request: Request, error: Exception) -> Response:
        return rest.error_response(error)

    app = FastAPI(openapi_url=None)
    # These come first, and so hide KServe's.
    app.add_route("/v2/models/{name}/infer", infer, ["POST"])
    app.add_route("/v2/models/{name}/versions/{version}/infer", infer, ["POST"])
    app.add_route("/metrics", metrics_handler, ["GET"])
    register_v2_endpoints(app, models, models)
    for kind in (Refusal, oarlock.Error, Exception):  # Only the last is logged.
        app.add_exception_handler(kind, explain)
    app.add_exception_handler(NotImplementedError, errors.not_implemented_error_handler)
    return app


class _Servicer(InferenceServicer):
    def __init__(self, models: _Models) -> None:
        super().__init__(models, models)
        self._models = models

    async def ModelInfer(self, request: Any, context: Any) -> Any:
        with self._models.accept(request.model_name, request.model_version, "grpc") as model:
            return await self._models.pool.run(
                request.model_name, lambda: grpc_messages.answer(model, request)
            )


class _Statuses(AsyncExceptionToStatusInterceptor):
    async def handle_exception(
        self, ex: Exception, request_or_iterator: Any, context: Any, method_name: str
    ) -> None:
        code = GRPC_CODES.get(rest.status_of(ex), grpc.StatusCode.INTERNAL)
        if code == grpc.StatusCode.INTERNAL:
            logging.error("%s failed", method_name, exc_info=ex)
        await context.abort(code, str(ex)[:GRPC_ERROR_CHARACTERS])


class _Server(uvicorn.Server):
    """Uvicorn, with a gRPC server that starts and drains beside it."""

    def __init__(self, models: _Models, listening: Listening) -> None:
        config = uvicorn.Config(
            _rest_app(models, listening),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=listening.grace_seconds,
        )
        super().__init__(config)
        self._models, self._listening = models, listening

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        assert sockets
        host, rest_port = sockets[0].getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        options = {
            "grpc.max_receive_message_length": self._listening.max_request_bytes,
            "grpc.so_reuseport": 0,  # Or a second server would silently share the port.
        }
        self._grpc = grpc.aio.server(interceptors=[_Statuses()], options=list(options.items()))
        add_GRPCInferenceServiceServicer_to_server(_Servicer(self._models), self._grpc)
        try:
            grpc_port = self._grpc.add_insecure_port(f"{host}:{self._listening.grpc_port}")
        except RuntimeError:
            raise OSError(
                f"gRPC cannot listen on {host}:{self._listening.grpc_port}; choose another --grpc-port"
            ) from None
        await self._grpc.start()
        await super().startup(sockets)
        names, pool = ", ".join(self._models.model_registry.models), self._models.pool
        print(
            f"Serving {names} on http://{host}:{rest_port} and grpc://{host}:{grpc_port}"
            f" (clones: {pool.clones}, queue: {pool.queue})",
            file=sys.stderr,
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(super().shutdown(sockets), self._grpc.stop(self._listening.grace_seconds))


def serve(models: Mapping[str, oarlock.Model], pool: Pool, listening: Listening) -> None:
    """Answer requests until SIGTERM or SIGINT, and then finish those that were accepted."""
    try:
        family, *_, address = socket.getaddrinfo(
            listening.host, listening.rest_port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        place = f"{listening.host}:{listening.rest_port}"
        raise OSError(
            f"REST cannot listen on {place}: {error.strerror}; choose another --host or --port"
        ) from None
    server = _Server(_Models(models, pool), listening)
    # Uvicorn raises the signal again when it has drained, which by default would kill the process.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    server.run([listener])
