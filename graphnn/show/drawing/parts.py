"""Cutting a graph into the parts that a diagram shows, and giving each its column."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from graphnn.graph import Constant, Graph, Input, Node, upstream
from graphnn.ops.indexing import index, stacked
from graphnn.ops.markers import Marker, derivative
from graphnn.ops.rows import RowSum
from graphnn.show.neurons import Neuron, find_neurons, leaf_of

_MOST_MERGED = 9
"""The most operations that one box writes as a formula."""


@dataclass(eq=False)
class Part:
    """A neuron or a layer, an initial node, or an operation with any that only serve it."""

    node: Node
    neuron: Neuron | None = None
    members: list[Node] = field(default_factory=list)
    """The nodes that it stands for, its own first."""
    uses: list[tuple[Node, Node]] = field(default_factory=list)
    """Each node that it takes from another part, and the member that takes it."""
    column: int = 0

    @property
    def can_unroll(self) -> bool:
        """Whether it is a neuron or a plain row of them, with one weight on each link."""
        if self.neuron is None or self.node.ndim > 1:
            return False
        dense = [term for term in self.neuron.terms if term.source_axis is not None]
        return all(term.source.ndim == 1 and term.weight is not None for term in dense)


class Plan(NamedTuple):
    """Which parts a scene shows, and how."""

    view: str
    groups: Sequence[Sequence[Part]]
    """Each becomes one symbol, unless it is a single part with `units`."""
    units: Mapping[Part, Sequence[int]]
    """The elements that get a symbol each."""


class Parts:
    """A graph's parts, each after those that it uses. Unless `merged`, each operation is a part."""

    def __init__(self, graph: Graph, merged: bool) -> None:
        self.merged = merged
        nodes = upstream(graph.outputs, operands_of)
        self._uses = Counter([*graph.outputs, *(n for node in nodes for n in set(operands_of(node)))])
        self._neurons = {
            n.output: n for n in (find_neurons(graph) if merged else ()) if _has_plain_weights(n)
        }
        self._outputs = set(graph.outputs)
        self._numerals: set[Node] = set()
        """Unnamed constants, and arithmetic on them alone, which a formula shows in place."""
        for node in nodes:
            is_fixed = isinstance(node, Constant) or (
                node.predecessors and self._numerals.issuperset(operands_of(node))
            )
            if is_fixed and not node.name and node not in self._outputs and node not in self._neurons:
                self._numerals.add(node)

        wanted = set(graph.outputs)
        found: list[Part] = []
        for node in reversed(nodes):
            if node in wanted:
                found.append(self._neuron_at(node) if node in self._neurons else self._operation_at(node))
                wanted.update(self.locate(used)[0] for used, _ in found[-1].uses)
        self.by_node = {part.node: part for part in reversed(found)}
        self.all = list(self.by_node.values())
        self.has_neurons = any(part.neuron for part in found)
        self._assign_columns()

    def locate(self, node: Node) -> tuple[Node, int | None]:
        """The part's node that holds this one, and the element: a[2] is found in a."""
        if not self.merged or node.op is not index or node.shape or node in self._outputs:
            return node, None
        base, key = node.predecessors[0], node.settings["key"]
        if len(key) == 1 and isinstance(key[0], int) and (isinstance(base, Input) or base in self._neurons):
            return base, key[0] % base.size
        return node, None

    def unrolled(self) -> list[Part]:
        """What can have a symbol for each element: layers, and vector inputs that are used element by element."""
        layers = [part for part in self.all if part.can_unroll]
        used = {source for part in layers for source in self.sources(part)}
        for part in self.all:
            located = (self.locate(node) for node, _ in part.uses)
            used.update(self.by_node[base] for base, element in located if element is not None)
        inputs = [part for part in self.all if part in used and isinstance(part.node, Input)]
        return [part for part in inputs + layers if part.node.ndim == 1 and part.node.size]

    def sources(self, part: Part) -> list[Part]:
        return list(dict.fromkeys(self.by_node[self.locate(used)[0]] for used, _ in part.uses))

    def successors(self, part: Part) -> list[Part]:
        return [other for other in self.all if part in self.sources(other)]

    def _neuron_at(self, node: Node) -> Part:
        neuron = self._neurons[node]
        members = list(dict.fromkeys([node, neuron.sum, *neuron.inner]))
        return Part(node, neuron, members, [(term.source, neuron.sum) for term in neuron.terms])

    def _operation_at(self, node: Node) -> Part:
        part = Part(node, None, [node])
        for member in part.members:  # the list grows as operands merge
            for operand in dict.fromkeys(operands_of(member)):
                if operand in self._numerals:
                    continue
                if self._merges(operand, member) and len(part.members) < _MOST_MERGED:
                    part.members.append(operand)
                else:
                    part.uses.append((operand, member))
        return part

    def _merges(self, operand: Node, successor: Node) -> bool:
        if self._uses[operand] > 1 or not operand.predecessors or operand in self._neurons:
            return False
        if not self.merged:
            return isinstance(successor.op, Marker) and not operand.name
        return self.locate(operand)[1] is None and (not operand.name or operand.op is stacked)

    def _assign_columns(self) -> None:
        """A neuron stands at its level. Other parts move up to their successors, if that shortens links."""
        sources = {part: self.sources(part) for part in self.all}
        successors: dict[Part, list[Part]] = {part: [] for part in self.all}
        for part in self.all:
            part.column = max((source.column + 1 for source in sources[part]), default=0)
            for source in sources[part]:
                successors[source].append(part)
        for part in reversed(self.all):
            later = successors[part]
            # A source that serves only this part, and has no sources itself, moves along with it.
            tied = sum(len(successors[source]) > 1 or bool(sources[source]) for source in sources[part])
            if later and not part.neuron and tied < len(later):
                part.column = min(successor.column for successor in later) - 1


def operands_of(node: Node) -> Sequence[Node]:
    """The predecessors that a node's value comes from, without those that only inform the engine."""
    return node.predecessors[:1] if isinstance(node.op, Marker | RowSum) else node.predecessors


def is_derivative(node: Node) -> bool:
    return node.op is derivative


def _has_plain_weights(neuron: Neuron) -> bool:
    """A weight that is computed has a graph of its own, which a box on a link would hide."""
    weights = [neuron.bias, *(term.weight for term in neuron.terms)]
    return not any(leaf_of(weight).predecessors for weight in weights if weight is not None)
