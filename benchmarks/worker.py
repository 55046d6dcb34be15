"""One engine with one model, in a process of its own, which runs only when it is asked to."""

import contextlib
import importlib
import multiprocessing
import re
import statistics
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from engines import ENGINES, Arrays, Files
from numpy.typing import NDArray

MIN_CALLS_IN_ROUND = 3


class EngineError(Exception):
    """The engine refused the model, or its process died."""


@dataclass
class FirstRun:
    seconds: float  # To load the model and run it once. Importing the engine is left out.
    outputs: list[NDArray[Any]]


@dataclass
class Round:
    median_seconds: float
    peak_bytes: int  # Of the whole process, so far.


def _peak_bytes() -> int:
    # getrusage would also count what the parent held when it forked.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def _serve(connection: Connection, engine: str, files: Files, inputs: Arrays, threads: int) -> None:
    try:
        module_name, load = ENGINES[engine]
        module = importlib.import_module(module_name)
        start = time.perf_counter()
        run = load(module, files, threads)
        outputs = run(inputs)
        connection.send(FirstRun(time.perf_counter() - start, outputs))
        while True:
            end = connection.recv() + time.perf_counter()
            times: list[float] = []
            while len(times) < MIN_CALLS_IN_ROUND or time.perf_counter() < end:
                start = time.perf_counter()
                run(inputs)
                times.append(time.perf_counter() - start)
            connection.send(Round(statistics.median(times), _peak_bytes()))
    except Exception as error:
        with contextlib.suppress(BrokenPipeError):
            connection.send(EngineError(" ".join(str(error).split())[:300] or repr(error)))


class Worker:
    def __init__(self, engine: str, files: Files, inputs: Arrays, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, engine, files, inputs, threads))
        self._process.start()
        far_end.close()

    def first_run(self) -> FirstRun:
        result: FirstRun = self._receive()
        return result

    def round(self, seconds: float) -> Round:
        self._connection.send(seconds)
        result: Round = self._receive()
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive(self) -> Any:
        try:
            message = self._connection.recv()
        except EOFError:
            self._process.join()
            raise EngineError(f"its process ended with status {self._process.exitcode}") from None
        if isinstance(message, EngineError):
            raise message
        return message
