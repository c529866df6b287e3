"""Conversion to and from SymPy."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import graphnn as gn
from graphnn.ops import OPERATIONS, bits
from tests.random_graphs import RandomProgram

X, Y = sp.symbols("x y")
x, y = gn.Input("x"), gn.Input("y")


def computed(expression, feed):
    """By SymPy's own arithmetic."""
    values = {}
    for node, value in feed.items():
        for index in np.ndindex(node.shape):
            symbol = sp.IndexedBase(node.name)[index] if index else sp.Symbol(node.name)
            values[symbol] = sp.S(np.asarray(value)[index].item())
    elements = sp.flatten(expression) if isinstance(expression, sp.NDimArray) else [expression]
    numbers = [element.xreplace(values) for element in elements]
    return np.array([bool(n) if n in (sp.true, sp.false) else n for n in numbers], float)


def test_simple_numbers_stay_exact():
    assert gn.to_sympy(x**2 / 3 + 0.1 * y - np.pi) == X**2 / 3 + Y / 10 - sp.pi
    assert float(gn.to_sympy(gn.constant(0.12345678901234568))) == 0.12345678901234568
    assert gn.to_sympy(np.sqrt(x * x), real=True) == abs(sp.Symbol("x", real=True))


def test_sympy_agrees_with_a_derivative():
    e = (gn.logistic(x * y) - 1) ** 2 / 2 + x**y
    assert sp.simplify(gn.to_sympy(gn.grad(e, x)) - gn.to_sympy(e).diff(X)) == 0


def test_every_elementwise_operation():
    internal = {*(op for op in vars(bits).values() if isinstance(op, gn.Elementwise)), OPERATIONS["selected"]}
    for op in OPERATIONS.values():
        if isinstance(op, gn.Elementwise) and op not in internal:
            inputs = [gn.Input(f"x{number}") for number in range(op.arity)]
            special = {"arccosh": [1.5], "polygamma": [2, 0.4], "position": [-1, 3]}
            feed = dict(zip(inputs, special.get(op.name, [0.7, 0.3, 0.2]), strict=False))
            node = op(*inputs)
            assert_allclose(computed(gn.to_sympy(node), feed), node(feed), rtol=1e-12, err_msg=op.name)


