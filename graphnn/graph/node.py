"""The node: an operation linked to its predecessors."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from itertools import count
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeAlias, TypeVar

import graphnn
from graphnn.graph.arraylike import ArrayLike
from graphnn.graph.origin import Origin, user_line, working_for
from graphnn.graph.sequences import Predecessors

if TYPE_CHECKING:
    from graphnn.graph.op import Op

Shape: TypeAlias = tuple[int, ...]
Settings: TypeAlias = Mapping[str, Any]

NO_SETTINGS: Settings = MappingProxyType({})


class _Fields(ArrayLike):
    """A node's fields while they can still be written."""

    __slots__ = (
        "__weakref__",
        "_function",
        "_value",
        "definition",
        "name",
        "op",
        "origin",
        "per_row",
        "predecessors",
        "serial",
        "settings",
        "shape",
    )

    op: Op
    predecessors: Predecessors
    settings: Settings
    """What the operation needs besides its operands, such as axes."""
    shape: Shape
    """The shape of one row."""
    name: str | None
    definition: Node | None
    """For a composite, the same value in terms of simpler operations."""
    per_row: bool
    """Whether an input reaches this node other than through a total, so that it may be fed many rows."""
    serial: int
    """Order of creation. Links never change, so this is a topological order too."""
    origin: Origin
    _value: Any
    _function: Callable[..., Any] | None


class Node(_Fields):
    """A function of everything upstream: an operation linked to its predecessors.

    Operators and NumPy functions build nodes by themselves. Use the constructor to make a Python
    function one node: it is differentiated automatically, and stays whole in diagrams and traces.

    Parameters
    ----------
    function
        An operation, or any function that takes nodes and returns one.
    *predecessors
        Its operands. Nodes that the function uses without being given them follow these.
    name
        A label for formulas, diagrams and look-ups.

    Examples
    --------
    >>> import graphnn as gn
    >>> x = gn.Input("x")
    >>> cube = gn.Node(lambda t: t * t * t, x, name="cube")
    >>> float(cube(x=2)), float(gn.grad(cube, x)(x=2))
    (8.0, 12.0)
    """

    __slots__ = ()

    def __new__(cls, function: Callable[..., Any], *predecessors: Any, name: str | None = None) -> Node:
        node = graphnn.ops.link_function(function, predecessors)
        return node if name is None else node.named(name)

    def named(self, name: str) -> Self:
        """Label this node, and return it."""
        if not isinstance(name, str) or not name:
            raise TypeError(f"A node's name is a non-empty string, but got {name!r:.60}.")
        self.name = name
        return self

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape) if self.shape else 1

    @property
    def dtype(self) -> type:
        """float, or bool for a condition, or int for an index. Arithmetic treats all as float64."""
        if self.definition is None and self.op.picks is None:
            return self.op.dtype
        sources = graphnn.graph.walk.element_sources(self)
        kind = next(sources).dtype
        return kind if kind is not float and all(source.dtype is kind for source in sources) else float

    def __call__(self, /, *feed: Any, **named: Any) -> Any:
        """Evaluate with numbers, or compose with nodes.

        Feed inputs by keyword, by a mapping from names or nodes, by a DataFrame, or by position if
        there is just one. An extra leading axis is many rows.
        """
        function = self._function
        if function is None:
            function = self._function = graphnn.runtime.compile(self)
        return function(*feed, **named)

    def __rshift__(self, then: Callable[..., Any]) -> Any:
        return graphnn.compose(self, then)

    def __rrshift__(self, first: Callable[..., Any]) -> Any:
        return graphnn.compose(first, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return graphnn.graph.pickling.reduce_node(self)

    def __copy__(self) -> Node:
        return graphnn.graph.pickling.shallow_copy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Node:
        return graphnn.graph.pickling.deep_copy(self, memo)

    def __setattr__(self, field: str, value: object) -> None:
        if field not in ("name", "value", "_value", "_function"):
            raise AttributeError(
                f"Cannot set .{field} of {self.label}: a node never changes once made. "
                "Graph.replace builds a changed copy."
            )
        object.__setattr__(self, field, value)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self.label} has no truth value until it is evaluated. Use np.where or gn.cases in place of "
            "`if`, & and | in place of `and` and `or`, np.maximum in place of max, and `is` to compare nodes."
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            f"{self.label} is not a number. Call it to evaluate it, or use NumPy's functions (np.sin, not "
            "math.sin) to build on it. To put nodes in an array, use gn.array or gn.assign."
        )

    __int__ = __index__ = __complex__ = __float__

    @property
    def label(self) -> str:
        """How messages refer to this node."""
        return f"node {self.name!r}" if self.name else f"the {self.op.name} node"

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        formula = import_module("graphnn.show.formula").brief(self)
        shape = f", shape {self.shape}" if self.shape else ""
        return f"<Node{name}: {formula}{shape}>"

    def _repr_latex_(self) -> str:
        latex: str = import_module("graphnn.show.formula").notebook_latex(self)
        return latex


_Kind = TypeVar("_Kind", bound=Node)
_serials = count()
_reserving = threading.Lock()


def reserve_serials(size: int) -> range:
    """Serial numbers after those of all nodes so far, and before those of all nodes to come."""
    global _serials
    with _reserving:
        # Other threads may still draw a few from the old count, so the range starts well clear of it.
        start = next(_serials) + size
        _serials = count(start + size)
    return range(start, start + size)


def built_in_operations() -> Mapping[str, Op]:
    """The table by which pickles name operations."""
    return graphnn.ops.OPERATIONS


def make_node(
    kind: type[_Kind],
    op: Op,
    shape: Shape,
    predecessors: Iterable[Node] = (),
    settings: Settings = NO_SETTINGS,
    per_row: bool = False,
    definition: Node | None = None,
    value: object = None,
) -> _Kind:
    """Fill in a node's fields, then seal it by giving it its class, which refuses changes."""
    node: Any = _Fields()
    node.op = op
    node.predecessors = Predecessors(predecessors)
    node.settings = settings or NO_SETTINGS
    node.shape = shape
    node.per_row = per_row
    node.definition = definition
    node.serial = next(_serials)
    node.origin = working_for.get() or user_line()
    node.name = node._function = None
    node._value = value
    node.__class__ = kind
    sealed: _Kind = node
    return sealed
