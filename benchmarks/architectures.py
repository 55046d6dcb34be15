"""Exports a well-known architecture with Paddle, with random weights. Usage: architectures.py NAME PREFIX"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any


def _classifier(name: str, paddle: Any) -> tuple[Any, Any]:
    network = getattr(paddle.vision.models, name)()
    return network, paddle.static.InputSpec([1, 3, 224, 224], "float32", "image")


def _encoder(paddle: Any) -> tuple[Any, Any]:
    """Six layers of BERT-base's size, on 128 tokens."""
    nn = paddle.nn
    layer = nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu")
    network = nn.Sequential(nn.Embedding(8000, 768), nn.TransformerEncoder(layer, 6))
    return network, paddle.static.InputSpec([1, 128], "int64", "tokens")


# Each takes the module `paddle`, and returns the network and its input.
ARCHITECTURES: dict[str, Callable[[Any], tuple[Any, Any]]] = {
    name: partial(_classifier, name)
    for name in ("squeezenet1_1", "mobilenet_v2", "mobilenet_v3_small", "resnet50", "densenet121")
} | {"encoder": _encoder}


def export(name: str, prefix: str) -> None:
    import paddle

    paddle.seed(0)
    network, input_spec = ARCHITECTURES[name](paddle)
    network.eval()
    paddle.jit.save(paddle.jit.to_static(network, [input_spec], full_graph=True), prefix)


if __name__ == "__main__":
    export(*sys.argv[1:])
