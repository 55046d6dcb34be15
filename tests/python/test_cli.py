"""The `oarlock` command."""

import io

import numpy as np
import pytest
from api_support import BUILD, DENSE, FIXTURES, RECORDED, run
from cli_support import contents, on_a_full_disk
from numpy.testing import assert_array_equal

import oarlock

X = RECORDED["x"]


@pytest.fixture
def command(tmp_path):
    """Run `oarlock run` in a folder that has x.npy and y.npy."""
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", RECORDED["y"])
    return lambda *arguments, status=0: run(BUILD / "oarlock", "run", *arguments, status=status, cwd=tmp_path)


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    "x", [X, np.asfortranarray(X), X.astype(">f4")], ids=["plain", "fortran", "big-endian"]
)
def test_summarises_and_saves_the_outputs(command, tmp_path, x):
    np.save(tmp_path / "x.npy", x)
    done = command("--input", "x=x.npy", DENSE, "--input", "y=y.npy", "--output", "new/folder")
    assert "float32[2,2]  min 0  max 8  mean 3.875\n   5.5 8 2 0\n" in done.stdout
    assert_array_equal(np.load(tmp_path / "new/folder/0.npy"), RECORDED["sum"], strict=True)
    assert np.load(tmp_path / "new/folder/1.npy").dtype == np.int64


@pytest.mark.parametrize("shape", [(2, 3, 4), (0, 2), ()])
def test_every_type_is_read_and_written(command, tmp_path, shape):
    arrays, flags = [], []
    for name in oarlock.load(FIXTURES / "identity").input_names:
        dtype = oarlock.numpy_dtype(oarlock.DataType[name.upper()])
        arrays.append(np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype))
        np.save(tmp_path / name, arrays[-1].astype(dtype.newbyteorder(), order="F"))
        flags += ["-i", f"{name}.npy"]
    command(FIXTURES / "identity", *flags, "-o", ".")
    for index, array in enumerate(arrays):
        assert_array_equal(np.load(tmp_path / f"{index}.npy"), array, strict=True)


def test_a_failed_write_leaves_the_old_outputs(command, tmp_path):
    command(DENSE, "y.npy", "x.npy", "-o", "out")
    before = contents(tmp_path / "out")
    np.save(tmp_path / "x.npy", np.ones((500, 3), np.float32))
    error = on_a_full_disk("run", DENSE, "x=x.npy", "--fetch", "hidden", "-o", "out", cwd=tmp_path)
    assert "0.npy: it cannot be written" in error
    assert contents(tmp_path / "out") == before


def test_takes_and_prints_sequences(command, tmp_path):
    np.save(tmp_path / "rows.npy", np.ones((5, 1), np.float32))
    done = command(FIXTURES / "sequence", "-i", "rows.npy", "--lod", "rows=0,3,5")
    assert "LoD [[0,3,5]]" in done.stdout
    assert done.stdout.endswith("   3 2\n")


def test_fetches_any_variable(command):
    assert command(DENSE, "-i", "x=x.npy", "--fetch", "hidden").stdout.startswith("0: hidden  float32[2,2]")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], '"y" (float32[-1,2]), "x" (float32[-1,3])'),
        (["-i", "z=x.npy"], 'no input "z"'),
        (["-i", "x=absent.npy"], "absent.npy: it cannot be opened"),
        (["-i", "y.npy", "-i", "y=y.npy"], "given twice"),
        (["-i", "y.npy", "-i", "x.npy", "-i", "x.npy"], "one too many"),
        (["--lod", "x=0,one"], "not a list of whole numbers"),
        (["-i", "y.npy", "-i", "x.npy", "-o", "x.npy/folder"], "cannot be made"),
    ],
)
def test_explains_bad_arguments(command, arguments, message):
    assert message in command(DENSE, *arguments, status=1).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a .npy file"),
        (b"1.0, 2.0, 3.0\n", "not a .npy file"),
        (npy_bytes(X)[:40], "ends inside its header"),
        (npy_bytes(X)[:-1], "needs 24 bytes, but 23 are there"),
        (npy_bytes(X).replace(b"shape", b"shade"), "has no shape"),
        (npy_bytes(X).replace(b"(2, 3)", b"(-2,3)"), "negative"),
        (npy_bytes(np.array(["text"])), "<U4"),
    ],
    ids=range(7),
)
def test_explains_bad_files(command, tmp_path, content, message):
    (tmp_path / "bad.npy").write_bytes(content)
    error = command(DENSE, "-i", "x=bad.npy", status=1).stderr
    assert error.startswith("oarlock: bad.npy: ")
    assert message in error


def test_a_wrong_command_line_exits_with_2(command):
    assert "model is required" in command(status=2).stderr
