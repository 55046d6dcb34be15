"""Exports a well-known architecture with Paddle, with random weights. Usage: architectures.py NAME PREFIX"""

import sys

PICTURE = ([1, 3, 224, 224], "float32")

# The input of each. A function of that name makes it: see `export`.
ARCHITECTURES: dict[str, tuple[list[int], str]] = {
    "squeezenet1_1": PICTURE,
    "shufflenet_v2_x1_0": PICTURE,
    "mobilenet_v2": PICTURE,
    "mobilenet_v3_small": PICTURE,
    "resnet18": PICTURE,
    "resnext50_32x4d": PICTURE,
    "densenet121": PICTURE,
    "inception_v3": ([1, 3, 299, 299], "float32"),
    "convnext": PICTURE,
    "vit_tiny": PICTURE,
    "csp_backbone": ([1, 3, 416, 416], "float32"),
    "unet": ([1, 3, 256, 256], "float32"),
    "generator": ([1, 3, 192, 192], "float32"),
    "video_3d": ([1, 3, 16, 64, 64], "float32"),
    "encoder": ([1, 128], "int64"),
    "conformer": ([1, 500, 80], "float32"),
    "decoder": ([1, 16], "int64"),
    "deepfm": ([64, 26], "int64"),
    "hgnet": PICTURE,
    "hrnet": ([1, 3, 256, 192], "float32"),
    "detr_decoder": ([1, 2560, 256], "float32"),
    "wav2vec": ([1, 1, 32000], "float32"),
    "speaker_tdnn": ([1, 80, 300], "float32"),
    "causal_lm": ([1, 256], "int64"),
    "pointnet": ([1, 3, 1024], "float32"),
    "skeleton_gcn": ([1, 3, 100, 25], "float32"),
    "large_kernels": PICTURE,
    "diffusion_unet": ([1, 4, 64, 64], "float32"),
}


def export(name: str, prefix: str) -> None:
    import networks
    import paddle
    import suite_networks

    paddle.seed(0)
    network = next(
        getattr(each, name)
        for each in (networks, suite_networks, paddle.vision.models)
        if hasattr(each, name)
    )()
    network.eval()
    shape, dtype = ARCHITECTURES[name]
    # The batch is free, and so is the length of the decoder's tokens, which grows.
    free = [None, None] if name == "decoder" else [None, *shape[1:]]
    input_spec = paddle.static.InputSpec(free, dtype, "x")
    paddle.jit.save(paddle.jit.to_static(network, [input_spec], full_graph=True), prefix)


if __name__ == "__main__":
    export(*sys.argv[1:])
