"""`oarlock quantize`."""

import importlib.metadata
import shutil
import sys

import cv2
import numpy as np
import pytest
from api_support import DENSE, run
from cli_support import CLASSIFIER, MODELS, contents, oarlock_command, on_a_full_disk, report

import oarlock

BOTH_FORMATS = ["classifier_2x", "classifier_pir"]
RANDOM = np.random.default_rng(0)
SAMPLES = RANDOM.normal(size=(12, 1, 3, 24, 24)).astype(np.float32)
UNSEEN = RANDOM.normal(size=(4, 3, 20, 28)).astype(np.float32)

RUN_IN_PADDLE = """
import sys
import numpy as np
from paddle import inference
predictor = inference.create_predictor(inference.Config(*sys.argv[1:]))
predictor.get_input_handle("x").copy_from_cpu(np.load("x.npy"))
predictor.run()
np.save("y.npy", predictor.get_output_handle(predictor.get_output_names()[1]).copy_to_cpu())
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "samples").mkdir()
    for index, sample in enumerate(SAMPLES):
        np.save(f"samples/{index}.npy", sample)


def quantize(model, *flags, limit=5):
    return report("quantize", model, "--samples", "samples", "--output", "int8", "--max-error", limit, *flags)


def error(actual, expected):
    return np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(expected)


def outcomes(found):
    return {layer["name"]: layer["outcome"] for layer in found["layers"]}


@pytest.mark.parametrize("name", BOTH_FORMATS)
def test_writes_integer_weights_and_reports_the_true_error(name):
    found = quantize(MODELS / name)
    assert outcomes(found) == {
        **dict.fromkeys(["first", "depthwise", "pointwise", "left", "right", "tied", "tied#2"], "quantized"),
        "last": "small",
    }
    exact, rounded = oarlock.load(MODELS / name), oarlock.load("int8")
    assert (rounded.input_names, rounded.output_names) == (exact.input_names, exact.output_names)
    for index in (0, 1):
        differences = [np.linalg.norm(rounded(x)[index] - exact(x)[index]) for x in SAMPLES]
        measured = sum(differences) / sum(np.linalg.norm(exact(x)[index]) for x in SAMPLES)
        assert found["outputs"][index]["error"] == pytest.approx(measured, rel=0.01)
        assert 0 < measured < 0.05
    assert error(rounded(UNSEEN)[1], exact(UNSEEN)[1]) < 0.05

    # `left` and `right` share one quantiser.
    operators = report("inspect", "int8")["operators"]
    assert operators["quantize_linear"] == 6
    assert operators.get("dequantize_linear", 0) == (13 if name == "classifier_2x" else 0)
    assert report("run", "int8", "--fetch", "pointwise.int8", "-o", ".")["outputs"][0]["shape"] == [
        16,
        8,
        1,
        1,
    ]
    assert np.load("0.npy").dtype == np.int8
    assert (np.abs(np.load("0.npy")).max(axis=(1, 2, 3)) == 127).all()
    assert "no variable" in oarlock_command("run", "int8", "--fetch", "tied", status=1).stderr


@pytest.mark.skipif(
    not any(importlib.metadata.distributions(name="paddlepaddle")), reason="needs real Paddle"
)
@pytest.mark.parametrize("name", BOTH_FORMATS)
def test_paddle_gives_the_same_answers(name):
    program = quantize(MODELS / name)["program"]
    np.save("x.npy", UNSEEN)
    run(sys.executable, "-c", RUN_IN_PADDLE, program, "int8/inference.pdiparams")
    ours = oarlock.load("int8")(UNSEEN)[1]
    # A value on the edge between two integers may fall either way.
    assert error(np.load("y.npy"), ours) < error(oarlock.load(MODELS / name)(UNSEEN)[1], ours) / 10


def test_leaves_in_float_the_layers_that_hurt_most():
    model = MODELS / "classifier_2x"
    found = quantize(model, "--plain")
    assert [name for name, outcome in outcomes(found).items() if outcome == "hurts"] == [
        "depthwise",
        "pointwise",
    ]
    assert found["outputs"][1]["error"] <= 0.05
    added = report("inspect", "int8")["operators"].items() - report("inspect", model)["operators"].items()
    assert {name for name, _ in added} == {"quantize_linear", "dequantize_linear"}
    assert quantize(model, "--plain", limit=1000)["outputs"][1]["error"] > 0.1


def test_keeps_tied_weights_for_a_layer_that_stays_in_float():
    assert outcomes(quantize(CLASSIFIER, "--keep-float", "tied#2"))["tied#2"] == "kept"
    assert error(oarlock.load("int8")(UNSEEN)[1], oarlock.load(CLASSIFIER)(UNSEEN)[1]) < 0.05


def test_takes_a_fluid_model_with_several_inputs_and_sequences(tmp_path):
    shutil.rmtree("samples")
    for index in range(8):
        folder = tmp_path / "samples" / str(index)
        folder.mkdir(parents=True)
        np.save(folder / "picture.npy", RANDOM.random((2, 6, 6, 4), np.float32))
        np.save(folder / "rows.npy", RANDOM.random((5, 12), np.float32))
        np.save(folder / "rows.lod0.npy", [0, 2, 5])
    found = quantize(MODELS / "fluid")
    assert found["quantized_layers"] == 3
    inputs = ["-i", folder / "picture.npy", "-i", folder / "rows.npy", "--lod", "rows=0,2,5"]
    oarlock_command("run", MODELS / "fluid", *inputs, "-o", "exact")
    oarlock_command("run", "int8/model.pdmodel", *inputs, "-o", "rounded")
    assert 0 < error(np.load("rounded/0.npy"), np.load("exact/0.npy")) < 0.02


def test_takes_pictures_in_folders_and_copies_the_config(tmp_path):
    shutil.rmtree("samples")
    (tmp_path / "samples" / "cats").mkdir(parents=True)
    for index in range(6):
        cv2.imwrite(f"samples/cats/{index}.PNG", RANDOM.integers(0, 256, (30, 40, 3), np.uint8))
    for litter in ("labels.txt", "._0.PNG", "Thumbs.db"):
        (tmp_path / "samples" / litter).write_text("not a sample")
    shutil.copytree(CLASSIFIER, "model")
    (tmp_path / "model" / "inference.yml").write_text("PreProcess: {transform_ops: [NormalizeImage: ]}")
    assert quantize("model")["samples"] == 6
    assert quantize("model", "--max-samples", "4")["samples"] == 4
    oarlock_command("run", "int8", "samples/cats/0.PNG")


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (np.full((1, 3, 8, 8), np.nan, np.float32), "not finite"),
        (np.zeros((1, 3, 8, 8)), "is float64, but the model takes float32"),
        (np.zeros((1, 5, 8, 8), np.float32), "5 channels"),
    ],
)
def test_names_a_bad_sample(sample, message):
    np.save("samples/bad.npy", sample)
    done = oarlock_command("quantize", CLASSIFIER, "--samples", "samples", "-o", "int8", status=1)
    assert done.stderr.startswith("oarlock: samples/bad.npy: ")
    assert message in done.stderr


def test_replaces_only_a_quantised_model_and_only_whole(tmp_path):
    arguments = ["quantize", CLASSIFIER, "--samples", "samples", "--max-error", 5, "-o"]
    shutil.copytree(CLASSIFIER, "other")
    assert "holds another float model" in oarlock_command(*arguments, "other", status=1).stderr
    assert contents(tmp_path / "other") == contents(CLASSIFIER)

    shutil.copy("other/inference.json", "int8.json")  # The folder's name is also a prefix.
    shutil.copy("other/inference.pdiparams", "int8.pdiparams")
    oarlock_command(*arguments, "int8")
    before = contents(tmp_path / "int8")
    assert "cannot be written" in on_a_full_disk(*arguments, "int8")
    assert contents(tmp_path / "int8") == before

    (tmp_path / "int8/inference.json").rename("int8/inference.pdmodel")
    assert "reads the weights that would be replaced" in oarlock_command(*arguments, "int8", status=1).stderr


def test_explains_what_cannot_be_quantised(tmp_path):
    def complaint(model, *flags, samples="samples", output="out"):
        return oarlock_command("quantize", model, "--samples", samples, "-o", output, *flags, status=1).stderr

    quantize(CLASSIFIER)
    assert "quantised already" in complaint("int8")
    assert "holds the float model" in complaint("int8", output="int8/.")
    assert "has no samples" in complaint(CLASSIFIER, samples="int8")
    assert "cannot be read" in complaint(CLASSIFIER, samples="absent")
    assert 'also needs "x"' in complaint(DENSE)
    assert 'no layer "conv"' in complaint(CLASSIFIER, "--keep-float", "conv")
    assert "raise --max-error" in complaint(CLASSIFIER, "--max-error", "0")
