"""The mixed TensorRT engine, with ONNX Runtime standing in for the GPU."""

import gc
import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from api_support import BUILD, ROOT, run
from mixed_support import (
    CASES,
    HALF_TOLERANCE,
    MODEL,
    TABLES,
    check,
    check_stored_cases,
    load_on_gpu,
    predict,
)
from numpy.testing import assert_allclose
from operator_support import read_table, stored
from tensorrt_stand_in import StandIn, install

import oarlock

RANGES = (
    {"picture": [1, 3, 1, 5], "ids": [1]},
    {"picture": [4, 3, 18, 30], "ids": [4]},
    {"picture": [2, 3, 8, 12], "ids": [2]},
)

RANGE_FILE = """shape_range_info {
  name: "picture"
  min_shape: 1
  min_shape: 3
  min_shape: 8
  min_shape: 4
  max_shape: 2
  max_shape: 3
  max_shape: 15
  max_shape: 12
  opt_shape: 2
  opt_shape: 3
  opt_shape: 8
  opt_shape: 12
}
"""


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    yield install(StandIn(), tmp_path / "cache", monkeypatch.setenv)
    gc.collect()


def configure(model=MODEL, *, ranges=None, **engine):
    config = oarlock.Config(str(model))
    config.enable_use_gpu(256)
    config.enable_tensorrt_engine(**engine)
    if ranges:
        config.set_trt_dynamic_shape_info(*ranges)
    return config


def load(model=MODEL, **settings):
    return oarlock.create_predictor(configure(model, **settings))


def case_of(batch, height, width):
    """A case of another shape, with the answer of the CPU alone."""
    picture = np.random.default_rng(width).normal(size=(batch, 3, height, width)).astype("f4")
    case = {"picture": picture, "ids": np.arange(batch)}
    return case | {"shares": predict(oarlock.create_predictor(oarlock.Config(str(MODEL))), case)}


def picture_ranges(gpu):
    return [plan.ranges["input0"] for plan in gpu.built if "Conv" in plan.operators()]


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize("table", TABLES)
def test_stored_operator_cases(gpu, table):
    check_stored_cases(table)
    assert gpu.runs > 0 and not gpu.failures


def test_layers_hold_at_other_shapes_than_they_were_compiled_for(gpu):
    random, compared = np.random.default_rng(0), 0
    for name in read_table("layers"):
        case = stored("layers", name)
        pictures = [(key, x) for key, (x, _) in case.inputs.items() if x.ndim >= 3 and x.dtype == "f4"]
        if case.error or case.tolerance is None or not pictures:
            continue
        (key, x), cpu, mixed = pictures[0], case.load(), load_on_gpu(case)
        for more in (0, 1, 2, 7):
            shape = [extent + more * (axis >= 2) for axis, extent in enumerate(x.shape)]
            grown = {key: random.normal(size=shape).astype("f4")}
            try:
                expected = case.run(cpu, **grown)
            except oarlock.Error:
                continue
            for actual, wanted in zip(case.run(mixed, **grown), expected, strict=True):
                assert_allclose(
                    actual.array, wanted.array, 1e-4, 1e-5, err_msg=f"{name} {shape}", strict=True
                )
            compared += 1
        assert not gpu.failures, name
    assert compared > 100


def test_groups_run_on_the_gpu_and_the_rest_natively(gpu, capfd):
    config = configure(workspace_size=1 << 20)
    config.set_tensorrt_optimization_level(2)
    assert config.use_gpu() and config.tensorrt_engine_enabled()
    assert config.summary().index("tensorrt_workspace_size") < config.summary().index("Only remembered")
    predictor = oarlock.create_predictor(config)
    for case in CASES:
        check(predictor, case)
    assert gpu.runs == 4
    assert (gpu.built[0].workspace_bytes, gpu.built[0].optimization_level) == (1 << 20, 2)
    assert capfd.readouterr().err == ""
    del predictor
    assert not gpu.engines and not gpu.contexts


