"""Answers as Paddle's CPU build does."""


class CPUPlace:
    """The CPU."""


class CUDAPlace:
    """A GPU. Programs make one only to pass it to fluid.Executor."""

    def __init__(self, device_id: int) -> None:
        self.device_id = device_id


def get_device() -> str:
    return "cpu"


def is_compiled_with_cuda() -> bool:
    return False


def is_compiled_with_rocm() -> bool:
    return False


def is_compiled_with_xpu() -> bool:
    return False
