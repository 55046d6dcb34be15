"""Real models with Paddle's answers, which scripts/test builds if it finds ../shared/corpus."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from api_support import BUILD

CORPUS = BUILD / "corpus" / "models"
needs_corpus = pytest.mark.skipif(not CORPUS.exists(), reason="needs the built corpus")


@dataclass
class Case:
    folder: Path
    program: Path
    params: Path | None
    inputs: dict  # An array and a LoD for each name.
    outputs: list

    def check(self, output, actual):
        """Hold one output to the case's own tolerances."""
        expected = np.load(self.folder / output["file"]).ravel()
        assert (list(actual.shape), actual.dtype) == (output["shape"], expected.dtype), self.folder
        sample = actual.ravel()[:: output.get("stride", 1)]
        if expected.dtype.kind == "f":
            right = np.isclose(sample, expected, output["rtol"], output["atol"], equal_nan=True)
        else:
            right = sample == expected
        assert (~right).sum() <= output.get("outliers", 0) * right.size, self.folder


def read_cases(model):
    for path in sorted(model.glob("*/case.json")):
        case = json.loads(path.read_text(encoding="utf-8"))
        inputs = {feed["name"]: (np.load(path.parent / feed["file"]), feed["lod"]) for feed in case["inputs"]}
        params = case["params"] and path.parent / case["params"]
        yield Case(path.parent, path.parent / case["program"], params, inputs, case["outputs"])
