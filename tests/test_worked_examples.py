"""Figures that others have printed, each matched to one unit in its last printed place."""

from decimal import Decimal
from itertools import product

import numpy as np
import pytest

import graphnn as gn


def printed(figure):
    return pytest.approx(float(figure), rel=0, abs=10.0 ** Decimal(figure).as_tuple().exponent)


def all_printed(figures):
    return [printed(figure) for figure in figures.split()]


class Mazur:
    """Matt Mazur, "A Step by Step Backpropagation Example": a 2-2-2 logistic network."""

    def __init__(self, form):
        self.row = {"a": [0.05, 0.10], "z": [0.01, 0.99]}
        starts = [0.15, 0.20, 0.25, 0.30, 0.40, 0.45, 0.50, 0.55]
        if form == "layered":
            self.net = net = gn.Network([2, 2, 2])
            for layer, bias in ((1, 0.35), (2, 0.60)):
                net.weights[layer].value = np.reshape(starts, (2, 2, 2))[layer - 1].T
                net.biases[layer].value = [bias, bias]
            self.w = [net.weights[layer][i, j] for layer in (1, 2) for j in (0, 1) for i in (0, 1)]
            self.first_hidden = net.outputs[1][0]
        else:
            links = [(f"{a}{i}", f"{b}{j}") for a, b in ("ih", "ho") for j in "12" for i in "12"]
            biases = {"h1": 0.35, "h2": 0.35, "o1": 0.60, "o2": 0.60}
            self.net = net = gn.Network.from_links(dict(zip(links, starts, strict=True)), bias=biases)
            self.w = list(net.weights.values())
            self.first_hidden = net.outputs["h1"]


@pytest.fixture(params=["layered", "wired"])
def mazur(request):
    return Mazur(request.param)


def test_mazur_forward(mazur, backend):
    outputs, error = gn.compile([mazur.net.output, mazur.net.error], backend)(mazur.row)
    assert outputs.tolist() == all_printed("0.75136507 0.772928465")
    assert error == printed("0.298371109")


def test_mazur_backward(mazur, backend):
    slopes = gn.grad(mazur.net, [mazur.w[4], mazur.w[0], mazur.first_hidden])
    assert gn.compile(slopes, backend)(mazur.row) == all_printed("0.082167041 0.000438568 0.036350306")


def test_mazur_by_successor(backend):
    mazur = Mazur("wired")
    net, expected = mazur.net, all_printed("0.055399425 -0.019049119")
    through = [gn.grad(net, net.sums[k]) * net.weights["h1", k] for k in ("o1", "o2")]
    assert gn.compile(through, backend)(mazur.row) == expected
    contributions = gn.trace(net, mazur.row).contributions("h1")
    assert [contributions["s_o1"], contributions["s_o2"]] == expected


def test_mazur_one_step(mazur, backend):
    net, weights = mazur.net, list(mazur.net.weights.values())
    net.fit(**mazur.row, method="descent", rate=0.5, max_iterations=1, parameters=weights, backend=backend)
    assert [w() for w in mazur.w] == all_printed(
        "0.149780716 0.19956143 0.24975114 0.29950229 0.35891648 0.408666186 0.511301270 0.561370121"
    )
    # He prints 0.291027924, which is off in the seventh place.
    assert gn.compile(net.error, backend)(mazur.row) == printed("0.2910277737")


def collected(y, at, node, backend):
    """What each successor adds to ∂y/∂node, from a trace; checked by giving each its own copy of the node."""
    contributions = gn.trace(y, at).contributions(node)
    for successor, share in contributions.items():
        own = +node
        twin = gn.Node(successor.op, *[own if n is node else n for n in successor.predecessors])
        [split] = gn.Graph(y).replace({successor: twin}).outputs
        assert gn.compile(gn.grad(split, own), backend)(at) == pytest.approx(share, rel=1e-14)
    return list(contributions.values())


def test_baydin_pearlmutter_radul_siskind(backend):
    """Baydin and others, "Automatic Differentiation in Machine Learning: a Survey" (2018), tables 2 and 3."""
    x1, x2, at = gn.Input("x1"), gn.Input("x2"), {"x1": 2, "x2": 5}
    y = np.log(x1) + x1 * x2 - np.sin(x2)
    figures = [y, gn.jvp(y, {x1: 1}), *gn.grad(y, [x1, x2])]
    assert gn.compile(figures, backend)(at) == [printed("11.652"), 5.5, 5.5, printed("1.716")]
    assert collected(y, at, x1, backend) == [0.5, 5]
    assert collected(y, at, x2, backend) == [2, printed("-0.284")]


def test_olah(backend):
    """Christopher Olah, "Calculus on Computational Graphs"."""
    a, b, at = gn.Input("a"), gn.Input("b"), {"a": 2, "b": 1}
    e = (a + b) * (b + 1)
    assert gn.compile(gn.grad(e, [a, b]), backend)(at) == [2, 5]
    assert collected(e, at, b, backend) == [2, 3]


def test_cs231n(backend):
    """Stanford CS231n, the notes on backpropagation."""
    x, y, z, w = inputs = [gn.Input(name) for name in "xyzw"]
    f = 2 * (x * y + np.maximum(z, w))
    assert gn.compile([f, *gn.grad(f, inputs)], backend)(x=3, y=-4, z=2, w=-1) == [-20, -8, 6, 2, 0]


def test_fike(backend):
    """Jeffrey Fike's example for hyper-dual numbers. Its sixteenth digits are within float64's rounding."""
    x = gn.Input("x")
    f = np.exp(x) / np.sqrt(np.sin(x) ** 3 + np.cos(x) ** 3)
    slope = gn.grad(f, x)
    figures = gn.compile([f, slope, gn.second(f, x), gn.grad(slope, x)], backend)(x=1.5)
    expected = [4.497780053946162, 4.053427893898621, 9.463073681596601, 9.463073681596601]
    np.testing.assert_array_max_ulp(np.array(figures), np.array(expected), 4)


def test_rumelhart_hinton_williams(backend):
    """Figure 1 of "Learning representations by back-propagating errors" (1986): mirror symmetry."""
    net = gn.Network([6, 2, 1])
    hidden = [[14.2, -3.6, 7.2, -7.2, 3.6, -14.2], [-14.2, 3.6, -7.1, 7.1, -3.6, 14.2]]
    net.weights[1].value, net.biases[1].value = np.transpose(hidden), [-1.1, -1.1]
    net.weights[2].value, net.biases[2].value = [[-8.8], [-8.8]], [6.4]
    patterns = np.array(list(product((0, 1), repeat=6)))
    symmetric = (patterns == patterns[:, ::-1]).all(axis=1)
    np.testing.assert_array_equal(gn.compile(net.output, backend)(patterns)[:, 0] > 0.5, symmetric)
