"""Published problems, all with default settings."""

import numpy as np
import pytest

import graphnn as gn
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
