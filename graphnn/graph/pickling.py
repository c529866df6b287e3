"""Pickling and copying nodes, at any depth and in linear time.

pickle and deepcopy recurse into what an object holds, and remember what they have met. So a node is
preceded by whatever is upstream and not yet met, oldest first: each finds its predecessors remembered.
"""

from __future__ import annotations

import pickle
import threading
import weakref
from bisect import bisect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from graphnn.graph.leaves import CONSTANT, INPUT, PARAMETER, PLACEHOLDER
from graphnn.graph.node import Node, Shape, built_in_operations, make_node, reserve_serials
from graphnn.graph.op import Op
from graphnn.graph.origin import Origin
from graphnn.graph.walk import upstream, with_definition

Reduced: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]

_LEAVES = {op.name: op for op in (INPUT, PARAMETER, CONSTANT, PLACEHOLDER)}
_BLOCK, _GAP = 1 << 60, 1 << 28


class _Arrivals:
    """Numbers the copies of one load in the order of their originals, in whatever order they arrive."""

    def __init__(self) -> None:
        self.block = reserve_serials(_BLOCK)
        self._originals: list[int] = []
        self._copies: list[Node] = []

    def number(self, copy: Node, original: int) -> None:
        place = bisect(self._originals, original)
        serial = self._serial_at(place, original)
        self._originals.insert(place, original)
        self._copies.insert(place, copy)
        if serial is not None:
            object.__setattr__(copy, "serial", serial)
            return
        for rank, node in enumerate(self._copies):
            object.__setattr__(node, "serial", self.block[_BLOCK // 2] + rank * _GAP)

    def _serial_at(self, place: int, original: int) -> int | None:
        """A free serial between the neighbours, or None if all must be spread out anew."""
        if not self._copies:
            return None
        if place == len(self._copies):
            return self._copies[-1].serial + _GAP
        if place == 0:
            return self._copies[0].serial - _GAP
        low, high = self._copies[place - 1].serial, self._copies[place].serial
        before, after = self._originals[place - 1 : place + 1]
        share = (high - low) * (original - before) // (after - before)
        return low + max(share, 1) if high - low > 1 else None


def _rebuild(
    arrivals: _Arrivals | None,
    kind: type[Node],
    op: Op,
    shape: Shape,
    predecessors: Sequence[Node],
    settings: dict[str, Any],
    per_row: bool,
    definition: Node | None,
    value: Any,
    name: str | None,
    origin: Origin,
    serial: int,
) -> Node:
    if isinstance(value, np.ndarray):
        value = value.copy()  # pickle may have lent it the caller's buffer
        value.flags.writeable = op is PARAMETER
    node = make_node(kind, op, shape, predecessors, settings, per_row, definition, value)
    node.name = name
    object.__setattr__(node, "origin", origin)
    if arrivals is not None and all(part.serial < arrivals.block.stop for part in with_definition(node)):
        arrivals.number(node, serial)
    return node


def _ahead_of(node: Node, is_met: Callable[[Node], bool]) -> list[Node]:
    """What is upstream of `node` and not yet met, oldest first."""
    if all(map(is_met, with_definition(node))):
        return []
    return upstream([node], lambda later: [n for n in with_definition(later) if not is_met(n)])[:-1]


def _origin(node: Node, is_met: Callable[[Node], bool], lines: dict[Node, Origin]) -> Origin:
    """The node's origin; or just the user's line, if it works for a node that stays behind.

    `lines` remembers the lines that were found.
    """
    source = node.origin[0]
    if isinstance(source, str) or is_met(source):
        return node.origin
    trail = []
    while source not in lines and isinstance(earlier := source.origin[0], Node):
        trail.append(source)
        source = earlier
    line = lines.get(source, source.origin)
    lines.update(dict.fromkeys(trail, line))
    return line


def _fields(node: Node, origin: Origin, image: Callable[[Any], Any] = lambda part: part) -> tuple[Any, ...]:
    """The arguments of `_rebuild`, with each node among them replaced by its `image`."""
    return (
        type(node),
        node.op,
        node.shape,
        tuple(map(image, node.predecessors)),
        dict(node.settings),
        node.per_row,
        image(node.definition),
        node._value,
        node.name,
        (image(origin[0]), origin[1]),
        node.serial,
    )


def shallow_copy(node: Node) -> Node:
    """A new node on the same predecessors."""
    if not node.predecessors:
        return _rebuild(None, *_fields(node, node.origin))
    copy = node.op.build(node.predecessors, node.settings)
    copy.name = node.name
    return copy


def deep_copy(node: Node, memo: dict[int, Any]) -> Node:
    def is_met(part: Node) -> bool:
        return id(part) in memo

    if id(_Arrivals) not in memo:
        memo[id(_Arrivals)] = _Arrivals(), {}
    arrivals, lines = memo[id(_Arrivals)]
    # deepcopy keeps `node` alive, and with it all that is upstream, so their ids stay their own.
    for original in (*_ahead_of(node, is_met), node):
        fields = _fields(original, _origin(original, is_met, lines), lambda part: memo.get(id(part), part))
        memo[id(original)] = copy = _rebuild(arrivals, *fields)
    return copy


class _Session:
    """Stands for one pickler, which does not say who it is, and lives as long as that pickler's memo.

    A pickler reduces an object once. So a session that is reduced a second time has met another pickler,
    and gives way to a new session.
    """

    _latest = threading.local()

    def __init__(self) -> None:
        self.met: set[Node] = set()
        self.lines: dict[Node, Origin] = {}
        self._claimed = False
        self._latest.session = weakref.ref(self)

    @classmethod
    def current(cls) -> _Session:
        reference = getattr(cls._latest, "session", None)
        return (reference and reference()) or cls()

    def __reduce__(self) -> Reduced:
        if self._claimed:
            return _last, (_Session(),)
        self._claimed = True
        return _Arrivals, ()


class _Record:
    """A node's contents. It is reduced just after the session, when it is known which pickler this is."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def __reduce__(self) -> Reduced:
        session, node = _Session.current(), self.node
        is_met = session.met.__contains__
        ahead = _ahead_of(node, is_met)
        session.met.update(ahead, [node])
        return _rebuild_after, (ahead, session, *_fields(node, _origin(node, is_met, session.lines)))


def _rebuild_after(ahead: list[Node], *fields: Any) -> Node:
    return _rebuild(*fields)


def _last(*things: Any) -> Any:
    return things[-1]


def reduce_node(node: Node) -> Reduced:
    return _last, (_Session.current(), _Record(node))


def built_in(name: str) -> Op:
    """The built-in operation, or kind of initial node, with this name."""
    return _LEAVES.get(name) or built_in_operations()[name]


def is_built_in(op: Op) -> bool:
    return op is _LEAVES.get(op.name) or op is built_in_operations().get(op.name)


_carrying_functions = ContextVar("carrying_functions", default=False)


def reduce_operation(op: Op) -> Reduced | None:
    """A built-in operation goes by name, and a user's own with its functions. None leaves it to pickle."""
    if is_built_in(op):
        return built_in, (op.name,)
    if _carrying_functions.get() or not any(map(_is_nameless, vars(op).values())):
        return None
    import cloudpickle

    token = _carrying_functions.set(True)
    try:
        return pickle.loads, (cloudpickle.dumps(op),)
    finally:
        _carrying_functions.reset(token)


def _is_nameless(field: object) -> bool:
    """Whether `field` is a lambda or a nested function, which pickle cannot look up by name."""
    return "<" in getattr(field, "__qualname__", "")
