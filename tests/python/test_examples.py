"""The steps of examples/ocr.py that lie around its models. test_packaging.py builds and runs word2vec."""

import importlib
import sys

import numpy as np
import pytest
from api_support import ROOT, run, with_python_path

cv2 = pytest.importorskip("cv2")


@pytest.fixture
def ocr(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module("ocr")


def test_boxes_surround_confident_regions_in_reading_order(ocr):
    probabilities = np.zeros((100, 200), np.float32)
    probabilities[12:22, 10:60] = probabilities[10:20, 120:180] = probabilities[60:70, 30:90] = 0.9
    probabilities[85:95, 10:60] = 0.4
    boxes = ocr.in_reading_order(ocr.find_boxes(probabilities, (200, 400, 3)))
    assert [box.mean(axis=0).round().tolist() for box in boxes] == [[69, 33], [299, 29], [119, 129]]
    assert (boxes[0][0] < (20, 24)).all()
    assert (boxes[0][2] > (120, 44)).all()


def test_decoding_drops_repeats_and_blanks(ocr, tmp_path):
    (tmp_path / "keys.txt").write_text("\ufeffa\r\nb\r\n\r\n", "utf-8")
    characters = ocr.read_characters(tmp_path, tmp_path / "keys.txt")
    assert ocr.decode(np.eye(4)[[1, 1, 0, 1, 3, 2, 2]], characters) == ("aa b", 1)
    with pytest.raises(ValueError, match="5 classes"):
        ocr.decode(np.eye(5), characters)


def test_characters_come_from_the_recognisers_settings(ocr, tmp_path):
    pytest.importorskip("yaml")
    settings = tmp_path / "inference.yml"
    settings.write_text("PostProcess: {character_dict: [a, ~, '0']}")
    assert ocr.read_characters(tmp_path, None) == ["", "a", "~", "0", " "]
    settings.write_text("PostProcess: {name: DBPostProcess}")
    with pytest.raises(OSError, match="give --dictionary"):
        ocr.read_characters(tmp_path, None)
    settings.write_text("PostProcess: {")
    with pytest.raises(ValueError, match=r"inference\.yml"):
        ocr.read_characters(tmp_path, None)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_ink_on_a_transparent_picture_is_seen(ocr, tmp_path, dtype):
    cv2.imwrite(str(tmp_path / "ink.png"), np.array([[[0, 0, 0, 0], [0, 0, 0, np.iinfo(dtype).max]]], dtype))
    assert ocr.read_picture(tmp_path / "ink.png").tolist() == [[[255] * 3, [0] * 3]]


@pytest.mark.parametrize(("name", "cause"), [("absent.png", "No such file"), ("ocr.png", "give --output")])
def test_a_picture_that_is_missing_or_would_be_lost_is_one_line(tmp_path, name, cause):
    cv2.imwrite(str(tmp_path / "ocr.png"), np.zeros((8, 8), np.uint8))
    script = [sys.executable, ROOT / "examples" / "ocr.py", name, "--det", ".", "--rec", "."]
    done = run(*script, status=1, cwd=tmp_path, env=with_python_path())
    assert cause in done.stderr and done.stderr.count("\n") == 1
