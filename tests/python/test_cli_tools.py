"""`oarlock inspect`, `bench`, `verify` and `serve`."""

import contextlib
import json
import os
import pty
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from api_support import BUILD, DENSE, FIXTURES, ROOT, run
from cli_support import CLASSIFIER, MODELS, contents, oarlock_command, report

SMALL = ["--shape", "x=2,3,16,20"]
LOOP = ROOT / "tests" / "fixtures" / "formats" / "array_loop_pir"
CUSTOM = ROOT / "tests" / "fixtures" / "custom" / "legacy"


@pytest.mark.parametrize("command", ["run", "inspect", "bench", "verify", "quantize"])
def test_every_command_has_help_and_exit_statuses(command, tmp_path):
    assert "--json" in oarlock_command(command, "--help").stdout
    assert "--nonsense" in oarlock_command(command, DENSE, "--nonsense", *needs(command), status=2).stderr
    assert "absent" in oarlock_command(command, "absent", *needs(command), status=1, cwd=tmp_path).stderr


def needs(command):
    return ["--samples", "in", "--output", "out"] if command == "quantize" else []


@pytest.mark.parametrize("model", ["classifier_2x", "classifier_pir"])
def test_inspect_counts_parameters_and_arithmetic(model):
    found = report("inspect", MODELS / model, *SMALL)
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": [-1, 3, -1, -1], "lod_levels": 0}]
    assert [output["dtype"] for output in found["outputs"]] == ["float32", "float32", "int64"]
    each_pixel = 8 * 27 + 8 * 9 + 16 * 8 + 3 * 16 * 16
    assert found["parameters"]["values"] == each_pixel + 8 + 16 * 4
    assert found["arithmetic"]["multiply_adds"] == 2 * (8 * 10 * (each_pixel + 16 * 16) + 16 * 4)
    assert found["operators"]["softmax"] == 1
    assert found["unsupported"] == []
    assert "at x float32[2,3,16,20]" in oarlock_command("inspect", MODELS / model, *SMALL).stdout


def test_inspect_lists_what_is_unsupported(tmp_path):
    found = report("inspect", CUSTOM, "--graph", tmp_path / "custom.dot", status=3)
    assert found["unsupported"]
    assert found["arithmetic"] is None
    for operator in found["unsupported"]:
        assert f"<b>{operator['name']} </b>" in (tmp_path / "custom.dot").read_text()


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("x=1,4,8,8", "4 channels"),
        ("z=1", 'no input "z"'),
        ("x=-1,3,8,8", "negative"),
        ("1x3", "whole numbers"),
    ],
)
def test_explains_a_bad_shape(shape, message):
    assert message in oarlock_command("inspect", CLASSIFIER, "--shape", shape, status=1).stderr


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize(
    ("model", "flags", "word"),
    [
        (CLASSIFIER, [], "conv2d [8,3,3,3]"),
        (CLASSIFIER, ["--optimized"], "depthwise 3x3"),
        (LOOP, [], "while"),
        (LOOP, ["--optimized"], "graph 1"),
    ],
)
def test_inspect_draws_through_graphviz(tmp_path, model, flags, word):
    oarlock_command("inspect", model, "--graph=-a b.svg", *flags, cwd=tmp_path)
    assert word in "".join(ElementTree.parse(tmp_path / "-a b.svg").getroot().itertext())
    assert os.listdir(tmp_path) == ["-a b.svg"]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_names_stay_text_in_a_drawing(tmp_path):
    name = '<b>"&amp; ]> x'
    shutil.copytree(CLASSIFIER, tmp_path / "model")
    program = tmp_path / "model" / "inference.json"
    program.write_text(program.read_text().replace('"x"', json.dumps(name)))
    assert report("inspect", program, "--graph", tmp_path / "g.svg")["inputs"][0]["name"] == name
    assert name in "".join(ElementTree.parse(tmp_path / "g.svg").getroot().itertext())


def test_says_how_to_draw_without_graphviz(tmp_path):
    done = oarlock_command(
        "inspect", DENSE, "--graph", "g.svg", cwd=tmp_path, env={"PATH": tmp_path}, status=1
    )
    assert "install Graphviz, or give --graph a .dot file" in done.stderr
    assert not os.listdir(tmp_path)


def test_export_does_not_write_over_the_weights(tmp_path):
    model = shutil.copytree(DENSE, tmp_path / "model")
    done = oarlock_command("export", model / "model.pdmodel", model / "model.pdiparams", status=1)
    assert "use --params" in done.stderr
    assert contents(model) == contents(DENSE)


