"""Random DAGs against mpmath, and backend against backend."""

import mpmath
import numpy as np
import pytest

import graphnn as gn
from tests.random_graphs import RandomProgram

PROGRAMS = [(seed, False) for seed in range(24)] + [(seed, True) for seed in range(16)]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(("seed", "arrays"), PROGRAMS)
def test_grad_and_second_match_mpmath_at_leaves_and_interior_nodes(seed, arrays):
    program = RandomProgram(seed, arrays=arrays)
    nodes, feed = [*program.inputs, *program.parameters, *program.interior[::4]], program.feed()
    firsts = gn.compile(gn.grad(program.y, nodes), "numpy")(feed)
    seconds = gn.compile(gn.second(program.y, nodes), "numpy")(feed)
    for node, first, second in zip(nodes, firsts, seconds, strict=True):
        expected = program.reference(feed, node)
        assert_close(first, expected[0])
        assert_close(second, expected[1])
        assert_close(gn.second(program.y, node)(feed), expected[1])


@pytest.mark.parametrize(("seed", "arrays"), PROGRAMS[::3])
@pytest.mark.parametrize(
    ("on_nodes", "on_numbers"),
    [
        (gn.average, lambda ys: sum(ys) / len(ys)),
        (
            lambda y: np.sin(gn.total(y)) * gn.total(y * y),
            lambda ys: mpmath.sin(sum(ys)) * sum(y * y for y in ys),
        ),
    ],
    ids=["linear", "nonlinear"],
)
def test_derivatives_of_totals_match_mpmath(seed, arrays, on_nodes, on_numbers):
    program = RandomProgram(seed, steps=8, arrays=arrays)
    e, feed = on_nodes(program.y), program.feed(rows=3)
    for node in program.parameters:
        first, second = program.reference(feed, node, on_numbers)
        assert_close(gn.grad(e, node)(feed), first)
        assert_close(gn.second(e, node)(feed), second)


@pytest.mark.parametrize(("seed", "arrays"), PROGRAMS[::2])
def test_all_modes_agree(seed, arrays):
    program = RandomProgram(seed, arrays=arrays)
    y, feed, nodes = program.y, program.feed(), [*program.parameters, *program.interior[1::5]]
    rng = np.random.default_rng(seed)
    vectors = {node: rng.normal(size=node.shape) for node in nodes}

    def flat(values):
        return np.concatenate([np.ravel(value) for value in values])

    gradient, vector = flat(gn.compile(gn.grad(y, nodes))(feed)), flat(vectors.values())
    hessian = gn.hessian(y, nodes)(feed)
    assert_close(gn.jvp(y, vectors)(feed), gradient @ vector)
    assert_close(gn.jacobian(y, nodes)(feed)[0], gradient)
    assert_close(hessian, hessian.T)
    assert_close(np.diag(hessian), flat(gn.compile(gn.second(y, nodes))(feed)))
    assert_close(flat(gn.compile(gn.hvp(y, vectors))(feed).values()), hessian @ vector)


@pytest.mark.parametrize(("seed", "arrays"), PROGRAMS[::2])
@pytest.mark.parametrize("backend", ["native", "compiled"])
def test_machine_code_agrees_with_numpy(seed, arrays, backend):
    program = RandomProgram(seed, steps=8, arrays=arrays)
    y, e, weights = program.y, gn.total(program.y), program.parameters
    outputs = [y, e, *gn.grad(e, weights + program.inputs), *gn.second(e, weights), gn.grad(y, weights[0])]
    reference, machine = gn.compile(outputs, "numpy"), gn.compile(outputs, backend)
    for rows in [(None, 1, 3, 0), (None, 77, 2500)][seed % 4 // 2]:
        feed = program.feed(rows)
        for actual, expected in zip(machine(feed), reference(feed), strict=True):
            assert actual.shape == expected.shape
            assert_close(actual, expected)
