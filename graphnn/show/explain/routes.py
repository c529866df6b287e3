"""The ways from an element to y, cut into hops: the factors that a person would write in the chain rule."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from graphnn.calculus.local import plus, times
from graphnn.calculus.paths import Paths
from graphnn.calculus.reverse import backward
from graphnn.graph import Constant, Graph, Node, substitute, upstream
from graphnn.graph.origin import BACKWARD, engine_pass, working_for
from graphnn.graph.walk import relink
from graphnn.ops.arithmetic import add
from graphnn.ops.indexing import index, stacked
from graphnn.ops.markers import probe
from graphnn.runtime.function import Function
from graphnn.show.explain.elements import Flags, Place, places_in, reached, scalar_formula
from graphnn.show.formula.reader import Reader
from graphnn.show.formula.rederive import textbook_copies
from graphnn.show.formula.spelling import NOTHING
from graphnn.show.formula.terms import Term, value_of
from graphnn.show.neurons import Neuron

_MOST_LINKS = 24
"""The most links in one hop, not counting additions."""


def _is_plain_addition(source: Node, successor: Node) -> bool:
    """The slope is then 1, which is worth knowing without differentiating: sums can be very long."""
    return successor.op is add and not successor.shape and successor.predecessors.count(source) == 1


def _behind_probe(source: Node, successor: Node) -> tuple[Node, Node]:
    """A probe on the link, and a copy of the successor in which only the probe moves."""
    moved = probe(source)
    return moved, relink(successor, [moved if node is source else node for node in successor.predecessors])


class _Local(NamedTuple):
    """A derivative along one link: an element of `array`, in which `live` marks what is not zero."""

    array: Node
    live: dict[Node, Flags]


class Link:
    """From one element to one element of a successor, with the successor's other operands held still."""

    def __init__(self, source: Place, target: Place) -> None:
        self.source, self.target = source, target
        self._found: dict[tuple[int, bool], _Local | None] = {}

    def computed(self, order: int) -> Node | None:
        """The slope, or at order 2 the bend, by the engine's rules; None if it is zero."""
        local = self._local(order, by_the_book=False)
        return None if local is None else self.source.of(local.array)

    def written(self, order: int, is_named: Callable[[Node], bool]) -> Node | None:
        """The same, to be printed."""
        local = self._local(order, by_the_book=True)
        if local is None:
            return None
        return scalar_formula(Place(local.array, self.source.index), is_named, local.live)

    def _local(self, order: int, by_the_book: bool) -> _Local | None:
        if (order, by_the_book) not in self._found:
            self._found[order, by_the_book] = self._derive(order, by_the_book)
        return self._found[order, by_the_book]

    @engine_pass
    def _derive(self, order: int, by_the_book: bool) -> _Local | None:
        moved, copy = _behind_probe(self.source.node, self.target.node)
        if by_the_book:
            copy = textbook_copies(copy, since=moved.serial)[copy]
        working_for.set((self.target.node, BACKWARD))
        result, seeds = copy, []
        for place in (self.target, self.source)[:order]:
            seeds.append(Place(place.basis(), place.index))
            found = backward(Paths(result, [moved]), seeds[-1].node)[moved].whole(moved)
            if found is None:
                return None
            result = found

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

    source: Place
    target: Place
    links: list[Link]

    @cached_property
    def slope(self) -> Node:
        slope = self.derivative(1, Link.computed)
        return Constant(0) if slope is None else slope

    @cached_property
    def bend(self) -> Node | None:
        return self.derivative(2, Link.computed)

    @engine_pass
    def derivative(self, order: int, local: Callable[[Link, int], Node | None]) -> Node | None:
        """The slope, or at order 2 the bend, from those of the links: (g∘f)″ = g″·f′² + g′·f″."""
        working_for.set((self.target.node, BACKWARD))
        slope: Node | None = Constant(1)
        bend = None
        for link in self.links:
            link_slope = local(link, 1)
            if order == 2:
                bend = plus([times(local(link, 2), times(slope, slope)), times(link_slope, bend)])
            slope = times(link_slope, slope)
        return slope if order == 1 else bend


