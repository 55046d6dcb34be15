"""How each engine loads and runs a model: in float32, on the CPU, with its optimisations on."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

# Takes the inputs by name, and returns outputs that the caller owns.
Runner = Callable[[Arrays], list[NDArray[Any]]]


@dataclass
class Files:
    program: str
    params: str  # Empty if each weight has a file of its own.
    onnx: str  # Empty if there is no converted model.


def _handle_runner(predictor: Any) -> Runner:
    inputs = {name: predictor.get_input_handle(name) for name in predictor.get_input_names()}
    outputs = [predictor.get_output_handle(name) for name in predictor.get_output_names()]

    def run(arrays: Arrays) -> list[NDArray[Any]]:
        for name, array in arrays.items():
            inputs[name].copy_from_cpu(array)
        predictor.run()
        return [output.copy_to_cpu() for output in outputs]

    return run


def load_oarlock(oarlock: ModuleType, files: Files, threads: int) -> Runner:
    config = oarlock.Config(files.program, files.params)
    config.set_cpu_math_library_num_threads(threads)
    return _handle_runner(oarlock.create_predictor(config))


def load_paddle(inference: ModuleType, files: Files, threads: int) -> Runner:
    paths = [files.program, files.params] if files.params else [files.program.rpartition("/")[0]]
    config = inference.Config(*paths)
    config.disable_glog_info()
    config.enable_mkldnn()
    config.set_cpu_math_library_num_threads(threads)
    return _handle_runner(inference.create_predictor(config))


def load_openvino(openvino: ModuleType, files: Files, threads: int) -> Runner:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    # It reads ProgramDesc files itself, but not JSON.
    if not files.onnx and files.program.endswith(".json"):
        raise FileNotFoundError("no ONNX model")
    request = (
        openvino.Core().compile_model(files.onnx or files.program, "CPU", settings).create_infer_request()
    )
    return lambda arrays: list(request.infer(arrays).to_tuple())


def load_onnxruntime(onnxruntime: ModuleType, files: Files, threads: int) -> Runner:
    if not files.onnx:
        raise FileNotFoundError("no ONNX model")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(files.onnx, options, providers=["CPUExecutionProvider"])
    return lambda arrays: list(session.run(None, arrays))


# Each engine's module, and its loader.
ENGINES: dict[str, tuple[str, Callable[[ModuleType, Files, int], Runner]]] = {
    "oarlock": ("oarlock", load_oarlock),
    "paddle": ("paddle.inference", load_paddle),
    "openvino": ("openvino", load_openvino),
    "onnxruntime": ("onnxruntime", load_onnxruntime),
}
