"""scripts/benchmark reports figures and faults. Nothing here depends on how long anything takes."""

import json
import sys

import numpy as np
import pytest
from api_support import DENSE, FIXTURES, ROOT, run, with_python_path


def benchmark(*arguments, status=0):
    environment = {**with_python_path(), "PYTHON": sys.executable}
    return run(ROOT / "scripts" / "benchmark", *arguments, "--seconds=0", status=status, env=environment)


def test_a_failing_peer_does_not_stop_the_others(tmp_path):
    saved = tmp_path / "figures.json"
    done = benchmark(DENSE, "--input=x=4,3", "--peers=onnxruntime", "--paddle2onnx=", "--json", saved)
    assert "y [1, 2], x [4, 3]" in done.stdout
    results = json.loads(saved.read_text())[str(DENSE)]
    assert all(0 < results["oarlock"][key] < np.inf for key in ("latency_ms", "startup_ms", "peak_mb"))
    assert list(results["onnxruntime"]) == ["error"]


def test_a_failure_of_oarlock_is_the_exit_status():
    assert "failed: matmul" in benchmark(DENSE, "--input=x=1,7", "--peers", status=1).stdout


@pytest.mark.parametrize(
    ("model", "message"), [("absent", "not a program"), (FIXTURES / "identity", "add --input")]
)
def test_a_model_that_cannot_be_prepared_is_one_line(model, message):
    [line] = benchmark(model, "--peers", status=1).stderr.splitlines()
    assert message in line
