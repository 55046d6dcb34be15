"""Oarlock runs PaddlePaddle models. It has the names of paddle.inference, and `load` for new code."""

from typing import NoReturn

from oarlock._core import (
    VERSION,
    Config,
    DataType,
    PassBuilder,
    PlaceType,
    PrecisionType,
    Predictor,
    PredictorPool,
    Tensor,
    XpuConfig,
    create_predictor,
    get_num_bytes_of_data_type,
    get_version,
)
from oarlock._errors import Error, ExhaustedError, StoppedError, UnsupportedError
from oarlock._model import LodArray, Model, Port, load, numpy_dtype
from oarlock._operators import register_operator

__version__ = VERSION

__all__ = [
    "Config",
    "DataType",
    "Error",
    "ExhaustedError",
    "LodArray",
    "Model",
    "PassBuilder",
    "PlaceType",
    "Port",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "StoppedError",
    "Tensor",
    "UnsupportedError",
    "XpuConfig",
    "convert_to_mixed_precision",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_trt_compile_version",
    "get_trt_runtime_version",
    "get_version",
    "load",
    "numpy_dtype",
    "register_operator",
]


def get_trt_compile_version() -> tuple[int, int, int]:
    """Return zeros, as Paddle does when it is built without TensorRT."""
    return (0, 0, 0)


get_trt_runtime_version = get_trt_compile_version


def convert_to_mixed_precision(*_args: object, **_kwargs: object) -> NoReturn:
    """Refuse, since Oarlock does not rewrite model files."""
    raise UnsupportedError(
        "Oarlock does not rewrite model files; run the original, or convert it with Paddle"
    )
