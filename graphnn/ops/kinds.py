"""The kinds of operation. Each states the least from which the engine can work out the rest.

A `value` function receives arrays with one extra leading axis for rows, of length 1 where an operand
is shared by all rows. So settings count axes from the right, and no operation needs a rule for rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import CO_VARARGS
from typing import Any

import numpy as np

from graphnn.graph import Array, Node, Op, Shape
from graphnn.graph.node import NO_SETTINGS, Settings, make_node
from graphnn.graph.origin import user_line, working_for


class Primitive(Op):
    """An operation that NumPy computes in one step. Unless a subclass says otherwise, it has no derivative.

    `shape(*operand_shapes, **settings)` gives the shape of the result.
    """

    def __init__(
        self, name: str, value: Callable[..., Any], shape: Callable[..., Shape], **options: Any
    ) -> None:
        super().__init__(name, **options)
        self.value = value
        self._shape = shape

    def shape(self, operands: Sequence[Node], settings: Settings) -> Shape:
        return self._shape(*[operand.shape for operand in operands], **settings)

    def evaluate(self, node: Node, operands: Sequence[Array]) -> Array:
        """The node's value from those of its operands, each with its leading axis of rows."""
        return np.asarray(self.value(*operands, **node.settings), np.float64)

    def varying(self, node: Node) -> Sequence[int]:
        """The positions of the operands through which derivatives flow."""
        return ()

    def stacked(self, node: Node, stacks: Sequence[Node | None]) -> Node:
        """Apply to operands of which some come as stacks, with an extra leading axis."""
        operands = [
            operand.reshape((1, *operand.shape)) if stack is None else stack
            for operand, stack in zip(node.predecessors, stacks, strict=True)
        ]
        return self.build(operands, node.settings)


class Elementwise(Primitive):
    """An operation on each element by itself, with NumPy's broadcasting.

    Parameters
    ----------
    name
        What formulas, diagrams and saved files call it.
    value
        Takes NumPy arrays and returns the result.
    partials
        Takes the operand nodes and then the result node, and returns the partial derivative for each
        operand: a node, a number, or None where there is none. A partial of the form
        `where(condition, slope, 0)` is a selection: it keeps out even a NaN. Pass None for an
        operation that is constant between its jumps.
    lowered
        The same value from simpler operations on nodes, which lets it run as machine code.
    c_name
        In place of `lowered`, the C math library's function that gives the value.
    span
        For an activation, the least and greatest output. Diagrams draw it as a meter.

    Examples
    --------
    >>> import graphnn as gn
    >>> cube = gn.Elementwise("cube", lambda x: x**3, lambda x, result: (3 * x**2,))
    >>> x = gn.Input("x")
    >>> float(gn.second(cube(x), x)(x=2))
    12.0
    """

    def __init__(
        self,
        name: str,
        value: Callable[..., Any],
        partials: Callable[..., Sequence[Any]] | None,
        *,
        lowered: Callable[..., Node] | None = None,
        c_name: str | None = None,
        span: tuple[float, float] | None = None,
        symbol: str | None = None,
        dtype: type = float,
    ) -> None:
        super().__init__(name, value, np.broadcast_shapes, symbol=symbol, dtype=dtype)
        self.partials = partials
        self.lowered = lowered
        self.c_name = c_name
        self.span = span
        self.arity = _arity(value, partials)
        """The number of operands, or None if it is not fixed."""

    def build(self, operands: Sequence[Node], settings: Settings = NO_SETTINGS) -> Node:
        if settings or (len(operands) != self.arity and self.arity is not None):
            raise wrong_arguments(self.name, self.arity, operands, settings)
        shape: Shape = ()
        per_row = False
        for operand in operands:
            per_row = per_row or operand.per_row
            if operand.shape and operand.shape != shape:
                try:
                    shape = np.broadcast_shapes(shape, operand.shape) if shape else operand.shape
                except ValueError:
                    raise misfit(self.name, operands, "Their last axes must match, or be 1") from None
        return make_node(Node, self, shape, operands, NO_SETTINGS, per_row)

    def evaluate(self, node: Node, operands: Sequence[Array]) -> Array:
        if node.shape:
            rank = len(node.shape) + 1
            operands = [x.reshape(len(x), *[1] * (rank - x.ndim), *x.shape[1:]) for x in operands]
        result = np.asarray(self.value(*operands), np.float64)
        if result.ndim == 0 or result.shape[1:] != node.shape:  # a user's function may ignore an operand
            return np.broadcast_to(result, np.broadcast_shapes(*[x.shape for x in operands]))
        return result

    def varying(self, node: Node) -> Sequence[int]:
        return range(len(node.predecessors)) if self.partials else ()

    def stacked(self, node: Node, stacks: Sequence[Node | None]) -> Node:
        operands = list(node.predecessors)
        for position, stack in enumerate(stacks):
            if stack is not None:
                padding = (1,) * (node.ndim + 1 - stack.ndim)
                operands[position] = stack.reshape((len(stack), *padding, *stack.shape[1:]))
        return self.build(operands)


