"""The operators that operators.py times, each as a function of Paddle's API and its inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.typing import NDArray
from paddle import _C_ops as kernels
from paddle.vision import ops as vision

Array = NDArray[Any]


@dataclass
class Size:
    rows: int  # Of a matrix.
    columns: int
    picture: tuple[int, int, int, int]
    boxes: int


SIZES = {"small": Size(32, 128, (1, 32, 16, 16), 100), "large": Size(1000, 1000, (2, 64, 96, 96), 4000)}


@dataclass
class Workload:
    family: str
    name: str
    function: Callable[..., Any]
    inputs: list[Array]
    lod: list[list[int]] = field(default_factory=list)  # Of the first input.


class Table:
    def __init__(self, size: Size) -> None:
        self.size = size
        self.random = np.random.default_rng(0)
        self.family = ""
        self.workloads: list[Workload] = []
        self.matrix = self.floats(size.rows, size.columns)
        self.picture = self.floats(*size.picture)

    def floats(self, *shape: int, low: float = -1, high: float = 1) -> Array:
        return self.random.uniform(low, high, shape).astype("float32")

    def integers(self, limit: int, *shape: int) -> Array:
        return self.random.integers(0, limit, shape)

    def boxes(self, count: int, side: float) -> Array:
        corners = self.floats(count, 2, low=0, high=0.8 * side)
        return np.hstack([corners, corners + self.floats(count, 2, low=0.03 * side, high=0.2 * side)])

    def add(self, name: str, function: Callable[..., Any], *inputs: Array) -> None:
        self.workloads.append(Workload(self.family, name, function, list(inputs)))


def bound(function: Callable[..., Any], *arguments: Any, **options: Any) -> Callable[..., Any]:
    """Return `function` with those arguments after the inputs."""
    return lambda *inputs: function(*inputs, *arguments, **options)


def constant(array: Array) -> Any:
    initializer = paddle.nn.initializer.Assign(array)
    return paddle.create_parameter(array.shape, array.dtype.name, default_initializer=initializer)


def elementwise(t: Table) -> None:
    x, positive = t.matrix, np.abs(t.matrix) + 0.5
    for name in ("exp", "tanh", "erf", "sin", "atan", "expm1", "sign", "round", "isnan"):
        t.add(name, getattr(paddle, name), x)
    for name in ("log", "log1p", "log2", "rsqrt"):
        t.add(name, getattr(paddle, name), positive)
    for name in ("relu", "gelu", "silu", "elu", "softplus", "mish", "log_sigmoid"):
        t.add(name, getattr(F, name), x)
    for name in ("add", "pow", "remainder", "less_than", "equal"):
        t.add(name, getattr(paddle, name), positive, positive[::-1].copy())
    t.add("add_row", paddle.add, x, x[0])
    t.add("add_column", paddle.add, x, x[:, :1].copy())
    t.add("multiply_pairs", paddle.multiply, x.reshape(-1, 2), x.reshape(-1, 2)[:, :1].copy())
    t.add("where", paddle.where, x > 0, x, positive)
    t.add("logical_and", paddle.logical_and, x > 0, positive > 1)
    for source, target in (("uint8", "float32"), ("float32", "int32"), ("float32", "float16")):
        t.add(f"cast_{source}_{target}", bound(paddle.cast, target), (positive * 100).astype(source))


def other_types(t: Table) -> None:
    for dtype in ("float64", "int32", "int64"):
        x = (np.abs(t.matrix) * 1000 + 1).astype(dtype)
        for name in ("add", "multiply", "maximum", "less_than", "remainder", "floor_divide"):
            t.add(f"{name}_{dtype}", getattr(paddle, name), x, x[0])
        t.add(f"scale_{dtype}", bound(paddle.scale, 2.0, 1.0), x)
        t.add(f"sum_rows_{dtype}", bound(paddle.sum, 1), x)
        t.add(f"max_columns_{dtype}", bound(paddle.max, 0), x)
        t.add(f"argmax_{dtype}", bound(paddle.argmax, 1), x)
        t.add(f"transpose_{dtype}", bound(paddle.transpose, [1, 0]), x)
    for name in ("exp", "tanh"):
        t.add(f"{name}_float64", getattr(paddle, name), t.matrix.astype("float64"))
    t.add("softmax_float64", F.softmax, t.matrix.astype("float64"))
    square = t.matrix[:256, :256].astype("float64")
    t.add("matmul_float64", bound(paddle.matmul, transpose_y=True), square, square)


def reductions(t: Table) -> None:
    for axes in ([0], [1], [3], [2, 3], [0, 2, 3], [0, 1, 2, 3]):
        for name in ("sum", "max"):
            t.add(f"{name}_{''.join(map(str, axes))}", bound(getattr(paddle, name), axes), t.picture)
    for axis in (0, 1):
        for name in ("prod", "argmax", "cumsum", "logsumexp", "var"):
            t.add(f"{name}_{axis}", bound(getattr(paddle, name), axis), t.matrix)
        t.add(f"any_{axis}", bound(paddle.any, axis), t.matrix > 0.999)
        t.add(f"softmax_{axis}", bound(F.softmax, axis), t.matrix)
        t.add(f"log_softmax_{axis}", bound(F.log_softmax, axis), t.matrix)
    t.add("sum_pairs", bound(paddle.sum, 1), t.matrix.reshape(-1, 2))
    t.add("argmax_channels", bound(paddle.argmax, 1), t.picture)
    t.add("p_norm", bound(paddle.linalg.norm, 2, 1), t.matrix)
    t.add("layer_norm", bound(F.layer_norm, t.size.columns), t.matrix)
    t.add("group_norm", bound(F.group_norm, 8), t.picture)
    t.add("instance_norm", F.instance_norm, t.picture)
    t.add("lrn", bound(F.local_response_norm, 5), t.picture)


def movement(t: Table) -> None:
    x, picture = t.matrix, t.picture
    t.add("transpose", bound(paddle.transpose, [1, 0]), x)
    for order in ([0, 2, 3, 1], [0, 2, 1, 3], [3, 2, 1, 0]):
        t.add(f"transpose_{''.join(map(str, order))}", bound(paddle.transpose, order), picture)
    t.add("concat", lambda a, b: paddle.concat([a, b], 1), picture, picture)
    t.add("stack_last", lambda a, b: paddle.stack([a, b], -1), x, x)
    t.add("split", bound(paddle.split, 4, 1), x)
    t.add("strided_slice", lambda a: a[:, :, ::2, ::2], picture)
    t.add("flip", bound(paddle.flip, [3]), picture)
    t.add("roll", bound(paddle.roll, [3, 3], [2, 3]), picture)
    t.add("tile", bound(paddle.tile, [2, 2]), x)
    t.add("expand", bound(paddle.expand, x.shape), x[:, :1].copy())
    t.add("repeat_interleave", bound(paddle.repeat_interleave, 2, 1), x)
    t.add("tril", paddle.tril, x)
    for mode in ("constant", "reflect"):
        t.add(f"pad_{mode}", bound(F.pad, [1, 1, 1, 1], mode), picture)
    t.add("set_value", lambda a, b: paddle.static.setitem(a * 2, (slice(None), 3), b), x, x[:, 0].copy())
    t.add("pixel_shuffle", bound(F.pixel_shuffle, 2), picture)
    t.add("pixel_unshuffle", bound(F.pixel_unshuffle, 2), picture)
    t.add("channel_shuffle", bound(F.channel_shuffle, 4), picture)
    t.add("unfold", bound(F.unfold, 3, paddings=1), picture[:1, :16].copy())


def indexing(t: Table) -> None:
    x, (rows, columns) = t.matrix, t.matrix.shape
    some_rows, places = t.integers(rows, rows), t.integers(columns, rows, columns // 4)
    t.add("gather_rows", paddle.gather, x, some_rows)
    t.add("gather_columns", bound(paddle.index_select, 1), x, t.integers(columns, columns))
    t.add("gather_nd", paddle.gather_nd, x, t.integers(rows, rows * 50, 2))
    t.add("embedding", lambda ids: F.embedding(ids, constant(t.floats(5000, 64))), t.integers(5000, rows, 8))
    t.add("take_along_axis", bound(paddle.take_along_axis, 1, False), x, places)
    t.add("index_sample", paddle.index_sample, x, places)
    t.add("put_along_axis", bound(paddle.put_along_axis, 1, "add"), x, places, t.floats(*places.shape))
    t.add("scatter", paddle.scatter, x, t.random.permutation(rows), x)
    t.add("scatter_nd_add", paddle.scatter_nd_add, x, some_rows[:, None], x)
    t.add("segment_sum", paddle.geometric.segment_sum, x, np.sort(some_rows // 8))
    t.add("masked_select", paddle.masked_select, x, x > 0)
    t.add("nonzero", paddle.nonzero, x > 0.5)
    t.add("one_hot", bound(F.one_hot, columns), some_rows)


def sorting(t: Table) -> None:
    x = t.matrix[:200]
    for axis in (0, 1):
        t.add(f"argsort_{axis}", bound(paddle.argsort, axis, stable=True), x)
        t.add(f"top_5_{axis}", bound(paddle.topk, 5, axis), x)
    t.add("top_1", bound(paddle.topk, 1), x)
    t.add("top_100_of_all", bound(paddle.topk, 100), x.ravel())
    t.add("kthvalue", bound(paddle.kthvalue, 60), x)
    t.add("unique", paddle.unique, t.integers(1000, x.size // 4))
    t.add("searchsorted", paddle.searchsorted, np.sort(x[0]), x)


def pictures(t: Table) -> None:
    x, (count, _, height, width) = t.picture, t.size.picture
    t.add("max_pool", bound(F.max_pool2d, 3, 2, 1), x)
    t.add("max_pool_with_index", bound(F.max_pool2d, 3, 2, 1, return_mask=True), x)
    t.add("avg_pool", bound(F.avg_pool2d, 2), x)
    t.add("global_pool", bound(F.adaptive_avg_pool2d, 1), x)
    t.add("max_pool3d", bound(F.max_pool3d, 2), x.reshape(count, -1, 4, height, width))
    for mode in ("nearest", "bilinear", "bicubic"):
        t.add(f"resize_{mode}", bound(F.interpolate, scale_factor=2.0, mode=mode), x[:1, :32].copy())
    t.add("shrink_bilinear", bound(F.interpolate, scale_factor=0.25, mode="bilinear"), x)
    grid = t.floats(count, height, width, 2)
    t.add("grid_sample", F.grid_sample, x, grid)
    t.add("grid_sample_rgb", F.grid_sample, x[:, :3].copy(), grid)
    t.add("affine_grid", bound(F.affine_grid, list(x.shape)), t.floats(count, 2, 3))
    offsets, filters = t.floats(1, 18, height, width), t.floats(32, 32, 3, 3)
    t.add(
        "deformable_conv",
        lambda a, b: vision.deform_conv2d(a, b, constant(filters), padding=1),
        x[:1, :32].copy(),
        offsets,
    )


def detection(t: Table) -> None:
    count, side = t.size.boxes, t.size.picture[2]
    regions, region_count = t.boxes(count // 10, side), np.array([count // 10], "int32")
    for name in ("roi_align", "roi_pool"):
        t.add(name, bound(getattr(vision, name), 7), t.picture[:1], regions, region_count)
    boxes, scores = t.boxes(count, 600), t.floats(1, 20, count, low=0) ** 8
    t.add("nms", bound(vision.nms, 0.5), boxes)
    t.add(
        "multiclass_nms",
        lambda a, b: kernels.multiclass_nms3(a, b, None, 0.05, 1000, 100, 0.5, False, 1.0, -1)[0],
        boxes[None],
        scores,
    )
    t.add("matrix_nms", lambda a, b: vision.matrix_nms(a, b, 0.05, 0.05, 400, 100)[0], boxes[None], scores)
    t.add(
        "box_coder",
        lambda a, b: vision.box_coder(a, [0.1, 0.1, 0.2, 0.2], b, "decode_center_size"),
        boxes,
        t.floats(8, count, 4),
    )
    t.add(
        "yolo_box",
        bound(vision.yolo_box, [10, 13, 16, 30, 33, 23], 20, 0.01, 8),
        t.floats(1, 75, side // 2, side // 2),
        np.array([[416, 416]], "int32"),
    )


def sequences(t: Table) -> None:
    x = t.floats(t.size.rows * 4, 128)
    first = len(t.workloads)
    for kind in ("SUM", "MAX"):
        t.add(f"sequence_{kind.lower()}", bound(kernels.sequence_pool, True, kind, 0.0), x)
    t.add("sequence_softmax", kernels.sequence_softmax, x[:, :1].copy())
    filters = t.floats(3 * 128, 128)
    t.add("sequence_conv", lambda a: kernels.sequence_conv(a, None, constant(filters), 3, False, -1, 1), x)
    for workload in t.workloads[first:]:
        workload.lod = [[0, *range(7, len(x), 20), len(x)]]


def linear_algebra(t: Table) -> None:
    side = min(t.size.rows, 200)
    square = t.floats(side, side) + side * np.eye(side, dtype="float32")
    t.add("inverse", paddle.inverse, square)
    t.add("cholesky", paddle.linalg.cholesky, square + square.T)
    t.add("rfft", lambda a: paddle.fft.rfft(a).abs(), t.floats(t.size.rows, 512))
    batches = t.floats(8, side, 64)
    t.add("einsum", lambda a, b: paddle.einsum("bik,bjk->bij", a, b), batches, batches)


FAMILIES = (
    elementwise,
    other_types,
    reductions,
    movement,
    indexing,
    sorting,
    pictures,
    detection,
    sequences,
    linear_algebra,
)


def workloads(size: Size) -> list[Workload]:
    table = Table(size)
    for family in FAMILIES:
        table.family = family.__name__
        family(table)
    return table.workloads


def export(workload: Workload, prefix: str) -> None:
    """Write PREFIX.json, and PREFIX.pdiparams if there are weights. The inputs are x0, x1..."""
    paddle.enable_static()
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        feeds = [paddle.static.data(f"x{i}", x.shape, x.dtype.name) for i, x in enumerate(workload.inputs)]
        results = workload.function(*feeds)
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(startup)
    fetches = list(results) if isinstance(results, list | tuple) else [results]
    paddle.static.save_inference_model(prefix, feeds, fetches, executor, program=main)
