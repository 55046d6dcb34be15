#!/usr/bin/env python3
"""Reads a folder of pictures with PP-OCR on Ray, and writes a row of Parquet for each.

Needs the package's extras: pip install '.[ocr,ray]'
"""

import argparse
import contextlib
import math
import os
import sys
from pathlib import Path
from typing import Any

import cv2
import ocr
import pyarrow as pa
import ray

import oarlock.ray

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
PICTURES_PER_BLOCK = 8  # A block is what a worker takes at once, and what is done again if it dies.
READERS_PER_WRITER = 16
LINE = pa.struct({"text": pa.string(), "score": pa.float32(), "box": pa.list_(pa.list_(pa.float32()))})
SCHEMA = pa.schema({"path": pa.string(), "text": pa.string(), "lines": pa.list_(LINE), "error": pa.string()})


class Reader:
    """Ray makes one in each worker, so the models are loaded once."""

    def __init__(self, folder: Path, detector: Path, recogniser: Path, dictionary: Path | None) -> None:
        cv2.setNumThreads(oarlock.ray.cpu_share())
        self.folder, self.characters = folder, ocr.read_characters(recogniser, dictionary)
        self.detector, self.recogniser = oarlock.ray.load(detector), oarlock.ray.load(recogniser)

    def __call__(self, batch: pa.Table) -> pa.Table:
        return pa.Table.from_pylist([self.row(path) for path in batch["path"].to_pylist()], SCHEMA)

    def row(self, path: bytes) -> dict[str, Any]:
        name = path.decode(errors="backslashreplace")
        try:
            picture = ocr.read_picture(self.folder / os.fsdecode(path))
            lines = ocr.read_lines(picture, self.detector, self.recogniser, self.characters)
        except (OSError, oarlock.Error, cv2.error, MemoryError) as error:
            return {"path": name, "error": str(error).encode(errors="backslashreplace").decode()}
        found = [{"text": line.text, "score": line.score, "box": line.box.tolist()} for line in lines]
        return {"path": name, "text": "\n".join(line.text for line in lines), "lines": found}


def find_pictures(folder: Path) -> list[bytes]:
    """Return paths from `folder`, as bytes: a file's name need not be text."""
    paths = [path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and not path.is_dir()]
    if not paths:
        raise OSError(f"{folder} is not a folder with pictures ({' '.join(sorted(SUFFIXES))})")
    return sorted(os.fsencode(path.relative_to(folder)) for path in paths)


def run(options: argparse.Namespace) -> None:
    paths = find_pictures(options.pictures)
    if options.output.exists() and any(options.output.iterdir()):
        raise OSError(f"{options.output} is not empty, and its rows would mix with the new ones")
    models = [ocr.find_model(name).resolve() for name in (options.det, options.rec)]
    arguments = (options.pictures.resolve(), *models, options.dictionary and options.dictionary.resolve())
    Reader(*arguments)  # A bad model's error is plainer here than from a worker.

    ray.cloudpickle.register_pickle_by_value(ocr)  # The workers' machines need not have these scripts.
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            ray.init(options.address) if options.address else oarlock.ray.local_cluster(options.nodes)
        )
        workers = max(int(ray.cluster_resources()["CPU"]) // options.cpus, 1)
        blocks = math.ceil(len(paths) / PICTURES_PER_BLOCK)
        pictures = ray.data.from_items([{"path": path} for path in paths], override_num_blocks=blocks)
        rows = pictures.map_batches(
            Reader,
            fn_constructor_args=arguments,
            batch_format="pyarrow",
            batch_size=None,
            num_cpus=options.cpus,
            compute=ray.data.ActorPoolStrategy(size=min(workers, blocks)),
        )
        # The readers hold every CPU, so the writing must not wait for one.
        writers = math.ceil(workers / READERS_PER_WRITER)
        rows.write_parquet(
            str(options.output.resolve()), ray_remote_args={"num_cpus": 0}, concurrency=writers
        )
    print(f"Wrote {len(paths)} rows to {options.output}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("pictures", type=Path, help="a folder, searched to any depth")
    parser.add_argument("output", type=Path, help="a new folder, for the Parquet files")
    ocr.add_model_arguments(parser)
    parser.add_argument("--address", help="a Ray cluster whose nodes all see the same folders")
    parser.add_argument(
        "--nodes", type=int, default=1, help="without --address: nodes to start on this machine"
    )
    parser.add_argument("--cpus", type=int, default=1, help="for each worker")
    options = parser.parse_args()
    if min(options.nodes, options.cpus) < 1:
        parser.error("--nodes and --cpus must be at least 1")
    try:
        run(options)
    except (OSError, ValueError) as error:
        sys.exit(f"ocr_ray.py: {error}")


if __name__ == "__main__":
    main()
