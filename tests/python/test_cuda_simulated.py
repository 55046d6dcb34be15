"""What only the simulated GPU can show: the CUDA backend's calls, and how it takes their failures."""

import ctypes
import gc
import os
import re
import shutil
import sys

import mixed_support
import numpy as np
import pytest
from api_support import BUILD, ROOT, run, with_python_path
from cuda_support import (
    CASES,
    HALF_TOLERANCE,
    MODEL,
    SIMULATOR,
    SOURCES,
    DeviceArray,
    case_of,
    check,
    compare,
    driver,
    install,
    load,
    needs_cuda,
    on_gpu,
    predict,
    steps_of,
)
from tensorrt_stand_in import StandIn
from tensorrt_stand_in import install as install_tensorrt

import oarlock

pytestmark = needs_cuda

OUT_OF_MEMORY, CUBLAS_NOT_SUPPORTED, CUDNN_FAILED, ALWAYS = 2, 15, 5000, 1 << 30
LARGE_CASE = {"picture": np.zeros((1, 3, 1024, 1024), "f4"), "ids": CASES[0]["ids"][:1]}


class Simulator:
    def __init__(self):
        self.failing = set()

    def fail(self, event, status=999, calls=ALWAYS):
        self.failing.add(event)
        driver().simulator_fail(event.encode(), status, calls)

    def recover(self):
        for event in self.failing:
            driver().simulator_fail(event.encode(), 0, 0)

    def count(self, events, action):
        """Return how often each event happens during the action."""
        before = [driver().simulator_count(event.encode()) for event in events.split(",")]
        action()
        after = [driver().simulator_count(event.encode()) for event in events.split(",")]
        return [late - early for early, late in zip(before, after, strict=True)]


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    install(monkeypatch.setenv)
    gc.collect()
    simulator = Simulator()
    yield simulator
    simulator.recover()


def test_biases_residuals_and_activations_go_with_their_layers():
    picture = "strided, cudnn bias relu, pool, cudnn bias add relu, cublaslt bias add relu, conv, strided"
    picture += ", cublaslt bias, cudnn, reduce"
    encoder = "cublaslt bias, map, attention, cublaslt bias add, norm, cublaslt bias, map, cublaslt bias add"
    steps = ", ".join(step.removeprefix("cuda ") for step in steps_of())
    assert steps == f"{picture}, norm, {encoder}, norm, cublaslt bias, softmax, reduce"


def test_a_shape_is_captured_on_its_second_use_and_then_only_replayed(gpu):
    predictor, events = load(), "cuStreamBeginCapture_v2,cuGraphLaunch,cuLaunchKernel"
    first, second, third = (gpu.count(events, lambda: check(predictor)) for _ in range(3))
    assert (first[:2], second, third) == ([0, 0], [1, 1, first[2]], [0, 1, 0])
    events = "cuMemcpyAsync,cuStreamSynchronize,cuMemAlloc_v2,cuMemHostAlloc"
    assert gpu.count(events, lambda: check(predictor)) == [2, 1, 0, 0]


def test_a_new_shape_compiles_nothing_and_runs_each_layer_once(gpu):
    predictor, case = load(half=True), case_of(2, 33, 9)
    events = "cublasLtMatmul,cudnnBackendExecute,nvrtcCompileProgram,cuModuleLoadData"
    once = gpu.count(events, lambda: check(predictor, CASES[0], HALF_TOLERANCE))
    assert gpu.count(events, lambda: check(predictor, case, HALF_TOLERANCE)) == [*once[:2], 0, 0]


def test_the_graphs_are_bounded(gpu):
    predictor = load()
    check(predictor, CASES[1])  # So that the arena does not grow.

    def run_many_shapes():
        for length in range(1, 71):
            for _ in range(2):
                predict(
                    predictor,
                    {"picture": CASES[0]["picture"][:1, :, :2, :2], "ids": CASES[1]["ids"][:, :length]},
                )

    assert gpu.count("cuGraphInstantiateWithFlags,cuGraphExecDestroy", run_many_shapes) == [70, 70 - 64]


