"""Splitting a request into passes, so that each node's derivative is that with respect to ε in node + ε.

Two things stand in the way. A stable form may bypass an interior node. And a derivative's expression
reuses values, as o·(1 − o) does, that ε must not move: such a derivative is taken again, behind probes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from graphnn.calculus.paths import Paths
from graphnn.graph import Constant, Node, substitute, upstream
from graphnn.graph.origin import FORWARD, engine_pass, working_for
from graphnn.graph.walk import relink, with_definition
from graphnn.ops.markers import derivative, probe

Rederive: TypeAlias = Callable[[Sequence[Node], Mapping[Node, Node]], list[Node]]
"""Takes derivative nodes of one y by one method, and images of their operands; derives them anew."""


class Pass(NamedTuple):
    paths: Paths
    source_of: dict[Node, Node]
    """For each requested node that this pass serves, its source on the paths."""
    originals: dict[Node, Node]

    def restored(self, results: Sequence[Node]) -> list[Node]:
        """The results in terms of the user's own nodes, so that they print by name."""
        return substitute(results, self.originals) if self.originals else list(results)


def passes(y: Node, nodes: Sequence[Node], rederive: Rederive) -> Iterator[Pass]:
    """Passes that between them serve each of the nodes once. Usually there is one, on y itself."""
    behind = behind_derivatives(y) if any(node.predecessors for node in nodes) else set()
    # Rules may have been specialised to a constant's value, so it needs a probe too.
    probed = {n: None for n in nodes if isinstance(n, Constant) or (n.predecessors and n in behind)}
    for group, as_built in _by_depth(y, list(probed)):
        copy, probes, originals = _with_probes(y, group, as_built, rederive)
        yield Pass(Paths(copy, probes.values()), probes, originals)
    if plain := [node for node in nodes if node not in probed]:
        paths = Paths(y, plain, keep=False)
        yield Pass(paths, {node: node for node in plain if node not in paths.bypassed}, {})
        if bypassed := [node for node in plain if node in paths.bypassed]:
            yield Pass(Paths(y, bypassed), {node: node for node in bypassed}, {})


def behind_derivatives(y: Node) -> set[Node]:
    """The nodes whose values the expression of a derivative within y may reuse."""
    earlier = [node for node in upstream([y], with_definition) if node.op is derivative]
    return set(upstream([node.predecessors[1] for node in earlier]))


def _made_from(node: Node) -> Sequence[Node]:
    """What it takes to build a node again. For a derivative, that is not its expression."""
    return node.predecessors[1:] if _can_rederive(node) else with_definition(node)


def _by_depth(y: Node, nodes: list[Node]) -> Iterator[tuple[list[Node], set[Node]]]:
    """Groups of nodes, each with the derivatives that must stay as built, as their expressions may hold it."""
    written = set(upstream([y], _made_from)) if nodes else set()
    if ordinary := [node for node in nodes if node in written]:
        yield ordinary, set()
    if len(ordinary) == len(nodes):
        return
    earlier = list(filter(_can_rederive, upstream([y], with_definition)))
    behind = {of: set(upstream([of], with_definition)) for of in {d.predecessors[1] for d in earlier}}
    groups: dict[frozenset[Node], list[Node]] = {}
    for node in nodes:
        if node not in written:
            groups.setdefault(frozenset(of for of in behind if node not in behind[of]), []).append(node)
    for unmoved, group in groups.items():
        yield group, {node for node in earlier if node.predecessors[1] in unmoved}


@engine_pass
def _with_probes(
    y: Node, nodes: Sequence[Node], as_built: set[Node], rederive: Rederive
) -> tuple[Node, dict[Node, Node], dict[Node, Node]]:
    """A copy of y with a probe after each of the nodes; the probe for each; and the original of each copy."""

    def parts(node: Node) -> Sequence[Node]:
        return node.predecessors if node in as_built else _made_from(node)

    order = upstream([y], parts)
    siblings: dict[object, list[Node]] = {}
    for node in filter(_can_rederive, order):
        siblings.setdefault(_request(node), []).append(node)

    wanted = set(nodes)
    image: dict[Node, Node] = {}
    rederived: dict[Node, Node] = {}
    originals: dict[Node, Node] = {}
    for node in order:
        working_for.set((node, FORWARD))
        if all(image[part] is part for part in parts(node)):
            copy = node
        elif node.definition is not None:
            copy = image[node.definition]
        elif _can_rederive(node) and node not in as_built:
            if node not in rederived:
                group = siblings[_request(node)]
                rederived.update(zip(group, rederive(group, image), strict=True))
            copy = rederived[node]
        else:
            copy = relink(node, [image[part] for part in node.predecessors])
        image[node] = probe(copy) if node in wanted else copy
        if image[node] is not node:
            originals[image[node]] = originals[copy] = node
    return image[y], {node: image[node] for node in nodes}, originals


def _can_rederive(node: Node) -> bool:
    return node.op is derivative and len(node.predecessors) > 2


def _request(node: Node) -> object:
    """Derivatives with equal requests come from one pass."""
    if node.settings["method"] == "jvp":
        return node.serial
    return node.predecessors[1].serial, *node.settings.items()
