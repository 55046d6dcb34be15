"""Quantises PP-OCR's detector and recogniser, and counts the characters that change in a folder of pictures.

Needs the `ocr` extra, and the `oarlock` command on the PATH.
"""

import argparse
import itertools
import runpy
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import oarlock

Array = np.ndarray[Any, Any]
Network = Callable[[Array], Any]

OCR = argparse.Namespace(**runpy.run_path(str(Path(__file__).resolve().parents[1] / "examples" / "ocr.py")))


def read_pictures(folder: Path) -> list[Array]:
    return [picture for path in sorted(folder.iterdir()) if (picture := cv2.imread(str(path))) is not None]


def read_text(detector: Network, recogniser: Network, characters: list[str], picture: Array) -> str:
    boxes = OCR.in_reading_order(OCR.find_boxes(OCR.text_probabilities(detector, picture), picture.shape))
    lines = [OCR.recognise(recogniser, OCR.straighten(picture, box), characters) for box in boxes]
    return "\n".join(text for text, score in lines if score >= OCR.LOWEST_SCORE)


def edit_distance(a: str, b: str) -> int:
    above = list(range(len(b) + 1))
    for i, left in enumerate(a, 1):
        row = [i]
        for j, right in enumerate(b):
            row.append(min(row[j] + 1, above[j + 1] + 1, above[j] + (left != right)))
        above = row
    return above[-1]


def saving_inputs(network: Network, folder: Path) -> Network:
    folder.mkdir(parents=True)
    numbers = itertools.count()

    def run(x: Array) -> Any:
        np.save(folder / f"{next(numbers):05}.npy", x)
        return network(x)

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, help="the folder of pictures to read")
    parser.add_argument("output", type=Path, help="a new folder for the samples and the quantised models")
    parser.add_argument("--det", type=Path, required=True)
    parser.add_argument("--rec", type=Path, required=True)
    parser.add_argument("--dictionary", type=Path, help="a character a line, if --rec has no inference.yml")
    parser.add_argument("--samples", type=Path, help="other pictures to quantise with")
    options, flags = parser.parse_known_args()
    characters = OCR.read_characters(options.rec, options.dictionary)
    exact = oarlock.load(options.det), oarlock.load(options.rec)

    folders = [options.output / f"{name}-samples" for name in ("det", "rec")]
    recorders = saving_inputs(exact[0], folders[0]), saving_inputs(exact[1], folders[1])
    for picture in read_pictures(options.samples or options.pictures):
        read_text(*recorders, characters, picture)
    for name, folder in zip(("det", "rec"), folders, strict=True):
        places = ["--samples", folder, "--output", options.output / name]
        subprocess.run(["oarlock", "quantize", getattr(options, name), *places, *flags], check=True)
    rounded = oarlock.load(options.output / "det"), oarlock.load(options.output / "rec")

    pictures = read_pictures(options.pictures)
    random = np.random.default_rng(0)
    noisy = [(each + random.integers(-1, 2, each.shape)).clip(0, 255).astype(np.uint8) for each in pictures]
    expected = [read_text(*exact, characters, picture) for picture in pictures]
    total = sum(len(text.replace("\n", "")) for text in expected)
    for label, networks, shown in [
        ("int8 detector", (rounded[0], exact[1]), pictures),
        ("int8 recogniser", (exact[0], rounded[1]), pictures),
        ("both int8", rounded, pictures),
        ("float, with noise of one grey level", exact, noisy),
    ]:
        texts = [read_text(*networks, characters, picture) for picture in shown]
        changes = list(map(edit_distance, texts, expected))
        print(f"{label}: {sum(changes)} of {total} characters changed; by picture {changes}")


if __name__ == "__main__":
    main()
