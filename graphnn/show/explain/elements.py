"""Single elements of array nodes: which others they reach, and the scalar formula of each."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from graphnn.calculus.paths import Paths, Step
from graphnn.graph import Constant, Node, Shape, scalar_of
from graphnn.graph.origin import FORWARD, engine_pass, working_for
from graphnn.ops import indexing
from graphnn.ops.arithmetic import chain
from graphnn.ops.kinds import Elementwise, Factorisation, Linear
from graphnn.ops.logic import where
from graphnn.ops.products import Contraction
from graphnn.ops.reductions import sum_to
from graphnn.runtime.function import Function
from graphnn.show.formula.reader import stand_in
from graphnn.show.walk import parts_first

Flags: TypeAlias = Any
"""A boolean array with a node's shape."""

_MOST_ADDED = 2
"""A sum of more elements than this is written with Σ."""
_MOST_PLACES = 400


@dataclass(frozen=True)
class Place:
    """One element of a node."""

    node: Node = field(compare=False)
    index: Shape = ()
    serial: int = field(init=False)  # compared in place of the node, whose == builds a node

    def __post_init__(self) -> None:
        object.__setattr__(self, "serial", self.node.serial)

    def of(self, like_node: Node) -> Node:
        """This element of another node of the same shape."""
        return like_node[self.index] if self.index else like_node

    def basis(self) -> Constant:
        """1 here, and 0 at the node's other elements."""
        values = np.zeros(self.node.shape)
        values[self.index] = 1
        return Constant(values)


def places_in(node: Node, flags: Flags) -> list[Place]:
    return [Place(node, tuple(index)) for index in np.argwhere(flags).tolist()]


def reached(paths: Paths, start: Place) -> dict[Node, Flags]:
    """For each node on the paths, the elements that depend on the start, whatever the values are."""
    flags = {start.node: start.basis().value != 0}
    for step in paths.steps:
        if step.node is not start.node:
            moved = {position: flags[operand] for position, operand in step.links}
            flags[step.node] = np.broadcast_to(_reached_through(paths, step, moved), step.node.shape)
    return flags


def _reached_through(paths: Paths, step: Step, moved: dict[int, Flags]) -> Flags:
    node, op, operands = step.node, step.op, step.operands
    found: Flags = np.False_
    if isinstance(op, Elementwise):
        for position, flags in moved.items():
            if op is where and position and isinstance(operands[0], Constant):
                flags = flags & ((operands[0].value != 0) == (position == 1))
            found = found | flags if paths.partial(step, position) is not None else found
    elif isinstance(op, Contraction):
        for position, flags in moved.items():
            both = [flags if place == position else _present(x) for place, x in enumerate(operands)]
            found = found | (op.evaluate(node, [x[None] * 1.0 for x in both])[0] != 0)
    elif isinstance(op, Linear) and (indices := _fixed_indices(node)) is not None:
        varying = [moved.get(position, np.zeros(operands[position].shape)) for position in op.varying(node)]
        found = op.evaluate(node, [np.asarray(x, float)[None] for x in varying + indices])[0] != 0
    elif isinstance(op, Linear | Factorisation):
        found = np.any([flags.any() for flags in moved.values()])
    else:
        found = next(iter(moved.values()))
    return found


def _present(weights: Node) -> Flags:
    """False for the absent links of a masked matrix."""
    if weights.op is where and scalar_of(weights.predecessors[2]) == 0:
        mask = weights.predecessors[0]
        if isinstance(mask, Constant):
            return np.broadcast_to(mask.value != 0, weights.shape)
    return np.ones(weights.shape, bool)


def _fixed_indices(node: Node) -> list[Any] | None:
    """The values of a linear node's index operands, or None if they come with the data."""
    assert isinstance(node.op, Linear)
    indices = node.predecessors[len(node.op.varying(node)) :]
    return None if any(index.per_row for index in indices) else [_value(index) for index in indices]


def _value(node: Node) -> Any:
    return node.value if isinstance(node, Constant) else Function(node, "numpy").evaluate({}, warn=False)[0]


