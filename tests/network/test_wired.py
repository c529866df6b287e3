import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import expit, log_softmax, softmax

import graphnn as gn

LINKS = {("a", "h"): 0.5, ("h", "y"): -1.0, ("a", "y"): 0.2}


def test_a_skip_link_by_hand(backend):
    net = gn.Network.from_links(LINKS, bias={"y": 0.1})
    h = expit(0.5 * 2)
    y = expit(-h + 0.2 * 2 + 0.1)
    delta = (y - 1) * y * (1 - y)
    found = gn.compile([net.output[0], *gn.grad(net, net.weights.values())], backend)(a=[2], z=[1])
    np.testing.assert_allclose(found, [y, -delta * h * (1 - h) * 2, delta * h, delta * 2], rtol=1e-14)


def test_names():
    net = gn.Network.from_links(LINKS | {("h", "z"): 1, (3, "e"): 1})
    assert [node.name for node in net.weights.values()] == ["w_a_h", "w_h_y", "w_a_y", "w_h_z", "w_3_e"]
    names = {neuron: node.name for neuron, node in net.outputs.items()}
    assert names == {"a": "o_a", "h": "h", "y": "y", "z": "o_z", 3: "o_3", "e": "o_e"}
    assert (net.sums["h"].name, net.biases["h"].name, net.functions) == ("s_h", "b_h", ())
    assert repr(net) == "<Network: 6 neurons (2 in, 3 out), 5 links>"


def test_inputs_and_outputs_are_in_order_of_first_mention():
    net = gn.Network.from_links({("h", "y2"): 1, ("x2", "h"): 10, ("x1", "y1"): 100}, None, bias=False)
    assert (net.input_neurons, net.output_neurons) == (("x2", "x1"), ("y2", "y1"))
    assert net([1, 2]).tolist() == [10, 200] and not net.biases


def test_a_dataframes_columns_are_picked_by_name():
    net = gn.Network.from_links({("p", "y"): 1, ("q", "y"): 10}, None)
    frame = pd.DataFrame({"y": [21, 0], "q": [2, 4], "note": "text", "p": [1, 3]})
    assert net(frame).tolist() == [[21], [43]]
    assert net.error(net.data(frame, frame)).tolist() == [0, 43**2 / 2]


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, scipy.sparse.csc_array])
@pytest.mark.parametrize("seed", range(3))
def test_a_matrix_against_its_fixed_point(seed, form):
    random = np.random.default_rng(seed)
    matrix = np.triu(random.normal(size=(12, 12)) * (random.random((12, 12)) < 0.3), 1)
    order = random.permutation(12)
    matrix = matrix[order][:, order]
    receives, sends = matrix.any(0), matrix.any(1)
    a = random.normal(size=(4, (sends & ~receives).sum()))
    outputs = np.zeros((4, 12))
    outputs[:, sends & ~receives] = a
    for _ in range(12):
        outputs = np.where(receives, np.tanh(outputs @ matrix), outputs)
    net = gn.Network.from_matrix(form(matrix), np.tanh)
    assert list(net.weights) == list(zip(*matrix.nonzero(), strict=True))
    np.testing.assert_allclose(net(a), outputs[:, receives & ~sends], rtol=1e-12)


def test_a_matrix_with_names():
    net = gn.Network.from_matrix([[0, 0.5, 0.2], [0, 0, -1], [0, 0, 0]], names="ahy")
    assert {link: w.value for link, w in net.weights.items()} == LINKS


def test_softmax_spans_the_final_neurons():
    links = {("x", "p"): 1.0, ("x", "q"): -2.0}
    net = gn.Network.from_links(links, output=gn.softmax, error=gn.cross_entropy)
    np.testing.assert_allclose(net(0.5), softmax([0.5, -1]), rtol=1e-14)
    assert net.outputs["q"]([0.5]) == net(0.5)[1]
    assert net.error(net.data(0.5, 1)) == pytest.approx(-log_softmax([0.5, -1])[1], rel=1e-14)


def test_a_link_of_weight_zero_trains():
    net = gn.Network.from_links({("p", "y"): 0.0, ("q", "y"): 0.0}, output=None)
    net.fit([[0, 0], [1, 0], [0, 1]], [1, 3, -2])
    np.testing.assert_allclose([p.value for p in net.parameters], [2, -3, 1], atol=1e-7)


def test_a_long_chain_given_backwards():
    net = gn.Network.from_links({(i, i + 1): 1.0 for i in reversed(range(3000))}, None, bias={1: 2})
    assert net(5) == 7


@pytest.mark.parametrize(
    "links, options, message",
    [
        (LINKS | {("y", "h"): 1}, {}, "cycle: '[hy]' → '[hy]' → '[hy]'"),
        ({("h", "h"): 1}, {}, "cycle: 'h' → 'h'"),
        ({(i, (i + 1) % 5000): 1 for i in range(5000)}, {}, r"cycle: .{0,60} → … → .{0,60} Remove"),
        ({}, {}, "at least one link"),
        ([("a", "h")], {}, "dict of weights"),
        ({"ah": 1}, {}, "pair of neurons"),
        ({("a", "h"): [1, 2]}, {}, "w_a_h.*one finite number"),
        ({("a", "h"): np.nan}, {}, "one finite number"),
        ({("a", "h"): "1"}, {}, "text"),
        (LINKS, {"bias": {"a": 1}}, "no link arrives"),
        (LINKS, {"bias": 0.5}, "dict of values"),
    ],
)
def test_bad_links(links, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gn.Network.from_links(links, **options)


def test_bad_matrices():
    with pytest.raises(ValueError, match="square"):
        gn.Network.from_matrix(np.ones((2, 3)))
    with pytest.raises(ValueError, match="cycle"):
        gn.Network.from_matrix([[0, 1], [1, 0]])
    with pytest.raises(ValueError, match="different name"):
        gn.Network.from_matrix([[0, 1], [0, 0]], names="aa")


def test_one_row_of_a_dataframe_is_read_by_name_as_the_whole_is():
    net = gn.Network.from_links({("p", "y"): 1, ("q", "y"): 10}, activation=None)
    frame = pd.DataFrame({"q": [1.0, 2.0], "p": [3.0, 4.0]})
    assert net(frame).tolist() == [[13], [24]] and net(frame.iloc[1]).tolist() == [24]
    assert net(pd.Series([1.0, 2.0])).tolist() == [21]
