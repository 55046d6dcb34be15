"""The short way to run a model: load it, then call it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock._core import Config, DataType, Predictor, Tensor, cpu_quota
from oarlock._errors import Error


class LodArray(NamedTuple):
    """Rows, and the offsets that group them into sequences: [[0, 3, 5]] is 3 rows, then 2."""

    array: np.ndarray[Any, Any]
    lod: Sequence[Sequence[int]]


class Port(NamedTuple):
    """An input or an output, as the model declares it. The shape is a hint, with -1 for a free extent."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def numpy_dtype(dtype: DataType) -> np.dtype[Any]:
    """Return the NumPy type that carries `dtype`."""
    return np.dtype("uint16" if dtype is DataType.BFLOAT16 else dtype.name.lower())


def converted(values: Any, dtype: np.dtype[Any], subject: str) -> np.ndarray[Any, Any]:
    """Return `values` as `dtype`. Floats may be rounded, but no other type may change a value."""
    array = np.asarray(values)
    if dtype.kind in "fc":
        if np.can_cast(array.dtype, dtype, "same_kind"):
            return array.astype(dtype, copy=False)
    elif dtype == np.uint16 and array.dtype.kind == "f":
        raise Error(f"{subject} holds floats, but the model takes bfloat16; give its bits as uint16")
    elif array.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            result = array.astype(dtype, copy=False)
        if np.array_equal(result, array):
            return result
    raise Error(f"{subject} holds {array.dtype} that does not fit {dtype}")


def _ports(
    shapes: Mapping[str, Sequence[int]], names: Sequence[str], handle: Callable[[str], Tensor]
) -> tuple[Port, ...]:
    return tuple(Port(name, numpy_dtype(handle(name).type()), tuple(shapes[name])) for name in names)


class Model:
    """A loaded model, which any number of threads may call at once.

    An input is an array, a LodArray, or a list, which is given the type that the model declares.
    """

    def __init__(self, config: Config) -> None:
        self._first = Predictor(config)
        # A call takes a predictor from here and puts it back. Both steps are atomic.
        self._idle = [self._first]
        self._all = [self._first]
        self.input_names = tuple(self._first.get_input_names())
        self.output_names = tuple(self._first.get_output_names())
        self.inputs = _ports(
            self._first.get_input_tensor_shape(), self.input_names, self._first.get_input_handle
        )
        self.outputs = _ports(
            self._first.get_output_tensor_shape(), self.output_names, self._first.get_output_handle
        )
        self._positions = {name: position for position, name in enumerate(self.input_names)}

    def __call__(self, /, *inputs: Any, **named_inputs: Any) -> Any:
        """Return the output array, or a tuple of them if the model has several."""
        results = self._run(inputs, named_inputs)
        return results[0][0] if len(results) == 1 else tuple(array for array, _ in results)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, LodArray]:
        """Return every output by name, with its LoD."""
        results = self._run((), inputs)
        return {name: LodArray(*result) for name, result in zip(self.output_names, results, strict=True)}

    def cancel(self) -> int:
        """Stop the calls in progress on other threads, and return how many there are."""
        return sum(predictor.cancel() for predictor in self._all)

    def __repr__(self) -> str:
        return f"<oarlock.Model ({', '.join(self.input_names)}) -> ({', '.join(self.output_names)})>"

    def _run(self, inputs: Sequence[Any], named_inputs: Mapping[str, Any]) -> Sequence[tuple[Any, Any]]:
        values = self._in_order(inputs, named_inputs)
        lods: list[Sequence[Sequence[int]]] = [()] * len(values)
        for position, value in enumerate(values):
            if isinstance(value, LodArray):
                values[position], lods[position] = value
            if values[position] is not None and not isinstance(values[position], np.ndarray):
                name, dtype, _ = self.inputs[position]
                values[position] = converted(values[position], dtype, f'the input "{name}"')
        try:
            predictor = self._idle.pop()
        except IndexError:
            predictor = self._first.clone()
            self._all.append(predictor)
        try:
            return predictor.run_with_lod(values, lods)
        finally:
            self._idle.append(predictor)

    def _in_order(self, inputs: Sequence[Any], named_inputs: Mapping[str, Any]) -> list[Any]:
        if len(inputs) > len(self.input_names):
            raise Error(f"{len(inputs)} inputs were given, but the model's are {list(self.input_names)}")
        values = [*inputs, *[None] * (len(self.input_names) - len(inputs))]
        for name, value in named_inputs.items():
            position = self._positions.get(name)
            if position is None:
                raise Error(f'the model has no input "{name}"; its inputs are {list(self.input_names)}')
            if position < len(inputs):
                raise Error(f'the input "{name}" is given both by position and by name')
            values[position] = value
        return values


def load(
    model: str | os.PathLike[str],
    params: str | os.PathLike[str] = "",
    *,
    outputs: Sequence[str] = (),
    threads: int | None = None,
    memory_limit: int = 0,
    time_limit: float = 0,
) -> Model:
    """Load the model at a folder, a prefix or a program file.

    `params` is the weights file, if it is not beside the program. `outputs` names any variables to compute
    instead of the model's own outputs. A call uses every core that it may, or at most `threads`. It
    fails if it needs more than `memory_limit` bytes or `time_limit` seconds; 0 is no limit.
    """
    config = Config(model, params)
    config.set_output_names(outputs)
    config.set_cpu_math_library_num_threads(cpu_quota() if threads is None else threads)
    config.set_memory_limit(memory_limit)
    config.set_time_limit(time_limit)
    return Model(config)
