#!/usr/bin/env python3
"""Reads the text in a picture with PP-OCR: prints its lines, and saves the picture with their boxes.

Needs the package's extra: pip install '.[ocr]'
"""

import argparse
import math
import sys
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

import oarlock

Array = np.ndarray[Any, Any]

LONGEST_SIDE = 960  # The detector sees the picture at about this size.
TEXT_PROBABILITY = 0.3  # A pixel above it belongs to some text.
BOX_PROBABILITY = 0.6  # A region whose mean is lower is dropped.
BOX_GROWTH = 1.5  # The detector marks only the core of a line.
LINE_HEIGHT = 48
LINE_WIDTH = 320  # The recogniser was trained on lines padded to this width.
LOWEST_SCORE = 0.5


class Line(NamedTuple):
    box: Array  # Four corners, clockwise from the top left.
    text: str
    score: float


def find_model(name: str) -> Path:
    """Return the folder `name`, or download that model from PaddlePaddle's page on huggingface.co."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name if "/" in name else f"PaddlePaddle/{name}"))
    except Exception as error:  # Which ones depends on the hub client's version.
        reason = str(error).partition("\n")[0]
        raise OSError(f"{name} is not a folder, and downloading it failed: {reason}") from error


def read_characters(folder: Path, dictionary: Path | None) -> list[str]:
    """Return the text of each of the recogniser's classes. The first is the blank."""
    settings = folder / "inference.yml"
    if dictionary is not None:
        characters = dictionary.read_text(encoding="utf-8-sig").rstrip("\n").split("\n")
    else:
        import yaml

        try:
            # The base loader leaves every value as text.
            characters = yaml.load(settings.read_bytes(), yaml.BaseLoader)["PostProcess"]["character_dict"]
        except (FileNotFoundError, KeyError, TypeError):
            raise OSError(f"no inference.yml in {folder} lists characters; give --dictionary FILE") from None
        except yaml.YAMLError as error:
            raise ValueError(f"{settings}: {error}") from None
    return ["", *characters, " "]


def read_picture(path: Path) -> Array:
    """Return the picture in BGR, with any transparent parts on white."""
    content = np.frombuffer(path.read_bytes(), np.uint8)
    picture = cv2.imdecode(content, cv2.IMREAD_COLOR) if content.size else None
    if picture is None:
        raise OSError(f"{path} cannot be read as a picture")
    layers = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    if layers is None or layers.shape != (*picture.shape[:2], 4) or layers.dtype.kind != "u":
        return picture
    opacity = layers[..., 3:] / np.iinfo(layers.dtype.name).max
    on_white: Array = np.rint(255 - opacity * (255 - picture)).astype(np.uint8)
    return on_white


def as_batch(picture: Array) -> Array:
    return picture.astype(np.float32).transpose(2, 0, 1)[np.newaxis]


def text_probabilities(detector: oarlock.Model, picture: Array) -> Array:
    scale = min(LONGEST_SIDE / max(picture.shape[:2]), 2)
    height, width = (max(round(side * scale / 32), 1) * 32 for side in picture.shape[:2])
    pixels = cv2.resize(picture, (width, height)) / 255
    probabilities: Array = detector(as_batch((pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)))[0, 0]
    return probabilities


def mean_inside(probabilities: Array, contour: Array) -> float:
    left, top, width, height = cv2.boundingRect(contour)
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [contour], (1,), offset=(-left, -top))
    return float(probabilities[top : top + height, left : left + width][mask > 0].mean())


def clockwise(corners: Array) -> Array:
    by_x = sorted(corners, key=lambda corner: corner[0])
    top_left, bottom_left = sorted(by_x[:2], key=lambda corner: corner[1])
    top_right, bottom_right = sorted(by_x[2:], key=lambda corner: corner[1])
    return np.array([top_left, top_right, bottom_right, bottom_left], np.float32)


