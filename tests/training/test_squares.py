"""Recognising sums of squares, and the standard errors that follow."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import graphnn as gn

T = np.linspace(0, 4, 12)
SIGMA = 0.1 + T / 20
Y = 3 * np.exp(-0.8 * T) + SIGMA * np.random.default_rng(0).normal(size=12)
DATA = {"t": T, "y": Y, "s": SIGMA}


class Decay:
    def __init__(self):
        self.t, self.y, self.s = gn.Input("t"), gn.Input("y"), gn.Input("s")
        self.a, self.k = gn.Parameter("a", 1.0), gn.Parameter("k", 1.0)
        self.f = self.a * np.exp(-self.k * self.t)
        self.r = self.f - self.y
        self.v = self.a * np.exp(-self.k * T) - Y


def reference(**options):
    tight = {"xtol": 1e-15, "ftol": 1e-15}
    slopes = lambda t, a, k: np.transpose([np.exp(-k * t), -a * t * np.exp(-k * t)])  # noqa: E731
    return curve_fit(lambda t, a, k: a * np.exp(-k * t), T, Y, jac=slopes, **tight, **options)


PLAIN = [
    lambda m: m.r**2,
    lambda m: 0.5 * m.r * m.r,
    lambda m: (m.f - m.y) * (m.f - m.y) / 2,
    lambda m: np.square(m.r) + 7,
    lambda m: abs(m.r) ** 2,
    lambda m: gn.error(m.f, m.y),
    lambda m: gn.average(m.r**2),
    lambda m: -gn.total(-(m.r**2)),
    lambda m: gn.Node(lambda p, q: (p - q) ** 2, m.f, m.y),
    lambda m: np.sum(m.v**2),
    lambda m: np.mean(m.v**2),
    lambda m: m.v @ m.v,
    lambda m: np.dot(m.v, m.v) / 2,
    lambda m: np.linalg.norm(m.v) ** 2,
    lambda m: sum(m.v[i] ** 2 for i in range(12)),
    lambda m: np.sum((m.v**2)[:5]) + np.sum((m.v**2)[5:]),
]
WEIGHTED = [
    lambda m: (m.r / m.s) ** 2,
    lambda m: m.r**2 / m.s**2,
    lambda m: m.r**2 / (2 * m.s**2),
    lambda m: m.s**-2 * m.r * m.r,
    lambda m: gn.error(m.f / m.s, m.y / m.s),
    lambda m: 0.5 * (m.r / m.s) ** 2 + np.log(m.s),
    lambda m: gn.average((m.r / m.s) ** 2),
    lambda m: np.mean((m.v / SIGMA) ** 2),
    lambda m: SIGMA**-2 @ m.v**2,
    lambda m: m.v @ (m.v / SIGMA**2),
]


def assert_agrees(model, result, values, covariance):
    assert (result.method, result.converged) == ("levenberg", True)
    assert_allclose([model.a.value, model.k.value], values, rtol=1e-7)
    assert_allclose(
        [result.standard_errors[model.a], result.standard_errors["k"]], covariance.diagonal() ** 0.5, 1e-6
    )
    assert_allclose(result.standard_errors.covariance, covariance, rtol=1e-6)


@pytest.mark.parametrize("write", PLAIN)
def test_plain_squares_however_written(write):
    model = Decay()
    assert_agrees(model, gn.fit(write(model), DATA), *reference())


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("write", WEIGHTED)
def test_weighted_squares_however_written(write, absolute):
    model = Decay()
    result = gn.fit(write(model), DATA, absolute_sigma=absolute)
    assert_agrees(model, result, *reference(sigma=SIGMA, absolute_sigma=absolute))


def test_a_constant_sigma_is_a_weight():
    model = Decay()
    result = gn.fit(model.r**2 / (2 * gn.constant(0.1) ** 2), DATA, absolute_sigma=True)
    assert_agrees(model, result, *reference(sigma=np.full(12, 0.1), absolute_sigma=True))


def test_a_weighted_mean(backend):
    model = Decay()
    e = gn.total(model.r**2 / model.s**2) / gn.total(model.s**-2)
    assert_agrees(model, gn.fit(e, DATA, backend=backend), *reference(sigma=SIGMA))


def test_rows_that_are_selected_away_do_not_count(backend):
    model = Decay()
    data = {"t": [*T, -1e6, -1], "y": [*Y, 0, 50]}
    assert_agrees(model, gn.fit(np.where(model.t >= 0, model.r**2, 0), data, backend=backend), *reference())


def test_two_data_sets_and_a_penalty():
    random = np.random.default_rng(1)
    a, b, y, z = random.normal(size=(9, 3)), random.normal(size=(5, 3)), random.normal(size=9), np.ones(5)
    w = gn.Parameter("w", np.zeros(3))
    first, second = gn.Input("a", 3) @ w - gn.Input("y"), gn.Input("b", 3) @ w - gn.Input("z")
    e = gn.total(first**2) + gn.average(second**2) + gn.Input("penalty") * np.sum(w**2)
    assert gn.fit(e, {"a": a, "b": b, "y": y, "z": z, "penalty": 0.3}).method == "levenberg"
    assert_allclose(w.value, np.linalg.solve(a.T @ a + b.T @ b / 5 + 0.3 * np.eye(3), a.T @ y + b.T @ z / 5))


@pytest.mark.parametrize(
    "write",
    [
        lambda m: m.r**2 + m.k**2 * (m.t - 1),
        lambda m: np.sum(m.v**2 * (T + 1)) + np.sum(m.k**2 + np.zeros(3)),
        lambda m: m.r**2 + m.k**2 / 3,
        lambda m: gn.total(m.r**2 + m.k**2) + m.a**2,
        lambda m: gn.total(m.r * m.a) ** 2,
        lambda m: np.sum(gn.total(m.r**2 * np.array([1, 2])) * np.array([3, 4])),
        lambda m: np.sum(np.stack([m.r**2, m.k**2, m.t]) * np.array([1, 2, 3])),
        lambda m: np.where(m.t > 1, m.r**2, 3 * m.k**2),
        lambda m: m.r * (m.f + m.y),
        lambda m: m.r**2 / m.k,
        lambda m: m.r**2 - m.k**2,
        lambda m: m.r**2 * gn.stop_gradient(m.k),
        lambda m: m.v @ np.tri(12) @ m.v,
        lambda m: np.where(m.r > 0, m.r**2, 0),
    ],
)
def test_what_is_taken_for_squares_has_their_gradient(write):
    objective = gn.Objective(write(Decay()), {"t": T, "y": Y})
    if objective.squares is not None:
        p = np.array([2.0, 0.5])
        assert_allclose(objective.squares.linearised(p).gradient, objective.value_and_grad(p)[1], rtol=1e-12)
    else:
        with pytest.raises(ValueError, match="sum of squares"):
            gn.fit(objective, method="levenberg")
        with pytest.raises(ValueError, match="sum of squares"):
            _ = gn.fit(objective, max_iterations=0).standard_errors


def test_a_sum_that_doubles_itself_is_not_expanded():
    w = gn.Parameter("w", 3.0)
    e = (w - 1) ** 2
    for _ in range(100):
        e = e + e
    assert gn.fit(e).converged
    assert_allclose(w.value, 1)


@pytest.mark.parametrize("method", ["levenberg", "newton"])
def test_errors_of_derived_quantities(method):
    model = Decay()
    errors = gn.fit(model.r**2, DATA, method).standard_errors
    (a, k), covariance = reference()
    model.k.value = 99  # the errors are those of the fit, whatever happens later
    assert_allclose(errors[np.log(2) / model.k], np.log(2) / k**2 * covariance[1, 1] ** 0.5, rtol=1e-6)
    slopes = np.array([np.exp(-k * T), -a * T * np.exp(-k * T)])
    assert_allclose(
        errors.at(model.f, t=T), np.einsum("it,ij,jt->t", slopes, covariance, slopes) ** 0.5, 1e-6
    )
    assert "k = 0.7" in repr(errors)
    with pytest.raises(KeyError, match=r"\.at\(node, t="):
        errors[model.f]
    with pytest.raises(KeyError, match="fitted"):
        errors[gn.Parameter("stray", 1)]


def test_what_the_data_does_not_determine_has_infinite_error():
    a, b, y = gn.Parameter("a", 1.0), gn.Parameter("b", 2.0), gn.Input("y")
    errors = gn.fit((a + b - y) ** 2, Y).standard_errors
    assert errors[a] == errors[b] == np.inf
    assert_allclose(errors[a + b], Y.std(ddof=1) / 12**0.5)


def test_a_polynomial_too_ill_conditioned_for_normal_equations():
    x = np.linspace(-9, -3, 80)
    powers = np.vander(x, 10)
    y = np.sin(x) + np.random.default_rng(0).normal(size=80) / 100
    q, r = np.linalg.qr(powers)
    solution = np.linalg.solve(r, q.T @ y)
    deviations = np.linalg.norm(np.linalg.inv(r), axis=1) * np.linalg.norm(powers @ solution - y) / 70**0.5
    c = gn.Parameter("c", np.zeros(10))
    result = gn.fit((gn.Input("p", 10) @ c - gn.Input("y")) ** 2, {"p": powers, "y": y})
    assert result.converged
    assert_allclose(c.value, solution, rtol=1e-6)
    assert_allclose(result.standard_errors[c], deviations, rtol=1e-6)


def test_data_that_changed_after_the_fit_is_noticed():
    y = Y.copy()
    result = gn.fit(Decay().r ** 2, {"t": T, "y": y})
    y += 1
    with pytest.raises(ValueError, match="has changed"):
        _ = result.standard_errors


def test_memory_does_not_grow_with_rows(backend):
    def peak(rows):
        t = np.linspace(0, 4, rows)
        objective = gn.Objective(Decay().r ** 2, {"t": t, "y": np.exp(-2 * t)}, backend=backend)
        tracemalloc.start()
        try:
            gn.fit(objective, max_iterations=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few = peak(50_000)
    assert peak(1_000_000) < few + 10**6  # one column of J alone would take 8 MB


def test_correlation_of_a_line():
    x, a, b = np.array([0.0, 1, 2, 7]), gn.Parameter("a", 0.0), gn.Parameter("b", 0.0)
    result = gn.fit((a * gn.Input("x") + b - gn.Input("y")) ** 2, {"x": x, "y": [1, 3, 2, 8]})
    expected = -x.mean() / np.sqrt(np.mean(x**2))
    np.testing.assert_allclose(result.standard_errors.correlation, [[1, expected], [expected, 1]])
