"""Loading a model inside a Ray worker."""

import os
from collections.abc import Sequence

import ray

import oarlock


def cpu_share() -> int:
    """Return the whole CPUs that Ray reserved for this actor or task, and at least 1."""
    if not ray.is_initialized() or ray.get_runtime_context().worker.mode != ray.WORKER_MODE:
        return 1
    return max(int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)), 1)


def load(
    model: str | os.PathLike[str], params: str | os.PathLike[str] = "", *, outputs: Sequence[str] = ()
) -> oarlock.Model:
    """As oarlock.load, with a thread for each CPU of this worker. Ray itself enforces no share."""
    return oarlock.load(model, params, outputs=outputs, threads=cpu_share())
