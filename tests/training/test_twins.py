"""Errors of one form share what is derived from them, and nothing else."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphnn as gn
from graphnn.training import twins
from tests.training import tasks

X = np.array([[1.0, 2.0], [3.0, 5.0], [-1.0, 0.5]])
P = np.array([0.3, -0.7])


def model(scale=2.0, power=2, element=0, function=np.sin, trainable=None, name="w"):
    x, w = gn.Input("x", 2), gn.Parameter(name, P, trainable=trainable)
    return gn.error(scale * function(w * x), x[element], power)


def by_hand(data=X, scale=2.0, power=2, element=0, function=np.sin, **_):
    return np.sum(abs(scale * function(P * data) - data[..., element, None]) ** power) / power


def test_one_form_is_derived_once_and_serves_any_data():
    feeds = [X, 2 * X, np.tile(X, (40, 1)), X[:1], X[0], X[:0]]
    objectives = [gn.Objective(model(), data) for data in feeds]
    assert len({id(objective.recipes) for objective in objectives}) == 1
    for objective, data in zip(objectives * 2, feeds * 2, strict=True):
        assert objective.value(P) == pytest.approx(by_hand(data), rel=1e-14)


@pytest.mark.parametrize(
    "change", [{"scale": 2.5}, {"power": 4}, {"element": 1}, {"function": np.cos}, {"name": "v"}], ids=str
)
def test_any_difference_makes_another_form(change):
    first, second = gn.Objective(model(), X), gn.Objective(model(**change), X)
    assert first.recipes is not second.recipes
    assert_allclose([first.value(P), second.value(P)], [by_hand(), by_hand(**change)], rtol=1e-14)


def test_masks_order_and_fixed_parameters_are_respected():
    whole = gn.Objective(model(), X).value_and_grad(P)[1]
    for place, mask in enumerate(([True, False], [False, True])):
        masked = gn.Objective(model(trainable=mask), X)
        assert masked.value_and_grad(masked.x0)[1] == pytest.approx(whole[place], rel=1e-14)

    a, b = gn.Parameter("a", 2.0), gn.Parameter("b", 3.0)
    e = a * b**2
    assert [gn.Objective(e, parameters=order).value([2, 3]) for order in ([a, b], [b, a])] == [18, 12]
    assert [gn.Objective(e, {b: fixed}).value([1]) for fixed in (4, 5)] == [16, 25]
    free = gn.Objective(e, parameters=[a])
    b.value = 6
    assert free.value([1]) == 36


def test_a_users_operation_is_not_taken_for_graphnns_of_that_name():
    own = gn.Elementwise("sin", np.cos, lambda x, result: (-np.sin(x),))
    values = [gn.Objective(model(function=function), X).value(P) for function in (np.sin, own)]
    assert_allclose(values, [by_hand(), by_hand(function=np.cos)], rtol=1e-14)


def test_a_warning_names_the_line_of_its_own_graph():
    first = np.log(gn.Parameter("w", -1.0))
    second = np.log(gn.Parameter("w", -1.0))
    for e in (first, second):
        with pytest.warns(gn.NotFiniteWarning, match=f"test_twins.py:{e.origin[1]}"):
            gn.Objective(e).value([-1.0])


def test_neither_nodes_nor_data_are_kept_alive():
    e, data = model(), X.copy()
    gn.fit(e, data)
    watched = [weakref.ref(thing) for thing in (data, *gn.Graph(e).nodes)]
    del e, data
    gc.collect()
    assert not any(reference() is not None for reference in watched)


@pytest.mark.parametrize("name", ["XOR", "iris"])
def test_a_fit_repeats_exactly_whatever_ran_before_or_beside_it(name):
    task = tasks.TASKS[name]

    def errors(_):
        net = gn.Network(task.sizes, seed=1)
        return net.fit(task.inputs, task.targets, max_iterations=80).history.errors

    twins._shelf.cache_clear()
    first = errors(None)
    with ThreadPoolExecutor(2) as pool:
        for later in pool.map(errors, range(4)):
            assert_array_equal(later, first)
