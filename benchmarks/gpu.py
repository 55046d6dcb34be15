"""Times the CUDA backend in float16 at batch 1, beside PyTorch with CUDA graphs, and holds it to its targets.

A time is the median of calls that take their inputs from host memory and return their outputs there.
"""

import argparse
import functools
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import oarlock

RESNET_MS, READY_SECONDS, NEW_WIDTH_RATIO = 0.6, 5, 2
DETECTOR, RECOGNISER = "ppocr_v5_mobile_det", "ppocr_v5_mobile_rec"
PICTURE = np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype("f4")
SENTENCE = np.random.default_rng(0).integers(1, 4000, (1, 128))


def load(models: Path, name: str, cache: str | None = None) -> oarlock.Predictor:
    path = min((models / name).glob("*/case.json"))
    case = json.loads(path.read_text(encoding="utf-8"))
    config = oarlock.Config(
        str(path.parent / case["program"]), str(path.parent / case["params"]) if case["params"] else ""
    )
    config.enable_use_gpu(0, 0, oarlock.PrecisionType.Half)
    if not config.use_gpu():
        sys.exit("the GPU cannot be used")
    if cache:
        config.set_optim_cache_dir(cache)
    return oarlock.create_predictor(config)


def once_ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def median_ms(call: Callable[[], object], rounds: int) -> float:
    """The first tenth of the rounds, and two more, only warm up."""
    times = [once_ms(call) for _ in range(rounds + rounds // 10 + 2)]
    return statistics.median(times[-rounds:])


def torch_resnet(torch: Any) -> Any:
    model = importlib.import_module("torchvision").models.resnet50().eval()
    folded = importlib.import_module("torch.fx.experimental.optimization").fuse(model)
    folded = folded.cuda().half().to(memory_format=torch.channels_last)
    return lambda picture: folded(picture.to(torch.half, memory_format=torch.channels_last)).float()


def torch_ernie(torch: Any) -> Any:
    """The layers of the six-layer ERNIE, on PyTorch's fused encoder."""
    nn = torch.nn
    layer = nn.TransformerEncoderLayer(768, 12, 3072, 0.0, "gelu", batch_first=True)
    parts = [nn.Embedding(count, 768) for count in (4000, 2048, 4)]
    parts += [
        nn.LayerNorm(768),
        nn.TransformerEncoder(layer, 6, enable_nested_tensor=False),
        nn.Linear(768, 768),
    ]
    words, places, kinds, norm, encoder, pooler = nn.ModuleList(parts).cuda().half().eval()

    def forward(ids: Any, types: Any) -> Any:
        x = norm(words(ids) + places.weight[: ids.shape[1]] + kinds(types))
        return pooler(encoder(x, src_key_padding_mask=ids == 0)[:, 0]).tanh().float()

    return forward


def torch_ms(make: Callable[[Any], Any], arrays: list[Any], rounds: int) -> float:
    torch = importlib.import_module("torch")
    torch.backends.cudnn.benchmark = True
    forward = make(torch)
    staged = [torch.from_numpy(array).pin_memory() for array in arrays]
    inputs = [each.cuda() for each in staged]
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.no_grad():
        with torch.cuda.stream(side):
            for _ in range(3):
                forward(*inputs)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            output = forward(*inputs)

    def call() -> object:
        for array, pinned, on_gpu in zip(arrays, staged, inputs, strict=True):
            np.copyto(pinned.numpy(), array)
            on_gpu.copy_(pinned, non_blocking=True)
        graph.replay()
        return output.cpu().numpy()

    return median_ms(call, rounds)


def line_of(width: int) -> list[Any]:
    return [np.zeros((1, 3, 48, width), "f4")]


def start_ocr(models: Path) -> None:
    with tempfile.TemporaryDirectory() as empty_cache:
        load(models, DETECTOR, empty_cache).run([PICTURE])
        load(models, RECOGNISER, empty_cache).run(line_of(320))


def new_width_ratio(models: Path, rounds: int) -> float:
    predictor = load(models, RECOGNISER)
    predictor.run(line_of(1024))
    ratios = []
    for width in range(328, 1024, 24)[:rounds]:
        call = functools.partial(predictor.run, line_of(width))
        ratios.append(once_ms(call) / median_ms(call, min(rounds, 20)))
    return statistics.median(ratios)


def report(judges: bool, what: str, figure: float, target: float | None) -> bool:
    limit = target if judges else None
    met = limit is None or figure <= limit
    verdict = "" if limit is None else f"at most {limit:.3f}: {'met' if met else 'MISSED'}"
    print(f"{what:<48}{figure:>10.3f}  {verdict}", flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder of the built corpus's models")
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--without-torch", action="store_true")
    parser.add_argument("--no-targets", action="store_true", help="only print the figures")
    parser.add_argument("--start-ocr", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.start_ocr:
        start_ocr(options.models)
        return 0
    judges = not options.no_targets
    command = [sys.executable, __file__, str(options.models), "--start-ocr"]
    ready = once_ms(lambda: subprocess.run(command, check=True)) / 1e3
    met = [report(judges, "PP-OCR from a new process and no cache, s", ready, READY_SECONDS)]
    ratio = new_width_ratio(options.models, options.rounds)
    met.append(report(judges, "A new recogniser width, against a repeat", ratio, NEW_WIDTH_RATIO))
    networks: list[tuple[str, list[Any], Callable[[Any], Any], float | None]] = [
        ("resnet50", [PICTURE], torch_resnet, RESNET_MS),
        ("ernie_6l", [SENTENCE, np.zeros_like(SENTENCE)], torch_ernie, None),
    ]
    for name, arrays, in_torch, limit in networks:
        ours = median_ms(functools.partial(load(options.models, name).run, arrays), options.rounds)
        met.append(report(judges, f"{name}, ms", ours, limit))
        if not options.without_torch:
            met.append(
                report(
                    judges, f"{name}, against PyTorch", ours / torch_ms(in_torch, arrays, options.rounds), 1
                )
            )
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
