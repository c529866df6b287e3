"""Value and gradient of one large array with no rows, against JAX."""

from functools import partial

import numpy as np

import graphnn as gn
from benchmarks.timing import duration, factor, medians, table

CASES = {
    "Rosenbrock, 1,000 elements": (
        (1000,),
        lambda m, x: m.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
    ),
    "Rosenbrock, 10⁶ elements": (
        (10**6,),
        lambda m, x: m.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
    ),
    "tanh, exp and log of 10⁶ elements": ((10**6,), lambda m, x: m.sum(m.tanh(x) * m.exp(-x * x) + m.log(x))),
    "tanh(XXᵀ), 600 × 600": ((600, 600), lambda m, x: m.sum(m.tanh(x @ x.T / 600))),
    "batch normalisation, 2,000 × 100": (
        (2000, 100),
        lambda m, x: m.sum(((x - x.mean(0)) / m.sqrt(x.var(0))) ** 3),
    ),
}


def report():
    import jax

    jax.config.update("jax_enable_x64", True)
    rows = []
    for name, (shape, function) in CASES.items():
        x, value = gn.Input("x", shape), np.random.default_rng(0).random(shape) + 0.5
        y, jitted = function(np, x), jax.jit(jax.value_and_grad(partial(function, jax.numpy)))
        calls = {
            "graphnn": partial(gn.compile([y, gn.grad(y, x)], "compiled"), value),
            "JAX": lambda jitted=jitted, value=value: list(map(np.asarray, jitted(value))),
        }
        np.testing.assert_allclose(*(np.append(*call()) for call in calls.values()), rtol=1e-8, atol=1e-10)
        times = medians(calls)
        rows.append([name, *map(duration, times.values()), factor(times["JAX"] / times["graphnn"])])
    return table(["Workload", "compiled", "JAX", "Speed-up"], rows)
