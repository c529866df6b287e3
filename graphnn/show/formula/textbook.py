"""Derivatives taken again by the rules in textbooks, to be printed.

The engine's own rules guard against overflow, cancellation and 0·∞, and those guards would bury the
mathematics: the gradient of a cross-entropy should read softmax(s) − onehot(z). So before a derivative is
written, its graph is copied with plain stand-ins for a few operations, and differentiated anew.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphnn.calculus import grad, jacobian, jvp, second
from graphnn.graph import Array, Node, Op, Shape, scalar_of, upstream
from graphnn.graph.node import make_node
from graphnn.graph.origin import FORWARD, engine_pass, working_for
from graphnn.graph.walk import relink, with_definition
from graphnn.ops import activations, arithmetic, exponential, norms, softmax, statistics
from graphnn.ops.indexing import index
from graphnn.ops.kinds import Elementwise, Factorisation, Primitive
from graphnn.ops.markers import derivative
from graphnn.ops.reductions import summed, with_axes_kept
from graphnn.rewrite.patterns import Lens, pattern


def _plain(op: Elementwise, partials: Callable[..., Sequence[Any]]) -> Elementwise:
    """The same operation under another identity, so that no stable form replaces it."""
    return Elementwise(op.name, op.value, partials, symbol=op.symbol)


spread = Elementwise("spread", lambda o: o * (1 - o), lambda o, result: (1 - 2 * o,))
"""o·(1 − o) as one operation, which keeps it a factor of the second derivative."""

_logistic = _plain(activations.logistic, lambda x, result: (spread(result),))
_softplus = _plain(activations.softplus, lambda x, result: (_logistic(x),))
_tanh = _plain(exponential.tanh, lambda x, result: (1 - result**2,))
sqrt = _plain(arithmetic.sqrt, lambda x, result: (1 / (2 * result),))
power: Elementwise = _plain(arithmetic.power, lambda x, y, result: (y * power(x, y - 1), result * np.log(x)))


def _logsumexp_value(x: Array, axes: Shape) -> Any:
    peak = x.max(axes, keepdims=True)
    return np.log(np.exp(x - peak).sum(axes)) + peak.squeeze(axes)


def _sum_kept(x: Node, axes: Shape) -> Node:
    return with_axes_kept(summed(x, axes=axes), x, axes)


_softmax = Factorisation(
    "softmax",
    lambda x, axes: np.exp(x - np.expand_dims(_logsumexp_value(x, axes), axes)),
    lambda x, axes: x,
    lambda tangents, x, p, axes: p * (tangents[0] - _sum_kept(p * tangents[0], axes)),
)


def _reduction(
    op: Op, value: Callable[..., Any], slope: Callable[[Node, Node, Shape], Node]
) -> Factorisation:
    """`slope(x, result, axes)` gets the result with its axes kept."""

    def tangent(tangents: Sequence[Node], x: Node, result: Node, axes: Shape) -> Node:
        return summed(slope(x, with_axes_kept(result, x, axes), axes) * tangents[0], axes=axes)

    def shape(x: Shape, axes: Shape) -> Shape:
        return tuple(size for axis, size in enumerate(x, -len(x)) if axis not in axes)

    return Factorisation(op.name, value, shape, tangent, symbol=op.symbol)


_logsumexp = _reduction(softmax.logsumexp, _logsumexp_value, lambda x, _, axes: _softmax(x, axes=axes))
_prod = _reduction(statistics.PROD, lambda x, axes: x.prod(axes), lambda x, result, _: result / x)
length = _reduction(norms.LENGTH, lambda x, axes: np.sqrt((x * x).sum(axes)), lambda x, result, _: x / result)
onehot = Primitive(
    "onehot", lambda labels, size: labels[..., None] == np.arange(size), lambda labels, size: (*labels, size)
)


def _reduced(op: Op, x: Node, axes: Shape, keepdims: bool = False) -> Node:
    reduced = op(x, axes=axes)
    return with_axes_kept(reduced, x, axes) if keepdims else reduced


def _cross_entropy(logits: Node, target: Node) -> Node:
    if target.shape == logits.shape:
        return (target * (_reduced(_logsumexp, logits, (-1,), keepdims=True) - logits)).sum()
    return _logsumexp(logits, axes=(-1,)).sum() - (onehot(target, size=logits.shape[-1]) * logits).sum()


_STAND_INS: dict[Op, Op] = {
    activations.logistic: _logistic,
    activations.softplus: _softplus,
    exponential.tanh: _tanh,
    arithmetic.power: power,
    arithmetic.sqrt: sqrt,
    softmax.softmax: _softmax,
    statistics.PROD: _prod,
}
_DEFINITIONS: dict[Op, Callable[..., Node]] = {
    norms.LENGTH: partial(_reduced, length),
    softmax.logsumexp: partial(_reduced, _logsumexp),
    softmax.log_softmax: lambda x, axes: x - _reduced(_logsumexp, x, axes, keepdims=True),
    softmax.cross_entropy: _cross_entropy,
}


_WRITTEN_LOGISTICS = (
    pattern(lambda x: 1 / (1 + np.exp(x)), lambda x: x),
    pattern(lambda x: np.exp(x) / (1 + np.exp(x)), lambda x: x),
)


def _idiom(node: Node, image: dict[Node, Node], keep: Container[Node]) -> Node | None:
    """A copy of a logistic that was written out, or of log(softmax(x)[i]), that has the familiar derivative."""
    lens = Lens({}, keep)
    if node.op is arithmetic.divide:
        falling, rising = (rule.replace(node, lens) for rule in _WRITTEN_LOGISTICS)
        if falling is not None:
            return _logistic(-image[falling])
        return None if rising is None else _logistic(image[rising])
    if node.op is exponential.log and (picked := lens.open(node.predecessors[0], index)) is not None:
        p, *indices = picked.predecessors
        if p.ndim == 1 and lens.open(p, softmax.softmax) is not None:
            x = image[p.predecessors[0]]
            return index.build([x, *map(image.__getitem__, indices)], picked.settings) - _logsumexp(
                x, axes=(-1,)
            )
    return None


def _is_rederived(node: Node) -> bool:
    return node.op is derivative and len(node.predecessors) > 2


def _parts(node: Node) -> Sequence[Node]:
    if _is_rederived(node):
        return node.predecessors[1:]
    return node.predecessors if node.op in _STAND_INS or node.op in _DEFINITIONS else with_definition(node)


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
            idiom = _idiom(node, image, kept)
            image[node] = _copy(node, image) if idiom is None else idiom
        elif node not in image:
            siblings = requests[_request(node)]
            image.update(zip(siblings, _rederived(siblings, image), strict=True))
        if node.name:
            image[node].name = node.name
    return image


def _copy(node: Node, image: dict[Node, Node]) -> Node:
    operands = [image[operand] for operand in node.predecessors]
    has_fixed_exponent = node.op is arithmetic.power and scalar_of(operands[1]) is not None
    if node.op in _STAND_INS and not has_fixed_exponent:
        return _STAND_INS[node.op].build(operands, node.settings)
    if node.definition is None:
        return relink(node, operands)
    define = _DEFINITIONS.get(node.op)
    definition = define(*operands, **node.settings) if define else image[node.definition]
    if definition is node.definition and node.predecessors == operands:
        return node
    return make_node(Node, node.op, node.shape, operands, node.settings, node.per_row, definition)


def _request(node: Node) -> object:
    """Derivatives with equal requests come from one pass."""
    is_alone = node.settings["method"] == "jvp"
    return node.serial if is_alone else (node.predecessors[1].serial, *node.settings.items())


def _rederived(siblings: list[Node], image: dict[Node, Node]) -> list[Node]:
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


def by_the_book(root: Node, most: int | None = None) -> tuple[Node, dict[Node, Node]]:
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
