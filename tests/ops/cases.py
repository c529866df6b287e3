"""The array functions under test, each written once for floats, for mpmath numbers and for nodes."""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
import scipy.special

import graphnn as gn
from graphnn import fuzzy
from tests.ops.exact import cholesky, det, either, exp, inv, log, solve


class Case(NamedTuple):
    text: str
    function: Callable
    reference: Callable
    shapes: list


def _case(text, reference=None, **shapes):
    """The operands are named by their shapes, unless these are given."""
    shapes = SHAPES | shapes
    names = [name for name in shapes if name in compile(text, "case", "eval").co_names]
    functions = [
        eval(f"lambda {', '.join(names)}: {source}", globals()) for source in (text, reference or text)
    ]
    return Case(text, *functions, [shapes[name] for name in names])


SHAPES = {"s": (), "u": (3,), "v": (3,), "w": (5,), "A": (2, 3), "B": (3, 2), "M": (3, 3), "X": (2, 2, 3)}
SHAPES |= {"E": (0, 2)}
linalg, norm, I3 = np.linalg, np.linalg.norm, np.eye(3)
sinc = either(np.sinc, np.vectorize(mp.sincpi, otypes=[object]))
cofactors = gn.ops.OPERATIONS["cofactors"]
USED_BY_CASES = (gn, fuzzy, scipy, cholesky, det, inv, log, solve)


def shares(x, axis):
    return exp(x) / exp(x).sum(axis, keepdims=True)


def assigned(x, key, value):
    copy = x.copy()
    copy[key] = value
    return copy


def floats(x):
    """For functions that are constant between their jumps."""
    return np.asarray(x, float)


