import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import graphnn as gn

ROWS = {"x": [0.5, -1.0, 2.0], "z": [0.2, 0.1, 0.9]}


def neuron():
    x, z = gn.Input("x"), gn.Input("z")
    w, b = gn.Parameter("w", [0.3, -0.7]), gn.Parameter("b", 0.1)
    return (np.tanh(w[0] * x + b) * w[1] - z) ** 2, w, b


def test_every_call_matches_sympy(backend):
    e, _, _ = neuron()
    objective = gn.Objective(e, ROWS, backend=backend)
    s = sympy.symbols("w0 w1 b")
    exact = sum((sympy.tanh(s[0] * x + s[2]) * s[1] - z) ** 2 for x, z in zip(*ROWS.values(), strict=True))
    p, v = np.array([1.1, 0.4, -0.2]), np.array([1.0, 2.0, -3.0])
    value, gradient, hessian = sympy.lambdify(
        s, [exact, [exact.diff(t) for t in s], sympy.hessian(exact, s)]
    )(*p)

    assert_allclose([objective.value(p), objective.value_and_grad(p)[0]], value, rtol=1e-13)
    assert_allclose(objective.value_and_grad(p)[1], gradient, rtol=1e-13)
    assert_allclose(objective.hess(p), hessian, rtol=1e-13)
    assert_allclose(objective.second(p), hessian.diagonal(), rtol=1e-13)
    assert_allclose(objective.hessp(p, v), hessian @ v, rtol=1e-13)
    assert_array_equal(objective.x0, [0.3, -0.7, 0.1])
    assert objective.backend == backend


def test_scipy_minimises_it():
    x = gn.Parameter("x", [-1.2, 1.0])
    objective = gn.Objective(100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2)
    found = minimize(
        objective.value_and_grad, objective.x0, jac=True, hessp=objective.hessp, method="trust-ncg"
    )
    objective.assign(found.x)
    assert_allclose(x.value, 1, rtol=1e-4)


def test_results_and_assigned_values_are_copies(backend):
    e, w, _ = neuron()
    objective = gn.Objective(e, ROWS, backend=backend)
    p = np.array([1.0, 2.0, 3.0])
    gradient = objective.value_and_grad(p)[1]
    kept = gradient.copy()
    objective.value_and_grad(-p)
    objective.assign(p)
    p[:] = objective.x0[:] = 0
    assert_array_equal(gradient, kept)
    assert_array_equal(w.value, [1, 2])


def test_any_kind_of_vector_gives_the_same(backend):
    objective = gn.Objective(neuron()[0], ROWS, backend=backend)
    p = np.array([1.0, 2.0, 3.0])
    value, gradient = objective.value_and_grad(p)
    frozen = np.frombuffer(p.tobytes())
    for same in ([1, 2, 3], p.astype("f4"), p.astype(">f8"), p.repeat(2)[::2], frozen, pd.Series(p)):
        assert objective.value_and_grad(same)[0] == value
        assert_array_equal(objective.value_and_grad(same)[1], gradient)


@pytest.mark.parametrize(
    "bad", [np.zeros(2), np.zeros(4), np.zeros((3, 1)), 1.0, np.zeros(3, complex), "abc"]
)
def test_a_wrong_vector_is_refused_and_changes_nothing(bad):
    objective = gn.Objective(neuron()[0], ROWS)
    for call in (
        objective.value,
        objective.value_and_grad,
        objective.assign,
        lambda v: objective.hessp([0] * 3, v),
    ):
        with pytest.raises((ValueError, TypeError), match="The vector"):
            call(bad)
    assert_array_equal(objective.x0, [0.3, -0.7, 0.1])


def test_parameters_give_the_order_and_the_others_are_read_live(backend):
    e, w, b = neuron()
    assert_array_equal(gn.Objective(e, ROWS, [b, "w"]).x0, [0.1, 0.3, -0.7])
    objective = gn.Objective(e, ROWS, b, backend)
    objective.value([0.1])
    w.value = [2, 3]
    assert_allclose(objective.value([0.1]), e(ROWS).sum())


def test_a_parameter_in_the_data_is_fixed():
    e, w, _ = neuron()
    objective = gn.Objective(e, ROWS | {"b": 5})
    assert objective.parameters == [w]
    assert_allclose(objective.value(w.value), e(ROWS | {"b": 5}).sum())


def test_elements_that_are_not_trainable_are_left_out(backend):
    mask = np.array([[True, False], [True, True]])
    w = gn.Parameter("w", [[1, 2], [3, 4]], trainable=mask)
    c = gn.Parameter("c", 2.0, trainable=False)
    objective = gn.Objective(c * np.sum(w) ** 2 + np.sum(w**3), backend=backend)
    p = np.array([5.0, 6.0, 7.0])
    assert_array_equal(objective.x0, [1, 3, 4])
    assert_allclose(objective.value_and_grad(p)[1], 80 + 3 * p**2)
    assert_allclose(objective.hess(p), 4 + np.diag(6 * p))
    assert_allclose(objective.second(p), 4 + 6 * p)
    assert_allclose(objective.hessp(p, [1, 0, 0]), [34, 4, 4])
    objective.assign(p)
    assert_array_equal(w.value, [[5, 2], [6, 7]])


def test_own_calls_warn_of_nan():
    objective = gn.Objective(np.log(gn.Parameter("w", 1.0)))
    with pytest.warns(gn.NotFiniteWarning, match="log"):
        objective.value_and_grad([-1.0])
    assert np.isnan(objective.value([-1.0], warn=False))


def test_mistakes_are_named():
    e, w, b = neuron()
    for arguments, message in [
        ((w**2,), "np.sum"),
        ((e, {"x": 1}), "'z'"),
        ((e, ROWS, [b, b]), "twice"),
        ((e, ROWS, [gn.Parameter("stray", 0)]), "does not depend on Parameter 'stray'"),
        ((e, ROWS, [w[0]]), "trainable=mask"),
        ((e, ROWS | {"b": 1}, [b]), "the data fixes it"),
        ((gn.Input("x") ** 2, [1, 2]), "nothing to fit"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            gn.Objective(*arguments)


def test_what_cannot_fit_in_memory_is_refused():
    e = np.sum(gn.Parameter("w", np.ones(10**6)) ** 2)
    objective = gn.Objective(e)
    with pytest.raises(ValueError, match=r"7,450\.6 GiB.*hessp"):
        objective.hess(objective.x0)
    with pytest.raises(ValueError, match=r"7,450\.6 GiB.*'newton'"):
        gn.fit(e, method="levenberg")
    with pytest.raises(ValueError, match=r"14\.9 GiB.*max_iterations"):
        gn.fit(e, keep_parameters=True)
    with pytest.raises(ValueError, match=r"7,450\.6 GiB"):
        _ = gn.fit(e, max_iterations=0).standard_errors
