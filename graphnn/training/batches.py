"""Minibatches: the gradient on a few rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from graphnn.calculus import grad
from graphnn.graph import Array, Node, Parameter, upstream
from graphnn.graph.walk import relink
from graphnn.ops.rows import total
from graphnn.runtime import Function
from graphnn.training.objective import Objective
from graphnn.training.totals import LocalData


class Batches:
    """A batch's totals and averages range over its own rows.

    What stands beside a total, such as a penalty, is shared out among the batches, so that a pass over all
    of them weighs it as the whole error does. Of several data sets, the longest is split.
    """

    def __init__(self, objective: Objective, size: int, seed: int) -> None:
        data = objective.data
        if not isinstance(data, LocalData):
            raise ValueError("Minibatches need the rows on this machine. Leave out batch.")
        self._flat, self._values, self._size, self._seed = objective.flat, data.values, size, seed
        self._rows = data.rows
        if not self._rows:
            raise ValueError("batch splits the rows of the data, but there are none. Leave it out.")
        self._split = [node for node, array in data.values.items() if array.shape == (data.rows, *node.shape)]
        self._share = Parameter("the share of the rows", 1.0)
        error = self._batch_error(objective.total)
        self._gradient = Function(grad(error, self._flat.targets), data.backend, data.threads)

    def _batch_error(self, error: Node) -> Node:
        image: dict[Node, Node] = {}
        split, has_total = set(self._split), False
        for node in upstream([error]):
            image[node] = relink(node, [image[operand] for operand in node.predecessors])
            if not split.isdisjoint(node.predecessors):
                if node.per_row:
                    split.add(node)
                elif node.op is total:
                    image[node], has_total = image[node] / self._share, True
        return image[error] * self._share if has_total else error

    def shuffled(self, epoch: int) -> Iterator[Callable[[Array], Array]]:
        """The gradient function of each batch, in an order that depends only on the seed and the epoch."""
        order = np.random.default_rng([self._seed, epoch]).permutation(self._rows)
        for start in range(0, self._rows, self._size):
            yield partial(self._gradient_on, np.sort(order[start : start + self._size]))

    def _gradient_on(self, rows: NDArray[np.intp], x: Array) -> Array:
        feed = self._values | self._flat.split(x) | {node: self._values[node][rows] for node in self._split}
        feed[self._share] = len(rows) / self._rows
        return np.concatenate(self._gradient.evaluate(feed, warn=False), axis=None)
