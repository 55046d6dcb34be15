#!/usr/bin/env python3
"""Loads the server on loopback with lines for a PP-OCR recogniser. Needs oarlock[serve] and tritonclient."""

import argparse
import contextlib
import itertools
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import psutil
import tritonclient.grpc
import tritonclient.http
from numpy.typing import NDArray
from tritonclient.utils import InferenceServerException

import oarlock

Array = NDArray[np.float32]
Call = Callable[[Array], Array]
CLIENTS = {"rest": tritonclient.http, "grpc": tritonclient.grpc}
LINE_HEIGHT = 48
CPUS = sorted(os.sched_getaffinity(0))


class Server(NamedTuple):
    process: psutil.Process
    addresses: dict[str, str]
    model: oarlock.Model  # The same model, in this process.

    def connect(self, protocol: str) -> Call:
        """Return a function for one thread."""
        triton = CLIENTS[protocol]
        client = triton.InferenceServerClient(self.addresses[protocol])

        def call(line: Array) -> Any:
            tensor = triton.InferInput(self.model.input_names[0], list(line.shape), "FP32")
            return client.infer("rec", [tensor.set_data_from_numpy(line)]).as_numpy(
                self.model.output_names[0]
            )

        return call


@contextlib.contextmanager
def start(model: str, clones: int) -> Iterator[Server]:
    command = [sys.executable, "-m", "oarlock.serve", f"rec={model}", "--port=0", f"--clones={clones}"]
    os.sched_setaffinity(0, CPUS[:clones])
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            greeting = process.stderr.readline()
            found = re.search(r"http://(?P<rest>\S+) and grpc://(?P<grpc>\S+)", greeting)
            if not found:
                sys.exit(greeting + process.stderr.read())
            yield Server(psutil.Process(process.pid), found.groupdict(), oarlock.load(model, threads=1))
        finally:
            process.terminate()


def random_line(width: int, batch: int = 1, channels: int = 3) -> Array:
    return (
        np.random.default_rng(width).uniform(-1, 1, (batch, channels, LINE_HEIGHT, width)).astype(np.float32)
    )


def rate(connect: Callable[[], Call], callers: int, seconds: float) -> float:
    """Return lines a second, with each caller sending its next as soon as it has an answer."""
    lines = [random_line(width) for width in (320, 480, 352, 640, 416)]

    def keep_calling(_: int) -> float:
        call = connect()
        call(lines[0])
        count, began = 0, time.perf_counter()
        while time.perf_counter() - began < seconds:
            for line in lines:
                call(line)
            count += len(lines)
        return count / (time.perf_counter() - began)

    with ThreadPoolExecutor(callers) as threads:
        return sum(threads.map(keep_calling, range(callers)))


def throughput(server: Server, clones: int, seconds: float) -> None:
    ways: dict[str, tuple[Callable[[], Call], int]] = {
        "direct": (lambda: server.model, clones),
        "rest": (lambda: server.connect("rest"), 2 * clones),
        "grpc": (lambda: server.connect("grpc"), 2 * clones),
    }
    rounds = 4  # The first warms up.
    rates: dict[str, list[float]] = {name: [] for name in ways}
    for _, (name, way) in itertools.product(range(rounds), ways.items()):
        # The server has a CPU for each clone, as the direct calls have. Its clients get any that are left.
        os.sched_setaffinity(0, CPUS[:clones] if name == "direct" else CPUS[clones:] or CPUS)
        rates[name].append(rate(*way, seconds / rounds / len(ways)))
    medians = {name: statistics.median(measured[1:]) for name, measured in rates.items()}
    for name, median in medians.items():
        print(f"{name:6} {median:7.1f} lines/s  {median / medians['direct']:4.0%}")


def endurance(server: Server, seconds: float, pace: float) -> bool:
    """Send lines of changing shapes, a tenth of them bad. Compare each answer with a direct call's."""
    shapes = list(itertools.product(range(16, 200, 8), (1, 2)))
    lines = [random_line(*shape) for shape in shapes]
    answers = [server.model(line) for line in lines]
    bad_lines = [random_line(64, channels=4), random_line(64)[0], random_line(0)]
    end = time.monotonic() + seconds
    protocols = [*CLIENTS] * 2

    def keep_calling(seed: int) -> Counter[str]:
        call, chance, outcomes = server.connect(protocols[seed]), random.Random(seed), Counter[str]()
        while time.monotonic() < end:
            time.sleep(chance.expovariate(pace / len(protocols)))
            good, index = chance.random() > 0.1, chance.randrange(len(lines))
            try:
                answer = call(lines[index] if good else chance.choice(bad_lines))
                outcome = "right" if good and np.array_equal(answer, answers[index]) else "wrong"
            except InferenceServerException as error:
                blamed = error.status() in ("400", "StatusCode.INVALID_ARGUMENT")
                outcome = "refused" if blamed and not good else f"lost ({error})"
            outcomes[outcome] += 1
        return outcomes

    with ThreadPoolExecutor(len(protocols)) as threads:
        counts = threads.map(keep_calling, range(len(protocols)))
        for tenth in range(1, 11):
            time.sleep(max(end - seconds * (1 - tenth / 10) - time.monotonic(), 0))
            print(
                f"{seconds * tenth / 10:5.0f} s  {server.process.memory_info().rss / 2**20:6.1f} MiB",
                flush=True,
            )
        outcomes = sum(counts, Counter[str]())
    print(dict(outcomes))
    return set(outcomes) <= {"right", "refused"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["throughput", "endurance"])
    parser.add_argument("model", help="a recogniser of lines 48 pixels high")
    parser.add_argument("--clones", type=int, default=max(len(CPUS) // 2, 1))
    parser.add_argument("--seconds", type=float, help="default: 15 for throughput, 600 for endurance")
    parser.add_argument("--pace", type=float, default=20, help="requests a second, for endurance")
    options = parser.parse_args()
    with start(options.model, options.clones) as server:
        if options.mode == "throughput":
            throughput(server, options.clones, options.seconds or 15)
        elif not endurance(server, options.seconds or 600, options.pace):
            sys.exit("Some requests were lost, or answered wrongly.")


if __name__ == "__main__":
    main()
