"""Pictures for `oarlock run`. OpenCV, which Paddle's toolkits use, is the oracle."""

import shutil
import struct
import zlib

import cv2
import numpy as np
import pytest
from cli_support import CLASSIFIER, MODELS, oarlock_command, report
from numpy.testing import assert_allclose, assert_array_equal

import oarlock

BGR = cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8), (75, 50))
RGB = BGR[..., ::-1]
AS_IT_IS = ["--mean", "0", "--std", "1"]

CLASSIFIER_CONFIG = """\
Global: {model_name: small}
PreProcess:
  transform_ops:
  - ResizeImage:
      resize_short: 32
  - CropImage:
      size: 24
  - NormalizeImage:
      mean: &half [0.5, 0.4, 0.3]
      std: *half
      scale: 1./255.
  - ToCHWImage: null
PostProcess:
  Topk:
    label_list: ['0', no, 猫, tabby cat]
"""
DETECTOR_CONFIG = """\
draw_threshold: 0.5
Preprocess:
- {type: Resize, interp: 2, keep_ratio: true, target_size: [100, 120]}
- {type: NormalizeImage, is_scale: false, mean: [1, 2, 3], std: [2, 2, 2]}
- type: Permute
- {type: PadStride, stride: 32}
label_list: [person, bicycle]
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("picture.png", BGR)


def with_config(model, text, name="inference.yml"):
    shutil.copytree(model, "model", dirs_exist_ok=True)
    with open(f"model/{name}", "wb") as file:
        file.write(text if isinstance(text, bytes) else text.encode())
    return "model"


def prepared(model, picture, *flags, name="x"):
    """Return the model's input, with channels last."""
    oarlock_command("run", model, picture, *flags, "--fetch", name, "-o", ".")
    return np.load("0.npy")[0].transpose(1, 2, 0)


def pixels(picture, *flags):
    return np.rint(prepared(CLASSIFIER, picture, *AS_IT_IS, *flags) * 255)


@pytest.mark.parametrize(
    ("name", "stored", "expected"),
    [
        ("plain.png", BGR, RGB),
        ("a=b 猫.BMP", BGR, RGB),
        ("grey.png", BGR[..., 0], BGR[..., [0, 0, 0]]),
        ("deep.png", BGR.astype(np.uint16) * 257, RGB),
        ("opaque.png", np.dstack([BGR, np.full(BGR.shape[:2], 255, np.uint8)]), RGB),
        ("ink.png", np.dstack([0 * BGR, BGR[..., 0]]), 255 - BGR[..., [0, 0, 0]]),
    ],
)
def test_decodes_every_kind_of_pixel(tmp_path, name, stored, expected):
    (tmp_path / name).write_bytes(cv2.imencode(name[-4:].lower(), stored)[1])
    assert_array_equal(pixels(name), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", [".jpg", ".png"])
def test_turns_a_picture_as_its_exif_data_say(tmp_path, orientation, kind):
    order, mark = (">", b"MM") if orientation % 2 else ("<", b"II")
    exif = mark + struct.pack(order + "HIHHHIHHI", 42, 8, 1, 0x112, 3, 1, orientation, 0, 0)
    jpeg, png = (cv2.imencode(each, BGR)[1].tobytes() for each in (".jpg", ".png"))
    jpeg = jpeg[:20] + b"\xff\xe1" + struct.pack(">H", len(exif) + 8) + b"Exif\0\0" + exif + jpeg[20:]
    chunk = struct.pack(">I", len(exif)) + b"eXIf" + exif + struct.pack(">I", zlib.crc32(b"eXIf" + exif))
    content = jpeg if kind == ".jpg" else png[:33] + chunk + png[33:]
    (tmp_path / "turned").write_bytes(content)
    expected = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    assert expected.shape[0] == (75 if orientation > 4 else 50)
    # JPEG's decoders may round differently.
    assert_allclose(pixels("turned"), expected, atol=3 if kind == ".jpg" else 0)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--size", "20,31"], cv2.resize(RGB, (31, 20))),
        (["--size", "100,-1", "--order", "bgr"], cv2.resize(BGR, (150, 100))),
        (["--short-side", "40", "--crop", "30,20"], cv2.resize(RGB, (60, 40))[5:35, 20:40]),
    ],
)
def test_flags_resize_and_crop(flags, expected):
    assert_allclose(pixels("picture.png", *flags), expected, atol=1)


@pytest.mark.parametrize(
    "config",
    [
        CLASSIFIER_CONFIG,
        CLASSIFIER_CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
        CLASSIFIER_CONFIG.encode("utf-16"),
        "# By hand\n---\n"
        + CLASSIFIER_CONFIG.replace("32", '"32"  # pixels').replace("1./255.", "1 / 255").strip(),
    ],
    ids=["plain", "windows", "utf-16", "edited"],
)
def test_a_classifier_answers_with_its_labels(config):
    model = with_config(CLASSIFIER, config)
    x = prepared(model, "picture.png")
    half = np.array([0.5, 0.4, 0.3])
    assert_allclose((x * half + half) * 255, cv2.resize(RGB, (48, 32))[4:28, 12:36], atol=1.001)

    scores = oarlock.load(CLASSIFIER)(x.transpose(2, 0, 1)[None])[0][0]
    best = [["0", "no", "猫", "tabby cat"][index] for index in np.argsort(-scores)]
    assert [answer["label"] for answer in report("run", model, "picture.png")["answers"]] == best
    assert oarlock_command("run", model, "picture.png", "--top", "1").stdout.endswith(
        f"\n\n{scores.max():.4f}  {best[0]}\n"
    )


