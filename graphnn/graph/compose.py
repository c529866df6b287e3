"""Composition in reading order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphnn.graph.node import Node


class Composition:
    """Functions applied one after another, the first one first."""

    def __init__(self, *functions: Callable[..., Any]) -> None:
        self.functions: list[Callable[..., Any]] = []
        for function in functions:
            self.functions += function.functions if isinstance(function, Composition) else [function]
        self.__name__ = " ∘ ".join(map(name_of, self.functions))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        first, *others = self.functions
        result = first(*args, **kwargs)
        for function in others:
            result = function(result)
        return result

    def __rshift__(self, then: Callable[..., Any]) -> Any:
        return compose(self, then)

    def __rrshift__(self, first: Callable[..., Any]) -> Any:
        return compose(first, self)

    def __repr__(self) -> str:
        return self.__name__


def compose(*functions: Callable[..., Any]) -> Any:
    """Compose operations, networks, one-input nodes or plain functions in reading order, as `f >> g` does.

    The result is a node if the first function is one, and otherwise a function of numbers or nodes.

    Examples
    --------
    >>> import graphnn as gn
    >>> float(gn.compose(lambda x: x - 1, gn.logistic)(1.0))
    0.5
    """
    if not functions or not all(map(callable, functions)):
        raise TypeError(f"compose takes one or more functions, but got {functions!r:.100}.")
    first, *others = functions
    if isinstance(first, Node):
        return Composition(*others)(first) if others else first
    return Composition(*functions)


def name_of(function: object) -> str:
    """What to call a function in messages and formulas."""
    name = function.name if isinstance(function, Node) else getattr(function, "__name__", None)
    return "f" if name in (None, "<lambda>") else str(name)
