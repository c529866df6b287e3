"""Files in format version 1, which every release must open. They are never written again."""

from pathlib import Path

import numpy as np
from scipy.special import softmax

import graphnn as gn
from tests.storage.samples import cube

FOLDER = Path(__file__).with_name("version-1")


def test_operations_keep_their_names_settings_and_meaning():
    """The first half of the outputs use the operations, and the second half are the values that they had."""
    outputs = gn.load(FOLDER / "operations.graphnn").outputs
    nodes, recorded = outputs[: len(outputs) // 2], outputs[len(outputs) // 2 :]
    assert len(nodes) > 100
    values = gn.compile(nodes, "numpy")(x=[1, 2], t=[3, 4])
    for node, value, constant in zip(nodes, values, recorded, strict=True):
        np.testing.assert_allclose(value, constant.value, rtol=1e-11, atol=1e-14, err_msg=repr(node))


def test_a_layered_network_with_a_mask_a_function_and_a_users_operation():
    net = gn.load(FOLDER / "layered.graphnn", operations=[cube])
    a = np.array([0.3, 0.9])
    hidden = (a @ [[0.5, 0], [-0.25, 1]] + [0.125, -0.5]) ** 3 + 1
    expected = softmax(hidden @ [[1, -1], [0.1, 2]] + [0, 0.3])
    np.testing.assert_allclose(net(a), expected, rtol=1e-14)
    np.testing.assert_allclose(gn.grad(net, net.biases[2])(a=a, z=[0, 1]), expected - [0, 1], rtol=1e-14)
    assert net.weights[1].trainable.tolist() == [[True, False], [True, True]]


def test_a_wired_network():
    net = gn.load(FOLDER / "wired.graphnn")
    weights = {link: weight.value for link, weight in net.weights.items()}
    assert weights == {("a", ("h", 1)): 0.5, (("h", 1), "重み"): -1.0, ("a", "重み"): 0.2}
    np.testing.assert_allclose(net(2), [np.tanh(-np.tanh(1) + 0.4 + 0.1)], rtol=1e-14)
