"""Three small networks to train: XOR, parity of three bits, and iris."""

from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_iris

import graphnn as gn


class Task(NamedTuple):
    sizes: list[int]
    inputs: np.ndarray
    targets: np.ndarray
    goal: float

    def objective(self, **options):
        return gn.Objective(gn.Network(self.sizes), {"a": self.inputs, "z": self.targets}, **options)


def _parity(bits, hidden):
    inputs = np.array(list(product([0.0, 1.0], repeat=bits)))
    return Task([bits, hidden, 1], inputs, inputs.sum(axis=1, keepdims=True) % 2, 1e-3)


def _iris():
    inputs, labels = load_iris(return_X_y=True)
    return Task([4, 8, 3], (inputs - inputs.mean(axis=0)) / inputs.std(axis=0), np.eye(3)[labels], 1.5)


TASKS = {"XOR": _parity(2, 4), "parity": _parity(3, 6), "iris": _iris()}
RATES = np.geomspace(0.02, 80, 25)
"""A sweep of the rates of descent, each 1.4 times the last."""


def start(objective, seed):
    return np.random.default_rng(seed).normal(size=objective.size)


def iterations(objective, goal, seeds=20, **options):
    """For each seed, the iterations that bring the error to the goal; infinite if they never do."""
    counts = []
    for seed in range(seeds):
        objective.assign(start(objective, seed))
        result = gn.fit(objective, stop_at=goal, **options)
        counts.append(result.iterations if result.error <= goal else np.inf)
    return np.array(counts)
