import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax, softmax

import graphnn as gn

RANDOM = np.random.default_rng(0)
A, Z = RANDOM.normal(size=(5, 4)), RANDOM.random((5, 3))
XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def network(**options):
    net = gn.Network([4, 6, 3], seed=1, **options)
    for bias in net.biases.values():
        bias.value = np.linspace(-1, 1, bias.size)
    return net


def last_sums(net, activation):
    (w1, w2), (b1, b2) = ([p.value for p in group.values()] for group in (net.weights, net.biases))
    return activation(A @ w1 + b1) @ w2 + b2


@pytest.mark.parametrize(
    "options, hidden, last",
    [
        ({}, expit, expit),
        ({"activation": np.tanh}, np.tanh, np.tanh),
        ({"activation": gn.relu, "output": None}, lambda s: s.clip(0), np.positive),
        ({"activation": None, "output": gn.softmax}, np.positive, lambda s: softmax(s, 1)),
        (
            {"activation": lambda s: s / (1 + abs(s)), "output": lambda s: s},
            lambda s: s / (1 + abs(s)),
            np.positive,
        ),
    ],
)
def test_output_and_error(options, hidden, last):
    net = network(**options)
    expected = last(last_sums(net, hidden))
    np.testing.assert_allclose(net(A), expected, rtol=1e-13)
    np.testing.assert_allclose(gn.compose(*net.functions)(A), expected, rtol=1e-13)
    np.testing.assert_allclose(net.error(a=A, z=Z), ((expected - Z) ** 2).sum(1) / 2, rtol=1e-13)


def test_the_gradient_is_a_times_b_times_c(backend):
    net = network()
    hidden, output = gn.compile(list(net.outputs.values()))(A)
    last_delta = (output - Z) * output * (1 - output)
    delta = last_delta @ net.weights[2].value.T * hidden * (1 - hidden)
    found = gn.compile(gn.grad(gn.total(net.error), net.parameters), backend)(a=A, z=Z)
    by_hand = [A.T @ delta, delta.sum(0), hidden.T @ last_delta, last_delta.sum(0)]
    for slope, expected in zip(found, by_hand, strict=True):
        np.testing.assert_allclose(slope, expected, rtol=1e-12)


def test_names_and_reprs():
    net = network(output=None)
    assert " ".join(node.name for node in gn.Graph(net.error)) == "a W1 b1 s1 o1 W2 b2 s2 z e"
    assert [function.__name__ for function in net.functions] == ["W1", "logistic", "W2"]
    assert repr(net) == "<Network 4-6-3: W1 ∘ σ ∘ W2>"
    assert net.weights[2] in net.weights.values() and net.biases[1] not in net.weights.values()
    deep = gn.Network([1] * 500)
    assert len(repr(deep)) < 100 and len(repr(deep.weights)) < 500


def test_without_biases():
    net = network(bias=False)
    assert not net.biases and [p.name for p in net.parameters] == ["W1", "W2"]


def test_the_seed_fixes_the_weights():
    first, again, other, *unseeded = (gn.Network([4, 3], seed=seed)(A) for seed in (7, 7, 8, None, None))
    assert (first == again).all() and (first != other).all() and (unseeded[0] != unseeded[1]).all()


@pytest.mark.parametrize("activation", [gn.logistic, np.tanh, gn.relu])
def test_a_wide_network_starts_neither_saturated_nor_silent(activation):
    net = gn.Network([300] * 5, activation, seed=0)
    spreads = [s.std() for s in gn.compile(list(net.sums.values()), "numpy")(RANDOM.normal(size=(20, 300)))]
    assert min(spreads) > 0.3 and max(spreads) < 3


def test_cross_entropy_is_taken_from_the_last_sums():
    net, labels = network(output=gn.softmax, error=gn.cross_entropy), [2, 0, 1, 1, 0]
    net.weights[2].value *= 1000
    expected = -log_softmax(last_sums(net, expit), 1)[range(5), labels]
    assert expected.max() > 800
    for targets in (labels, pd.Series(labels), np.reshape(labels, (5, 1)), np.eye(3)[labels]):
        np.testing.assert_allclose(net.error(net.data(A, targets)), expected, rtol=1e-12, atol=1e-15)
    assert net.error(net.data(A[0], 2)) == pytest.approx(expected[0], rel=1e-12)


def test_dask_data_stays_lazy():
    frames = pytest.importorskip("dask.dataframe")
    net, labels = network(), [2, 0, 1, 1, 0]
    frame = frames.from_pandas(pd.DataFrame(A, columns=list("pqrs")).assign(label=labels), npartitions=2)
    data = net.data(frame[list("pqrs")], frame["label"])
    np.testing.assert_equal({name: lazy.compute() for name, lazy in data.items()}, net.data(A, labels))
    with pytest.raises(ValueError, match="row 0 has 3"):
        net.data(frame[list("pqrs")], frame["label"] + 1)


def test_an_error_of_ones_own():
    net = network(error=lambda estimate, target: gn.error(estimate, target, power=1))
    np.testing.assert_allclose(net.error(a=A, z=Z), abs(net(A) - Z).sum(1), rtol=1e-13)


