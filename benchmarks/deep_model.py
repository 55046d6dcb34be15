"""A residual network of any depth, as the two files of Paddle 3."""

import itertools
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

OPERATORS_IN_BLOCK = 5


def _attribute(name: str, kind: str, value: Any) -> dict[str, Any]:
    return {"N": name, "AT": {"#": kind, "D": value}}


def _record(array: np.ndarray[Any, Any]) -> bytes:
    def varint(number: int) -> bytes:
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    description = b"\x08\x05" + b"".join(b"\x10" + varint(extent) for extent in array.shape)
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description + array.astype("<f4").tobytes()


def write_deep_model(folder: Path, blocks: int, width: int, gain: float = 1e-3) -> None:
    """Each block is x += tanh(relu(x W) + b), for x of shape [rows, width] and weights of about `gain`."""
    numbers = itertools.count(1)
    operators: list[dict[str, Any]] = []
    weights: list[bytes] = []
    random = np.random.default_rng(0)

    def value(*shape: int) -> dict[str, Any]:
        return {"%": next(numbers), "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, shape, "NCHW", [], 0]}}

    def parameter(*shape: int) -> dict[str, Any]:
        result = value(*shape)
        operators.append({"#": "p", "A": [0, 1, 1, f"w{len(weights):08}"], "O": result, "OA": [1, 0, 1]})
        weights.append(_record(gain * random.uniform(-1, 1, shape)))
        return result

    def apply(operator: str, *operands: dict[str, Any], name: str = "") -> dict[str, Any]:
        result = value(-1, width)
        port = [_attribute("name", "0.a_str", name), _attribute("col", "0.a_i32", 0)]
        inputs = [{"%": operand["%"]} for operand in operands]
        operators.append({"#": f"1.{operator}", "A": port if name else [], "I": inputs, "O": [result]})
        return result

    x = apply("data", name="x")
    for _ in range(blocks):
        hidden = apply("relu", apply("matmul", x, parameter(width, width)))
        x = apply("add", x, apply("tanh", apply("add", hidden, parameter(width))))
    apply("fetch", x, name="y")
    block = {"#": "block_0", "args": [], "ops": operators}
    program = {"regions": [{"#": "region_0", "blocks": [block]}]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.json").write_text(
        json.dumps({"base_code": {"magic": "pir", "version": 3}, "program": program})
    )
    (folder / "model.pdiparams").write_bytes(b"".join(weights))
