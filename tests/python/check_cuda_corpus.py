"""Checks the CUDA backend against Paddle's answers for a built corpus. See cuda_support.py for the GPU."""

import argparse
import importlib
import itertools
import json
import re
import sys
from pathlib import Path

import numpy as np
from cuda_support import install, on_gpu, profiled_steps

import oarlock

HEAVY_OPERATOR = re.compile(r"\w*(conv[23]d|matmul|lstm|gru)\w* ->|(mul|fc|rnn) ->")

# Of the error's norm, against the answer's. A network has some hundreds of roundings to 2^-11.
HALF_TOLERANCE = 0.02


def check_placement(check, folder, case, half):
    """Say what is wrong with where the work ran."""

    def tune(config):
        on_gpu(config, half).enable_profile()

    with profiled_steps() as steps:
        check.run(check.create_predictor(oarlock, folder, case, tune), folder, case)
    if not steps:
        return "no profile was printed"
    # The host's own functions are plain steps, and arithmetic on single integers stays with it too.
    work = [(step, origin) for step, origin in steps if origin and step != "bind" and not step.endswith("[]")]
    for step, origin in work:
        if step.startswith("cuda direct"):
            return f"its library declined {origin}"
        if not step.startswith("cuda ") and "(plain)" not in step and HEAVY_OPERATOR.match(origin):
            return f"{origin} ran on the CPU"
    return (
        "nothing ran on the GPU" if work and not any(step.startswith("cuda ") for step, _ in work) else None
    )


def check_half(check, cases):
    """Yield each case's problem. Whole numbers may flip near a tie, so only floats are compared."""
    predictor = check.create_predictor(oarlock, *cases[0], lambda config: on_gpu(config, half=True))
    for folder, case in cases:
        errors = [0.0]
        for (actual, _), output in zip(check.run(predictor, folder, case), case["outputs"], strict=True):
            expected = np.load(folder / output["file"]).ravel()
            if list(actual.shape) != output["shape"]:
                errors.append(np.inf)
            elif expected.dtype.kind == "f" and expected.any():
                difference = actual.ravel()[:: output.get("stride", 1)] - expected
                errors.append(np.linalg.norm(difference) / np.linalg.norm(expected))
        print(f"{folder}: float16 differs by {np.max(errors):.2%}")
        yield folder, None if np.max(errors) <= HALF_TOLERANCE else "that is too much"


def check_model(check, cases, options):
    if options.half:
        yield from check_half(check, cases)
    else:
        # It runs each case again, on a graph that was captured for it.
        checker = check.Checker(oarlock, on_gpu)
        yield from ((folder, checker(folder)) for folder, _ in cases)
    if options.placement:
        yield cases[0][0], check_placement(check, *cases[0], options.half)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", help="the folder of the corpus's check.py")
    parser.add_argument("roots", nargs="+", type=Path, help="searched for case.json")
    parser.add_argument("--half", action="store_true")
    parser.add_argument("--placement", action="store_true", help="fail if a model's work is not on the GPU")
    options = parser.parse_args()
    sys.path.append(options.tools)
    check = importlib.import_module("check")
    install()
    paths = sorted(path for root in options.roots for path in root.rglob("case.json"))
    cases = [(path.parent, json.loads(path.read_text(encoding="utf-8"))) for path in paths]
    failed = 0
    for program, group in itertools.groupby(cases, lambda each: (each[0] / each[1]["program"]).resolve()):
        try:
            outcomes = list(check_model(check, list(group), options))
        except (oarlock.Error, AssertionError) as error:
            outcomes = [(program, " ".join(str(error).split()))]
        for folder, problem in outcomes:
            if problem:
                failed += 1
                print(f"FAIL {folder}: {problem[:600]}", flush=True)
    print(f"CUDA: {len(cases)} cases, {failed} failures")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