def test_clones_share_weights_and_have_their_own_streams_and_all_is_freed(gpu):
    def use():
        predictor = load()
        check(predictor)
        for other in (predictor.clone(), load()):
            assert gpu.count("cuStreamCreate,cuMemAlloc_v2", lambda other=other: check(other)) == [1, 1]
            check(other)

    pairs = "cuMemAlloc_v2,cuMemFree_v2,cuMemHostAlloc,cuMemFreeHost,cuStreamCreate,cuStreamDestroy_v2"
    counts = gpu.count(pairs + ",cuGraphInstantiateWithFlags,cuGraphExecDestroy", use)
    assert counts[::2] == counts[1::2] and min(counts) > 0


def test_shrinking_frees_a_large_arena_and_keeps_a_small_one(gpu):
    predictor, frees = load(), "cuMemFree_v2,cuMemFreeHost"
    for _ in range(2):
        check(predictor)
    assert gpu.count(frees, predictor.try_shrink_memory) == [0, 0]
    assert gpu.count("cuStreamBeginCapture_v2,cuGraphLaunch", lambda: check(predictor)) == [0, 1]

    gpu.fail("cuLaunchKernel")  # The arena grows before the first launch, so nothing large need be simulated.
    with pytest.raises(oarlock.Error, match="cuLaunchKernel"):
        predict(predictor, LARGE_CASE)
    gpu.recover()
    freed = []
    assert gpu.count(frees, lambda: freed.append(predictor.try_shrink_memory())) == [1, 1]
    assert freed[0] > 2 * LARGE_CASE["picture"].nbytes
    events = "cuMemAlloc_v2,cuStreamBeginCapture_v2,cuGraphLaunch"
    assert [gpu.count(events, lambda: check(predictor)) for _ in range(2)] == [[1, 0, 0], [0, 1, 1]]


def test_the_memory_limit_counts_the_arena(gpu):
    predictor = load(tune=lambda config: config.set_memory_limit(2 * LARGE_CASE["picture"].nbytes))

    def refuse():
        with pytest.raises(oarlock.ExhaustedError, match="memory limit"):
            predict(predictor, LARGE_CASE)

    assert gpu.count("cuMemAlloc_v2", refuse) == [0]
    check(predictor)


def test_attention_over_one_key_is_kept_from_cudnn(gpu):
    predictor = load(half=True)
    (one,), (two,) = (
        gpu.count("cudnnBackendExecute", lambda case=case: check(predictor, case, HALF_TOLERANCE))
        for case in (case_of(1, 4, 1), case_of(1, 4, 2))
    )
    assert one == two - 1


def test_tf32_is_used_only_on_request(monkeypatch):
    monkeypatch.setenv("OARLOCK_TF32", "1")
    check(load(), CASES[0], HALF_TOLERANCE)
    with pytest.raises(AssertionError):
        check(load())


@pytest.mark.parametrize("half", [False, True])
def test_kernels_do_what_the_libraries_decline(gpu, half):
    gpu.fail("epilogue")
    assert {"cuda cudnn, then map", "cuda cublaslt, then map"} < set(steps_of(half))
    gpu.fail("engine")
    gpu.fail("cublasLtMatmulAlgoGetHeuristic", CUBLAS_NOT_SUPPORTED)
    steps = steps_of(half)
    assert "cudnn" not in str(steps) and "cublaslt" not in str(steps)
    assert {"cuda direct conv", "cuda direct conv_transpose", "cuda direct matmul", "cuda attention"} < set(
        steps
    )


@pytest.mark.parametrize(
    "function",
    [
        "cuCtxPushCurrent_v2",
        "cuStreamCreate",
        "cuMemAlloc_v2",
        "cuMemHostAlloc",
        "cuMemcpyAsync",
        "cuLaunchKernel",
        "cuStreamSynchronize",
        "cuStreamBeginCapture_v2",
        "cuGraphLaunch",
        "cublasLtCreate",
        "cublasLtMatmulAlgoGetHeuristic",
        "cublasLtMatmul",
        "cudnnCreate",
        "cudnnBackendFinalize",
        "cudnnBackendGetAttribute",
        "cudnnBackendExecute",
    ],
)
def test_a_failed_call_is_an_error_and_the_predictor_recovers(gpu, function):
    predictor = load()
    gpu.fail(function, CUDNN_FAILED if function.startswith("cudnn") else 13 if "cublas" in function else 999)
    with pytest.raises(oarlock.Error, match=f"GPU 0: {function.removesuffix('_v2')}: "):
        for _ in range(2):
            check(predictor)
    gpu.recover()
    for _ in range(3):
        check(predictor)


