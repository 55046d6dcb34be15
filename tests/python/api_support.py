"""What the tests of the interfaces share. They use build/, or the folder that OARLOCK_BUILD names."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OARLOCK_BUILD", ROOT / "build")).resolve()
FIXTURES = ROOT / "tests" / "fixtures" / "api"
DENSE = FIXTURES / "dense"


def _read_recorded():
    lines = [line.split() for line in (DENSE / "values.txt").read_text().splitlines()]
    return {name: np.array(values, np.float32).reshape(2, -1) for name, *values in lines}


# The dense model's tensors as Paddle computed them.
RECORDED = _read_recorded()


def run(*command, status=0, **options):
    """Run a command, check its exit status, and return it with its text."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def code_blocks(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    return blocks


def with_python_path(*folders):
    """Return this environment, with `folders` searched first."""
    inherited = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    return {**os.environ, "PYTHONPATH": os.pathsep.join([*map(str, folders), *inherited])}