def test_without_cuda_the_gpu_means_tensorrt_but_tensorrt_alone_means_the_cpu(gpu, capfd):
    config = oarlock.Config(str(MODEL))
    config.enable_tensorrt_engine()
    check(oarlock.create_predictor(config))
    assert gpu.runs == 0 and "EnableUseGpu" in capfd.readouterr().err
    config = oarlock.Config(str(MODEL))
    config.enable_use_gpu(256)
    check(oarlock.create_predictor(config))
    assert gpu.runs == 2


def test_inner_ranges_follow_from_those_of_the_inputs(gpu):
    predictor = load(ranges=RANGES)
    first, second = gpu.built  # Before any run.
    # Each end has moved to a size nearby that the model takes.
    assert first.ranges["input0"] == ([1, 3, 3, 7], [2, 3, 8, 12], [4, 3, 19, 31])
    assert second.ranges["input0"] == ([1 * 2 * 4, 4], [2 * 4 * 6, 4], [4 * 10 * 16, 4])
    assert second.ranges["extents"] == ([2, 4], [4, 6], [10, 16])
    for shape in [(1, 3, 7), (4, 16, 28), (3, 11, 8)]:
        check(predictor, case_of(*shape))
    assert (len(gpu.built), gpu.runs) == (2, 6)


def test_a_shape_outside_the_given_ranges_runs_natively(gpu, capfd):
    predictor = load(ranges=RANGES)
    for width in (36, 64):
        check(predictor, case_of(1, 8, width))
    assert (len(gpu.built), gpu.runs) == (2, 0)
    assert capfd.readouterr().err.count("outside the ranges") == 2  # Once for each group.
    check(predictor)
    assert gpu.runs == 2


def test_without_ranges_few_engines_serve_many_shapes(gpu):
    predictor = load()
    widths = [12, 16, 8, 4, 20, 32, 28, 12]
    for width in widths:
        check(predictor, case_of(1, 8, width))
    assert [(least[3], greatest[3]) for least, _, greatest in picture_ranges(gpu)] == [
        (12, 12),
        (3, 16),
        (3, 32),
    ]
    assert all(least[:3] == greatest[:3] == [1, 3, 8] for least, _, greatest in picture_ranges(gpu))
    assert gpu.runs == 2 * len(widths) and len(gpu.engines) == 2


def test_max_batch_size_is_the_range_of_the_first_axis(gpu):
    predictor = load(max_batch_size=3)
    for batch in (2, 1, 3):
        check(predictor, case_of(batch, 4, 4))
    assert picture_ranges(gpu) == [([1, 3, 4, 4], [3, 3, 4, 4], [3, 3, 4, 4])]


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ((RANGES[0], RANGES[2], RANGES[1]), "must not fall"),
        ((RANGES[0], RANGES[1], {"ids": [2]}), '"picture" must be in all three'),
        (({"ids": [-1]}, {"ids": [4]}, {"ids": [2]}), "negative"),
    ],
)
def test_refuses_impossible_ranges(gpu, ranges, message):
    with pytest.raises(oarlock.Error, match=message):
        load(ranges=ranges)


@pytest.mark.parametrize(("name", "gone"), [("softmax", "Softmax"), ("sigmoid_0.tmp_0", "Sigmoid")])
def test_an_operator_is_disabled_by_its_type_or_its_output(gpu, name, gone):
    config = configure(min_subgraph_size=0)
    config.exp_disable_tensorrt_ops([name])
    check(oarlock.create_predictor(config))
    operators = {each for plan in gpu.built for each in plan.operators()}
    assert operators & {"Softmax", "Sigmoid"} == {"Softmax", "Sigmoid"} - {gone}


@pytest.mark.parametrize(("size", "groups"), [(5, 1), (100, 0)])
def test_small_groups_stay_native(gpu, size, groups):
    check(load(min_subgraph_size=size))
    assert gpu.runs == groups


