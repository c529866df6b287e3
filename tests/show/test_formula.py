"""Printed formulas: how they read, and that reading them back gives the graph's numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphnn as gn
from graphnn.ops import OPERATIONS
from graphnn.ops.kinds import Composite
from graphnn.show import text
from graphnn.show.formula import brief, notebook_latex
from graphnn.show.formula.rederive import with_textbook_derivatives
from graphnn.show.formula.textbook import STAND_INS
from tests.ops.cases import CASES
from tests.random_graphs import RandomProgram
from tests.show.reading import latex_as_text, read

x, y, z = map(gn.Input, "xyz")
w, b = gn.Parameter("w", 0.5), gn.Parameter("b", 0.0)
o = gn.logistic(w * x + b).named("o")
e = (o - z) ** 2 / 2

u, v, k = gn.Input("u", 3), gn.Input("v", 3), gn.Input("k", dtype=int)
W, M = gn.Parameter("W", np.ones((3, 3))), gn.Input("M", (3, 3))
h = np.tanh(W @ u).named("h")
by_hand, p = (1 / (1 + np.exp(-(w * x + b)))).named("o"), gn.softmax(u).named("p")

WRITTEN = [
    (o, "σ(w·x + b)"),
    (e, "(o − z)²/2"),
    (x, "x"),
    (x - (y - z), "x − (y − z)"),
    (x - y - z, "x − y − z"),
    (x + (y + z), "x + y + z"),
    (x / (y * z), "x/(y·z)"),
    (x / y * z, "x·z/y"),
    (-(x + y), "−(x + y)"),
    (-(x**2), "−x²"),
    ((-x) ** 0.5, "(−x)^0.5"),
    ((x**y) ** z, "(x^y)^z"),
    (x ** (y**z), "x^(y^z)"),
    (x**-1, "x⁻¹"),
    (np.negative(-x) * 1 + 0, "x"),
    (x - -y, "x + y"),
    (x + -2 * y, "x − 2·y"),
    (-x * -y, "x·y"),
    (x * 2 * np.pi, "2·π·x"),
    (np.sqrt(x + 1) * abs(y), "√(x + 1)·|y|"),
    ((x > 0) & (y <= 1), "x > 0 ∧ y ≤ 1"),
    ((x > 0) * y, "[x > 0]·y"),
    (gn.cases((x < 0, 0), (x < 1, x), otherwise=1), "{|^(x < 0) 0; |^(x < 1) x; |^otherwise 1}"),
    (gn.weighted_sum([x, y], [w, -2], b), "w·x − 2·y + b"),
    (gn.total(e) + gn.average(x), "Σ_rows((o − z)²/2) + mean_rows(x)"),
    (gn.Node(lambda t: t * t, x) + gn.stop_gradient(y), "f(x) + stop_gradient(y)"),
    (gn.Input("theta_1") * gn.Input("alpha") - gn.Input("z_hat"), "θ₁·α − ẑ"),
    (u @ W + W @ v, "Wᵀ·u + W·v"),
    ((u @ v) * W, "(uᵀ·v)·W"),
    (M.sum(axis=1)[::2], "(Σ(M, axis=1))[::2]"),
    (gn.softmax(M, axis=0), "softmax(M, axis=0)"),
    (u * [1, 2, 3], "u ⊙ [1, 2, 3]"),
]
DERIVED = [
    (gn.grad(e, w), "(o − z)·o·(1 − o)·x"),
    (gn.grad(gn.average(e), w), "mean_rows((o − z)·o·(1 − o)·x)"),
    (gn.grad(gn.total(e), x), "(o − z)·o·(1 − o)·w"),
    (gn.second(o, b), "(1 − 2·o)·o·(1 − o)"),
    (gn.grad(x * x, x), "2·x"),
    (gn.grad(x * x * x, x), "3·x²"),
    (gn.grad(x / y, y), "−x/y²"),
    (gn.grad(x**y, x), "y·x^(y − 1)"),
    (gn.grad(x**y, y), "x^y·ln(x)"),
    (gn.grad(-np.log(1 - o), b), "o"),
    (gn.grad(gn.relu(x), x), "[x > 0]"),
    (gn.grad(np.arctan(x), x), "1/(1 + x²)"),
    (gn.grad(np.pi * x**2, x), "2·π·x"),
    (gn.grad(np.log10(x), x), "1/(x·ln(10))"),
    (gn.grad(np.logaddexp(x, y), x), "σ(x − y)"),
    (gn.grad(np.arcsinh(x), x), "1/√(x² + 1)"),
    (gn.grad(np.arctan2(y, x), x), "−y/(x² + y²)"),
    (gn.second(5 * x + 1, x), "0"),
    (gn.grad(gn.Node(np.exp, x, name="p") ** 2, x), "2·p²"),
    (gn.grad(gn.Node(lambda t: gn.logistic(t * t), x, name="p"), x), "2·p·(1 − p)·x"),
    (gn.grad(h @ v, W), "(v ⊙ (1 − h²))·uᵀ"),
    (gn.grad(h @ v, u), "Wᵀ·(v ⊙ (1 − h²))"),
    (gn.grad(u.sum(), u), "𝟏₃"),
    (gn.grad((x * u).sum(), x), "Σ(u)"),
    (gn.grad(np.linalg.norm(u), u), "u/‖u‖"),
    (gn.grad(gn.cross_entropy(u, k), u), "softmax(u) − onehot(k)"),
    (gn.jacobian(W @ u, u), "W"),
    (gn.grad((by_hand - z) ** 2 / 2, b), "(o − z)·o·(1 − o)"),
    (gn.grad(np.log(1 - by_hand), w), "−o·x"),
    (gn.grad((np.exp(x) / (1 + np.exp(x))).named("q"), x), "q·(1 − q)"),
    (gn.grad(-np.log(p[k]), u), "softmax(u) − onehot(k)"),
    (gn.grad(-np.log(p[k]), p), "−onehot(k)/p[k]"),
    (gn.jacobian(p, u), "(p ⊙ (𝐈 − (Σ(p ⊙ 𝐈, axis=1))[:, None]))ᵀ"),
]


@pytest.mark.parametrize(("node", "expected"), WRITTEN + DERIVED, ids=[line for _, line in WRITTEN + DERIVED])
def test_reads_as_a_person_would_write_it(node, expected):
    assert gn.formula(node) == expected


def test_latex():
    assert gn.latex(gn.grad(e, w)) == r"(o - z) \cdot o \cdot (1 - o) \cdot x"
    assert gn.latex(np.sqrt(x + 1) / (y - 2e-9)) == r"\frac{\sqrt{x + 1}}{y - 2 \times 10^{-9}}"
    assert gn.latex(u @ W) == r"W^{\top} \, u"
    assert notebook_latex(o) == r"$\displaystyle o \triangleq \sigma(w \cdot x + b)$"


def test_a_notebook_shows_a_parameters_value_and_an_inputs_shape():
    assert notebook_latex(w) == r"$\displaystyle w = 0.5$"
    assert notebook_latex(M) == r"$\displaystyle M \in \mathbb{R}^{3 \times 3}$"


def test_a_derivative_inside_a_written_out_logistic_is_not_bypassed():
    decay = np.exp(-x)
    slope = gn.grad(1 / (1 + decay), decay)
    assert_allclose(read(gn.formula(slope), {"x": 0.3}), -1 / (1 + np.exp(-0.3)) ** 2)


def test_shared_parts_are_defined_once():
    shared = np.sin(x * y)
    assert gn.formula(shared + shared * z) == "u₁ + u₁·z\nwhere\n  u₁ ≜ sin(x·y)"
    assert gn.formula(shared * shared + gn.Input("u1")) == "u₂·u₂ + u₁\nwhere\n  u₂ ≜ sin(x·y)"


def test_a_definition_avoids_a_name_that_comes_up_later():
    shared, inner = np.sin(x * y), (gn.Input("u1") + 1).named("p")
    printed = gn.formula(shared * shared + inner, define=True)
    assert_allclose(read(printed, {"x": 1, "y": 2, "u₁": 3}), np.sin(2) ** 2 + 4)


def test_different_nodes_never_look_the_same():
    assert gn.formula(gn.Parameter("w", 1) - gn.Parameter("w", 2)) == "w − w⟨2⟩"
    assert gn.formula(gn.Input("x1") - gn.Input("x_1")) == "x₁ − x₁⟨2⟩"
    assert gn.formula(gn.Input("a + b") * x) == '"a + b"·x'


def test_a_users_operation_needs_no_table_entry():
    def made(name, **options):
        return gn.Elementwise(name, np.add, lambda p, q, result: (1, 1), **options)

    assert gn.formula(made("add")(x, y)) == "add(x, y)"
    assert gn.formula(made("join", symbol="⊕")(x + 1, y) * z) == "((x + 1) ⊕ y)·z"
    assert gn.formula(Composite("scaled", lambda t, by: t * by)(x, by=-0.5)) == "scaled(x, by=−0.5)"


def test_compositions_and_networks():
    assert gn.formula(gn.logistic >> np.sin >> (x + 1)) == "σ ∘ sin ∘ (x + 1)"
    assert gn.formula(gn.Network([2, 3, 1], output=None)) == "W₁ ∘ σ ∘ W₂"
    assert gn.latex(gn.Network([2, 1])) == r"W_{1} \circ \sigma"
    with pytest.raises(TypeError, match=r"say \.output or \.error"):
        gn.formula(gn.Network.from_links({("p", "q"): 1.0}))
    with pytest.raises(ValueError, match="at least 1"):
        gn.formula(x, limit=0)


def assert_reads_back(node, feed, spell=gn.formula):
    values = {text.name(leaf.name): leaf.value for leaf in gn.Graph(node).parameters}
    values |= {text.name(leaf.name): np.asarray(value) for leaf, value in feed.items()}
    printed = spell(node, define=True, digits=17, limit=None)
    found = read(printed, values)
    assert np.size(found) == node.size, printed
    assert_allclose(np.reshape(found, node.shape), node(feed), rtol=1e-9, atol=1e-12, err_msg=printed)


@pytest.mark.parametrize("arrays", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_and_their_derivatives_read_back(seed, arrays):
    program = RandomProgram(seed, steps=8, arrays=arrays)
    for number, node in enumerate(program.interior[::3]):
        node.named(f"n{number}")
    leaves = program.inputs + program.parameters
    seconds = [] if arrays else gn.second(program.y, leaves[::2])
    for node in [program.y, *gn.grad(program.y, [*leaves, program.interior[1]]), *seconds]:
        assert_reads_back(node, program.feed())


ARITHMETIC = [
    *(np.add, np.subtract, np.multiply, np.divide),
    lambda p, q: -p,
    lambda p, q: p ** float(np.ndim(q) + 3),
    lambda p, q: p**-2,
    lambda p, q: (p * p) ** np.sin(q),
    lambda p, q: np.sqrt(p * p + 1) / q,
    lambda p, q: 1 / p - 0.25 * q,
    lambda p, q: gn.logistic(p) * -3,
]


@pytest.mark.parametrize("seed", range(60))
def test_brackets_and_signs_in_random_arithmetic(seed):
    rng = np.random.default_rng(seed)

    def grown(depth):
        if not depth:
            return [x, y, z, x + 2][rng.integers(4)] * (1 if rng.random() < 0.3 else rng.uniform(-2, 2))
        left, right = grown(depth - 1), grown(rng.integers(depth))
        return rng.choice(ARITHMETIC)(left, right)

    node, feed = grown(4) + x / 7, {x: 0.7, y: 1.3, z: -0.4}
    for printed in (node, gn.grad(node, x)):
        assert_reads_back(printed, feed)
        assert_reads_back(printed, feed, lambda *args, **options: latex_as_text(gn.latex(*args, **options)))


def test_a_gradient_through_many_elements_reads_back():
    total = sum(M[i, j] * (i + j) * M[j, i] for i in range(3) for j in range(3)) + (M[1:] ** 2).sum()
    assert_reads_back(gn.grad(total, M), {M: np.arange(9.0).reshape(3, 3)})


def test_every_array_function_prints_and_its_textbook_gradient_is_the_engines():
    rng = np.random.default_rng(0)
    for case in CASES:
        inputs = [gn.Input(f"x{number}", shape) for number, shape in enumerate(case.shapes)]
        feed = {node: rng.uniform(0.1, 0.9, node.shape) for node in inputs}
        result = case.function(*inputs)
        gradient = gn.grad(np.sum(np.sin(result)), inputs[0], unused="zero")
        assert all(gn.formula(node) and gn.latex(node) for node in (result, gradient)), case.text
        plain, _ = with_textbook_derivatives(gradient)
        if plain is not gradient:
            assert_allclose(plain(feed), gradient(feed), atol=1e-12, err_msg=case.text)


@pytest.mark.parametrize(
    "op", [op for op in STAND_INS if isinstance(op, gn.Elementwise)], ids=lambda op: op.name
)
def test_each_textbook_rule_is_the_engines(op):
    operands, at = [x, y][: op.arity], {"x": 1.3, "y": 0.7}
    for derive in (gn.grad, gn.second):
        for derivative in derive(op(*operands), operands):
            plain, _ = with_textbook_derivatives(derivative)
            assert plain is not derivative
            assert_allclose(plain(at), derivative(at), rtol=1e-13)


def test_every_elementwise_operation_shows_its_operands():
    for op in OPERATIONS.values():
        if isinstance(op, gn.Elementwise) and op.name != "position":
            operands = [gn.Input(f"x{number}") for number in range(op.arity)]
            assert all(text.name(operand.name) in gn.formula(op(*operands)) for operand in operands), op


def test_a_sum_of_100_000_terms():
    total = x
    for _ in range(99_999):
        total = total + x
    assert gn.formula(total) == "x + x + x + x + … 99,995 more terms … + x"
    assert len(brief(total, length=30)) <= 30


def test_doubling_200_times():
    doubled = x
    for _ in range(200):
        doubled = doubled + doubled
    assert len(gn.formula(doubled)) < 1000
    assert "limit=None" in gn.formula(doubled)
    assert len(gn.formula(doubled, limit=None)) < 5000
    assert float(gn.formula(gn.grad(doubled, x), digits=17)) == 2.0**200
    assert len(brief(doubled)) <= 60


def test_deep_nesting_needs_no_recursion():
    nested = x
    for _ in range(3000):
        nested = np.sin(nested) / 2
    assert len(gn.formula(gn.grad(nested, x))) < 10_000
    assert gn.formula(nested, limit=None).count("sin") == 3000


def test_brief_keeps_its_length_and_uses_labels():
    inner = np.exp(x * y + 1)
    assert brief(inner * z, {inner: "#4"}) == "#4·z"
    assert brief(inner, {inner: "#4"}) == "exp(x·y + 1)"
    assert brief(gn.grad(gn.tanh(inner), x), {inner: "#4"}) == "(1 − tanh(#4)²)·#4·y"
    for seed in range(5):
        node = RandomProgram(seed, arrays=True).y
        assert all(0 < len(brief(node, length=length)) <= length for length in (1, 5, 20, 80))
