"""The ways from an element to y, cut into hops: the factors that a person would write in the chain rule."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from graphnn.calculus.paths import Paths
from graphnn.graph import Constant, Graph, Node
from graphnn.graph.walk import relink
from graphnn.ops.arithmetic import add
from graphnn.ops.indexing import index, stacked
from graphnn.show.explain.elements import Element, Flags, elements_in, reached, values_of
from graphnn.show.explain.links import Hop, Link, behind_probe
from graphnn.show.formula.reader import Reader
from graphnn.show.formula.spelling import NOTHING
from graphnn.show.formula.terms import Term, value_of
from graphnn.show.neurons import Neuron

_MOST_LINKS = 24
"""The most links in one hop, not counting additions."""
_MOST_COUNTED = 1000
"""Of the successors that are cut, so many are counted."""


def _is_plain_addition(source: Node, successor: Node) -> bool:
    """The slope is then 1, which is worth knowing without differentiating: sums can be very long."""
    return successor.op is add and not successor.shape and successor.predecessors.count(source) == 1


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
        self._most_counted = None if most is None else most + _MOST_COUNTED
        self._fans: dict[Element, Fan] = {}
        self._found_targets: dict[Element, list[Element]] = {}
        self._slopes: dict[Link, Term] = {}
        self._picked: dict[Node, Flags] = {}

    def fan(self, source: Element) -> Fan:
        if source not in self._fans:
            targets = shown = self._targets(source)
            if self._most is not None and len(targets) > self._most:
                shown = targets[: self._most - 1]
            hops = [self._hop(source, target, forks=len(targets) > 1) for target in shown]
            more = None if len(targets) == self._most_counted else len(targets) - len(shown)
            self._fans[source] = Fan(hops, more)
        return self._fans[source]

    def only_hop(self, source: Element) -> Hop | None:
        """The hop that leaves an element, unless there are several or none."""
        return self.fan(source).hops[0] if len(self._targets(source)) == 1 else None

    def _targets(self, source: Element) -> list[Element]:
        if source not in self._found_targets:
            self._found_targets[source] = list(islice(self._onward(source), self._most_counted))
        return self._found_targets[source]

    def _onward(self, source: Element) -> Iterator[Element]:
        """The elements of successors that depend on this one."""
        for successor in self._graph.successors(source.node):
            if _is_plain_addition(source.node, successor):
                yield Element(successor)
                continue
            moved, copy = behind_probe(source.node, successor)
            flags = reached(Paths(copy, [moved]), Element(moved, source.index))
            yield from elements_in(successor, flags.get(copy, False) & self._used(successor))

    def _used(self, node: Node) -> Flags:
        """False for the elements that lead nowhere because only others are picked, as in −log(p[1])."""
        if node not in self._picked:
            users = self._graph.successors(node)
            only_picked = bool(users) and all(
                user.op is index and len(user.predecessors) == 1 for user in users
            )
            flags = np.full(node.shape, not only_picked)
            if only_picked:
                positions = Constant(np.arange(node.size).reshape(node.shape))
                for picked in values_of([relink(user, [positions]) for user in users], {}):
                    flags.flat[np.asarray(picked, int)] = True
            self._picked[node] = flags
        return self._picked[node]

    def _hop(self, source: Element, target: Element, forks: bool) -> Hop:
        """Go on through unnamed nodes, as long as one factor can stand for the links so far."""
        links = [] if _is_plain_addition(source.node, target.node) else [Link(source, target)]
        if forks and target.node not in self._inside_neurons:
            return Hop(source, target, links)
        while not self._is_stop(target.node) and len(links) < _MOST_LINKS and len(self._targets(target)) == 1:
            [onward] = self._targets(target)
            if not _is_plain_addition(target.node, onward.node):
                link = Link(target, onward)
                if target.node not in self._inside_neurons and self._starts_factor(link, links):
                    break
                links.append(link)
            target = onward
        return Hop(source, target, links)

    def _starts_factor(self, link: Link, before: Sequence[Link]) -> bool:
        """A slope that varies is a factor of its own, unless all that comes before it is ±1."""
        only_shifts = all(value_of(self._slope(earlier)) in (1, -1) for earlier in before)
        return not only_shifts and self._slope(link).symbols > 0

    def _is_stop(self, node: Node) -> bool:
        return node is self.y or node in self._neuron_parts or (bool(node.name) and node.op is not stacked)

    def _slope(self, link: Link) -> Term:
        """The slope, with a symbol for each node of the graph, to see whether it is constant."""

        def varies(node: Node) -> bool:
            return node in self._graph and (bool(node.name) or not isinstance(node, Constant))

        if link not in self._slopes:
            slope = link.written(1, varies)
            reader = Reader(lambda node: NOTHING if varies(node) else None, digits=4)
            self._slopes[link] = reader.term(Constant(0) if slope is None else slope, opened=False, most=100)
        return self._slopes[link]
