"""A Ray cluster on this machine that keeps to itself."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from typing import Any
from unittest import mock

import ray
from ray.cluster_utils import Cluster

from oarlock._core import cpu_quota


@contextlib.contextmanager
def local_cluster(nodes: int = 1, cpus: int | None = None, *, object_store_mib: int = 1024) -> Iterator[Any]:
    """Start `nodes` nodes of `cpus` each, connect to them, and give Ray's `Cluster`.

    Unlike that of a bare ray.init(), this cluster listens on loopback only and contacts nothing outside.
    """
    environment = {
        "RAY_USAGE_STATS_ENABLED": "0",
        # On any system, this gives a node the loopback address, instead of the one that routes to 8.8.8.8.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(),  # Or Ray would save one in the home folder.
    }
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, environment))
        # This process has already read the second variable.
        stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # This server asks the clouds' metadata addresses, even with the dashboard and usage statistics off.
        stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        cluster = Cluster()
        stack.callback(cluster.shutdown)
        for _ in range(nodes):
            cluster.add_node(
                num_cpus=cpus or max(cpu_quota() // nodes, 1),
                resources={"TPU": 0},  # Finding one would lead to Google's metadata address.
                object_store_memory=object_store_mib << 20,
                include_dashboard=False,
                no_monitor=True,
            )
        stack.callback(ray.shutdown)
        ray.init(cluster.address)
        yield cluster