def test_flags_override_the_config():
    model = with_config(CLASSIFIER, CLASSIFIER_CONFIG)
    assert prepared(model, "picture.png", "--size", "8,10").shape == (8, 10, 3)
    assert prepared(model, "picture.png", "--no-config", *AS_IT_IS).shape == BGR.shape


@pytest.mark.parametrize(
    "content",
    [
        "猫\nb b\n \nd\n".encode(),
        "0 猫\r\n1 b b\r\n2 c\r\n3 d\r\n\r\n".encode("utf-8-sig"),
        "猫\r\nb b\r\nc\r\nd".encode("utf-16"),
        "猫 \rb b\t\r   \rc\rd\r".encode(),
    ],
    ids=["with a space", "numbered", "utf-16", "untidy"],
)
def test_labels_come_from_a_file(tmp_path, content):
    (tmp_path / "labels.txt").write_bytes(content)
    answers = report("run", CLASSIFIER, "picture.png", *AS_IT_IS, "--labels", "labels.txt")["answers"]
    third = " " if b"\n \n" in content else "c"
    assert {answer["class"]: answer["label"] for answer in answers} == dict(
        enumerate(["猫", "b b", third, "d"])
    )


def test_labels_in_a_legacy_encoding_are_refused(tmp_path):
    (tmp_path / "labels.txt").write_bytes("猫\n狗\n鸟\n鱼\n".encode("gbk"))
    done = oarlock_command("run", CLASSIFIER, "picture.png", *AS_IT_IS, "--labels", "labels.txt", status=1)
    assert "labels.txt: it is not UTF-8" in done.stderr


def test_a_detector_is_told_its_picture_size_and_answers_with_boxes():
    model = with_config(MODELS / "detector", DETECTOR_CONFIG, "infer_cfg.yml")
    x = prepared(model, "picture.png", name="image")
    assert x.shape == (96, 128, 3)
    assert_allclose(
        x[:80, :120] * 2 + (1, 2, 3), cv2.resize(RGB, (120, 80), interpolation=cv2.INTER_CUBIC), atol=1
    )
    assert not x[80:].any()
    done = report("run", model, "picture.png")
    assert done["outputs"][1]["first"] == [80, 120]
    assert [answer["label"] for answer in done["answers"]] == ["bicycle", "person"]
    assert_allclose(done["answers"][0]["box"], np.array([2, 4, 6, 8]) / 1.6)


def test_a_recogniser_answers_with_text():
    config = """
PreProcess: {transform_ops: [DecodeImage: {img_mode: BGR}, RecResizeImg: {image_shape: [3, 2, 12]}]}
PostProcess: {name: CTCLabelDecode, character_dict: [b, '"']}
"""
    classes = [1, 1, 0, 1, 3, 2]
    cv2.imwrite("line.png", np.tile(255 * np.eye(4, 3, -1, np.uint8)[classes], (2, 1, 1)))
    done = report("run", with_config(MODELS / "recogniser", config), "line.png")
    assert done["outputs"][0]["shape"] == [1, 12, 4]
    assert done["answers"][0]["label"] == 'bb "'


@pytest.mark.parametrize(
    ("step", "size"),
    [
        ("DetResizeForTest: {resize_long: 300}", (256, 384)),
        ("DetResizeForTest: {limit_side_len: 100, limit_type: min}", (96, 160)),
        ("DetResizeForTest: {limit_side_len: 960, limit_type: max}", (64, 64)),
        ("ResizeImage: {size: [16, 8]}", (8, 16)),
        ("ResizeTableImage: {max_len: 40}", (26, 40)),
        ("ResizeTableImage: {max_len: 40}, PaddingTableImage: {size: [40, 44]}", (40, 44)),
    ],
)
def test_each_toolkit_has_its_own_sizes(step, size):
    model = with_config(CLASSIFIER, f"PreProcess: {{transform_ops: [{step}]}}")
    assert prepared(model, "picture.png").shape[:2] == size


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("      size", "\tsize", "inference.yml: line 7: it is not valid YAML"),
        ("      size", "\tsize", "indent with spaces"),
        ("24", "many", 'line 7: size is "many", which is not a number'),
        ("24", "40", "a crop of 40 x 40 does not fit"),
        ("CropImage", "WarpAffine", "the step WarpAffine cannot be done; prepare the picture by flags"),
        ("ToCHWImage", "CropImage", "cannot be done so late"),
        ("resize_short: 32", "{size: 32, interpolation: lanczos}", "only nearest, linear and cubic"),
        ("0.5, 0.4, 0.3", "0.5, 0.4", "the mean has 2 numbers, for 3 channels"),
        ("PreProcess", "Other", "give --config FILE, or --mean and --std"),
    ],
)
def test_explains_a_bad_config(old, new, message):
    model = with_config(CLASSIFIER, CLASSIFIER_CONFIG.replace(old, new))
    assert message in oarlock_command("run", model, "picture.png", status=1).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "nor an intact JPEG"),
        (cv2.imencode(".webp", BGR)[1].tobytes(), "convert it"),
        (cv2.imencode(".png", BGR)[1].tobytes()[:300], "damaged or cut short"),
        (cv2.imencode(".jpg", BGR)[1].tobytes()[:900], "damaged or cut short"),
    ],
    ids=range(4),
)
def test_explains_a_bad_picture(tmp_path, content, message):
    (tmp_path / "bad.jpg").write_bytes(content)
    error = oarlock_command("run", CLASSIFIER, "bad.jpg", *AS_IT_IS, status=1).stderr
    assert error.startswith("oarlock: bad.jpg: ")
    assert message in error
