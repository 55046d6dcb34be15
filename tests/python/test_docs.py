"""The manual's examples run as they are written, from the repository's root."""

import os
import re
import shlex
import sys

import numpy as np
import pytest
from api_support import BUILD, ROOT, code_blocks, run, with_python_path


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/custom-operators.md"])
def test_python_examples_run(page):
    run(sys.executable, "-c", "\n".join(code_blocks(page, "python")), cwd=ROOT, env=with_python_path())


def test_cpp_examples_compile_and_run(tmp_path):
    blocks = code_blocks("docs/api.md", "cpp") + code_blocks("docs/custom-operators.md", "cpp")
    include = re.compile(r"^#include .*\n", re.MULTILINE)
    scopes = "".join(f"{{\n{include.sub('', block)}}}\n" for block in blocks)
    source = "".join(include.findall("".join(blocks))) + f"int main() {{\n{scopes}}}\n"
    flags = ["-std=c++11", f"-I{ROOT}/include", f"-L{BUILD}", "-lpaddle_inference", f"-Wl,-rpath,{BUILD}"]
    run(os.environ.get("CXX", "c++"), "-xc++", "-", *flags, "-o", tmp_path / "examples", input=source)
    assert run(tmp_path / "examples", cwd=ROOT).stderr == ""


def test_the_first_session_of_the_command_is_as_shown(tmp_path):
    line, _, shown = code_blocks("docs/cli.md", "console")[0].partition("\n")
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    np.save(tmp_path / "rows.npy", np.arange(1, 6, dtype=np.float32).reshape(5, 1))
    assert run(BUILD / "oarlock", *shlex.split(line)[2:], cwd=tmp_path).stdout == shown


@pytest.mark.parametrize("page", ["docs/cli.md", "docs/quantization.md"])
def test_command_lines_lack_only_their_models(page, tmp_path):
    lines = re.findall(r"^(?:\$ )?oarlock (.*)", (ROOT / page).read_text(), re.MULTILINE)
    assert lines
    for line in lines:
        done = run(BUILD / "oarlock", *shlex.split(line), status=1, cwd=tmp_path)
        assert "cannot find the model" in done.stderr


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*\]\(docs/(.*?)\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))
