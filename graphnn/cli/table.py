"""The forward and backward table of a formula."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count

from graphnn.checking.truth import derive
from graphnn.checking.words import slope, subject
from graphnn.graph import Constant, Graph, Node
from graphnn.runtime import Trace, trace
from graphnn.show.formula import brief, formula
from graphnn.show.text import name, number, width

_DIGITS = 6
_MOST_TERMS = 4


def step_names(graph: Graph) -> dict[Node, str]:
    """v1, v2, … for the unnamed results, so that the table, a derivation and a diagram all agree."""
    free = (label for step in count(1) if (label := f"v{step}") not in graph)
    return {node: next(free) for node in graph if not node.name and not isinstance(node, Constant)}


def table(y: Node, at: Mapping[str, float], order: int) -> str:
    traced, top = trace(y, at, order), subject(y)
    lines = [["node", "value", *[f"∂{top}/∂node", f"∂²{top}/∂node²"][:order], f"∂{top}/∂node by successor"]]
    for node in traced.graph:
        if node.name:
            step = name(node.name) + (f" = {brief(node)}" if node.predecessors else "")
            columns = (traced.value, traced.grad, traced.second)[: order + 1]
            lines.append([step, *(number(column[node], _DIGITS) for column in columns), _terms(traced, node)])
    if not any(line[-1] for line in lines[1:]):
        lines = [line[:-1] for line in lines]
    widths = [max(map(width, column)) for column in zip(*lines, strict=True)]
    return "\n".join("   ".join(map(_padded, line, widths)).rstrip() for line in lines)


def _padded(cell: str, room: int) -> str:
    return cell + " " * (room - width(cell))


def _terms(traced: Trace, node: Node) -> str:
    """What each of several successors adds to the node's derivative: 0.5 (v₁) + 5 (v₂)."""
    if len(traced.graph.successors(node)) < 2:
        return ""
    terms = [
        f"{number(value, _DIGITS)} ({name(str(n.name))})" for n, value in traced.contributions(node).items()
    ]
    return " + ".join(terms[:_MOST_TERMS] + ["…"] * (len(terms) > _MOST_TERMS)).replace("+ −", "− ")


def derivatives(y: Node, order: int) -> str:
    """With no point to make a table at, the derivatives as formulas."""
    inputs = Graph(y).inputs
    return "\n".join(
        f"{slope(y, node, k)} = {formula(derivative)}"
        for k in range(1, order + 1)
        for node, derivative in zip(inputs, derive(y, inputs, k), strict=True)
    )
