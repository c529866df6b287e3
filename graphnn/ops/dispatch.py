"""NumPy dispatch: which of graphnn's functions answers for np.* on nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from graphnn.graph import Node

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Table(dict[str, Callable[..., Node]]):
    def __missing__(self, name: str) -> NoReturn:
        raise TypeError(
            f"graphnn does not support {name} on nodes. Write it with the operations in the manual, "
            "or declare it with gn.Elementwise."
        )


NUMPY = _Table()
"""By NumPy's name, such as "sum" or "linalg.solve". An elementwise operation is listed by its own name."""


def implements(*names: str) -> Callable[[_Function], _Function]:
    """Declare that a function answers for NumPy's functions of these names."""

    def register(function: _Function) -> _Function:
        NUMPY.update(dict.fromkeys(names, function))
        return function

    return register


def call_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    if "out" in kwargs:
        raise TypeError(f"{name} cannot write a node into an array. Write a = a + x in place of a += x.")
    return NUMPY[name](*args, **kwargs)


def call_function(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    return NUMPY[name](*args, **kwargs)