class Fan(NamedTuple):
    """The hops that leave an element."""

    hops: list[Hop]
    more: int | None
    """How many others were left out; None if they were not counted."""


class Routes:
    """Finds hops on demand, so that the work depends on what is shown and not on the size of the graph."""

    def __init__(self, graph: Graph, neurons: Sequence[Neuron], most: int | None) -> None:
        self._graph, self._most = graph, most
        self.y = graph.outputs[0]
        self._neuron_parts = {node for neuron in neurons for node in (neuron.sum, neuron.output)}
        self._inside_neurons = {node for neuron in neurons for node in neuron.inner}
        self._fans: dict[Place, Fan] = {}
        self._picked: dict[Node, Flags] = {}

    def fan(self, source: Place) -> Fan:
        if source not in self._fans:
            counted = None if self._most is None else self._most + 1000
            targets = list(islice(self._onward(source), counted))
            shown = targets if self._most is None or len(targets) <= self._most else targets[: self._most - 1]
            hops = [self._hop(source, target, forks=len(targets) > 1) for target in shown]
            self._fans[source] = Fan(hops, None if len(targets) == counted else len(targets) - len(shown))
        return self._fans[source]

    def only_hop(self, source: Place) -> Hop | None:
        """The hop that leaves an element, unless there are several or none."""
        return self.fan(source).hops[0] if self._only_target(source) else None

    def _only_target(self, source: Place) -> Place | None:
        targets = list(islice(self._onward(source), 2))
        return targets[0] if len(targets) == 1 else None

    def _onward(self, source: Place) -> Iterator[Place]:
        """The elements of successors that depend on this one."""
        for successor in self._graph.successors(source.node):
            if _is_plain_addition(source.node, successor):
                yield Place(successor)
                continue
            moved, copy = _behind_probe(source.node, successor)
            flags = reached(Paths(copy, [moved]), Place(moved, source.index))
            yield from places_in(successor, flags.get(copy, False) & self._used(successor))

    def _used(self, node: Node) -> Flags:
        """False for the elements that lead nowhere because only others are picked, as in −log(p[1])."""
        if node not in self._picked:
            users = self._graph.successors(node)
            only_picked = bool(users) and all(
                user.op is index and len(user.predecessors) == 1 for user in users
            )
            flags = np.full(node.shape, not only_picked)
            if only_picked:
                places = Constant(np.arange(node.size).reshape(node.shape))
                for picked in Function([relink(user, [places]) for user in users], "numpy").evaluate({}):
                    flags.flat[np.asarray(picked, int)] = True
            self._picked[node] = flags
        return self._picked[node]

    def _hop(self, source: Place, target: Place, forks: bool) -> Hop:
        """Go on through unnamed nodes, as long as one factor can stand for the links so far."""
        links = [] if _is_plain_addition(source.node, target.node) else [Link(source, target)]
        if forks and target.node not in self._inside_neurons:
            return Hop(source, target, links)
        only_shifts = all(map(self._is_shift, links))
        while not self._is_stop(target.node) and len(links) < _MOST_LINKS:
            onward = self._only_target(target)
            if onward is None:
                break
            if not _is_plain_addition(target.node, onward.node):
                link = Link(target, onward)
                if not only_shifts and self._slope(link).symbols and target.node not in self._inside_neurons:
                    break
                only_shifts = only_shifts and self._is_shift(link)
                links.append(link)
            target = onward
        return Hop(source, target, links)

    def _is_stop(self, node: Node) -> bool:
        return node is self.y or node in self._neuron_parts or (bool(node.name) and node.op is not stacked)

    def _is_shift(self, link: Link) -> bool:
        return value_of(self._slope(link)) in (1, -1)

    def _slope(self, link: Link) -> Term:
        """The slope, with a symbol for each node of the graph, to see whether it is constant."""

        def varies(node: Node) -> bool:
            return node in self._graph and (bool(node.name) or not isinstance(node, Constant))

        slope = link.written(1, varies)
        reader = Reader(lambda node: NOTHING if varies(node) else None, digits=4)
        return reader.term(Constant(0) if slope is None else slope, opened=False, most=100)
