"""As much of PaddlePaddle as programs need to run inference, served by Oarlock."""

import importlib.util  # noqa: F401 - PaddleOCR 2's command uses it without importing it.

import oarlock
from paddle import _missing, device, distributed, fluid, inference, io, nn, utils, version, vision
from paddle.device import (
    CPUPlace,
    CUDAPlace,
    get_device,
    is_compiled_with_cuda,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)

__version__ = version.full_version
__oarlock_version__ = oarlock.__version__

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "Tensor",
    "device",
    "distributed",
    "fluid",
    "get_device",
    "inference",
    "io",
    "is_compiled_with_cuda",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "nn",
    "utils",
    "version",
    "vision",
]


class Tensor(_missing.TrainingOnly):
    """For isinstance. Results are NumPy arrays."""


_missing.explain_missing_names()