_AS_IN_NUMPY = """
np.sum(X, (0, -1), keepdims=True); X.sum(axis=-2, dtype=None); np.sum(E, 0) + s; np.add.reduce(A); np.sum(s)
np.mean(X, (0, 2)); A.mean(-1, keepdims=True); np.average(A, 1, u); np.average(u, weights=v); np.average(A)
np.prod(X, (0, 2)); w.prod(); np.prod(E, 0) * s; np.prod(A, 0, keepdims=True); np.multiply.reduce(u)
np.max(X, (0, 1)); A.min(-1, keepdims=True); np.amax(u) - np.amin(u); np.ptp(A, 1)
np.maximum.reduce(A) + np.minimum.reduce(A)
np.var(X, (0, 2), ddof=1); A.var(); np.std(A, -1, keepdims=True); w.std(ddof=1)
np.cumsum(X, 1); A.cumsum(); np.add.accumulate(A); np.cumsum(E, 0).sum() + s
np.cumprod(w); A.cumprod(); np.cumprod(X, -2); np.multiply.accumulate(u)
np.diff(w, 2); np.diff(A, axis=0, prepend=s, append=0.5); np.trapezoid(A, u); np.trapezoid(w, dx=0.1)
np.sort(A); np.sort(X, 0); np.sort(A, None); np.median(w); np.median(X, (0, 2), keepdims=True)
w[np.argsort(w)[:2]]; A.ravel()[A.argmax()]; np.take_along_axis(A, np.argmin(A, 1, keepdims=True), 1)
np.argmax(X, 1) * s; np.count_nonzero(A > 0.5, 0) * u; np.searchsorted([0.3, 0.6], A) * u
np.any(A > 0.5, 0) * u; (A > 0.2).all(-1) * s; np.logical_or.reduce(A > 0.7) * u; np.logical_and.reduce(A > 0.2) * u
A @ B; u @ B; X @ u; np.dot(X, B); np.dot(A, X.mT); u.dot(v); np.matmul(X[:, None], X.mT); E.T @ E + s
np.inner(A, X); np.inner(s, u); np.outer(A, u); np.vdot(A, B); np.multiply.outer(u, A); linalg.multi_dot([A, M, B])
np.tensordot(X, B, ([2, 0], [0, 1])); np.tensordot(X, A); np.tensordot(u, v, 0); linalg.matmul(A, u)
np.einsum('ij,jk', A, B); np.einsum('ii', M); np.einsum('iij->ji', X); np.einsum('...j,j->...', X, u)
np.einsum('i,ij,j', u, M, v); np.einsum('ij,ij,kj->j', A, A, M); np.einsum('bA', A); np.einsum(',i', s, u)
np.einsum('...i,...i->...', X, A[:1]); np.einsum(A, [0, 1], u, [1], [0]); np.einsum('ij,k->', A, u, optimize=True)
np.vecdot(A, u) + linalg.vecdot(A, u); np.kron(A, u); np.kron(A, B); np.cross(A, u); np.cross(B, M[:, :2], axis=0)
linalg.cross(u, v); np.trace(M, 1); X.trace(0, 1, 2); np.polyval(u, A); linalg.matrix_power(M, 3)
np.convolve(w, u); np.convolve(u[:2], w, 'same'); np.convolve(w, u, 'valid'); linalg.matrix_power(M, 0) * s
X.reshape(3, -1); np.reshape(A, 6, order='C'); X.transpose(2, 0, 1); np.transpose(X); A.T.flatten(); np.ravel(B)
np.swapaxes(X, 0, -1); np.moveaxis(X, (0, 1), (-1, 0)); np.rollaxis(X, 2); np.matrix_transpose(X)
linalg.matrix_transpose(A); np.expand_dims(A, (0, -1)).squeeze(0); np.broadcast_to(u, (2, 3))
np.atleast_1d(s); np.atleast_2d(u); np.atleast_3d(A); np.broadcast_arrays(A, s)[1]
np.stack([A, B.T], -1); np.concatenate([A, M]); np.concatenate([A, u], None); np.hstack([u, s, [1, 2]])
np.vstack([A, u]); np.dstack([A, A]); np.column_stack([B, u]); np.append(u, s); np.unstack(A, axis=1)[2]
np.split(w, [1, 3])[1]; np.array_split(w, 3)[2]; np.hsplit(A, 3)[1] + np.vsplit(A, 2)[1]; np.dsplit(X, 3)[0]
np.tile(u, (2, 2)); np.repeat(A, [2, 0, 1], 1); A.repeat(2); np.roll(A, (1, -1), (0, 1)); np.roll(A, 2)
np.pad(A, ((1, 0), (0, 2))); np.pad(u, 2, constant_values=(1, 2)); np.pad(u, 4, 'reflect'); np.pad(A, 1, 'edge')
np.pad(u, (1, 4), 'wrap'); np.pad(u, 2, mode='symmetric'); np.flip(X, (0, 2)); np.flipud(A) + np.fliplr(A)
np.rot90(A); np.diag(u, -1); np.diag(u, 2); np.diag(A, 1); np.diagflat(A); X.diagonal(0, 0, 2); np.delete(A, 1, 1)
np.tril(X, -1); np.triu(M, 1); np.tril(u); np.take(A, [[0, 2]], 1); A.take(4)
X[1, ::-1, None, 1:]; X[..., -1]; w[[1, 1, -1]]; X[[0, 1], :, [2, 0]]; X[:, [[0], [1]], [0, 2]]
A[:, [True, False, True]]
np.zeros_like(A) + np.ones_like(u) * s; np.full_like(A, s); np.copy(u) * u.copy().real.conj() + np.imag(u)
u * np.size(A) + np.ndim(A) + np.shape(A)[0]; np.clip(w, 0.3, 0.7); A.clip(u, None); np.clip(w, max=s)
np.where(u > v, A, s); np.select([u > 0.6, u > 0.3], [u * u, v], s); np.reciprocal(u); np.fmax(u, v) - np.fmin(u, s)
(np.array([True, False, True]) & (u > 0.3)) * u + (np.array([True, False, True]) | (u > 0.6)) * v
(np.array([True, False, True]) ^ np.invert(u > 0.5)) * u; sinc(w - 0.5); sinc(4 * u)
solve(M + I3, u); solve(M + I3, B); solve(X[..., :2] + I3[:2, :2], A); inv(M + I3); inv(X[..., :2] + I3[:2, :2])
det(M); det(X[..., :2]); det(s * np.ones((1, 1))); det(np.outer(u, v)); cholesky(M + 3 * I3)
cholesky(X @ X.mT + I3[:2, :2]); np.linspace(s, u, 4); np.linspace(1, s, 3, endpoint=False); np.meshgrid(u, w)[0]
np.meshgrid(u, w, indexing='ij')[1]; np.take(u, [True, False, True]); np.broadcast_to(u, np.array([2, 3]))
np.vecdot(B, u, axis=0); np.delete(w, np.s_[::2]); np.delete(u, [True, False, False]); np.delete(u, np.array([], int))
"""

