"""A wrong claim's values at a few points, and whether a supposed mistake reproduces them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from graphnn.checking.trial import Trial
from graphnn.graph import Array, Graph, Node, scalar_of, upstream
from graphnn.graph.walk import with_definition
from graphnn.ops.arithmetic import divide
from graphnn.ops.rows import RowSum
from graphnn.show.text import number

MOST_POINTS = 3
_LARGEST_TERM = 12


def joined(arrays: Iterable[Array]) -> Array:
    return np.concatenate([np.ravel(array) for array in arrays])


class Evidence:
    """`claimed`, `true` and `tolerance` run through all elements at all points, starting with a failure."""

    def __init__(self, trials: Sequence[Trial], graph: Graph) -> None:
        self.trials = [trial for trial in trials if trial.claimed is not None][:MOST_POINTS]
        self.claimed = joined(trial.claimed for trial in self.trials if trial.claimed is not None)
        self.true = joined(trial.true for trial in self.trials)
        # Predictions are sums and differences of several passes, so they get more room than claims do.
        room = 100 * trials[0].relative * abs(self.claimed) + 1e-13 * abs(self.true)
        self.tolerance = np.nan_to_num(room, posinf=0) + 4 * joined(trial.tolerance for trial in self.trials)

        counts = dict.fromkeys(trials[0].point.row_counts, "rows")
        for node in graph:
            for length in (*node.shape, node.size):
                counts.setdefault(length, "elements")
        self.counts = {count: what for count, what in counts.items() if count > 1}
        """The numbers that a mean might divide by, and what each counts."""
        self._divides = any(_is_a_mean(node) for node in upstream(graph.outputs, with_definition))

    def fits(self, predicted: Array) -> bool:
        return bool((abs(predicted - self.claimed) <= self.tolerance).all())

    def scale(self, part: Array, rest: Array | float = 0.0) -> float | None:
        """The c for which rest + c·part is the claim, if there is one and it is no coincidence."""
        clarity = np.nan_to_num(abs(part) / self.tolerance)
        clearest = int(clarity.argmax())
        if clarity[clearest] < 4:
            return None
        exact = float((self.claimed - rest)[clearest] / part[clearest])
        if not np.isfinite(exact):
            return None
        for plain in self._plain_numbers(exact, clarity[clearest]):
            if self.fits(rest + plain * part):
                return plain
        # Some c fits any one number. It means something only if it also fits a different one.
        different = abs(abs(part) - abs(part[clearest])) > 100 * self.tolerance
        confirmed = (different & (clarity > 100)).any()
        return exact if confirmed and self.fits(rest + exact * part) else None

    def _plain_numbers(self, near: float, clarity: float) -> list[float]:
        sizes = [1, 2, 0.5, *self.counts, *(1 / count for count in self.counts)]
        if clarity > 1e4:  # with fewer digits, some fraction would fit by chance
            fraction = Fraction(abs(near)).limit_denominator(_LARGEST_TERM)
            sizes += [float(fraction), 10.0 ** round(np.log10(abs(near) or 1))]
        return [0.0, *(float(np.copysign(size, near)) for size in sizes)]

    def mean_or_sum(self, scale: float) -> str | None:
        """What a scale of N or 1/N suggests."""
        for count, what in self.counts.items():
            if scale == 1 / count:
                return f"a mean over the {count:,} {what} was taken where a sum belongs"
            if scale == count and self._divides:
                return f"a sum over the {count:,} {what} was taken where a mean belongs"
        return None


def _is_a_mean(node: Node) -> bool:
    """Whether it divides by a count. An error's own 1/2 is not one."""
    if node.op is not divide:
        return False
    return isinstance(node.predecessors[1].op, RowSum) or (scalar_of(node.predecessors[1]) or 0) > 2


def ratio(scale: float) -> str:
    """1/3 rather than 0.333333."""
    fraction = Fraction(scale).limit_denominator(10**6)
    if float(fraction) == scale and fraction.denominator > 1 and abs(fraction.numerator) <= _LARGEST_TERM:
        return f"{number(fraction.numerator)}/{fraction.denominator}"
    return number(scale, 6)
