"""What each operation means, one family a file."""

from importlib import import_module
from pkgutil import iter_modules

from graphnn.graph import Op
from graphnn.ops.dispatch import NUMPY, call, call_function, call_ufunc
from graphnn.ops.function import link_function
from graphnn.ops.indexing import subscript
from graphnn.ops.kinds import Elementwise

OPERATIONS: dict[str, Op] = {
    op.name: op
    for family in iter_modules(__path__)
    for op in vars(import_module(f"{__name__}.{family.name}")).values()
    if isinstance(op, Op)
}
"""Every operation that a file of this package declares, by name. Saved files use these names."""

for _op in OPERATIONS.values():
    if isinstance(_op, Elementwise):
        NUMPY.setdefault(_op.name, _op.link)

__all__ = ["NUMPY", "OPERATIONS", "call", "call_function", "call_ufunc", "link_function", "subscript"]
