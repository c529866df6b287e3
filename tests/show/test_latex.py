"""The LaTeX compiles, and names in it stay text."""

import shutil
import string
import subprocess

import numpy as np
import pytest

import graphnn as gn
from tests.ops.cases import CASES
from tests.random_graphs import RandomProgram
from tests.show.test_formula import DERIVED, WRITTEN

pytestmark = pytest.mark.skipif(shutil.which("pdflatex") is None, reason="pdflatex is not installed")

NAMES = ["L1:a", "w\\", "w_{i,j}", 'a<b>&"c"', "</script>", r"\errmessage{ran}", "^^5cend", "$x$ 50% #1 ~"]
NAMES += [
    "a\n\nb",
    "}{",
    "é",
    "ẑ",
    "θ̂",
    "x′",
    "x''",
    "A′_1",
    "x²",
    "Δw",
    "ωmega_σ",
    "w_σ1",
    "[0]",
    "‹0›",
    "½",
]
NAMES += ["x₁y₂", "∂e", "ℓ", "ŷ2", "xᵀ", "ñ_1", "größe", "q_é", string.punctuation]


def document(pieces):
    body = "\n".join(f"\\[{piece}\\]" for piece in pieces)
    return f"\\documentclass{{article}}\\usepackage{{amsmath,amssymb}}\\begin{{document}}\n{body}\n\\end{{document}}"


def compile_all(pieces, folder):
    (folder / "page.tex").write_text(document(pieces), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "page.tex"]
    run = subprocess.run(
        command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace", timeout=300
    )
    assert run.returncode == 0, run.stdout[-1500:]
    assert "invalid in math mode" not in run.stdout


def test_the_check_can_fail(tmp_path):
    with pytest.raises(AssertionError):
        compile_all(["x^{1}^{2}"], tmp_path)


def test_formulas(tmp_path):
    nodes = [node for node, _ in WRITTEN + DERIVED]
    for case in CASES[::3]:
        inputs = [gn.Input(f"x{number}", shape) for number, shape in enumerate(case.shapes)]
        nodes += [result := case.function(*inputs), gn.grad(np.sum(result), inputs[0], unused="zero")]
    x = gn.Input("x")
    nodes += [op(*[x] * op.arity) ** 2 for op in gn.ops.OPERATIONS.values() if isinstance(op, gn.Elementwise)]
    compile_all([gn.latex(node, define=True, limit=6) for node in nodes], tmp_path)


def test_names(tmp_path):
    pieces = []
    for name in NAMES:
        w = gn.Parameter(name, np.ones((2, 2)))
        own = gn.Elementwise(name, np.sin, lambda x, result: (np.cos(x),))
        o = gn.logistic(gn.Input("a", 2) @ w).named(name)
        e = gn.logistic(gn.weighted_sum(o, [1, 2])) + (own(w.T) ** 2 + w**2).sum()
        pieces += [gn.latex(e, define=True), gn.explain(e, w[0, 1], {"a": [1, 2]}, order=2, steps=3).latex()]
    compile_all(pieces, tmp_path)


def test_derivations(tmp_path):
    net = gn.Network([2, 3, 6], seed=0)
    rows = net.data(np.ones((9, 2)), np.ones((9, 6)))
    found = [gn.explain(gn.total(net.error) ** 2, net.weights[1][0, 1], rows, order) for order in (1, 2)]
    found += [gn.explain(net, net.biases[1][0], words=True), gn.explain(net, net.error)]
    found += [gn.explain(gn.average(net.error), "W1", rows), gn.explain(net, "b1", words=True)]
    for seed in range(4):
        program = RandomProgram(seed, steps=6)
        found.append(gn.explain(program.y, program.inputs[0], program.feed(), order=1 + seed % 2))
    compile_all([explanation.latex() for explanation in found], tmp_path)