@pytest.mark.parametrize("arrays", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_there_and_back(seed, arrays):
    program = RandomProgram(seed, steps=3 if arrays else 5, arrays=arrays)
    feed = program.feed() | {node: node.value for node in program.parameters}
    for node in (program.y, gn.grad(program.y, program.inputs[0])):
        expression = gn.to_sympy(node)
        assert_allclose(computed(expression, feed), node(feed).ravel(), rtol=1e-10)
        assert_allclose(gn.from_sympy(expression, feed.keys())(feed), node(feed), rtol=1e-10)


def test_array_functions():
    u, A, k = gn.Input("u", 3), gn.Input("A", (2, 2)), gn.Input("k", dtype=int)
    feed = {u: [0.3, -1.2, 0.8], A: [[2.0, 0.5], [-1.0, 1.5]], k: 2}
    nodes = [gn.softmax(u), gn.log_softmax(A, 0), gn.cross_entropy(u, k), u[k], u.prod(), A.max(0), u.var()]
    nodes += [np.linalg.norm(u), np.cumsum(u), np.linalg.inv(A), np.linalg.solve(A, u[:2]), np.linalg.det(A)]
    nodes += [gn.grad(u[k] ** 2, u), gn.grad(np.linalg.det(A), A), gn.grad(np.linalg.slogdet(A)[1], A)]
    nodes += [np.einsum("...j,j->...", A, u[:2]), np.nansum(u + np.array([0, np.nan, 0]))]
    for node in nodes:
        assert_allclose(computed(gn.to_sympy(node), feed), node(feed).ravel(), atol=1e-12)


def test_a_long_sum_of_elements_and_a_sum_that_doubles():
    v, V = gn.Input("v", 1000), sp.IndexedBase("v")
    assert gn.to_sympy(sum(v[i] ** 2 for i in range(1000))) == sp.Add(*(V[i] ** 2 for i in range(1000)))
    doubled = x
    for _ in range(100):
        doubled = doubled + doubled
    assert gn.to_sympy(doubled) == 2**100 * X


def test_a_users_operations():
    assert gn.to_sympy(gn.Elementwise("exp", np.cos, partials=None)(x)) == sp.Function("exp")(X)
    assert (
        gn.to_sympy(gn.Elementwise("cube", lambda t: t**3, partials=None, lowered=lambda t: t * t * t)(x))
        == X**3
    )
    assert gn.to_sympy(gn.Node(lambda t: t * y, x)) == X * Y


def test_to_sympy_refuses():
    with pytest.raises(ValueError, match="total over rows"):
        gn.to_sympy(gn.total(x))
    with pytest.raises(ValueError, match="Two nodes are named 'w'"):
        gn.to_sympy(gn.Parameter("w", 1) + gn.Parameter("w", 2))
    with pytest.raises(ValueError, match="limit for SymPy"):
        gn.to_sympy(gn.Input("big", (200, 200)).sum())
    with pytest.raises(TypeError, match="Expected a node"):
        gn.to_sympy(3)


@pytest.mark.parametrize(
    "expression",
    [
        sp.log(X) + X * Y - sp.sin(Y),
        -X / (2 * Y**2) + sp.sqrt(X) * sp.pi - sp.E**X,
        sp.Piecewise((X, (X > 1) & (Y < 3) & (Y > 0)), (Y**2, X > 0)),
        sp.Max(X, Y, 1) * sp.Abs(X - Y) + sp.Heaviside(X),
        sp.Rational(2**60 + 1, 2**60) * X - 2.5 / X**1.5 - 1 / (X + Y) - X**-Y,
        sp.atan2(Y, X) + sp.sec(X) + sp.erf(Y) * sp.gamma(X),
        sp.Sum(X ** sp.Symbol("n"), (sp.Symbol("n"), 0, 3)) + sp.Derivative(sp.sin(X * Y), X),
    ],
    ids=str,
)
def test_from_sympy(expression):
    for point in ({"x": 0.5, "y": 2.0}, {"x": 1.5, "y": 0.25}):
        assert_allclose(gn.from_sympy(expression)(point), float(expression.doit().subs(point)), rtol=1e-13)


def test_from_sympy_builds_what_a_person_would():
    assert gn.formula(gn.from_sympy(X / Y - sp.sqrt(Y))) == "−√y + x/y"
    assert gn.formula(gn.from_sympy(2 * X / (3 * Y) - 1)) == "2·x/(3·y) − 1"
    w = gn.Parameter("w", 3.0)
    matrix = gn.from_sympy(sp.Matrix([[X, X * Y], [1, Y]]), {Y: w})
    assert_allclose(matrix(x=2), [[2, 6], [1, 3]])
    assert gn.Graph(matrix).parameters == (w,)


def test_from_sympy_keeps_the_nodes_that_it_is_given():
    reciprocal, negative = 1 / x, -x
    A, B = sp.symbols("a z")
    result = gn.from_sympy(A * Y + Y + B, {A: reciprocal, B: negative, Y: y})
    assert [slope(x=2, y=3) for slope in gn.grad(result, [reciprocal, negative])] == [3, 1]


def test_from_sympy_refuses():
    with pytest.raises(TypeError, match="never run"):
        gn.from_sympy("x + 1")
    with pytest.raises(ValueError, match="real"):
        gn.from_sympy(X + sp.I)
    with pytest.raises(ValueError, match="no operation for SymPy's besselj"):
        gn.from_sympy(sp.besselj(0, X))
    with pytest.raises(ValueError, match="Two different symbols"):
        gn.from_sympy(X + sp.Symbol("x", positive=True))
    with pytest.raises(ValueError, match="shape of W is not known"):
        gn.from_sympy(sp.IndexedBase("W")[0])
