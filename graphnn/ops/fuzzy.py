"""Fuzzy logic on truth values from 0 to 1. Each connective is one node.

Examples
--------
>>> float(IMPLIES(0.75, AND(0.5, NOT(0.25))))
0.5
"""

from __future__ import annotations

from collections.abc import Callable

from graphnn.graph import Node
from graphnn.ops import reductions
from graphnn.ops.indexing import stack
from graphnn.ops.logic import maximum, minimum
from graphnn.ops.public import PublicComposite
from graphnn.ops.shaping import broadcast_arrays

__all__ = ["AND", "IMPLIES", "NOT", "OR", "XOR"]


def _extreme(of_two: Callable[..., Node], of_many: Callable[..., Node]) -> Callable[..., Node]:
    """Three or more are reduced at once, so that all which tie share the derivative equally."""
    return lambda p, q, *more: of_many(stack(broadcast_arrays(p, q, *more)), 0) if more else of_two(p, q)


NOT = PublicComposite("NOT", lambda p: 1 - p)
AND = PublicComposite("AND", _extreme(minimum, reductions.min))
OR = PublicComposite("OR", _extreme(maximum, reductions.max))
IMPLIES = PublicComposite("IMPLIES", lambda p, q: maximum(1 - p, q))
XOR = PublicComposite("XOR", lambda p, q: (abs(p - q) + 1 - abs(p + q - 1)) / 2)
