"""The CUDA backend, on the simulator. scripts/gpu-check runs the same tests on a real GPU."""

import os
from concurrent.futures import ThreadPoolExecutor

import mixed_support
import numpy as np
import pytest
from api_support import DENSE, RECORDED
from cuda_support import (
    CASES,
    HALF_TOLERANCE,
    MODEL,
    DeviceArray,
    case_of,
    check,
    compare,
    install,
    load,
    needs_cuda,
    on_gpu,
    predict,
    profiled_steps,
    steps_of,
)
from operator_support import read_table, stored

import oarlock

pytestmark = needs_cuda


@pytest.fixture(autouse=True)
def cuda(monkeypatch):
    install(monkeypatch.setenv)


def load_stored(case):
    config = on_gpu(oarlock.Config())
    config.set_model_buffer(case.program, len(case.program), case.params, len(case.params))
    return oarlock.create_predictor(config)


def run_on_handles(predictor):
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]


@pytest.mark.parametrize("table", mixed_support.TABLES)
def test_stored_operator_cases(table):
    """The second run of each is on a captured graph."""
    for name in read_table(table):
        case = stored(table, name)
        print(name)
        if case.error is None:
            predictor = load_stored(case)
            case.check(predictor)
            case.check(predictor)
        else:
            with pytest.raises(oarlock.Error, match=case.error):
                case.run(load_stored(case))


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("optimize", [False, True])
def test_shapes_come_and_go(half, optimize):
    predictor = load(half, lambda config: config.switch_ir_optim(optimize))
    for case in [*CASES, case_of(3, 40), case_of(0, 4), case_of(1, 1, 1)] * 3:
        check(predictor, case, *[HALF_TOLERANCE] * half)


@pytest.mark.parametrize("half", [False, True])
def test_all_of_the_model_runs_on_the_gpu_and_the_libraries_take_their_part(half):
    steps = steps_of(half)
    assert all(step.startswith("cuda ") for step in steps) and "cuda direct" not in str(steps)
    assert ("cuda cudnn attention" if half else "cuda attention") in steps
    assert sum("cudnn" in step for step in steps) == 3 + half


def test_a_replayed_graph_reads_the_new_inputs_and_repeats_the_bits():
    predictor, case = load(), CASES[0]
    other = {name: array[::-1].copy() for name, array in case.items()}
    first = predict(predictor, case)
    for _ in range(3):
        check(predictor, other)
        np.testing.assert_equal(predict(predictor, case), first)


def test_float16_is_used_only_on_request_and_not_where_it_is_ruled_out():
    with pytest.raises(AssertionError):
        check(load(half=True))
    kept = {"conv2d", "depthwise_conv2d", "conv2d_transpose", "matmul_v2", "layer_norm"}
    check(load(True, lambda config: config.exp_disable_mixed_precision_ops(kept)))


def test_a_sentence_of_nothing_but_padding_stays_finite_in_float16():
    case = CASES[0] | {"ids": np.zeros_like(CASES[0]["ids"])}
    assert np.isfinite(predict(load(half=True), case)[1]).all()


def test_clones_run_at_once():
    first, cases = load(), [*CASES, case_of(1, 7), case_of(2, 9)]

    def work(predictor, case):
        for _ in range(4):
            check(predictor, case)

    with ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(work, [first.clone() for _ in cases], cases))


@pytest.mark.parametrize("index", [300, -1, 2**40, -(2**63)])
def test_a_bad_index_is_the_same_error_as_on_the_cpu(index):
    bad = CASES[0] | {"ids": CASES[0]["ids"].copy()}
    bad["ids"][1, 2] = index
    with pytest.raises(oarlock.Error) as on_cpu:
        predict(oarlock.create_predictor(oarlock.Config(str(MODEL))), bad)
    predictor = load()
    for _ in range(3):
        with pytest.raises(oarlock.Error) as raised:
            predict(predictor, bad)
        assert str(raised.value) == str(on_cpu.value)
        check(predictor)


def test_what_the_kernels_lack_runs_on_the_cpu():
    case = next(stored("linalg", name) for name in read_table("linalg") if name.startswith("cholesky"))
    config = on_gpu(oarlock.Config())
    config.set_model_buffer(case.program, len(case.program), case.params, len(case.params))
    config.enable_profile()
    with profiled_steps() as steps:
        case.check(oarlock.create_predictor(config))
    assert any(step.startswith("cholesky") for step, _ in steps)