def test_half_precision_is_for_products_and_not_for_softmax(gpu):
    config = configure(precision_mode=oarlock.PrecisionType.Half)
    config.exp_disable_mixed_precision_ops({"conv2d_3.tmp_0"})
    check(oarlock.create_predictor(config), tolerance=HALF_TOLERANCE)
    typed = [
        each for plan in gpu.built for each in plan.operand_types if each[0] in ("Conv", "MatMul", "Softmax")
    ]
    assert typed == [("Conv", "float16"), ("Conv", "float32"), ("MatMul", "float16"), ("Softmax", "float32")]
    assert gpu.runs == 2


@pytest.mark.parametrize("index", [-1, 7])
def test_a_bad_index_is_the_same_error_as_on_the_cpu(gpu, index):
    predictor = load()
    with pytest.raises(oarlock.Error, match=f"lookup_table_v2 .* index {index} is out of range"):
        predict(predictor, CASES[0] | {"ids": np.array([0, index])})
    check(predictor)
    assert gpu.runs == 3 and not gpu.failures


def test_an_empty_batch_runs_natively(gpu):
    assert predict(load(), {"picture": np.zeros((0, 3, 4, 4), "f4"), "ids": np.arange(0)}).shape == (
        0,
        2,
        2,
        5,
    )
    assert not gpu.built


def refuse(*_):
    raise MemoryError("out of memory")


def test_a_group_that_fails_to_build_runs_natively(gpu, capfd):
    gpu.before_build = lambda _: gpu.failures or refuse()
    predictor = load()
    for case in CASES:
        check(predictor, case)
    assert gpu.runs == 2 and len(gpu.failures) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "runs on the CPU, since its engine was not built: out of memory" in line


def test_a_group_whose_engine_fails_runs_natively(gpu, capfd):
    predictor = load()
    check(predictor)
    gpu.before_run = refuse
    for _ in range(2):
        check(predictor)
    assert len(gpu.failures) == 2 and not gpu.engines
    assert capfd.readouterr().err.count("its engine failed: out of memory") == 2


def test_the_cpu_answers_while_engines_build(gpu, monkeypatch):
    monkeypatch.delenv("OARLOCK_TENSORRT_WAIT")
    may_build = threading.Event()
    gpu.before_build = lambda _: may_build.wait()
    predictor = load(ranges=RANGES)
    check(predictor)
    assert gpu.runs == 0
    may_build.set()

    def both_groups_run():
        before = gpu.runs
        check(predictor)
        return gpu.runs == before + 2

    wait_until(both_groups_run)
    assert len(gpu.built) == 2


def test_destroying_the_predictor_cancels_its_builds(gpu, monkeypatch, capfd):
    monkeypatch.delenv("OARLOCK_TENSORRT_WAIT")
    begun = threading.Event()
    gpu.before_build = lambda is_cancelled: (begun.set(), wait_until(is_cancelled), refuse())
    predictor = load(ranges=RANGES)
    begun.wait()
    del predictor
    wait_until(lambda: gpu.failures)
    assert not gpu.built and capfd.readouterr().err == ""


def test_a_build_gives_way_to_one_for_wider_ranges(gpu, monkeypatch, capfd):
    monkeypatch.delenv("OARLOCK_TENSORRT_WAIT")
    begun = threading.Event()

    def hold_the_first(is_cancelled):
        if not begun.is_set():
            begun.set()
            wait_until(is_cancelled)
            refuse()

    gpu.before_build = hold_the_first
    predictor = load(min_subgraph_size=5)
    check(predictor, case_of(1, 8, 12))
    begun.wait()
    wider = case_of(1, 8, 16)
    wait_until(lambda: check(predictor, wider) or gpu.runs)
    assert [greatest for _, _, greatest in picture_ranges(gpu)] == [[1, 3, 8, 16]]
    assert capfd.readouterr().err == ""


