"""Bad input to the sequence and control-flow operators is an error that shows the value."""

import numpy as np
import pytest
from operator_support import stored

from oarlock import LodArray


def batch(columns, *levels, dtype="float32"):
    return LodArray(np.zeros((7, columns), dtype), list(levels))


def column(values, *levels):
    return LodArray(np.array(values, "int64").reshape(-1, 1), list(levels))


BAD_INPUTS = [
    ("lstm-1.legacy", "lstm -> .*has no LoD", {"Input": batch(8)}),
    ("lstm-1.legacy", r"initial state.*\[3,2\]", {"Input": batch(8, [0, 7])}),
    ("gru-2.pir", "8", {"Input": batch(8, [0, 7])}),
    ("lstmp-1.fluid", r"h0 is \[3,3\], but it must be \[2,3\]", {"Input": batch(8, [0, 1, 7])}),
    ("rnn-1.legacy", "rnn -> .*5", {"SequenceLength": [5, 1, 1]}),
    ("rnn-1.legacy", "rnn -> .*-1", {"SequenceLength": [4, -1, 1]}),
    ("lookup_table-1.fluid", "lookup_table -> .*index 5", {"Ids": column([0, 5], [0, 2])}),
    ("lookup_table_v2-3.legacy", "index -1", {"Ids": [-1, 9, 0]}),
    ("tdm_child-1.pir", "index 5", {"X": [[5, 0], [0, 0]]}),
    ("sequence_pool-1.pir", "has no LoD", {"X": LodArray(np.zeros((7, 2, 3), "float32"), [])}),
    ("lod_reset-2.legacy", "lod_reset -> .*9", {"Y": [0, 3, 9]}),
    ("lod_reset-2.legacy", "lod_reset -> .*8", {"Y": [0, 8, 7]}),
    ("sequence_expand-1.pir", "each of the 1 sequences", {"Y": batch(1, [0, 7])}),
    ("sequence_expand-2.pir", "x has 2 sequences", {"Y": batch(1, [0, 2], [0, 3, 7])}),
    ("sequence_concat-1.legacy", "hold 3 and 1 sequences", {"X1": batch(2, [0, 7])}),
    (
        "sequence_reshape-1.legacy",
        "middle of a row of 6",
        {"X": LodArray(np.zeros((3, 4), "float32"), [[0, 1, 3]])},
    ),
    ("sequence_slice-1.legacy", "3 rows from row 1", {"Length": [[1], [3], [0]]}),
    ("sequence_scatter-1.legacy", "index 5", {"Ids": column([5] * 7, [0, 2, 2, 7])}),
    (
        "sequence_pad-2.legacy",
        "longer than padded_length=6",
        {"X": LodArray(np.zeros((7, 2, 2), "float32"), [[0, 7]])},
    ),
    ("sequence_unpad-1.legacy", "length 5", {"Length": [2, 5, 4]}),
    ("crf_decoding-1.pir", "5 tags need transitions", {"Emission": batch(5, [0, 7])}),
    ("crf_decoding-3.pir", "length -2", {"Length": [[4], [-2], [2]]}),
    ("viterbi_decode-1.pir", "length 7", {"Length": [7, 1, 1, 1]}),
    ("ctc_align-3.legacy", "length 7", {"InputLength": [[7], [1]]}),
    ("edit_distance-1.pir", "reference 1 is empty", {"Refs": column([1, 2], [0, 1, 1, 2])}),
    ("chunk_eval-5.pir", "label 9", {"Label": np.full((2, 9), 9)}),
    ("beam_search-1.legacy", "1 previous ids", {"pre_ids": column([1])}),
    ("beam_search_decode.fluid", "step 2 needs a LoD of two levels", {"step2": column([1], [0, 1])}),
    ("beam_search_decode.fluid", "extends prefix 3", {"step1": column([2, 4], [0, 1, 2], [0, 1, 2])}),
    ("gather_tree-1.pir", "parent 3", {"Parents": np.full((4, 2, 3), 3)}),
    ("var_conv_2d-1.legacy", "2 samples, but 1 heights", {"ROW": batch(1, [0, 7])}),
    ("array.pir", "index 3 is out of range for an array of 3", {"index": [3]}),
    ("array.legacy", "index -1", {"index": [-1]}),
    ("dynamic_rnn.fluid", "not among the 1 of", {"first": np.zeros((1, 2), "float32")}),
    ("if_else.fluid", "not among the 3 of", {"mask": np.ones((4, 1), bool)}),
    ("assert.legacy", r"assertion does not hold; float32\[3\] is \[-1,-2\]", {"x": [-1, -2, -3]}),
]


@pytest.mark.parametrize(("name", "pattern", "inputs"), BAD_INPUTS)
def test_bad_input(name, pattern, inputs):
    stored("sequences", name).refuses(pattern, **inputs)


@pytest.mark.parametrize("dialect", ["legacy", "pir"])
def test_print_writes_a_summary(dialect, capfd):
    stored("sequences", f"print-1.{dialect}").run()
    printed = capfd.readouterr().out
    assert "  - message: seen\n  - lod: [[0,1,3]]\n  - shape: [3,1]\n" in printed
    assert printed.endswith("  - data: [1.5,2]\n")
