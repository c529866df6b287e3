"""The part of a graph through which derivatives flow: the paths from some sources to y."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from graphnn.graph import Node, as_node, scalar_of
from graphnn.ops.kinds import Elementwise, Primitive
from graphnn.ops.markers import keeping
from graphnn.ops.rows import RowSum
from graphnn.rewrite import Unfolded
from graphnn.rewrite.rows import first_with_same_rows


@dataclass(slots=True, eq=False)
class Step:
    """A node as the chain rule meets it. A composite or a rewritten form just passes its stand-in on."""

    node: Node
    op: Primitive
    operands: Sequence[Node]
    links: list[tuple[int, Node]]
    """The position and node of each operand that depends on a source."""


class Paths:
    """With `keep` false, stable forms may bypass sources, and `bypassed` says which."""

    def __init__(self, y: Node, sources: Collection[Node], keep: bool = True) -> None:
        self.y = y
        self.sources = sources = dict.fromkeys(sources)
        unfolded = Unfolded([y], sources if keep else (), since=min(node.serial for node in sources))
        self.bypassed = unfolded.bypassed
        self._partials: dict[Node, list[Node | None]] = {}

        reached: dict[Node, Step] = {}
        op: Any
        for node in unfolded.order:
            stand_in = unfolded.stands_for.get(node)
            op, operands = (node.op, node.predecessors) if stand_in is None else (keeping, (stand_in,))
            links = []
            for position in op.varying(node) if isinstance(op, Primitive) else ():
                if operands[position] in reached:
                    links.append((position, operands[position]))
            if links or node in sources:
                reached[node] = Step(node, op, operands, links)

        leads_to_y = {y}
        for step in reversed(reached.values()):
            if step.node in leads_to_y:
                for _, operand in step.links:
                    leads_to_y.add(operand)
        self.steps = [step for step in reached.values() if step.node in leads_to_y]
        """Each step after those of its operands."""

    def partial(self, step: Step, position: int) -> Node | None:
        """The local partial derivative of an elementwise step; None where it is zero."""
        partials = self._partials.get(step.node)
        if partials is None:
            partials = self._partials[step.node] = local_partials(step.node)
        return partials[position]

    @cached_property
    def rows_summed_by(self) -> dict[Node, Node]:
        """For each total, a node with the rows that it sums. Totals over the same inputs share that node.

        Their derivatives then flow back as one, where a total at each step of a loop would take quadratic time.
        """
        over = {step.node: RowSum.over(step.node) for step in self.steps if isinstance(step.op, RowSum)}
        return dict(zip(over, first_with_same_rows(list(over.values())), strict=True))

    @cached_property
    def widest(self) -> int:
        """The most elements that any node on the paths has."""
        return max((step.node.size for step in self.steps), default=1)


def local_partials(node: Node) -> list[Node | None]:
    op = node.op
    assert isinstance(op, Elementwise) and op.partials
    declared = op.partials(*node.predecessors, node)
    if not isinstance(declared, tuple | list) or len(declared) != len(node.predecessors):
        raise TypeError(
            f"The partials of {op.name!r} must return a tuple with one entry for each of its "
            f"{len(node.predecessors)} operand(s), but returned {declared!r:.60}. Write (slope,) for one."
        )
    partials: list[Node | None] = []
    for slope in declared:
        partial = slope if slope is None or isinstance(slope, Node) else as_node(slope)
        if partial is not None and partial.shape and not _fits(partial, node):
            raise ValueError(
                f"A partial of {op.name!r} has shape {partial.shape}, but the result has shape {node.shape}. "
                "Give one slope for each element."
            )
        partials.append(None if partial is None or scalar_of(partial) == 0 else partial)
    return partials


def _fits(partial: Node, node: Node) -> bool:
    sizes = zip(partial.shape[::-1], node.shape[::-1], strict=False)
    return partial.ndim <= node.ndim and all(own in (1, size) for own, size in sizes)
