"""The shape, indexing and linear algebra operators on inputs other than the stored ones, mostly bad."""

import numpy as np
import pytest
from operator_support import stored

HUGE = 2**31 - 1


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


@pytest.mark.parametrize("dialect", ["legacy", "pir"])
@pytest.mark.parametrize(
    ("name", "pattern", "inputs"),
    [
        ("reshape_by_tensor", r"cannot become \[5,-1\]", {"Shape": [5, -1]}),
        ("reshape_by_tensor", "cannot become", {"Shape": [-1, -1]}),
        ("reshape_by_tensor", "cannot become", {"Shape": [-3, -4]}),
        ("expand_by_tensor", "does not broadcast", {"Shape": [3, 3]}),
        ("expand_by_tensor", "does not broadcast", {"Shape": [-2, 2]}),
        ("tile_by_tensor", "must not be negative", {"RepeatTimes": [1, -1, 1]}),
        ("tile_by_tensor", "multiply to more than", {"RepeatTimes": [HUGE] * 3}),
        ("repeat_by_tensor", "-1 times", {"RepeatsTensor": [1, -1, 1]}),
        ("repeat_by_tensor", "2 counts", {"RepeatsTensor": [1, 1]}),
        ("concat_by_tensor", "cannot be joined", {"AxisTensor": [0]}),
        ("concat_by_tensor", "axis 2", {"AxisTensor": [2]}),
        ("split_sections", "do not lie within", {"X": ones(2, 2)}),
        ("unstack", "3 outputs", {"X": ones(2, 2)}),
        ("multiplex", "index 2", {"Ids": [[0], [2], [0]]}),
        ("slice_by_tensors", "does not select one", {"StartsTensor": [3], "EndsTensor": [4]}),
        ("slice_by_tensors", "one entry for each", {"StartsTensor": [0, 0]}),
        ("pad3d_reflect", "too short", {"X": ones(1, 1, 2, 2, 2)}),
        ("pad3d_circular", "is empty", {"X": ones(1, 1, 2, 0, 2)}),
        ("fill_by_tensors", r"\[-2,1\]", {"ShapeTensor": [-2, 1]}),
        ("range_of_integers", "must not be 0", {"Step": [0]}),
        ("range_of_floats", "does not lead", {"Step": [0]}),
        ("range_of_floats", "does not lead", {"End": [np.nan]}),
        ("linspace", "num = -1", {"Num": [-1]}),
        ("one_hot", "index 3", {"X": [[0, 3]]}),
        ("gather", "index 3", {"Index": [[3]]}),
        ("gather_nd", "index 3", {"Index": [[0, 3]]}),
        ("gather_nd", "fewer than 4 axes", {"Index": [[0, 0, 0, 0]]}),
        ("index_select", "index -4", {"Index": [-4]}),
        ("index_sample", "index -1", {"Index": [[0], [-1]]}),
        ("take_along_axis", "index 3", {"Index": [[3, 0]]}),
        ("scatter-1", "index 3", {"Ids": [0, 1, 3]}),
        ("scatter_nd_add", "does not broadcast", {"Updates": ones(3, 2)}),
        ("index_add", "index 3", {"Index": [0, 3]}),
        ("index_put_mask", "does not fit", {"indices0": [True] * 3}),
        ("shard_index", "index 7", {"X": [[7]]}),
    ],
)
def test_shape_operator_refuses(name, pattern, inputs, dialect):
    stored("shapes", f"{name}.{dialect}").refuses(pattern, **inputs)


@pytest.mark.parametrize("dialect", ["legacy", "pir"])
@pytest.mark.parametrize(
    ("name", "pattern", "inputs"),
    [
        ("matmul_v2", "has 2 columns", {"X": ones(2, 2)}),
        ("inverse", "matrix 0 .* singular", {"Input": ones(2, 2)}),
        ("inverse", "must be square", {"Input": ones(2, 3)}),
        ("solve", "differ in rows", {"Y": ones(4)}),
        ("cholesky-1", "not positive definite", {"X": -ones(2, 2)}),
        ("lu_unpack", "pivot 5", {"Pivots": [1, 5, 3]}),
        ("lu_unpack", "more than the 4 rows", {"Pivots": [1] * 5}),
        ("singular_values", "is it finite", {"X": ones(2, 2) * np.inf}),
        ("frame-1", "cannot be cut", {"X": ones(2)}),
    ],
)
def test_matrix_operator_refuses(name, pattern, inputs, dialect):
    stored("linalg", f"{name}.{dialect}").refuses(pattern, **inputs)


@pytest.mark.parametrize("side", [20, 70])
def test_singular_values_of_large_matrices(side):
    """Past 16 columns Eigen changes its method."""
    x = np.random.default_rng(0).normal(size=(side + 5, side)).astype("float32")
    (values,) = stored("linalg", "singular_values.pir").run(X=x)
    np.testing.assert_allclose(values.array, np.linalg.svd(x.astype("float64"))[1], rtol=1e-6)
