"""Single elements of array nodes, and which others depend on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from graphnn.calculus.paths import Paths, Step
from graphnn.graph import Constant, Input, Node, Parameter, Shape, scalar_of, upstream
from graphnn.ops.kinds import Elementwise, Factorisation, Linear
from graphnn.ops.logic import where
from graphnn.ops.products import Contraction
from graphnn.runtime.function import Function

Flags: TypeAlias = Any
"""A boolean array with a node's shape."""


@dataclass(frozen=True)
class Element:
    """One element of a node; or, if an array has no index, all of it."""

    node: Node = field(compare=False)
    index: Shape = ()
    serial: int = field(init=False)  # compared in place of the node, whose == builds a node

    def __post_init__(self) -> None:
        object.__setattr__(self, "serial", self.node.serial)

    def of(self, like_node: Node) -> Node:
        """This element of another node of the same shape."""
        return like_node[self.index] if self.index else like_node

    def flags(self) -> Flags:
        """True here, and False at the node's other elements."""
        flags = np.zeros(self.node.shape, bool)
        flags[self.index] = True
        return flags

    def basis(self) -> Constant:
        return Constant(self.flags().astype(float))


def elements_in(node: Node, flags: Flags) -> list[Element]:
    return [Element(node, tuple(index)) for index in np.argwhere(flags).tolist()]


def reached(paths: Paths, start: Element) -> dict[Node, Flags]:
    """For each node on the paths, the elements that depend on the start, whatever the values are."""
    flags = {start.node: start.flags()}
    for step in paths.steps:
        if step.node is not start.node:
            moved = {position: flags[operand] for position, operand in step.links}
            flags[step.node] = np.broadcast_to(_reached_through(paths, step, moved), step.node.shape)
    return flags


def _reached_through(paths: Paths, step: Step, moved: dict[int, Flags]) -> Flags:
    """The step's elements that depend on the `moved` elements of its operands, which are keyed by position."""
    node, op, operands = step.node, step.op, step.operands
    found: Flags = np.False_
    if isinstance(op, Elementwise):
        for position, flags in moved.items():
            if op is where and position and isinstance(operands[0], Constant):
                flags = flags & ((operands[0].value != 0) == (position == 1))
            if paths.partial(step, position) is not None:
                found = found | flags
    elif isinstance(op, Contraction):
        for position, flags in moved.items():
            both = [flags if side == position else _present(x) for side, x in enumerate(operands)]
            found = found | (op.evaluate(node, [x[None] * 1.0 for x in both])[0] != 0)
    elif isinstance(op, Linear) and (indices := fixed_indices(node)) is not None:
        varying = [moved.get(position, np.zeros(operands[position].shape)) for position in op.varying(node)]
        found = op.evaluate(node, [np.asarray(x, float)[None] for x in varying + indices])[0] != 0
    elif isinstance(op, Linear | Factorisation):
        found = np.any([flags.any() for flags in moved.values()])
    else:
        found = next(iter(moved.values()))  # a marker, which passes its operand on
    return found


def _present(weights: Node) -> Flags:
    """False for the absent links of a masked matrix."""
    if weights.op is where and scalar_of(weights.predecessors[2]) == 0:
        mask = weights.predecessors[0]
        if isinstance(mask, Constant):
            return np.broadcast_to(mask.value != 0, weights.shape)
    return np.ones(weights.shape, bool)


def fixed_indices(node: Node) -> list[Any] | None:
    """The values of a linear node's index operands, or None if a feed may change them."""
    assert isinstance(node.op, Linear)
    indices = node.predecessors[len(node.op.varying(node)) :]
    if any(isinstance(source, Input | Parameter) for source in upstream(indices)):
        return None
    return [fixed_value(index) for index in indices]


def fixed_value(node: Node) -> Any:
    """The value of a node that is made of constants."""
    return node.value if isinstance(node, Constant) else values_of([node], {})[0]


def values_of(nodes: Sequence[Node], feed: Mapping[Node, Any]) -> list[Any]:
    """The nodes' values, with no warning of a NaN. The feed may hold more than they need."""
    function = Function(nodes, "numpy")
    needed = {node: value for node, value in feed.items() if node in function.graph}
    return function.evaluate(needed, warn=False)
