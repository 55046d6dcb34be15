"""Runs clang-tidy on the named C++ sources, with the flags of a configured build.

Nearly all of clang-tidy's time goes on the standard headers, so sources that have the same flags are checked
together, as one translation unit, unless their private names clash.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAX_SOURCES_IN_UNIT = 24

# For the examples and the fuzzers, which the main build leaves out.
OTHER_FLAGS = (
    "-std=c++20",
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
    f"-I{ROOT}/include",
    f"-I{ROOT}/src",
    "-DOARLOCK_READER=read_pir",
    '-DOARLOCK_FIXTURES=""',
)

Flags = tuple[str, ...]


@dataclass
class Unit:
    flags: Flags
    sources: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def read_flags(build: Path) -> dict[Path, Flags]:
    """Return each source's flags. Of a kernel's several instruction sets, AVX2 is chosen."""
    flags: dict[Path, Flags] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        kept = tuple(word for word in words if re.match(r"-(D|I|W|isystem|m|std=)", word))
        source = Path(entry["file"]).resolve()
        if source not in flags or "-DOARLOCK_ISA=avx2" in kept:
            flags[source] = kept
    return flags


def private_names(source: Path) -> set[str]:
    """Return what the file declares for itself alone. This relies on clang-format's layout."""
    text = source.read_text()
    lines = re.findall(r"^(?:static|int main)\b.*", text, re.MULTILINE)
    for body in re.findall(r"^namespace \{$(.*?)^\}  // namespace$", text, re.MULTILINE | re.DOTALL):
        lines += re.findall(r"^(?!template|TEST|using [\w: ]+;)[\w\[].*", body, re.MULTILINE)
    declared = (re.search(r"(\w+)(?: final)?(?:\(|\{|\[| [={]| : |;)", line) for line in lines)
    return {match[1] for match in declared if match}


def gather(sources: list[Path], flags: dict[Path, Flags]) -> list[Unit]:
    units: list[Unit] = []
    for source in sources:
        own_flags, names = flags.get(source, OTHER_FLAGS), private_names(source)
        fitting = (
            unit
            for unit in units
            if unit.flags == own_flags and not unit.names & names and len(unit.sources) < MAX_SOURCES_IN_UNIT
        )
        unit = next(fitting, None)
        if unit is None:
            units.append(unit := Unit(own_flags))
        unit.sources.append(source)
        unit.names |= names
    return sorted(units, key=lambda unit: -len(unit.sources))


def check(sources: list[Path], flags: Flags) -> str:
    """Return the findings. Sources that do not compile together are taken apart."""
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as unit:
        unit.write("".join(f'#include "{source}"\n' for source in sources))
        unit.flush()
        command = [os.environ.get("CLANG_TIDY", "clang-tidy"), "--quiet", f"--config-file={ROOT}/.clang-tidy"]
        command += [unit.name, "--", *flags, "-Wno-unknown-warning-option", "-Wno-error"]
        done = subprocess.run(command, capture_output=True, text=True)
    errors = re.findall(r"^(.+?):\d+:\d+: error: .*\[clang-diagnostic-error\]", done.stdout, re.MULTILINE)
    if errors and len(sources) > 1:
        apart = [source for source in sources if str(source) in errors]
        if not 0 < len(apart) < len(sources):
            apart = sources[len(sources) // 2 :]
        return check([source for source in sources if source not in apart], flags) + check(apart, flags)
    return "" if done.returncode == 0 else done.stdout or done.stderr or f"clang-tidy died on {sources}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("sources", type=Path, nargs="+")
    options = parser.parse_args()
    units = gather(sorted(source.resolve() for source in options.sources), read_flags(options.build))
    failures = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in pool.map(lambda unit: check(unit.sources, unit.flags), units):
            print(findings, end="", flush=True)
            failures += bool(findings)
    print(f"clang-tidy: {len(options.sources)} sources in {len(units)} units, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
