"""The derivative rules in textbooks, for printing.

The engine's own rules guard against overflow, cancellation and 0·∞, and those guards would bury the
mathematics: the gradient of a cross-entropy should read softmax(s) − onehot(z). Here a few operations have
plain stand-ins, which `rederive` puts in their place.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphnn.graph import Array, Constant, Node, Op, Shape
from graphnn.ops import (
    activations,
    arithmetic,
    exponential,
    logarithms,
    norms,
    softmax,
    special,
    statistics,
    trigonometric,
)
from graphnn.ops.indexing import index
from graphnn.ops.kinds import Elementwise, Factorisation, Primitive
from graphnn.ops.reductions import summed, with_axes_kept
from graphnn.rewrite.patterns import Lens, pattern


def _plain(op: Elementwise, partials: Callable[..., Sequence[Any]]) -> Elementwise:
    """The same operation under another identity, so that no stable form replaces it."""
    return Elementwise(op.name, op.value, partials, symbol=op.symbol)


spread = Elementwise("spread", lambda o: o * (1 - o), lambda o, result: (1 - 2 * o,))
"""o·(1 − o) as one operation, which keeps it a factor of the second derivative."""

_logistic = _plain(activations.logistic, lambda x, result: (spread(result),))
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


_PARTIALS: dict[Elementwise, Callable[..., Sequence[Any]]] = {
    activations.softplus: lambda x, result: (_logistic(x),),
    exponential.tanh: lambda x, result: (1 - result**2,),
    exponential.log2: lambda x, result: (1 / x / np.log(Constant(2)),),
    exponential.log10: lambda x, result: (1 / x / np.log(Constant(10)),),
    logarithms.logaddexp: lambda x, y, result: (_logistic(x - y), _logistic(y - x)),
    special.erf: lambda x, result: (2 / sqrt(Constant(np.pi)) * np.exp(-(x**2)),),
    trigonometric.arcsinh: lambda x, result: (1 / sqrt(x**2 + 1),),
    trigonometric.arccosh: lambda x, result: (1 / sqrt(x**2 - 1),),
    trigonometric.arctan2: lambda y, x, result: (x / (x**2 + y**2), -y / (x**2 + y**2)),
}

STAND_INS: dict[Op, Op] = {
    activations.logistic: _logistic,
    arithmetic.power: power,
    arithmetic.sqrt: sqrt,
    softmax.softmax: _softmax,
    statistics.PROD: _prod,
    **{op: _plain(op, partials) for op, partials in _PARTIALS.items()},
}
"""Operations that are replaced."""

DEFINITIONS: dict[Op, Callable[..., Node]] = {
    norms.LENGTH: partial(_reduced, length),
    softmax.logsumexp: partial(_reduced, _logsumexp),
    softmax.log_softmax: lambda x, axes: x - _reduced(_logsumexp, x, axes, keepdims=True),
    softmax.cross_entropy: _cross_entropy,
}
"""Composites that keep their names, and get another definition."""


_WRITTEN_LOGISTICS = (
    pattern(lambda x: 1 / (1 + np.exp(x)), lambda x: x),
    pattern(lambda x: np.exp(x) / (1 + np.exp(x)), lambda x: x),
)


def idiom(node: Node, image: dict[Node, Node], keep: Container[Node]) -> Node | None:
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
            logit = index.build([x, *map(image.__getitem__, indices)], picked.settings)
            return logit - _logsumexp(x, axes=(-1,))
    return None
