"""A user's own Python function as one node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphnn.graph import Constant, Input, Node, Op, Parameter, Placeholder, as_node, substitute, upstream
from graphnn.graph.compose import name_of
from graphnn.graph.walk import variables_of, with_definition
from graphnn.ops.kinds import Composite
from graphnn.ops.markers import keeping


class Function(Composite):
    """A composite whose definition was recorded from one call of a user's function.

    `body` is that call's result, over `arguments`, which are placeholders. The Python function is not kept.
    """

    def __init__(self, name: str, arguments: Sequence[Node], body: Node) -> None:
        super().__init__(name, self._instance)
        self.arguments = arguments
        self.body = body

    def _instance(self, *operands: Node) -> Node:
        return substitute([self.body], dict(zip(self.arguments, operands, strict=True)))[0]


def link_function(function: Callable[..., Any], predecessors: Sequence[Any]) -> Node:
    """One new node that applies an operation or a function to the predecessors."""
    if isinstance(function, Op):
        return function.link(*predecessors)
    if not callable(function):
        raise TypeError(f"Node takes a function and then its operands, but got {function!r:.60} first.")
    operands = [as_node(predecessor) for predecessor in predecessors]
    if isinstance(function, np.ufunc):
        return as_node(function(*operands))
    boundary = Placeholder().serial  # the nodes that the function builds come after this
    arguments: list[Node] = [Placeholder(operand.shape, operand.per_row) for operand in operands]
    result = function(*arguments)
    if result is None or isinstance(result, tuple):
        raise TypeError(
            f"The function {name_of(function)} must return one node, but returned {result!r:.60}."
        )
    body = _with_variables_apart(as_node(result), arguments, operands, boundary)

    # Nodes that the function uses without being given them become further operands.
    inside = upstream([body], lambda node: node.predecessors if node.serial > boundary else ())
    captured = [
        node
        for node in inside
        if isinstance(node, Input | Parameter) or (node.serial < boundary and not isinstance(node, Constant))
    ]
    stand_ins: dict[Node, Node] = {node: Placeholder(node.shape, node.per_row) for node in captured}
    [body] = substitute([body], stand_ins)
    used = set(inside)
    if ignored := [argument for argument in arguments if argument not in used]:
        body = keeping(body, *ignored)
    return Function(name_of(function), [*arguments, *stand_ins.values()], body).build(operands + captured)


def _with_variables_apart(body: Node, arguments: list[Node], operands: list[Node], boundary: int) -> Node:
    """Keep a derivative that the function takes partial in the operands that are plugged in later."""
    made_here = upstream([body], lambda node: with_definition(node) if node.serial > boundary else ())
    variables = variables_of(node for node in made_here if node.serial > boundary)
    if not variables:
        return body
    outer = upstream(operands) if any(node.serial < boundary for node in variables) else []
    return substitute([body], {}, apart=variables.intersection([*arguments, *outer]))[0]
