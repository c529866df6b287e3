"""The principal axes of a symmetric matrix: its eigenvalues, rising, and its eigenvectors."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from graphnn.graph import Array
from graphnn.training.scales import EPSILON
from graphnn.training.squares import Squares


@cache
def lapack() -> Any:
    """SciPy's bare routines, loaded on first use. Its friendlier ones check for longer than a small matrix takes."""
    return import_module("scipy.linalg.lapack")


@cache
def blas() -> Any:
    return import_module("scipy.linalg.blas")


def principal_axes(matrix: Array, scale: Array | None = None) -> tuple[Array, Array]:
    """Those of the matrix in units of the scales. Eigenvalues below 10⁻¹⁶ of the largest are lost."""
    scaled = matrix if scale is None else scale[:, None] * matrix * scale
    values, vectors, failed = lapack().dsyevd(where_finite(scaled))
    if failed:
        raise np.linalg.LinAlgError("LAPACK could not find the eigenvalues of the Hessian.")
    return values, vectors


def axes_from_root(root: Array) -> tuple[Array, Array]:
    """Those of rootᵀ·root, with eigenvalues down to 10⁻³⁰ of the largest."""
    from scipy.linalg import svd

    _, singular, turn = svd(where_finite(root), check_finite=False, lapack_driver="gesvd")
    return singular[::-1] ** 2, turn[::-1].T


def sharpened(
    squares: Squares, x: Array, scale: Array, curvatures: Array, axes: Array
) -> tuple[Array, Array]:
    """Improve those of the scaled 2JᵀJ to what a QR factorisation of J would give.

    J times a basis that nearly whitens it is well conditioned, so a second total over the rows recovers
    what the first lost, as in Cholesky QR2.
    """
    lengths = np.sqrt(np.maximum(curvatures, 0) + len(x) * EPSILON * curvatures[-1])
    values, vectors = principal_axes(squares.in_basis(x, scale[:, None] * axes / lengths))
    curvatures, turn = axes_from_root(np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * lengths)
    return curvatures, axes @ turn


def norm(vector: Array) -> float:
    """The length of a vector, even if its squares overflow or underflow."""
    length: float = blas().dnrm2(vector)
    return length


def where_finite(curvatures: Array) -> Array:
    """Where a second derivative does not exist, a model does without it."""
    return np.where(np.isfinite(curvatures), curvatures, 0)
