"""With no claims, check holds the engine and users' operations against numerical differences."""

import numpy as np
import pytest

import graphnn as gn

x = gn.Input("x")


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("y", "at"),
    [
        (x**2, 1e12),
        (np.log(x), 1e-100),
        (np.sin(x), 1e9),
        (np.sin(1e6 * x), 0.3),
        (np.exp(-1e8 * x * x), 1e-4),
        (np.exp(x), 700),
        (gn.logistic(x), 40),
        (np.log(1 + np.exp(x)), 800),
        (abs(x), 1e-7),
        (x**3, 0),
        (np.where(abs(x) < 1e-3, 1 + x / 2 + x**2 / 6, np.expm1(x) / x), 0),
    ],
)
def test_steps_scale_themselves(y, at, order):
    assert gn.check(y, at={x: at}, order=order)


@pytest.mark.parametrize("at", [1e-9, 1.0, 1e12])
def test_a_partial_that_is_slightly_off_is_caught_at_any_scale(at):
    for factor in (1, 1.00001):
        cube = gn.Elementwise("cube", lambda x: x**3, lambda x, result, k=factor: (3 * k * x**2,))
        assert bool(gn.check(cube(x), at={x: at}, hold=[x])) is (factor == 1)


def test_the_operation_and_its_operand_are_named():
    product = gn.Elementwise("product", lambda a, b: a * b, lambda a, b, result: (b, b))
    v = gn.Input("v", 3)
    report = gn.check(np.tanh(product(v, x)))
    assert report[v] and not report[x]
    assert report[x].diagnoses[0].text.startswith("The partial of product for operand 2 is wrong")


def test_an_operation_by_itself():
    assert gn.check(gn.Elementwise("sinh", np.sinh, lambda x, result: (np.cosh(x),)), order=2)
    assert not gn.check(gn.Elementwise("sinh", np.sinh, partials=None))


def test_a_partial_that_is_right_only_at_the_given_point():
    cube = gn.Elementwise("cube", lambda x: x**3, lambda x, result: (3 * x,))
    assert not gn.check(cube(x), at={x: 1})


def test_second_order_checks_the_derivative_of_a_partial():
    slope = gn.Elementwise("slope", lambda x: 3 * x**2, lambda x, result: (3 * x,))
    cube = gn.Elementwise("cube", lambda x: x**3, lambda x, result: (slope(x),))
    assert gn.check(cube) and not gn.check(cube, order=2)


def test_a_lowered_form_that_differs():
    def twice(lowered):
        return gn.Elementwise("twice", lambda x: 2 * x, lambda x, result: (2,), lowered=lowered)

    assert gn.check(twice(lambda x: x + x))
    report = gn.check(np.sin(twice(lambda x: x * x)(x)))
    assert not report and "lowered form of twice" in str(report)


def test_it_does_not_pass_what_it_cannot_see():
    assert "could not be checked" in str(gn.check(np.sqrt(x), at={x: 0}))
    assert not gn.check(1 / x, at={x: 0})
    assert "jump" in str(gn.check(np.floor(x), at={x: 1}))
    assert "too coarse" in str(gn.check(gn.logistic(x) + 1e30, at={x: 0}))


def test_sampling_is_stated():
    v = gn.Parameter("v", np.ones(201))
    report = gn.check(gn.total(np.sin(np.sum(v) * x)), at={x: np.linspace(1, 2, 50)})
    assert report and "of its 201 elements" in str(report) and "first 20 rows" in str(report)