CASES = [_case(text.strip()) for line in _AS_IN_NUMPY.strip().splitlines() for text in line.split(";")]
CASES += [
    _case("norm(X)", "(X * X).sum() ** 0.5"),
    _case("norm(A, axis=0, keepdims=True)", "(A * A).sum(0, keepdims=True) ** 0.5"),
    _case("norm(A, 'fro') + norm(u, 2)", "(A * A).sum() ** 0.5 + (u @ u) ** 0.5"),
    _case("norm(w - 0.5, 1) + norm(w - 0.5, np.inf)", "abs(w - 0.5).sum() + abs(w - 0.5).max()"),
    _case("linalg.vector_norm(A, ord=3, axis=1)", "(A**3).sum(1) ** (1 / 3)"),
    _case("norm(A, 1) + 2 * norm(X, -np.inf, (2, 1))", "A.sum(0).max() + 2 * X.sum(1).min(1)"),
    _case("linalg.slogdet(M).logabsdet * linalg.slogdet(M).sign", "log(abs(det(M))) * np.sign(det(M))"),
    _case("cofactors(np.pad(M, (0, 14)) + np.eye(17))[:3, :3]", "det(M + I3) * inv(M + I3).T"),
    _case("linalg.cholesky(M + 3 * I3, upper=True)", "cholesky(M.T + 3 * I3).T"),
    _case("linalg.matrix_power(M + I3, -2)", "inv(M + I3) @ inv(M + I3)"),
    _case("np.interp(s, [0, 1, 2], u) + np.interp(-s, [0, 1, 2], u)", "2 * u[0] + s * (u[1] - u[0])"),
    _case("np.pad(u, 1, constant_values=s)", "np.hstack([s, u, s])"),
    _case("np.round(u, 1) * v + np.around(u * 90, -1)", "floats(u).round(1) * v + floats(u * 90).round(-1)"),
    _case("np.fix(u * 9) * u + (u * 9).astype(int)", "np.trunc(floats(u * 9)) * (u + 1)"),
    _case("np.isclose(u, v, atol=0.3) * u", "np.isclose(floats(u), floats(v), atol=0.3) * u"),
    _case("np.nan_to_num(u) + np.angle(-u) + np.fabs(-u)", "2 * u + np.pi"),
    _case("np.divmod(u, 0.25)[1] + np.float_power(u, 2)", "u % 0.25 + u**2"),
    _case("(u * 5) % v + (u * 5) // v", "(u * 5) % v + floats(u * 5) // floats(v)"),
    _case(
        "np.nansum(u + [0, np.nan, 0]) * np.nanmean(A + [0, np.nan, 0], 1)",
        "u[::2].sum() * A[:, ::2].mean(1)",
    ),
    _case("np.cov(A)", "(A - A.mean(1)[:, None]) @ A.T / 2"),
    _case("np.cov(B, rowvar=False, ddof=0) + np.cov(u)", "(B - B.mean(0)).T @ B / 3 + u.var(ddof=1)"),
    _case("np.cov(u, v, bias=True)[0]", "np.array([u.var(), (u - u.mean()) @ v / 3])"),
    _case("np.interp([-1, 0, 2, 3], [0, 1, 2], u, s, 7)", "np.array([s, u[0], u[2], 7])"),
    _case("np.deg2rad(u) + np.radians(v)", "(u + v) * np.pi / 180"),
    _case("np.rad2deg(u) + np.degrees(v)", "(u + v) * 180 / np.pi"),
    _case("scipy.special.expit(u) + scipy.special.log_expit(v)", "1 / (1 + exp(-u)) - log(1 + exp(-v))"),
    _case("gn.array([[s, 1], [u[0], s * s]])", "np.array([[s, 1], [u[0], s * s]])"),
    _case("gn.assign(A, (1, 2), s)", "assigned(A, (1, 2), s)"),
    _case("gn.assign(M, np.s_[::2], u)", "assigned(M, np.s_[::2], u)"),
    _case("gn.assign(w, [4, 0, 4], u)", "assigned(w, [4, 0, 4], u)"),
    _case("gn.assign(w, w > 0.5, s)", "assigned(w, w > 0.5, s)"),
    _case("gn.assign(w, np.argsort(u)[:2], v[:2])", "assigned(w, np.argsort(u)[:2], v[:2])"),
    _case("gn.softmax(A)", "shares(A, -1)"),
    _case("gn.softmax(X, axis=(0, 2))", "shares(X, (0, 2))"),
    _case("gn.log_softmax(A, 0)", "log(shares(A, 0))"),
    _case("gn.logsumexp(A)", "log(exp(A).sum())"),
    _case("log(u @ exp(v))"),
    _case("gn.logsumexp(X, axis=1, keepdims=True)", "log(exp(X).sum(1, keepdims=True))"),
    _case("gn.cross_entropy(u, v)", "-(v * log(shares(u, 0))).sum()"),
    _case("gn.cross_entropy(A, [2, 0])", "-log(shares(A, 1)[[0, 1], [2, 0]]).sum()"),
    _case("gn.error(u, v, 3)", "(abs(u - v) ** 3).sum() / 3"),
    _case("gn.weighted_sum(u, B, s)", "u @ B + s"),
    _case("gn.weighted_product(u, B)", "(u[:, None] ** B).prod(0)"),
    _case("gn.weighted_product([s, u[0]], [2, u[1]])", "s**2 * u[0] ** u[1]"),
    _case(
        "gn.cases((u > 0.6, u * u), (u > 0.3, v), otherwise=s)",
        "np.select([u > 0.6, u > 0.3], [u * u, v], s)",
    ),
    _case("fuzzy.AND(u, v, s) * fuzzy.OR(u, v)", "np.minimum(np.minimum(u, v), s) * np.maximum(u, v)"),
    _case("fuzzy.IMPLIES(fuzzy.NOT(u), v)", "np.maximum(u, v)"),
    _case("fuzzy.XOR(u, v)", "np.maximum(np.minimum(u, 1 - v), np.minimum(1 - u, v))"),
]
if hasattr(np, "matvec"):
    CASES += [_case("np.matvec(A, u) + np.vecmat(u, B)")]
