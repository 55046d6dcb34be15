"""The mixed engine on a real GPU. scripts/gpu-check runs this file; pytest does not collect it by itself."""

import pytest
from mixed_support import CASES, HALF_TOLERANCE, MODEL, TABLES, check, check_stored_cases

import oarlock


@pytest.fixture(autouse=True)
def runs_on_the_gpu(capfd, monkeypatch):
    config = oarlock.Config()
    config.enable_use_gpu(0)
    config.enable_tensorrt_engine()
    assert config.tensorrt_engine_enabled(), capfd.readouterr().err
    monkeypatch.setenv("OARLOCK_PROFILE", "1")
    yield
    log = capfd.readouterr().err
    assert not [line for line in log.splitlines() if "the TensorRT group" in line]
    assert any("tensorrt" in line.split() for line in log.splitlines()), "no profile has a step on TensorRT"


@pytest.mark.parametrize("table", TABLES)
def test_stored_operator_cases(table):
    check_stored_cases(table)


@pytest.mark.parametrize(("precision", "tolerance"), [("Float32", 1e-5), ("Half", HALF_TOLERANCE)])
def test_changing_shapes_clones_and_the_cache(precision, tolerance):
    config = oarlock.Config(str(MODEL))
    config.enable_use_gpu(0)
    config.enable_tensorrt_engine(precision_mode=getattr(oarlock.PrecisionType, precision))
    first = oarlock.create_predictor(config)
    for predictor in (first, first.clone(), oarlock.create_predictor(config)):
        for case in CASES:
            check(predictor, case, tolerance)
