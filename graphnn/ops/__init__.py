"""What each operation means, one family a file."""

from graphnn.graph import Op
from graphnn.ops import (
    activations,
    arithmetic,
    arrange,
    bits,
    exponential,
    indexing,
    logic,
    markers,
    neurons,
    products,
    reductions,
    rows,
    trigonometric,
)
from graphnn.ops.dispatch import NUMPY, call_function, call_ufunc
from graphnn.ops.function import link_function
from graphnn.ops.indexing import subscript
from graphnn.ops.kinds import Elementwise

_FAMILIES = (
    activations,
    arithmetic,
    arrange,
    bits,
    exponential,
    indexing,
    logic,
    markers,
    neurons,
    products,
    reductions,
    rows,
    trigonometric,
)

OPERATIONS: dict[str, Op] = {
    op.name: op for family in _FAMILIES for op in vars(family).values() if isinstance(op, Op)
}
"""Every built-in operation, by name."""

for _op in OPERATIONS.values():
    if isinstance(_op, Elementwise):
        NUMPY.setdefault(_op.name, _op.link)

__all__ = ["NUMPY", "OPERATIONS", "call_function", "call_ufunc", "link_function", "subscript"]
