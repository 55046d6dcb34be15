"""Runs a model that holds two operators of its author's own.

Usage: python custom_operator.py tests/fixtures/custom/pir
"""

import sys

import numpy as np
from numpy.typing import NDArray

import oarlock

Floats = NDArray[np.float32]


def blend(terms: list[Floats], bias: Floats | None, weights: list[float]) -> NDArray[np.float64]:
    """Return the weighted sum of the terms, plus the bias if there is one."""
    return np.tensordot(weights, terms, axes=1) + (0 if bias is None else bias)


def sift(x: Floats, limit: float, side: str, base: int) -> tuple[Floats, NDArray[np.intp]]:
    """Return the elements on one side of the limit, and their flat positions counted from `base`."""
    positions = np.flatnonzero((x > limit) == (side == "above"))
    return x.ravel()[positions], positions + base


def register() -> None:
    oarlock.register_operator(
        "blend",
        blend,
        lambda terms, bias, weights: [(terms[0].shape, terms[0].dtype)],
        inputs=["Terms@VECTOR", "Bias@OPTIONAL"],
        attributes={"weights": list},
    )
    oarlock.register_operator(
        "sift", sift, outputs=["Values", "Positions"], attributes={"limit": float, "side": str, "base": int}
    )


if __name__ == "__main__":
    register()
    for output in oarlock.load(sys.argv[1])([[1.5, -2, 0], [4, 0.25, 7.5]]):
        print(*output)
