"""Small networks with the layers of Paddle's suites for detection, segmentation, speech, video and text."""

from typing import Any

import paddle
from networks import Tensor, Wired, conv_unit, feed_forward, residual, turned
from paddle import nn
from paddle.nn import functional


def classifier(width: int) -> Any:
    return nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(width, 100))


def resized_like(x: Tensor, other: Tensor, mode: str = "bilinear") -> Tensor:
    return functional.interpolate(x, other.shape[2:], mode=mode)


def hgnet() -> Any:
    """Each block joins the outputs of all its layers, and gates the mixture."""

    def wiring(x: Tensor, mix: Any, gate: Any, *layers: Any) -> Tensor:
        parts = [x]
        for layer in layers:
            parts.append(layer(parts[-1]))
        mixed = mix(paddle.concat(parts, 1))
        return mixed * functional.sigmoid(gate(mixed.mean([2, 3], keepdim=True)))

    def stage(inputs: int, middle: int, outputs: int) -> Any:
        layers = [conv_unit(width, middle, 3, nn.ReLU) for width in (inputs, middle, middle, middle)]
        mix = conv_unit(inputs + 4 * middle, outputs, 1, nn.ReLU)
        down = conv_unit(inputs, inputs, 3, nn.Identity, stride=2, groups=inputs)
        return nn.Sequential(down, Wired(wiring, mix, nn.Conv2D(outputs, outputs, 1), *layers))

    stem = [conv_unit(3, 48, 3, nn.ReLU, stride=2), conv_unit(48, 96, 3, nn.ReLU)]
    sizes = ((96, 96, 224), (224, 128, 448), (448, 160, 512), (512, 192, 768))
    return nn.Sequential(*stem, *(stage(*size) for size in sizes), classifier(768))


def hrnet() -> Any:
    """Branches at three resolutions, which exchange their features."""
    widths = (18, 36, 72)

    def exchange(branches: list[Tensor], *parts: Any) -> list[Tensor]:
        refined = [parts[i](branch) for i, branch in enumerate(branches)]
        results = []
        for i, total in enumerate(refined):
            for j, other in enumerate(refined):
                if j != i:
                    moved = parts[3 + 3 * i + j](other)
                    total = total + (resized_like(moved, refined[i]) if j > i else moved)
            results.append(functional.relu(total))
        return results

    def block(width: int) -> Any:
        units = conv_unit(width, width, 3, nn.ReLU), conv_unit(width, width, 3, nn.Identity)
        return nn.Sequential(residual(*units), nn.ReLU())

    def link(i: int, j: int) -> Any:
        size, stride = (3, 2 ** (i - j)) if j < i else (1, 1)
        return nn.Identity() if i == j else conv_unit(widths[j], widths[i], size, nn.Identity, stride=stride)

    def module() -> Wired:
        blocks = [nn.Sequential(block(width), block(width)) for width in widths]
        return Wired(exchange, *blocks, *(link(i, j) for i in range(3) for j in range(3)))

    starts = [conv_unit(32, width, 3, nn.ReLU, stride=2 ** (i + 1)) for i, width in enumerate(widths)]
    return nn.Sequential(
        conv_unit(3, 32, 3, nn.ReLU, stride=2),
        Wired(lambda x, *each: [start(x) for start in each], *starts),
        *(module() for _ in range(4)),
        Wired(lambda branches: paddle.concat([resized_like(each, branches[0]) for each in branches], 1)),
        nn.Conv2D(sum(widths), 17, 1),
    )


