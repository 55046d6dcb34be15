"""What the tests of ONNX and TensorRT share: the model of tests/fixtures/mixed, with Paddle's answers."""

import numpy as np
import pytest
from api_support import ROOT
from numpy.testing import assert_allclose
from operator_support import all_cases, read_table, stored

import oarlock

MODEL = ROOT / "tests" / "fixtures" / "mixed" / "model"
TABLES = sorted({table for table, _ in all_cases()})
HALF_TOLERANCE = 8 * 2**-11  # A few roundings to float16.

with np.load(MODEL.with_name("values.npz")) as _saved:
    CASES = [
        {name: _saved[f"{name}{case}"] for name in ("picture", "ids", "pixels", "shares")} for case in (0, 1)
    ]


def predict(predictor, case):
    for name in ("picture", "ids"):
        predictor.get_input_handle(name).copy_from_cpu(case[name])
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def check(predictor, case=CASES[0], tolerance=1e-5):
    assert_allclose(predict(predictor, case), case["shares"], tolerance)


def load_on_gpu(case):
    """Every group is handed over, however small."""
    config = oarlock.Config()
    config.set_model_buffer(case.program, len(case.program), case.params, len(case.params))
    config.enable_use_gpu(0)
    config.enable_tensorrt_engine(min_subgraph_size=0)
    return oarlock.create_predictor(config)


def check_stored_cases(table):
    for name in read_table(table):
        case = stored(table, name)
        print(name)
        if case.error is None:
            case.check(load_on_gpu(case))
        else:
            with pytest.raises(oarlock.Error, match=case.error):
                case.run(load_on_gpu(case))
