"""The threads that run requests, and the bound on how many may wait for them."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import TypeVar

from prometheus_client import Gauge, Histogram

from oarlock.serve.rest import Refusal

Result = TypeVar("Result")

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
ACCEPTED = Gauge("oarlock_requests_in_flight", "Requests that are arriving, waiting or running")
CAPACITY = Gauge("oarlock_request_capacity", "The most requests in flight")
WAITING = Histogram("oarlock_queue_seconds", "Time spent waiting for a clone", ["model"], buckets=SECONDS)
RUNNING = Histogram("oarlock_run_seconds", "Time to decode, run and encode", ["model"], buckets=SECONDS)


class Pool:
    """Shared by all models, since they share the processor. Only the event loop's thread may use it.

    A Model makes a clone for each thread that calls it at once, so the threads bound the clones too.
    """

    def __init__(self, clones: int, queue: int) -> None:
        self.clones, self.queue = clones, queue
        self._threads = ThreadPoolExecutor(clones, "oarlock")
        self._accepted = 0
        ACCEPTED.set_function(lambda: self._accepted)
        CAPACITY.set(clones + queue)

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        """Hold a place for one request, or refuse it at once."""
        if self._accepted >= self.clones + self.queue:
            reason = f"the server is full, with {self._accepted} requests in flight; try again"
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, reason)
        self._accepted += 1
        try:
            yield
        finally:
            self._accepted -= 1

    async def run(self, model_name: str, work: Callable[[], Result]) -> Result:
        queued = time.monotonic()

        def timed() -> Result:
            WAITING.labels(model_name).observe(time.monotonic() - queued)
            with RUNNING.labels(model_name).time():
                return work()

        return await asyncio.get_running_loop().run_in_executor(self._threads, timed)
