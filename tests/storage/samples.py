"""Graphs that every way of copying must carry, and a comparison of two graphs node by node."""

import numpy as np

import graphnn as gn

cube = gn.Elementwise("cube", lambda x: x**3, lambda x, result: (3 * x**2,))

FEED = {"x": [[0.3, -1.2, 0.8], [1.1, 0.4, -0.6]], "k": [2, 0]}


def mixed_error():
    """A per-row error with composites, a label, a mask, a shared weight and nested functions."""
    x, k = gn.Input("x", 3), gn.Input("k", dtype=int)
    mask = np.array([[1, 0, 1], [1, 1, 0], [0, 1, 1]])
    w = gn.Parameter("w", np.arange(9).reshape(3, 3) / 10 - 0.35, trainable=mask)
    c = gn.Parameter("c", 0.7)
    s = gn.weighted_sum(x, gn.where(mask, w, 0), c).named("s")

    def bump(t):
        return gn.Node(lambda u: np.exp(-u * u), t) * c

    o = gn.Node(bump, s, name="o")
    return (gn.error(o[::-1], x, power=4) + o[k] * np.max(s) + np.concatenate([o, s]).sum()).named("e")


def chain(length):
    x = gn.Input("x")
    sums = [x]
    for _ in range(length - 1):
        sums.append(sums[-1] + x)
    return sums


def assert_same_graph(original, copy):
    """Equal operations, links, names, shapes, order and bits, and not one node in common."""
    assert len(original) == len(copy)
    image = dict(zip(original.nodes, copy.nodes, strict=True))
    assert [image[output] for output in original.outputs] == copy.outputs
    for node, twin in image.items():
        assert twin not in original
        assert (type(twin), twin.op.name, twin.name) == (type(node), node.op.name, node.name)
        assert (twin.shape, twin.per_row, twin.dtype) == (node.shape, node.per_row, node.dtype)
        assert twin.predecessors == [image[operand] for operand in node.predecessors]
        np.testing.assert_equal(dict(twin.settings), dict(node.settings))
        if hasattr(node, "value"):
            assert type(twin.value) is type(node.value)
            assert twin.value.tobytes() == node.value.tobytes()


def every_kind_of_operation():
    """A scalar of an input `m`, whose graph and derivatives use each primitive that takes settings."""
    m, k = gn.Input("m", (3, 3)), gn.Input("k", dtype=int)
    v = gn.Parameter("v", [0.5, -1.5, 2.0])
    definite = m @ m.T + np.eye(3)
    parts = [
        gn.softmax(m, axis=0) * v,
        gn.cross_entropy(m[1], k),
        gn.logsumexp(m, axis=1, keepdims=True),
        m[[0, 0, 2], 1:] ** 2,
        gn.assign(v, [k, 1], m[0, :2]) ** 2,
        np.cumsum(m, axis=0) * np.cumprod(v),
        np.concatenate([m, v[None]]).std(axis=0, ddof=1),
        np.pad(v, (1, 2), "reflect") * np.tile(v, 2) * np.repeat(m[0], 2),
        np.tril(m) * np.diag(v) + np.roll(m, 1, 0) ** 2,
        np.diff(np.sort(m[2])) ** 2 + np.prod(m[0]),
        np.interp(m[0, 0], [-9, 0, 9], v),
        np.einsum("ii,j->j", m, v) + np.convolve(v, m[1], "same") + np.polyval(v, m[2]),
        np.linalg.solve(definite, v) + np.linalg.det(m) + np.linalg.cholesky(definite),
        np.linalg.slogdet(m).logabsdet * np.linalg.slogdet(m).sign + np.linalg.norm(v, np.inf),
        gn.cases((v < 0, -v), otherwise=gn.stop_gradient(v) * v),
        gn.Node(lambda t: np.tanh(t) * v, m),
    ]
    return sum(np.sum(part) for part in parts).named("y")


MATRICES = {"m": np.sin(np.arange(18.0) ** 2).reshape(2, 3, 3), "k": [2, 0]}
