"""Comparisons, logic and selection. A condition is 1.0 where it holds and 0.0 elsewhere."""

from __future__ import annotations

import numpy as np

from graphnn.ops.dispatch import NUMPY
from graphnn.ops.kinds import Elementwise

less = Elementwise("less", np.less, partials=None, symbol="<", dtype=bool)
less_equal = Elementwise("less_equal", np.less_equal, partials=None, symbol="≤", dtype=bool)
greater = Elementwise("greater", np.greater, partials=None, symbol=">", dtype=bool)
greater_equal = Elementwise("greater_equal", np.greater_equal, partials=None, symbol="≥", dtype=bool)
equal = Elementwise("equal", np.equal, partials=None, symbol="=", dtype=bool)
not_equal = Elementwise("not_equal", np.not_equal, partials=None, symbol="≠", dtype=bool)

logical_and = Elementwise("logical_and", np.logical_and, partials=None, symbol="∧", dtype=bool)
logical_or = Elementwise("logical_or", np.logical_or, partials=None, symbol="∨", dtype=bool)
logical_xor = Elementwise("logical_xor", np.logical_xor, partials=None, symbol="⊻", dtype=bool)
logical_not = Elementwise(
    "logical_not", np.logical_not, partials=None, lowered=lambda p: p == 0, symbol="¬", dtype=bool
)

# An array's own &, |, ^ and ~ ask for these.
NUMPY.update(
    bitwise_and=logical_and.link,
    bitwise_or=logical_or.link,
    bitwise_xor=logical_xor.link,
    invert=logical_not.link,
)

isinf = Elementwise("isinf", np.isinf, partials=None, lowered=lambda x: abs(x) == np.inf, dtype=bool)
isnan = Elementwise("isnan", np.isnan, partials=None, lowered=lambda x: x != x, dtype=bool)
isfinite = Elementwise("isfinite", np.isfinite, partials=None, lowered=lambda x: abs(x) < np.inf, dtype=bool)

where: Elementwise = Elementwise(
    "where",
    np.where,
    lambda condition, x, y, result: (None, where(condition, 1, 0), where(condition, 0, 1)),
).described(
    "where(condition, x, y): x where the condition holds, else y. The other never spoils a derivative."
)
where.picks = slice(1, None)

# Ties share equally.
maximum = Elementwise(
    "maximum",
    np.maximum,
    lambda x, y, result: (where(x < y, 0, where(x == y, 0.5, 1)), where(y < x, 0, where(x == y, 0.5, 1))),
    lowered=lambda x, y: where((x > y) | isnan(x), x, y),
    symbol="max",
)
minimum = Elementwise(
    "minimum",
    np.minimum,
    lambda x, y, result: (where(x > y, 0, where(x == y, 0.5, 1)), where(y > x, 0, where(x == y, 0.5, 1))),
    lowered=lambda x, y: where((x < y) | isnan(x), x, y),
    symbol="min",
)
