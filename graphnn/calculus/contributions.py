"""What each successor adds to the derivative at a node."""

from __future__ import annotations

from graphnn.calculus.paths import Paths
from graphnn.calculus.reverse import backward
from graphnn.graph import Constant, Graph, Node, substitute
from graphnn.graph.walk import relink
from graphnn.ops.arrange import broadcast_to, zeros
from graphnn.ops.markers import derivative, keeping, probe


def contributions(y: Node) -> dict[Node, dict[Node, Node]]:
    """For each node with several successors, what comes back through each: the derivative at that link."""
    graph = Graph(y)
    image: dict[Node, Node] = {}
    probes: dict[Node, dict[Node, Node]] = {}
    for node in graph.nodes:
        forks = [
            operand for operand in dict.fromkeys(node.predecessors) if len(graph.successors(operand)) > 1
        ]
        for operand in forks:
            probes.setdefault(operand, {})[node] = probe(image[operand])
        image[node] = relink(node, [probes[n][node] if n in probes else image[n] for n in node.predecessors])
    if not probes:
        return {}

    links = [(node, successor, link) for node in probes for successor, link in probes[node].items()]
    adjoints = backward(Paths(image[y], [link for _, _, link in links]), broadcast_to(Constant(1), y.shape))
    terms = [adjoints[link].whole(link) for _, _, link in links]
    originals = {copy: node for node, copy in image.items()} | {link: node for node, _, link in links}
    restored = iter(substitute([term for term in terms if term is not None], originals))
    found: dict[Node, dict[Node, Node]] = {node: {} for node in probes}
    for (node, successor, _), term in zip(links, terms, strict=True):
        expression = keeping(zeros(node.shape), node) if term is None else next(restored)
        found[node][successor] = derivative(expression, y, method="contribution")
    return found
