"""Bad input to arithmetic, reductions and losses gives an error that shows it, and the predictor lives on."""

import numpy as np
import pytest
from operator_support import stored

REFUSALS = [
    ("add", r"elementwise_add.*\[2,3\] and \[2,4\] do not broadcast", {"Y": np.ones((2, 4), "float32")}),
    ("integer_div", "divided by zero", {"Y": [1, 0, 1, 1, 1]}),
    ("integer_floordiv", "divided by zero", {"Y": [0]}),
    ("integer_mod", "divided by zero", {"Y": [0]}),
    ("prelu_channels", "has 3 channels", {"Alpha": [1, 2]}),
    ("polygamma-1", "lowest argument", {"x": [-1e6 + 0.5]}),
    ("arg_max", "is empty", {"X": []}),
    ("top_k", "k = 6", {"K": [6]}),
    ("top_k", "k = -1", {"K": [-1]}),
    ("mode-1", "no elements", {"X": np.zeros((2, 0, 2), "int64")}),
    ("search", "only in their last axis", {"Values": [[1], [2], [3]]}),
    ("bincount", "index -1", {"X": [2, -1]}),
    ("bincount", "64 bits", {"X": [2**63 - 1]}),
    ("segment_pool-1", "index -3", {"SegmentIds": [-3, 0, 1, 1]}),
    ("segment_pool-1", "2 ids", {"SegmentIds": [0, 1]}),
    ("graph_send_recv-1", "index 3", {"Src_index": [0, 1, 3, 0]}),
    ("graph_send_recv-1", "index 7", {"Dst_index": [0, 1, 7, 0]}),
    ("cross_entropy", "label 4 is out of range for an axis of 4", {"Label": [[0], [4], [1]]}),
    ("cross_entropy", "label -1", {"Label": [[0], [-1], [1]]}),
    ("cross_entropy", "one for each sample", {"Label": [[0]]}),
    ("nll_loss-1", "one for each class", {"Weight": [1]}),
    ("bce_loss-1", "does not match", {"Label": [1]}),
    ("bernoulli", "probability 1.5", {"X": [[1.5]]}),
    ("multinomial", "none negative", {"X": [[1, -1, 1]]}),
    ("multinomial", "without replacement", {"X": [[0, 1, 0]]}),
    ("with_replacement", "some positive", {"X": [[0, 0, 0]]}),
    ("uniform_random", "-4", {"ShapeTensor": [2, -4]}),
]


@pytest.mark.parametrize(("name", "pattern", "inputs"), REFUSALS)
def test_bad_input(name, pattern, inputs):
    stored("math", f"{name}.legacy").refuses(pattern, **inputs)
