"""Quadratic models of the error around a point, and the best step that each offers within a radius."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graphnn.graph import Array
from graphnn.training.axes import axes_from_root, lapack, norm, principal_axes, sharpened, where_finite
from graphnn.training.method import Point
from graphnn.training.objective import Objective
from graphnn.training.scales import EPSILON, TINY, damped, rounding, typical_sizes
from graphnn.training.squares import Squares

MOST_FOR_HESSIAN = 200
"""With more parameters than this, products with the Hessian take its place."""

_BLUR_OF_ROOTS = 1e-29
_MOST_PRODUCTS = 250
_ELEMENTS_IN_SUBSPACE = 1 << 25


class Proposal(NamedTuple):
    step: Array
    gain: float
    """How far the model says that the error will fall."""
    length: float
    """In units of the scales."""
    damping: float
    """What was added to the curvatures to hold the step back. With none, it is the model's own minimum."""


class Quadratic:
    """The model in its principal axes, in units of `scale`: Σ slope·t + curvature·t²/2, flattest first."""

    def __init__(
        self,
        point: Point,
        diagonal: Array,
        scale: Array,
        curvatures: Array,
        axes: Array,
        blur: float = EPSILON,
    ) -> None:
        self.diagonal, self.scale, self.axes = diagonal, scale, axes
        self.rounding = rounding(point, diagonal)
        self.resolution = 8 * blur * float(abs(curvatures).max()) + TINY
        """Curvatures smaller than this are rounding."""
        self.flat = abs(curvatures) <= self.resolution
        self.curvatures = np.where(self.flat, self.resolution, curvatures)
        self._slope_rounding = 8 * EPSILON * (np.sqrt(abs(point.error * diagonal)) * scale) @ abs(axes)
        self.slopes = self._slopes(point.gradient)

    def _slopes(self, gradient: Array) -> Array:
        """Rounding must not send the parameters wandering along a direction that does not matter."""
        slopes = (gradient * self.scale) @ self.axes
        return np.where(self.flat & (abs(slopes) <= self._slope_rounding), 0, slopes)

    def steepness(self, gradient: Array) -> float:
        """A gradient's size as gᵀ|H|⁻¹g/2: in a bowl, the height above the bottom."""
        slopes = self._slopes(gradient)
        return float(slopes @ (slopes / abs(self.curvatures))) / 2

    def answer(self, gradient: Array, damping: float) -> Array:
        """The damped Newton step for another gradient."""
        return -self.scale * (self.axes @ (self._slopes(gradient) / (self.curvatures + damping)))

    def within(self, radius: float) -> Proposal:
        t, damping = best_within(self.slopes, self.curvatures, radius)
        gain = -float(t @ (self.slopes + self.curvatures * t / 2))
        return Proposal(self.scale * (self.axes @ t), gain, norm(t), damping)


def best_within(slopes: Array, curvatures: Array, radius: float) -> tuple[Array, float]:
    """Minimise a model over a ball, by damping: t = −slope/(curvature + λ), with the least λ ≥ 0 that fits."""
    shifted = curvatures - min(curvatures[0], 0)
    # No smaller λ can fit, and from below Newton's iteration on 1/|t| rises straight to the root.
    damping = max(float((abs(slopes) / radius - shifted).max()), 0)
    for _ in range(50):
        denominators = np.maximum(shifted + damping, TINY)
        t = -slopes / denominators
        length = norm(t)
        if length <= 1.01 * radius:
            break
        unit = t / length
        damping += (length / radius - 1) / float(unit @ (unit / denominators))
    if damping == 0 and curvatures[0] < 0:
        # The gradient has no part along the direction that curves down, as on the ridge of a saddle.
        t[0] = radius * max(1 - (length / radius) ** 2, 0) ** 0.5
    return t, damping - min(curvatures[0], 0)


