"""ONNX Runtime behind the C interface of liboarlock_tensorrt.so, so that the mixed engine runs without a GPU.

It is as strict as TensorRT is known to be: about operators, types, ranges, and a context's one thread.
"""

import ctypes as c
import functools
import itertools
import os
import pickle
import re
import subprocess
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime  # noqa: E402

# ONNX Runtime has no kernel for some valid uses of an operator, such as a float64 convolution.
NO_KERNEL = re.compile("NOT_IMPLEMENTED|does not support double yet")

# Those of the operators that the writer uses which TensorRT 10's parser documents, and their types there.
FLOATS = {"float32", "float16"}
NUMBERS = FLOATS | {"int32", "int64"}
PARSED = {
    name: types
    for types, names in [
        (
            FLOATS,
            "Acos Acosh Asin Asinh Atan Atanh AveragePool Ceil Conv ConvTranspose Cos Cosh CumSum Erf Exp",
        ),
        (
            FLOATS,
            "Floor HardSwish LayerNormalization LeakyRelu Log MatMul MaxPool Pow Resize Round Sigmoid Sin",
        ),
        (FLOATS, "Sinh Softmax Sqrt Tan Tanh"),
        (NUMBERS, "Abs Add ArgMax ArgMin Div Equal Less LessOrEqual Max Min Mod Mul Neg Pad Range ReduceMax"),
        (NUMBERS, "ReduceMean ReduceMin ReduceProd ReduceSum Relu ScatterND Sign Sub Sum TopK"),
        (NUMBERS | {"bool"}, "Cast Concat Expand Gather Identity Reshape Shape Slice Squeeze Transpose"),
        (NUMBERS | {"bool"}, "Unsqueeze Where"),
        ({"bool"}, "And Not Or Xor"),
    ]
    for name in names.split()
}


def struct(**fields):
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


Integers, Pointer, Message = c.POINTER(c.c_int64), c.c_void_p, c.c_void_p
Range = struct(
    name=c.c_char_p,
    holds_extents=c.c_int32,
    count=c.c_int32,
    least=Integers,
    usual=Integers,
    greatest=Integers,
)
Request = struct(
    device=c.c_int32,
    optimization_level=c.c_int32,
    workspace_bytes=c.c_int64,
    onnx=Pointer,
    onnx_bytes=c.c_size_t,
    inputs=c.POINTER(Range),
    input_count=c.c_size_t,
    caller=Pointer,
    is_cancelled=c.CFUNCTYPE(c.c_int32, Pointer),
    take_plan=c.CFUNCTYPE(None, Pointer, c.c_char_p, c.c_size_t),
)
Tensors = c.POINTER(struct(name=c.c_char_p, rank=c.c_int32, shape=Integers, data=Pointer, bytes=c.c_size_t))
FUNCTIONS = {
    "identify": c.CFUNCTYPE(Message, c.c_int32, c.POINTER(Pointer)),
    "build": c.CFUNCTYPE(Message, c.POINTER(Request)),
    "load_engine": c.CFUNCTYPE(Message, c.c_int32, Pointer, c.c_size_t, c.POINTER(Pointer)),
    "free_engine": c.CFUNCTYPE(None, Pointer),
    "open_context": c.CFUNCTYPE(Message, Pointer, c.POINTER(Pointer)),
    "close_context": c.CFUNCTYPE(None, Pointer),
    "run": c.CFUNCTYPE(Message, Pointer, Tensors, c.c_size_t, Tensors, c.c_size_t),
}
Table = struct(interface_version=c.c_int32, **FUNCTIONS)


def onnx_session(model):
    """Without ONNX Runtime's own rewrites, which could hide a fault or add one."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def dtype_of(value):
    return onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def operand_types(model):
    """Return each node's operator and the type of its first input. ONNX checks that the types agree."""
    graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    types = {value.name: dtype_of(value) for value in [*graph.input, *graph.value_info]}
    types |= {each.name: onnx.helper.tensor_dtype_to_np_dtype(each.data_type) for each in graph.initializer}
    return [(node.op_type, types[node.input[0]].name) for node in graph.node]


@dataclass
class Plan:
    model: bytes
    operand_types: list
    dtypes: dict
    ranges: dict  # Each input's least, usual and greatest.
    extents_input: str | None
    optimization_level: int
    workspace_bytes: int

    def operators(self):
        return [operator for operator, _ in self.operand_types]


