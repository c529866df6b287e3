"""The models that are timed. Each is written once, over a namespace `m` of functions that every engine supplies.

A model returns each row's error. Rows come first in the peers' arrays and are absent from graphnn's, so models
count axes from the right.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

ARRAY_PEERS = ("JAX", "PyTorch", "torch.compile")
SCALAR_PEERS = ("JAX", "CasADi", "CasADi gcc", "Dr.Jit")


@dataclass
class Workload:
    name: str
    model: Callable
    """model(m, parameters, *data), where `parameters` is a list of scalars and arrays."""
    parameters: list
    data: list
    peers: tuple
    target: float | None = None
    """The factor by which graphnn aims to beat the fastest peer."""
    scalar_twin: "Workload | None" = None
    """The same model over scalars, for peers that have no matrix product."""
    wiring: tuple | None = None
    """For a wired network, each neuron's sources, and the output neurons."""
    bare_products: Callable | None = None
    """The workload's matrix products in NumPy, as a bound on what any engine can do."""

    @property
    def vector(self):
        return np.concatenate([np.ravel(value) for value in self.parameters])

    def split(self, vector):
        """A flat vector as the list of parameters."""
        parts, start = [], 0
        for value in self.parameters:
            parts.append(vector[start : (start := start + np.size(value))].reshape(np.shape(value)))
        return parts


def layered(sizes, rows, activation="logistic", softmax=False, skip=False, data=None, **options):
    rng = np.random.default_rng(0)
    parameters = [
        p for i, j in pairwise(sizes) for p in (rng.normal(size=(i, j)) / i**0.5, rng.normal(size=j) / 4)
    ]
    if skip:
        parameters.append(rng.normal(size=(sizes[-3], sizes[-1])) / sizes[-3] ** 0.5)
    a, z = data or (rng.normal(size=(rows, sizes[0])), np.eye(sizes[-1])[rng.integers(sizes[-1], size=rows)])

    def model(m, p, a, z):
        outputs = [a]
        for layer in range(len(sizes) - 1):
            s = outputs[-1] @ p[2 * layer] + p[2 * layer + 1]
            if skip and layer == len(sizes) - 2:
                s = s + outputs[-2] @ p[-1]
            if softmax and layer == len(sizes) - 2:
                return m.cross_entropy(s, z)
            outputs.append(getattr(m, activation)(s))
        return m.sum((outputs[-1] - z) ** 2) / 2

    def scalar_model(m, p, *columns):
        o, start = columns[: sizes[0]], 0
        for i, j in pairwise(sizes):
            W, b, start = p[start : start + i * j], p[start + i * j :], start + i * j + j
            o = [getattr(m, activation)(m.weighted_sum(o, W[k::j], b[k])) for k in range(j)]
        return (
            sum((estimate - target) ** 2 for estimate, target in zip(o, columns[sizes[0] :], strict=True)) / 2
        )

    details = [activation] * (activation != "logistic") + ["softmax"] * softmax + ["skip link"] * skip
    name = ", ".join(["-".join(map(str, sizes)), *details, f"{rows:,} rows"])
    workload = Workload(name, model, parameters, [a, z], **{"peers": ARRAY_PEERS, **options})
    if "Dr.Jit" in workload.peers:
        workload.scalar_twin = Workload(
            name, scalar_model, list(workload.vector), [*a.T.copy(), *z.T.copy()], ()
        )
    return workload


def wired(neurons, rows, links=4, inputs=8, activation="logistic", seed=0, **options):
    """Each neuron reads earlier ones at random. Those that none reads are the outputs."""
    rng = np.random.default_rng(seed)
    sources = [rng.choice(inputs + n, links, replace=False).tolist() for n in range(neurons)]
    outputs = sorted(set(range(inputs, inputs + neurons)).difference(*sources))

    def model(m, p, *columns):
        *o, z = columns
        for n, earlier in enumerate(sources):
            *weights, bias = p[n * (links + 1) : (n + 1) * (links + 1)]
            o.append(getattr(m, activation)(m.weighted_sum([o[i] for i in earlier], weights, bias)))
        return sum((o[n] - z) ** 2 for n in outputs) / 2

    name = f"{neurons} {activation} neurons wired at random, {rows:,} row{'s' * (rows > 1)}"
    parameters, data = rng.normal(size=neurons * (links + 1)), rng.random((inputs + 1, rows))
    return Workload(
        name,
        model,
        parameters.tolist(),
        list(data),
        wiring=(sources, outputs),
        **{"peers": SCALAR_PEERS, **options},
    )


def peaks(rows, **options):
    def curve(m, p, x):
        first, second = (p[k] * m.exp(-(((x - p[k + 1]) / p[k + 2]) ** 2)) for k in (2, 5))
        return p[0] * m.exp(-p[1] * x) + first + second

    x, start = np.linspace(0, 250, rows), [97.0, 0.009, 100.0, 65.0, 20.0, 70.0, 178.0, 16.5]
    y = curve(np, [99, 0.0105, 100.5, 67.5, 23, 72, 179, 18.4], x) + np.random.default_rng(0).normal(
        size=rows
    )
    name = f"decay and two peaks, {rows:,} rows"
    return Workload(name, lambda m, p, x, y: (curve(m, p, x) - y) ** 2 / 2, start, [x, y], **options)


