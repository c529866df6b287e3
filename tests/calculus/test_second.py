"""Second derivatives of networks: exact, and with the cost that their structure allows."""

import numpy as np
import pytest

import graphnn as gn


def network(kind, inputs=5):
    rng = np.random.default_rng(0)
    a, z = gn.Input("a", inputs), gn.Input("z", 3)
    shapes = {"U": (inputs, 4), "b": 4, "V": (4, 4), "W": (4, 3), "S": (4, 3)}
    U, b, V, W, S = (gn.Parameter(name, rng.normal(size=shape)) for name, shape in shapes.items())
    first = gn.logistic(a @ U + b)
    hidden = np.tanh(first @ V)
    s = hidden @ W
    e = {
        "plain": lambda: gn.total(gn.error(gn.logistic(s), z)),
        "skip link": lambda: gn.total(gn.error(gn.logistic(s + first @ S), z)),
        "softmax": lambda: gn.average(gn.cross_entropy(s, z)),
        "regularised": lambda: gn.total(gn.error(s, z) + np.sum(first**2)) + np.sum(U**4) / 10,
        "root mean square": lambda: np.sqrt(gn.average(gn.error(s, z))),
        "ratio of totals": lambda: gn.total(gn.error(s, z)) / gn.total(np.sum(hidden**2)) + np.sum(U**2),
        "shared weights": lambda: gn.total(gn.error(np.tanh(hidden @ V) @ W, z)),
        "weights inside and outside": lambda: np.sqrt(gn.total(gn.error(s, z)) + np.sum(W**2)),
    }[kind]()
    return e, gn.Graph(e).parameters, {"a": rng.normal(size=(7, inputs)), "z": rng.dirichlet(np.ones(3), 7)}


STRUCTURED = ["plain", "skip link", "softmax", "regularised", "root mean square", "ratio of totals"]


@pytest.mark.parametrize("kind", [*STRUCTURED, "shared weights", "weights inside and outside"])
def test_second_matches_differences_of_the_gradient(kind, backend):
    e, parameters, feed = network(kind)
    for w, second in zip(parameters, gn.compile(gn.second(e, parameters), backend)(feed), strict=True):
        gradient = gn.compile(gn.grad(e, w), "numpy")
        for index in list(np.ndindex(w.shape))[::3]:
            step = np.zeros(w.shape)
            step[index] = 1e-3
            far, near, near_below, far_below = (
                gradient(feed | {w: w.value + k * step})[index] for k in (2, 1, -1, -2)
            )
            assert second[index] == pytest.approx(
                (8 * (near - near_below) - far + far_below) / 12e-3, rel=1e-7, abs=1e-10
            )


@pytest.mark.parametrize("kind", STRUCTURED)
def test_a_layer_costs_a_tangent_for_each_neuron_and_not_for_each_weight(kind):
    e, parameters, _ = network(kind, inputs=100)
    assert max(node.size for node in gn.Graph(*gn.second(e, parameters))) == 100 * 4


def test_per_row_second_derivatives_add_up_to_the_total():
    e, parameters, feed = network("skip link")
    per_row = gn.compile(gn.second(e.predecessors[0], parameters))(feed)
    for rows, total in zip(per_row, gn.compile(gn.second(e, parameters))(feed), strict=True):
        np.testing.assert_allclose(rows.sum(axis=0), total, rtol=1e-12)


def test_the_approximation_is_becker_and_lecuns():
    rng = np.random.default_rng(1)
    a, z = rng.normal(size=3), rng.random(2)
    weights = [
        gn.Parameter(f"W{n}", rng.normal(size=shape)) for n, shape in enumerate([(3, 4), (4, 4), (4, 2)])
    ]
    outputs, node = [a], gn.constant(a)
    for W in weights:
        outputs.append(1 / (1 + np.exp(-outputs[-1] @ W.value)))
        node = gn.logistic(node @ W)
    e = gn.error(node, z)

    A, A2 = outputs[-1] - z, np.ones(2)
    for W, before, o in reversed(list(zip(weights, outputs, outputs[1:], strict=False))):
        B = o * (1 - o)
        at_sum = B**2 * A2 + B * (1 - 2 * o) * A
        np.testing.assert_allclose(
            gn.second(e, W, cross_terms=False)(), np.outer(before**2, at_sum), rtol=1e-12
        )
        A, A2 = W.value @ (A * B), W.value**2 @ at_sum
    assert not np.allclose(gn.second(e, weights[0])(), gn.second(e, weights[0], cross_terms=False)())


def test_a_matrix_that_cannot_fit_is_refused_with_its_size():
    w = gn.Parameter("w", np.zeros(10**6))
    with pytest.raises(ValueError, match=r"7,450\.6 GiB.*second.*hvp"):
        gn.hessian(np.sum(w**4), w)
    with pytest.raises(ValueError, match="cross_terms=False"):
        gn.second(np.sum(np.sin(w * w[::-1])), w)
