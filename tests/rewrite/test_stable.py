"""Written-out forms are as stable as the built-in ones, and keep their meaning at every interior node."""

from itertools import accumulate

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphnn as gn
from tests.ops.exact import either, exactly, exp, log, slope_and_bend

log1p = either(np.log1p, lambda x: mp.log(1 + x))
σ = either(gn.logistic, lambda x: 1 / (1 + exp(-x)))
softmax = either(gn.softmax, lambda x: exp(x) / exp(x).sum())
logsumexp = either(gn.logsumexp, lambda x: log(exp(x).sum()))

OF_A_NUMBER = """
1 / (1 + exp(-x)); 1 / (exp(-x) + 1); 3 / (1 + exp(x)); exp(x) / (1 + exp(x)); 3 * exp(x) / (1 + exp(x))
(1 + exp(-x)) ** -1; exp(-x) / (1 + exp(-x)) ** 2; 1 - σ(x); -σ(x) + 1; σ(x) - 1; σ(x) * (1 - σ(x))
log(1 + exp(x)); log1p(exp(-x)); log(σ(x)); log(1 - σ(x)); log1p(-σ(x)); log(1 / (1 + exp(-x)))
log(1 - 1 / (1 + exp(-x))); log(exp(x) / (1 + exp(x))); log(1 - exp(x) / (exp(x) + 1))
"""
OF_A_VECTOR = """
log(exp(x).sum()); log(exp(x).mean()); log(exp(x).sum(keepdims=True))[0]; log(sum(exp(t) for t in x))
log(sum(exp(x))); (exp(x) / sum(exp(x)))[0]
log(exp(x[0]) + exp(x[1])); log(1 + exp(x[0]) + exp(x[1])); log(softmax(x))[0]
log(softmax(x)[0]); log(softmax(x)[[0, 1]]).sum(); (exp(x) / exp(x).sum())[0]; exp(x[0]) / exp(x).sum()
exp(x)[0] / exp(x).sum(); log(exp(x) / exp(x).sum())[0]; log(exp(x[0]) / exp(x).sum())
log(exp(x) / exp(x).sum(-1, keepdims=True))[0]; log(exp(x[0]) / (exp(x[0]) + exp(x[1])))
log(exp(x[0]) / (exp(x[0]) + exp(x[1]) + exp(x[2]))); logsumexp(x) - x[0]; (x - log(exp(x).sum()))[0]
log(exp(x - x.max()) / exp(x - x.max()).sum())[0]
log(exp(x[:, None] * [1, 2]) / exp(x[:, None] * [1, 2]).sum(0))[0, 1]
log((exp(x[None]) / exp(x[None]).sum(1)[:, None])[0, 0])
"""
MIXTURES = """
log((exp(x) * [0.2, 0.3, 0.5]).sum()); log((exp(x) * [2, 1, 3] / 7).mean()); log(exp(x) @ [2, 1, -0.5])
log([2, 1, 3] @ exp(x[:, None] * [1, 1.001]))[1]; log(0.2 * exp(x[0]) + exp(x[1]) * x[2] ** 2 / 3)
log(2 + 3 * exp(x[0])); log((exp(-2 * x) * exp(x[::-1])).sum()); log(exp(x) @ exp(x[::-1]))
log(exp(x) @ W)[1]; log(W.T @ (exp(x) / 3))[0]; log(exp(x[:, None] * [1, 1.001]).T @ W)[1, 0]
log(exp(x) @ exp(x[::-1, None] * [1, -1.001]))[0]; log(exp(x[:, None] + W).T @ exp(W - 2 * x[::-1, None]))[0, 1]
"""
W = np.array([[0.5, 2], [0, 1], [3, -0.25]])


def forms(text):
    return [form.strip() for line in text.strip().splitlines() for form in line.split(";")]


def function_of(form):
    return eval(f"lambda x: {form}")


def exact(function, point):
    """The value, gradient and diagonal of the form as it is written."""
    with mp.workdps(800):
        start = exactly(point)[()]
        units = np.eye(np.size(point)).reshape(-1, *np.shape(point))
        found = [
            slope_and_bend(lambda t, unit=unit: function(start + exactly(unit)[()] * t), 1e-100 * mp.mpf(1))
            for unit in units
        ]
        return float(function(start)), *np.array(found, float).T


