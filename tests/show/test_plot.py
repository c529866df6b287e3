import numpy as np
import pytest
from matplotlib.figure import Figure

import graphnn as gn

x, z, w = gn.Input("x"), gn.Input("z"), gn.Parameter("w", 0.0)
o = gn.logistic(w * x).named("o")
e = ((o - z) ** 2 / 2).named("e")


def curves(*arguments, **options):
    axes = gn.plot(*arguments, **options, axes=Figure().subplots())
    axes.figure.draw_without_rendering()
    return {label: line.get_data() for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}


def test_the_logistic_and_its_derivatives():
    drawn = curves(gn.logistic(x).named("o"), x, (-6, 6), order=2)
    xs, values = drawn["o"]
    np.testing.assert_allclose(values, 1 / (1 + np.exp(-xs)))
    np.testing.assert_allclose(drawn["∂o/∂x"][1], values * (1 - values))
    np.testing.assert_allclose(drawn["∂²o/∂x²"][1], values * (1 - values) * (1 - 2 * values), atol=1e-15)
    assert (xs[0], xs[-1], len(drawn)) == (-6, 6, 3)


def test_against_an_interior_node_with_both_steps():
    drawn = curves(e, "o", at={"x": 1, "z": 0.8}, rate=0.5)
    xs, slopes = drawn["∂e/∂o"]
    np.testing.assert_allclose(slopes, xs - 0.8, atol=1e-15)
    assert (xs[0], xs[-1]) == (0, 1)
    assert list(drawn)[2:] == ["now: 0.5", "descent, rate 0.5: 0.65", "Newton: 0.8"]
    assert np.ravel(drawn["Newton: 0.8"]) == pytest.approx([0.8, 0])


def test_an_interior_node_needs_no_values_upstream():
    assert list(curves(e, o, at={"z": 0.8})) == ["e", "∂e/∂o"]


def test_many_rows_are_totalled_against_one_element():
    net = gn.Network([2, 1], activation=None, bias=False)
    net.weights[1].value = [[1], [2]]
    drawn = curves(net, net.weights[1][1, 0], at={"a": [[1, 1], [0, 2]], "z": [[0], [0]]})
    xs, errors = drawn["e"]
    np.testing.assert_allclose(errors, (1 + xs) ** 2 / 2 + 2 * xs**2)
    assert "Newton: −0.2" in drawn and net.weights[1].value.tolist() == [[1], [2]]


def test_a_derivative_can_be_plotted_and_names_stay_text():
    y = x**3
    drawn = curves([y.named("_a $b$"), gn.grad(y, x).named("g")], x, order=0)
    np.testing.assert_allclose(drawn["g"][1], 3 * drawn["g"][0] ** 2)
    assert r" _a \$b\$" in drawn


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((e, gn.Input("other")), "does not depend"),
        ((gn.Input("v", 2) * x, x), "takes scalars"),
        ((e, w), "No value was fed"),
        ((e, o, None, {"x": [1, 2], "z": 1}), "each of 2 rows"),
        ((x * x, x, (1, 1)), "lower and a higher"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        curves(*arguments)


def test_a_span_sets_a_node_that_has_many_rows():
    drawn = curves(e, o, (0, 1), {"x": [1, 2], "z": [0, 1]})
    xs, errors = drawn["e"]
    np.testing.assert_allclose(errors, xs**2 / 2 + (xs - 1) ** 2 / 2)
    assert list(drawn) == ["e", "∂e/∂o"]


def test_a_newton_step_toward_a_maximum_says_so():
    assert "Newton, uphill: 0" in curves(-x * x, x, at={"x": 1})


@pytest.mark.parametrize("span", [(-3, 3), (-3, 3.1)], ids=["on a point", "between points"])
def test_a_pole_runs_off_the_plot(span):
    bottom, top = gn.plot(1 / x, x, span, axes=Figure().subplots()).get_ylim()
    assert -30 < bottom < -2 and 2 < top < 30


def test_a_narrow_peak_stays_on_the_plot():
    assert gn.plot(np.exp(-x * x), x, (-30, 30), axes=Figure().subplots()).get_ylim()[1] > 1


@pytest.mark.parametrize(
    ("y", "poles"),
    [
        (1 / (x - 0.013) ** 2, [0.013]),
        (100 + 1 / (x - 0.013), [0.013]),
        (np.log(abs(x - 1.01)), [1.01]),
        (np.tan(x), np.pi * np.array([-1.5, -0.5, 0.5, 1.5])),
        (1 / (1e-6 + (x - 0.013) ** 2), []),
        (np.arctan(1e4 * (x - 0.013)), []),
        (np.sin(20 * x), []),
        (np.sin(x) ** 2 + np.cos(x) ** 2, []),
    ],
)
def test_a_line_breaks_at_poles_between_samples_and_nowhere_else(y, poles):
    xs, values = curves(y.named("y"), x, (-5, 5))["y"]
    gaps = np.flatnonzero(np.isnan(values))
    assert len(gaps) == len(poles)
    assert all(xs[gap - 1] < pole < xs[gap + 1] for gap, pole in zip(gaps, poles, strict=True))


def test_a_pole_with_one_sign_runs_off_the_plot():
    assert 1 < gn.plot(1 / (x - 0.013) ** 2, x, order=0, axes=Figure().subplots()).get_ylim()[1] < 30


def test_a_list_may_hold_a_network_and_a_neuron_spans_its_range():
    net = gn.Network([1, 2, 1], seed=0)
    drawn = curves([net, net.output], net.outputs[1][0], at={"a": [1], "z": [1]})
    xs, estimates = drawn["o₂"]
    np.testing.assert_allclose(drawn["e"][1], (estimates - 1) ** 2 / 2)
    assert (xs[0], xs[-1]) == (0, 1)
