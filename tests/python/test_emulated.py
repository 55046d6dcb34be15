"""The `oarlock` command on other processors, under qemu-user, against Paddle's answers."""

import itertools
import json
import platform
import re
import shutil

import numpy as np
import pytest
from api_support import BUILD, DENSE, run
from corpus_support import CORPUS, needs_corpus, read_cases
from operator_support import StoredCase, all_cases, read_table

from oarlock import LodArray

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(
        platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user on x86-64"
    ),
]


def x86(cpu):
    return ["qemu-x86_64", "-cpu", cpu, BUILD / "oarlock"]


def arm64(cpu):
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu, BUILD / "arm64" / "oarlock"]


PROCESSORS = {
    "sse2": x86("Opteron_G1,-pni"),
    "sse4": x86("Nehalem"),
    "avx": x86("SandyBridge"),
    "avx2": x86("Haswell"),
    "armv8.0": arm64("cortex-a53"),
    "armv8.2": arm64("neoverse-n1"),
}

EVERYWHERE = "control_flow conv_qdq_int8 mtcnn_rnet ppocr_v2_cls ppocr_v2_cls_slim rnn_stack word2vec"
ON_ARM = """blazeface_1000e cifar_resnet_2018 conv_bn_relu ctr_slot_dnn dqn_breakout dynamic_rnn
    ifelse_pir lac_2018 lac_seg_gru_crf lcnet_x0_25_textline_ori mtcnn_pnet_fluid picodet_s_320_pedestrian
    ppocr_v4_det ppocr_v4_rec rnn_stack_pir rumor_lstm seq2seq_beam_search static_rnn fit_a_line_2018"""
RUNS = [*itertools.product(PROCESSORS, EVERYWHERE.split()), *itertools.product(["armv8.0"], ON_ARM.split())]


def command(processor):
    if not PROCESSORS[processor][-1].exists():
        pytest.skip(f"needs {PROCESSORS[processor][-1]}")
    return PROCESSORS[processor]


def emulate(processor, program, params, inputs, folder):
    """Return a LodArray for each output."""
    arguments = [program, "--output", folder, "--threads", 2, *(["--params", params] if params else [])]
    for position, (name, (array, lod)) in enumerate(inputs.items()):
        np.save(folder / f"in{position}.npy", array)
        arguments += ["--input", f"{name}={folder}/in{position}.npy"]
        for level in lod:
            arguments += ["--lod", f"{name}={','.join(map(str, level))}"]
    summaries = re.findall(
        r"^(\d+): .*?(?:LoD (\S+).*)?$", run(*command(processor), "run", *arguments).stdout, re.MULTILINE
    )
    return [LodArray(np.load(folder / f"{index}.npy"), json.loads(lod or "[]")) for index, lod in summaries]


@needs_corpus
@pytest.mark.parametrize(("processor", "model"), RUNS)
def test_small_models(processor, model, tmp_path):
    cases = list(read_cases(CORPUS / model))
    assert cases
    for case in cases:
        results = emulate(processor, case.program, case.params, case.inputs, tmp_path)
        for (array, lod), output in zip(results, case.outputs, strict=True):
            case.check(output, array)
            assert lod == (output.get("lod") or lod)


class EmulatedCase(StoredCase):
    def run(self, folder):
        program = folder / ("model.json" if self.program.startswith(b"{") else "model.pdmodel")
        program.write_bytes(self.program)
        if self.params:
            (folder / "model.pdiparams").write_bytes(self.params)
        return emulate("armv8.0", program, None, self.inputs, folder)


@pytest.mark.parametrize(("table", "name"), all_cases())
def test_operators_on_arm64(table, name, tmp_path):
    """ARM differs in the sign of char, in what an overflowing conversion gives, and in dividing by zero."""
    case = EmulatedCase(read_table(table)[name])
    if not case.error:
        case.check(tmp_path)


@pytest.mark.parametrize(
    ("processor", "level"),
    list(zip(PROCESSORS, ["baseline", "sse4", "sse4", "avx2", "baseline", "dotprod"], strict=True)),
)
def test_each_processor_gets_its_best_kernels(processor, level):
    assert json.loads(run(*command(processor), "verify", DENSE, "--json").stdout)["isa"] == level