def assert_stable(form, points):
    function, x = function_of(form), gn.Input("x", np.shape(points[0]))
    y = function(x)
    found = gn.compile([y, gn.grad(y, x), gn.second(y, x)], "numpy")(x=points)
    for row, point in enumerate(points):
        for result, expected in zip(found, exact(function, point), strict=True):
            assert_allclose(result[row], expected, rtol=1e-13, atol=1e-190, err_msg=f"at {point}")


@pytest.mark.parametrize("form", forms(OF_A_NUMBER))
def test_logistic_forms(form):
    assert_stable(form, [-800, -40, 0.3, 40, 800])


@pytest.mark.parametrize("form", forms(OF_A_VECTOR))
def test_softmax_forms(form):
    assert_stable(form, [[0.3, 1, -1], [840, 800, 790], [-840, -800, -790], [0, 800, 3]])


@pytest.mark.parametrize("form", forms(MIXTURES))
def test_mixture_forms(form, backend):
    function, x = function_of(form), gn.Input("x", 3)
    y, points = function(x), [[0.3, 1, -1], [801, 800, 799], [-801, -800, -802]]
    found = gn.compile([y, gn.grad(y, x), gn.second(y, x)], backend)(x=points)
    for row, point in enumerate(points):
        for result, expected in zip(found, exact(function, point), strict=True):
            assert_allclose(result[row], expected, rtol=1e-11, atol=1e-15)


def test_a_mixture_is_no_worse_than_as_written_for_zero_and_extreme_weights():
    w, x = gn.Input("w", 2), gn.Input("x", 2)
    y = np.log(np.sum(w * np.exp(x)))
    weights = np.array([[0, 1], [1e-300, 1e300], [1, 1], [0.5, 0.5]])
    points = np.array([[400, -400], [400, -400], [-np.inf, 3], [0, 0]])
    assert_allclose(y(w=weights, x=points), np.log((weights * np.exp(points)).sum(1)), rtol=1e-14)
    assert_allclose(gn.grad(y, x)(w=[0, 1], x=[400, -400]), [0, 1])
    assert_allclose(gn.grad(y, w)(w=[0, 1], x=[801, 800]), [np.e, 1])
    assert "shift" not in str(gn.formula(gn.grad(y, x)))


def test_a_column_of_weights_may_ignore_the_largest_exponential(backend):
    x = gn.Input("x", 2)
    y = np.log(np.exp(x) @ np.eye(2))
    rows = np.array([[400, -400], [1e4, 9100], [-1e4, -10600], [0.5, 2]])
    value, slopes = gn.compile([y, gn.jacobian(y, x)], backend)(x=rows)
    assert_allclose(value, rows, rtol=1e-14)
    assert_allclose(slopes, [np.eye(2)] * 4, rtol=1e-14)
    assert "shift" not in str(gn.formula(gn.grad(y.sum(), x)))


@pytest.mark.parametrize("subscripts", ["bij,bjk->kbi", "aij,cjk->ckia", "bij,bji->b", "bij,bji->jib"])
def test_the_shifts_of_a_product_follow_its_axes(subscripts, backend):
    a, b = np.random.default_rng(0).normal(size=(2, 3, 3, 3))
    lifts = 1000 * np.arange(3.0)[:, None, None]
    x, w = gn.Input("x", a.shape), gn.Input("w", b.shape)
    y = np.log(np.einsum(subscripts, np.exp(x), np.exp(w)))
    sums, ones = np.einsum(subscripts, np.exp(a), np.exp(b)), np.ones(a.shape)
    lifted = np.einsum(subscripts, lifts * ones, ones) / np.einsum(subscripts, ones, ones)
    found = gn.compile(y, backend)(x=a + lifts, w=b - 900)
    assert_allclose(found, np.log(sums) + lifted - 900, rtol=1e-13)


