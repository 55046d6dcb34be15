"""Networks of kinds that paddle.vision.models lacks, built from Paddle's layers."""

from collections.abc import Callable
from typing import Any

import paddle
from paddle import nn
from paddle.nn import functional

Tensor = Any


class Wired(nn.Layer):  # type: ignore[misc]
    """Computes `wiring(x, *layers)`."""

    def __init__(self, wiring: Callable[..., Tensor], *layers: Any) -> None:
        super().__init__()
        self.wiring = wiring
        self.parts = nn.LayerList(layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.wiring(x, *self.parts)


def residual(*layers: Any) -> Wired:
    return Wired(lambda x, branch: x + branch(x), nn.Sequential(*layers))


def turned(*order: int) -> Wired:
    return Wired(lambda x: x.transpose(list(order)))


def conv_unit(inputs: int, outputs: int, size: int, activation: Any, **settings: int) -> Any:
    padding = size // 2 * settings.get("dilation", 1)
    conv = nn.Conv2D(inputs, outputs, size, padding=padding, bias_attr=False, **settings)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs), activation())


def feed_forward(width: int, activation: Any) -> Wired:
    return residual(
        nn.LayerNorm(width), nn.Linear(width, 4 * width), activation(), nn.Linear(4 * width, width)
    )


def encoder() -> Any:
    layer = nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu")
    return nn.Sequential(nn.Embedding(8000, 768), nn.TransformerEncoder(layer, 6))


def vit_tiny() -> Any:
    layer = nn.TransformerEncoderLayer(192, 3, 768, activation="gelu", normalize_before=True)
    return nn.Sequential(
        nn.Conv2D(3, 192, 16, stride=16),
        nn.Flatten(2),
        turned(0, 2, 1),
        nn.TransformerEncoder(layer, 12, nn.LayerNorm(192)),
        Wired(lambda x: x[:, 0]),
        nn.Linear(192, 1000),
    )


def conformer() -> Any:
    """A speech encoder on [batch, frames, 80]."""

    def block() -> Any:
        convolution = residual(
            nn.LayerNorm(256),
            turned(0, 2, 1),
            nn.Conv1D(256, 512, 1),
            Wired(lambda x: functional.glu(x, axis=1)),
            nn.Conv1D(256, 256, 15, padding=7, groups=256),
            nn.BatchNorm1D(256),
            nn.Swish(),
            nn.Conv1D(256, 256, 1),
            turned(0, 2, 1),
        )
        attention = residual(nn.LayerNorm(256), nn.MultiHeadAttention(256, 4))
        return nn.Sequential(feed_forward(256, nn.Swish), attention, convolution, feed_forward(256, nn.Swish))

    return nn.Sequential(
        Wired(lambda x: x.unsqueeze(1)),
        nn.Conv2D(1, 128, 3, 2),
        nn.ReLU(),
        nn.Conv2D(128, 128, 3, 2),
        nn.ReLU(),
        turned(0, 2, 1, 3),
        nn.Flatten(2),
        nn.Linear(128 * 19, 256),
        *(block() for _ in range(4)),
        nn.Linear(256, 4000),
        nn.LogSoftmax(),
    )