def predator_prey(steps, **options):
    def model(m, p, prey, predators):
        for _ in range(steps):
            meetings = prey * predators
            prey, predators = (
                prey + 0.01 * (p[0] * prey - p[1] * meetings),
                predators + 0.01 * (p[2] * meetings - p[3] * predators),
            )
        return (prey - 1) ** 2 + (predators - 2) ** 2

    name = f"predator and prey, {steps} Euler steps, 1 row"
    return Workload(name, model, [1.1, 0.4, 0.1, 0.4], [np.array([10.0]), np.array([5.0])], **options)


def mixture(components, dimensions, rows):
    rng = np.random.default_rng(1)

    def model(m, p, x):
        logits, means, log_widths = p
        distances = m.sum(((x[..., None, :] - means) * m.exp(-log_widths)) ** 2)
        return m.logsumexp(logits) - m.logsumexp(logits - m.sum(log_widths) - distances / 2)

    parameters = [rng.normal(size=components), *rng.normal(size=(2, components, dimensions)) / 3]
    name = f"mixture of {components} Gaussians in {dimensions} dimensions, {rows:,} rows"
    return Workload(name, model, parameters, [rng.normal(size=(rows, dimensions))], ARRAY_PEERS)


def recurrent(inputs, width, steps, rows):
    rng = np.random.default_rng(2)

    def model(m, p, x, z):
        U, W, b, v = p
        h = m.tanh(x[..., 0, :] @ U + b)
        for t in range(1, steps):
            h = m.tanh(x[..., t, :] @ U + h @ W + b)
        return (h @ v - z) ** 2 / 2

    parameters = [
        rng.normal(size=shape) / width**0.5 for shape in ((inputs, width), (width, width), width, width)
    ]
    data = [rng.normal(size=(rows, steps, inputs)), rng.normal(size=rows)]
    return Workload(
        f"recurrent cell of {width}, {steps} steps, {rows:,} rows", model, parameters, data, ARRAY_PEERS
    )


def regression(features, rows):
    rng = np.random.default_rng(3)

    def model(m, p, x, z):
        s = x @ p[0] + p[1]
        return m.softplus(s) - z * s

    data = [rng.normal(size=(rows, features)), rng.integers(2, size=rows).astype(float)]
    name = f"logistic regression on {features} features, {rows:,} rows"
    return Workload(name, model, [rng.normal(size=features) / 5, 0.1], data, ARRAY_PEERS)


def oscillation(rows):
    def model(m, p, t, y):
        return m.log(1 + (p[0] * m.exp(-p[1] * t) * m.sin(p[2] * t + p[3]) + p[4] - y) ** 2)

    t = np.linspace(0, 20, rows)
    data = [t, np.exp(-t / 9) * np.sin(3 * t) + np.random.default_rng(4).normal(size=rows) / 9]
    name = f"damped oscillation, robust loss, {rows:,} rows"
    return Workload(name, model, [1.1, 0.1, 2.9, 0.1, 0.0], data, (*ARRAY_PEERS, "Dr.Jit"))


def _products(sizes, rows):
    (a, hidden, out), (U, V) = (
        (np.ones((rows, n)) for n in sizes),
        (np.ones(shape) for shape in pairwise(sizes)),
    )
    return lambda: (a @ U, hidden @ V, out @ V.T, hidden.T @ out, a.T @ hidden)


def with_targets():
    return [
        layered([2, 2, 1], 4, peers=(*SCALAR_PEERS, "PyTorch"), target=1),
        layered([2, 16, 16, 1], 128, peers=(*SCALAR_PEERS, "PyTorch", "torch.compile"), target=3),
        peaks(2**20, peers=(*ARRAY_PEERS, "Dr.Jit"), target=2),
        wired(200, 4096, target=3),
        wired(200, 1, peers=SCALAR_PEERS[:3], target=1),
        predator_prey(500, peers=SCALAR_PEERS[1:3], target=1),
        layered([64, 32, 10], 1792, target=2),
        layered([784, 256, 10], 512, target=1, bare_products=_products([784, 256, 10], 512)),
    ]


def others():
    return [
        layered([13, 47, 3], 5003, "tanh"),
        layered([30, 100, 50, 7], 3001, "relu", softmax=True),
        layered([5, 9, 9, 9, 2], 20011, "softplus"),
        wired(70, 9999, links=6, activation="tanh", seed=5, peers=("JAX", "Dr.Jit")),
        mixture(6, 3, 50021),
        recurrent(3, 24, 15, 1501),
        regression(37, 100003),
        oscillation(300007),
    ]