@pytest.mark.parametrize("method", ["newton", "levenberg", "adam"])
def test_an_absent_link_stays_absent_and_a_zero_weight_trains(method):
    mask = np.arange(24).reshape(4, 6) % 5 > 1
    net = network(masks=[mask, None])
    net.weights[1].value[0, 2] = 0
    assert len(gn.Objective(net, net.data(A, Z)).x0) == mask.sum() + 6 + 18 + 3
    net.fit(A, Z, method, max_iterations=5)
    np.testing.assert_array_equal(net.weights[1].value != 0, mask)
    before = net(A)
    net.weights[1].value[~mask] = np.nan
    np.testing.assert_allclose(net(A), before, rtol=1e-14)


def test_applying_to_a_node_shares_the_weights():
    net, x = gn.Network([1, 3, 1], seed=0), gn.Input("x")
    twice = net(net(2 * x))
    assert gn.Graph(twice).inputs == [x] and gn.Graph(twice).parameters == net.parameters
    net.weights[1].value *= 2
    assert twice(0.25) == net(net(0.5)) == (net >> net)(0.5) == ((lambda t: 2 * t) >> net >> net)(0.25)
    pair = gn.Network([2, 1], seed=0)
    assert pair([x, 1])(x=3) == pair([3, 1])


def test_ways_to_feed():
    net = network()
    frame = pd.DataFrame(A, columns=list("pqrs"))
    for result in (net(a=A), net({"a": A, "z": Z}), net({net.input: A}), net(frame), net(A.tolist())):
        np.testing.assert_allclose(result, net(A), rtol=1e-14)
    assert net(A[0]).shape == (3,) and net(A[:0]).shape == net([]).shape == (0, 3)
    assert net(A, W2=np.zeros((6, 3)), b2=np.zeros(3)).tolist() == [[0.5] * 3] * 5
    with pytest.raises(ValueError, match="transposed"):
        net(A.T)


def test_newton_learns_xor_from_a_flat_target():
    net = gn.Network([2, 4, 1], seed=0)
    assert net.fit(*XOR, method="newton", stop_at=1e-3).error <= 1e-3
    assert net(XOR[0]).round().ravel().tolist() == XOR[1]


def test_a_curve_from_flat_vectors():
    x = np.linspace(-2, 2, 30)
    net = gn.Network([1, 5, 1], np.tanh, seed=0, output=None)
    net.fit(x, np.sin(2 * x), stop_at=1e-4)
    np.testing.assert_allclose(net(x)[:, 0], np.sin(2 * x), atol=0.015)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"sizes": [4]}, "two or more"),
        ({"sizes": [4, 0]}, "positive"),
        ({"sizes": [4, 2.5]}, "whole"),
        ({"sizes": 4}, "such as"),
        ({"sizes": {("a", "b"): 1}}, "from_links"),
        ({"activation": "relu"}, "activation= takes a function"),
        ({"activation": np.sum}, "keeps the shape"),
        ({"error": None}, "error= takes a function"),
        ({"error": np.subtract}, "one number for each row"),
        ({"bias": [1, 2]}, "True or False"),
        ({"masks": np.ones((2, 3))}, "for each of the 1 layers"),
        ({"masks": [np.ones((3, 2))]}, r"shape \(2, 3\), but its mask"),
        ({"masks": {0: np.ones((2, 3))}}, "from 1 to 1"),
        ({"masks": [np.full((2, 3), 0.5)]}, "only True and False"),
        ({"sizes": [2, 1], "error": gn.cross_entropy}, "give it two outputs"),
        ({"sizes": [2, 1], "output": gn.softmax}, "always 1"),
        ({"sizes": 2, "activation": 3, "bias": 1}, "sizes of its layers"),
        ({"activation": [gn.relu, gn.logistic]}, "output= sets the last"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gn.Network(**{"sizes": [2, 3]} | arguments)


@pytest.mark.parametrize("labels", [[0, 1, 2, 3, 0], [0, 1, 2, -1, 0], [0, 1, 2, 0.5, 0]])
def test_a_bad_label_changes_nothing(labels):
    net = network()
    before = net(A)
    with pytest.raises(ValueError, match="from 0 to 2, but row 3"):
        net.fit(A, labels)
    np.testing.assert_array_equal(net(A), before)


@pytest.mark.parametrize(("outputs", "z"), [(3, [1, 2, 0]), (1, [1])])
def test_too_many_or_too_few_labels_are_not_one_shared_target(outputs, z):
    net = gn.Network([2, outputs])
    with pytest.raises(ValueError, match="2 rows of inputs, but z has shape"):
        net.fit([[1, 2], [3, 4]], z)
    assert net.data([[1, 2]], z)["z"].tolist() == z


def test_nodes_cannot_be_swapped():
    net = network()
    with pytest.raises(TypeError, match=r"\[1\]\.value"):
        net.weights[1] = np.zeros((4, 6))
    with pytest.raises(KeyError, match="0 is not among the keys, which are 1, 2"):
        net.weights[0]
