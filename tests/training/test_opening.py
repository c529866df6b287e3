import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import graphnn as gn
from graphnn.runtime.numpy_executor import NumPyExecutor
from graphnn.training.opening import _learn
from tests.training import tasks

IRIS = tasks.TASKS["iris"]


def test_the_update_is_bfgs():
    random = np.random.default_rng(0)
    root, step = random.normal(size=(5, 5)), random.normal(size=5)
    inverse, turn = root @ root.T, step * random.uniform(1, 2, 5)
    projection = np.eye(5) - np.outer(step, turn) / (step @ turn)
    expected = projection @ inverse @ projection.T + np.outer(step, step) / (step @ turn)
    _learn(inverse := np.asfortranarray(inverse), step, turn, expected=0)
    assert_allclose(np.triu(inverse), np.triu(expected), rtol=1e-12)


@pytest.mark.parametrize(("error", "method"), [(gn.error, "levenberg"), (gn.cross_entropy, "trust")])
def test_the_method_proper_takes_over_and_reaches_the_minimum(error, method):
    net, openings = gn.Network([4, 4, 3], error=error, seed=0), []
    e = gn.total(net.error) + 0.1 * sum(np.sum(p**2) for p in net.parameters)
    data = net.data(IRIS.inputs, IRIS.targets)
    result = gn.fit(e, data, callback=lambda so_far: openings.append("inverse" in so_far.point.memory))
    assert (result.method, result.reason) == (method, "reached a minimum")
    assert openings[0] and not openings[-1]
    assert (np.diff(result.history.errors) < 1e-12).all()
    assert abs(result.objective.value_and_grad(result.objective.x0)[1]).max() < 1e-8


def test_it_backs_away_from_nan():
    net = gn.Network([4, 8, 3], seed=0)
    fence = 1e-3 * np.sqrt(0.01 - np.sum(net.biases[2] ** 2))
    result = gn.fit(gn.total(net.error) - fence, net.data(IRIS.inputs, IRIS.targets), max_iterations=15)
    assert result.error < result.history[0] / 2
    assert np.sum(net.biases[2].value ** 2) <= 0.01


@pytest.mark.parametrize(("units", "targets"), [([1, 1, 1, 1], 1000), ([1e-6, 1e-6, 1, 1], 1)])
def test_steps_that_ignore_scales_are_not_taken_on_unnormalised_data(units, targets):
    net, remembered = gn.Network([4, 8, 3], output=None, seed=0), set()
    net.fit(
        IRIS.inputs * units,
        IRIS.targets * targets,
        max_iterations=3,
        callback=lambda so_far: remembered.update(so_far.point.memory),
    )
    assert "pace" in remembered and remembered.isdisjoint({"inverse", "rough"})


@pytest.mark.parametrize("seed", range(4))
def test_large_targets_are_learned(seed):
    inputs, targets = load_diabetes(return_X_y=True)
    net = gn.Network([10, 4, 1], gn.tanh, output=None, seed=seed)
    assert net.fit(inputs / inputs.std(axis=0), targets, stop_at=5.5e5, max_iterations=150).error <= 5.5e5


def test_a_curve_of_logistic_steps_is_no_network():
    t, y = gn.Input("t"), gn.Input("y")
    height, middle, width = (gn.Parameter(name, np.arange(1.0, 6)) for name in "hmw")
    steps, neurons = (
        gn.Objective((np.sum(height * gn.logistic(argument)) - y) ** 2, {"t": 0, "y": 0})
        for argument in ((t - middle) / width, t * width + middle)
    )
    assert not steps.recipes.is_network and neurons.recipes.is_network


@pytest.mark.parametrize("method", ["auto", "newton", "trust", "newton-raw"])
def test_a_network_takes_every_derivative_in_machine_code_from_its_first_step(monkeypatch, method):
    monkeypatch.delattr(NumPyExecutor, "run")
    assert gn.fit(IRIS.objective(), method=method, max_iterations=1).iterations == 1
