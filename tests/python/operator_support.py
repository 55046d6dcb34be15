"""The stored operator cases, which scripts/fixtures/make_operators.py recorded from Paddle.

A test of bad input is one line. It replaces some inputs of a case and names the error:

    stored("math", "nll_loss-1.legacy").refuses("index 9", Label=[0, 9, 1])
"""

import functools
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import oarlock

ARCHIVES = Path(__file__).resolve().parents[1] / "fixtures" / "operators"

MODES = {
    "optimised": lambda config: None,
    "plain": lambda config: config.switch_ir_optim(False),
    "reference": lambda config: config.use_reference_interpreter(),
}


class StoredCase:
    def __init__(self, files):
        def array(name):
            return np.load(io.BytesIO(files[f"{name}.npy"]))

        description = json.loads(files["case.json"])
        self.program = files.get("model.json") or files["model.pdmodel"]
        self.params = files.get("model.pdiparams", b"")
        self.tolerance, self.error = description["tolerance"], description["error"]
        self.inputs = {
            name: oarlock.LodArray(array(f"input.{name}"), lod)
            for name, lod in description["input_lods"].items()
        }
        self.outputs = [
            oarlock.LodArray(array(f"output.{position}"), lod)
            for position, lod in enumerate(description["output_lods"])
        ]

    def load(self, mode="optimised"):
        config = oarlock.Config()
        config.set_model_buffer(self.program, len(self.program), self.params, len(self.params))
        MODES[mode](config)
        return oarlock.create_predictor(config)

    def run(self, predictor=None, /, **replaced):
        """Return a LodArray for each output. An input is replaced by a LodArray, an array or a list."""
        assert replaced.keys() <= self.inputs.keys(), f"the inputs are {list(self.inputs)}"
        predictor = predictor or self.load()
        for name in predictor.get_input_names():
            array, lod = self.inputs[name]
            given = replaced.get(name, array)
            if isinstance(given, oarlock.LodArray):
                given, lod = given
            handle = predictor.get_input_handle(name)
            handle.copy_from_cpu(given if isinstance(given, np.ndarray) else np.array(given, array.dtype))
            handle.set_lod(lod)
        predictor.run()
        handles = map(predictor.get_output_handle, predictor.get_output_names())
        return [oarlock.LodArray(handle.copy_to_cpu(), handle.lod()) for handle in handles]

    def check(self, predictor):
        """Compare a run with Paddle's. A LoD counts only where Paddle gave one."""
        for actual, expected in zip(self.run(predictor), self.outputs, strict=True):
            np.testing.assert_equal(actual.array.dtype, expected.array.dtype)
            np.testing.assert_equal(str(actual.array.shape), str(expected.array.shape))
            assert not expected.lod or actual.lod == expected.lod, f"LoD {actual.lod}, not {expected.lod}"
            if self.tolerance is None:
                continue
            if expected.array.dtype.kind in "fc":
                np.testing.assert_allclose(actual.array, expected.array, self.tolerance, self.tolerance / 10)
            else:
                np.testing.assert_array_equal(actual.array, expected.array)

    def refuses(self, pattern, /, **replaced):
        """Check that those inputs give an error that matches, and that the predictor still works after it."""
        for mode in MODES:
            predictor = self.load(mode)
            with pytest.raises(oarlock.Error, match=pattern):
                self.run(predictor, **replaced)
            self.check(predictor)


@functools.cache
def read_table(table):
    """Return {case name: {file name: content}}."""
    cases = {}
    with tarfile.open(ARCHIVES / f"{table}.tar.xz") as archive:
        for member in archive:
            case, name = member.name.split("/")
            cases.setdefault(case, {})[name] = archive.extractfile(member).read()
    return cases


def stored(table, name):
    return StoredCase(read_table(table)[name])


def all_cases():
    tables = sorted(path.name.removesuffix(".tar.xz") for path in ARCHIVES.glob("*.tar.xz"))
    return [(table, name) for table in tables for name in read_table(table)]
