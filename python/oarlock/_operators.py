"""Users' own operators, written with NumPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from oarlock import _core

OutputType = tuple[Sequence[int], DTypeLike]


def register_operator(
    name: str,
    function: Callable[..., Any],
    shape_rule: Callable[..., Sequence[OutputType]] | None = None,
    *,
    inputs: Sequence[str] = ("X",),
    outputs: Sequence[str] = ("Out",),
    attributes: Mapping[str, type] | None = None,
) -> None:
    """Have `function` compute the operator `name` in the models that are loaded from now on.

    `function` takes the inputs by position and the attributes by keyword, and returns an array, or one for
    each of several outputs. An input named "X@VECTOR" is a list of arrays, and "X@OPTIONAL" may be None.
    `attributes` gives each one's type: int, float, bool, str or list.

    `shape_rule` takes the same arguments, and returns a (shape, dtype) for each output. The results must have
    those shapes, and are converted to those types. Without a rule they are taken as they are.
    """
    if not callable(function) or not (shape_rule is None or callable(shape_rule)):
        raise TypeError("an operator's function and shape rule must be callable")
    if isinstance(inputs, str) or isinstance(outputs, str):
        raise TypeError('inputs and outputs are lists of names, as in ["X"]')
    input_names, output_names, kinds = list(inputs), list(outputs), dict(attributes or {})

    def call(slots: list[list[NDArray[Any]]], values: list[list[Any] | None]) -> list[NDArray[Any]]:
        positional = [_argument(*pair) for pair in zip(input_names, slots, strict=True)]
        keywords = {
            key: _attribute(key, kinds[key], value)
            for key, value in zip(kinds, values, strict=True)
            if value is not None
        }
        types = shape_rule(*positional, **keywords) if shape_rule else None
        arrays = _arrays(function(*positional, **keywords), output_names)
        if types is None:
            return arrays
        if len(types) != len(arrays):
            raise ValueError(f"the shape rule gave {len(types)} types for the outputs {output_names}")
        return [_conform(*output) for output in zip(output_names, arrays, types, strict=True)]

    _core.register_operator(name, input_names, output_names, list(kinds), call)


def _argument(name: str, arrays: list[NDArray[Any]]) -> list[NDArray[Any]] | NDArray[Any] | None:
    if not arrays:
        return None
    return arrays if "@VECTOR" in name else arrays[0]


def _attribute(name: str, kind: type, values: list[Any]) -> Any:
    if kind in (list, tuple):
        return kind(values)
    if len(values) != 1:
        raise ValueError(f"the attribute {name} holds {len(values)} values; declare it as a list")
    return kind(values[0])


def _arrays(returned: Any, names: list[str]) -> list[NDArray[Any]]:
    results = returned if isinstance(returned, tuple | list) else [returned]
    if returned is None or len(results) != len(names):
        raise ValueError(f"the function must return an array for each of the outputs {names}")
    return [np.asarray(result) for result in results]


def _conform(name: str, array: NDArray[Any], promised: OutputType) -> NDArray[Any]:
    shape, dtype = promised
    if array.shape != tuple(shape):
        raise ValueError(
            f"the output {name} has the shape {array.shape}, but the shape rule gave {tuple(shape)}"
        )
    return array.astype(dtype, casting="same_kind", copy=False)
