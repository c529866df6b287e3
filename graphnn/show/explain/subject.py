"""What a derivation is about: the element or array that was asked for, in a graph that shows every link."""

from __future__ import annotations

import re

import numpy as np

from graphnn.calculus.targets import find_targets
from graphnn.graph import Constant, Graph, Node, upstream
from graphnn.graph.origin import FORWARD, engine_pass, working_for
from graphnn.ops.markers import derivative
from graphnn.show.explain.arrays import first_of
from graphnn.show.explain.elements import Element

_ELEMENT = re.compile(r"(?P<name>.+)\[(?P<index> *-?[0-9]+ *(?:, *-?[0-9]+ *)*)\]")


def find_subject(graph: Graph, wrt: Node | str, order: int) -> Element:
    """One element; or, with no index, a whole array."""
    y = graph.outputs[0]
    if y.size != 1:
        raise ValueError(
            f"explain needs a node with one element, but {y.label} has shape {y.shape}. "
            "Reduce it with np.sum, or pick an element."
        )
    node = find_named(graph, wrt) if isinstance(wrt, str) else wrt
    if not isinstance(node, Node):
        raise TypeError(
            f"explain follows one node, or its name, but got a {type(wrt).__name__}. Call it for each."
        )
    [target] = find_targets(y, [node], "zero")
    array = target.base
    if array is None:
        cause = (
            "The arguments are probably swapped: explain(y, w) derives ∂y/∂w."
            if y in Graph(node)
            else "Each expression that you write is a new node, so use the one that it was built from."
        )
        raise ValueError(f"{y.label} does not depend on {node.label}. {cause}")
    if node is array and array.size > 1 and order == 1:
        return Element(array)
    picked = target.pick(Constant(np.arange(array.size).reshape(array.shape)))
    if picked.size != 1 or picked.per_row:
        raise ValueError(
            f"explain follows one fixed element, or at order 1 a whole array, but {array.label} has shape "
            f"{array.shape}. Pick one, as in {first_of(array)}. gn.grad and gn.second give the numbers for "
            "all, and gn.formula prints them."
        )
    return Element(array, tuple(map(int, np.unravel_index(int(picked().item()), array.shape))))


def find_named(graph: Graph, typed: str) -> Node:
    """The node of that name, or an element of one: "W[0, 1]"."""
    match = _ELEMENT.fullmatch(typed)
    if match is None or typed in graph:
        return graph[typed]
    return graph[match["name"].strip()][tuple(map(int, match["index"].split(",")))]


@engine_pass
def spelled_out(graph: Graph, wrt: Node) -> dict[Node, Node]:
    """Each node's copy, in which a derivative is just its expression and shares nothing with a composite.

    Otherwise the engine would take it again wherever a factor is asked for, along links that are not shown.
    """
    derivatives = [node for node in graph.nodes if node.op is derivative]
    if wrt.predecessors and wrt in set(upstream(node.predecessors[1] for node in derivatives)):
        raise ValueError(
            f"{wrt.label} is an interior node under a derivative, whose expression does not show how "
            "it depends on that node. Explain the original with order=2, or follow an input or a parameter."
        )
    image: dict[Node, Node] = {}
    for node in graph.nodes:
        working_for.set((node, FORWARD))
        operands = [image[operand] for operand in node.predecessors]
        if node.op is derivative:
            image[node] = derivative.link(*operands[:2], method="contribution")
        else:
            image[node] = node.op.build(operands, node.settings) if operands else node
        image[node].name = node.name
    return image