def test_clones_share_engines_and_have_their_own_contexts(gpu):
    first = load(ranges=RANGES)
    predictors = [first, first.clone(), first.clone()]
    cases = [case_of(1, 4, width) for width in (8, 12, 16)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda predictor, case: [check(predictor, case) for _ in range(10)], predictors, cases))
    assert (len(gpu.engines), len(gpu.contexts), gpu.runs) == (2, 6, 60)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_natively(gpu, capfd):
    predictor = load()
    check(predictor)
    child = os.fork()
    if child == 0:
        try:
            check(predictor)
            check(load())
            os._exit(0 if gpu.runs == 2 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert "forked" in capfd.readouterr().err


def test_a_second_start_loads_from_the_cache(gpu, tmp_path):
    for _ in range(2):
        check(load())
    assert (len(gpu.built), gpu.loads, gpu.runs) == (2, 4, 4)
    assert [file.suffix for file in (tmp_path / "cache" / "oarlock").iterdir()] == [".plan"] * 2


def test_the_cache_tells_weights_ranges_precision_and_gpus_apart(gpu, tmp_path):
    def builds(model=MODEL, **settings):
        before = len(gpu.built)
        predict(load(model, **settings), CASES[0])
        return len(gpu.built) - before

    retrained = shutil.copytree(MODEL.parent, tmp_path / "retrained") / MODEL.name
    assert (builds(), builds(retrained)) == (2, 0)
    weights = bytearray(retrained.with_suffix(".pdiparams").read_bytes())
    weights[-4] ^= 1
    retrained.with_suffix(".pdiparams").write_bytes(weights)
    assert builds(retrained) == 1  # The other group has not changed.
    assert builds(ranges=RANGES) == builds(precision_mode=oarlock.PrecisionType.Half) == 2
    gpu.identity = "another card"
    assert builds() == 2


@pytest.mark.parametrize("damage", [lambda plan: plan[:-40], lambda plan: b"", lambda plan: b"\0" + plan[1:]])
def test_a_damaged_plan_is_built_again(gpu, tmp_path, damage):
    check(load())
    file = next((tmp_path / "cache" / "oarlock").iterdir())
    file.write_bytes(damage(file.read_bytes()))
    for _ in range(2):
        check(load())
    assert len(gpu.built) == 3 and not gpu.failures


def test_the_cache_drops_only_its_own_oldest_plans(gpu, tmp_path):
    folder = tmp_path / "cache" / "oarlock"
    folder.mkdir(parents=True)
    for age, name in enumerate(["oarlock_tensorrt_old.plan", "oarlock_tensorrt_older.plan", "notes"]):
        (folder / name).touch()
        os.truncate(folder / name, 3 << 30)  # Sparse.
        os.utime(folder / name, (1000 - age, 1000 - age))
    check(load())
    left = {file.name for file in folder.iterdir()}
    assert len(left) == 4 and {"oarlock_tensorrt_old.plan", "notes"} < left


def test_where_the_cache_is(gpu, tmp_path, capfd):
    model = shutil.copytree(MODEL.parent, tmp_path / "model") / MODEL.name
    config = configure(model, use_static=True)
    check(oarlock.create_predictor(config))
    config.set_optim_cache_dir(str(tmp_path / "chosen"))
    check(oarlock.create_predictor(config))
    folders = sorted(str(file.parent.relative_to(tmp_path)) for file in tmp_path.rglob("*.plan"))
    assert folders == ["chosen"] * 2 + ["model/_opt_cache"] * 2
    config.set_optim_cache_dir(str(model.with_suffix(".pdmodel")))
    check(oarlock.create_predictor(config))
    assert gpu.runs == 6 and "is not cached" in capfd.readouterr().err


def test_collects_shape_ranges_without_a_gpu(tmp_path):
    config = oarlock.Config(str(MODEL))
    config.collect_shape_range_info(str(tmp_path / "ranges.pbtxt"))
    predictor = oarlock.create_predictor(config)
    clone = predictor.clone()
    for each, case in [(predictor, CASES[0]), (clone, CASES[1]), (clone, CASES[0])]:
        check(each, case)
    del predictor, clone, each
    ids = 'shape_range_info {\n  name: "ids"\n  min_shape: 1\n  max_shape: 2\n  opt_shape: 2\n}\n'
    assert (tmp_path / "ranges.pbtxt").read_text() == ids + RANGE_FILE


def load_tuned(path, text, allow_build_at_runtime=False):
    if text is not None:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    config = configure()
    config.enable_tuned_tensorrt_dynamic_shape(str(path), allow_build_at_runtime)
    return oarlock.create_predictor(config)


@pytest.mark.parametrize(
    "text",
    [
        RANGE_FILE,
        "\ufeff# Saved on Windows.\r\n" + RANGE_FILE.replace("\n", "\r\n"),
        RANGE_FILE.replace("picture", "inner.tmp_0") + RANGE_FILE + RANGE_FILE.replace("15", "99"),
        r"shape_range_info: {name: 'p\151cture', min_shape: [1, 3, 8, 4];"
        "max_shape: [2,3,15,12] opt_shape: [2,3,8,12]}",
    ],
    ids=["plain", "windows", "further-blocks", "typed"],
)
def test_reads_shape_range_files(gpu, tmp_path, text):
    check(load_tuned(tmp_path / "ranges", text))
    assert picture_ranges(gpu) == [([1, 3, 8, 4], [2, 3, 8, 12], [2, 3, 15, 12])]


@pytest.mark.parametrize("allowed", [False, True])
def test_tuned_ranges_widen_only_if_that_is_allowed(gpu, tmp_path, allowed):
    check(load_tuned(tmp_path / "ranges", RANGE_FILE, allowed), case_of(1, 8, 20))
    assert gpu.runs == (2 if allowed else 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "ranges.* cannot be opened"),
        (RANGE_FILE[:-2], "line 15: a field"),
        (RANGE_FILE.replace("15", "1.5"), "line 9: a field"),
        (RANGE_FILE.replace("15", "9" * 30), "line 9: a whole number"),
        (RANGE_FILE.replace('picture"', "picture"), "line 2: a name has no closing quote"),
        (RANGE_FILE.replace("  opt_shape: 12\n", ""), "equally long"),
        (RANGE_FILE.encode("utf-16"), "line 1: .* UTF-8"),
    ],
    ids=range(7),
)
def test_refuses_bad_shape_range_files(gpu, tmp_path, text, message):
    with pytest.raises(oarlock.Error, match=message):
        load_tuned(tmp_path / "ranges", text)