@dataclass
class StandIn:
    """One test's GPU. `before_build(is_cancelled)` and `before_run()` may wait, or raise."""

    identity: str = "stand-in"
    checks_corners: bool = True
    before_build: object = None
    before_run: object = None
    built: list = field(default_factory=list)
    failures: list = field(default_factory=list)
    loads: int = 0
    runs: int = 0
    engines: dict = field(default_factory=dict)
    contexts: dict = field(default_factory=dict)

    def identify(self, device, identity):
        assert device == 0, "invalid device ordinal"
        identity[0] = lasting_text(self.identity)

    def build(self, pointer):
        request = pointer.contents
        if self.before_build:
            self.before_build(lambda: request.is_cancelled(request.caller))
        model = c.string_at(request.onnx, request.onnx_bytes)
        inputs = request.inputs[: request.input_count]
        plan = Plan(
            model,
            operand_types(model),
            {value.name: dtype_of(value) for value in onnx.load_from_string(model).graph.input},
            {
                r.name.decode(): (r.least[: r.count], r.usual[: r.count], r.greatest[: r.count])
                for r in inputs
            },
            next((each.name.decode() for each in inputs if each.holds_extents), None),
            request.optimization_level,
            request.workspace_bytes,
        )
        for operator, dtype in plan.operand_types:
            assert dtype in PARSED.get(operator, ()), f"{operator} of {dtype} is not supported"
        assert list(plan.ranges) == list(plan.dtypes)
        assert all(a <= b <= z for bounds in plan.ranges.values() for a, b, z in zip(*bounds, strict=True))
        if self.checks_corners and any(least != greatest for least, _, greatest in plan.ranges.values()):
            self.run_corners(plan)
        self.built.append(plan)
        saved = pickle.dumps(plan)
        request.take_plan(request.caller, saved, len(saved))

    def run_corners(self, plan):
        session = onnx_session(plan.model)
        for corner in range(3):
            feed = {
                name: np.array(bounds[corner])
                if name == plan.extents_input
                else np.zeros(bounds[corner], plan.dtypes[name])
                for name, bounds in plan.ranges.items()
            }
            session.run(None, feed)

    def load_engine(self, _device, saved, size, engine):
        plan = pickle.loads(c.string_at(saved, size))
        loaded = plan, onnx_session(plan.model)
        engine[0] = next(HANDLES)
        self.engines[engine[0]] = loaded
        self.loads += 1

    def free_engine(self, engine):
        assert all(owner != engine for owner, _ in list(self.contexts.values())), (
            "a context outlives its engine"
        )
        self.engines.pop(engine, None)

    def open_context(self, engine, context):
        context[0] = next(HANDLES)
        self.contexts[context[0]] = engine, threading.Lock()

    def close_context(self, context):
        self.contexts.pop(context, None)

    def run(self, context, inputs, input_count, outputs, output_count):
        engine, in_use = self.contexts[context]
        plan, session = self.engines[engine]
        assert in_use.acquire(blocking=False), "two threads share a context"
        if self.before_run:
            self.before_run()
        feed = {
            each.name.decode(): view(each, plan.dtypes[each.name.decode()]) for each in inputs[:input_count]
        }
        for name, (least, _, greatest) in plan.ranges.items():
            actual = feed[name] if name == plan.extents_input else feed[name].shape
            assert all(a <= b <= z for a, b, z in zip(least, actual, greatest, strict=True)), "out of range"
        for output, result in zip(outputs[:output_count], session.run(None, feed), strict=True):
            target = view(output, result.dtype)
            assert target.shape == result.shape, f"an output is {result.shape}, not {target.shape}"
            target[...] = result
        self.runs += 1
        in_use.release()


def view(tensor, dtype):
    memory = (c.c_char * tensor.bytes).from_address(tensor.data)
    return np.frombuffer(memory, dtype).reshape(tensor.shape[: tensor.rank])


HANDLES = itertools.count(1)
TEXTS = {}
installed = [StandIn()]


def lasting_text(text):
    return c.addressof(TEXTS.setdefault(text, c.create_string_buffer(text.encode())))


def forward(name):
    def call(*arguments):
        try:
            getattr(installed[0], name)(*arguments)
        except Exception as error:
            installed[0].failures.append(str(error))
            return lasting_text(str(error))

    return FUNCTIONS[name](call)


@functools.cache
def library():
    """Return a folder with a library whose functions call the installed StandIn, and what must stay alive."""
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name) / "stand_in.so"
    source = "const void* table; const void* oarlock_tensorrt(void) { return table; }"
    command = [os.environ.get("CC", "cc"), "-xc", "-", "-shared", "-fPIC", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    table = Table(1, *map(forward, FUNCTIONS))
    Pointer.in_dll(c.CDLL(path), "table").value = c.addressof(table)
    return str(path), folder, table


def install(stand_in, cache_folder, set_variable=os.environ.__setitem__):
    """Make it the GPU. Engines are built as soon as they are needed, on the caller's thread."""
    installed[0] = stand_in
    set_variable("OARLOCK_TENSORRT_LIBRARY", library()[0])
    set_variable("OARLOCK_CUDA_LIBRARY", "/missing/cuda.so")
    set_variable("OARLOCK_TENSORRT_WAIT", "1")
    set_variable("XDG_CACHE_HOME", str(cache_folder))
    return stand_in


def onnx_feed(session, inputs):
    """Return the inputs of an exported model, from {name: (array, LoD)}."""
    feed = {name: array for name, (array, _) in inputs.items()}
    for name, (_, lod) in inputs.items():
        feed |= {f"{name}.lod{level}": np.array(offsets, np.int64) for level, offsets in enumerate(lod)}
    return {each.name: feed[each.name] for each in session.get_inputs()}
