"""Every Python block in the README and the manual, every example and the notebook must run."""

import json
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import graphnn

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def over(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    yield
    plt.close("all")


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run_in_order(blocks, path):
    assert blocks
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(blocks, 1):
        exec(compile(block, f"{path.name}, block {number}", "exec"), namespace)


@over([page for page in PAGES if python_blocks(page)])
def test_page(path):
    run_in_order(python_blocks(path), path)


@over(sorted(ROOT.glob("examples/*.ipynb")))
def test_notebook(path):
    cells = json.loads(path.read_text("utf-8"))["cells"]
    run_in_order(["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"], path)


@over(sorted(ROOT.glob("examples/*.py")))
def test_example(path):
    runpy.run_path(str(path), run_name="__main__")


@over(PAGES)
def test_links_lead_somewhere(path):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", path.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (path.parent / target).exists()] == []


@pytest.mark.parametrize("name", graphnn.__all__)
def test_every_public_name_is_listed_and_documents_itself(name):
    thing = getattr(graphnn, name)
    assert f"`{name}`" in (ROOT / "docs" / "api.md").read_text("utf-8")
    assert thing.__doc__ and (isinstance(thing, type) or thing.__doc__ != type(thing).__doc__)