def test_bench_counts_the_runs_of_all_clones():
    found = report("bench", CLASSIFIER, *SMALL, "--runs", "50", "--clones", "3", "--threads", "1")
    assert (found["runs"], found["clones"], found["threads"]) == (50, 3, 1)
    assert found["inputs"][0]["shape"] == [2, 3, 16, 20]
    latencies = [found["latency_ms"][name] for name in ("min", "p50", "p90", "p99", "max")]
    assert latencies == sorted(latencies)
    assert min(latencies[0], found["load_ms"], found["first_run_ms"], found["peak_memory_bytes"]) > 0


@pytest.mark.parametrize("model", [FIXTURES / "sequence", FIXTURES / "identity", MODELS / "detector", LOOP])
def test_makes_up_any_input(model):
    assert "Throughput" in oarlock_command("bench", model, "--seconds", "0.01").stdout
    assert report("verify", model)["agrees"]


def test_bench_profiles_and_traces(tmp_path):
    steps = report("bench", CLASSIFIER, "--runs", "1", "--profile", "--top", "3", "--trace", tmp_path / "t")[
        "steps"
    ]
    assert len(steps) == 3
    assert steps[0]["ms"] >= steps[1]["ms"] >= steps[2]["ms"]
    events = json.loads((tmp_path / "t").read_text())["traceEvents"]
    assert {step["step"] for step in steps} < {event["name"] for event in events}
    for event in events:
        if event["name"] == "run":
            reached, end = event["ts"], event["ts"] + event["dur"]
        else:
            assert reached <= event["ts"] <= event["ts"] + event["dur"] <= end
            reached = event["ts"] + event["dur"]


def test_progress_shows_only_on_a_terminal():
    arguments = ["bench", DENSE, "--runs", "4", "--threads", "1"]
    assert oarlock_command(*arguments).stderr == ""
    reader, terminal = pty.openpty()
    subprocess.run([BUILD / "oarlock", *arguments], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with open(reader, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while part := screen.read(4096):
            shown += part
    assert b"#.." in shown
    assert b" 75%" in shown


@pytest.mark.parametrize("model", ["classifier_2x", "classifier_pir"])
def test_verify_names_the_first_tensor_that_differs(model):
    assert "DIFFERS" not in oarlock_command("verify", MODELS / model, *SMALL).stdout
    # With no tolerance, the first sum that the kernels round differently is a difference.
    found = report("verify", MODELS / model, *SMALL, "--tolerance", "0", status=3)
    first = found["first_difference"]
    assert first["operator"] == "conv2d"
    assert first["shape"] == [2, 8, 8, 10]
    assert first["value"] != first["reference_value"]
    assert (
        first["name"]
        in oarlock_command("verify", MODELS / model, *SMALL, "--tolerance", "0", status=3).stdout
    )


def test_verify_accepts_nan_on_both_sides(tmp_path):
    np.save(tmp_path / "rows.npy", np.array([[np.nan], [np.inf], [1]], np.float32))
    assert report("verify", FIXTURES / "sequence", "-i", tmp_path / "rows.npy", "--lod", "rows=0,1,3")[
        "agrees"
    ]


@pytest.fixture
def bare_environment(tmp_path):
    """A virtual environment that has the command, and no package."""
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    shutil.copy(BUILD / "oarlock", tmp_path / "venv" / "bin")
    (tmp_path / "linked").symlink_to(tmp_path / "venv" / "bin" / "oarlock")
    return tmp_path


def test_serve_hands_over_to_pips_script_or_else_the_path(bare_environment):
    package = next(bare_environment.glob("venv/lib/*/site-packages")) / "oarlock" / "serve"
    package.mkdir(parents=True)
    (package / "__main__.py").write_text("import sys\nprint(sys.argv[1:])\nsys.exit(7)")
    path = {"PATH": bare_environment / "venv" / "bin"}
    done = run(bare_environment / "linked", "serve", "a b=$c", "--help", env=path, status=7)
    assert done.stdout == "['a b=$c', '--help']\n"

    script = bare_environment / "venv" / "bin" / "oarlock-serve"
    script.write_text("#!/bin/sh\necho from pip: $1")
    script.chmod(0o755)
    assert run(bare_environment / "linked", "serve", "model").stdout == "from pip: model\n"


def test_serve_says_how_to_install_the_extra(bare_environment):
    (bare_environment / "oarlock").mkdir()
    for environment in [{"PATH": bare_environment / "venv" / "bin"}, {"OARLOCK_PYTHON": "absent"}]:
        done = run(bare_environment / "linked", "serve", env=environment, cwd=bare_environment, status=1)
        assert "pip install 'oarlock[serve]'" in done.stderr
