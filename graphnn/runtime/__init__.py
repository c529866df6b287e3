"""From a graph to a program to numbers."""

from graphnn.runtime.bound import Bound, Recipe
from graphnn.runtime.diagnosis import NotFiniteWarning
from graphnn.runtime.function import Function, compile
from graphnn.runtime.plan import Backend
from graphnn.runtime.trace import Trace, trace

__all__ = ["Backend", "Bound", "Function", "NotFiniteWarning", "Recipe", "Trace", "compile", "trace"]
