"""Starts the server for a test, and talks to it with NVIDIA's client."""

import contextlib
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request

import psutil
import tritonclient.grpc
import tritonclient.http
from api_support import with_python_path
from tritonclient.utils import np_to_triton_dtype

SUM, BEST = (f"save_infer_model/scale_{index}.tmp_0" for index in range(2))  # The dense model's outputs.
PATIENCE = 300  # Seconds. Only a failing test waits for them.


class Server:
    def __init__(self, process):
        self.process = process
        lines = []
        while not (found := re.search(r"http://(\S+) and grpc://(\S+)", lines[-1] if lines else "")):
            lines.append(process.stderr.readline())
            assert lines[-1], "".join(lines)
        self.rest, self.grpc = found.groups()

    def client(self, protocol):
        if protocol == "grpc":
            return tritonclient.grpc.InferenceServerClient(self.grpc)
        return tritonclient.http.InferenceServerClient(self.rest, network_timeout=PATIENCE)

    def infer(self, protocol, model, arrays, outputs=(), **options):
        """`protocol` is "grpc", "rest" with binary tensors, or "json"."""
        triton = tritonclient.grpc if protocol == "grpc" else tritonclient.http
        text = {"binary_data": False} if protocol == "json" else {}
        inputs = [
            triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(
                array, **text
            )
            for name, array in arrays.items()
        ]
        wanted = [triton.InferRequestedOutput(name, **text) for name in outputs]
        with self.client(protocol) as client:
            return client.infer(model, inputs, outputs=wanted, **options)

    def http(self, path, body=None, headers=None):
        return http(f"http://{self.rest}{path}", body, headers)

    def metric(self, series):
        found = re.search(rf"^{re.escape(series)} (\S+)$", self.http("/metrics")[1].decode(), re.MULTILINE)
        return float(found[1]) if found else 0


@contextlib.contextmanager
def serving(*arguments, python=("-m", "oarlock.serve")):
    command = [sys.executable, *python, *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=with_python_path()) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


def http(url, body=None, headers=None):
    """Return the response's status and body."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, body, headers or {}), timeout=PATIENCE) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def listening_hosts(pid):
    """Return the addresses on which a process and its descendants listen."""
    hosts = set()
    for process in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            hosts |= {each.laddr.ip for each in process.connections() if each.status == psutil.CONN_LISTEN}
    return {host.removeprefix("::ffff:") for host in hosts}
