"""Tensors as the Open Inference Protocol has them, whatever the transport.

The protocol lacks two things that models have. A LoD travels as an INT64 tensor of offsets for each level,
named "x.lod", "x.lod1" and so on from the outermost. A complex tensor travels as floats, in pairs.
"""

import itertools
import math
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock import Error, LodArray, Model, Port

Array = NDArray[Any]
Named = tuple[str, Array]

DTYPES = {
    datatype: np.dtype(dtype)
    for datatype, dtype in {
        "BOOL": "bool",
        "UINT8": "uint8",
        "INT8": "int8",
        "INT16": "int16",
        "INT32": "int32",
        "INT64": "int64",
        "FP16": "float16",
        "BF16": "uint16",
        "FP32": "float32",
        "FP64": "float64",
    }.items()
}
DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}
PYTHON_TYPES: dict[str, set[type]] = {"b": {bool}, "u": {int}, "i": {int}, "f": {int, float}}
MAX_RANK = 32  # NumPy's.


def describe(port: Port) -> dict[str, Any]:
    """Return the protocol's metadata of an input or an output."""
    example = _as_real(np.zeros((), port.dtype))
    return {"name": port.name, "datatype": DATATYPES[example.dtype], "shape": [*port.shape, *example.shape]}


def from_bytes(name: str, datatype: str, shape: Sequence[int], data: bytes | memoryview) -> Named:
    dtype = _dtype(name, datatype)
    size = _count(name, shape) * dtype.itemsize
    if len(data) != size:
        raise Error(f'the input "{name}" has {len(data)} bytes, but {datatype}{list(shape)} takes {size}')
    if dtype.kind == "b":
        return name, (np.frombuffer(data, np.uint8) != 0).reshape(shape)
    return name, np.require(np.frombuffer(data, dtype).reshape(shape), requirements="A")


def from_numbers(name: str, datatype: str, shape: Sequence[int], numbers: list[Any]) -> Named:
    """`numbers` are flat, or nested evenly."""
    dtype = _dtype(name, datatype)
    if datatype == "BF16":
        raise Error(f'the input "{name}" is BF16, which must be sent as binary data')
    values = np.array(numbers, object).ravel()
    allowed = PYTHON_TYPES[dtype.kind]
    if not set(map(type, values)) <= allowed:
        stranger = next(value for value in values if type(value) not in allowed)
        raise Error(f'the input "{name}" is {datatype}, but its data holds {stranger!r:.40}')
    if values.size != _count(name, shape):
        raise Error(
            f'the input "{name}" has {values.size} values, but {list(shape)} takes {_count(name, shape)}'
        )
    try:
        with np.errstate(over="raise"):
            array = values.astype(np.float64 if dtype.kind == "f" else np.int64).astype(dtype)
        if dtype.kind == "f" or (array == values).all():
            return name, array.reshape(shape)
    except ArithmeticError:
        pass
    raise Error(f'the input "{name}" holds a value that does not fit {datatype}')


def refuse_extensions(name: str, parameters: Container[str]) -> None:
    """Refuse those of Triton's parameters that ask for another answer than the tensor itself."""
    for parameter in ("classification", "shared_memory_region"):
        if parameter in parameters:
            raise Error(f'the parameter "{parameter}" of "{name}" is not supported; leave it out')


def infer(model: Model, inputs: Sequence[Named], wanted: Sequence[str]) -> list[Named]:
    """Run `model` on a request's tensors. Return those that are `wanted`, or all if none is named."""
    tensors: dict[str, Array] = {}
    for name, array in inputs:
        if tensors.setdefault(name, array) is not array:
            raise Error(f'the input "{name}" is given twice')
    arrays = {
        port.name: _as_declared(tensors.pop(port.name), port) for port in model.inputs if port.name in tensors
    }
    feeds = {name: LodArray(array, _take_lod(tensors, name)) for name, array in arrays.items()}

    outputs: dict[str, Array] = {}
    for name, (array, lod) in model.run({**feeds, **tensors}).items():  # It refuses the names left over.
        outputs[name] = _as_real(array)
        for level, offsets in enumerate(lod):
            outputs.setdefault(_lod_name(name, level), np.array(offsets, np.int64))
    for name in wanted:
        if name not in outputs:
            raise Error(f'there is no output "{name}"; the outputs are {list(outputs)}')
    return [(name, outputs[name]) for name in dict.fromkeys(wanted) or outputs]


def _dtype(name: str, datatype: str) -> np.dtype[Any]:
    if datatype not in DTYPES:
        raise Error(f'the input "{name}" has the datatype "{datatype}", which is not one of {list(DTYPES)}')
    return DTYPES[datatype]


def _count(name: str, shape: Sequence[int]) -> int:
    if len(shape) > MAX_RANK:
        raise Error(f'the input "{name}" has {len(shape)} dimensions, and the most is {MAX_RANK}')
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 1 << 56:
        raise Error(f'the input "{name}" has the impossible shape {list(shape)}')
    return math.prod(shape)


def _lod_name(name: str, level: int) -> str:
    return f"{name}.lod{level or ''}"


def _take_lod(tensors: dict[str, Array], name: str) -> list[list[int]]:
    lod = []
    for level in itertools.count():
        offsets = tensors.pop(_lod_name(name, level), None)
        if offsets is None:
            break
        if offsets.ndim != 1 or offsets.dtype.kind != "i" or (offsets < 0).any():
            raise Error(
                f'"{_lod_name(name, level)}" must be one row of INT64 offsets from 0, such as [0, 3, 5]'
            )
        lod.append(offsets.tolist())
    return lod


def _as_real(array: Array) -> Array:
    return np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array


def _as_declared(array: Array, port: Port) -> Array:
    if port.dtype.kind != "c":
        return array
    datatype = describe(port)["datatype"]
    if array.dtype != DTYPES[datatype] or array.shape[-1:] != (2,):
        raise Error(f'the input "{port.name}" is complex; send it as {datatype} with a last extent of 2')
    return array.view(port.dtype)[..., 0]