def _arity(value: Callable[..., Any], partials: Callable[..., Any] | None) -> int | None:
    if isinstance(value, np.ufunc):
        return value.nin
    declared = partials or value
    code = getattr(declared, "__code__", None)
    if code is None or code.co_flags & CO_VARARGS or hasattr(declared, "__self__"):
        return None
    return int(code.co_argcount) - len(declared.__defaults__ or ()) - (partials is not None)


class Linear(Primitive):
    """An operation that only moves and adds the elements of its operands.

    Parameters
    ----------
    transposed
        `transposed(adjoint, node, position)` is what the operand at `position` receives.
    operands
        How many leading operands it is linear in, jointly; by default all. The others are indices.
    copies
        `copies(node, position)` says whether an element of that operand may reach several of the result.
    fills
        Whether the result has zeros that come from no operand.
    view
        Whether `value` returns a view, which machine code reads in place.
    picks
        Whether each element of the result is one element of an operand, as it is in a view.
    """

    def __init__(
        self,
        name: str,
        value: Callable[..., Any],
        shape: Callable[..., Shape],
        transposed: Callable[[Node, Node, int], Node],
        *,
        operands: int | None = None,
        copies: Callable[[Node, int], bool] = lambda node, position: False,
        fills: bool = False,
        view: bool = False,
        picks: bool = False,
        symbol: str | None = None,
    ) -> None:
        super().__init__(name, value, shape, symbol=symbol)
        self.transposed = transposed
        self.operands = operands
        self.copies = copies
        self.fills = fills
        self.view = view
        self.picks = slice(operands) if view or picks else None

    def varying(self, node: Node) -> Sequence[int]:
        return range(self.operands or len(node.predecessors))


class Factorisation(Primitive):
    """A nonlinear operation on whole arrays, such as solving a linear system.

    `tangent(tangents, *operands, result, **settings)` is its forward rule, where `tangents` has a node or
    None for each operand. It must be linear in the tangents; reverse mode transposes it.
    """

    def __init__(
        self,
        name: str,
        value: Callable[..., Any],
        shape: Callable[..., Shape],
        tangent: Callable[..., Node],
        *,
        symbol: str | None = None,
    ) -> None:
        super().__init__(name, value, shape, symbol=symbol)
        self.tangent = tangent

    def varying(self, node: Node) -> Sequence[int]:
        return range(len(node.predecessors))


class Composite(Op):
    """A name for `define(*operands, **settings)`, which builds the value from other operations.

    It is one node in graphs, formulas and diagrams. Derivatives and backends see its definition.
    """

    def __init__(self, name: str, define: Callable[..., Node], *, symbol: str | None = None) -> None:
        super().__init__(name, symbol=symbol)
        self.define = define
        self.__doc__ = define.__doc__

    def build(self, operands: Sequence[Node], settings: Settings = NO_SETTINGS) -> Node:
        before = working_for.set(working_for.get() or user_line())  # found once, not for each inner node
        try:
            definition = self.define(*operands, **settings)
            return make_node(Node, self, definition.shape, operands, settings, definition.per_row, definition)
        finally:
            working_for.reset(before)


def wrong_arguments(name: str, arity: int | None, operands: Sequence[Node], settings: Settings) -> TypeError:
    """The error for an operation that takes `arity` operands and no keywords."""
    given = f"the keyword {next(iter(settings))!r}" if settings else len(operands)
    return TypeError(
        f"{name} takes {'its' if arity is None else arity} operand(s) and nothing else, but got {given}."
    )


def misfit(name: str, operands: Sequence[Node], advice: str) -> ValueError:
    """The error for operands whose shapes do not fit an operation."""
    shapes = " and ".join(f"{operand.label} of shape {operand.shape}" for operand in operands[:4])
    return ValueError(f"Cannot apply {name} to {shapes}. {advice}; a node's shape never counts rows.")
