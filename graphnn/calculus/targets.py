"""What a derivative is taken with respect to: upstream nodes, or some elements of them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from graphnn.graph import Node, upstream
from graphnn.ops.indexing import index

Unused: TypeAlias = Literal["refuse", "zero"]


class Target(NamedTuple):
    node: Node
    base: Node | None
    """The upstream node that `node` is or indexes; None if y does not depend on it."""
    subscripts: list[Node]
    """The index nodes that lead from `base` to `node`."""

    def pick(self, like_base: Node) -> Node:
        """Take the target's elements from a node of the base's shape."""
        for subscript in self.subscripts:
            like_base = index.build([like_base, *subscript.predecessors[1:]], subscript.settings)
        return like_base


def find_targets(y: Node, nodes: Iterable[Node], unused: Unused) -> list[Target]:
    if unused not in ("refuse", "zero"):
        raise ValueError(f"unused is 'refuse' or 'zero', but got {unused!r}.")
    in_graph = set(upstream([y]))
    targets = []
    for node in nodes:
        if not isinstance(node, Node):
            raise TypeError(
                f"A derivative is taken with respect to a node or a list of nodes, but got {node!r:.60}. "
                "To find a node by name, use gn.Graph(y)[name]."
            )
        base, subscripts = node, []
        while base not in in_graph and base.op is index:
            subscripts.append(base)
            base = base.predecessors[0]
        if base not in in_graph and unused == "refuse":
            if y in set(upstream([node])):
                raise ValueError(
                    f"{y.label} does not depend on {node.label}, but the other way round. Are the arguments "
                    "swapped? What is differentiated comes first."
                )
            raise ValueError(
                f"{y.label} does not depend on {node.label}, which is probably a stale copy: each expression "
                "that you write is a new node. Use the node that y was built from, or pass unused='zero'."
            )
        targets.append(Target(node, base if base in in_graph else None, subscripts[::-1]))
    return targets
