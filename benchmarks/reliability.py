"""Measures the figures of docs/reliability.md, each in a fresh process, and prints them as JSON.

A shape gives each extent as a number or as FIRST:LAST[:STEP], as in 1,3,32:960:32,32:960:32.
"""

import argparse
import json
import math
import multiprocessing
import os
import re
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from deep_model import OPERATORS_IN_BLOCK, write_deep_model

import oarlock

T = TypeVar("T")
Shape = tuple[int, ...]
Figures = dict[str, Any]


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def megabytes(field: str = "VmRSS") -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def random_shapes(text: str, count: int) -> list[Shape]:
    """The first has every extent at its largest."""
    axes = []
    for axis in text.split(","):
        first, *rest = map(int, axis.split(":"))
        axes.append(range(first, (rest[0] if rest else first) + 1, *rest[1:]))
    random = np.random.default_rng(0)
    drawn = [tuple(int(random.choice(axis)) for axis in axes) for _ in range(count - 1)]
    return [tuple(axis[-1] for axis in axes), *drawn]


class Caller:
    """Uses a predictor as Paddle's callers do. Every input is a view of one array, which is made first."""

    def __init__(self, model: Path, shapes: Sequence[Shape], threads: int = 1) -> None:
        self.elements = np.random.default_rng(0).random(max(map(math.prod, shapes)), np.float32)
        config = oarlock.Config(model)
        config.set_cpu_math_library_num_threads(threads)
        self.predictor = oarlock.create_predictor(config)

    def run(self, shape: Shape, predictor: oarlock.Predictor | None = None) -> None:
        predictor = predictor or self.predictor
        [name] = predictor.get_input_names()
        predictor.get_input_handle(name).copy_from_cpu(self.elements[: math.prod(shape)].reshape(shape))
        predictor.run()
        for name in predictor.get_output_names():
            predictor.get_output_handle(name).copy_to_cpu()


def peak_after(model: Path, shapes: Sequence[Shape]) -> tuple[float, float]:
    caller = Caller(model, shapes)
    loaded = megabytes()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    for shape in shapes:
        caller.run(shape)
    return loaded, megabytes("VmHWM")


def flat(model: Path, shapes: Sequence[Shape]) -> Figures:
    """Peak resident memory for the largest shape alone, and for all with the largest in their middle."""
    middle = len(shapes) // 2
    loaded, alone = in_fresh_process(peak_after, model, shapes[:1])
    _, together = in_fresh_process(peak_after, model, [*shapes[middle:], *shapes[:middle]])
    return {"loaded_mb": loaded, "largest_alone_mb": alone, "all_shapes_mb": together}


def shrink(model: Path, shapes: Sequence[Shape]) -> Figures:
    """Resident memory after the largest shape, the smallest, and try_shrink_memory."""
    caller = Caller(model, shapes)
    loaded = megabytes()
    caller.run(shapes[0])
    largest = megabytes()
    caller.run(min(shapes, key=math.prod))
    caller.predictor.try_shrink_memory()
    return {"loaded_mb": loaded, "after_largest_mb": largest, "shrunk_mb": megabytes()}


def clones(model: Path, shapes: Sequence[Shape]) -> Figures:
    """What the first run adds to resident memory, and what each of ten clones adds with a run of its own."""
    caller = Caller(model, shapes)
    loaded = megabytes()
    caller.run(shapes[0])
    one = megabytes()
    made = [caller.predictor.clone() for _ in range(10)]
    idle = megabytes()
    for clone in made:
        caller.run(shapes[0], clone)
    return {
        "first_run_mb": one - loaded,
        "idle_clone_mb": (idle - one) / 10,
        "clone_mb": (megabytes() - one) / 10,
    }


def in_turns(shapes: Sequence[Shape], **runs: Callable[[Shape], object]) -> Figures:
    """Milliseconds a call: the median of three turns at each shape, averaged over the shapes."""
    times: dict[str, list[list[float]]] = {name: [[] for _ in shapes] for name in runs}
    for _ in range(3):
        for name, run in runs.items():
            for shape, samples in zip(shapes, times[name], strict=True):
                start = time.perf_counter()
                run(shape)
                samples.append(time.perf_counter() - start)
    return {f"{name}_ms": 1e3 * statistics.mean(map(statistics.median, each)) for name, each in times.items()}


def shrink_cost(model: Path, shapes: Sequence[Shape]) -> Figures:
    """Time with and without try_shrink_memory after every run."""
    kept, shrunk = Caller(model, shapes), Caller(model, shapes)

    def run_and_shrink(shape: Shape) -> None:
        shrunk.run(shape)
        shrunk.predictor.try_shrink_memory()

    return in_turns(shapes, kept=kept.run, shrunk=run_and_shrink)


def one_core(model: Path, shapes: Sequence[Shape]) -> Figures:
    """Time with one thread and with ten, where one core is permitted."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    return in_turns(shapes, one=Caller(model, shapes).run, ten=Caller(model, shapes, 10).run)


def cancel(model: Path, shapes: Sequence[Shape]) -> Figures:
    """From cancel() to the error, at twenty moments in a run of the largest shape."""
    caller = Caller(model, shapes)
    duration = in_turns(shapes[:1], run=caller.run)["run_ms"]
    asked: list[float] = []
    waits = []

    def ask() -> None:
        asked.append(time.perf_counter())
        caller.predictor.cancel()

    for moment in np.linspace(0.02, 0.9, 20):
        timer = threading.Timer(moment * duration / 1e3, ask)
        timer.start()
        try:
            caller.predictor.run()
        except oarlock.StoppedError:
            waits.append(1e3 * (time.perf_counter() - asked[-1]))
        timer.join()
    return {"run_ms": duration, "median_wait_ms": statistics.median(waits), "longest_wait_ms": max(waits)}


def load_and_run(model: Path, width: int) -> Figures:
    before, start = megabytes(), time.perf_counter()
    Caller(model, [(1, width)]).run((1, width))
    return {"ms": 1e3 * (time.perf_counter() - start), "peak_mb": megabytes("VmHWM") - before}


def depth() -> Figures:
    """Time and memory to load a chain of operators and run it once, by their number."""
    figures = {}
    for operators in (500, 5_000, 50_000):
        with tempfile.TemporaryDirectory() as folder:
            write_deep_model(Path(folder), operators // OPERATORS_IN_BLOCK, 8)
            figures[str(operators)] = in_fresh_process(load_and_run, Path(folder), 8)
    return figures


def denormals() -> Figures:
    """Time with ordinary weights and with denormal ones."""
    shapes = [(256, 256)] * 10
    with tempfile.TemporaryDirectory() as folder:
        write_deep_model(Path(folder, "normal"), 8, 256)
        write_deep_model(Path(folder, "denormal"), 8, 256, gain=1e-39)
        return in_turns(shapes, **{path.name: Caller(path, shapes).run for path in Path(folder).iterdir()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for measure in (flat, shrink, clones, shrink_cost, one_core, cancel):
        command = commands.add_parser(measure.__name__, help=measure.__doc__)
        command.add_argument("model", type=Path, help="one with a single float32 input")
        command.add_argument("shape")
        command.add_argument("--count", type=int, default=20, help="how many shapes to draw")
        command.set_defaults(measure=measure)
    for alone in (depth, denormals):
        commands.add_parser(alone.__name__, help=alone.__doc__).set_defaults(measure=alone)
    given = parser.parse_args()
    arguments = (given.model, random_shapes(given.shape, given.count)) if "model" in given else ()
    print(json.dumps(given.measure(*arguments)))


if __name__ == "__main__":
    main()
