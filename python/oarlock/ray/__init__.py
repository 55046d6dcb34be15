"""Models on a Ray cluster: `Predict` for Ray Data, and `oarlock.ray.serve` for Ray Serve."""

import importlib.util

if importlib.util.find_spec("ray") is None:
    raise ImportError("Ray is not installed; run pip install 'oarlock[ray]'")

from oarlock.ray._cluster import local_cluster
from oarlock.ray._data import Predict
from oarlock.ray._worker import cpu_share, load

__all__ = ["Predict", "cpu_share", "load", "local_cluster"]
