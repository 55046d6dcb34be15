"""Prints docs/operators.md, from the table of operators in a build that has the tests."""

import argparse
import re
import subprocess
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

INTRODUCTION = """\
# Operators

Oarlock runs {legacy} operators of Fluid and 2.x programs, {pir} of 3.x (PIR) programs, and {anakin} of
Anakin's. Loading a model that holds any other fails, with all their names. You can
[supply such an operator yourself](custom-operators.md).

These counts and tables leave out inputs, outputs and control flow (`while`, `if`, `conditional_block`,
`recurrent` and their helpers), which [the readers](formats.md) handle. A PIR name also stands for its
in-place form, as `relu_`.

This page is generated, and a test keeps it true. After `scripts/test` has built the project:

```sh
python3 scripts/list_operators.py build > docs/operators.md
```
"""

DIFFERENCES = """\
## Where Paddle's answer differs

In these corners Paddle's CPU kernel contradicts the operator's definition. Oarlock follows the definition.

| Operator | When | What Paddle does |
| --- | --- | --- |
| `split` | The file holds a negative axis, which the Python API never writes | Cuts the flattened tensor |
| `take_along_axis`, `put_along_axis` | The index is the shorter on another axis | Mixes up the rows |
| `pool2d`, `pool3d` | `adaptive` with the type `max` | Ignores `adaptive` but for the shape |
| `relu`, `argmax`, `argmin` | The input holds NaN | Gives 0 for it, or passes over it |
| `searchsorted` | A value is infinite | Gives the sequence's length |
| `set_value` | A single index is a tensor that holds -1 | Writes nothing |
| `trace` | In 2.6, `axis1` is after `axis2` | Exchanges them |
| `strided_slice`, `set_value` | In 2.6, a bound lies outside the axis | May select more than Python |
| `fusion_gru` | `origin_mode` | Ignores it |
| `box_coder` | Decoding float64 with the attribute `variance` | Reads its floats as doubles |

`topk`, `argsort` and `kthvalue` put the first of equal elements first, and `topk` always sorts; Paddle's
order is unspecified there. The vectors of `svd` and `eigh` may differ from Paddle's in sign.
"""

# The dialects in which each operator of each family exists.
Families = dict[str, dict[str, set[str]]]


def read_families(build: Path) -> Families:
    families: Families = defaultdict(lambda: defaultdict(set))
    for line in subprocess.check_output([build / "tests/cpp/list_operators"], text=True).splitlines():
        family, dialect, name = line.split()
        families[family.replace("_", " ").capitalize()][name].add(dialect)
    return families


def read_refusals() -> list[tuple[str, str]]:
    """Return the names and the reason of each call of OperatorTable::refuse."""
    literals = r'((?:\s*"[^"]*")+)'
    refusals = []
    for path in sorted((ROOT / "src" / "operators").rglob("*.cc")):
        text = path.read_text()
        calls = re.findall(rf"\.refuse\({literals},{literals}\)", text)
        if len(calls) != text.count(".refuse("):
            raise SystemExit(f"{path}: the arguments of refuse() must be string literals")
        for call in calls:
            names, reason = ("".join(re.findall(r'"([^"]*)"', argument)) for argument in call)
            refusals.append((names, reason))
    return refusals


def as_code(names: list[str]) -> str:
    return " ".join(f"`{name}`" for name in sorted(set(names)) if name)


def table(title: str, columns: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in [columns, ["---"] * len(columns), *rows]]
    return "\n".join([f"## {title}", "", *lines, ""])


def family_rows(families: Families, columns: list[set[str]]) -> list[list[str]]:
    rows = []
    for family, operators in sorted(families.items()):
        cells = [as_code([name for name in operators if operators[name] == column]) for column in columns]
        if any(cells):
            rows.append([family, *cells])
    return rows


def page(build: Path) -> str:
    families = read_families(build)
    all_dialects = [dialects for operators in families.values() for dialects in operators.values()]
    counts = {key: sum(key in dialects for dialects in all_dialects) for key in ("legacy", "pir", "anakin")}
    paddle_rows = family_rows(families, [{"legacy", "pir"}, {"legacy"}, {"pir"}])
    refused_rows = [[as_code(re.split("[,>]", names)), f"It {reason}."] for names, reason in read_refusals()]
    sections = [
        INTRODUCTION.format(**counts),
        table("Paddle", ["Family", "Every generation", "Fluid and 2.x only", "3.x only"], paddle_rows),
        table("Anakin", ["Family", "Operators"], family_rows(families, [{"anakin"}])),
        table("Refused", ["Operators", "Why"], refused_rows),
        DIFFERENCES,
    ]
    return "\n".join(sections)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    print(page(parser.parse_args().build), end="")
