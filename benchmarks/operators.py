"""Times single operators of every family, small and large, beside Paddle, and compares their answers.

Paddle's models, answers and times are kept in the cache, so only the first sweep needs paddlepaddle 3.
"""

import argparse
import json
import re
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SLOWER = 1.2
SECONDS_EACH = 0.02
LEAST_RUNS = 3


@dataclass
class Result:
    family: str
    name: str
    ours: float
    paddle: float

    @property
    def speedup(self) -> float:
        return self.paddle / self.ours


def measure(engine: Any, folder: Path, threads: int) -> tuple[float, list[NDArray[Any]]]:
    """Return the seconds of the fastest `run`, and the outputs."""
    params = folder / "model.pdiparams"
    config = engine.Config(str(folder / "model.json"), str(params) if params.exists() else "")
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    predictor = engine.create_predictor(config)
    for name, array in np.load(folder / "inputs.npz").items():
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.get_input_handle("x0").set_lod(json.loads((folder / "lod.json").read_text()))
    predictor.run()
    outputs = [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]
    times: list[float] = []
    deadline = time.perf_counter() + SECONDS_EACH
    while len(times) < LEAST_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        predictor.run()
        times.append(time.perf_counter() - start)
    return min(times), outputs


def export_all(cache: Path) -> None:
    import operator_workloads

    for label, size in operator_workloads.SIZES.items():
        for workload in operator_workloads.workloads(size):
            folder = cache / workload.family / f"{workload.name}.{label}"
            if (folder / "lod.json").exists():
                continue
            operator_workloads.export(workload, str(folder / "model"))
            inputs: dict[str, Any] = {f"x{i}": array for i, array in enumerate(workload.inputs)}
            np.savez(folder / "inputs.npz", **inputs)
            (folder / "lod.json").write_text(json.dumps(workload.lod))
    (cache / "complete").touch()


def paddle_result(folder: Path, threads: int) -> tuple[float, list[NDArray[Any]]]:
    stored = folder / f"paddle.{threads}.npz"
    if not stored.exists():
        from paddle import inference

        seconds, outputs = measure(inference, folder, threads)
        np.savez(stored, seconds, *outputs)
    first, *rest = np.load(stored).values()
    return float(first), rest


def agree(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    if ours.shape != theirs.shape or ours.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    # Paddle adds up a million float32 numbers in float32, which loses three digits.
    return np.allclose(ours, theirs, rtol=1e-3, atol=1e-4 * max(1, np.abs(theirs).max(initial=0)))


def print_summary(results: list[Result]) -> None:
    families = defaultdict(list)
    for result in results:
        families[result.family.replace("_", " ").capitalize()].append(result)
    print("\n| Family | Cases | Speed-up, geometric mean | Least | Over 20% slower |\n|---|---|---|---|---|")
    for family, members in [*families.items(), ("All", results)]:
        mean = statistics.geometric_mean(each.speedup for each in members)
        least = min(members, key=lambda each: each.speedup)
        slower = sum(each.speedup < 1 / SLOWER for each in members)
        print(f"| {family} | {len(members)} | {mean:.1f} | {least.speedup:.2f} `{least.name}` | {slower} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time only the FAMILY/NAME.SIZE that match")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "oarlock" / "operators")
    options = parser.parse_args()
    if not (options.cache / "complete").exists():
        export_all(options.cache)
    import oarlock

    results, wrong = [], 0
    print(f"{'':44}{'Oarlock, µs':>12}{'Paddle, µs':>12}{'speed-up':>10}")
    for folder in sorted(options.cache.glob("*/*")):
        label = f"{folder.parent.name}/{folder.name}"
        if not re.search(options.pattern, label):
            continue
        their_seconds, expected = paddle_result(folder, options.threads)
        our_seconds, outputs = measure(oarlock, folder, options.threads)
        results.append(Result(folder.parent.name, folder.name, our_seconds, their_seconds))
        right = all(agree(*pair) for pair in zip(outputs, expected, strict=True))
        wrong += not right
        times = f"{our_seconds * 1e6:12.1f}{their_seconds * 1e6:12.1f}{results[-1].speedup:10.2f}"
        print(f"{label:44}{times}{'' if right else '  DIFFERENT ANSWER'}", flush=True)
    if results:
        print_summary(results)
    return 1 if wrong or not results else 0


if __name__ == "__main__":
    raise SystemExit(main())
