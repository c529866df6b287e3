"""Published problems, all with default settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphnn as gn
from graphnn.training.newton import Levenberg
from graphnn.training.rough import Rough
from tests.training import mgh, nist, tasks

ABSENT = pytest.param(None, marks=pytest.mark.skip(reason=f"NIST's data files are not in {nist.FOLDER}"))


def assert_certified(problem, start, **options):
    result, values, deviations = problem.fit(start, **options)
    assert result.converged, result
    assert nist.digits(values, problem.solution) >= 8
    if result.error > 1e-20 * np.sum(problem.y**2):  # otherwise the residuals are mostly rounding
        assert nist.digits(deviations, problem.deviations) >= 4


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", nist.certified() or [ABSENT])
def test_nist(name, start):
    assert_certified(nist.read(name), start)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", nist.SIMULATED)
def test_nist_models_on_simulated_data(name, start):
    assert_certified(nist.simulate(name), start, as_array=True)


@pytest.mark.parametrize("method", ["auto", "trust"])
@pytest.mark.parametrize("name", mgh.PROBLEMS)
def test_more_garbow_hillstrom(name, method):
    result = gn.fit(mgh.error_of(name), method=method, backend="numpy")
    assert result.converged, result
    assert mgh.is_solved(name, result.error), result
    errors = result.history.errors
    assert (np.diff(errors) <= 1e-9 * errors[:-1] + 1e-25).all()


@pytest.mark.parametrize("name", tasks.TASKS)
def test_newton_needs_a_fifth_of_the_iterations_of_descent(name):
    task = tasks.TASKS[name]
    objective = task.objective(backend="native")
    newton = tasks.iterations(objective, task.goal, method="newton")
    assert np.isfinite(newton).sum() >= 18
    fivefold = int(np.ceil(5 * np.median(newton)))
    for rate in tasks.RATES[::2]:
        descent = tasks.iterations(
            objective, task.goal, method="descent", rate=rate, max_iterations=fivefold - 1
        )
        assert np.median(descent) >= fivefold, rate


@pytest.mark.parametrize("hidden", [8, 26])
def test_residuals_that_stay_large_do_not_slow_levenberg(hidden):
    iris, net = tasks.TASKS["iris"], gn.Network([4, hidden, 3], seed=0)
    e = gn.total(net.error) + 0.01 * sum(np.sum(w**2) for w in net.weights.values())
    result = gn.fit(
        e, {"a": iris.inputs, "z": iris.targets}, "levenberg", max_iterations=400, backend="native"
    )
    assert result.converged, result


@pytest.mark.parametrize("name", tasks.TASKS)
def test_auto_trains_networks(name):
    task = tasks.TASKS[name]
    assert np.isfinite(tasks.iterations(task.objective(), task.goal, seeds=5)).all()


def test_a_valley_to_infinity_is_not_called_a_minimum():
    beale = gn.fit(mgh.error_of("beale", 10), backend="numpy")
    assert not beale.converged
    assert "without end" in beale.reason
    for method in ("auto", "trust"):
        powell = gn.fit(mgh.error_of("powell_badly_scaled", 100), method=method, max_iterations=200)
        assert not powell.converged


def test_a_level_valley_far_from_the_start_converges_with_a_caution():
    a, b = gn.Parameter("a", 1.0), gn.Parameter("b", 1.0)
    result = gn.fit((a * b - gn.Input("y")) ** 2, 1e14 * np.array([0.9, 1.0, 1.1]))
    assert a.value * b.value == pytest.approx(1e14, rel=1e-12)
    assert result.converged and "may lead to infinity" in result.reason


@pytest.mark.parametrize(("write", "size"), [(lambda a, b: a * b, 1e8), (lambda a, b: a, 1e12)])
def test_growth_alone_is_no_runaway(write, size):
    slope = write(gn.Parameter("a", 1.0), gn.Parameter("b", 1.0))
    result = gn.fit((slope - gn.Input("y")) ** 2, size * np.array([0.9, 1.0, 1.1]))
    assert result.reason == "reached a minimum"


def test_a_polynomial_of_calendar_years_is_no_runaway():
    years, c = np.linspace(1900, 2000, 60), gn.Parameter("c", np.ones(6))
    y = np.random.default_rng(0).normal(size=60)
    t = gn.Input("t")
    result = gn.fit((sum(c[i] * t**i for i in range(6)) - gn.Input("y")) ** 2, {"t": years, "y": y})
    assert result.reason == "reached a minimum"
    least = np.sum((np.polynomial.Polynomial.fit(years, y, 5)(years) - y) ** 2)
    assert result.error == pytest.approx(least, rel=1e-6)


def test_newton_renews_a_large_diagonal_every_fourth_step(monkeypatch):
    iris, calls = tasks.TASKS["iris"], []
    objective = iris._replace(sizes=[4, 30, 3]).objective()
    objective.assign(tasks.start(objective, 0))
    monkeypatch.setattr(
        objective, "second", lambda p, second=objective.second, **_: calls.append(p) or second(p)
    )
    result = gn.fit(objective, method="newton", stop_at=iris.goal, max_iterations=150)
    assert result.converged
    assert len(calls) == -(-result.iterations // 4)


@pytest.mark.parametrize("radius", [1e-3, 0.1, 1e3])
def test_rough_steps_are_damped_gauss_newton_steps(radius):
    objective = tasks.TASKS["XOR"].objective()
    point = Levenberg(objective).at(tasks.start(objective, 0))
    rough = Rough(point).within(radius)
    step, gradient, curvature = rough.step, point.gradient, point.curvature
    assert_allclose((curvature + rough.damping * np.eye(len(step))) @ step, -gradient, atol=1e-12)
    assert rough.gain == pytest.approx(-step @ gradient - step @ curvature @ step / 2, rel=1e-9)
    assert np.linalg.norm(Rough(point).within(radius / 2).step) < np.linalg.norm(step)
