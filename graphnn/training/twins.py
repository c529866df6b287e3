"""Sharing recipes between small errors of one form, since deriving them takes longer than a small fit does.

The recipes are those of a twin of the graph, so that none of the user's nodes is kept alive.
"""

from __future__ import annotations

from collections.abc import Container, Hashable
from functools import lru_cache
from typing import Any

from graphnn.graph import Graph, Node, Parameter
from graphnn.graph.node import make_node
from graphnn.graph.origin import engine_pass, working_for
from graphnn.ops import OPERATIONS
from graphnn.training.flat import Flat
from graphnn.training.recipes import Recipes, totalled

_MOST_NODES, _MOST_ELEMENTS, _FORMS_KEPT = 200, 2048, 4


def shared_recipes(graph: Graph, flat: Flat, fed: Container[Node]) -> tuple[Recipes, dict[Node, Node]] | None:
    """The recipes, and each node's twin in them.

    None if the graph is large, or has more to it than its form, the flat vector and the feed say.
    """
    fitted = set(flat.parameters)
    if len(graph) > _MOST_NODES or not all(node in fitted or node in fed for node in graph.parameters):
        return None
    place = {node: number for number, node in enumerate(graph.nodes)}
    form: list[Hashable] = [place[node] for node in flat.parameters]
    elements = 0
    for node in graph.nodes:
        elements += node.size
        if elements > _MOST_ELEMENTS or not _is_plain(node):
            return None
        links = [place[operand] for operand in node.predecessors]
        form.append((node.op, node.name, node.shape, node.origin, _particulars(node), *links))
    shelf = _shelf(tuple(form))
    if not shelf:
        copies: list[Any] = _copies(graph)
        parameters = [copies[place[node]] for node in flat.parameters]
        shelf.append((Recipes(totalled(copies[-1]), Flat(parameters)), copies))
    recipes, twins = shelf[0]
    return recipes, dict(zip(graph.nodes, twins, strict=True))


@lru_cache(maxsize=_FORMS_KEPT)
def _shelf(form: Hashable) -> list[tuple[Recipes, list[Node]]]:
    """Empty, if the form is new."""
    return []


def _is_plain(node: Node) -> bool:
    """Whether the user wrote it, with an operation of graphnn's own."""
    return isinstance(node.origin[0], str) and (
        not node.predecessors or OPERATIONS.get(node.op.name) is node.op
    )


def _particulars(node: Node) -> Hashable:
    if isinstance(node, Parameter):
        return None if node.trainable is None else node.trainable.tobytes()
    return repr(node.settings), None if node._value is None else node._value.tobytes()


@engine_pass
def _copies(graph: Graph) -> list[Node]:
    copies: dict[Node, Node] = {}
    for node in graph.nodes:
        working_for.set(node.origin)
        if node.predecessors:
            copy = node.op.build([copies[operand] for operand in node.predecessors], node.settings)
        else:
            copy = make_node(
                type(node), node.op, node.shape, (), node.settings, node.per_row, value=node._value
            )
        copy.name, copies[node] = node.name, copy
    return list(copies.values())
