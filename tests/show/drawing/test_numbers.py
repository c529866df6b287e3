"""The numbers of a diagram are right, and stand where they belong."""

import re

import numpy as np
import pytest

import graphnn as gn
from graphnn.show.drawing.marks import Needle, Shape
from tests.show.drawing.pictures import faults, gallery, links, number, symbols, words


def test_mazurs_published_figures():
    drawing = gallery()["mazur"]()
    shown, on = symbols(drawing), links(drawing)
    assert {"0.751", "A = 0.741"} <= set(shown["o1"]) and "0.773" in shown["o2"] and "0.298" in shown["E"]
    assert on["h1", "o1"] == ["w₅ = 0.4", "E′ = 0.0822", "← 0.0554"]
    assert on["h1", "o2"][-1] == "← −0.019" and "A = 0.0364" in shown["h1"]
    assert on["i1", "h1"] == ["w₁ = 0.15", "E′ = 0.000439"]


def test_baydins_published_figures():
    drawing = gallery()["baydin"]()
    assert drawing.view == "nodes"
    assert symbols(drawing)["x1"] == ["x₁ = 2", "∂y/∂x₁ = 5.5"]
    assert [on for (source, _), on in links(drawing).items() if source == "x2"] == [["← 2"], ["← −0.2837"]]
    gradient = symbols(gallery()["baydin"](gradient=True))
    assert (gradient["∂y/∂x₁"][-1], gradient["∂y/∂x₂"][-1]) == ("5.5", "1.716")


@pytest.mark.parametrize("transposed", [False, True])
def test_unrolled_layers_agree_with_backpropagation_by_hand(transposed):
    random = np.random.default_rng(1)
    U, V, x, t = (
        random.normal(size=(2, 3)),
        random.normal(size=(3, 2)),
        random.normal(size=2),
        np.array([1, 0]),
    )
    a, c = gn.Input("a", 2), gn.Parameter("c", [0.1, -0.2, 0.3])
    s = gn.Parameter("U", U.T) @ a if transposed else a @ gn.Parameter("U", U)
    y = (gn.tanh(s + c).named("h") @ gn.Parameter("V", V)).named("y")
    drawing = gn.draw(gn.error(y, t), {"a": x}, digits=12)

    h = np.tanh(x @ U + c.value)
    last = h @ V - t
    delta = (V @ last) * (1 - h**2)
    on, shown = links(drawing), symbols(drawing)
    for j in range(3):
        assert list(map(number, shown[f"h[{j}]"][-2:])) == pytest.approx([V[j] @ last, delta[j]], rel=1e-10)
        assert list(map(number, on[None, f"h[{j}]"])) == pytest.approx([c.value[j], delta[j]], rel=1e-10)
        for i in range(2):
            assert list(map(number, on[f"a[{i}]", f"h[{j}]"])) == pytest.approx(
                [U[i, j], x[i] * delta[j]], rel=1e-10
            )
            expected = [V[j, i], h[j] * last[i], V[j, i] * last[i]]
            assert list(map(number, on[f"h[{j}]", f"y[{i}]"])) == pytest.approx(expected, rel=1e-10)


def test_a_table_of_weights_has_a_row_for_each_link():
    net = gn.Network([6, 1], activation=None)
    net.weights[1].value = np.arange(1, 7)[:, None]
    on = links(gn.draw(net, {"a": np.arange(6), "z": [68]}))  # the estimate is 70, so δ = 2
    assert [on[f"a[{i}]", "s₁"] for i in range(6)] == [[f"[{i}]", f"{i + 1}", f"{2 * i}"] for i in range(6)]
    assert on[None, "s₁"] == ["b", "0", "2"]


def test_second_order_has_the_newton_step_and_first_order_leaves_it_out():
    x, w, b = gn.Input("x"), gn.Parameter("w", 2.0), gn.Parameter("b", 1.0)
    e = ((w * x + b).named("y") - 1) ** 2 / 2
    assert links(gn.draw(e, {"x": 3}, order=2))["x", "y"] == ["w = 2", "e′ = 18", "e″ = 9", "Δw = −2"]
    assert links(gn.draw(gn.trace(e, {"x": 3}, order=2)))["x", "y"][-1] == "Δw = −2"
    assert links(gn.draw(e, {"x": 3}))["x", "y"] == ["w = 2", "e′ = 18"]
    assert links(gn.draw(e, {"x": 3}, quantities=["e''"]))["x", "y"] == ["w", "e″ = 9"]
    assert links(gn.draw(e))["x", "y"] == ["w = 2"]
    assert symbols(gn.draw(e))["y"] == ["s", "o", "y", "linear"]


