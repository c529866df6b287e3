"""The operation: a function object that links nodes, or computes on numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self, SupportsIndex, overload

import graphnn.graph as graph
from graphnn.graph.node import NO_SETTINGS, Node, Settings, Shape, make_node

_LISTS = (list, tuple)


class Op:
    """What a node does with its predecessors. The kinds of operation are subclasses, in `graphnn.ops`."""

    picks: slice | None = None
    """The operands whose elements it only picks or rearranges, so that conditions and indices stay such."""

    def __init__(self, name: str, *, symbol: str | None = None, dtype: type = float) -> None:
        self.name = self.__name__ = name
        self.symbol = symbol or name
        """How formulas and diagrams write it."""
        self.dtype = dtype

    def described(self, doc: str) -> Self:
        """Give a public operation the text that `help` shows."""
        self.__doc__ = doc
        return self

    def shape(self, operands: Sequence[Node], settings: Settings) -> Shape:
        """The shape of the result. Raises ValueError if the operands do not fit."""
        raise TypeError(f"A node of kind {self.name!r} has no predecessors.")

    def build(self, operands: Sequence[Node], settings: Settings = NO_SETTINGS) -> Node:
        """Link a new node to `operands`."""
        per_row = False
        for operand in operands:
            per_row = per_row or operand.per_row
        return make_node(Node, self, self.shape(operands, settings), operands, settings, per_row)

    def variables(self, node: Node) -> Sequence[Node]:
        """If `node` is a derivative, the nodes that it is taken with respect to."""
        return ()

    def link(self, *operands: Any, **settings: Any) -> Node:
        """Link a new node to `operands`, of which plain numbers become constants."""
        for operand in operands:
            if not isinstance(operand, Node):
                return self.build(tuple(map(graph.as_node, operands)), settings)
        return self.build(operands, settings)

    @overload
    def __call__(self, first: Node, /, *others: Any, **settings: Any) -> Node: ...
    @overload
    def __call__(self, first: Any, second: Node, /, *others: Any, **settings: Any) -> Node: ...
    @overload
    def __call__(self, *operands: Any, **settings: Any) -> Any: ...
    def __call__(self, *operands: Any, **settings: Any) -> Any:
        if settings and (named := [key for key, value in settings.items() if isinstance(value, Node)]):
            raise TypeError(f"{self.name} takes its operands by position. Leave out {named[0]}=.")
        return computed_unless_nodes(self.link(*operands, **settings), operands)

    def __rshift__(self, then: Callable[..., Any]) -> Any:
        return graph.compose(self, then)

    def __rrshift__(self, first: Callable[..., Any]) -> Any:
        return graph.compose(first, self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return graph.pickling.reduce_operation(self) or super().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: object = None) -> Self:
        """An operation never changes, so copies of a graph share it, as they would a function."""
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<operation {self.name}>"


def holds_nodes(argument: object) -> bool:
    """Whether `argument` is a node, or nested lists with a node somewhere inside."""
    return isinstance(argument, Node) or (isinstance(argument, _LISTS) and any(map(holds_nodes, argument)))


def computed_unless_nodes(result: Node, arguments: Sequence[object]) -> Any:
    """`result` itself if it was built from nodes; its value if it was built from numbers alone."""
    return result if holds_nodes(arguments) else result()
