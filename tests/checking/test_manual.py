"""The output that the tutorial and the page on checking show is what the code prints."""

import json
import re
import shlex
from pathlib import Path

import pytest

from graphnn.cli import main

ROOT = Path(__file__).parents[2]


def blocks(page):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["tutorial.md", "checking.md"])
def test_shown_output(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, block in blocks(page):
        if language == "python":
            exec(block, namespace)
            continue
        if language == "console":
            command, block = block.split("\n", 1)
            main(shlex.split(command)[2:])
        # A derivation may be shown without the definitions that follow it.
        assert capsys.readouterr().out.startswith(block)


def test_the_notebook_is_the_tutorial():
    cells = json.loads((ROOT / "examples" / "tutorial.ipynb").read_text("utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    page = [block.strip() for language, block in blocks("tutorial.md") if language == "python"]
    inline = [block.replace('diagram.save("mazur.svg")', "diagram") for block in page]
    assert ["".join(cell["source"]) for cell in code] == inline
    assert not any(cell["outputs"] for cell in code)