@pytest.mark.parametrize("form", forms(OF_A_NUMBER) + forms(OF_A_VECTOR) + forms(MIXTURES))
def test_interior_nodes_keep_their_derivatives(form):
    """Against a copy in which the node really is moved. An added input is in no pattern."""
    point = 0.3 if form in forms(OF_A_NUMBER) else [0.3, 1, -1]
    y = function_of(form)(gn.Input("x", np.shape(point)))
    graph = gn.Graph(y)
    interior = [node for node in graph.nodes if node.predecessors and node is not y]
    gradients = gn.compile(gn.grad(y, interior), "numpy")(x=point)
    diagonals = gn.compile(gn.second(y, interior), "numpy")(x=point)
    for node, gradient, diagonal in zip(interior, gradients, diagonals, strict=True):
        [moved] = graph.replace({node: node + gn.Input("ε", node.shape)}).final
        h = 1e-4
        steps = np.multiply.outer([-h, 0, h], np.eye(node.size)).reshape(-1, *node.shape)
        below, middle, above = gn.compile(moved, "numpy")(x=point, ε=steps).reshape(3, *node.shape)
        assert_allclose(gradient, (above - below) / (2 * h), rtol=1e-4, atol=1e-7)
        assert_allclose(diagonal, (above - 2 * middle + below) / h**2, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "form",
    [
        "exp(x) / exp(x).sum(1)",  # the sums of rows, set against columns
        "exp(x.T) / exp(x).sum(0)",
        "exp(x[0]) / exp(x).sum(1)",
        "exp(x)[::-1] / exp(x).sum(1, keepdims=True)",
        "exp(2 * x) / exp(x).sum()",
        "exp(x[0]) / (exp(x[1]) + exp(x[0, 0]))",
        "x - log(exp(x).sum(1))",
        "log(exp(x).sum(0) / 3)",
        "log(2 + exp(x) + exp(x[0]))",
        "log(exp(x) + exp(x[0]) + 1)",
        "exp(x) / (1 + exp(-x))",
        "exp(x) / sum(exp(x))",
        "log(exp(x)[0] + exp(x)[0])",
        "np.sqrt(x - 1) ** 2",
        "abs(x - 1) ** 3",
        "(2 / abs(x)) ** 2 + (np.sqrt(x + 1) / -3) ** 4 + (np.hypot(x, 2) * x[0, 0]) ** 2",
        "(np.linalg.norm(x, axis=1) / x[0]) ** 2",
        "np.maximum(x, 1) + np.log1p(np.exp(-abs(x)))",
        "abs(x - 1) * abs(x - 2)",
        "np.linalg.norm(x, axis=0) ** -4",
        "x / np.hypot(x.T, x)",
    ],
)
def test_lookalikes_keep_their_value(form):
    point, x = np.array([[0.3, 1.5], [-0.7, 2.5]]), gn.Input("x", (2, 2))
    with np.errstate(invalid="ignore"):
        expected = function_of(form)(point)
    assert_allclose(
        gn.compile(function_of(form)(x)).evaluate({x: point}, warn=False)[0], expected, rtol=1e-14
    )


def test_the_log_of_a_softmax_at_a_label(backend):
    x, label = gn.Input("x", 2), gn.Input("label", dtype=int)
    e = -np.log((np.exp(x) / np.sum(np.exp(x)))[label])
    value, gradient = gn.compile([e, gn.grad(e, x)], backend)(x=[1000, 0], label=[0, 1])
    assert_allclose(value, [0, 1000])
    assert_allclose(gradient, [[0, 0], [1, -1]])


def test_matching_ends_on_a_sum_with_countless_paths():
    x = gn.Input("x")
    total = np.exp(x)
    for _ in range(200):
        total = total + total
    assert_allclose(gn.grad(np.log(total), x)(x=0.5), 1)


def test_a_running_sum_of_exponentials_is_stable_and_grows_in_step_with_its_length():
    def running(steps):
        x = gn.Input("x")
        partial_sums = list(accumulate(np.exp(x * (1 + step % 3)) for step in range(steps)))
        return x, partial_sums, sum(map(np.log, partial_sums[1:]))

    def links(steps):
        x, _, y = running(steps)
        return len(gn.Graph(gn.grad(y, x)).links)

    assert links(200) < 2.1 * links(100)
    x, partial_sums, y = running(30)
    with mp.workdps(50):

        def exact(t):
            sums = list(accumulate(mp.exp(t * (1 + step % 3)) for step in range(30)))
            return sum(map(mp.log, sums[1:]))

        for at in (-900, 0.3, 900):
            expected = [float(value) for value in mp.diffs(exact, at, 2)]
            assert_allclose(gn.compile([y, gn.grad(y, x), gn.second(y, x)])(x=at), expected, 1e-12, 1e-12)
    assert gn.grad(y, partial_sums[10])(x=0) == pytest.approx(sum(1 / n for n in range(11, 31)), rel=1e-14)
