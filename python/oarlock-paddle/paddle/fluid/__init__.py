"""Paddle 1.x. Inference goes through `core`."""

from typing import NoReturn

from paddle._missing import explanation
from paddle.device import CPUPlace, CUDAPlace, is_compiled_with_cuda
from paddle.fluid import core

__all__ = ["CPUPlace", "CUDAPlace", "Executor", "core", "is_compiled_with_cuda"]


class Executor:
    """Programs make one beside their predictor, and use it only to train."""

    def __init__(self, place: CPUPlace | CUDAPlace | None = None) -> None:
        self.place = place

    def run(self, *_args: object, **_kwargs: object) -> NoReturn:
        raise NotImplementedError(explanation("paddle.fluid.Executor.run"))
