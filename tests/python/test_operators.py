"""Every stored operator case gives Paddle's answer: optimised, plain and on the reference interpreter."""

import pytest
from operator_support import MODES, all_cases, stored

import oarlock


@pytest.mark.parametrize(("table", "name"), all_cases())
def test_operator(table, name):
    case = stored(table, name)
    for mode in MODES:
        if case.error is None:
            predictor = case.load(mode)
            case.check(predictor)
            case.check(predictor)  # The second run reuses the first one's plan and memory.
        else:
            with pytest.raises(oarlock.Error, match=case.error):
                case.run(case.load(mode))
