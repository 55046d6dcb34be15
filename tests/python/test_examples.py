"""The steps of examples/ocr.py that lie around its models. test_packaging.py builds and runs word2vec."""

import importlib
import sys

import numpy as np
import pytest
from api_support import ROOT, run, with_python_path

pytest.importorskip("cv2")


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
    (tmp_path / "keys.txt").write_text("a\nb\n")
    characters = ocr.read_characters(tmp_path, tmp_path / "keys.txt")
    assert ocr.decode(np.eye(4)[[1, 1, 0, 1, 3, 2, 2]], characters) == ("aa b", 1)
    with pytest.raises(ValueError, match="5 classes"):
        ocr.decode(np.eye(5), characters)


def test_a_missing_picture_is_one_line():
    done = run(sys.executable, ROOT / "examples" / "ocr.py", "absent.png", status=1, env=with_python_path())
    assert done.stderr == "ocr.py: absent.png cannot be read as a picture\n"
