"""The operators, methods and protocols that make a node read like a NumPy array."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

import graphnn

if TYPE_CHECKING:
    from graphnn.graph.node import Node, Shape


def _operator(name: str) -> Callable[[Any, Any], Node]:
    return lambda left, right: graphnn.ops.NUMPY[name](left, right)


def _reflected(name: str) -> Callable[[Any, Any], Node]:
    return lambda right, left: graphnn.ops.NUMPY[name](left, right)


def _unary(name: str) -> Callable[[Any], Node]:
    return lambda operand: graphnn.ops.NUMPY[name](operand)


def _method(name: str) -> Callable[..., Node]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Node:
        return graphnn.ops.call(name, (self, *args), kwargs)

    method.__name__, method.__doc__ = name, f"Like `numpy.{name}`, within one row."
    return method


class ArrayLike:
    __slots__ = ()
    __hash__ = object.__hash__
    __pandas_priority__ = 5000  # so that `series * node` builds one node, not a Series of them

    shape: Shape

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _operator("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _operator("power"), _reflected("power")
    __matmul__, __rmatmul__ = _operator("matmul"), _reflected("matmul")
    __and__, __rand__ = _operator("logical_and"), _reflected("logical_and")
    __or__, __ror__ = _operator("logical_or"), _reflected("logical_or")
    __xor__, __rxor__ = _operator("logical_xor"), _reflected("logical_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("absolute"), _unary("logical_not")

    sum, prod, mean = _method("sum"), _method("prod"), _method("mean")
    var, std = _method("var"), _method("std")
    max, min, argmax, argmin = _method("max"), _method("min"), _method("argmax"), _method("argmin")
    all, any, cumsum, cumprod = _method("all"), _method("any"), _method("cumsum"), _method("cumprod")
    dot, trace, diagonal, argsort = _method("dot"), _method("trace"), _method("diagonal"), _method("argsort")
    ravel, flatten, squeeze = _method("ravel"), _method("ravel"), _method("squeeze")
    swapaxes, repeat, take = _method("swapaxes"), _method("repeat"), _method("take")
    clip, round, astype = _method("clip"), _method("round"), _method("astype")
    copy, conj, conjugate = _method("copy"), _method("conjugate"), _method("conjugate")
    __round__ = round

    def __divmod__(self, other: Any) -> tuple[Node, Node]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Node, Node]:
        return other // self, other % self

    def sort(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A node never changes once made. Use x = np.sort(x).")

    def reshape(self, *shape: Any, **kwargs: Any) -> Node:
        """Like `numpy.reshape`, within one row."""
        return graphnn.ops.call("reshape", (self, shape[0] if len(shape) == 1 else shape), kwargs)

    def transpose(self, *axes: Any) -> Node:
        """Like `numpy.transpose`, within one row."""
        return graphnn.ops.NUMPY["transpose"](self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> Node:
        return self.transpose()

    @property
    def mT(self) -> Node:
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> Node:
        return graphnn.ops.NUMPY["real"](self)

    def __getitem__(self, key: Any) -> Node:
        return graphnn.ops.subscript(self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("A node never changes once made. Use x = gn.assign(x, index, value).")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar node has no length. A node's shape never counts rows.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Node]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(
            "A node cannot become a NumPy array, which would drop its derivative. Call it to evaluate it; "
            "use gn.array([...]) in place of np.array or a list, c @ x in place of c.dot(x), gn.assign(c, index, x) in "
            "place of c[index] = x, and gn.constant(c)[x] in place of c[x]."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return graphnn.ops.call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return graphnn.ops.call_function(function, args, kwargs)