def exact_model(objective: Objective, point: Point) -> Quadratic:
    hessian = where_finite(objective.hess(point.x, warn=False))
    diagonal = hessian.diagonal()
    scale = typical_sizes(point, diagonal)
    model = Quadratic(point, diagonal, scale, *principal_axes(hessian, scale))
    if abs(model.curvatures).min() > 1e3 * model.resolution:
        return model
    # If only the scales make it look singular, as a time stamp beside an amplitude does, Cholesky can tell.
    root, failed = lapack().dpotrf(hessian)
    if failed or (root.diagonal() ** 2 < 1e-10 * diagonal).any():
        return model
    return Quadratic(point, diagonal, scale, *axes_from_root(root * scale), blur=_BLUR_OF_ROOTS)


def gauss_newton_model(squares: Squares, point: Point, radius: float) -> Quadratic:
    """The model in which residuals are linear, as accurate as a step of this radius needs."""
    assert point.curvature is not None
    diagonal = point.curvature.diagonal()
    scale = typical_sizes(point, diagonal)
    curvatures, axes = principal_axes(point.curvature, scale)
    model = Quadratic(point, diagonal, scale, np.maximum(curvatures, 0), axes)
    doubt = 1e3 * model.resolution
    if curvatures[0] > doubt or curvatures[-1] <= TINY:
        return model
    sure_step = model.slopes / (model.curvatures + doubt)
    if norm(sure_step) > radius or sure_step @ model.slopes > abs(point.error) / 2:
        return model  # the directions that are well resolved offer enough for now
    return Quadratic(
        point, diagonal, scale, *sharpened(squares, point.x, scale, curvatures, axes), _BLUR_OF_ROOTS
    )


def subspace_model(
    objective: Objective, point: Point, diagonal: Array, start: Array, radius: float, tolerance: float
) -> Quadratic:
    """The model on the directions that Hessian products reach from `start`, by Lanczos's method.

    It grows until the step within the radius leaves only `tolerance` of the gradient unanswered.
    """
    from scipy.linalg import eigh_tridiagonal

    sizes = typical_sizes(point, diagonal)
    scale = damped(point, diagonal) ** -0.5
    scale /= (scale / sizes).max()
    most = min(len(scale), _MOST_PRODUCTS, max(8, _ELEMENTS_IN_SUBSPACE // len(scale)))
    basis, along, across = np.empty((most, len(scale))), np.empty(most), np.empty(most)
    slope, following = norm(point.gradient * scale), start * scale
    for k in range(most):
        basis[k] = following / norm(following)
        following = where_finite(scale * objective.hessp(point.x, scale * basis[k], warn=False))
        along[k], whole = basis[k] @ following, norm(following)
        for _ in range(2):
            following -= (basis[: k + 1] @ following) @ basis[: k + 1]
        across[k] = norm(following)
        exhausted = across[k] <= EPSILON * whole or k == most - 1
        if exhausted or (tolerance and k % (1 + k // 8) == 0):
            found: tuple[Any, Any] = eigh_tridiagonal(along[: k + 1], across[:k], check_finite=False)
            curvatures, axes = found
            t, _ = best_within(slope * axes[0], curvatures, radius)
            if exhausted or across[k] * abs(axes[-1] @ t) <= tolerance * slope:
                break
    return Quadratic(point, diagonal, scale, curvatures, basis[: k + 1].T @ axes)


def estimated_diagonal(objective: Objective, point: Point, known: Array | None, seed: int) -> Array:
    """Roughly the size of the Hessian's diagonal, from a few products: the D for which D^-½ H D^-½ has
    rows of equal length (Ruiz's equilibration). Unlike the exact diagonal, it is cheap on any graph."""
    random = np.random.default_rng(seed)
    diagonal = np.ones(len(point.x)) if known is None else known
    for _ in range(8 if known is None else 1):
        scale = np.where(diagonal > TINY, diagonal, diagonal.max() or 1) ** -0.5
        probes = random.choice([-1.0, 1.0], (2, len(scale)))
        products = [where_finite(objective.hessp(point.x, scale * probe, warn=False)) for probe in probes]
        found = np.hypot(*products) / 2**0.5 / scale
        diagonal = found if known is None else (3 * known + found) / 4
    return diagonal
