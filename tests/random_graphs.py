"""Seeded random programs that run both on nodes and on mpmath numbers, which serve as the reference."""

import mpmath
import numpy as np

import graphnn as gn


class OnNodes:
    logistic, softplus, tanh, exp, log = gn.logistic, gn.softplus, np.tanh, np.exp, np.log
    sin, sqrt, where = np.sin, np.sqrt, gn.where


class OnNumbers:
    """For mpmath numbers, and NumPy object arrays of them."""

    logistic = np.frompyfunc(lambda x: 1 / (1 + mpmath.exp(-x)), 1, 1)
    softplus = np.frompyfunc(lambda x: mpmath.log(1 + mpmath.exp(x)), 1, 1)
    tanh, exp, log, sin, sqrt = (
        np.frompyfunc(f, 1, 1) for f in (mpmath.tanh, mpmath.exp, mpmath.log, mpmath.sin, mpmath.sqrt)
    )
    where = np.frompyfunc(lambda condition, x, y: x if condition else y, 3, 1)


ELEMENTWISE = [
    lambda m, a, b: a + b,
    lambda m, a, b: a - b,
    lambda m, a, b: m.tanh(a * b),
    lambda m, a, b: a * b / 2,
    lambda m, a, b: a / (1 + b * b),
    lambda m, a, b: m.logistic(a) * b,
    lambda m, a, b: m.softplus(a - b),
    lambda m, a, b: m.exp(-(a**2)) + b,
    lambda m, a, b: m.log(2 + m.sin(a)) * b,
    lambda m, a, b: m.sqrt(1 + a * a + b**2),
    lambda m, a, b: m.where(a > b + 0.1234, a * b, m.tanh(b)),
    lambda m, a, b: 1 - m.logistic(a + b),
]

# Each takes two vectors of 3, a 3 × 3 matrix and a scalar, and gives one of these shapes.
ON_ARRAYS = [
    lambda m, u, v, M, s: m.tanh(u @ M + v),
    lambda m, u, v, M, s: m.logistic(M @ u) * s,
    lambda m, u, v, M, s: m.sin(M @ M.T) / 2,
    lambda m, u, v, M, s: u[:, None] * v + M,
    lambda m, u, v, M, s: m.tanh(u @ v),
    lambda m, u, v, M, s: (M * u).sum(axis=1) / 3,
    lambda m, u, v, M, s: M.sum(axis=0) * v[::-1] / 3,
    lambda m, u, v, M, s: u[[2, 2, 0]] * v,
    lambda m, u, v, M, s: M[1, 2] * u[0] + s,
    lambda m, u, v, M, s: M.T.reshape(9)[1:7:2] + M[[0, 1, 1], [2, 0, 0]],
    lambda m, u, v, M, s: np.concatenate([u[1:], v[:1]]) * s,
    lambda m, u, v, M, s: np.stack([u, v, M[:, 1]], axis=1),
    lambda m, u, v, M, s: m.softplus(M).max(axis=1),
]


class RandomProgram:
    """Every step reads earlier values at random, so there are fan-outs, skip links and shared weights."""

    def __init__(self, seed, steps=12, arrays=False):
        self.seed, self.steps, self.arrays = seed, steps, arrays
        self.input_shapes = [(3,), ()] if arrays else [(), ()]
        self.parameter_shapes = [(3, 3), (3,), ()] if arrays else [(), (), ()]
        rng = np.random.default_rng(seed)
        self.inputs = [gn.Input(f"x{i}", shape) for i, shape in enumerate(self.input_shapes)]
        self.parameters = [
            gn.Parameter(f"w{i}", rng.normal(size=shape)) for i, shape in enumerate(self.parameter_shapes)
        ]
        self.interior = []
        self.y = self.run(OnNodes, self.inputs + self.parameters, self._remember)

    def _remember(self, step, node):
        self.interior.append(node)
        return node

    def run(self, m, leaves, visit=lambda step, value: value):
        rng = np.random.default_rng(self.seed)
        values = list(leaves)

        def pick(shape=None):
            fitting = [value for value in values if shape is None or getattr(value, "shape", ()) == shape]
            return fitting[int(len(fitting) * rng.random() ** 0.7)]

        for step in range(self.steps):
            if self.arrays and rng.random() < 0.65:
                made = rng.choice(ON_ARRAYS)(m, pick((3,)), pick((3,)), pick((3, 3)), pick(()))
            else:
                made = rng.choice(ELEMENTWISE)(m, pick(), pick())
            values.append(visit(step, made))
        linear = sum(np.sum(value) for value in values) / 10
        return np.sum(values[-1] ** 2) + m.sin(np.sum(values[-2]) + np.sum(values[-3])) + linear

    def feed(self, rows=None):
        rng = np.random.default_rng(self.seed + 1)
        lead = () if rows is None else (rows,)
        return {node: rng.normal(size=lead + node.shape) for node in self.inputs}

    def reference(self, feed, node, combine=sum):
        """First and second derivatives at each element of a node, by 50-digit differences, rows combined."""
        many = feed[self.inputs[1]].ndim == 1
        rows = list(zip(*feed.values(), strict=True)) if many else [tuple(feed.values())]
        exact = np.frompyfunc(mpmath.mpf, 1, 1)
        leaves = self.inputs + self.parameters

        def y(shift):
            def moved(at, value):
                return value + shift if at is node else value

            results = []
            for row in rows:
                values = [exact(value) for value in (*row, *(p.value for p in self.parameters))]
                values = [moved(leaf, value) for leaf, value in zip(leaves, values, strict=True)]
                results.append(self.run(OnNumbers, values, lambda step, v: moved(self.interior[step], v)))
            return combine(results)

        first, second = np.zeros(node.shape), np.zeros(node.shape)
        with mpmath.workdps(50):
            h, middle = mpmath.mpf(10) ** -15, y(0)
            for index in np.ndindex(node.shape):
                shift = np.zeros(node.shape, object)
                shift[index] = h
                above, below = y(shift[()]), y(-shift[()])
                first[index], second[index] = (above - below) / (2 * h), (above - 2 * middle + below) / h**2
        return first, second
