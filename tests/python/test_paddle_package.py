"""The package of oarlock-paddle. Each test is its own program, since real Paddle may be installed too."""

import sys

import pytest
from api_support import DENSE, FIXTURES, ROOT, run, with_python_path


def run_program(source, *arguments, status=0):
    environment = with_python_path(ROOT / "python" / "oarlock-paddle")
    return run(sys.executable, "-c", source, *arguments, status=status, env=environment)


def test_has_what_ocr_programs_import():
    source = """
import sys, numpy as np, paddle
from paddle import inference
from paddle.io import BatchSampler, DataLoader, Dataset, DistributedBatchSampler, Sampler
from paddle.utils import try_import
from paddle.vision.transforms import ColorJitter, Compose
import paddle.distributed as dist, paddle.nn.functional as F

predictor = inference.create_predictor(inference.Config(sys.argv[1]))
result, _ = predictor.run([np.zeros((1, 2), "f"), np.ones((1, 3), "f")])
print(result.tolist(), isinstance(result, paddle.Tensor), paddle.__version__, dist.get_rank())
print(paddle.device.is_compiled_with_cuda(), hasattr(paddle, "jit"), try_import("json").__name__)
"""
    assert run_program(source, DENSE).stdout == "[[3.0, 2.0]] False 3.0.0 0\nFalse False json\n"


def test_runs_fluid_tensors_shaped_after_construction():
    source = """
import sys, numpy as np
import paddle.fluid as fluid
from paddle.fluid.core import AnalysisConfig, PaddleTensor, create_paddle_predictor

fluid.Executor(fluid.CPUPlace())
rows = PaddleTensor(np.array([1, 2, 3], ">f4"))
rows.lod, rows.shape = [[0, 2, 3]], [3, 1]
predictor = create_paddle_predictor(AnalysisConfig(sys.argv[1]))
doubled, _ = predictor.run([rows])
again, sums = predictor.clone().run([doubled])
print(again.lod, again.data.float_data(), sums.as_ndarray().tolist())
"""
    assert (
        run_program(source, FIXTURES / "sequence").stdout == "[[0, 2, 3]] [4.0, 8.0, 12.0] [[6.0], [6.0]]\n"
    )


def test_runs_a_native_config():
    source = """
import sys, numpy as np
from paddle.fluid.core import AnalysisConfig, NativeConfig, PaddleTensor, create_paddle_predictor

by_hand = NativeConfig()
by_hand.model_dir, by_hand.specify_input_name = sys.argv[1], True
config = AnalysisConfig(sys.argv[1] + "/model.pdmodel", sys.argv[1] + "/model.pdiparams")
config.switch_specify_input_names()
inputs = [PaddleTensor(np.ones((1, 3), "f"), "x"), PaddleTensor(np.zeros((1, 2), "f"), "y")]
for native in (by_hand, config.to_native_config()):
    print(create_paddle_predictor(native).run(inputs)[0].data.float_data())
"""
    assert run_program(source, DENSE).stdout == "[3.0, 2.0]\n" * 2


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("import paddle; paddle.optimizer", "paddle.optimizer"),
        ("import paddle.static.nn", "paddle.static"),
        ("from paddle import jit", "paddle.jit"),
        ("from paddle.io import Subset", "paddle.io.Subset"),
        ("from paddle.io import DataLoader; DataLoader([])", "paddle.io.DataLoader"),
        ("from paddle import fluid; fluid.Executor().run()", "paddle.fluid.Executor.run"),
    ],
)
def test_a_missing_name_says_that_this_is_oarlock(source, name):
    error = run_program(source, status=1).stderr
    assert f"{name} is not available: this `paddle` is Oarlock, for inference only" in error
