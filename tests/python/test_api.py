"""The Python package: the interface of paddle.inference, and `load`."""

import copy
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from api_support import DENSE, FIXTURES, RECORDED, ROOT, run, with_python_path
from numpy.testing import assert_array_equal

import oarlock

X, Y, SUM = RECORDED["x"], RECORDED["y"], RECORDED["sum"]


@pytest.fixture
def predictor():
    return oarlock.create_predictor(oarlock.Config(DENSE))


def first_output(predictor):
    return predictor.get_output_handle(predictor.get_output_names()[0])


def run_dense(predictor, x=X, y=Y):
    predictor.get_input_handle("x").copy_from_cpu(x)
    predictor.get_input_handle("y").copy_from_cpu(y)
    predictor.run()
    return first_output(predictor).copy_to_cpu()


def run_config(config):
    return run_dense(oarlock.create_predictor(config))


def test_describes_the_model_before_any_run(predictor):
    assert predictor.get_input_names() == ["y", "x"]
    assert predictor.get_input_tensor_shape()["x"] == [-1, 3]
    assert predictor.get_input_handle("x").type().name == "FLOAT32"
    assert first_output(predictor).shape() == [0]


@pytest.mark.parametrize("shape", [(2, 3), (0, 3), ()])
def test_every_type_passes_through(shape):
    predictor = oarlock.create_predictor(oarlock.Config(FIXTURES / "identity"))
    arrays = []
    for name in predictor.get_input_names():
        handle = predictor.get_input_handle(name)
        arrays.append(
            np.arange(1, np.prod(shape) + 1).reshape(shape).astype(oarlock.numpy_dtype(handle.type()))
        )
        handle.copy_from_cpu(arrays[-1])
    predictor.run()
    for name, array in zip(predictor.get_output_names(), arrays, strict=True):
        assert_array_equal(predictor.get_output_handle(name).copy_to_cpu(), array, strict=True)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        X.astype(">f4"),
        np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(X.shape),
    ],
    ids=["fortran", "strided", "reversed", "big-endian", "misaligned"],
)
def test_any_layout_is_read(predictor, x):
    assert_array_equal(run_dense(predictor, x), SUM)
    assert_array_equal(predictor.run([Y, x])[0], SUM)


def test_arrays_are_independent_of_the_predictor(predictor):
    first = run_dense(predictor)
    first_output(predictor).copy_to_cpu()[:] = 0
    assert_array_equal(first_output(predictor).copy_to_cpu(), SUM)
    run_dense(predictor, X * 2)
    predictor.try_shrink_memory()
    assert_array_equal(first, SUM)


def test_a_shared_array_is_read_by_each_run_and_kept_alive(predictor):
    x = np.zeros_like(X)
    predictor.get_input_handle("x").share_external_data(x)
    predictor.get_input_handle("y").share_external_data(Y.copy())
    x[:] = X
    del x
    predictor.run()
    assert_array_equal(first_output(predictor).copy_to_cpu(), SUM)
    with pytest.raises(ValueError, match="C-contiguous"):
        predictor.get_input_handle("x").share_external_data(X.T)


def test_mistakes_are_explained_and_the_next_run_works(predictor):
    with pytest.raises(TypeError, match="not list"):
        run_dense(predictor, X.tolist())
    with pytest.raises(TypeError, match="not uint32"):
        run_dense(predictor, np.zeros(3, np.uint32))
    with pytest.raises(ValueError, match="float64"):
        run_dense(predictor, X.astype(np.float64))
    with pytest.raises(RuntimeError, match='no output "hidden"'):
        predictor.get_output_handle("hidden")
    with pytest.raises(oarlock.Error, match="2 inputs"):
        predictor.run([Y])
    with pytest.raises(NotImplementedError, match="set_output_names"):
        predictor.register_output_hook(print)
    assert_array_equal(run_dense(predictor), SUM)


def test_a_message_may_quote_bytes_that_are_not_text():
    with pytest.raises(oarlock.Error, match=r"\\xff"):
        oarlock.load("\udcff")


def test_a_config_pickles_with_its_model():
    program, weights = (DENSE / "model.pdmodel").read_bytes(), (DENSE / "model.pdiparams").read_bytes()
    config = oarlock.Config()
    config.set_model_buffer(program, len(program), weights, len(weights))
    config.set_cpu_math_library_num_threads(2)
    config.delete_pass("fc_fuse_pass")
    config.set_mkldnn_op({"conv2d"})
    config.set_trt_dynamic_shape_info({"x": [1, 3]}, {"x": [8, 3]}, {"x": [4, 3]})
    assert copy.deepcopy(config).summary() == config.summary() != oarlock.Config().summary()
    assert_array_equal(run_config(pickle.loads(pickle.dumps(config))), SUM)
    with pytest.raises(ValueError, match="the buffers hold"):
        config.set_model_buffer(program, len(program) + 1, weights, len(weights))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_runs_models():
    config = oarlock.Config(DENSE)
    config.set_cpu_math_library_num_threads(2)
    run_config(config)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply(run_config, [config]), SUM)


