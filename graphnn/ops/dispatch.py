"""NumPy dispatch: which of graphnn's functions answers for np.* on nodes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from graphnn.graph import Node

_Function = TypeVar("_Function", bound=Callable[..., Any])

_HARMLESS: dict[str, tuple[object, ...]] = {
    "dtype": (None, float, np.float64, np.dtype(float), "float", "float64"),
    "order": (None, "C"),
    "out": (None,),
    "copy": (None, True, False),
    "subok": (True, False),
}
"""Keywords, and the values with which they ask for what happens anyway."""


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


def call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
    """Answer for NumPy's function of this name."""
    function = NUMPY[name]
    if "out" in kwargs and kwargs["out"] is not None:
        raise TypeError(f"{name} cannot write a node into an array (out=). Write a = a + x, not a += x.")
    kwargs = {key: value for key, value in kwargs.items() if _matters(key, value)}
    try:
        return function(*args, **kwargs)
    except TypeError:
        signature = inspect.signature(function)
        try:
            signature.bind(*args, **kwargs)
        except TypeError as mismatch:
            raise TypeError(
                f"graphnn does not support this call of {name} on nodes: {mismatch}. "
                f"It takes ({', '.join(signature.parameters)})."
            ) from None
        raise


def _matters(keyword: str, value: object) -> bool:
    return keyword not in _HARMLESS or value not in _HARMLESS[keyword]


def call_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
    if method == "outer":
        left, right = args
        return call(ufunc.__name__, [np.reshape(left, np.shape(left) + (1,) * np.ndim(right)), right], kwargs)
    if method == "__call__":
        return call(ufunc.__name__, args, kwargs)
    return call(f"{ufunc.__name__}.{method}", args, {"axis": 0, **kwargs})


def call_function(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
    return call(f"{function.__module__}.{function.__name__}".removeprefix("numpy."), args, kwargs)


def plain(setting: Any) -> Any:
    """A NumPy argument as a node's setting: numbers, text, None, and tuples of these."""
    if isinstance(setting, Node):
        raise TypeError(
            f"{setting.label} cannot give a count, an axis, an order or a shape. Those are fixed numbers."
        )
    if isinstance(setting, np.ndarray | np.generic):
        setting = setting.tolist()
    return tuple(map(plain, setting)) if isinstance(setting, list | tuple | range) else setting
