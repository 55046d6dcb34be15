"""Checks the mixed engine and `oarlock export` against Paddle's answers for a built corpus, on ONNX Runtime.

Usage: check_onnx_corpus.py FOLDER_OF_CHECK_PY {mixed,export} CASES...
"""

import collections
import importlib
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from api_support import BUILD
from tensorrt_stand_in import NO_KERNEL, StandIn, install, onnx_feed, onnx_session

import oarlock


def check_mixed(check, cases, scratch):
    """Yield each case's outcome. Every group, however small, is handed over."""

    def tune(config):
        config.enable_use_gpu(0)
        config.enable_tensorrt_engine(min_subgraph_size=0)

    with tempfile.TemporaryDirectory(dir=scratch) as cache:
        gpu = install(StandIn(checks_corners=False), cache)
        predictor = check.create_predictor(oarlock, *cases[0], tune)
        for folder, case in cases:
            runs = gpu.runs
            problem = check.check(predictor, folder, case) or next(iter(gpu.failures), None)
            yield folder, problem, "ran groups" if gpu.runs > runs else "had no group"


def check_exported(check, session, folder, case):
    inputs = {feed["name"]: (np.load(folder / feed["file"]), feed["lod"]) for feed in case["inputs"]}
    try:
        results = session.run(None, onnx_feed(session, inputs))
    except Exception as error:
        return str(error)
    problems = (
        check.difference(result, output.get("lod"), output, np.load(folder / output["file"]))
        for result, output in zip(results[: len(case["outputs"])], case["outputs"], strict=True)
    )
    return next(filter(None, problems), None)


def check_export(check, cases, scratch):
    """Yield each case's outcome. The model is exported once, for its first case."""
    folder, case = cases[0]
    command = [BUILD / "oarlock", "export", folder / case["program"], scratch / "model.onnx"]
    command += ["--params", folder / case["params"]] if case["params"] else []
    for feed in case["inputs"]:
        command += ["--input", f"{feed['name']}={folder / feed['file']}"]
        command += [f"--lod={feed['name']}={','.join(map(str, level))}" for level in feed["lod"]]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        refused = done.returncode == 1 and ("--fetch" in done.stderr or "ONNX" in done.stderr)
        yield folder, None if refused else done.stderr or "the command died", "refused"
        return
    onnx.checker.check_model(scratch / "model.onnx", full_check=True)
    session = onnx_session(scratch / "model.onnx")
    for index, (folder, case) in enumerate(cases):
        problem = check_exported(check, session, folder, case)
        if problem and index > 0:
            # The file promises only the declared extents, and the conditions that the command printed.
            print(f"{folder} is outside the first export: {' '.join(done.stdout.split())}")
            _, problem, _ = next(check_export(check, cases[index:], scratch))
            yield folder, problem, "needed an export of their own"
        else:
            yield folder, problem, "exported"


def main(tools, mode, *roots):
    sys.path.append(tools)
    check = importlib.import_module("check")
    paths = sorted(path for root in roots for path in Path(root).rglob("case.json"))
    cases = [(path.parent, json.loads(path.read_text(encoding="utf-8"))) for path in paths]
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for program, group in itertools.groupby(cases, lambda each: (each[0] / each[1]["program"]).resolve()):
            try:
                checker = {"mixed": check_mixed, "export": check_export}[mode]
                outcomes = list(checker(check, list(group), Path(scratch)))
            except Exception as error:
                outcomes = [(program, " ".join(str(error).split()), "")]
            for folder, problem, outcome in outcomes:
                if problem:
                    outcome = "had no kernel" if NO_KERNEL.search(problem) else "failed"
                if outcome == "failed":
                    print(f"FAIL {folder}: {problem[:300]}", flush=True)
                counts[outcome] += 1
    print(f"{mode}:", ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    return 1 if counts["failed"] or not cases else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
