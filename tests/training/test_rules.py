"""The methods that apply their rule as written, against the rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphnn as gn

K, START = np.array([1.0, 7.0]), np.array([1.0, -2.0])


def path(method, steps, **options):
    w = gn.Parameter("w", START)
    result = gn.fit(
        np.sum(K * w**4) / 4, method=method, max_iterations=steps, keep_parameters=True, **options
    )
    return [values[w] for values in result.history.parameters]


@pytest.mark.parametrize("momentum", [0, 0.6])
def test_descent(momentum):
    w, velocity = START, 0
    for found in path("descent", 8, rate=0.01, momentum=momentum):
        assert_allclose(found, w, rtol=1e-13)
        velocity = momentum * velocity + K * w**3
        w = w - 0.01 * velocity


def test_adam():
    w, m, v = START, 0, 0
    for t, found in enumerate(path("adam", 8, rate=0.1), 1):
        assert_allclose(found, w, rtol=1e-12)
        m, v = 0.9 * m + 0.1 * K * w**3, 0.999 * v + 0.001 * (K * w**3) ** 2
        w = w - 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)


def test_sign_grows_its_stride_then_pauses_and_halves_it():
    assert_allclose([w[0] for w in path("sign", 5, rate=0.4)], [1, 0.6, 0.12, -0.456, -0.456, -0.168])


def test_raw_newton():
    assert_allclose(path("newton-raw", 3), [START * (2 / 3) ** t for t in range(4)], rtol=1e-14)


def test_raw_newton_overshoots_and_climbs():
    w = gn.Parameter("w", np.zeros(3))
    result = gn.fit((np.sum(w) - 1) ** 2 / 2, method="newton-raw", max_iterations=3)
    assert_allclose(result.history.errors, [0.5, 2, 8, 32])
    x = gn.Parameter("x", 0.3)
    result = gn.fit(np.cos(x), method="newton-raw")
    assert abs(x.value) < 1e-12
    assert not result.converged
    assert "maximum" in result.reason


def test_zero_over_zero_is_no_step():
    a, b = gn.Parameter("a", 0.0), gn.Parameter("b", 0.0)
    assert gn.fit(a**4 + (b - 2) ** 2, method="newton-raw").converged
    assert (a.value, b.value) == (0, 2)


def test_divergence_leaves_the_last_finite_point():
    w = gn.Parameter("w", 2.0)
    result = gn.fit(w**4, method="descent", rate=1)
    assert not result.converged
    assert "diverged" in result.reason
    assert 1e40 < abs(w.value) < np.inf
    assert_allclose(result.error, w.value**4)


@pytest.mark.parametrize(
    "options", [{"method": "descent", "rate": 0.1}, {"method": "sign"}, {"method": "adam", "rate": 0.1}]
)
def test_rules_stop_at_a_minimum(options):
    w = gn.Parameter("w", [0.0, 5.0])
    assert gn.fit(np.sum((w - 1) ** 2) + 3, **options).converged
    assert_allclose(w.value, 1, rtol=1e-6)


@pytest.mark.parametrize("rate", [0, 1e-30, 1e-12])
def test_tiny_steps_are_not_convergence(rate):
    w = gn.Parameter("w", 1.0)
    assert not gn.fit(w**2, method="descent", rate=rate, max_iterations=20).converged


def mean_after(write, **options):
    w, y = gn.Parameter("w", 0.0), gn.Input("y")
    gn.fit(write(w, y), np.arange(10.0), "descent", **options)
    return w.value


def test_batches_are_seeded():
    runs = [mean_after(gn.error, batch=3, rate=0.1, max_iterations=4, seed=seed) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_one_batch_of_all_rows_is_plain_descent():
    assert_allclose(mean_after(gn.error, batch=99, max_iterations=4), mean_after(gn.error, max_iterations=4))


def test_a_pass_visits_each_row_once_and_the_penalty_once():
    assert_allclose(mean_after(lambda w, y: gn.total(w * y) + 5 * w, batch=3, rate=1, max_iterations=1), -50)
    assert_allclose(
        mean_after(lambda w, y: gn.average(w * y) + 5 * w, batch=5, rate=1, max_iterations=1), -19
    )


def test_batches_keep_inputs_together_and_absent_links_absent(backend):
    x = np.random.default_rng(0).normal(size=(40, 3))
    w = gn.Parameter("w", np.zeros(3), trainable=[1, 0, 1])
    e = gn.error(gn.Input("x", 3) @ w, gn.Input("z"))
    gn.fit(
        e, {"x": x, "z": x @ [2, 0, -1]}, "descent", batch=7, rate=0.05, max_iterations=30, backend=backend
    )
    assert_allclose(w.value, [2, 0, -1], rtol=1e-8)
    assert_array_equal(w.value[1], 0)
