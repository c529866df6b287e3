import numpy as np
import pytest

import graphnn as gn
from graphnn.show.neurons import find_neurons, parameter_of

x, y, a = gn.Input("x"), gn.Input("y"), gn.Input("a", 3)
w, v, b = gn.Parameter("w", 0.5), gn.Parameter("v", -2.0), gn.Parameter("b", 0.25)
u = gn.Parameter("u", [1.0, -2.0, 0.5])
W, c = gn.Parameter("W", np.arange(6.0).reshape(3, 2) - 2), gn.Parameter("c", [0.1, 0.2])
ROW = {"x": 0.3, "y": -0.7, "a": [0.2, 0.4, -0.9]}

SUMS = {
    "w*x + b": lambda: w * x + b,
    "b + x*w + v*y": lambda: b + x * w + v * y,
    "threshold": lambda: w * x - b,
    "unweighted term": lambda: w * x + y + b,
    "builtin sum": lambda: sum(u[i] * a[i] for i in range(3)) + b,
    "weighted_sum": lambda: gn.weighted_sum([x, y], [w, v], b),
    "weighted_sum of arrays": lambda: gn.weighted_sum(a, W, c),
    "a @ W + c": lambda: a @ W + c,
    "W.T @ a": lambda: W.T @ a,
    "masked": lambda: a @ gn.where(np.eye(3, 2, dtype=bool), W, 0) + c,
    "np.sum": lambda: np.sum(u * a) + b,
    "np.dot": lambda: np.dot(u, a) + b,
}


@pytest.mark.parametrize(
    "activation", [gn.logistic, gn.tanh, lambda s: gn.Node(lambda t: t / (1 + abs(t)), s), None]
)
@pytest.mark.parametrize("written", SUMS)
def test_the_parts_found_add_up_to_the_sum(written, activation):
    s = SUMS[written]()
    o = activation(s) if activation else s
    [neuron] = find_neurons(gn.Graph(gn.error(o, 1)))
    assert neuron.output is o and neuron.sum is s and neuron.is_linear == (activation is None)
    total = 0 if neuron.bias is None else neuron.bias_sign * neuron.bias(ROW)
    for term in neuron.terms:
        source, weight = term.source(ROW), 1 if term.weight is None else term.weight(ROW)
        assert term.source.per_row
        axis = term.source_axis
        total = total + (source * weight if axis is None else np.tensordot(source, weight, (0, axis)))
    np.testing.assert_allclose(total, s(ROW), rtol=1e-14)


@pytest.mark.parametrize("node", [np.sin(w * x), w * gn.exp(-v * x), x * y + x, gn.logistic(x), 2 * x + 1])
def test_plain_arithmetic_is_no_neuron(node):
    assert find_neurons(gn.Graph(node)) == []


def test_a_sum_used_twice_is_a_linear_neuron():
    s = w * x + b
    [neuron] = find_neurons(gn.Graph(gn.logistic(s) * s))
    assert neuron.output is s


def test_a_function_that_mixes_a_layer_is_no_activation():
    s = a @ W + c
    [neuron] = find_neurons(gn.Graph(gn.Node(lambda t: t / t.sum(), s)))
    assert neuron.output is s


def test_parameter_of_looks_through_masks_and_indices():
    assert parameter_of(gn.where(np.eye(3, 2, dtype=bool), W, 0).T[0]) is W
    assert parameter_of(2 * w) is None
