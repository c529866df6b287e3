"""Many directions at once: a pass is built for one direction, then run on a stack of basis vectors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from graphnn.graph import Constant, Node, Placeholder, upstream
from graphnn.graph.origin import FORWARD, engine_pass, working_for
from graphnn.ops.arrange import broadcast_to, concatenate, sliced
from graphnn.ops.kinds import Primitive
from graphnn.ops.logic import where

_Key = TypeVar("_Key", bound=Hashable)

ELEMENTS_PER_STACK = 1 << 20
"""Directions are split into stacks so that no node of one row grows beyond this."""
MOST_STACKS = 2048
_SCALAR_STACKS = 8


class _Run(NamedTuple):
    """Consecutive elements of a node, in C order."""

    node: Node
    start: int
    length: int


def for_each_element(
    nodes: Sequence[Node],
    widest: int,
    derive: Callable[[dict[Node, Node]], Mapping[_Key, Node]],
    share_key: Callable[[Node], Hashable],
) -> dict[Node, dict[_Key, Node]]:
    """Run `derive(seeds)` along each element of each node. Its results gain a leading axis of `node.size`.

    Scalars of equal `share_key` share a stack, so that the graph does not grow with their number squared.
    """
    pieces: dict[Node, dict[_Key, list[Node]]] = {node: {} for node in nodes}
    for runs in _stacks(nodes, max(1, ELEMENTS_PER_STACK // max(widest, 1)), share_key):
        height = sum(run.length for run in runs)
        seeds: dict[Node, Node] = {run.node: Placeholder(run.node.shape) for run in runs}
        results = derive(seeds)
        bases = {seeds[run.node]: _basis(run, row, height) for row, run in enumerate(runs)}
        for key, stack in zip(results, _stacked(list(results.values()), bases, height), strict=True):
            whole = [(0, size, 1) for size in stack.shape[1:]]
            for row, run in enumerate(runs):
                piece = stack if len(runs) == 1 else sliced(stack, spans=((row, 1, 1), *whole))
                pieces[run.node].setdefault(key, []).append(piece)
    return {node: {key: concatenate(parts) for key, parts in found.items()} for node, found in pieces.items()}


def _stacks(nodes: Sequence[Node], most: int, share_key: Callable[[Node], Hashable]) -> Iterator[list[_Run]]:
    scalars: dict[Hashable, list[_Run]] = {}
    for node in nodes:
        if node.size == 1:
            scalars.setdefault(share_key(node), []).append(_Run(node, 0, 1))
            continue
        if node.size > most * MOST_STACKS:
            raise ValueError(
                f"This derivative needs a pass for each of the {node.size:,} elements of {node.label}, and at "
                f"this width the limit is {most * MOST_STACKS:,}. Use hvp, or second(..., cross_terms=False)."
            )
        for start in range(0, node.size, most):
            yield [_Run(node, start, min(most, node.size - start))]
    for runs in scalars.values():
        height = min(most, max(16, -(-len(runs) // _SCALAR_STACKS)))
        for start in range(0, len(runs), height):
            yield runs[start : start + height]


def _basis(run: _Run, row: int, height: int) -> Node:
    """A stack of `height` seeds for the run's node, in which its basis vectors begin at `row`."""
    element = (np.arange(height) - row + run.start).reshape(height, *[1] * run.node.ndim)
    elements = np.arange(run.node.size).reshape(run.node.shape)
    return where(Constant(element) == elements, 1, 0) if run.node.size > 1 else Constant(element == elements)


@engine_pass
def _stacked(outputs: Sequence[Node], stacks: dict[Node, Node], height: int) -> list[Node]:
    """The outputs, with each seed replaced by a stack of seeds."""
    since = min(seed.serial for seed in stacks)

    def parts(node: Node) -> Sequence[Node]:
        if node.serial < since:
            return ()
        return node.predecessors if node.definition is None else (node.definition,)

    for node in upstream(outputs, parts):
        operands = [stacks.get(part) for part in parts(node)]
        moving = [operand for operand in operands if operand is not None]
        if moving:
            working_for.set((node, FORWARD))
            stacks[node] = node.op.stacked(node, operands) if isinstance(node.op, Primitive) else moving[0]
    return [stacks[y] if y in stacks else broadcast_to(y, (height, *y.shape)) for y in outputs]
