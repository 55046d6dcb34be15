"""The GPU of the CUDA backend's tests: the simulator of tests/cuda, or with OARLOCK_TEST_GPU=1 a real one."""

import contextlib
import ctypes as c
import functools
import gc
import os
import tempfile

import numpy as np
import pytest
from api_support import BUILD, ROOT
from numpy.testing import assert_allclose

import oarlock

ON_HARDWARE = os.environ.get("OARLOCK_TEST_GPU") == "1"
SIMULATOR = BUILD / "liboarlock_cuda_simulated.so"
SOURCES = BUILD / "cuda" / "sources"  # Of every module that the simulator has loaded.

needs_cuda = pytest.mark.skipif(
    not ON_HARDWARE and not SIMULATOR.exists(), reason="CMake did not find CUDA's and cuDNN's headers"
)

MODEL = ROOT / "tests" / "fixtures" / "cuda" / "model"
with np.load(MODEL.with_name("values.npz")) as _saved:
    CASES = [
        {name: _saved[f"{name}{case}"] for name in ("picture", "ids", "features", "shares")}
        for case in (0, 1)
    ]

# Against an output's largest element: some dozens of roundings to float32, and a few to ten bits.
TOLERANCE, HALF_TOLERANCE = 64 * 2**-24, 8 * 2**-11


def install(set_variable=os.environ.__setitem__):
    """Make the CUDA backend the only way to the GPU."""
    SOURCES.mkdir(parents=True, exist_ok=True)
    set_variable("OARLOCK_TENSORRT_LIBRARY", "/missing/tensorrt.so")
    set_variable("OARLOCK_CUDA_LIBRARY", "" if ON_HARDWARE else str(SIMULATOR))
    set_variable("OARLOCK_SIMULATOR_SOURCES", str(SOURCES))
    set_variable("XDG_CACHE_HOME", str(BUILD / "cuda"))


def on_gpu(config, half=False):
    config.enable_use_gpu(0, 0, oarlock.PrecisionType.Half if half else oarlock.PrecisionType.Float32)
    assert config.use_gpu(), "the GPU cannot be used"
    return config


def load(half=False, tune=lambda config: None):
    config = on_gpu(oarlock.Config(str(MODEL)), half)
    tune(config)
    return oarlock.create_predictor(config)


def predict(predictor, case):
    return predictor.run([case[name] for name in predictor.get_input_names()])


def compare(outputs, case, tolerance=TOLERANCE):
    for actual, expected in zip(outputs, [case["features"], case["shares"]], strict=True):
        assert actual.shape == expected.shape
        assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max(initial=0))


def check(predictor, case=CASES[0], tolerance=TOLERANCE):
    compare(predict(predictor, case), case, tolerance)


def case_of(batch, width, length=5):
    """A case of another shape, with the answers of the CPU."""
    random = np.random.default_rng(width)
    case = {"picture": random.normal(size=(batch, 3, 6, width)).astype("f4")}
    case["ids"] = random.integers(1, 300, (batch, length))
    case["features"], case["shares"] = predict(oarlock.create_predictor(oarlock.Config(str(MODEL))), case)
    return case


def steps_of(half=False, tune=lambda config: None, tolerance=None):
    """Check the model, and return the names of its steps."""
    with profiled_steps() as steps:
        predictor = load(half, lambda config: (config.enable_profile(), tune(config)))
        for case in CASES:
            check(predictor, case, tolerance or (HALF_TOLERANCE if half else TOLERANCE))
        del predictor
    return [step for step, _ in steps if step not in ("bind", "total")]


@contextlib.contextmanager
def profiled_steps():
    """Give a list that gets the (step, origin) of each profile that a predictor prints as it is destroyed."""
    steps = []
    with tempfile.TemporaryFile("w+") as log:
        standard_error = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield steps
            gc.collect()
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
        log.seek(0)
        for line in log:
            words = line.split(maxsplit=5)
            if len(words) == 6 and words[0].isdigit():
                steps.append((words[5][:40].strip(), words[5][40:].strip()))


@functools.cache
def driver():
    library = c.CDLL("libcuda.so.1" if ON_HARDWARE else SIMULATOR)
    if not ON_HARDWARE:
        library.simulator_count.restype = c.c_int64
    return library


def call_driver(name, *arguments):
    context = c.c_void_p()
    assert driver().cuInit(0) == 0 and driver().cuDevicePrimaryCtxRetain(c.byref(context), 0) == 0
    assert driver().cuCtxPushCurrent_v2(context) == 0
    assert getattr(driver(), name)(*arguments) == 0 and driver().cuStreamSynchronize(None) == 0
    assert driver().cuCtxPopCurrent_v2(c.byref(context)) == 0


class DeviceArray:
    """A copy of an array in the GPU's memory."""

    def __init__(self, array):
        self.like, self.address = array, c.c_void_p()
        call_driver("cuMemAlloc_v2", c.byref(self.address), c.c_size_t(array.nbytes))
        self.__cuda_array_interface__ = {
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (self.address.value, False),
            "version": 3,
        }
        self.write(array)

    def __del__(self):
        call_driver("cuMemFree_v2", self.address)

    def write(self, array):
        array = np.ascontiguousarray(array)
        call_driver(
            "cuMemcpyAsync", self.address, c.c_void_p(array.ctypes.data), c.c_size_t(array.nbytes), None
        )

    def read(self):
        array = np.empty_like(self.like)
        call_driver(
            "cuMemcpyAsync", c.c_void_p(array.ctypes.data), self.address, c.c_size_t(array.nbytes), None
        )
        return array