def find_boxes(probabilities: Array, picture_shape: tuple[int, ...]) -> list[Array]:
    """Return a box round each line of text, in the picture's coordinates."""
    scale = (picture_shape[1] / probabilities.shape[1], picture_shape[0] / probabilities.shape[0])
    marked = (probabilities > TEXT_PROBABILITY).astype(np.uint8)
    boxes = []
    for contour in cv2.findContours(marked, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        centre, (width, height), angle = cv2.minAreaRect(contour)
        if min(width, height) < 3 or mean_inside(probabilities, contour) < BOX_PROBABILITY:
            continue
        growth = BOX_GROWTH * width * height / (width + height)
        boxes.append(clockwise(cv2.boxPoints((centre, (width + growth, height + growth), angle)) * scale))
    return boxes


def in_reading_order(boxes: list[Array]) -> list[Array]:
    """Boxes whose middles are within half a line's height share a row."""
    rows: list[list[Array]] = []
    for box in sorted(boxes, key=lambda box: box[:, 1].mean()):
        if rows and box[:, 1].mean() - rows[-1][0][:, 1].mean() < math.dist(box[0], box[3]) / 2:
            rows[-1].append(box)
        else:
            rows.append([box])
    return [box for row in rows for box in sorted(row, key=lambda box: box[0, 0])]


def straighten(picture: Array, box: Array) -> Array:
    width, height = round(math.dist(box[0], box[1])) or 1, round(math.dist(box[0], box[3])) or 1
    upright = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    transform = cv2.getPerspectiveTransform(box, upright)
    strip = cv2.warpPerspective(
        picture, transform, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return np.rot90(strip) if height >= 1.5 * width else strip


def decode(probabilities: Array, characters: list[str]) -> tuple[str, float]:
    """Take the best class of each step, then drop repeats and blanks."""
    if probabilities.shape[1] != len(characters):
        raise ValueError(f"the model has {probabilities.shape[1]} classes, the dictionary {len(characters)}")
    best = probabilities.argmax(axis=1)
    kept = (best != 0) & (np.diff(best, prepend=0) != 0)
    score = float(probabilities.max(axis=1)[kept].mean()) if kept.any() else 0.0
    return "".join(characters[index] for index in best[kept]), score


def recognise(recogniser: oarlock.Model, strip: Array, characters: list[str]) -> tuple[str, float]:
    width = math.ceil(LINE_HEIGHT * strip.shape[1] / strip.shape[0])
    pixels = np.zeros((LINE_HEIGHT, max(width, LINE_WIDTH), 3), np.float32)
    pixels[:, :width] = cv2.resize(strip, (width, LINE_HEIGHT)) / 127.5 - 1
    return decode(recogniser(as_batch(pixels))[0], characters)


def read_lines(
    picture: Array, detector: oarlock.Model, recogniser: oarlock.Model, characters: list[str]
) -> list[Line]:
    boxes = in_reading_order(find_boxes(text_probabilities(detector, picture), picture.shape))
    lines = [Line(box, *recognise(recogniser, straighten(picture, box), characters)) for box in boxes]
    return [line for line in lines if line.score >= LOWEST_SCORE]


def annotate(picture: Array, lines: list[Line]) -> Array:
    """Draw each box, with its line's number."""
    drawn = picture.copy()
    for number, line in enumerate(lines, 1):
        corners = line.box.round().astype(np.int32)
        cv2.polylines(drawn, [corners], True, (0, 160, 0), 1, cv2.LINE_AA)
        place = (max(int(corners[0, 0]), 0), max(int(corners[0, 1]), 10))
        cv2.putText(drawn, str(number), place, cv2.FONT_HERSHEY_SIMPLEX, 0.4, (0, 0, 220), 1, cv2.LINE_AA)
    return drawn


def run(options: argparse.Namespace) -> None:
    picture = read_picture(options.picture)
    if options.output.exists() and options.output.samefile(options.picture):
        raise OSError(f"the boxes would be drawn over {options.picture}; give --output another file")
    detector = oarlock.load(find_model(options.det))
    recogniser_folder = find_model(options.rec)
    recogniser = oarlock.load(recogniser_folder)
    characters = read_characters(recogniser_folder, options.dictionary)

    lines = read_lines(picture, detector, recogniser, characters)
    for line in lines:
        print(line.text)
    options.output.write_bytes(cv2.imencode(options.output.suffix, annotate(picture, lines))[1].tobytes())


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--det", default="PP-OCRv5_mobile_det", help="the detector: a folder or a name")
    parser.add_argument("--rec", default="PP-OCRv5_mobile_rec", help="the recogniser: a folder or a name")
    parser.add_argument("--dictionary", type=Path, help="a character a line, if --rec has no inference.yml")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("picture", type=Path)
    add_model_arguments(parser)
    parser.add_argument("--output", type=Path, default="ocr.png", help="the annotated picture")
    try:
        run(parser.parse_args())
    except (OSError, ValueError, cv2.error) as error:
        sys.exit(f"ocr.py: {error}")


if __name__ == "__main__":
    main()
