"""What each successor adds to the derivative at a node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from graphnn.calculus.derivatives import grad
from graphnn.calculus.passes import behind_derivatives
from graphnn.calculus.paths import Paths
from graphnn.calculus.reverse import backward
from graphnn.graph import Graph, Node, substitute, upstream
from graphnn.graph.walk import relink
from graphnn.ops.arrange import broadcast_to, zeros
from graphnn.ops.markers import derivative, keeping, probe

_Link: TypeAlias = tuple[Node, Node]


def contributions(y: Node) -> dict[Node, dict[Node, Node]]:
    """For each node with several successors, what comes back through each: the derivative at that link."""
    graph = Graph(y)
    forks = [node for node in graph.nodes if len(graph.successors(node)) > 1]
    links = [(node, successor) for node in forks for successor in graph.successors(node)]

    # A derivative within y reuses values that ε must not move. Nothing comes back through those uses.
    written = set(upstream([y], lambda node: node.predecessors[node.op is derivative :]))
    reused = {node for node in behind_derivatives(y) & written if node.predecessors}
    moved = [
        (n, after) for n, after in links if n in reused and after in written and after.op is not derivative
    ]
    terms = _at_links(graph, [link for link in links if link[0] not in reused], _as_built)
    terms |= _at_links(graph, moved, _anew)

    found: dict[Node, dict[Node, Node]] = {node: {} for node in forks}
    for link in links:
        node, successor = link
        expression = terms[link] if link in terms else keeping(zeros(node.shape), node)
        found[node][successor] = derivative(expression, y, method="contribution")
    return found


def _as_built(y: Node, probes: list[Node]) -> Sequence[Node | None]:
    adjoints = backward(Paths(y, probes), broadcast_to(1, y.shape))
    return [adjoints[node].whole(node) for node in probes]


def _anew(y: Node, probes: list[Node]) -> Sequence[Node | None]:
    return [gradient.predecessors[0] for gradient in grad(y, probes)]


def _at_links(
    graph: Graph, links: list[_Link], derive: Callable[[Node, list[Node]], Sequence[Node | None]]
) -> dict[_Link, Node]:
    """Differentiate a copy of the graph that has a probe on each link."""
    if not links:
        return {}
    wanted = set(links)
    image: dict[Node, Node] = {}
    probes: dict[_Link, Node] = {}
    for node in graph.nodes:
        for operand in dict.fromkeys(node.predecessors):
            if (operand, node) in wanted:
                probes[operand, node] = probe(image[operand])
        image[node] = relink(node, [probes.get((n, node), image[n]) for n in node.predecessors])
    derived = zip(probes, derive(image[graph.outputs[0]], list(probes.values())), strict=True)
    terms = {link: term for link, term in derived if term is not None}
    originals = {copy: node for node, copy in image.items()} | {at: link[0] for link, at in probes.items()}
    return dict(zip(terms, substitute(list(terms.values()), originals), strict=True))
