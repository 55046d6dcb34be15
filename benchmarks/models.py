"""Finds or makes a model's files, and makes up its inputs."""

import hashlib
import subprocess
import sys
from pathlib import Path

import numpy as np
from architectures import ARCHITECTURES
from engines import Arrays, Files

PROGRAM_PATTERNS = ("*.pdmodel", "__model__", "*.json")


def _export(name: str, cache: Path) -> Path:
    folder = cache / name
    if not (folder / "model.pdiparams").exists():
        command = [sys.executable, str(Path(__file__).with_name("architectures.py")), name, f"{folder}/model"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise ValueError(f"exporting it needs paddlepaddle, and failed:\n{done.stderr[-1000:]}")
    return folder


def _find_program(path: Path) -> Path:
    if path.is_file():
        return path
    for pattern in PROGRAM_PATTERNS:
        # Beside a program there may be other JSON, such as config.json.
        found = [each for each in path.glob(pattern) if each.suffix != ".json" or _find_params(each)]
        if len(found) == 1:
            return found[0]
    raise ValueError(f"it is not a program, a folder that holds one, or one of {', '.join(ARCHITECTURES)}")


def _find_params(program: Path) -> str:
    candidates = (program.with_suffix(".pdiparams"), program.with_name("__params__"))
    return next((str(path) for path in candidates if path.exists()), "")


def _find_onnx(program: Path, params: str, converter: str | None, cache: Path) -> str:
    if program.with_suffix(".onnx").exists():
        return str(program.with_suffix(".onnx"))
    if not converter or not params:
        return ""
    digest = hashlib.sha256(program.read_bytes() + Path(params).read_bytes()).hexdigest()
    onnx = cache / f"{digest[:16]}.onnx"
    if not onnx.exists():
        cache.mkdir(parents=True, exist_ok=True)
        command = [converter, "--model_dir", str(program.parent), "--model_filename", program.name]
        command += ["--params_filename", Path(params).name, "--save_file", str(onnx)]
        done = subprocess.run(command, capture_output=True, text=True)
        if not onnx.exists():
            print(f"paddle2onnx failed: {(done.stdout + done.stderr)[-300:]}", file=sys.stderr)
    return str(onnx) if onnx.exists() else ""


def find_files(model: str, converter: str | None, cache: Path) -> Files:
    """`model` is a folder, a program file or an architecture. What has to be made is kept in `cache`."""
    exported = model in ARCHITECTURES and not Path(model).exists()
    program = _find_program(_export(model, cache) if exported else Path(model).resolve())
    params = _find_params(program)
    return Files(str(program), params, _find_onnx(program, params, converter, cache))


def make_inputs(files: Files, given: dict[str, str]) -> Arrays:
    """`given` holds a shape, as "1,3,640,640", or a .npy file for some inputs. The others are as declared."""
    import oarlock  # Not at the top, or every engine's process would load it.

    predictor = oarlock.create_predictor(oarlock.Config(files.program, files.params))
    random = np.random.default_rng(0)
    inputs: Arrays = {}
    for name, declared in predictor.get_input_tensor_shape().items():
        if given.get(name, "").endswith(".npy"):
            inputs[name] = np.load(given[name])
            continue
        if name in given:
            shape = [int(extent) for extent in given[name].split(",")]
        elif all(extent >= 0 for extent in declared[1:]):
            shape = [abs(extent) for extent in declared]  # A free batch, -1, becomes 1.
        else:
            raise ValueError(
                f'the input "{name}" is declared as {declared}; add --input {name}=EXTENT,EXTENT...'
            )
        dtype = oarlock.numpy_dtype(predictor.get_input_handle(name).type())
        # Whole numbers are 0 or 1, which suits any table of ids and any mask.
        values = random.uniform(-1, 1, shape) if dtype.kind == "f" else random.integers(0, 2, shape)
        inputs[name] = values.astype(dtype)
    return inputs
