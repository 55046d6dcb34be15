"""Compiles with the real NVRTC every kernel that the simulator has run, which needs no GPU.

Usage: check_nvrtc.py [ARCHITECTURE, such as sm_75]
"""

import ctypes as c
import functools
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor

from api_support import BUILD
from cuda_support import SOURCES

BATCH = 50


@functools.cache
def nvrtc():
    cache = (BUILD / "CMakeCache.txt").read_text()
    return c.CDLL(re.search("^OARLOCK_nvrtc_LIBRARY:FILEPATH=(.*)", cache, re.MULTILINE)[1])


def compile_module(source, architecture):
    """Return the compiler's complaints. The source's first line holds the plug-in's options."""
    options = source.partition("\n")[0].split()[1:]
    options = [(re.sub(r"sm_\d+", architecture, each) if architecture else each).encode() for each in options]
    program, size = c.c_void_p(), c.c_size_t()
    assert nvrtc().nvrtcCreateProgram(c.byref(program), source.encode(), b"kernels.cu", 0, None, None) == 0
    status = nvrtc().nvrtcCompileProgram(program, len(options), (c.c_char_p * len(options))(*options))
    nvrtc().nvrtcGetProgramLogSize(program, c.byref(size))
    log = c.create_string_buffer(size.value)
    nvrtc().nvrtcGetProgramLog(program, log)
    compiled = status == 0 and nvrtc().nvrtcGetCUBINSize(program, c.byref(size)) == 0 and size.value > 0
    nvrtc().nvrtcDestroyProgram(c.byref(program))
    return "" if compiled else log.value.decode() or f"status {status}"


def main(architecture=None):
    kernels = {}
    for path in SOURCES.glob("*.cu"):
        library, *definitions = re.split(r"^(?=KERNEL\()", path.read_text(), flags=re.MULTILINE)
        kernels.setdefault(library, set()).update(definition.strip() + "\n" for definition in definitions)
    modules = [
        library + "".join(sorted(definitions)[first : first + BATCH])
        for library, definitions in kernels.items()
        for first in range(0, len(definitions), BATCH)
    ]
    with ProcessPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", 1))) as pool:
        complaints = list(filter(None, pool.map(compile_module, modules, [architecture] * len(modules))))
    print(*(complaint[:3000] for complaint in complaints[:3]), sep="\n")
    count = sum(map(len, kernels.values()))
    print(f"NVRTC: {count} kernels in {len(modules)} modules, of which {len(complaints)} failed")
    return 1 if complaints or not modules else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