@pytest.mark.parametrize("function", ["cuStreamEndCapture", "cuGraphInstantiateWithFlags", "cuLaunchKernel"])
def test_a_spoilt_capture_is_tried_again(gpu, function):
    predictor = load()
    check(predictor)
    gpu.fail(function, calls=1)
    events = "cuStreamBeginCapture_v2,cuGraphLaunch"
    assert [gpu.count(events, lambda: check(predictor)) for _ in range(3)] == [[1, 0], [1, 1], [0, 1]]


def test_a_capture_that_always_fails_is_given_up(gpu):
    predictor = load()
    gpu.fail("cuStreamEndCapture")
    assert gpu.count("cuStreamBeginCapture_v2", lambda: [check(predictor) for _ in range(6)]) == [3]


@pytest.mark.parametrize("function", ["cuMemAlloc_v2", "cuMemHostAlloc"])
def test_a_full_gpu_is_an_error_and_the_predictor_recovers(gpu, function):
    predictor = load()
    check(predictor)
    check(predictor)
    gpu.fail(function, OUT_OF_MEMORY)
    with pytest.raises(oarlock.Error, match="GPU 0 has no room"):
        predict(predictor, CASES[1])
    gpu.recover()
    check(predictor)
    gpu.fail(function, OUT_OF_MEMORY, calls=1)  # There is room only for what is needed.
    check(predictor, CASES[1])


def test_an_input_on_the_gpu_does_not_pass_through_the_host(gpu):
    predictor = load()
    predictor.get_input_handle("picture").share_external_data(DeviceArray(CASES[0]["picture"]))
    predictor.get_input_handle("ids").copy_from_cpu(CASES[0]["ids"])
    assert gpu.count("copy within device,copy from device", predictor.run) == [1, 1]
    compare(
        [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()], CASES[0]
    )


def compilations_in_a_new_process(cache, model=MODEL):
    script = f"""
import cuda_support as cuda, oarlock
config = cuda.on_gpu(oarlock.Config({str(model)!r}))
config.set_optim_cache_dir({str(cache)!r})
predictor = oarlock.create_predictor(config)
cuda.compare(predictor.run([cuda.CASES[0]["picture"], cuda.CASES[0]["ids"]]), cuda.CASES[0])
print(cuda.driver().simulator_count(b"nvrtcCompileProgram"))
"""
    done = run(sys.executable, "-c", script, env=with_python_path(ROOT / "tests" / "python"))
    return int(done.stdout), done.stderr


def test_kernels_are_cached_and_a_damaged_file_is_compiled_again(tmp_path):
    assert [compilations_in_a_new_process(tmp_path) for _ in range(2)] == [(1, ""), (0, "")]
    (file,) = tmp_path.iterdir()
    os.truncate(file, 1000)
    assert compilations_in_a_new_process(tmp_path) == (1, "")
    assert "is not cached" in compilations_in_a_new_process(file)[1]


def test_a_models_names_never_reach_the_source(tmp_path):
    renamed = shutil.copytree(MODEL.parent, tmp_path / "model") / MODEL.name
    program = renamed.with_suffix(".pdmodel")
    program.write_bytes(re.sub(rb"\.tmp_", b'"}*/\n', program.read_bytes()))
    compilations_in_a_new_process(tmp_path / "cache")
    assert compilations_in_a_new_process(tmp_path / "cache", renamed) == (0, "")
    assert not any("tmp_" in file.read_text() for file in SOURCES.iterdir())