def detr_decoder() -> Any:
    """Takes the best 300 of 2,560 cells as queries, which sample the features at places of their choice."""

    def attend(
        state: list[Tensor], own: Any, values: Any, offsets: Any, weights: Any, mix: Any
    ) -> list[Tensor]:
        queries, memory = state
        queries = own(queries)
        planes = values(memory).transpose([0, 2, 1]).reshape([-1, 32, 40, 64])
        grid = offsets(queries).tanh().reshape([0, 300, 8, 12, 2]).transpose([0, 2, 1, 3, 4]).flatten(0, 1)
        shares = functional.softmax(weights(queries).reshape([0, 300, 8, 12])).transpose([0, 2, 1, 3])
        sampled = functional.grid_sample(planes, grid, align_corners=False) * shares.reshape([-1, 1, 300, 12])
        return [mix(queries + sampled.sum(-1).reshape([-1, 256, 300]).transpose([0, 2, 1])), memory]

    def layer() -> Wired:
        own = residual(nn.LayerNorm(256), nn.MultiHeadAttention(256, 8))
        projections = (nn.Linear(256, width) for width in (256, 8 * 12 * 2, 8 * 12))
        return Wired(attend, own, *projections, feed_forward(256, nn.ReLU))

    def choose(memory: Tensor, score: Any) -> list[Tensor]:
        _, best = score(memory).max(-1).topk(300)
        return [memory.take_along_axis(best.unsqueeze(-1).tile([1, 1, 256]), 1, False), memory]

    ending = Wired(lambda state, boxes: functional.sigmoid(boxes(state[0])), nn.Linear(256, 84))
    return nn.Sequential(Wired(choose, nn.Linear(256, 80)), layer(), layer(), layer(), ending)


def wav2vec() -> Any:
    """Convolutions on a waveform, and a wide grouped one that marks positions."""
    strided = [nn.Sequential(nn.Conv1D(256, 256, size, 2), nn.GELU()) for size in (3, 3, 3, 2, 2)]
    positions = residual(nn.Conv1D(256, 256, 127, padding=63, groups=16), nn.GELU())
    layer = nn.TransformerEncoderLayer(256, 4, 1024, activation="gelu")
    first = nn.Conv1D(1, 256, 10, 5), nn.GroupNorm(256, 256), nn.GELU()
    return nn.Sequential(*first, *strided, positions, turned(0, 2, 1), nn.TransformerEncoder(layer, 2))


def speaker_tdnn() -> Any:
    """Dilated layers in time on [batch, 80, frames], and pooling by weighted statistics."""

    def unit(inputs: int, outputs: int, size: int, dilation: int = 1) -> Any:
        conv = nn.Conv1D(inputs, outputs, size, dilation=dilation, padding=size // 2 * dilation)
        return nn.Sequential(conv, nn.ReLU(), nn.BatchNorm1D(outputs))

    def cascade(x: Tensor, *units: Any) -> Tensor:
        parts = x.chunk(4, axis=1)
        for i, each in enumerate(units):
            parts[i + 1] = each(parts[i + 1] + parts[i])
        return paddle.concat(parts, 1)

    def block(dilation: int) -> Wired:
        middle = Wired(cascade, *(unit(64, 64, 3, dilation) for _ in range(3)))
        return residual(unit(256, 256, 1), middle, unit(256, 256, 1))

    def statistics(x: Tensor, attention: Any) -> Tensor:
        weights = functional.softmax(attention(x), axis=2)
        mean = (weights * x).sum(2, keepdim=True)
        return paddle.concat([mean.squeeze(2), (weights * (x - mean).pow(2)).sum(2).sqrt()], 1)

    pooling = Wired(statistics, nn.Sequential(unit(768, 128, 1), nn.Tanh(), nn.Conv1D(128, 768, 1)))
    return nn.Sequential(unit(80, 256, 5), block(2), block(3), block(4), unit(256, 768, 1), pooling)


def causal_lm() -> Any:
    """Reads a prompt of 256 tokens, with RMS norms, rotary positions, a causal mask and gated layers."""

    def normed(x: Tensor) -> Tensor:
        return x * paddle.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)

    def rotated(x: Tensor) -> Tensor:
        angles = paddle.arange(256, dtype="float32").unsqueeze(1) * paddle.linspace(1, 0.001, 64)
        return x * angles.cos() + paddle.concat([-x[..., 32:], x[..., :32]], -1) * angles.sin()

    def wiring(x: Tensor, projection: Any, output: Any, gates: Any, down: Any) -> Tensor:
        q, k, v = projection(normed(x)).reshape([0, 0, 3, 6, 64]).transpose([2, 0, 3, 1, 4]).unbind()
        scores = paddle.matmul(rotated(q), rotated(k), transpose_y=True) / 8
        scores = paddle.where(paddle.ones([256, 256]).tril() > 0, scores, paddle.full([], -1e9))
        x = x + output(paddle.matmul(functional.softmax(scores), v).transpose([0, 2, 1, 3]).flatten(2))
        gate, up = gates(normed(x)).chunk(2, axis=-1)
        return x + down(functional.silu(gate) * up)

    sizes = ((384, 3 * 384), (384, 384), (384, 2048), (1024, 384))
    layers = [Wired(wiring, *(nn.Linear(*size, bias_attr=False) for size in sizes)) for _ in range(4)]
    return nn.Sequential(nn.Embedding(4000, 384), *layers)


