"""Local derivatives between single elements: along one link, and along a hop of several."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from graphnn.calculus.local import plus, times
from graphnn.calculus.paths import Paths
from graphnn.calculus.reverse import backward
from graphnn.graph import Constant, Node, substitute, upstream
from graphnn.graph.origin import BACKWARD, engine_pass, working_for
from graphnn.graph.walk import relink
from graphnn.ops.markers import probe
from graphnn.show.explain.elements import Element, Flags, reached
from graphnn.show.explain.scalars import scalar_formula
from graphnn.show.formula.rederive import textbook_copies


def behind_probe(source: Node, successor: Node) -> tuple[Node, Node]:
    """A probe on the link, and a copy of the successor in which only the probe moves."""
    moved = probe(source)
    return moved, relink(successor, [moved if node is source else node for node in successor.predecessors])


class _Local(NamedTuple):
    """A derivative along one link: an element of `array`, in which `live` marks what is not zero."""

    array: Node
    live: dict[Node, Flags]


class Link:
    """From one element to one element of a successor, with the successor's other operands held still."""

    def __init__(self, source: Element, target: Element) -> None:
        self.source, self.target = source, target
        self._found: dict[tuple[int, bool], _Local | None] = {}

    def computed(self, order: int) -> Node | None:
        """The slope, or at order 2 the curvature, by the engine's rules; None if it is zero."""
        local = self._local(order, by_the_book=False)
        return None if local is None else self.source.of(local.array)

    def written(self, order: int, is_named: Callable[[Node], bool]) -> Node | None:
        """The same, to be printed."""
        local = self._local(order, by_the_book=True)
        if local is None:
            return None
        return scalar_formula(Element(local.array, self.source.index), is_named, local.live)

    def _local(self, order: int, by_the_book: bool) -> _Local | None:
        if (order, by_the_book) not in self._found:
            self._found[order, by_the_book] = self._derive(order, by_the_book)
        return self._found[order, by_the_book]

    @engine_pass
    def _derive(self, order: int, by_the_book: bool) -> _Local | None:
        """A reverse pass from the target to a probe on the link; at order 2, another from its result."""
        moved, copy = behind_probe(self.source.node, self.target.node)
        if by_the_book:
            copy = textbook_copies(copy, since=moved.serial)[copy]
        working_for.set((self.target.node, BACKWARD))
        result, seeds = copy, []
        for element in (self.target, self.source)[:order]:
            seeds.append(Element(element.basis(), element.index))
            found = backward(Paths(result, [moved]), seeds[-1].node)[moved].whole(moved)
            if found is None:
                return None
            result = found

        # Put the graph's own nodes back in place of the probe, the copy and the copy's definitions.
        newer = upstream([result], lambda node: node.predecessors if node.serial > moved.serial else ())
        originals = {node: node for node in newer if node.serial < moved.serial} | {moved: self.source.node}
        stands_for: Node | None = copy
        while stands_for is not None and stands_for.serial > moved.serial:
            originals[stands_for], stands_for = self.target.node, stands_for.definition
        [result] = substitute([result], originals)

        live: dict[Node, Flags] = {}
        for seed in seeds:
            if by_the_book and seed.node.size > 1:  # the result is linear in each seed
                for node, flags in reached(Paths(result, [seed.node]), seed).items():
                    live[node] = flags & live.get(node, True)
        return _Local(result, live)


@dataclass(eq=False)
class Hop:
    """Links that are taken as one factor. Those whose slope is plainly 1 are left out."""

    source: Element
    target: Element
    links: list[Link]

    @cached_property
    def slope(self) -> Node:
        slope = self.derivative(1, Link.computed)
        return Constant(0) if slope is None else slope

    @cached_property
    def curvature(self) -> Node | None:
        return self.derivative(2, Link.computed)

    @engine_pass
    def derivative(self, order: int, local: Callable[[Link, int], Node | None]) -> Node | None:
        """The slope, or at order 2 the curvature, from those of the links: (g∘f)″ = g″·f′² + g′·f″."""
        working_for.set((self.target.node, BACKWARD))
        slope: Node | None = Constant(1)
        curvature = None
        for link in self.links:
            link_slope = local(link, 1)
            if order == 2:
                curvature = plus([times(local(link, 2), times(slope, slope)), times(link_slope, curvature)])
            slope = times(link_slope, slope)
        return slope if order == 1 else curvature