@pytest.mark.parametrize(
    ("activation", "s", "fraction"), [(gn.logistic, np.log(3), 0.75), (gn.tanh, 0, 0.5), (gn.relu, 7, 1)]
)
def test_the_dial_spans_the_activations_range(activation, s, fraction):
    drawing = gn.draw(activation(gn.Parameter("w", 1) * gn.Input("x")), {"x": s})
    assert [mark.fraction for mark in drawing.canvas.still_marks() if isinstance(mark, Needle)] == [fraction]
    assert ("relu dial: 0 to 7, the largest here" in words(drawing)) == (activation is gn.relu)


def test_width_shows_size_and_dashes_show_sign():
    net = gn.Network.from_links({("p", "y"): 1, ("q", "y"): -2, ("r", "y"): 4}, bias=False)
    groups = [group for group in gn.draw(net.outputs["y"]).canvas.groups if group.role == "link"]
    strokes = [group.marks[0][0] for group in groups]
    assert all(isinstance(stroke, Shape) for stroke in strokes)
    assert [stroke.dashed for stroke in strokes] == [False, True, False]
    assert strokes[0].width < strokes[1].width < strokes[2].width


def test_an_absent_link_is_not_drawn_but_a_zero_weight_is():
    net = gn.Network([2, 2], masks=[[[1, 0], [1, 1]]], bias=False)
    net.weights[1].value = [[0, 5], [1, 2]]
    on = links(gn.draw(net.output))
    assert on == {
        ("a[0]", "o₁[0]"): ["W₁[0,0] = 0"],
        ("a[1]", "o₁[0]"): ["W₁[1,0] = 1"],
        ("a[1]", "o₁[1]"): ["W₁[1,1] = 2"],
    }


def test_a_dead_neuron_takes_no_step_and_a_straight_error_an_endless_one():
    x, w = gn.Input("x"), gn.Parameter("w", 1.0)
    y = gn.relu(w * x).named("y")
    assert [links(gn.draw(y, {"x": at}, order=2))["x", "y"][-1] for at in (-1, 1)] == ["Δw = 0", "Δw = −∞"]


def test_a_layers_summary_leaves_out_absent_links():
    net = gn.Network([2, 3], masks=[[[1, 1, 0], [1, 1, 1]]], bias=False)
    net.weights[1].value = [[1, 2, 99], [3, 4, 5]]
    assert links(gn.draw(net.output, view="layers"))["a", "o1"] == ["W₁  2 × 3", "w: 1 … 5"]


def test_rows_and_totals():
    x, w, b = gn.Input("x"), gn.Parameter("w", 1.0), gn.Parameter("b", 0.0)
    e = (w * x + b).named("y") ** 2 / 2
    rows = {"x": np.arange(1000.0)}
    assert links(gn.draw(e, rows, row=7))["x", "y"][1] == "e′ = 49"
    total = gn.draw(gn.total(e), {"x": [1, 2, 3]}, row=-1)
    assert links(total)["x", "y"][1] == "e′ = 14" and "δ = 3" in symbols(total)["y"]


def test_a_network_without_its_target_shows_its_estimate():
    net = gn.Network([2, 1], seed=0)
    for at in ([1, 2], {"a": [1, 2]}):
        shown = symbols(gn.draw(net, at))
        assert "e" not in shown and f"{net([1, 2])[0]:.3g}" in shown["o₁"]


def test_a_drawing_keeps_the_numbers_that_it_was_made_with():
    x, w, data = gn.Input("x"), gn.Parameter("w", 3.0), np.array([2.0, 5.0])
    early, late = (gn.draw(w * x, {"x": data}) for _ in range(2))
    expected = early.svg, early.html
    w.value, data[:] = 100, 100
    assert (late.svg, late.html) == expected


def test_what_is_not_finite_stands_out():
    x = gn.Input("x")
    y = (np.log(x).named("bad") + np.exp(x).named("good")).named("y")
    groups = gn.draw(y, {"x": -1}).canvas.groups
    alarmed = {
        g.title for g in groups if any(getattr(mark, "stroke", "") == "#ee0a3c" for mark, _ in g.marks)
    }
    assert alarmed == {"bad", "y", ""}  # the last is the legend
    assert "NaN or infinite" not in words(gn.draw(y, {"x": 1}))