def pointnet() -> Any:
    def unit(inputs: int, outputs: int) -> Any:
        return nn.Sequential(nn.Conv1D(inputs, outputs, 1), nn.BatchNorm1D(outputs), nn.ReLU())

    def features(width: int, outputs: int) -> Any:
        widest = Wired(lambda x: x.max(2))
        return nn.Sequential(
            unit(width, 64), unit(64, 128), unit(128, 1024), widest, nn.Linear(1024, outputs)
        )

    def aligned(width: int) -> Wired:
        return Wired(
            lambda x, turn: paddle.bmm(turn(x).reshape([-1, width, width]), x), features(width, width**2)
        )

    return nn.Sequential(aligned(3), unit(3, 32), aligned(32), features(32, 40))


def skeleton_gcn() -> Any:
    """Recognises actions in [batch, 3, frames, joints], by turns over the joints' graph and over time."""

    def block(inputs: int, outputs: int, stride: int) -> Any:
        return nn.Sequential(
            nn.Conv2D(inputs, outputs, 1),
            nn.Linear(25, 25, bias_attr=False),
            nn.BatchNorm2D(outputs),
            nn.ReLU(),
            nn.Conv2D(outputs, outputs, (9, 1), (stride, 1), (4, 0)),
            nn.BatchNorm2D(outputs),
            nn.ReLU(),
        )

    sizes = ((3, 64, 1), (64, 64, 1), (64, 128, 2), (128, 128, 1), (128, 256, 2))
    return nn.Sequential(*(block(*size) for size in sizes), classifier(256))


def large_kernels() -> Any:
    """Depthwise windows of 13 x 13, and strips of 1 x 21 and 21 x 1."""

    def depthwise(width: int, height: int, length: int) -> Any:
        return nn.Conv2D(width, width, (height, length), padding=(height // 2, length // 2), groups=width)

    def stage(inputs: int, width: int) -> Any:
        strips = nn.Sequential(depthwise(width, 1, 21), depthwise(width, 21, 1), nn.Conv2D(width, width, 1))
        return nn.Sequential(
            conv_unit(inputs, width, 3, nn.Mish, stride=2),
            residual(depthwise(width, 13, 13), conv_unit(width, width, 1, nn.GELU)),
            Wired(lambda x, gate: x * gate(x), strips),
        )

    stages = (stage(*size) for size in ((16, 64), (64, 128), (128, 256)))
    return nn.Sequential(conv_unit(3, 16, 3, nn.Mish, stride=2), *stages, classifier(256))


def diffusion_unet() -> Any:
    """Group norms and SiLU around each convolution, with attention at the lowest resolution."""

    def unit(inputs: int, outputs: int) -> Any:
        return nn.Sequential(nn.GroupNorm(32, inputs), nn.Silu(), nn.Conv2D(inputs, outputs, 3, padding=1))

    def level(width: int, inner: Any) -> Any:
        down = nn.Conv2D(width, 2 * width, 3, 2, 1)
        below = nn.Sequential(down, residual(unit(2 * width, 2 * width)), inner, nn.Upsample(scale_factor=2))
        return nn.Sequential(Wired(lambda x, up: paddle.concat([x, up(x)], 1), below), unit(3 * width, width))

    def attend(x: Tensor, norm: Any, attention: Any) -> Tensor:
        return x + attention(norm(x).flatten(2).transpose([0, 2, 1])).transpose([0, 2, 1]).reshape(x.shape)

    middle = Wired(attend, nn.GroupNorm(32, 256), nn.MultiHeadAttention(256, 4))
    return nn.Sequential(nn.Conv2D(4, 64, 3, padding=1), level(64, level(128, middle)), unit(64, 4))
