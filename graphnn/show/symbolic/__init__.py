"""Conversion to and from SymPy, which comes with the `sympy` extra."""

from graphnn.show.symbolic.expressions import to_sympy
from graphnn.show.symbolic.nodes import from_sympy

__all__ = ["from_sympy", "to_sympy"]