@pytest.mark.parametrize(
    ("library", "device", "reason"),
    [
        ("/missing/library.so", 0, "cannot open"),
        ("libm.so.6", 0, "is not the TensorRT"),
        (None, 5, "ordinal"),
    ],
)
def test_without_tensorrt_one_line_says_why(gpu, monkeypatch, capfd, library, device, reason):
    if library:
        monkeypatch.setenv("OARLOCK_TENSORRT_LIBRARY", library)
    config = oarlock.Config(str(MODEL))
    config.enable_use_gpu(256, device)
    config.enable_tensorrt_engine()
    check(oarlock.create_predictor(config))
    assert not config.use_gpu() and not config.tensorrt_engine_enabled()
    (line,) = capfd.readouterr().err.splitlines()
    assert reason in line and "running on the CPU" in line


def inspect(model, *flags):
    return run(BUILD / "oarlock", "inspect", "--engine", "tensorrt", model, *flags).stdout


def test_inspect_shows_what_goes_where_and_why():
    assert 'ONNX has only the sum:\n  cumprod -> "cumprod_0.tmp_0"\n' in inspect(MODEL)
    report = json.loads(inspect(MODEL, "--json", "--disable", "softmax", "--min-subgraph-size", "4"))
    assert [part["engine"] for part in report["parts"]] == ["tensorrt", "cpu"]
    reasons = {name.split()[0]: each["reason"] for each in report["on_cpu"] for name in each["operators"]}
    assert "disabled" in reasons["softmax"] and "min_subgraph_size=4" in reasons["matmul_v2"]
    flops = [part["flops"] for part in report["parts"]]
    assert report["tensorrt_share"] == pytest.approx(flops[0] / sum(flops))
    assert "since it is control flow:\n  while" in inspect(ROOT / "tests/fixtures/formats/running_sum")
