"""The command line of the server."""

import argparse
import importlib.util
import re
import sys
from collections.abc import Callable
from pathlib import Path

import oarlock
from oarlock._core import cpu_quota

MODEL_NAME = re.compile(r"\w[\w.-]*")  # It becomes part of a URL.
NAMELESS_FILES = {"inference", "model", "__model__"}
WAITING_PER_CLONE = 16


def name_and_path(argument: str) -> tuple[str, Path]:
    """Split [NAME=]MODEL. Without a name, a model has that of its file or, failing that, of its folder."""
    name, equals, location = argument.partition("=")
    path = Path(location)
    if not equals or "/" in name or Path(argument).exists():
        path = Path(argument)
        whole = path.absolute()
        if whole.is_dir():
            name = whole.resolve().name if whole.name == ".." else whole.name
        else:
            name = whole.stem if whole.is_file() else whole.name
            name = whole.parent.name if name in NAMELESS_FILES else name
    if not MODEL_NAME.fullmatch(name):
        raise argparse.ArgumentTypeError(
            f'"{name}" cannot name a model; write NAME=MODEL, with letters, digits, "_", "." and "-" in NAME'
        )
    return name, path


def between(lowest: int, highest: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not lowest <= int(text) <= highest:
            raise argparse.ArgumentTypeError(f"{text} is not from {lowest} to {highest}")
        return int(text)

    return integer


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="oarlock serve", description="Serves models by the Open Inference Protocol, over REST and gRPC."
    )

    def number(flag: str, lowest: int, highest: int, default: int | None, meaning: str) -> None:
        shown = "" if default is None else f" (default: {default})"
        parser.add_argument(
            flag, type=between(lowest, highest), default=default, metavar="N", help=meaning + shown
        )

    parser.add_argument(
        "models",
        nargs="+",
        type=name_and_path,
        metavar="[NAME=]MODEL",
        help="a folder, a prefix or a program file",
    )
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    number("--port", 0, 65534, 8080, "the port for REST and metrics; 0 takes any that is free")
    number("--grpc-port", 0, 65535, None, "the port for gRPC (default: the next one)")
    number("--threads", 1, 1024, 1, "threads for each request")
    number("--clones", 1, 4096, None, "requests that run at once (default: the CPU quota / threads)")
    number(
        "--queue", 0, 1 << 20, None, f"requests that may wait (default: {WAITING_PER_CLONE} for each clone)"
    )
    number("--max-request-mib", 1, 2047, 64, "the largest request")
    number(
        "--grace", 1, 3600, 30, "seconds for a request to arrive, and for accepted ones to finish on SIGTERM"
    )
    options = parser.parse_intermixed_args()

    names = [name for name, _ in options.models]
    for name in names:
        if names.count(name) > 1:
            parser.error(f'two models are named "{name}"; tell them apart with NAME=MODEL')
    if options.grpc_port is None:
        options.grpc_port = options.port and options.port + 1
    if options.clones is None:
        options.clones = max(cpu_quota() // options.threads, 1)
    if options.queue is None:
        options.queue = WAITING_PER_CLONE * options.clones
    return options


def main() -> None:
    options = parse_arguments()
    if importlib.util.find_spec("kserve") is None:
        sys.exit("oarlock serve: KServe is not installed; run pip install 'oarlock[serve]'")
    try:
        models = {name: oarlock.load(path, threads=options.threads) for name, path in options.models}

        del sys.argv[1:]  # Importing KServe parses the command line.
        from oarlock.serve.pool import Pool
        from oarlock.serve.server import Listening, serve

        listening = Listening(
            options.host, options.port, options.grpc_port, options.max_request_mib << 20, options.grace
        )
        serve(models, Pool(options.clones, options.queue), listening)
    except (oarlock.Error, OSError) as error:
        sys.exit(f"oarlock serve: {error}")


if __name__ == "__main__":
    main()
