"""The promises of docs/reliability.md, as Python's callers meet them."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from api_support import FIXTURES, ROOT, run, with_python_path

import oarlock

FOREVER = [2**62]
PICTURES = FIXTURES / "pictures"


def measure(*arguments):
    script = ROOT / "benchmarks" / "reliability.py"
    return json.loads(run(sys.executable, script, *arguments, env=with_python_path()).stdout)


def python(source, **environment):
    """Run a program in which `loop` is a model that counts up to its input, and return what it prints."""
    start = "import os, signal, sys, threading, time, numpy as np, oarlock\n"
    start += f"loop = oarlock.load({str(FIXTURES / 'loop')!r})\n"
    environment = {**with_python_path(ROOT / "benchmarks"), **environment}
    done = run(sys.executable, "-c", start + textwrap.dedent(source), env=environment, timeout=600)
    assert done.stderr == ""
    return done.stdout.split()


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    """A model with 32 MB of weights, for inputs of shape [rows, 1024]."""
    folder = tmp_path_factory.mktemp("heavy")
    python(f"import deep_model; deep_model.write_deep_model(deep_model.Path({str(folder)!r}), 8, 1024)")
    return folder


def test_memory_stays_flat_over_2000_shapes():
    figures = measure("flat", PICTURES, "1,3,1:320,1:320", "--count=2000")
    assert figures["largest_alone_mb"] > figures["loaded_mb"] + 5
    assert figures["all_shapes_mb"] < 1.1 * figures["largest_alone_mb"]


def test_shrinking_gives_memory_back():
    figures = measure("shrink", PICTURES, "1,3,8:1600,8:1600")
    assert figures["after_largest_mb"] > figures["loaded_mb"] + 150
    assert figures["shrunk_mb"] < figures["loaded_mb"] + 20


def test_clones_share_the_weights(heavy):
    figures = measure("clones", heavy, "16,1024")
    assert figures["clone_mb"] < 1


def test_a_memory_limit_leaves_out_the_weights(heavy):
    model = oarlock.load(heavy, memory_limit=1 << 20)
    with pytest.raises(oarlock.ExhaustedError, match="its memory limit is 1048576"):
        model(np.ones((512, 1024), np.float32))
    # Another rank compiles again, within the run.
    assert model(np.zeros((1, 1, 1024), np.float32)).shape == (1, 1, 1024)


def test_a_run_that_cannot_fit_is_refused_and_touches_nothing():
    before, after = python(f"""
        from reliability import megabytes
        outer, x = oarlock.load({str(FIXTURES / "outer")!r}), np.ones(1 << 22, np.float32)
        print(megabytes("VmHWM"))
        try:
            outer(x)
        except oarlock.ExhaustedError:
            print(megabytes("VmHWM"))
        assert outer([0, 0]).tolist() == [[0.5, 0.5]] * 2
    """)
    assert float(after) < float(before) + 20


def test_memory_that_the_system_refuses_is_an_error():
    assert python(f"""
        import resource
        from reliability import megabytes
        outer = oarlock.load({str(FIXTURES / "outer")!r}, threads=1)
        resource.setrlimit(resource.RLIMIT_AS, (int(megabytes("VmSize") + 100) << 20, -1))
        try:
            outer(np.ones(8000, np.float32))
        except MemoryError as error:
            print("refused" in str(error))
        print(outer([0])[0, 0])
    """) == ["True", "1.0"]


def test_a_time_limit_stops_a_run_and_is_pickled():
    config = oarlock.Config(FIXTURES / "loop")
    config.set_time_limit(0.02)
    with pytest.raises(oarlock.StoppedError, match=r"time limit of 0\.02 s"):
        oarlock.Model(pickle.loads(pickle.dumps(config)))(FOREVER)


def test_another_thread_cancels_calls():
    loop = oarlock.load(FIXTURES / "loop")
    assert loop.cancel() == 0
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(loop, FOREVER) for _ in range(3)]
        while not all(call.done() for call in calls):
            loop.cancel()
    assert all(isinstance(call.exception(), oarlock.StoppedError) for call in calls)
    assert loop([3]) == 3


def test_ctrl_c_stops_a_run():
    assert python("""
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
        try:
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            loop([2**62])
        except KeyboardInterrupt:
            print(loop([3])[0])
    """) == ["3"]


def test_a_signal_handler_cannot_enter_the_run_that_it_interrupts():
    assert python(f"""
        predictor = oarlock.create_predictor(oarlock.Config({str(FIXTURES / "loop")!r}))

        def handler(*_):
            try:
                predictor.try_shrink_memory()
            except oarlock.Error as error:
                print("own run" in str(error), predictor.cancel())
            else:
                signal.setitimer(signal.ITIMER_REAL, 0.05)

        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            predictor.run([np.array([2**62])])
        except oarlock.StoppedError:
            print("stopped")
    """) == ["True", "True", "stopped"]


def test_a_child_forked_during_a_run_can_use_the_predictor():
    assert python(f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        predictor = oarlock.create_predictor(oarlock.Config({str(FIXTURES / "loop")!r}))
        threading.Thread(target=predictor.run, args=[[np.array([2**62])]], daemon=True).start()
        time.sleep(0.05)
        if os.fork() == 0:
            os._exit(int(predictor.run([np.array([7])])[0][0]))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """) == ["7"]


def test_the_interpreter_may_exit_while_daemon_threads_run():
    assert python("""
        def serve():
            while True:
                loop([100])

        for _ in range(4):
            threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.05)
        print("exiting")
    """) == ["exiting"]


@pytest.mark.skipif(not shutil.which("localedef"), reason="needs localedef")
def test_a_locale_with_decimal_commas_changes_no_result(tmp_path):
    (tmp_path / "source").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    (tmp_path / "map").write_text("CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n")
    # It warns of the categories that are left out, and its status says so.
    command = ["localedef", "-c", "-f", tmp_path / "map", "-i", tmp_path / "source", tmp_path / "commas"]
    subprocess.run(command, capture_output=True, check=False)
    assert python(
        f"""
        import locale
        sys.path.append({os.path.dirname(__file__)!r})
        from operator_support import read_table, stored
        locale.setlocale(locale.LC_NUMERIC, "commas")
        for name in read_table("math"):
            case = stored("math", name)
            if not case.error:
                case.check(case.load())
        print(locale.str(0.5))
        """,
        LOCPATH=str(tmp_path),
    ) == ["0,5"]


def test_denormal_weights_count_as_zero(tmp_path):
    python(
        f"import deep_model; deep_model.write_deep_model(deep_model.Path({str(tmp_path)!r}), 1, 64, 1e-39)"
    )
    x = np.zeros((64, 64), np.float32)
    x[:, 0] = 1e30
    np.testing.assert_array_equal(oarlock.load(tmp_path)(x), x)


def test_a_chain_of_50000_operators_loads_on_a_small_stack(tmp_path):
    assert python(f"""
        import deep_model
        deep_model.write_deep_model(deep_model.Path({str(tmp_path)!r}), 10_000, 2)
        threading.stack_size(256 << 10)
        threading.Thread(target=lambda: print(oarlock.load({str(tmp_path)!r})([[0, 0]]).size)).start()
    """) == ["2"]