def test_inputs_may_stay_on_the_gpu():
    predictor = load()
    arrays = {name: DeviceArray(CASES[0][name]) for name in ("picture", "ids")}
    for name, array in arrays.items():
        predictor.get_input_handle(name).share_external_data(array)
    flipped = {name: array[::-1] for name, array in CASES[0].items()}
    for case in [CASES[0], flipped] * 2:
        for name, array in arrays.items():
            array.write(case[name])
        compare(run_on_handles(predictor), case)
    with pytest.raises(oarlock.Error, match="read it there"):
        predictor.get_input_handle("picture").copy_to_cpu()
    for name in arrays:
        predictor.get_input_handle(name).copy_from_cpu(CASES[1][name])
    compare(run_on_handles(predictor), CASES[1])


def test_inputs_on_the_gpu_reach_the_hosts_operators():
    """These cases have inputs too large to be fetched in any case."""
    checked = 0
    for table in mixed_support.TABLES:
        for name in read_table(table):
            case = stored(table, name)
            if case.error or not any(array.size > 256 for array, _ in case.inputs.values()):
                continue
            print(name)
            predictor = load_stored(case)
            expected = [array for array, _ in case.run(predictor)]
            for input_name in predictor.get_input_names():
                if (array := case.inputs[input_name].array).size and array.dtype != np.uint16:
                    predictor.get_input_handle(input_name).share_external_data(DeviceArray(array))
            if case.tolerance is not None:
                np.testing.assert_equal(run_on_handles(predictor), expected)
                checked += 1
    assert checked > 10


def test_an_output_may_be_left_on_the_gpu():
    predictor, room = load(), DeviceArray(np.zeros_like(CASES[0]["shares"]))
    for name in ("picture", "ids"):
        predictor.get_input_handle(name).copy_from_cpu(CASES[0][name])
    predictor.get_output_handle(predictor.get_output_names()[1]).share_external_data(room)
    features, shares = run_on_handles(predictor)
    compare([features, shares], CASES[0])
    np.testing.assert_equal(room.read(), shares)
    predictor.get_output_handle(predictor.get_output_names()[1]).share_external_data(DeviceArray(shares[:1]))
    with pytest.raises(oarlock.Error, match="does not fit"):
        predictor.run()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": (RECORDED["x"].ctypes.data, False)}, "not in the memory"),
        ({"data": (0, False)}, "not in the memory"),
        ({"shape": (1 << 40, 3)}, "not in the memory"),
        ({"strides": (4, 8)}, "C-contiguous"),
        ({"typestr": ">f4"}, "cannot be shared"),
    ],
)
def test_refuses_memory_that_is_not_the_gpus(change, message):
    array = DeviceArray(RECORDED["x"])
    array.__cuda_array_interface__ |= change
    with pytest.raises(oarlock.Error, match=message):
        load().get_input_handle("picture").share_external_data(array)


def test_a_model_on_the_cpu_refuses_the_gpus_memory():
    predictor = oarlock.create_predictor(oarlock.Config(str(DENSE)))
    with pytest.raises(oarlock.Error, match="does not run on the CUDA backend"):
        predictor.get_input_handle("x").share_external_data(DeviceArray(RECORDED["x"]))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error_and_new_models_run_on_its_cpu(capfd):
    config = on_gpu(oarlock.Config(str(MODEL)))
    predictor = oarlock.create_predictor(config)
    check(predictor)
    child = os.fork()
    if child == 0:
        try:
            for inherited, case in [
                (predictor, CASES[0]),
                (predictor, CASES[1]),
                (predictor.clone(), CASES[0]),
            ]:
                with pytest.raises(oarlock.Error, match="forked"):
                    predict(inherited, case)
            del predictor, inherited
            check(oarlock.create_predictor(config))
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert "runs on the CPU" in capfd.readouterr().err
    check(predictor)


def test_without_tensorrt_one_line_says_so_and_cuda_serves(capfd):
    config = on_gpu(oarlock.Config(str(MODEL)))
    config.enable_tensorrt_engine()
    assert not config.tensorrt_engine_enabled()
    assert config.summary().index("tensorrt_workspace_size") > config.summary().index("Only remembered")
    check(oarlock.create_predictor(config))
    (line,) = capfd.readouterr().err.splitlines()
    assert "TensorRT cannot be used" in line and "CUDA backend" in line
    assert "cuda attention" in steps_of(tune=lambda config: config.enable_tensorrt_engine())
