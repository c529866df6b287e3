"""Solving, inverting, determinants and Cholesky factors. A matrix that has none gives NaN, in its row alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from graphnn.graph import Array, Constant, Node, Shape, as_node
from graphnn.ops.arithmetic import add, chain
from graphnn.ops.arrange import broadcast_to, concatenate
from graphnn.ops.dispatch import implements, plain
from graphnn.ops.indexing import stack
from graphnn.ops.kinds import Composite, Factorisation, Primitive, misfit
from graphnn.ops.logic import where
from graphnn.ops.products import chain_contract
from graphnn.ops.running import cumprod

_LARGEST_BY_MINORS = 16
"""Up to this size, the higher derivatives of det come from minors, which take n⁴ numbers but never divide."""


def _or_nan(function: Callable[..., Any]) -> Callable[..., Array]:
    """LAPACK refuses a whole stack for one bad matrix. The result has the shape of the last operand."""

    def guarded(*stacks: Array) -> Array:
        with suppress(np.linalg.LinAlgError):
            return np.asarray(function(*stacks))
        before = np.broadcast_shapes(*[x.shape[:-2] for x in stacks])
        whole = [np.broadcast_to(x, before + x.shape[-2:]) for x in stacks]
        result = np.full(whole[-1].shape, np.nan)
        for place in np.ndindex(before):
            with suppress(np.linalg.LinAlgError):
                result[place] = function(*[x[place] for x in whole])
        return result

    return guarded


def _square(name: str, a: Any) -> Node:
    x = as_node(a)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise misfit(name, [x], "The last two axes must form a square matrix")
    return x


def _same(shape: Shape) -> Shape:
    return shape


def _one_number_each(shape: Shape) -> Shape:
    return shape[:-2]


def _product(a: Node, b: Node, subscripts: tuple[Shape, Shape, Shape] = ((0, 1), (1, 2), (0, 2))) -> Node:
    """A product in the chain rule, of stacks of matrices. By default it is the matrix product."""
    before = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shared = tuple(range(3, 3 + len(before)))
    operands = [broadcast_to(x, before + x.shape[-2:]) for x in (a, b)]
    return chain_contract.build(operands, {"subscripts": tuple(shared + labels for labels in subscripts)})


def _inner(a: Node, b: Node) -> Node:
    return _product(a, b, ((0, 1), (0, 1), ()))


def _inverse_tangent(tangents: Sequence[Node], a: Node, result: Node) -> Node:
    return -_product(_product(result, tangents[0]), result)


inverse = Factorisation("inv", _or_nan(np.linalg.inv), _same, _inverse_tangent)
implements("linalg.inv")(lambda a: inverse(_square("inv", a)))


def _solve_value(a: Array, b: Array) -> Array:
    if len(a) > 1 or len(b) <= 1:
        return _or_nan(np.linalg.solve)(a, b)
    # One factorisation serves all rows, once they stand side by side as columns.
    columns = np.moveaxis(b, 0, -1).reshape(*b.shape[1:-1], b.shape[-1] * len(b))
    solved = _or_nan(np.linalg.solve)(a[0], columns)
    return np.moveaxis(solved.reshape(*solved.shape[:-1], b.shape[-1], len(b)), -1, 0)


def _solve_tangent(tangents: Sequence[Node | None], a: Node, b: Node, result: Node) -> Node:
    da, db = tangents
    terms = [] if da is None else [-_product(da, result)]
    if db is not None:
        terms.append(db)
    return _product(inverse(a), reduce(add, terms))


solved = Factorisation(
    "solve_columns", _solve_value, lambda a, b: np.broadcast_shapes(a[:-2], b[:-2]) + b[-2:], _solve_tangent
)
"""Both operands are stacks of matrices, of equal rank."""


def _solve(a: Node, b: Node) -> Node:
    columns = b[:, None] if b.ndim == 1 else b
    if columns.shape[-2:-1] != _square("solve", a).shape[-1:]:
        raise misfit("solve", [a, b], "The right side needs one entry for each row of the matrix")
    rank = max(a.ndim, columns.ndim)
    result = solved(*[x.reshape((1,) * (rank - x.ndim) + x.shape) for x in (a, columns)])
    return result.reshape(result.shape[:-1]) if b.ndim == 1 else result


SOLVE = Composite("solve", _solve)
implements("linalg.solve")(lambda a, b: SOLVE.link(a, b))


def _cofactors_value(a: Array) -> Array:
    """det(a)·a⁻ᵀ, which is accurate even for nearly singular a. Where that breaks down, the SVD serves."""
    determinant = np.linalg.det(a)
    result: Array = determinant[..., None, None] * inverse.value(a).mT
    ordinary = np.isfinite(result).all((-2, -1)) & (abs(determinant) > np.finfo(float).tiny)
    if (hard := ~ordinary & np.isfinite(a).all((-2, -1))).any():
        u, values, vt = np.linalg.svd(a[hard])
        others = np.where(np.eye(a.shape[-1]), 1, values[:, None, :]).prod(-1)
        result[hard] = np.sign(np.linalg.det(u @ vt))[:, None, None] * (u * others[:, None, :]) @ vt
    return result


def _diagonalise(a: Array) -> Array:
    """QR with the rows sorted and the columns pivoted, which is accurate however they are scaled."""
    from scipy.linalg import qr, solve_triangular

    if not np.isfinite(a).all():
        return np.full((3, *a.shape), np.nan)
    rows = np.argsort(-abs(a).max(1))
    q, r, columns = qr(a[rows], pivoting=True)
    pivots = np.diag(r).copy()
    undo = solve_triangular(r / np.where(pivots, pivots, 1)[:, None], np.eye(len(a)), unit_diagonal=True)
    left, right = q.T[:, np.argsort(rows)], undo[np.argsort(columns)]
    if np.linalg.det(left) * np.linalg.det(right) < 0:
        left[0], pivots[0] = -left[0], -pivots[0]
    return np.stack([left, np.diag(pivots), right])


def _diagonalised_value(a: Array) -> Array:
    result = np.empty((*a.shape[:-2], 3, *a.shape[-2:]))
    for place in np.ndindex(a.shape[:-2]):
        result[place] = _diagonalise(a[place])
    return result


def _three_factors(factors: Node) -> tuple[Node, Node, Node]:
    """L, the diagonal of D, and R."""
    return factors[..., 0, :, :], factors[..., 1, :, :].diagonal(0, -2, -1), factors[..., 2, :, :]


def _diagonalised_tangent(tangents: Sequence[Node], a: Node, result: Node) -> Node:
    """L and R eliminate what moves off the diagonal. That never divides by the last pivot, the smallest."""
    left, pivots, right = _three_factors(result)
    moved, size = _product(_product(left, tangents[0]), right), a.shape[-1]
    multipliers = where(np.tri(size, k=-1), -1 / pivots[..., None, :], 0)
    parts = [
        _product(chain(moved, multipliers), left),
        chain(moved, np.eye(size)),
        _product(right, chain(moved, multipliers.mT)),
    ]
    return stack(parts, -3)


diagonalised = Factorisation(
    "diagonalised", _diagonalised_value, lambda a: (*a[:-2], 3, *a[-2:]), _diagonalised_tangent
)
"""The stack of L, D and R, where L·a·R = D is diagonal and det L · det R = 1."""


def _products_of_others(x: Node) -> Node:
    """For each element, the product of all the others along the last axis, with no division."""
    one = broadcast_to(1, (*x.shape[:-1], 1))
    before = cumprod(concatenate([one, x[..., :-1]], -1), -1)
    after = cumprod(concatenate([one, x[..., :0:-1]], -1), -1)
    return before * after[..., ::-1]


def _cofactors_by_diagonal(a: Node, da: Node) -> Node:
    """In a diagonal matrix, the minor without rows and columns i and j is the product of the other pivots."""
    left, pivots, right = _three_factors(diagonalised(a))
    moved, identity = _product(_product(left, da), right), np.eye(a.shape[-1])
    minors = where(identity, 0, _products_of_others(where(identity, 1, pivots[..., None, :])))
    on_diagonal = _product(minors, moved.diagonal(0, -2, -1)[..., None])
    change = chain(on_diagonal, identity) - chain(moved.mT, minors)
    return _product(_product(left.mT, change), right.mT)


def _cofactors_by_minors(a: Node, da: Node) -> Node:
    size = a.shape[-1]
    others = np.array([np.delete(np.arange(size), skipped) for skipped in range(size)])
    minors = (..., others[:, None, :, None], others[None, :, None, :])
    return _inner(_cofactors(a[minors]), da[minors]) * Constant((-1.0) ** np.indices((size, size)).sum(0))


def _cofactors_tangent(tangents: Sequence[Node], a: Node, result: Node) -> Node:
    rule = _cofactors_by_minors if a.shape[-1] <= _LARGEST_BY_MINORS else _cofactors_by_diagonal
    return rule(a, tangents[0])


cofactors = Factorisation("cofactors", _cofactors_value, _same, _cofactors_tangent)


def _cofactors(a: Node) -> Node:
    return cofactors(a) if a.shape[-1] > 1 else broadcast_to(1, a.shape)


determinant = Factorisation(
    "det", np.linalg.det, _one_number_each, lambda tangents, a, result: _inner(_cofactors(a), tangents[0])
)
implements("linalg.det")(lambda a: determinant(_square("det", a)))

determinant_sign = Primitive("det_sign", lambda a: np.linalg.slogdet(a).sign, _one_number_each)
log_determinant = Factorisation(
    "logabsdet",
    lambda a: np.linalg.slogdet(a).logabsdet,
    _one_number_each,
    lambda tangents, a, result: _inner(inverse(a).mT, tangents[0]),
)


class SlogdetResult(NamedTuple):
    sign: Node
    logabsdet: Node


@implements("linalg.slogdet")
def slogdet(a: Any) -> SlogdetResult:
    x = _square("slogdet", a)
    return SlogdetResult(determinant_sign(x), log_determinant(x))


def _cholesky_tangent(tangents: Sequence[Node], a: Node, result: Node) -> Node:
    """Like NumPy's value, this reads the lower triangle alone."""
    size = a.shape[-1]
    lower_half = Constant(np.tri(size) - np.eye(size) / 2)
    half = chain(tangents[0], lower_half)
    undo = inverse(result)
    return _product(result, chain(_product(_product(undo, half + half.mT), undo.mT), lower_half))


lower_factor = Factorisation("cholesky", _or_nan(np.linalg.cholesky), _same, _cholesky_tangent)


@implements("linalg.cholesky")
def cholesky(a: Any, /, *, upper: bool = False) -> Node:
    x = _square("cholesky", a)
    return lower_factor(x.mT).mT if upper else lower_factor(x)


@implements("linalg.matrix_power")
def matrix_power(a: Any, n: int) -> Node:
    x, n = _square("matrix_power", a), plain(n)
    if not isinstance(n, int):
        raise TypeError(f"The exponent of matrix_power is an integer, but got {n!r}.")
    if n < 0:
        return matrix_power(inverse(x), -n)
    if n < 2:
        return x if n else as_node(np.full_like(x, np.eye(x.shape[-1])))
    half = matrix_power(x, n // 2)
    return half @ half @ x if n % 2 else half @ half