def test_a_meter_keeps_the_digits_of_a_negative_output():
    x, w = gn.Input("x"), gn.Parameter("w", 0.5)
    assert "−0.462" in symbols(gn.draw(gn.tanh(w * x).named("o"), {"x": -1}))["o"]


@pytest.mark.parametrize(
    ("s", "digits", "shown"),
    [(0.000281, 3, {"0.000281"}), (-0.123456789, 9, {"s = −0.123456789", "o = −0.123456789"})],
)
def test_a_meter_keeps_every_digit_inside_it_or_under_it(s, digits, shown):
    drawing = gn.draw(gn.weighted_sum([gn.Input("x")], [1]).named("y"), {"x": s}, digits=digits)
    assert {written for written in symbols(drawing)["y"] if "0." in written} == shown
    assert faults(drawing.canvas) == []


def test_a_link_from_a_shared_node_claims_no_false_contribution():
    x, w, shared = gn.Input("x"), gn.Parameter("w", 1.0), np.exp(gn.Parameter("b", 0.0)).named("g")
    e = gn.total(gn.relu(w * x + shared).named("p") + gn.relu(w * x + shared).named("q"))
    drawing = gn.draw(e, {"x": [1, 2, 3]})
    assert symbols(drawing)["g"][-1] == "∂e/∂g = 6"
    assert links(drawing)["g", "p"] == links(drawing)["g", "q"] == []


def test_a_layer_with_no_neurons_is_drawn_quietly():
    layer = (gn.Input("a", 2) @ gn.Parameter("W", np.zeros((2, 0)))).named("h")
    assert "0 neurons, linear" in symbols(gn.draw(layer, [1, 2]))["h"]


@pytest.mark.parametrize(("outputs", "written"), [("y", "(y − z)"), ("uv", "([u, v] − z)")])
def test_a_wired_error_is_written_with_the_neurons_that_are_drawn(outputs, written):
    net = gn.Network.from_links({("x", output): 1 for output in outputs})
    assert written in symbols(gn.draw(net))["e"][0]


def test_a_classifier_shows_the_probabilities_that_its_error_passes_by():
    net = gn.Network([1, 2], output=gn.softmax, error=gn.cross_entropy)
    net.weights[1].value = [[0, np.log(3)]]
    drawing = gn.draw(net, {"a": [1], "z": [0, 1]})
    assert symbols(drawing)["e"][1:] == ["0.288", "softmax(s₁) = [0.25, 0.75]"]
    assert "softmax(s₁) = [0.25, 0.75]" in drawing.html


def test_a_fit_and_a_trace_of_a_classifier_show_the_probabilities_too():
    net = gn.Network([1, 2], output=gn.softmax, error=gn.cross_entropy, seed=0)
    result = net.fit([1, 1, 1, 1], [0, 1, 1, 1], progress=False)
    for thing in (result, gn.trace(net, {"a": [1], "z": [0, 1]})):
        assert symbols(gn.draw(thing))["e"][-1] == "softmax(s₁) = [0.25, 0.75]"


def test_the_legend_claims_only_what_is_there():
    x, w = gn.Input("x"), gn.Parameter("w", 2.0)
    dead = words(gn.draw(gn.relu(w * x), {"x": -1}))
    assert "relu dial: 0 to 1" in dead and "w < 0" not in dead
    assert {"relu dial: 0 to 2, the largest here", "w < 0"} <= set(
        words(gn.draw(gn.relu(w * x), {"x": -1, "w": -2}))
    )


def test_the_arithmetic_that_a_page_tells_adds_up():
    x, y, w = gn.Input("x"), gn.Input("y"), gn.Parameter("w", 0.5)
    o = gn.logistic(w * x + 1)
    added_twice = gn.tanh(w * o + y + y)
    absent_link = gn.tanh(gn.where(np.array(False), w, 0) * x + w * y)
    holds_a_derivative = (gn.grad(o, x) - o) ** 2
    for e, focus in [
        (added_twice, None),
        (added_twice, added_twice),
        (absent_link, None),
        (holds_a_derivative, None),
    ]:
        page = gn.draw(e, {x: 0.3, y: -0.7}, view="layers", focus=focus, digits=12).html.replace("−", "-")
        equations = re.findall(r"= ([-+·()\d. ]+) = (-?[\d.]+)", page)
        assert equations
        for worked, result in equations:
            assert eval(worked.replace("·", "*")) == pytest.approx(float(result), rel=1e-9)
