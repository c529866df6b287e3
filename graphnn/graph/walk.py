"""Walking and rebuilding graphs, without recursion."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter, is_

from graphnn.graph.node import Node
from graphnn.graph.origin import FORWARD, engine_pass, working_for

by_creation = attrgetter("serial")


def upstream(
    outputs: Iterable[Node], follow: Callable[[Node], Iterable[Node]] = attrgetter("predecessors")
) -> list[Node]:
    """The outputs and all that they depend on, each node after its predecessors."""
    found = list(dict.fromkeys(outputs))
    seen = set(found)
    for node in found:
        for predecessor in follow(node):
            if predecessor not in seen:
                seen.add(predecessor)
                found.append(predecessor)
    found.sort(key=by_creation)
    return found


def with_definition(node: Node) -> Sequence[Node]:
    """For `upstream` to follow, so that it enters composites too."""
    return node.predecessors if node.definition is None else (node.definition, *node.predecessors)


def element_sources(node: Node) -> Iterator[Node]:
    """The nodes whose elements `node` only picks or rearranges; or else `node` itself.

    The branches take turns, so that the first source comes soon in a long chain and in a wide stack alike.
    """
    branches, seen = deque([iter([node])]), set[Node]()
    while branches:
        branch = branches.popleft()
        if (part := next((other for other in branch if other not in seen), None)) is None:
            continue
        seen.add(part)
        if sources := _picked_from(part):
            branches.append(iter(sources))
        else:
            yield part
        branches.append(branch)


def _picked_from(node: Node) -> Sequence[Node]:
    if node.definition is not None:
        return (node.definition,)
    return () if node.op.picks is None else node.predecessors[node.op.picks]


def relink(node: Node, predecessors: Sequence[Node]) -> Node:
    """The same operation and name on other predecessors; `node` itself if they are the same."""
    if all(map(is_, predecessors, node.predecessors)):
        return node
    copy = node.op.build(predecessors, node.settings)
    if node.name:
        copy.name = node.name
    return copy


@engine_pass
def substitute(
    outputs: Sequence[Node],
    replacements: Mapping[Node, Node],
    template: bool = False,
    apart: Container[Node] = (),
) -> list[Node]:
    """Copy the outputs with some nodes replaced. What is not downstream of those is shared, not copied.

    A copy's origin is its original, unless that is only a `template` which the engine fills in.
    The nodes in `apart` are never shared: if one is not copied, the copies reach it through a unary plus.
    """
    image = dict(replacements)
    for node in upstream(outputs, lambda node: () if node in replacements else node.predecessors):
        if node not in image:
            if not template:
                working_for.set((node, FORWARD))
            image[node] = relink(node, [image[predecessor] for predecessor in node.predecessors])
            if node in apart and image[node] is node:
                image[node] = +node
    return [image[output] for output in outputs]


def variables_of(nodes: Iterable[Node]) -> set[Node]:
    """All that the derivatives among the nodes are taken with respect to.

    A derivative is partial in whatever is plugged into it later. In case it is derived again, no path may
    lead from one of these to what was plugged in.
    """
    return {variable for node in nodes for variable in node.op.variables(node)}
