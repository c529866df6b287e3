"""Tuples and lists of nodes. They search and compare by identity, because `==` on nodes builds a node."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphnn.graph.node import Node


class _ByIdentity:
    __slots__ = ()

    def __contains__(self: Any, node: object) -> bool:
        return id(node) in map(id, self)

    def __eq__(self: Any, other: object) -> bool:
        return isinstance(other, tuple | list) and list(map(id, self)) == list(map(id, other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def count(self: Any, node: object) -> int:
        return list(map(id, self)).count(id(node))

    def index(self: Any, node: object, *bounds: Any) -> int:
        if node not in self:
            raise ValueError(f"{node!r} is not among these nodes.")
        return list(map(id, self)).index(id(node), *bounds)


class Predecessors(_ByIdentity, tuple["Node", ...]):
    """A node's operands. The engine indexes them all the time, so indexing is left to the plain tuple."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __add__(self, others: tuple[Any, ...]) -> Nodes:
        return Nodes(super().__add__(others))

    def __repr__(self) -> str:
        hidden = [f"… and {len(self) - 20:,} more"] if len(self) > 20 else []
        return f"({', '.join([*map(repr, self[:20]), *hidden])})"


class Nodes(Predecessors):
    """A tuple of nodes on which `in`, `==` and `index` work, as they do on its slices."""

    __slots__ = ()

    if not TYPE_CHECKING:  # the tuple's own signatures hold

        def __getitem__(self, key):
            found = super().__getitem__(key)
            return Nodes(found) if isinstance(key, slice) else found


class NodeList(_ByIdentity, list["Node"]):
    """A list of nodes on which `in`, `==` and `index` work, as they do on its slices."""

    __slots__ = ()

    if not TYPE_CHECKING:

        def __getitem__(self, key):
            found = super().__getitem__(key)
            return NodeList(found) if isinstance(key, slice) else found

        def __add__(self, others):
            return NodeList([*self, *others]) if isinstance(others, list) else NotImplemented