class CachingDecoder(nn.Layer):  # type: ignore[misc]
    """Generates 64 tokens greedily, in a loop whose keys and values grow."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(4000, 256)
        self.projections = nn.LayerList(nn.Linear(256, 3 * 256) for _ in range(2))
        self.mixers = nn.LayerList(feed_forward(256, nn.GELU) for _ in range(2))
        self.head = nn.Linear(256, 4000)

    def project(self, layer: int, x: Tensor) -> Tensor:
        return self.projections[layer](x).reshape([0, 0, 3, 4, 64]).transpose([2, 0, 3, 1, 4])

    def attend(self, layer: int, x: Tensor, cache: Tensor) -> tuple[Tensor, Tensor]:
        projected = self.project(layer, x)
        cache = paddle.concat([cache, projected[1:]], axis=3)
        weights = functional.softmax(paddle.matmul(projected[0], cache[0], transpose_y=True) / 8)
        context = paddle.matmul(weights, cache[1]).transpose([0, 2, 1, 3]).reshape([0, 0, 256])
        return self.mixers[layer](x + context), cache

    def forward(self, tokens: Tensor) -> Tensor:
        prompt = self.embedding(tokens)
        first, second = self.project(0, prompt)[1:], self.project(1, prompt)[1:]
        step = paddle.zeros([], "int64")
        while step < 64:
            x, first = self.attend(0, self.embedding(tokens[:, -1:]), first)
            x, second = self.attend(1, x, second)
            tokens = paddle.concat([tokens, self.head(x).argmax(-1)], axis=1)
            step += 1
        return tokens


def decoder() -> Any:
    return CachingDecoder()


def unet() -> Any:
    def pair(inputs: int, outputs: int) -> Any:
        return nn.Sequential(conv_unit(inputs, outputs, 3, nn.ReLU), conv_unit(outputs, outputs, 3, nn.ReLU))

    def level(width: int) -> Any:
        inner = nn.Sequential(
            nn.MaxPool2D(2),
            pair(width, 2 * width),
            level(2 * width) if width < 128 else nn.Identity(),
            nn.Conv2DTranspose(2 * width, width, 2, 2),
        )
        return nn.Sequential(Wired(lambda x, up: paddle.concat([x, up(x)], 1), inner), pair(2 * width, width))

    return nn.Sequential(pair(3, 16), level(16), nn.Conv2D(16, 4, 1), nn.Softmax(1))


def deepfm() -> Any:
    """Predicts clicks from [batch, 26] ids."""

    def wiring(ids: Tensor, linear: Any, embedding: Any, deep: Any) -> Tensor:
        fields = embedding(ids)
        pairs = (fields.sum(1).square() - fields.square().sum(1)).sum(1, keepdim=True) / 2
        return functional.sigmoid(linear(ids).sum(1) + pairs + deep(fields.flatten(1)))

    deep = nn.Sequential(nn.Linear(260, 400), nn.ReLU(), nn.Linear(400, 400), nn.ReLU(), nn.Linear(400, 1))
    return Wired(wiring, nn.Embedding(100_000, 1), nn.Embedding(100_000, 10), deep)


def video_3d() -> Any:
    stages = [
        nn.Sequential(nn.Conv3D(a, b, 3, padding=1), nn.BatchNorm3D(b), nn.ReLU(), nn.MaxPool3D(2))
        for a, b in ((3, 32), (32, 64), (64, 128))
    ]
    return nn.Sequential(*stages, nn.AdaptiveAvgPool3D(1), nn.Flatten(), nn.Linear(128, 100))


def csp_backbone() -> Any:
    """As in the YOLO family: SiLU, and stages that split, refine one half and join."""

    def unit(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
        return conv_unit(inputs, outputs, size, nn.Silu, stride=stride)

    def wiring(x: Tensor, refine: Any) -> Tensor:
        kept, refined = x.chunk(2, axis=1)
        return paddle.concat([kept, refined, refine(refined)], 1)

    def stage(half: int) -> Any:
        split = Wired(wiring, residual(unit(half, half, 3), unit(half, half, 3)))
        return nn.Sequential(
            unit(half, 2 * half, 3, 2), unit(2 * half, 2 * half, 1), split, unit(3 * half, 2 * half, 1)
        )

    pyramid = Wired(
        lambda x, pool: paddle.concat([x, pool(x), pool(pool(x))], 1), nn.MaxPool2D(5, stride=1, padding=2)
    )
    return nn.Sequential(unit(3, 16, 3, 2), *map(stage, (16, 32, 64, 128)), pyramid, unit(768, 85, 1))


def convnext() -> Any:
    def block(width: int) -> Any:
        return residual(
            nn.Conv2D(width, width, 7, padding=3, groups=width),
            turned(0, 2, 3, 1),
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
            turned(0, 3, 1, 2),
        )

    stages = [
        nn.Sequential(nn.Conv2D(a, b, stride, stride), block(b), block(b))
        for a, b, stride in ((3, 40, 4), (40, 80, 2), (80, 160, 2), (160, 320, 2))
    ]
    return nn.Sequential(*stages, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(320, 1000))


def generator() -> Any:
    """Picture to picture: reflected padding, instance and group norms, dilated and transposed windows."""

    def unit(inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1) -> Any:
        return nn.Sequential(
            nn.Pad2D(size // 2 * dilation, mode="reflect"),
            nn.Conv2D(inputs, outputs, size, stride, dilation=dilation),
            nn.InstanceNorm2D(outputs),
            nn.ReLU(),
        )

    def up(inputs: int) -> Any:
        outputs = inputs // 2
        return nn.Sequential(
            nn.Conv2DTranspose(inputs, outputs, 4, 2, 1), nn.GroupNorm(8, outputs), nn.ReLU()
        )

    middle = [residual(unit(128, 128, 3, dilation=dilation)) for dilation in (1, 2, 4, 1)]
    first = [unit(3, 32, 7), unit(32, 64, 3, 2), unit(64, 128, 3, 2)]
    return nn.Sequential(*first, *middle, up(128), up(64), nn.Conv2D(32, 3, 7, padding=3), nn.Tanh())
