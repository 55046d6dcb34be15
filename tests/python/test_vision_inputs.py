"""Bad, empty and extreme inputs to the operators on pictures and boxes."""

import contextlib

import numpy as np
import pytest
from operator_support import MODES, read_table, stored

import oarlock


def zeros(*shape):
    return np.zeros(shape, "float32")


def with_lod(array, *offsets):
    return oarlock.LodArray(array, [list(offsets)] if offsets else [])


@pytest.mark.parametrize(
    ("name", "pattern", "inputs"),
    [
        ("conv2d-1.legacy", "has 3 channels", {"Input": zeros(2, 3, 5, 6)}),
        ("conv2d-1.pir", "rank", {"Input": zeros(2, 4, 5)}),
        ("pool2d-1.legacy", "rank", {"X": zeros(2, 4)}),
        ("unpool-2.legacy", "index 12", {"Indices": [[[[5, 12]], [[0, 7]]]]}),
        ("unpool-2.pir", "index -1", {"Indices": [[[[5, 2]], [[-1, 7]]]]}),
        ("batch_norm.pir", "has 4 channels", {"x": zeros(2, 2, 2, 4)}),
        ("bilinear_interp-1.fluid", "resized to -5 x 3", {"OutSize": [-5, 3]}),
        ("bilinear_interp-1.fluid", "must have 2 numbers", {"OutSize": [5]}),
        ("bilinear_interp_v2-1.pir", "must be positive", {"Scale": [0]}),
        ("temporal_shift-1.pir", "not a multiple of 3", {"X": zeros(4, 5, 1, 2)}),
    ],
)
def test_layer_refuses(name, pattern, inputs):
    stored("layers", name).refuses(pattern, **inputs)


@pytest.mark.parametrize(
    ("name", "pattern", "inputs"),
    [
        ("multiclass_nms3-1.pir", "do not fit the boxes", {"Scores": zeros(2, 3, 21)}),
        ("multiclass_nms3-1.pir", "4, 8, 16, 24 or 32", {"BBoxes": zeros(2, 20, 3)}),
        ("multiclass_nms3-2.pir", "add up to 13", {"RoisNum": [5, 1, 7]}),
        ("multiclass_nms3-2.pir", "-1 boxes", {"RoisNum": [6, -1, 7]}),
        ("multiclass_nms2-1.legacy", "has no LoD", {"BBoxes": with_lod(zeros(20, 3, 4))}),
        ("generate_proposals_v2-1.pir", "anchors", {"Anchors": zeros(3, 4, 2, 4)}),
        ("generate_proposals_v2-1.pir", "2 pictures", {"ImShape": zeros(1, 2)}),
        ("collect_fpn_proposals-2.legacy", "5 boxes but 4 scores", {"MultiLevelScores0": zeros(4, 1)}),
        ("retinanet_detection_output-1.legacy", "at level 1", {"Anchors1": zeros(2, 4)}),
        ("yolo_box-1.pir", "must have 14 channels", {"X": zeros(2, 15, 2, 2)}),
        ("box_coder-2.pir", "need 4 prior boxes", {"TargetBox": zeros(3, 4, 4)}),
        ("box_clip-1.legacy", "among 2 pictures", {"ImInfo": zeros(1, 3)}),
        ("roi_align-1.legacy", "among 3 pictures", {"ROIs": with_lod(zeros(4, 4), 0, 1, 2, 4)}),
        ("roi_align-1.legacy", r"must be \[R,4\]", {"ROIs": with_lod(zeros(4, 5), 0, 1, 4)}),
        ("roi_align-1.legacy", "samples across a bin", {"ROIs": [[0, 0, 1e30, 1]] * 4}),
        ("roi_align-3.fluid", "-1 boxes", {"RoisLod": [0, 5, 4]}),
        ("grid_sampler-1.pir", "does not fit", {"Grid": zeros(3, 3, 4, 2)}),
        ("deformable_conv-1.pir", r"offset must be \[2,24,3,3\]", {"Offset": zeros(2, 24, 3, 2)}),
    ],
)
def test_detection_refuses(name, pattern, inputs):
    stored("detection", name).refuses(pattern, **inputs)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["roi_align-1", "roi_pool-1", "psroi_pool-1"])
def test_no_regions_give_no_rows(name, mode):
    case = stored("detection", f"{name}.legacy")
    results = case.run(case.load(mode), ROIs=with_lod(zeros(0, 4), 0, 0, 0))
    assert results[0].array.shape == (0, 2, 2, 3)


def test_no_boxes_give_no_detections():
    case = stored("detection", "multiclass_nms3-2.pir")
    rows, positions, counts = case.run(BBoxes=zeros(0, 2, 4), Scores=zeros(0, 2), RoisNum=[0, 0])
    assert (rows.array.shape, positions.array.shape, counts.array.tolist()) == ((0, 6), (0, 1), [0, 0])


def test_a_picture_without_proposals_keeps_its_place():
    case = stored("detection", "collect_fpn_proposals-2.legacy")
    rois, counts = case.run(MultiLevelRoIsNum0=[0, 5], MultiLevelRoIsNum1=[0, 4])
    assert (rois.lod, counts.array.tolist()) == ([[0, 0, 9]], [0, 9])


@pytest.mark.parametrize(
    "name", [name for name in read_table("detection") if stored("detection", name).error is None]
)
def test_extreme_coordinates_leave_the_predictor_usable(name):
    case = stored("detection", name)
    predictor = case.load()
    random = np.random.default_rng(0)
    for key, (array, _) in case.inputs.items():
        if array.dtype.kind != "f":
            continue
        extremes = random.choice([np.nan, np.inf, -np.inf, 3e38, -1e19, 0], array.shape)
        spoiled = np.where(random.random(array.shape) < 0.3, extremes, array).astype(array.dtype)
        with contextlib.suppress(oarlock.Error):
            case.run(predictor, **{key: spoiled})
    case.check(predictor)
