"""A model as a deployment of Ray Serve."""

import asyncio
import ipaddress
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ray
from ray import serve
from ray.serve._private import replica
from starlette.requests import Request
from starlette.responses import Response

from oarlock import Error, LodArray
from oarlock.ray._worker import load
from oarlock.serve import rest


class Replica:
    """Runs one request at a time, on all of its CPUs, and leaves the event loop free for health checks."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        params: str | os.PathLike[str] = "",
        *,
        outputs: Sequence[str] = (),
    ) -> None:
        self._model = load(model, params, outputs=outputs)
        self._thread = ThreadPoolExecutor(1, "oarlock")
        _keep_to_loopback()

    async def run(self, inputs: Mapping[str, Any]) -> dict[str, LodArray]:
        """Model.run, for a deployment handle."""
        return await asyncio.wrap_future(self._thread.submit(self._model.run, inputs))

    async def __call__(self, request: Request) -> Response:
        """Answer a REST inference request of the Open Inference Protocol."""
        name = serve.get_replica_context().app_name
        work = self._thread.submit(rest.answer, name, self._model, await request.body(), request.headers)
        try:
            return await asyncio.wrap_future(work)
        except (Error, rest.Refusal) as error:
            return rest.error_response(error)


def _keep_to_loopback() -> None:
    """After its constructor, a replica opens a port on every address, even if its node has only loopback."""
    address = ipaddress.ip_address(ray.util.get_node_ip_address())
    if address.is_loopback:
        add_port, place = (
            replica.add_port_to_grpc_server,
            f"[{address}]:0" if address.version == 6 else f"{address}:0",
        )
        replica.add_port_to_grpc_server = lambda server, _everywhere: add_port(server, place)


# One request runs while the next arrives. The rest wait at the caller, which can choose a free replica.
Deployment = serve.deployment(
    Replica,
    name="oarlock",
    max_ongoing_requests=2,
    max_queued_requests=128,
    ray_actor_options={"num_cpus": 1},
)