def test_profiling_names_the_settings_that_change_nothing(capfd):
    config = oarlock.Config(DENSE)
    config.enable_memory_optim()
    config.disable_glog_info()
    run_config(config)
    assert capfd.readouterr() == ("", "")
    config.enable_profile()
    run_config(config)
    assert "change nothing here: memory_optim=true\n" in capfd.readouterr().err


def test_tensorrts_experimental_switches_are_only_remembered():
    config = oarlock.Config(DENSE)
    config.exp_specify_tensorrt_subgraph_precision(["a"], ["b"], ["c"])
    config.exp_disable_tensorrt_dynamic_shape_ops(True)
    words = " ".join(copy.copy(config).summary().partition("Only remembered")[2].split())
    assert "float16_groups [a] tensorrt_int8_groups [b] tensorrt_bfloat16_groups [c]" in words
    assert "forbid_dynamic_ops true" in words
    assert oarlock.Config.Half is oarlock.PrecisionType.Half


def test_threads_may_share_clone_and_pool_predictors(predictor):
    pool = oarlock.PredictorPool(oarlock.Config(DENSE), 4)

    def work(index):
        for _ in range(50):
            for each in (predictor, predictor.clone(), pool.retrieve(index)):
                assert_array_equal(run_dense(each), SUM)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


def test_a_loaded_model_takes_names_positions_and_lists():
    model = oarlock.load(DENSE)
    for total, best in (model(x=X, y=Y), model(Y, X), model(Y.tolist(), x=X.tolist())):
        assert_array_equal(total, SUM)
        assert_array_equal(best, RECORDED["best"].ravel())
    with pytest.raises(oarlock.Error, match='no input "z"'):
        model(z=X)
    with pytest.raises(oarlock.Error, match='"y" has no data'):
        model(x=X)
    with pytest.raises(oarlock.Error, match="both by position and by name"):
        model(Y, y=Y)
    with pytest.raises(oarlock.Error, match="3 inputs were given"):
        model(Y, X, [1])


@pytest.mark.parametrize(
    ("name", "value"), [("int64", 1.7), ("int64", np.nan), ("uint8", 300), ("bfloat16", 2.0), ("float32", 1j)]
)
def test_a_list_is_never_changed_to_fit_its_type(name, value):
    model = oarlock.load(FIXTURES / "identity", outputs=[f"same_{name}"])
    assert model(**{name: [[1]]}).tolist() == [[1]]
    with pytest.raises(oarlock.Error, match=f'the input "{name}" holds'):
        model(**{name: [[value]]})


def test_a_loaded_model_computes_chosen_variables():
    assert_array_equal(oarlock.load(DENSE, outputs=["hidden"])(x=X), RECORDED["hidden"])


def test_a_loaded_model_takes_and_gives_sequences():
    rows = oarlock.LodArray(np.array([[1], [2], [3]], np.float32), [[0, 2, 3]])
    doubled, sums = oarlock.load(FIXTURES / "sequence").run({"rows": rows}).values()
    assert doubled.lod == rows.lod
    assert sums.array.tolist() == [[3], [3]]


def test_many_threads_call_one_loaded_model():
    model = oarlock.load(DENSE)
    batches = range(1, 200)
    with ThreadPoolExecutor(6) as threads:
        results = threads.map(lambda n: model(x=np.tile(X, (n, 1)), y=np.tile(Y, (n, 1)))[0], batches)
    for count, result in zip(batches, results, strict=True):
        assert_array_equal(result, np.tile(SUM, (count, 1)))


def test_the_stub_has_every_name_of_the_module():
    stub = (ROOT / "python" / "oarlock" / "_core.pyi").read_text()
    owners = [oarlock._core, oarlock.Config, oarlock.Predictor, oarlock.Tensor, oarlock.PredictorPool]
    missing = [name for owner in owners for name in vars(owner) if name[0] != "_" and name not in stub]
    assert not missing, "docs/python.md says how to write the stub anew"


def test_exiting_with_live_predictors_is_silent():
    script = f"import oarlock, numpy; p = oarlock.Predictor(oarlock.Config({str(DENSE)!r}));"
    script += "p.get_input_handle('x').share_external_data(numpy.zeros(3))"
    assert run(sys.executable, "-c", script, env=with_python_path()).stderr == ""
