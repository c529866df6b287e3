"""Taking a graph's derivatives again, in a copy that follows the rules in `textbook`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from graphnn.calculus import grad, jacobian, jvp, second
from graphnn.graph import Node, scalar_of, upstream
from graphnn.graph.node import make_node
from graphnn.graph.origin import FORWARD, engine_pass, working_for
from graphnn.graph.walk import relink, with_definition
from graphnn.ops import arithmetic
from graphnn.ops.indexing import index
from graphnn.ops.markers import derivative
from graphnn.show.formula.textbook import DEFINITIONS, STAND_INS, idiom


def _is_rederived(node: Node) -> bool:
    """Whether the node is a derivative that records how it was taken."""
    return node.op is derivative and len(node.predecessors) > 2


def _parts(node: Node) -> Sequence[Node]:
    """The nodes that are copied before this one."""
    if _is_rederived(node):
        return node.predecessors[1:]
    return node.predecessors if node.op in STAND_INS or node.op in DEFINITIONS else with_definition(node)


@engine_pass
def textbook_copies(root: Node, since: int = 0, keep: Iterable[Node] = ()) -> dict[Node, Node]:
    """A copy of each node up to the root; the node itself where nothing changes, or if older than `since`.

    No copy bypasses a node in `keep`, or one at which a derivative is taken.
    """
    order = upstream([root], lambda node: _parts(node) if node.serial >= since else ())
    requests: dict[object, list[Node]] = {}
    kept = {*keep, *(node for node in order if node.serial < since)}
    for node in filter(_is_rederived, order):
        requests.setdefault(_request(node), []).append(node)
        kept.update(upstream(node.predecessors[2:], lambda n: n.predecessors[:1] if n.op is index else ()))

    image: dict[Node, Node] = {}
    for node in order:
        working_for.set((node, FORWARD))
        if node.serial < since:
            image[node] = node
        elif not _is_rederived(node):
            familiar = idiom(node, image, kept)
            image[node] = _copy(node, image) if familiar is None else familiar
        elif node not in image:
            siblings = requests[_request(node)]
            image.update(zip(siblings, _rederived(siblings, image), strict=True))
        if node.name:
            image[node].name = node.name
    return image


def _copy(node: Node, image: dict[Node, Node]) -> Node:
    operands = [image[operand] for operand in node.predecessors]
    has_fixed_exponent = node.op is arithmetic.power and scalar_of(operands[1]) is not None
    if node.op in STAND_INS and not has_fixed_exponent:
        return STAND_INS[node.op].build(operands, node.settings)
    if node.definition is None:
        return relink(node, operands)
    define = DEFINITIONS.get(node.op)
    definition = define(*operands, **node.settings) if define else image[node.definition]
    if definition is node.definition and node.predecessors == operands:
        return node
    return make_node(Node, node.op, node.shape, operands, node.settings, node.per_row, definition)


def _request(node: Node) -> object:
    """Derivatives with equal requests come from one pass."""
    is_alone = node.settings["method"] == "jvp"
    return node.serial if is_alone else (node.predecessors[1].serial, *node.settings.items())


def _rederived(siblings: list[Node], image: dict[Node, Node]) -> list[Node]:
    """Copies of the derivatives that share a request."""
    original, *operands = siblings[0].predecessors[1:]
    y, options = image[original], dict(siblings[0].settings)
    method = options.pop("method")
    if y is original and (method != "jvp" or all(image[operand] is operand for operand in operands)):
        return siblings
    if method == "jvp":
        copies, half = [image[operand] for operand in operands], len(operands) // 2
        return [jvp(y, dict(zip(copies[:half], copies[half:], strict=True)), unused="zero")]
    wrt = [image[sibling.predecessors[2]] for sibling in siblings]
    if method == "jacobian":
        return [jacobian(y, node, unused="zero") for node in wrt]
    return grad(y, wrt, unused="zero") if method == "grad" else second(y, wrt, **options, unused="zero")


def with_textbook_derivatives(root: Node, most: int | None = None) -> tuple[Node, dict[Node, Node]]:
    """The root with its derivatives taken again, and the original of each node that was copied.

    A graph of more than `most` nodes is left as it is.
    """
    found, seen = [root], {root}
    for node in found:
        found += [part for part in dict.fromkeys(_parts(node)) if part not in seen]
        seen.update(_parts(node))
        if most is not None and len(found) > most:
            return root, {}
    if not any(map(_is_rederived, found)):
        return root, {}
    image = textbook_copies(root)
    return image[root], {copy: node for node, copy in image.items() if copy is not node}
