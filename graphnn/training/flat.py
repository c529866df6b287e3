"""The parameters that are being fitted, as one flat vector."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from graphnn.graph import Array, Graph, Node, Parameter
from graphnn.runtime import Recipe


class Flat:
    """Lays the trainable elements of some parameters end to end, each in C order."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        self.size = sum(p.size if p.trainable is None else int(p.trainable.sum()) for p in parameters)
        self.masked = self.size != sum(parameter.size for parameter in parameters)
        self._kept: Any = slice(None)
        if self.masked:
            flags = [np.broadcast_to(p.trainable is None or p.trainable, p.shape) for p in parameters]
            self._kept = np.flatnonzero(np.concatenate(flags, axis=None))

    @cached_property
    def targets(self) -> list[Node]:
        """What to differentiate with respect to: each parameter, or its trainable elements."""
        return [
            p if p.trainable is None or not p.shape else p[np.nonzero(p.trainable)]
            for p in self.parameters
            if p.trainable is None or p.trainable.any()
        ]

    def recipe(self, outputs: Sequence[Node], *extra: Node) -> Recipe:
        """Some totals as a function of all elements of the parameters, followed by the `extra` variables."""
        return Recipe(outputs, [*self.parameters, *extra])

    def read(self) -> Array:
        vector: Array = values_of(self.parameters)[self._kept]
        return vector

    def whole(self, vector: Array) -> Array:
        """All elements: the vector's, and between them those that are not trainable."""
        if not self.masked:
            return vector
        whole = values_of(self.parameters)
        whole[self._kept] = vector
        return whole

    def split(self, vector: Array) -> dict[Node, Any]:
        """The value that the vector gives each parameter."""
        whole, start = self.whole(vector).copy(), 0
        return {p: whole[start : (start := start + p.size)].reshape(p.shape)[()] for p in self.parameters}

    def direction(self) -> dict[Node, Node]:
        """For each target, a variable that holds its part of a direction in which to move."""
        return {target: Parameter("the direction v", np.zeros(target.shape)) for target in self.targets}

    def write(self, vector: Array) -> None:
        for parameter, value in self.split(vector).items():
            parameter._value = value


def values_of(parameters: Iterable[Node]) -> Array:
    return np.concatenate([parameter._value for parameter in parameters] or [[]], axis=None)


def choose_parameters(graph: Graph, chosen: Any, fed: Container[Node]) -> list[Parameter]:
    """The parameters that a caller named; by default, all that the data does not hold fixed."""
    if chosen is None:
        chosen = [parameter for parameter in graph.parameters if parameter not in fed]
    elif isinstance(chosen, Mapping):
        chosen = chosen.values()
    elif isinstance(chosen, Node | str) or not isinstance(chosen, Iterable):
        chosen = [chosen]
    found: dict[Parameter, None] = {}
    for item in chosen:
        node = graph[item] if isinstance(item, str) else item
        if not isinstance(node, Parameter):
            raise TypeError(
                f"Only parameters can be fitted, but got {node!r:.60}. To fit some elements of an array, "
                "make it with Parameter(name, value, trainable=mask)."
            )
        if node not in graph:
            raise ValueError(f"The error does not depend on {node.label}. Is it from another graph?")
        if node in found:
            raise ValueError(f"{node.label} is listed twice in parameters. List it once.")
        if node in fed:
            raise ValueError(f"{node.label} is to be fitted, but the data fixes it. Take it out of the data.")
        found[node] = None
    return list(found)
