"""The manual's examples run as they are written, from the repository's root."""

import os
import re
import sys

import pytest
from api_support import BUILD, ROOT, run, with_python_path


def code_blocks(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    return blocks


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


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*\]\(docs/(.*?)\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))