@pytest.mark.parametrize(
    ("library", "device", "reason"),
    [
        ("/missing/library.so", 0, "cannot open"),
        ("libm.so.6", 0, "is not the CUDA library"),
        (SIMULATOR, 1, "cannot be compiled for sm_60"),
        (SIMULATOR, 5, "ordinal"),
    ],
)
def test_without_a_usable_gpu_one_line_says_why(monkeypatch, capfd, library, device, reason):
    monkeypatch.setenv("OARLOCK_CUDA_LIBRARY", str(library))
    config = oarlock.Config(str(MODEL))
    config.enable_use_gpu(256, device)
    check(oarlock.create_predictor(config))
    (line,) = capfd.readouterr().err.splitlines()
    assert not config.use_gpu() and reason in line and "running on the CPU" in line


@pytest.mark.filterwarnings("ignore:.*fork")
def test_cuda_runs_what_tensorrt_does_not(gpu, monkeypatch, capfd):
    tensorrt = install_tensorrt(StandIn(), BUILD / "cuda" / "unused", monkeypatch.setenv)
    monkeypatch.setenv("OARLOCK_CUDA_LIBRARY", str(SIMULATOR))
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    monkeypatch.setenv("HOME", "")
    config = on_gpu(oarlock.Config(str(mixed_support.MODEL)))
    mixed_support.check(oarlock.create_predictor(config))
    assert tensorrt.runs == 0

    config.enable_tensorrt_engine()
    shapes = {name: list(mixed_support.CASES[0][name].shape) for name in ("picture", "ids")}
    config.set_trt_dynamic_shape_info(shapes, shapes, shapes)
    predictor = oarlock.create_predictor(config)
    inside, outside = (
        gpu.count("cuStreamSynchronize", lambda case=case: mixed_support.check(predictor, case))
        for case in mixed_support.CASES
    )
    assert (tensorrt.runs, inside, outside) == (2, [1], [3])
    assert "runs on the CUDA backend" in capfd.readouterr().err

    child = os.fork()
    if child == 0:
        try:
            mixed_support.check(predictor)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def compile_caller(source, file, *flags):
    flags += (f"-I{ROOT}/include", f"-L{BUILD}", "-lpaddle_inference", f"-Wl,-rpath,{BUILD}")
    run(os.environ.get("CXX", "c++"), "-xc++", "-", *flags, "-o", file, input=source)


def test_a_static_predictor_calls_no_library_that_exit_has_torn_down(tmp_path):
    source = """
#include "paddle_inference_api.h"
int main(int, char** arguments) {
  paddle_infer::Config config(arguments[1]);
  config.EnableUseGpu(0);
  static auto predictor = paddle_infer::CreatePredictor(config);
  const float picture[3 * 4 * 4] = {};
  const int64_t ids[2] = {1, 2};
  const auto cpu = paddle_infer::PlaceType::kCPU;
  predictor->GetInputHandle("picture")->ShareExternalData(picture, {1, 3, 4, 4}, cpu);
  predictor->GetInputHandle("ids")->ShareExternalData(ids, {1, 2}, cpu);
  return config.use_gpu() && predictor->Run() ? 0 : 1;
}"""
    compile_caller(source, tmp_path / "caller")
    assert run(tmp_path / "caller", MODEL).stderr == ""


def test_cpp_shares_the_gpus_memory(tmp_path):
    source = """
#include "paddle_inference_api.h"
extern "C" void run(const char* model, const float* picture, const int64_t* ids, float* features) {
  paddle_infer::Config config(model);
  config.EnableUseGpu(0);
  auto predictor = paddle_infer::CreatePredictor(config);
  const auto gpu = paddle_infer::PlaceType::kGPU;
  predictor->GetInputHandle("picture")->ShareExternalData(picture, {2, 3, 9, 12}, gpu);
  predictor->GetInputHandle("ids")->ShareExternalData(ids, {2, 7}, gpu);
  predictor->GetOutputHandle(predictor->GetOutputNames()[0])->ShareExternalData(features, {2, 32}, gpu);
  predictor->Run();
}"""
    compile_caller(source, tmp_path / "caller.so", "-shared", "-fPIC")
    case = CASES[0]
    arrays = [DeviceArray(each) for each in (case["picture"], case["ids"], 0 * case["features"])]
    ctypes.CDLL(tmp_path / "caller.so").run(bytes(MODEL), *(array.address for array in arrays))
    compare([arrays[2].read(), case["shares"]], case)