_Recipe: TypeAlias = tuple[Sequence[Place], Callable[[list[Node]], Node]]
"""The elements that one element is made of, and how."""


@engine_pass
def scalar_formula(root: Place, is_named: Callable[[Node], bool], live: Mapping[Node, Flags]) -> Node:
    """An element in terms of elements of named nodes: W[1, 0] rather than (W·[1, 0])[1].

    Elements that `live` marks False are known to be zero.
    """
    recipes: dict[Place, _Recipe] = {}

    def parts(place: Place) -> Sequence[Place]:
        is_open = len(recipes) < _MOST_PLACES and not is_named(place.node)
        recipes[place] = (_recipe(place, live) if is_open else None) or ((), lambda _: place.of(place.node))
        return recipes[place][0]

    scalars: dict[Place, Node] = {}
    for place in parts_first(root, parts):
        working_for.set((place.node, FORWARD))
        sources, build = recipes[place]
        scalars[place] = build([scalars[source] for source in sources])
    return scalars[root]


def _recipe(place: Place, live: Mapping[Node, Flags]) -> _Recipe | None:
    node, op = place.node, place.node.op
    if node in live and not live[node][place.index]:
        return (), lambda _: Constant(0)
    if isinstance(node, Constant):
        return (), lambda _: Constant(node.value[place.index])
    same = node.definition if op in (indexing.index, indexing.stacked) else stand_in(node)
    if same is not None and not (op is indexing.index and len(node.predecessors) > 1):
        return [_broadcast(place, same)], lambda scalars: scalars[0]
    if isinstance(op, Elementwise):
        return [_broadcast(place, operand) for operand in node.predecessors], op.build
    if isinstance(op, Contraction):
        return _contracted(place, live)
    if isinstance(op, Linear) and len(node.predecessors) <= 16 and _fixed_indices(node) is not None:
        return _gathered(place, op, live)
    return None


def _broadcast(place: Place, operand: Node) -> Place:
    """The operand's element that broadcasting brings to this place."""
    index = place.index[len(place.index) - operand.ndim :]
    return Place(operand, tuple(min(at, size - 1) for at, size in zip(index, operand.shape, strict=True)))


def _contracted(place: Place, live: Mapping[Node, Flags]) -> _Recipe | None:
    *subscripts, result = place.node.settings["subscripts"]
    fixed = dict(zip(result, place.index, strict=True))
    inner = [label for label in subscripts[0] if label not in fixed]
    operands = list(zip(place.node.predecessors, subscripts, strict=True))
    arguments = []
    for operand, labels in operands:
        flags = live[operand] if operand in live else np.ones(operand.shape, bool)
        arguments += [
            flags[tuple(fixed.get(label, slice(None)) for label in labels)],
            [label for label in labels if label not in fixed],
        ]
    terms = np.argwhere(np.einsum(*arguments, inner))
    if len(terms) > _MOST_ADDED:
        return None
    indices = [fixed | dict(zip(inner, term, strict=True)) for term in terms.tolist()]
    factors = [
        Place(node, tuple(at[label] for label in labels)) for at in indices for node, labels in operands
    ]
    return factors, lambda scalars: _sum_of_products(scalars[::2], scalars[1::2])


def _gathered(place: Place, op: Linear, live: Mapping[Node, Flags]) -> _Recipe | None:
    """The transpose of a linear operation says which elements it adds into one, and how often."""
    sources: list[Place] = []
    counts: list[Node] = []
    for position, operand in enumerate(islice(place.node.predecessors, len(op.varying(place.node)))):
        weights = _value(sum_to(op.transposed(place.basis(), place.node, position), operand.shape))
        used = (weights != 0) & live.get(operand, True)
        if len(sources) + np.count_nonzero(used) > _MOST_ADDED:
            return None
        sources += places_in(operand, used)
        counts += map(Constant, np.asarray(weights)[used])
    return sources, partial(_sum_of_products, counts)


def _sum_of_products(lefts: Sequence[Node], rights: Sequence[Node]) -> Node:
    return sum(map(chain, lefts, rights), Constant(0))
