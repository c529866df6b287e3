"""einsum, and the products that are special cases of it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from graphnn.graph import Node, Shape, as_node
from graphnn.ops import reductions
from graphnn.ops.arrange import broadcast_to, ravel, reshape, transpose
from graphnn.ops.assembly import DIAGONAL
from graphnn.ops.dispatch import implements, plain
from graphnn.ops.indexing import stack
from graphnn.ops.kinds import Composite, misfit
from graphnn.ops.products import Labels, contract, dot
from graphnn.ops.shaping import moveaxis

_LETTERS = ascii_uppercase + ascii_lowercase


class _Factor(NamedTuple):
    node: Node
    labels: Labels


def _labels(term: str, rank: int) -> Labels:
    """A letter's label is its place in the alphabet. The axes of "..." follow, counted from the right."""
    before, dots, after = term.partition("...")
    spare = rank - len(before + after)
    if spare < 0 or (spare and not dots) or not set(before + after) <= set(_LETTERS):
        raise ValueError(f"The einsum subscripts {term!r} do not fit {rank} axes. They never count rows.")
    unnamed = range(len(_LETTERS), len(_LETTERS) + spare)[::-1]
    return (*map(_LETTERS.index, before), *unnamed, *map(_LETTERS.index, after))


def _parsed(subscripts: str, operands: Sequence[Node]) -> tuple[list[_Factor], Labels]:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise ValueError(
            f"The einsum subscripts {subscripts!r} are for {len(terms)} operands, not {len(operands)}."
        )
    factors = [_Factor(x, _labels(term, x.ndim)) for x, term in zip(operands, terms, strict=True)]
    counts = Counter(label for factor in factors for label in factor.labels)
    if not arrow:
        output = "..." + "".join(letter for label, letter in enumerate(_LETTERS) if counts[label] == 1)
    unnamed = sum(label >= len(_LETTERS) for label in counts)
    result = _labels(output, len(output.replace("...", "")) + unnamed)
    if len(set(result)) < len(result) or not set(result) <= set(counts):
        raise ValueError(
            f"In the einsum subscripts {subscripts!r}, each output letter must be one input letter."
        )
    return factors, result


def _without_repeats(factor: _Factor) -> _Factor:
    x, labels = factor
    for label in set(labels):
        while labels.count(label) > 1:
            first, second, *_ = (axis for axis, other in enumerate(labels) if other == label)
            if x.shape[first] != x.shape[second]:
                raise misfit("einsum", [factor.node], "Axes with the same letter must have equal lengths")
            x = DIAGONAL(x, axis1=first, axis2=second)
            labels = (*(other for axis, other in enumerate(labels) if axis not in (first, second)), label)
    return _Factor(x, labels)


def _summed_to(factor: _Factor, needed: set[int]) -> _Factor:
    spent = tuple(axis for axis, label in enumerate(factor.labels) if label not in needed)
    return _Factor(reductions.sum(factor.node, spent), tuple(n for n in factor.labels if n in needed))


