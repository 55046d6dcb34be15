"""Users' own operators, on a model whose operators Paddle's extension API built and ran."""

import importlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from api_support import BUILD, ROOT, run, with_python_path

import oarlock

EXAMPLE = ROOT / "examples" / "custom_operator"
SIFT = {"outputs": ["Values", "Positions"], "attributes": {"limit": float, "side": str, "base": int}}


@pytest.fixture(params=["legacy", "pir"])
def folder(request):
    return ROOT / "tests" / "fixtures" / "custom" / request.param


@pytest.fixture
def recorded(folder):
    return json.loads((folder / "values.txt").read_text())


@pytest.fixture(autouse=True)
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    module = importlib.import_module("custom_operator")
    module.register()
    return module


def assert_as_paddle(outputs, recorded):
    np.testing.assert_allclose(outputs[0], recorded["outputs"][0], rtol=1e-5)
    np.testing.assert_array_equal(outputs[1], recorded["outputs"][1])


def test_answers_are_paddles_and_shapes_follow_the_data(folder, recorded):
    model = oarlock.load(folder)
    assert_as_paddle(model(recorded["x"]), recorded)
    empty = model(np.zeros((4, 3), np.float32))
    assert [(output.shape, output.dtype) for output in empty] == [((0,), np.float32), ((0,), np.int64)]


@pytest.mark.parametrize(
    "command", [[sys.executable, EXAMPLE / "custom_operator.py"], [BUILD / "tests/cpp/api/custom_operator"]]
)
def test_the_examples_print_paddles_answers(command, folder, recorded):
    lines = run(*command, folder, env=with_python_path()).stdout.splitlines()
    assert_as_paddle([np.array(line.split(), float) for line in lines], recorded)


def test_a_model_is_refused_until_its_operators_are_registered(folder):
    message = run(BUILD / "oarlock", "run", folder, status=1).stderr
    assert "blend" in message and "sift" in message


def test_an_exception_fails_one_run(folder, recorded, example):
    faults = [KeyboardInterrupt(), ZeroDivisionError("no luck")]

    def sift(*inputs, **attributes):
        if faults:
            raise faults.pop()
        return example.sift(*inputs, **attributes)

    oarlock.register_operator("sift", sift, **SIFT)
    model = oarlock.load(folder)
    with pytest.raises(oarlock.Error, match=r"(?s)sift -> .*ZeroDivisionError: no luck"):
        model(recorded["x"])
    with pytest.raises(KeyboardInterrupt):
        model(recorded["x"])
    assert_as_paddle(model(recorded["x"]), recorded)


@pytest.mark.parametrize(
    ("result", "types", "message"),
    [
        (None, None, "must return an array for each"),
        (np.ones(2), None, "must return an array for each"),
        ((["a"], [1]), None, "must be a NumPy array of"),
        (([1.0], [1]), [((1,), "float32")], "gave 1 types"),
        (([1.0], [1]), [((2,), "float32"), ((1,), "int64")], r"Values has the shape \(1,\)"),
        (([1.0], [1.5]), [((1,), "float32"), ((1,), "int64")], "Cannot cast"),
    ],
)
def test_wrong_results_are_errors(folder, recorded, result, types, message):
    oarlock.register_operator("sift", lambda x, **_: result, types and (lambda x, **_: types), **SIFT)
    with pytest.raises(oarlock.Error, match=message):
        oarlock.load(folder)(recorded["x"])


def test_inputs_may_be_changed_and_kept(folder, recorded, example):
    kept = []

    def blend(terms, bias, weights, unset=7):
        total = example.blend(terms, bias, weights).astype(np.float32)
        terms[0].fill(unset)
        kept.append(terms[0])
        return total

    inputs = ["Terms@VECTOR", "Bias@OPTIONAL"]
    oarlock.register_operator("blend", blend, inputs=inputs, attributes={"weights": list, "unset": int})
    x = np.array(recorded["x"], np.float32)
    assert_as_paddle(oarlock.load(folder)(x), recorded)
    assert x.tolist() == recorded["x"]
    np.testing.assert_array_equal(kept, np.full((2, 2, 3), 7))


def test_a_loaded_model_keeps_its_definition(folder, recorded):
    model = oarlock.load(folder)
    oarlock.register_operator("sift", lambda x, **_: ([9.0], [0]), **SIFT)
    assert oarlock.load(folder)(recorded["x"])[0].tolist() == [3]
    assert_as_paddle(model(recorded["x"]), recorded)


def test_threads_register_load_and_run_at_once(folder, recorded, example):
    shared = oarlock.load(folder)

    def work(_):
        example.register()
        assert_as_paddle(oarlock.load(folder)(recorded["x"]), recorded)
        assert_as_paddle(shared(recorded["x"]), recorded)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(32)))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("", {}, "without a name"),
        ("odd", {"outputs": []}, "needs an output"),
        ("odd", {"inputs": ["X", "X@VECTOR"]}, "X is listed twice"),
        ("odd", {"inputs": "X"}, "lists of names"),
        ("odd", {"shape_rule": 3}, "must be callable"),
    ],
)
def test_bad_declarations_are_refused(name, options, message):
    with pytest.raises((oarlock.Error, TypeError), match=message):
        oarlock.register_operator(name, abs, **options)
