"""`oarlock export`, with ONNX Runtime as the reader."""

import subprocess

import numpy as np
import onnx
import pytest
from api_support import BUILD, DENSE, FIXTURES, RECORDED, ROOT, run
from mixed_support import CASES, MODEL
from numpy.testing import assert_allclose, assert_array_equal
from operator_support import read_table, stored
from tensorrt_stand_in import NO_KERNEL, onnx_feed, onnx_session


@pytest.fixture
def export(tmp_path):
    return lambda model, *flags, status=0: run(
        BUILD / "oarlock", "export", model, tmp_path / "out.onnx", *flags, status=status
    )


def open_checked(path):
    onnx.checker.check_model(path, full_check=True)
    return onnx_session(path)


def test_keeps_the_names_and_order_of_inputs_and_outputs(export, tmp_path):
    export(DENSE)
    session = open_checked(tmp_path / "out.onnx")
    batch = session.get_inputs()[0].shape[0]
    assert isinstance(batch, str)
    assert [(each.name, each.shape) for each in session.get_inputs()] == [
        ("y", [batch, 2]),
        ("x", [batch, 3]),
    ]
    total, best = session.run(None, {"x": RECORDED["x"], "y": RECORDED["y"]})
    assert_array_equal(total, RECORDED["sum"], strict=True)
    assert_array_equal(best, RECORDED["best"].ravel())


def test_free_extents_stay_free_and_their_conditions_are_told(export, tmp_path):
    done = export(MODEL, "--fetch", "pixels")
    assert 'axis 2 of "picture" must be 3 to 4, 7 to 8, 11 to 12, ...' in done.stdout
    assert "axis 0" not in done.stdout
    session = open_checked(tmp_path / "out.onnx")
    for case in CASES:
        assert_allclose(session.run(["pixels"], {"picture": case["picture"]})[0], case["pixels"], 1e-5)


def test_convolutions_need_no_transposes(export, tmp_path):
    export(MODEL, "--fetch", "pixels")
    types = [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node]
    assert types.count("Conv") == 2
    assert types.count("Transpose") == 1  # The model's own.


def test_lod_levels_are_inputs_and_outputs(export, tmp_path):
    export(FIXTURES / "sequence", "--fetch", "scale_0.tmp_0")
    session = open_checked(tmp_path / "out.onnx")
    rows = np.arange(5, dtype="f4").reshape(5, 1)
    doubled, offsets = session.run(None, {"rows": rows, "rows.lod0": np.array([0, 3, 5])})
    assert_array_equal(doubled, 2 * rows)
    assert offsets.tolist() == [0, 3, 5]


@pytest.mark.parametrize(
    ("model", "message"),
    [(MODEL, 'cumprod -> "cumprod_0.tmp_0"'), (ROOT / "tests/fixtures/formats/running_sum", "a loop")],
)
def test_refuses_what_onnx_cannot_hold(export, tmp_path, model, message):
    assert message in export(model, status=1).stderr
    assert not list(tmp_path.iterdir())


def test_an_unwritable_file_is_an_error(tmp_path):
    done = run(BUILD / "oarlock", "export", DENSE, tmp_path / "missing" / "out.onnx", status=1)
    assert "out.onnx" in done.stderr and "No such file" in done.stderr


def test_writes_through_a_link(export, tmp_path):
    (tmp_path / "out.onnx").symlink_to("target.onnx")
    export(DENSE)
    onnx.checker.check_model(tmp_path / "target.onnx")


def export_case(case, folder):
    """Return whether ONNX can hold it."""
    (folder / "program").write_bytes(case.program)
    (folder / "params").write_bytes(case.params)
    command = [BUILD / "oarlock", "export", folder / "program", folder / "out.onnx"]
    command += ["--params", folder / "params"] if case.params else []
    for number, (name, (array, lod)) in enumerate(case.inputs.items()):
        np.save(folder / f"{number}.npy", array)
        command += [f"--input={name}={folder}/{number}.npy"]
        command += [f"--lod={name}={','.join(map(str, level))}" for level in lod]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 or (
        done.returncode == 1 and ("--fetch" in done.stderr or "ONNX" in done.stderr)
    )
    return done.returncode == 0


# tests/python/test_tensorrt.py runs every table through the writer. These have what only whole models use.
@pytest.mark.parametrize("table", ["sequences", "shapes"])
def test_stored_operator_cases(table, tmp_path):
    checked = 0
    for name in read_table(table):
        case = stored(table, name)
        if case.error or case.tolerance is None or not export_case(case, tmp_path):
            continue
        try:
            session = open_checked(tmp_path / "out.onnx")
            results = session.run(None, onnx_feed(session, case.inputs))
        except Exception as error:
            assert NO_KERNEL.search(str(error)), f"{name}: {error}"
            continue
        for actual, (expected, _) in zip(results[: len(case.outputs)], case.outputs, strict=True):
            assert_allclose(actual, expected, case.tolerance, case.tolerance / 10, err_msg=name, strict=True)
        checked += 1
    assert checked >= 20
