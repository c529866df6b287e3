"""Derivations: what they show, and that their formulas and numbers hold."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphnn as gn
from graphnn.show import text
from tests.ops.cases import CASES
from tests.random_graphs import RandomProgram
from tests.show.reading import read

x, z = gn.Input("x"), gn.Input("z")
w, b = gn.Parameter("w", 0.5), gn.Parameter("b", 0.0)
o = gn.logistic(w * x + b).named("o")
e = ((o - z) ** 2 / 2).named("e")
ROW = {"x": 1.0, "z": 0.8}

NEURON = """\
∂e/∂w  =   ∂e/∂o   ·    ∂o/∂s    ·  ∂s/∂w
         ├───────┤   ├─────────┤   ├─────┤
             A            B           C
         ├───────┤   ├─────────┤   ├─────┤
           o − z      o·(1 − o)       x
         ├───────┤   ├─────────┤   ├─────┤
          −0.1775       0.235         1     =  −0.04172

where
  δ ≜ ∂e/∂s = A·B = −0.04172
  s ≜ w·x + b = 0.5
  o ≜ σ(s) = 0.6225
  e ≜ (o − z)²/2 = 0.01576
  w = 0.5,  z = 0.8,  x = 1,  b = 0"""


def term_values(step):
    return [term.value for term in step.terms]


def test_a_neuron():
    explanation = gn.explain(e, w, at=ROW)
    assert str(explanation) == repr(explanation) == str(gn.explain(e, "w", ROW)) == NEURON
    assert explanation._repr_latex_() == f"$${explanation.latex()}$$"


def test_words_on_request_and_no_numbers_without_a_feed():
    explanation = gn.explain(e, w, words=True)
    assert str(explanation).split("\n")[2].split() == ["UpError(o)", "Maybe(o)", "SortOf(x)"]
    assert explanation.value is None
    assert "0." not in str(explanation)


def test_users_names_come_first():
    s, A = gn.Input("s"), gn.Parameter("A", 2.0)
    shown = str(gn.explain(gn.logistic(A * s + b).named("out") ** 2, A, {"s": 1}))
    assert "∂out/∂v₁" in shown
    assert "Maybe(out)" in shown  # A is taken


def test_a_label_names_a_stop_but_makes_none():
    square = x**2
    shifted = square + 1
    shown = str(gn.explain(np.sin(shifted), x, labels={square: "v1", shifted: "t"}))
    assert shown.split("\n")[0].split() == ["∂y/∂x", "=", "∂y/∂t", "·", "∂t/∂x"]
    assert "t ≜ x² + 1" in shown


def test_an_index_that_is_a_parameter_may_be_fed():
    v, j = gn.Parameter("v", [1.0, 2.0, 3.0]), gn.Parameter("j", 0.0)
    assert gn.explain(v[j.astype(int)] ** 2, v[2], {"j": 2}).value == 6


def test_an_index_that_comes_from_a_total():
    v = gn.Parameter("v", [1.0, 2.0, 3.0])
    assert gn.explain(v[gn.total(x).astype(int)] ** 2, v[2], {"x": [1, 1]}).value == 6


def test_mazur():
    net = gn.Network([2, 2, 2])
    net.weights[1].value, net.weights[2].value = [[0.15, 0.25], [0.2, 0.3]], [[0.4, 0.5], [0.45, 0.55]]
    net.biases[1].value, net.biases[2].value = [0.35] * 2, [0.6] * 2
    at = {"a": [0.05, 0.1], "z": [0.01, 0.99]}
    assert gn.explain(net, net.weights[2][0, 0], at).value == pytest.approx(0.082167041, abs=1e-9)
    explanation = gn.explain(net, net.weights[1][0, 0], at)
    assert explanation.value == pytest.approx(0.000438568, abs=1e-9)
    assert term_values(explanation.steps[1]) == pytest.approx([0.055399425, -0.019049119], abs=1e-9)
    for piece in ("A₁[0]", "o₂[1]·(1 − o₂[1])", "W₂[0, 1]", "0.0554 − 0.01905", "δ₂[0]"):
        assert piece in str(explanation)


def test_a_term_for_each_successor():
    x1, x2 = gn.Input("x1"), gn.Input("x2")
    y, at = np.log(x1) + x1 * x2 - np.sin(x2), {"x1": 2, "x2": 5}
    assert term_values(gn.explain(y, x1, at).steps[0]) == [0.5, 5]
    assert term_values(gn.explain(y, x2, at).steps[0]) == pytest.approx([2, -0.284], abs=1e-3)


def test_cross_terms_are_marked():
    t = gn.Parameter("t", 0.0)
    explanation = gn.explain((t + np.tanh(t)) ** 2 / 2, t, order=2)
    terms = explanation.steps[0].terms
    assert explanation.value == 4
    assert sum(term.value for term in terms if not term.is_cross) == 2
    assert str(explanation).count("← cross term") == 1


def test_separate_outputs_have_no_cross_terms_but_a_second_hidden_layer_has():
    for sizes, crosses in (([2, 2, 2], False), ([2, 2, 2, 2], True)):
        net = gn.Network(sizes, seed=0)
        assert ("cross term" in str(gn.explain(net, net.weights[1][0, 0], order=2))) == crosses


def named_values(graph, feed):
    return {text.name(node.name): node(feed) for node in graph.nodes if node.name}


def definitions_of(page):
    lines = [line.text for line in page.definitions if "≜" in line.text and "≜ ∂" not in line.text]
    return "".join(f"\n{line if line[0] == 'u' else line.rpartition(' = ')[0]}" for line in lines)


def assert_sound(explanation, graph, feed):
    """Each formula gives the number under it, and the numbers multiply and add up to each result."""
    page = explanation._page
    values, definitions = named_values(graph, feed), definitions_of(page)
    for step, equation in zip(explanation.steps, page.equations, strict=True):
        for term, block in zip(step.terms, equation.blocks, strict=True):
            columns = block.columns[term.is_cross :]
            for factor, column in zip(term.factors, columns, strict=True):
                assert column.number.text == text.number(factor.value, 17)
                if column.formula and not factor.goal:
                    found = read(column.formula.text + definitions, values)
                    assert_allclose(found, factor.value, atol=1e-12, err_msg=column.formula.text)
            assert_allclose(term.value, (1 + term.is_cross) * math.prod(f.value for f in term.factors))
        assert step.value == sum(term_values(step))


@pytest.mark.parametrize("arrays", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_random_graphs_against_50_digit_differences(seed, arrays):
    program = RandomProgram(seed, steps=3 if arrays else 6, arrays=arrays)
    program.interior[1].named("p")
    feed, node = program.feed(), (program.parameters + program.interior)[seed % 4]
    index = tuple(np.random.default_rng(seed).integers(0, 3, node.ndim).tolist())
    for order, truth in enumerate(program.reference(feed, node), 1):
        wrt = node[index] if index else node
        explanation = gn.explain(program.y, wrt, feed, order, digits=17, steps=None, terms=None)
        assert_allclose(explanation.value, truth[index], rtol=1e-9, atol=1e-12)
        assert_sound(explanation, gn.Graph(program.y), feed)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    "net",
    [
        gn.Network([2, 2, 2, 2], activation=np.tanh, output=None, seed=1),
        gn.Network([2, 2, 3], activation=gn.softplus, output=gn.softmax, seed=2),
        gn.Network([2, 2, 3], output=gn.softmax, error=gn.cross_entropy, seed=3),
        gn.Network([2, 2, 2], activation=lambda s: s * gn.logistic(s), seed=4),
        gn.Network.from_links(
            {("p", "h"): 0.5, ("q", "h"): 1, ("h", "m"): -1.0, ("h", "y"): 0.2, ("m", "y"): 2}
        ),
    ],
    ids=["tanh", "softmax", "cross-entropy", "own activation", "wired"],
)
def test_networks(net, order):
    weight = next(iter(net.weights.values()))
    wrt, feed = (
        weight[1, 0] if weight.shape else weight,
        {net.input: [0.3, -0.8], net.target: np.ones(net.target.shape) / 3},
    )
    explanation = gn.explain(net, wrt, feed, order, digits=17, steps=None, terms=None)
    assert_allclose(explanation.value, (gn.grad, gn.second)[order - 1](net, wrt)(feed))
    assert_sound(explanation, gn.Graph(net.error), feed)


@pytest.mark.parametrize("order", [1, 2])
def test_through_every_kind_of_array_function(order):
    rng = np.random.default_rng(order)
    for case in CASES[order::2]:
        inputs = [gn.Input(f"x{number}", shape) for number, shape in enumerate(case.shapes)]
        feed = {node: rng.uniform(0.1, 0.9, node.shape) for node in inputs}
        y, wrt = np.sin(np.sum(case.function(*inputs))), max(inputs, key=lambda node: node.size)
        if wrt in gn.Graph(y) and wrt.size:
            wrt = wrt[(-1,) * wrt.ndim]
            explanation = gn.explain(y, wrt, feed, order, terms=None if order == 1 else 4)
            truth = (gn.grad, gn.second)[order - 1](y, wrt)(feed)
            assert_allclose(explanation.value, truth, atol=1e-12, err_msg=case.text)


def test_through_an_einsum_with_an_ellipsis():
    X, u = gn.Parameter("X", np.arange(6.0).reshape(2, 1, 3)), gn.Parameter("u", [0.1, 0.2, 0.3])
    y = np.sin(np.einsum("...j,j->...", X, u).named("p")).sum()
    explanation = gn.explain(y, u[1], digits=17)
    assert_allclose(explanation.value, (np.cos(X.value @ u.value) * X.value[..., 1]).sum())
    assert_sound(explanation, gn.Graph(y), {})


def test_a_weight_that_is_used_at_every_time_step():
    h = x
    for _ in range(3):
        h = np.tanh(w * h + w * z + b)
    for order, derive in ((1, gn.grad), (2, gn.second)):
        explanation = gn.explain(h, w, ROW, order, steps=None, terms=None)
        assert_allclose(explanation.value, derive(h, w)(ROW))


@pytest.mark.parametrize("steps", [1, 2, None])
def test_explaining_a_derivative(steps):
    through_composites = gn.error(gn.Node(lambda t: gn.logistic(t * t), w * x), z)
    for y in (e, through_composites):
        slope = gn.grad(y, w)
        for order, derive in ((1, gn.grad), (2, gn.second)):
            assert_allclose(gn.explain(slope, w, ROW, order, steps=steps).value, derive(slope, w)(ROW))
    with pytest.raises(ValueError, match="interior node under a derivative"):
        gn.explain(gn.grad(e, w), o)


def test_an_absent_link_has_no_term_but_a_zero_weight_has():
    net = gn.Network([1, 1, 3], masks={2: [[1, 0, 1]]}, seed=0)
    net.weights[2].value = [[0, 0, 1]]
    assert len(gn.explain(net, net.outputs[1][0]).steps[0].terms) == 2
    assert "No path" in str(gn.explain(net, net.weights[2][0, 1]))


def test_nothing_to_derive():
    assert gn.explain(e, e, ROW).value == 1
    assert gn.explain(5 * x + 1, x, ROW, order=2).value == 0
    assert gn.explain(gn.stop_gradient(x) * z, x, ROW).value == 0


def test_rows():
    rows = {"x": [1.0, 2.0, -1.0], "z": [0.0, 1.0, 0.5]}
    for y in (e, gn.total(e), gn.average(e) + w**2, gn.total(x + w), np.log(gn.total(e)) * w):
        for order, derive in ((1, gn.grad), (2, gn.second)):
            for wrt in (w, x):
                explanation = gn.explain(y, wrt, rows, order)
                assert_allclose(explanation.value, derive(y, wrt)(rows), atol=1e-15)
    assert "Σ_rows" in str(gn.explain(gn.total(e), w))


def test_cross_terms_between_rows_appear_only_where_a_total_is_bent():
    rows = {"x": [1.0, 2.0], "z": [0.0, 1.0]}
    [step] = gn.explain(gn.total(w * x) ** 2 / 2, w, rows, order=2).steps
    assert (term_values(step), step.rest, step.value) == ([5], 4, 9)
    for y in (gn.total(e), gn.average(e) + w**2):
        assert all(step.rest is None for step in gn.explain(y, w, rows, order=2).steps)


def test_an_unselected_nan_is_kept_out_and_a_computed_one_is_not():
    explanation = gn.explain(gn.where(x > 0, np.sqrt(x), 0), x, {"x": -4})
    assert explanation.value == 0
    assert "not selected" in str(explanation)
    assert np.isnan(gn.explain(np.sqrt(x).named("r") * z, x, {"x": 0, "z": 0}).value)


def test_saturation():
    y = -np.log(1 - gn.logistic(x))
    assert gn.explain(y, x, {"x": 50}).value == pytest.approx(1)
    assert "The engine gives 1:" in str(gn.explain(y, x, {"x": 800}))


def test_a_wide_deep_network_is_cut_and_says_so():
    net = gn.Network([30, 200, 200, 200, 200, 10], seed=0)
    wrt, at = net.weights[1][3, 4], {"a": np.linspace(0, 1, 30), "z": np.zeros(10)}
    explanation = gn.explain(net, wrt, at)
    assert_allclose(explanation.value, gn.grad(net, wrt)(at))
    assert len(str(explanation).split("\n")) < 250
    for remark in ("… 197 more terms", "not shown", "Cut after 8 steps"):
        assert remark in str(explanation)


def test_doubling_200_times():
    doubled = x
    for _ in range(200):
        doubled = doubled + doubled
    explanation = gn.explain(doubled, x, ROW)
    assert explanation.value == 2.0**200
    assert len(str(explanation)) < 5000


def test_a_long_sum():
    total = x
    for _ in range(9_999):
        total = total + x
    explanation = gn.explain(total, x, ROW)
    assert explanation.value == 10_000
    assert len(str(explanation)) < 3000


def test_an_element_as_text():
    net = gn.Network([2, 3, 2], seed=0)
    assert str(gn.explain(net, "W1[0, -1]")) == str(gn.explain(net, net.weights[1][0, 2]))
    assert gn.explain(3 * gn.Parameter("k[0]", 1.0), "k[0]").value == 3


def test_elements_that_are_not_picked_have_no_term():
    s = gn.Parameter("s", [0.0, 1.0, 2.0])
    p = gn.softmax(s).named("p")
    for y, count in ((-np.log(p[1]), 1), (p[0] * p[1:2].sum(), 2), (p[0] + (p**2).sum(), 3)):
        explanation = gn.explain(y, s[0])
        assert len(explanation.steps[0].terms) == count
        assert_allclose(explanation.value, gn.grad(y, s)()[0])


def test_rows_that_cancel_at_a_minimum_are_not_blamed_on_a_stable_form():
    xs, zs = np.random.default_rng(0).normal(size=(2, 60))
    at = {"x": xs, "z": zs, "w": xs @ zs / (xs @ xs)}
    assert "The engine gives" not in str(gn.explain(gn.total(((w * x - z) / 0.3) ** 2), w, at))


def test_a_whole_array_gets_backpropagation_in_matrix_form():
    lines = str(gn.explain(gn.Network([2, 3, 2]), "W1")).split("\n\n")[:5]
    assert lines == [
        "(1)  ∂e/∂W₁  =  a·δ₁ᵀ",
        "(2)  δ₁ = ∂e/∂s₁  =  A₁ ⊙ o₁ ⊙ (1 − o₁)",
        "(3)  A₁ = ∂e/∂o₁  =  W₂·δ₂",
        "(4)  δ₂ = ∂e/∂s₂  =  A₂ ⊙ o₂ ⊙ (1 − o₂)",
        "(5)  A₂ = ∂e/∂o₂  =  o₂ − z",
    ]


def test_a_whole_array_defines_the_nodes_in_its_headings():
    assert "s₂ ≜ W₂ᵀ·o₁ + b₂" in str(gn.explain(gn.Network([2, 3, 2]), "W1"))


def test_a_whole_array_over_rows_and_cut():
    net = gn.Network([2, 3, 3, 3, 3, 2], seed=0)
    y, at = gn.total(net.error), {"a": [[1, 2], [3, 4]], "z": [[0, 1], [1, 0]]}
    explanation = gn.explain(y, "W1", at)
    assert_allclose(explanation.value, gn.grad(y, net.weights[1])(at))
    for piece in ("Σ_rows(a·δ₁ᵀ)", "W₂·δ₂", "Cut after 8 steps", "first is for the rows", "W1[0, 0]"):
        assert piece in str(explanation)


@pytest.mark.parametrize("seed", range(20))
def test_each_line_for_a_whole_array_gives_its_numbers(seed):
    program = RandomProgram(seed, steps=4, arrays=True)
    for name, node in zip("pqr", program.interior, strict=False):
        node.named(name)
    feed, graph = program.feed(), gn.Graph(program.y)
    wrt = max(graph.parameters, key=lambda node: node.size)
    explanation = gn.explain(program.y, wrt, feed, digits=17, steps=None)
    assert_allclose(explanation.value, program.reference(feed, wrt)[0], rtol=1e-9, atol=1e-12)

    values, page = named_values(graph, feed), explanation._page
    formulas = [equation.totals[0].text + definitions_of(page) for equation in page.equations]
    for number, (step, equation) in enumerate(zip(explanation.steps, page.equations, strict=True)):
        symbol, stand_in = equation.left.text.split(" = ")[0], text.name(f"G{number}")
        formulas = [
            formula.replace(f"({symbol})" if "∂" in symbol else symbol, stand_in) for formula in formulas
        ]
        values[stand_in] = step.value
    for step, formula in zip(explanation.steps, formulas, strict=True):
        assert_allclose(read(formula, values), step.value, atol=1e-12, err_msg=formula)


def test_refusals():
    W = gn.Parameter("W", np.ones((2, 2)))
    with pytest.raises(ValueError, match=r"Pick one, as in W\[0, 0\]"):
        gn.explain(W.sum(), W, order=2)
    with pytest.raises(ValueError, match="Pick one"):
        gn.explain(W.sum(), W[0])
    with pytest.raises(ValueError, match="swapped"):
        gn.explain(w, e)
    with pytest.raises(ValueError, match="one element"):
        gn.explain(W * 2, W[0, 0])
    with pytest.raises(ValueError, match="does not depend"):
        gn.explain(e, W[0, 0])
    with pytest.raises(ValueError, match="order is 1 or 2"):
        gn.explain(e, w, order=3)
    with pytest.raises(ValueError, match="No value was fed for the input 'z'"):
        gn.explain(e, w, {"x": 1})
    with pytest.raises(TypeError, match="one node"):
        gn.explain(e, [w, b])
    with pytest.raises(ValueError, match="terms is at least 2"):
        gn.explain(e, w, terms=1)
