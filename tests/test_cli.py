"""The graphnn command."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import graphnn as gn
from graphnn.cli import main

BAYDIN = ["log(x1) + x1*x2 - sin(x2)", "--at", "x1=2", "x2=5"]


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(arguments)
        return status, *capsys.readouterr()

    return run


def test_the_table_has_the_published_figures(run):
    """Baydin, Pearlmutter, Radul and Siskind 2018, tables 2 and 3."""
    status, out, err = run(*BAYDIN)
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert (status, err) == (0, "")
    assert lines[1:3] == ["x₁ 2 5.5 0.5 (v₁) + 5 (v₂)", "x₂ 5 1.71634 2 (v₂) − 0.283662 (v₄)"]
    assert lines[-1] == "y = v₃ − v₄ 11.6521 1"


@pytest.mark.parametrize(
    "arguments",
    [
        ["ln(x₁) + x₁·x₂ − sin(x₂)", "--at", "x₁", "=", "2", "x₂", "=", "5"],
        ["y(x1, x2) = ln(x1) + x1 × x2 – sin(x2)", "--at", "x1 = 2, x2 = 5"],
        ["log(x1)", "+", "x1*x2", "-", "sin(x2)\r\n", "--at=x1=4/2;x2=√25"],
        ["log(x1) +\n x1*x2 - sin(x2)", "—at", "x1=2,x2=5", "--at", "unused=-1e-3"],
    ],
)
def test_other_spellings(run, arguments):
    assert run(*arguments) == run(*BAYDIN)


@pytest.mark.parametrize(
    ("claims", "status", "words"),
    [
        (["x1=1/x1 + x2"], 0, "∂y/∂x₁ is right"),
        (["∂y / ∂x₁", "=", "5.5", "dx2 = 1.716"], 0, "to the digits given"),
        (["x1=x2"], 1, "The path from x₁ through ln(x₁) is missing."),
        (["x1=1/x1 + x2", "x2 = x1 + cos(x2)"], 1, "wrong sign"),
        (["x1=1/x1 + 5"], 1, "It relies on x₂ = 5."),
        (["x1=-1/x1^2", "--second"], 0, "∂²y/∂x₁² is right"),
        (["dy/dx1=5.5", "d²y/dx1² = 0.25"], 1, "The sign is wrong."),
        ([], 0, "agrees with numerical differences"),
    ],
)
def test_check(run, claims, status, words):
    result = run(*BAYDIN, "--check", *claims)
    assert result[0] == status and words in result[1]


def test_definitions_name_the_parts(run):
    status, out, _ = run("s = w*x\no = σ(s); e = (o - z)^2/2", "--check", "w = (o - z)*o*x")
    assert status == 1 and "The factor 1 − o is missing from ∂o/∂s" in out


def test_a_new_line_is_never_a_product(run):
    assert run("u = x + 2\nlog(u)\n  + x") == run("u = x + 2; log(u) + x")


def test_without_a_point_it_prints_formulas(run):
    assert run("-x^3", "--second") == (0, "∂y/∂x = −3·x²\n∂²y/∂x² = −6·x\n", "")


def test_second_explain_and_draw(run, tmp_path):
    status, out, _ = run(*BAYDIN, "--second", "--explain", "x1", "--draw", str(tmp_path / "graph.svg"))
    assert status == 0 and "−0.25" in out.splitlines()[1] and "├─" in out
    assert "<svg" in (tmp_path / "graph.svg").read_text(encoding="utf-8")


def test_a_derivation_has_the_factors_that_explain_gives(run):
    _, out, _ = run("s = w*x; o = σ(s); e = (o - z)^2/2", "--at", "w=0.5", "x=1", "z=0.8", "--explain", "w")
    w, x, z = map(gn.Input, "wxz")
    e = ((gn.logistic((w * x).named("s")).named("o") - z) ** 2 / 2).named("e")
    assert str(gn.explain(e, w, {w: 0.5, x: 1, z: 0.8})) in out


def test_a_derivation_uses_the_names_in_the_table(run):
    _, out, _ = run(*BAYDIN, "--explain", "x2")
    assert "v₄ = sin(x₂)" in out and "v₄ ≜ sin(x₂)" in out


def test_a_nan_is_explained(run):
    _, out, err = run("1 + log(x)", "--at", "x=-1")
    assert "NaN" in out and "log" in err and ".py" not in err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["xy", "--at", "x=1", "y=2"], "write x*y"),
        (["x", "--at", "x=1,5"], "write a point"),
        (["x", "--at", "x"], "name=value"),
        (["x", "--at", "x="], "name=value"),
        (["x", "--at", "x=1", "x=2"], "twice"),
        (["x", "--at", "x=1/0"], "not a finite number"),
        (["x", "--at", "x=t"], "Only a number"),
        (["x", "--check", "x=1", "dy/dx=1"], "two claims"),
        (["x1", "--check", "x2=1"], "no 'x2'"),
        (["x1", "--explain", "x"], "Did you mean 'x1'"),
        (["x = x + 1"], "already"),
        (["x; x + 1"], "needs a name"),
        ([" "], "empty"),
        (["x+" * 3000], "limit is 4,000"),
        (["x", "--draw", "graph.txt"], ".svg"),
    ],
)
def test_bad_input(run, arguments, words):
    status, out, err = run(*arguments)
    assert (status, out) == (2, "") and words in err


def test_fuzzed_arguments_never_raise(run):
    draw = random.Random(0)
    pieces = [
        "x",
        "x",
        "y",
        "u=",
        "x=",
        "2",
        "0",
        "-",
        "/",
        "^",
        "*",
        "+",
        ";",
        ",",
        " ",
        ">",
        "ln(x)",
        "|x|",
        "sum(x)",
        "total(x)",
    ]
    statuses = set()
    for _ in range(400):
        formula, claim = ("".join(draw.choices(pieces, k=draw.randint(1, 3))) for _ in range(2))
        point = ["--at", f"x={draw.choice(['0', '-1', '2', '1e300'])}", "y=1"] * draw.randrange(2)
        options = draw.choice([["--second"], ["--explain", "x"], ["--check"], ["--check", f"x={claim}"]])
        statuses.add(run(f" {formula}", *point, *options)[0])
    assert statuses == {0, 1, 2}


def test_as_a_module_with_a_narrow_encoding():
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONPATH": str(Path(gn.__file__).parents[1])}
    command = [sys.executable, "-m", "graphnn", *BAYDIN, "--check", "x1=x2"]
    result = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    assert (result.returncode, result.stderr) == (1, "") and "∂y/∂x₁ is wrong" in result.stdout
