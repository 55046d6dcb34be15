"""The programs that the readers rewrite still compute what they did."""

from pathlib import Path

import numpy as np
import pytest

import oarlock

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "formats"


@pytest.mark.parametrize("name", ["linear_separate", "linear_combined", "linear_2x", "linear_pir"])
def test_every_generation_gives_one_answer(name):
    result, difference = oarlock.load(FIXTURES / name)([[2, 3, 4]], [[1, 1, 1]])
    assert difference.tolist() == [[1, 2, 3]]
    assert result.tolist() == [[38, 45]]


@pytest.mark.parametrize(("name", "direction"), [("running_sum", 1), ("running_sum_reversed", -1)])
def test_recurrent(name, direction):
    model = oarlock.load(FIXTURES / name)
    for steps in (4, 1, 7):
        rows = np.arange(steps * 3, dtype="float32").reshape(steps, 1, 3)
        np.testing.assert_array_equal(model(rows, [[1, 1, 1]]), rows[::direction].cumsum(0)[::direction] + 1)


@pytest.mark.parametrize("name", ["array_loop_2x", "array_loop_pir"])
def test_a_loop_fills_an_outer_array(name):
    model = oarlock.load(FIXTURES / name)
    for count in (3, 0, 2):
        length, steps = model([1, 2, 3], [count])
        assert length.item() == steps.item() == count
