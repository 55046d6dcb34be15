"""The inference interface of Paddle 1.x."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

import oarlock
from oarlock import Config as AnalysisConfig
from oarlock import DataType as PaddleDType
from oarlock._core import NativeConfig

__all__ = [
    "AnalysisConfig",
    "NativeConfig",
    "PaddleBuf",
    "PaddleDType",
    "PaddlePredictor",
    "PaddleTensor",
    "create_paddle_predictor",
]

Array = np.ndarray[Any, Any]

# A type's name takes microseconds to work out, which would be most of a small call.
_numpy_dtype = cache(oarlock.numpy_dtype)


@cache
def _paddle_dtype(dtype: np.dtype[Any]) -> PaddleDType:
    return PaddleDType.BFLOAT16 if dtype.name == "uint16" else PaddleDType[dtype.name.upper()]


class PaddleBuf:
    """The bytes of an array, of a list of floats, or a number of zero bytes."""

    def __init__(self, data: Array | Sequence[float] | int = 0) -> None:
        self.reset(np.zeros(data, np.uint8) if isinstance(data, int) else data)

    def reset(self, data: Array | Sequence[float]) -> None:
        dtype = data.dtype.newbyteorder("=") if isinstance(data, np.ndarray) else np.float32
        array = np.array(data, dtype, order="C")
        self._bytes: Array = array.reshape(-1).view(np.uint8)

    def length(self) -> int:
        return self._bytes.size

    def empty(self) -> bool:
        return self.length() == 0

    def view(self, dtype: np.dtype[Any] | str) -> Array:
        return self._bytes.view(dtype)

    def tolist(self, dtype: str) -> list[Any]:
        return list(self.view(dtype).tolist())

    def float_data(self) -> list[float]:
        return self.tolist("float32")

    def int32_data(self) -> list[int]:
        return self.tolist("int32")

    def int64_data(self) -> list[int]:
        return self.tolist("int64")


class PaddleTensor:
    """Bytes, with a shape, a type and a LoD that may each be assigned later. The data is always copied."""

    def __init__(
        self, data: Array | None = None, name: str = "", lod: Sequence[Sequence[int]] = (), copy: bool = True
    ) -> None:
        array = np.empty(0, np.float32) if data is None else np.asarray(data)
        self.name = name
        self.data = PaddleBuf(array)
        self.shape = list(array.shape)
        self.dtype = _paddle_dtype(array.dtype)
        self.lod = [list(level) for level in lod]

    def as_ndarray(self) -> Array:
        elements = self.data.view(_numpy_dtype(self.dtype))
        return elements[: math.prod(self.shape)].reshape(self.shape)


class PaddlePredictor:
    """A predictor under the names of Paddle 1.x."""

    def __init__(self, predictor: oarlock.Predictor, by_name: bool) -> None:
        self._predictor = predictor
        self._by_name = by_name
        self.get_input_names = predictor.get_input_names
        self.get_output_names = predictor.get_output_names
        self.get_input_tensor = predictor.get_input_handle
        self.get_output_tensor = predictor.get_output_handle
        self.get_input_tensor_shape = predictor.get_input_tensor_shape

    def run(self, inputs: Sequence[PaddleTensor]) -> list[PaddleTensor]:
        if self._by_name:
            inputs = self._in_order(inputs)
        arrays, lods = [tensor.as_ndarray() for tensor in inputs], [tensor.lod for tensor in inputs]
        results = zip(self.get_output_names(), self._predictor.run_with_lod(arrays, lods), strict=True)
        return [PaddleTensor(array, name, lod) for name, (array, lod) in results]

    def zero_copy_run(self) -> bool:
        self._predictor.run()
        return True

    def clone(self) -> PaddlePredictor:
        return PaddlePredictor(self._predictor.clone(), self._by_name)

    def _in_order(self, inputs: Sequence[PaddleTensor]) -> list[PaddleTensor]:
        given, declared = [tensor.name for tensor in inputs], self.get_input_names()
        if sorted(given) != sorted(declared):
            raise oarlock.Error(f"the model's inputs are {declared}, but {given} were given")
        return [inputs[given.index(name)] for name in declared]


def create_paddle_predictor(config: AnalysisConfig | NativeConfig) -> PaddlePredictor:
    config = AnalysisConfig(config)
    return PaddlePredictor(oarlock.create_predictor(config), config.specify_input_name())
