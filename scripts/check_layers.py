"""Checks that each layer includes only those below it, and that Highway stays inside the kernels."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KERNELS = "src/backends/cpu/kernels"

# The layers that each stands on. It may also use whatever they may.
BELOW = {
    "include": [],
    "src/base": [],
    "src/formats": ["src/base"],
    "src/graph": ["src/base"],
    "src/backends": ["src/graph"],
    "src/backends/reference": ["src/backends"],
    "src/passes": ["src/backends/reference"],
    "src/operators": ["src/backends/reference", "src/formats"],
    KERNELS: [],
    "src/backends/cpu": ["src/passes", KERNELS],
    "src/backends/onnx": ["src/backends"],
    "src/backends/mixed": ["src/backends/cpu"],
    "src/backends/gpu": ["src/backends"],
    "src/backends/cuda": ["src/backends/gpu", "src/backends/mixed"],
    "src/backends/tensorrt": ["src/backends/gpu", "src/backends/mixed", "src/backends/onnx"],
    "src/runtime": ["src/backends/cpu", "src/operators"],
    "src/api": ["src/runtime", "src/backends/cuda", "src/backends/tensorrt", "include"],
    "src/cli": ["src/api"],
    "python": ["src/api"],
}


def layer_of(path: Path) -> str | None:
    return max((layer for layer in BELOW if path.is_relative_to(ROOT / layer)), key=len, default=None)


def usable_from(layer: str) -> set[str]:
    return {layer}.union(*map(usable_from, BELOW[layer]))


def faults_in(path: Path) -> Iterator[str]:
    layer, text = layer_of(path), path.read_text()
    if layer is None:
        yield "it is in no layer; add its folder to scripts/check_layers.py"
        return
    for name in re.findall(r'^\s*#\s*include "(.+?)"', text, re.MULTILINE):
        places = (folder / name for folder in (path.parent, ROOT / "src", ROOT / "include"))
        # Paddle's old header paths, under include/, reach the others only once they are installed.
        header = next((place.resolve() for place in places if place.exists()), path)
        if layer_of(header) not in usable_from(layer):
            yield f"{layer} may not include {name}"
        elif layer != KERNELS and layer_of(header) == KERNELS and header.name != "kernels.h":
            yield f"{name} is private to the kernels"
    if (layer != KERNELS or path.name == "kernels.h") and re.search(r"\bhwy(/|::)|\bHWY_", text):
        yield "Highway may be used only inside the kernels"


def twin_types(sources: list[Path]) -> Iterator[str]:
    """Two types of one name compile, and the linker then gives one the other's code."""
    seen: dict[tuple[str, ...], Path] = {}
    for path in sources:
        scope: list[str] = []
        for line in path.read_text().splitlines():
            if opened := re.fullmatch(r"(?:inline )?namespace ?(\S*) \{", line):
                scope.append(opened[1] or str(path))
            elif line.startswith("}  // namespace"):
                scope.pop()
            elif defined := re.match(r"(?:struct|class|enum class|enum) (\w+) (?:final )?[{:]", line):
                first = seen.setdefault((*scope, defined[1]), path)
                if first != path:
                    yield f"{path.relative_to(ROOT)}: {first.relative_to(ROOT)} defines {defined[1]} too"


def main() -> int:
    paths = [path for top in ("include", "src", "python") for path in sorted((ROOT / top).rglob("*"))]
    sources = [path for path in paths if path.suffix in (".h", ".cc", ".inc")]
    faults = [f"{path.relative_to(ROOT)}: {fault}" for path in sources for fault in faults_in(path)]
    faults += twin_types(sources)
    print(*faults, f"layers: {len(sources)} files, {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
