"""Anakin's models against NumPy, and against Anakin's own outputs where those are at hand."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from anakin_writer import Graph, Quantized, Rearranged, Shared

import oarlock

RECORDED = Path(__file__).resolve().parents[3] / "shared" / "models" / "anakin"
OFFSETS = [0, 3, 4, 8]
SEQUENCES = list(itertools.pairwise(OFFSETS))


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype("float32")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def per_channel(values):
    return np.reshape(values, (1, -1, 1, 1))


def rank4(x):
    return x.reshape(x.shape + (1,) * (4 - x.ndim))


def assert_close(actual, expected):
    assert actual.dtype == np.float32
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


def one_node(kind, inputs, outputs=1, /, **attributes):
    graph = Graph()
    names = [graph.add(f"input_{i}", "Input", input_shape=list(x.shape)) for i, x in enumerate(inputs)]
    graph.add("node", kind, names, **attributes)
    for i in range(outputs):
        graph.add(f"out_{i}", "Output", ["node"])
    return graph


@pytest.fixture
def load(tmp_path):
    def load_bytes(data):
        (tmp_path / "model.anakin.bin").write_bytes(data)
        return oarlock.load(tmp_path / "model.anakin.bin")

    return load_bytes


@pytest.fixture
def run(load):
    return lambda kind, *inputs, **attributes: load(one_node(kind, inputs, **attributes).encode())(*inputs)


@pytest.fixture
def run_sequences(load):
    def run_node(kind, rows, **attributes):
        model = load(one_node(kind, [rank4(rows)], **attributes).encode())
        return model(oarlock.LodArray(rank4(rows), [OFFSETS]))

    return run_node


X, Y = random(2, 4, 5, 6), random(2, 4, 5, 6, seed=1)
GAIN, BIAS = random(4), random(4, seed=1)
GATE = random(2, 4, 1, 1)
FILTER = random(4, 4, 1, 1)


def pointwise(x, weight=FILTER):
    return np.einsum("nchw,oc->nohw", x, weight[:, :, 0, 0])


def channel_windows(x):
    padded = np.pad(x, [(0, 0), (1, 2), (0, 0), (0, 0)])
    return sum(padded[:, i : i + 4] for i in range(4))


STATISTICS = {"weight_1": BIAS * 2, "weight_2": abs(GAIN) * 2, "weight_3": np.array([2.0]), "epsilon": 0.5}
NORMALIZED = (X - per_channel(BIAS)) / np.sqrt(per_channel(abs(GAIN)) + 0.5)
RANKED = np.argsort(-X.reshape(2, -1))[:, :3]

CASES = [
    ("ReLU", [X], {"alpha": 0.25}, np.where(X > 0, X, X / 4)),
    ("Activation", [X], {"type": "Relu", "alpha": 0.0}, np.maximum(X, 0)),
    ("Activation", [X], {"type": "TanH"}, np.tanh(X)),
    ("Activation", [X], {"type": "Sigmoid"}, sigmoid(X)),
    ("Activation", [X], {"type": "ClippedRelu", "clip_relu_num": 0.5}, np.clip(X, 0, 0.5)),
    ("Activation", [X], {"type": "Swish", "clip_relu_num": 2.0}, X * sigmoid(2 * X)),
    ("Activation", [X], {"type": "Elu"}, np.where(X > 0, X, np.expm1(X))),
    ("Activation", [X], {"type": "PReLU", "weight_1": GAIN}, np.where(X > 0, X, X * per_channel(GAIN))),
    ("Power", [X], {"scale": 0.5, "shift": 1.0, "power": 1.5}, (X / 2 + 1) ** 1.5),
    ("Eltwise", [X, Y, X], {"type": "Add", "coeff": []}, X + Y + X),
    ("Eltwise", [X, Y], {"type": "Add", "coeff": [0.5, -2.0]}, X / 2 - 2 * Y),
    ("Eltwise", [X, Y], {"type": "Prod", "coeff": [0.5, -2.0]}, X * Y),
    ("Eltwise", [X, Y], {"type": "Max"}, np.maximum(X, Y)),
    ("Eltwise", [X, GATE], {"type": "Mul", "axis": 0}, X * GATE),
    ("Eltwise", [X, rank4(GAIN + 2)], {"type": "Div", "axis": 1}, X / per_channel(GAIN + 2)),
    ("Axpy", [GATE, X, Y], {}, GATE * X + Y),
    ("Scale", [X], {"axis": 1, "num_axes": 0, "weight_1": GAIN[:1], "weight_2": BIAS}, X * GAIN[0]),
    ("Scale", [X], {"axis": 2, "num_axes": -1, "weight_1": Y[0, 0]}, X * Y[0, 0]),
    ("Scale", [X, GATE], {"axis": 0, "num_axes": 2, "bias_term": False}, X * GATE),
    ("BatchNorm", [X], STATISTICS, NORMALIZED),
    ("BatchNorm", [X], {**STATISTICS, "weight_3": np.zeros(1)}, X / np.sqrt(0.5)),
    (
        "LayerNorm",
        [X],
        {"begin_norm_axis": 2, "eps": 0.5, "weight_1": Y[0, 0], "weight_2": Y[0, 1]},
        (X - X.mean((2, 3), keepdims=True)) / np.sqrt(X.var((2, 3), keepdims=True) + 0.5) * Y[0, 0] + Y[0, 1],
    ),
    (
        "Lrn",
        [X],
        {"local_size": 4, "alpha": 0.5, "beta": 0.75, "k": 2.0},
        X * (2 + channel_windows(X * X) / 2) ** -0.75,
    ),
    (
        "Normalize",
        [X],
        {"p": 2, "eps": 0.5, "weight_1": GAIN},
        X / np.sqrt((X * X).sum(1, keepdims=True) + 0.5) * per_channel(GAIN),
    ),
    (
        "Normalize",
        [X],
        {"p": 1, "eps": 0.5, "is_across_spatial": True},
        X / (abs(X).sum((1, 2, 3), keepdims=True) + 0.5),
    ),
    ("Softmax", [X], {"axis": 2}, np.exp(X) / np.exp(X).sum(2, keepdims=True)),
    (
        "Dense",
        [X],
        {"axis": 2, "out_dim": 0, "bias_term": True, "weight_1": Y[0], "weight_2": BIAS},
        rank4(X.reshape(8, 30) @ Y[0].reshape(4, 30).T + BIAS),
    ),
    ("MatMul", [X, Y], {"transpose_x": True, "coeff": 0.5}, X.swapaxes(2, 3) @ Y / 2),
    ("Argmax", [X], {"top_k": 2, "axis_term": True, "axis": 3}, np.argsort(-X)[..., :2]),
    ("Argmax", [X], {"top_k": 1, "axis_term": True, "axis": 1, "out_max_val": True}, X.max(1, keepdims=True)),
    (
        "Argmax",
        [X],
        {"top_k": 3, "out_max_val": True},
        rank4(np.stack([RANKED, np.take_along_axis(X.reshape(2, -1), RANKED, 1)], 1)),
    ),
    ("Concat", [Y, X], {"axis": 2}, np.concatenate([Y, X], 2)),
    ("Reshape", [X], {"dims": [0, -1, 3], "axis": 2}, X.reshape(2, -1, 3)),
    ("Flatten", [X], {"start_axis": 1, "end_axis": -2}, X.reshape(2, 20, 6)),
    ("Flatten", [X], {}, X.reshape(2, 120, 1, 1)),
    ("Permute", [X], {"dims": [0, 2, 3, 1]}, X.transpose(0, 2, 3, 1)),
    (
        "Pad",
        [X],
        {"pad_c": [0, 1], "pad_h": [2, 0], "pad_w": [1, 3]},
        np.pad(X, [(0, 0), (0, 1), (2, 0), (1, 3)]),
    ),
    ("Crop", [X, random(2, 1, 2, 3)], {"axis": 2, "cropping": [1, 2]}, X[:, :, 1:3, 2:5]),
    ("Crop", [X, random(2, 1, 2, 3)], {"axis": 2, "cropping": []}, X[:, :, :2, :3]),
    ("ShuffleChannel", [X], {"group": 2}, X[:, [0, 2, 1, 3]]),
    (
        "Pooling",
        [X],
        {"method": "AVG", "global_pooling": True, "pool_size": [0, 0]},
        X.mean((2, 3), keepdims=True),
    ),
    ("Convolution", [X], {"weight_1": FILTER, "bias_term": False, "weight_2": random(7)}, pointwise(X)),
    (
        "Convolution",
        [X],
        {"weight_1": Quantized(np.arange(-8, 8).reshape(4, 4, 1, 1), [0.5, 0.25, 0.125, 1.0])},
        pointwise(X, np.arange(-8, 8).reshape(4, 4, 1, 1) * rank4(np.array([0.5, 0.25, 0.125, 1]))),
    ),
]


def prefixed(prefix, attributes):
    return {prefix + name: value for name, value in attributes.items()}


FUSED = {
    "weight_1": rank4(np.eye(4)),
    **prefixed("batchnorm_0_", STATISTICS),
    **prefixed("scale_0_", {"axis": 1, "num_axes": 1, "bias_term": True, "weight_1": GAIN, "weight_2": BIAS}),
    "relu_0_alpha": 0.0,
}
SCALED = NORMALIZED * per_channel(GAIN) + per_channel(BIAS)

CASES += [
    ("ConvBatchnormScaleRelu", [X], FUSED, np.maximum(SCALED, 0)),
    ("ConvBatchnormScaleRelu", [X], {**FUSED, "is_param_updated": True}, np.maximum(X, 0)),
    ("DeconvBatchnormScale", [X], FUSED, SCALED),
    ("ConvEltwise", [X], {**FUSED, "merge_type": "Add", "merge_relu_0_alpha": 0.0}, SCALED),
    ("Gather", [X, Y], {"type": "Add", "coeff": [], "relu_0_alpha": 0.0}, np.maximum(X + Y, 0)),
    (
        "ConvReluPool",
        [X],
        {"weight_1": FILTER, "pooling_0_method": "AVG", "pooling_0_global_pooling": True},
        np.maximum(pointwise(X), 0).mean((2, 3), keepdims=True),
    ),
    (
        "ConvAffineChannel",
        [X],
        {"weight_1": FILTER, **prefixed("affine_channel_0_", {"weight_1": GAIN, "weight_2": BIAS})},
        pointwise(X) * per_channel(GAIN) + per_channel(BIAS),
    ),
    (
        "EltwiseActivation",
        [X, Y],
        {"type": "Add", "prelu_0_channel_shared": True, "prelu_0_weight_1": GAIN[:1]},
        np.where(X + Y > 0, X + Y, (X + Y) * GAIN[0]),
    ),
    ("PermutePower", [X], {"dims": [0, 1, 3, 2], "power_0_power": 2.0}, X.swapaxes(2, 3) ** 2),
    (
        "DenseDense",
        [GATE],
        {"weight_1": FILTER, "dense_1_weight_1": FILTER[:2]},
        pointwise(pointwise(GATE), FILTER[:2]),
    ),
]


@pytest.mark.parametrize(("kind", "inputs", "attributes", "expected"), CASES, ids=[case[0] for case in CASES])
def test_operator(run, kind, inputs, attributes, expected):
    assert_close(run(kind, *inputs, **attributes), expected)


@pytest.mark.parametrize(("points", "cuts"), [([], [2, 4]), ([1], [1, 2]), ([1, 4], [1, 4])])
@pytest.mark.parametrize("old_edges", [False, True])
def test_slice(load, points, cuts, old_edges):
    model = load(one_node("Slice", [X], 3, axis=3, slice_point=points).encode(old_edges))
    for actual, expected in zip(model(X), np.split(X, cuts, 3), strict=True):
        assert_close(actual, expected)


WINDOW = {"strides": [2, 1], "padding": [1, 2], "dilation_rate": [1, 2], "group": 2}


def test_convolution(run):
    weight, bias = random(6, 2, 3, 2), random(6)
    padded = np.pad(X, [(0, 0), (0, 0), (1, 1), (2, 2)])
    expected = np.zeros((2, 6, 3, 8)) + per_channel(bias)
    for out, channel, row, column in np.ndindex(weight.shape):
        taps = padded[:, out // 3 * 2 + channel, row : row + 5 : 2, 2 * column : 2 * column + 8]
        expected[:, out] += taps * weight[out, channel, row, column]
    assert_close(run("Convolution", X, weight_1=weight, weight_2=bias, bias_term=True, **WINDOW), expected)


def test_deconvolution(run):
    weight = random(4, 3, 3, 2)
    whole = np.zeros((2, 6, 11, 8))
    for channel, out, row, column in np.ndindex(weight.shape):
        taps = whole[:, channel // 2 * 3 + out, row : row + 9 : 2, 2 * column : 2 * column + 6]
        taps += X[:, channel] * weight[channel, out, row, column]
    assert_close(
        run("Deconvolution", X, weight_1=weight.reshape(3, 4, 3, 2), **WINDOW), whole[:, :, 1:-1, 2:-2]
    )


@pytest.mark.parametrize("method", ["MAX", "AVG", "AVGEXC"])
@pytest.mark.parametrize(
    ("size", "stride", "pad", "floor", "shape"),
    [
        (2, 2, 0, False, (3, 3)),
        (2, 2, 0, True, (2, 3)),
        (2, 2, 1, False, (3, 4)),
        (3, 2, 1, False, (3, 4)),
        (2, 0, 0, False, (4, 5)),
        (7, 1, 0, True, (1, 1)),
    ],
)
def test_pooling(run, method, size, stride, pad, floor, shape):
    expected = np.zeros((2, 4, *shape))
    for row, column in np.ndindex(shape):
        top, left = row * max(stride, 1) - pad, column * max(stride, 1) - pad
        cells = X[:, :, max(top, 0) : top + size, max(left, 0) : left + size]
        padded_count = min(size, 5 + pad - top) * min(size, 6 + pad - left)
        results = {
            "MAX": cells.max((2, 3)),
            "AVGEXC": cells.mean((2, 3)),
            "AVG": cells.sum((2, 3)) / padded_count,
        }
        expected[:, :, row, column] = results[method]
    window = {"pool_size": [size] * 2, "strides": [stride] * 2, "padding": [pad] * 2}
    assert_close(run("Pooling", X, method=method, cmp_out_shape_floor_as_conv=floor, **window), expected)


@pytest.mark.parametrize("method", ["BILINEAR_ALIGN", "BILINEAR_NO_ALIGN", "NEAREST_ALIGN", "RESIZE_CUSTOM"])
@pytest.mark.parametrize(
    ("target", "shape"),
    [({"out_height": 1, "out_width": 10}, (1, 10)), ({"height_scale": 2.0, "width_scale": 2.0}, (10, 12))],
)
def test_resize(run, method, target, shape):
    def weights(extent, size):
        output = np.arange(size)
        aligned = output * (extent - 1) / max(size - 1, 1)
        positions = {
            "BILINEAR_ALIGN": aligned,
            "BILINEAR_NO_ALIGN": np.clip((output + 0.5) * extent / size - 0.5, 0, extent - 1),
            "NEAREST_ALIGN": np.floor(aligned + 0.5),
            "RESIZE_CUSTOM": output * extent / size,
        }[method]
        return np.maximum(1 - abs(positions[:, None] - np.arange(extent)), 0)

    assert_close(run("Resize", X, method=method, **target), weights(5, shape[0]) @ X @ weights(6, shape[1]).T)


def test_im2sequence(load):
    graph = one_node(
        "Im2Sequence", [X], window_size=[2, 3], strides=[2, 3], paddings=[1, 0, 0, 0], dilations=[1, 1]
    )
    rows, lod = load(graph.encode()).run({"input_0": X})["out_0"]
    padded = np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 0)])
    expected = [padded[n, :, 2 * i : 2 * i + 2, 3 * j : 3 * j + 3].ravel() for n, i, j in np.ndindex(2, 3, 2)]
    assert_close(rows, rank4(np.array(expected)))
    assert lod == [[0, 6, 12]]


ROWS = random(8, 3)


def test_embeddings_share_a_table(load):
    table, ids = random(5, 3), rank4(np.array([4, 0, 2], "float32"))
    graph = Graph()
    graph.add("out", "Output", ["sum"])
    graph.add("sum", "Eltwise", ["a", "b"], type="Add")
    graph.add("a", "Embedding", ["split"], word_num=5, emb_dim=3, padding_idx=-1, weight_1=table)
    graph.add("b", "Embedding", ["split"], word_num=5, emb_dim=3, padding_idx=2, weight_1=Shared("a"))
    graph.add("split", "Split", [graph.add("ids", "Input", input_shape=[1, 1, 1, 1])])
    model = load(graph.encode())
    with pytest.raises(oarlock.Error, match="9"):
        model(ids + 5)
    assert_close(model(ids), rank4(table[[4, 0, 2]] * [[2], [2], [1]]))


@pytest.mark.parametrize(
    ("kind", "pool"),
    [
        ("AVERAGE", lambda rows: rows.mean(0)),
        ("SUM", lambda rows: rows.sum(0)),
        ("SQRT", lambda rows: rows.sum(0) / np.sqrt(len(rows))),
        ("MAX", lambda rows: rows.max(0)),
        ("FIRST", lambda rows: rows[0]),
        ("LAST", lambda rows: rows[-1]),
    ],
)
def test_sequence_pool(run_sequences, kind, pool):
    expected = np.array([pool(ROWS[start:end]) for start, end in SEQUENCES])
    assert_close(run_sequences("SequencePool", ROWS, pooltype=kind), rank4(expected))


def test_sequence_conv(run_sequences):
    weight = random(9, 4)
    padded = [np.pad(ROWS[start:end], [(1, 1), (0, 0)]) for start, end in SEQUENCES]
    contexts = np.array([rows[t : t + 3].ravel() for rows in padded for t in range(len(rows) - 2)])
    attributes = {
        "context_length": 3,
        "context_start": -1,
        "bias_term": True,
        "weight_1": weight,
        "weight_2": BIAS,
    }
    assert_close(run_sequences("SequenceConv", ROWS, **attributes), rank4(contexts @ weight + BIAS))


def test_crf_decoding(run_sequences):
    weight = random(5, 3)

    def best_path(rows):
        def score(path):
            moves = sum(weight[2 + a, b] for a, b in itertools.pairwise(path))
            return weight[0, path[0]] + weight[1, path[-1]] + moves + rows[range(len(rows)), path].sum()

        return max(itertools.product(range(3), repeat=len(rows)), key=score)

    expected = np.concatenate([best_path(ROWS[start:end]) for start, end in SEQUENCES])
    assert_close(run_sequences("CrfDecoding", ROWS, weight_1=weight), rank4(expected))


def recur(step, reverse):
    """`step` maps a row and the states h and c to the next states."""
    result = np.zeros((len(ROWS), 2))
    for start, end in SEQUENCES:
        h = c = np.zeros(2)
        for t in range(start, end)[:: -1 if reverse else 1]:
            h, c = step(ROWS[t], h, c)
            result[t] = h
    return rank4(result)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("has_peepholes", [False, True])
def test_lstm(run_sequences, reverse, has_peepholes):
    weight, vectors = random(5, 8), random(7 if has_peepholes else 4, 2)
    peepholes = vectors[4:] if has_peepholes else np.zeros(3)

    def step(x, h, c):
        i, f, candidate, o = (np.concatenate([x, h]) @ weight).reshape(4, 2) + vectors[:4]
        c = sigmoid(f + peepholes[1] * c) * c + sigmoid(i + peepholes[0] * c) * np.tanh(candidate)
        return sigmoid(o + peepholes[2] * c) * np.tanh(c), c

    activations = {
        "gate_activation": "sigmoid",
        "cell_activation": "tanh",
        "candidate_activation": "tanh_fluid",
    }
    flags = {"use_peepholes": has_peepholes, "is_reverse": reverse}
    actual = run_sequences("LSTM", ROWS, weight_1=weight, weight_2=vectors, **activations, **flags)
    assert_close(actual, recur(step, reverse))


@pytest.mark.parametrize("reverse", [False, True])
def test_gru(run_sequences, reverse):
    of_input, of_candidate, of_gates, bias = random(3, 6), random(2, 2), random(2, 4), random(6)

    def step(x, h, c):
        projected = x @ of_input + bias
        reset, update = sigmoid(projected[2:] + h @ of_gates).reshape(2, 2)
        return (1 - update) * h + update * np.maximum(projected[:2] + (reset * h) @ of_candidate, 0), c

    weight = np.concatenate([of_input.ravel(), of_candidate.ravel(), of_gates.ravel()])
    attributes = {"gate_activation": "sigmoid_fluid", "activation": "relu_fluid", "is_reverse": reverse}
    assert_close(
        run_sequences("Gru", ROWS, weight_1=weight, weight_2=bias, **attributes), recur(step, reverse)
    )


FEATURES, IMAGE = random(1, 1, 1, 2), random(1, 1, 10, 20)
PRIOR = {"min_size": [4.5], "max_size": [9.0], "aspect_ratio": [4.0], "variance": [0.1], "offset": 0.5}


def priors(boxes):
    """From the centre, width and height of each box in IMAGE."""
    corners = np.array([[x - w / 2, y - h / 2, x + w / 2, y + h / 2] for x, y, w, h in boxes]) / [
        20,
        10,
        20,
        10,
    ]
    return np.array([[corners.ravel(), np.full(corners.size, 0.1)]])


@pytest.mark.parametrize("order", [["MIN", "MAX", "COM"], ["MIN", "COM", "MAX"]])
def test_prior_box(run, order):
    sizes = {"MIN": [(4, 4)], "MAX": [(6, 6)], "COM": [(8, 2), (2, 8)]}
    expected = priors((x, 5, *size) for x in (5, 15) for group in order for size in sizes[group])
    assert_close(run("PriorBox", FEATURES, IMAGE, order=order, is_flip=True, **PRIOR), expected)


def test_density_prior_box(run):
    attributes = {
        "fixed_size": [2.0],
        "fixed_ratio": [1.0],
        "density": [2.0],
        "variance": [0.1],
        "offset": 0.5,
    }
    expected = priors((x + dx, 5 + dy, 2, 2) for x in (5, 15) for dy in (-2.5, 2.5) for dx in (-2.5, 2.5))
    assert_close(run("PriorBox", FEATURES, img_h=10, img_w=20, min_size=[], **attributes), expected)


def test_priors_of_anakin_0_1_join_on_the_last_of_four_axes(load):
    graph = one_node("PriorBox", [FEATURES, IMAGE], 0, order=["MIN", "MAX", "COM"], **PRIOR)
    graph.add("out", "Output", [graph.add("joined", "Concat", ["node"], axis=3)])
    assert load(graph.encode(old_edges=True))(FEATURES, IMAGE).shape == (1, 1, 2, 24)


NMS = {"background_id": 0, "conf_thresh": 0.3, "nms_top_k": 10, "nms_thresh": 0.5, "keep_top_k": 10}
BOXES = np.array([[0, 0, 0.4, 0.4], [0, 0, 0.4, 0.38], [0.5, 0.5, 0.9, 0.7]], "float32")
SCORES = np.array(
    [[[0.9, 0.6, 0.1], [0.9, 0.7, 0.1], [0.9, 0.8, 0.1]], [[0, 0, 0.5], [0, 0, 0], [0, 0, 0]]], "float32"
)


def detections(boxes):
    """What SCORES leaves of three boxes, of which the first two overlap."""
    return np.array([[[[0, 1, 0.8, *boxes[2]], [0, 1, 0.7, *boxes[1]], [1, 2, 0.5, *boxes[0]]]]])


@pytest.mark.parametrize("code_type", ["CORNER", "CENTER_SIZE", "CORNER_SIZE"])
def test_detection_output(run, code_type):
    shift, size = random(3, 4) * 0.1, np.tile(BOXES[:, 2:] - BOXES[:, :2], 2)
    centre = np.tile((BOXES[:, 2:] + BOXES[:, :2]) / 2 + shift[:, :2] * size[:, :2], 2)
    decoded = {
        "CORNER": BOXES + shift,
        "CORNER_SIZE": BOXES + shift * size,
        "CENTER_SIZE": centre + np.tile(np.exp(shift[:, 2:]), 2) * size * [-0.5, -0.5, 0.5, 0.5],
    }[code_type]
    offsets = np.tile(shift.ravel() * 10, (2, 1))
    prior = np.array([[BOXES.ravel(), np.full(12, 0.1)]], "float32")
    actual = run("DetectionOutput", offsets, SCORES.reshape(2, 9), prior, code_type=code_type, **NMS)
    assert_close(actual, detections(decoded))


def test_detection_output_of_decoded_boxes(run):
    boxes, scores = np.stack([BOXES, BOXES]), SCORES.swapaxes(1, 2)
    assert_close(run("DetectionOutput", boxes, scores, **NMS), detections(BOXES))
    assert_close(run("DetectionOutput", boxes, scores * 0, **NMS), np.full((1, 1, 1, 7), -1))


def test_detection_output_of_regions(load):
    boxes, scores = np.tile(BOXES, (2, 3)), SCORES.reshape(6, 3)
    model = load(one_node("DetectionOutput", [boxes, scores], share_location=False, **NMS).encode())
    assert_close(model(oarlock.LodArray(boxes, [[0, 3, 6]]), scores), detections(BOXES))


def test_a_folder_and_a_buffer_open_too(tmp_path):
    data = one_node("ReLU", [X]).encode()
    (tmp_path / "net.anakin.bin").write_bytes(data)
    in_memory = oarlock.Config()
    in_memory.set_model_buffer(data, len(data), b"", 0)
    for config in (
        oarlock.Config(str(tmp_path)),
        oarlock.Config(str(tmp_path / "net.anakin.bin"), ""),
        in_memory,
    ):
        assert_close(oarlock.Model(config)(X[:1, :, :2]), np.maximum(X[:1, :, :2], 0))


def test_every_cut_of_a_file_is_refused(load):
    data = one_node("Convolution", [X], weight_1=FILTER).encode()
    for size in range(10, len(data)):
        with pytest.raises(oarlock.Error, match="cut short"):
            load(data[:size])


@pytest.mark.parametrize(
    ("kind", "attributes", "message"),
    [
        (
            "Convolution",
            {"weight_1": Rearranged(random(4, 4, 4, 4), (4, 4, 3, 3))},
            "on a GPU.*converter wrote",
        ),
        ("Convolution", {"weight_1": Shared("absent")}, 'no node "absent"'),
        ("Convolution", {}, "weight_1 is missing"),
        ("Dense", {"weight_1": random(3, 7), "out_dim": 3}, "rows of 120"),
        ("Activation", {"type": "Stanh"}, "Stanh"),
        ("RoiAlign", {}, "RoiAlign"),
    ],
)
def test_refusals(run, kind, attributes, message):
    with pytest.raises(oarlock.Error, match=message):
        run(kind, X, **attributes)


def test_a_cycle_is_refused(load):
    graph = one_node("ReLU", [X])
    graph.add("node", "Eltwise", ["input_0", graph.add("back", "ReLU", ["node"])], type="Add")
    with pytest.raises(oarlock.Error, match="cycle"):
        load(graph.encode())


@pytest.mark.parametrize(
    "folder", [path.parent for path in sorted(RECORDED.glob("*/*.bin"))], ids=lambda path: path.name
)
def test_against_anakin(folder):

    def arrays(prefix):
        return {path.stem.removeprefix(prefix): np.load(path) for path in folder.glob(prefix + "*.npy")}

    lod = [np.load(folder / "lod.npy").tolist()] if (folder / "lod.npy").exists() else []
    inputs, expected = arrays("in."), arrays("out.")
    if "leaky_alone_out" in expected:
        # Anakin drops the slope of a ReLU that stands alone.
        expected["leaky_alone_out"] += 0.1 * np.minimum(inputs["input_0"], 0)
    results = oarlock.load(folder).run({name: oarlock.LodArray(x, lod) for name, x in inputs.items()})
    assert results.keys() == expected.keys()
    for name, result in results.items():
        assert_close(result.array, expected[name])
