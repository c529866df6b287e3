"""The initial nodes: inputs, parameters and constants."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from graphnn.graph.node import Node, Shape, make_node
from graphnn.graph.numbers import Array, as_numbers
from graphnn.graph.op import Op, holds_nodes
from graphnn.graph.origin import in_a_pass

INPUT, PARAMETER, CONSTANT, PLACEHOLDER = map(Op, ("input", "parameter", "constant", "placeholder"))


class Input(Node):
    """A node that is fed at each call.

    Parameters
    ----------
    name
        The keyword that feeds it. No other node of a graph may have this name.
    shape
        The shape of one row.
    dtype
        `int` for indices and class labels.

    Examples
    --------
    >>> x = Input("x", shape=2)
    >>> x.sum()(x=[[1, 2], [3, 4], [5, 6]])
    array([ 3.,  7., 11.])
    """

    __slots__ = ()

    def __new__(cls, name: str, shape: int | Sequence[int] = (), dtype: Any = float) -> Self:
        try:
            sizes = tuple(map(operator.index, [shape] if isinstance(shape, int | np.integer) else shape))
        except TypeError:
            sizes = (-1,)
        if min(sizes, default=0) < 0:
            raise ValueError(
                f"Input {name!r} got shape {shape!r}. Give the sizes of one row as whole numbers, such as "
                "(4,), and leave the rows out."
            )
        kind = np.dtype(dtype).kind
        if kind not in "fiub":
            raise TypeError(f"Input {name!r} got dtype {dtype!r}. Use float, or int for indices and labels.")
        return make_node(cls, INPUT, sizes, settings={"whole": kind in "iu"}, per_row=True).named(name)

    @property
    def dtype(self) -> type:
        return int if self.settings["whole"] else float

    @property
    def label(self) -> str:
        return f"Input {self.name!r}"

    def __repr__(self) -> str:
        shape = f", shape={self.shape}" if self.shape else ""
        return f"Input({self.name!r}{shape}{', dtype=int' * (self.dtype is int)})"


class Parameter(Node):
    """A node that holds a trainable value.

    Parameters
    ----------
    name
        Its label. Feeding this name overrides the value for one call.
    value
        The starting value, which is copied and fixes the shape.
    trainable
        True for each element that training may change; by default all.

    Examples
    --------
    >>> w = Parameter("w", 3.0)
    >>> square = w * w
    >>> w.value = 4
    >>> float(square()), float(square(w=5))
    (16.0, 25.0)
    """

    __slots__ = ()

    def __new__(cls, name: str, value: Any, *, trainable: Any = None) -> Self:
        start = as_numbers(value, f"Parameter {name!r}").copy()
        if trainable is not None:
            trainable = as_numbers(trainable, f"The trainable mask of Parameter {name!r}") != 0
            if trainable.shape != start.shape:
                raise ValueError(
                    f"Parameter {name!r} has shape {start.shape}, but its trainable mask has shape "
                    f"{trainable.shape}. Give one flag for each element."
                )
        settings = {} if trainable is None else {"trainable": trainable}
        return make_node(cls, PARAMETER, start.shape, settings=settings, value=start[()]).named(name)

    @property
    def value(self) -> Any:
        """The current value: a NumPy float, or an array. Assigning copies, and must keep the shape."""
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        numbers = as_numbers(value, self.label)
        if numbers.shape != self.shape:
            raise ValueError(
                f"{self.label} has shape {self.shape}, but was assigned shape {numbers.shape}. "
                "Reshape the value, or make a new Parameter."
            )
        self._value = numbers.copy()[()]

    @property
    def trainable(self) -> NDArray[np.bool_] | None:
        """Which elements training may change, or None for all."""
        return self.settings.get("trainable")

    @property
    def label(self) -> str:
        return f"Parameter {self.name!r}"

    def __repr__(self) -> str:
        return f"Parameter({self.name!r}, {_summary(self._value)})"


class Constant(Node):
    """A node with a fixed value. See `constant`."""

    __slots__ = ()

    def __new__(cls, value: Any) -> Self:
        if type(value) is float or type(value) is int:
            return make_node(cls, CONSTANT, (), value=np.float64(value))
        fixed = as_numbers(value, "A constant").copy()
        fixed.flags.writeable = False
        return make_node(cls, CONSTANT, fixed.shape, value=fixed if fixed.ndim else fixed[()])

    @property
    def value(self) -> Any:
        """A NumPy float, or a read-only array."""
        return self._value

    def __repr__(self) -> str:
        return f"constant({_summary(self._value)})"


class Placeholder(Node):
    """Stands for a node that is substituted later, such as the argument of a function."""

    __slots__ = ()

    def __new__(cls, shape: Shape = (), per_row: bool = False) -> Self:
        return make_node(cls, PLACEHOLDER, shape, per_row=per_row)


def constant(value: Any) -> Constant:
    """A node with a fixed value, which is copied. Numbers and arrays in expressions become these.

    Examples
    --------
    >>> (constant([1, 2]) * 3)()
    array([3., 6.])
    """
    node = Constant(value)
    if np.asarray(value).dtype == bool:  # as an index, it is a mask
        return make_node(Constant, CONSTANT, node.shape, settings={"boolean": True}, value=node.value)
    return node


_COMMON = {number: Constant(number) for number in (-1, 0, 1, 2)}
"""The engine's rules use these at nearly every node, so they share one of each."""


def as_node(operand: Any) -> Node:
    """`operand` as a node: numbers become a constant, and nested lists of nodes are stacked."""
    if isinstance(operand, Node):
        return operand
    if type(operand) is int and operand in _COMMON and in_a_pass():
        return _COMMON[operand]
    if holds_nodes(operand):
        stacked: Any = np.stack([as_node(item) for item in operand])
        return as_node(stacked)
    return Constant(operand)


def scalar_of(node: Node) -> float | None:
    """The value of a scalar constant, or None for any other node."""
    return float(node._value) if node.op is CONSTANT and not node.shape else None


def _summary(value: Array) -> str:
    if value.size > 6:
        return f"shape {value.shape}"
    if not value.ndim:
        return str(float(value))
    rounded = [float(f"{number:.6g}") for number in value.flat]
    return str(np.reshape(rounded, value.shape).tolist())
