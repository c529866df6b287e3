"""What someone gets who installs the wheel with no extras."""

import ast
import re
import subprocess
import sys
import tomllib
import zipfile
from contextlib import chdir
from pathlib import Path

import pytest
from hatchling.build import build_wheel

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
OPTIONAL = ["matplotlib", "sympy", "mpmath", "dask", "distributed", "sklearn", "pandas"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    with chdir(ROOT), zipfile.ZipFile(folder / build_wheel(str(folder))) as wheel:
        wheel.extractall(folder)
    return folder


@pytest.fixture
def run(installed, tmp_path):
    """Runs a script on the wheel's copy of graphnn, where no optional library can be imported."""

    def output_of(script):
        start = (
            f"import sys; sys.path.insert(0, {str(installed)!r}); sys.modules.update(dict.fromkeys({OPTIONAL}))\n"
            "import graphnn as gn; assert gn.__file__.startswith(sys.path[0])\n"
        )
        command = [sys.executable, "-X", "utf8", "-"]
        done = subprocess.run(
            command, input=start + script, cwd=tmp_path, capture_output=True, encoding="utf-8"
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return output_of


def test_the_wheel_has_every_file_of_the_package(installed):
    def files(root):
        paths = (root / "graphnn").rglob("*")
        return {p.relative_to(root) for p in paths if p.is_file() and "__pycache__" not in p.parts}

    assert files(installed) == files(ROOT)


def test_the_readme_example_runs_and_draws_a_page(run, tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    run(example + "gn.draw(gn.Network([2, 1]), {'a': [1, 0], 'z': [1]}).save('page.html')")
    assert "addEventListener" in (tmp_path / "page.html").read_text("utf-8")


def test_the_command_runs(run):
    module, function = PROJECT["scripts"]["graphnn"].split(":")
    arguments = ["graphnn", "x^3", "--at", "x=2", "--check", "x=3*x^2"]
    assert "✓" in run(f"sys.argv = {arguments}; from {module} import {function}; sys.exit({function}())")


def test_a_missing_extra_says_what_to_install(run):
    script = """
from graphnn import *
x = Parameter("x", 1.0)
for call in (lambda: plot(x * x, x), fit(x * x, {}).plot, lambda: to_sympy(x), lambda: fit(x, {}, client=1)):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    assert re.findall(r'pip install ".\[(\w+)\]"', run(script)) == ["plot", "plot", "sympy", "cluster"]


def test_the_dependencies_are_the_libraries_that_the_source_imports():
    def names(requirements):
        return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}

    imported = set()
    for file in (ROOT / "graphnn").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported - {*sys.stdlib_module_names, *OPTIONAL, "graphnn"} == names(PROJECT["dependencies"])
