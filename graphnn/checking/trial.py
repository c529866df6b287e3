"""One claim at one point: each element is judged on its own scale."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphnn.checking.claims import Claim, Expression
from graphnn.checking.kinks import Kink
from graphnn.checking.points import Point
from graphnn.checking.truth import Truth
from graphnn.graph import Array, Node


class Trial:
    """`stated` is the claim's value as it came. `claimed` has the shape of `true`, or is None if it cannot."""

    def __init__(self, truth: Truth, node: Node, claim: Claim, point: Point) -> None:
        self.truth, self.node, self.claim, self.point = truth, node, claim, point
        self.true = truth.value(node, point)
        self.stated = claim.value(point)
        self.claimed = self.shaped(self.stated)
        # A billionth for float64. No two ways of writing a formula differ by more, unless terms cancel.
        self.relative = max(1e-9, 32 * claim.precision)

    def shaped(self, stated: Array | float) -> Array | None:
        """One number serves for every element, one row for every row, and leading axes of 1 are ignored."""
        stated, shape = np.asarray(stated), self.true.shape
        if isinstance(self.claim, Expression) and not self.claim.node.shape and stated.ndim:
            has_rows = self.true.ndim > self.node.ndim and len(stated) == shape[0]
            return np.broadcast_to(stated.reshape(-1, *[1] * self.node.ndim), shape) if has_rows else None
        while stated.shape not in (shape, self.node.shape) and stated.shape[:1] == (1,):
            stated = stated[0]
        return np.broadcast_to(stated, shape) if stated.shape in (shape, self.node.shape, ()) else None

    @cached_property
    def tolerance(self) -> Array:
        """What the digits given and the rounding of both sides allow for, beyond `relative`."""
        ours = self.truth.rounding(self.node, self.point) * max(1, self.claim.precision * 2.0**50)
        # A claim cannot pass by being so noisy that it might be anything.
        theirs = np.minimum(
            self._fitted(self.claim.rounding(self.point)), 1e-3 * self._size + 1e3 * ours + 1e-9
        )
        allowed: Array = ours + theirs + self._fitted(self.claim.slack) + np.finfo(float).tiny
        return allowed

    def _fitted(self, amounts: Array | float) -> Array | float:
        fitted = self.shaped(amounts)
        return 0.0 if fitted is None else fitted

    @cached_property
    def _size(self) -> Array:
        return np.where(np.isfinite(self.true), abs(self.true), 0)

    @cached_property
    def exact(self) -> bool:
        """Whether the two sides agree without any allowance, as most right claims do."""
        return self.claimed is not None and bool(self._within(0).all())

    @cached_property
    def wrong(self) -> NDArray[np.bool_]:
        if self.claimed is None:
            return np.ones(self.true.shape, bool)
        return np.asarray(~self._within(0 if self.exact else self.tolerance))

    @property
    def holds(self) -> bool:
        return self.claimed is not None and not self.wrong.any()

    @cached_property
    def kink(self) -> Kink | None:
        return self.truth.kink(self.node, self.point)

    @property
    def fails_only_at_a_kink(self) -> bool:
        if self.holds or self.claimed is None or self.kink is None:
            return False
        return not (self.wrong & ~self.kink.elements).any()

    @property
    def agrees_to_its_digits(self) -> bool:
        return not self.exact and bool(self._within(self._fitted(self.claim.slack)).all())

    def _within(self, tolerance: Array | float) -> Any:
        assert self.claimed is not None
        near = abs(self.claimed - self.true) <= self.relative * self._size + tolerance
        return near | (self.claimed == self.true)

    @cached_property
    def worst(self) -> tuple[int, ...]:
        """The wrong element that is furthest off for its size; of equals, the largest."""
        assert self.claimed is not None
        gap = abs(self.claimed - self.true)
        relative = np.nan_to_num(gap / np.maximum(abs(self.claimed), abs(self.true)), nan=np.inf)
        keys = (np.nan_to_num(gap), np.round(relative, 6), self.wrong)
        flat = np.lexsort([np.ravel(key) for key in keys])[-1]
        return tuple(map(int, np.unravel_index(flat, self.true.shape)))
