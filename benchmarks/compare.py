"""Times Oarlock beside whichever of Paddle, OpenVINO and ONNX Runtime are installed."""

import argparse
import contextlib
import dataclasses
import importlib.util
import json
import os
import shutil
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np
from architectures import ARCHITECTURES
from engines import ENGINES, Arrays, Files
from models import find_files, make_inputs
from numpy.typing import NDArray
from worker import EngineError, Worker

BUILD = Path(__file__).resolve().parents[1] / "build"
MEASURES = {"latency_ms": "latency", "startup_ms": "load and first run", "peak_mb": "peak memory"}
ROW = "  {:<12}{:>12}{:>16}{:>10}{:>12}"


@dataclasses.dataclass
class Result:
    latency_ms: float = float("inf")  # The lowest of the rounds' medians.
    startup_ms: float = 0
    peak_mb: float = 0
    difference: float = 0  # From Oarlock's outputs.


Results = dict[str, Result | EngineError]


def difference(ours: list[NDArray[Any]], theirs: list[NDArray[Any]]) -> float:
    """Return the largest difference, as a share of its output's largest magnitude."""
    if [array.size for array in ours] != [array.size for array in theirs]:
        return float("inf")
    shares = [0.0]
    for our_array, their_array in zip(ours, theirs, strict=True):
        a, b = our_array.ravel().astype(float), their_array.ravel().astype(float)
        shares.append(np.abs(a - b).max(initial=0) / (np.abs(b).max(initial=0) or 1))
    return float(np.max(shares))


def measure(files: Files, inputs: Arrays, options: argparse.Namespace) -> Results:
    """Engines take turns, so that a slow spell of the machine falls on all of them."""
    results: Results = {}
    workers: dict[str, Worker] = {}
    outputs = {}
    with contextlib.ExitStack() as stack:
        for engine in options.engines:
            workers[engine] = Worker(engine, files, inputs, options.threads)
            stack.callback(workers[engine].close)
            try:
                first = workers[engine].first_run()
            except EngineError as error:
                results[engine] = error
                continue
            outputs[engine] = first.outputs
            gap = difference(outputs["oarlock"], first.outputs) if "oarlock" in outputs else float("nan")
            results[engine] = Result(startup_ms=first.seconds * 1e3, difference=gap)
        for engine in options.engines * options.rounds:
            if isinstance(result := results[engine], EngineError):
                continue
            try:
                timed = workers[engine].round(options.seconds)
                result.latency_ms = min(result.latency_ms, timed.median_seconds * 1e3)
                result.peak_mb = timed.peak_bytes / 1e6
            except EngineError as error:
                results[engine] = error
    return results


def advantages(results: Results) -> dict[str, float]:
    """Return, for each measure, the best other engine's figure over Oarlock's."""
    peers = {engine: result for engine, result in results.items() if isinstance(result, Result)}
    ours = peers.pop("oarlock", None)
    if ours is None or not peers:
        return {}
    return {key: min(getattr(peer, key) for peer in peers.values()) / getattr(ours, key) for key in MEASURES}


def describe(ratios: dict[str, float]) -> str:
    return ", ".join(f"{MEASURES[key]} {ratio:.2f}x" for key, ratio in ratios.items())


def report(model: str, inputs: Arrays, results: Results) -> None:
    print(f"\n{model}:", ", ".join(f"{name} {list(array.shape)}" for name, array in inputs.items()))
    print(ROW.format("engine", "latency ms", "load+first ms", "peak MB", "difference"))
    for engine, result in results.items():
        if isinstance(result, EngineError):
            print(f"  {engine:<12}failed: {result}")
            continue
        figures = map(format, dataclasses.astuple(result), (".3f", ".1f", ".0f", ".1e"))
        print(ROW.format(engine, *figures))
    if ratios := advantages(results):
        print("  Best other engine over Oarlock:", describe(ratios))
    sys.stdout.flush()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def named_input(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", help=f"folders, program files, or any of the default: {' '.join(ARCHITECTURES)}")
    add("--input", type=named_input, action="append", default=[], help="NAME=1,3,640,640 or NAME=FILE.npy")
    add("--peers", nargs="*", choices=list(ENGINES)[1:], help="default: those that are installed")
    add("--threads", type=positive, default=1)
    add("--rounds", type=positive, default=5)
    add("--seconds", type=float, default=0.5, help="of one engine's turn in a round")
    add("--paddle2onnx", default=shutil.which("paddle2onnx"), help="the converter, if it is not on the PATH")
    add("--cache", type=Path, default=BUILD / "benchmark", help="for exported and converted models")
    add("--json", type=Path, help="also save the figures there")
    options = parser.parse_args()
    if options.peers is None:
        options.peers = [engine for engine in list(ENGINES)[1:] if importlib.util.find_spec(engine)]
    options.engines = ["oarlock", *dict.fromkeys(options.peers)]
    return options


def main() -> int:
    options = parse_options()
    if not importlib.util.find_spec("oarlock"):
        sys.path.append(str(BUILD / "python"))
    os.environ.update(
        OMP_NUM_THREADS=str(options.threads), OPENBLAS_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1"
    )
    converter = options.paddle2onnx if {"openvino", "onnxruntime"} & set(options.peers) else None

    everything: dict[str, Results] = {}
    for model in options.models or ARCHITECTURES:
        try:
            files = find_files(model, converter, options.cache)
            inputs = make_inputs(files, dict(options.input))
        except (ImportError, OSError, ValueError) as error:
            print(f"benchmark: {model}: {error}", file=sys.stderr)
            return 1
        everything[model] = measure(files, inputs, options)
        report(model, inputs, everything[model])

    compared = [ratios for results in everything.values() if (ratios := advantages(results))]
    if len(compared) > 1:
        means = {key: statistics.geometric_mean(ratios[key] for ratios in compared) for key in MEASURES}
        print(f"\nGeometric mean over {len(compared)} models:", describe(means))
    if options.json:
        text = json.dumps(everything, indent=1, default=lambda result: vars(result) or {"error": str(result)})
        options.json.write_text(text + "\n")
    return int(any(isinstance(results["oarlock"], EngineError) for results in everything.values()))


if __name__ == "__main__":
    sys.exit(main())