def _einsum(*operands: Node, subscripts: str) -> Node:
    factors, result = _parsed(subscripts, operands)
    factors = list(map(_without_repeats, factors))
    sizes: dict[int, int] = {}
    for x, labels in factors:
        for label, size in zip(labels, x.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise misfit("einsum", operands, "Axes with the same letter must have equal lengths, or 1")
    factors = [_Factor(broadcast_to(x, tuple(sizes[n] for n in labels)), labels) for x, labels in factors]

    def kept(pair: tuple[int, int]) -> Labels:
        """The labels of a pair's product: those that the result or another factor still needs."""
        others = {n for place, factor in enumerate(factors) if place not in pair for n in factor.labels}
        own = dict.fromkeys(factors[pair[0]].labels + factors[pair[1]].labels)
        return tuple(label for label in own if label in others or label in result)

    while len(factors) > 1:  # the smallest product first
        pair = min(combinations(range(len(factors)), 2), key=lambda p: math.prod(sizes[n] for n in kept(p)))
        labels = kept(pair) if len(factors) > 2 else result
        b, a = factors.pop(pair[1]), factors.pop(pair[0])
        a, b = _summed_to(a, {*labels, *b.labels}), _summed_to(b, {*labels, *a.labels})
        factors.append(_Factor(contract(a.node, b.node, subscripts=(a.labels, b.labels, labels)), labels))
    x, labels = _summed_to(factors[0], set(result))
    return transpose(x, [labels.index(label) for label in result])


EINSUM = Composite("einsum", _einsum)


@implements("einsum")
def einsum(*operands: Any, optimize: Any = None) -> Node:
    """The order of the products is always chosen, whatever `optimize` says."""
    if isinstance(operands[0], str):
        return EINSUM.link(*operands[1:], subscripts=operands[0])

    def spelled(sublist: Sequence[Any]) -> str:
        return "".join("..." if label is ... else _LETTERS[label] for label in sublist)

    output = "->" + spelled(operands[-1]) if len(operands) % 2 else ""
    return EINSUM.link(*operands[:-1:2], subscripts=",".join(map(spelled, operands[1::2])) + output)


def _tensordot(a: Node, b: Node, axes: tuple[Shape, Shape]) -> Node:
    left = tuple(range(a.ndim))
    paired = dict(zip(axes[1], axes[0], strict=True))
    right = tuple(paired.get(axis, a.ndim + axis) for axis in range(b.ndim))
    return contract(a, b, subscripts=(left, right, tuple(n for n in left + right if n not in axes[0])))


TENSORDOT = Composite("tensordot", _tensordot)


@implements("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Node:
    x, y = as_node(a), as_node(b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    pairs = normalize_axis_tuple(left, x.ndim), normalize_axis_tuple(right, y.ndim)
    if len(pairs[0]) != len(pairs[1]):
        raise misfit("tensordot", [x, y], f"The axes {axes} must come in pairs")
    return TENSORDOT(x, y, axes=pairs)


def _kron(a: Node, b: Node) -> Node:
    rank = max(a.ndim, b.ndim)
    sizes = list(zip((1,) * (rank - a.ndim) + a.shape, (1,) * (rank - b.ndim) + b.shape, strict=True))
    coarse = reshape(a, tuple(n for size, _ in sizes for n in (size, 1)))
    fine = reshape(b, tuple(n for _, size in sizes for n in (1, size)))
    return reshape(coarse * fine, tuple(map(math.prod, sizes)))


def _cross(a: Node, b: Node) -> Node:
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise misfit("cross", [a, b], "It takes vectors of length 3")
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], -1)


OUTER = Composite("outer", lambda a, b: contract(ravel(a), ravel(b), subscripts=((0,), (1,), (0, 1))))
KRON = Composite("kron", _kron)
CROSS = Composite("cross", _cross)
TRACE = Composite("trace", lambda x, **settings: reductions.sum(DIAGONAL(x, **settings), -1))

implements("outer")(lambda a, b: OUTER.link(a, b))
implements("kron")(lambda a, b: KRON.link(a, b))
implements("inner")(lambda a, b: tensordot(a, b, (-1, -1) if as_node(a).ndim and as_node(b).ndim else 0))
implements("vdot")(lambda a, b: dot(ravel(a), ravel(b)))
implements("linalg.multi_dot")(lambda arrays: reduce(dot, arrays))
implements("matvec")(lambda a, b: einsum("...ij,...j", a, b))
implements("vecmat")(lambda a, b: einsum("...i,...ij", a, b))


@implements("vecdot", "linalg.vecdot")
def vecdot(a: Any, b: Any, /, *, axis: int = -1) -> Node:
    return einsum("...i,...i", moveaxis(a, axis, -1), moveaxis(b, axis, -1))


@implements("cross", "linalg.cross")
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Node:
    if axis is not None:
        axisa = axisb = axisc = axis
    return moveaxis(CROSS(moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)), -1, axisc)


@implements("trace")
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    return TRACE.link(a, offset=plain(offset), axis1=plain(axis1), axis2=plain(axis2))
