"""A read-only view of everything upstream of some outputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from graphnn.graph.leaves import Input, Parameter, as_node
from graphnn.graph.node import Node
from graphnn.graph.sequences import Nodes
from graphnn.graph.walk import substitute, upstream, variables_of, with_definition


@runtime_checkable
class HasError(Protocol):
    """Anything that stands for its error node, as a network does."""

    @property
    def error(self) -> Node: ...


def error_node(thing: Node | HasError) -> Node:
    """The node that `thing` is or stands for."""
    node = thing if isinstance(thing, Node) else getattr(thing, "error", None)
    if not isinstance(node, Node):
        raise TypeError(
            f"Expected a node or a network, but got {thing!r:.60}. Build the expression from gn.Input and "
            "gn.Parameter, and pass the result without calling it."
        )
    return node


class Graph:
    """Everything upstream of some outputs.

    Examples
    --------
    >>> x = Input("x")
    >>> u = (x * x).named("u")
    >>> graph = Graph(u + u * u)
    >>> len(graph.nodes), len(graph.successors("u")), graph["u"] is u
    (4, 2, True)
    """

    def __init__(self, *outputs: Node) -> None:
        for output in outputs:
            if not isinstance(output, Node):
                raise TypeError(
                    f"A graph's outputs are nodes, but got {output!r:.60}. Unpack a list with Graph(*nodes); "
                    "for a network, say .output or .error."
                )
        self.outputs = Nodes(outputs)
        self.nodes = Nodes(upstream(outputs))
        """All nodes, each after its predecessors."""
        self._named: dict[str, list[Node]] = {}
        for node in self.nodes:
            if node.name:
                self._named.setdefault(node.name, []).append(node)
        for name, holders in self._named.items():
            if len(holders) > 1 and any(isinstance(holder, Input) for holder in holders):
                raise ValueError(
                    f"Input {name!r} shares its name with another node of this graph. "
                    "Make the input once and reuse it, or rename one of them."
                )

    @cached_property
    def inputs(self) -> Nodes:
        return Nodes(node for node in self.nodes if isinstance(node, Input))

    @cached_property
    def parameters(self) -> Nodes:
        """The parameters, in order of creation."""
        return Nodes(node for node in self.nodes if isinstance(node, Parameter))

    @cached_property
    def links(self) -> tuple[Nodes, ...]:
        """A (predecessor, successor) pair for each operand of each node."""
        return tuple(Nodes((operand, node)) for node in self.nodes for operand in node.predecessors)

    @cached_property
    def initial(self) -> Nodes:
        """The nodes with no predecessor."""
        return Nodes(node for node in self.nodes if not node.predecessors)

    @cached_property
    def final(self) -> Nodes:
        """The nodes with no successor."""
        return Nodes(node for node in self.nodes if not self._successors[node])

    @cached_property
    def levels(self) -> tuple[Nodes, ...]:
        """The nodes grouped by their longest distance from an initial node."""
        level: dict[Node, int] = {}
        groups: dict[int, list[Node]] = {}
        for node in self.nodes:
            level[node] = max((level[operand] + 1 for operand in node.predecessors), default=0)
            groups.setdefault(level[node], []).append(node)
        return tuple(map(Nodes, groups.values()))

    @cached_property
    def _members(self) -> set[Node]:
        return set(self.nodes)

    @cached_property
    def _successors(self) -> dict[Node, list[Node]]:
        successors: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for operand in dict.fromkeys(node.predecessors):
                successors[operand].append(node)
        return successors

    def successors(self, node: Node | str) -> Nodes:
        """The nodes of this graph that use `node`, each once."""
        return Nodes(self._successors[self[node]])

    def replace(self, replacements: Mapping[Any, Any]) -> Graph:
        """A new graph in which each old node, given by itself or by name, is replaced by its new one."""
        return Graph(*self.replaced_outputs(replacements.items()))

    def replaced_outputs(self, replacements: Iterable[tuple[Node | str, Any]]) -> list[Node]:
        """The outputs of `replace`."""
        image = {self[old]: as_node(new) for old, new in replacements}
        # A derivative stays partial: a unary plus keeps each of its variables apart from what is plugged in.
        variables = variables_of(upstream(self.outputs, with_definition))
        feeding = variables.intersection(upstream(image.values())) if variables else ()
        for old, new in image.items():
            if new.shape != old.shape:
                raise ValueError(
                    f"{old.label} has shape {old.shape}, so {new.label} of shape {new.shape} cannot take "
                    "its place. Reshape or index the new node."
                )
            if old in variables:
                image[old] = +new
        return substitute(self.outputs, image, apart=feeding)

    def __getitem__(self, key: Node | str) -> Node:
        """The node with this name. A node of this graph is returned as it is."""
        if isinstance(key, Node):
            if key not in self._members:
                raise KeyError(f"{key.label} is not in this graph. Was it rebuilt after the graph was?")
            return key
        holders = self._named.get(key, [])
        if len(holders) > 1:
            raise KeyError(f"{len(holders)} nodes are named {key!r}. Use the node itself, or rename them.")
        if not holders:
            raise KeyError(f"No node is named {key!r}. {suggest(str(key), self._named)}")
        return holders[0]

    def __contains__(self, key: object) -> bool:
        return key in (self._members if isinstance(key, Node) else self._named)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        counts = {"node": len(self), "input": len(self.inputs), "parameter": len(self.parameters)}
        return "<Graph: " + ", ".join(f"{n:,} {kind}{'s' * (n != 1)}" for kind, n in counts.items()) + ">"


def suggest(typed: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or lists the first few."""
    from difflib import get_close_matches

    known = list(names)
    if close := get_close_matches(typed, known, n=1):
        return f"Did you mean {close[0]!r}?"
    listed = ", ".join(map(repr, known[:20])) + f" and {len(known) - 20:,} more" * (len(known) > 20)
    return f"The names are {listed}." if known else "There are no names to choose from."
