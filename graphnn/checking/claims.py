"""The forms that a claim takes: numbers, a node, a function, or text."""

from __future__ import annotations

import inspect
import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

from graphnn.checking.parser import names_of, parse
from graphnn.checking.points import Point
from graphnn.checking.tokens import NUMBER, normalised
from graphnn.checking.variations import Variations, spread
from graphnn.graph import Array, Graph, Node, as_node, as_numbers, upstream
from graphnn.graph.graph import suggest
from graphnn.graph.op import holds_nodes
from graphnn.runtime import Function
from graphnn.show.explain.subject import find_named

_ENOUGH_DIGITS = 4
"""A float with this many digits was copied from a display. One with fewer, such as 0.5, is meant exactly."""

_MOST_TYPED = 10_000
_QUOTIENT = re.compile(r"[d∂](?P<twice>²|\^?2)?(?P<above>\w*) */ *[d∂](?P<below>.+)")
_SQUARED = re.compile(r"(²|\^?2)$")
_DECIMAL = re.compile(rf"[-+]?{NUMBER}")


class Claim(ABC):
    """What a person says that one derivative is."""

    key: Node | str
    """What it was filed under."""
    travels = True
    """Whether it has a value away from the given point."""
    precision = 2.0**-52
    """The spacing of the floats that it was computed in."""
    slack: Array | float = 0.0
    """How far off it may be because it was written with few digits."""

    @abstractmethod
    def value(self, point: Point) -> Array: ...

    def rounding(self, point: Point) -> Array | float:
        return 0.0

    def _numbers(self, given: Any, what: str) -> Array:
        if getattr(given, "dtype", None) == np.float32:
            self.precision = 2.0**-23
        return as_numbers(given, what).copy()


class Numbers(Claim):
    travels = False

    def __init__(self, given: Any, what: str, digits: int | None) -> None:
        typed = isinstance(given, str | Decimal)
        self._value = self._numbers(float(given) if typed else given, what)
        if digits is not None:
            self.slack = half_a_unit(self._value, digits)
        elif typed:
            self.slack = _last_place(str(given), typed=True)
        elif self._value.size <= _MOST_TYPED:
            places = [_last_place(repr(x).removesuffix(".0")) for x in self._value.ravel().tolist()]
            self.slack = np.reshape(places, self._value.shape)

    def value(self, point: Point) -> Array:
        return self._value

    def as_rounded(self) -> Numbers | None:
        """The claim with its three-digit numbers taken as rounded, if it has any. Fewer would fit by chance."""
        if self._value.size > _MOST_TYPED:
            return None
        has_three = np.vectorize(lambda x: has_digits(x, 3) and not has_digits(x, 2), [bool])(self._value)
        rounded = copy(self)
        rounded.slack = np.maximum(self.slack, has_three * half_a_unit(self._value, 3))
        return rounded if np.any(rounded.slack > self.slack) else None


def has_digits(value: float, digits: int) -> bool:
    """Whether so many significant digits are enough to write it."""
    return float(f"{value:.{digits}g}") == value


def half_a_unit(values: Array, digits: int) -> Array:
    """How far rounding to so many significant digits may have moved each value."""
    unit = 10 ** (np.floor(np.log10(abs(values))) + 1 - digits)
    return np.where(np.isfinite(unit), unit / 2, 0)


def _last_place(written: str, typed: bool = False) -> float:
    """How far a number may be from the value that it was shortened from. Whole numbers are exact."""
    _, digits, exponent = Decimal(written).as_tuple()
    if "." not in written or not isinstance(exponent, int):
        return 0.0
    unit = float(f"1e{exponent}")
    if len(digits) >= _ENOUGH_DIGITS:
        return 0.999 * unit  # rounded or cut off
    return 0.5 * unit if typed else 0.0


class Expression(Claim):
    def __init__(self, node: Node, travels: bool) -> None:
        self.node, self.travels = node, travels
        self._function = Function(node, "numpy")

    def value(self, point: Point) -> Array:
        return np.asarray(point.evaluate(self._function)[0], np.float64)

    def rounding(self, point: Point) -> Array:
        return Variations([self.node], point.feed).rounding(self.node)


class Call:
    """A user's function, whose arguments are named after nodes. It runs once for each point."""

    def __init__(self, function: Callable[..., Any], graph: Graph) -> None:
        self._function = function
        self._nodes = _arguments(function, graph)
        nodes = list(self._nodes.values())
        engine = Function(nodes, "numpy")
        self.result = cache(lambda point: self._call(point.evaluate(engine) if nodes else []))
        self.jolted = cache(
            lambda point: [self._call([*map(run, nodes)]) for run in Variations(nodes, point.feed).jolted]
        )

    def _call(self, values: list[Any]) -> Any:
        # Copies, since homework often works in place.
        pairs = zip(self._nodes.items(), values, strict=True)
        return deepcopy(self._function(**{name: np.array(v, node.dtype)[()] for (name, node), v in pairs}))


def _arguments(function: Callable[..., Any], graph: Graph) -> dict[str, Node]:
    names = Counter(node.name for node in graph if node.name)
    nodes = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            nodes.update({other: graph[other] for other, holders in names.items() if holders == 1})
        elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            raise TypeError(
                f"A claim's arguments are passed by name, but {name!r} takes none. Write a function such as "
                "lambda x, w: …, with each argument named after a node."
            )
        elif name in names:
            nodes[name] = graph[name]
        elif parameter.default is parameter.empty:
            raise TypeError(
                f"A claim's arguments are named after nodes, but no node is named {name!r}. "
                f"{suggest(name, names)} A node gets its name from .named(…)."
            )
    return nodes


class Procedure(Claim):
    """The result of a call, or one entry of it."""

    def __init__(self, call: Call, what: str, key: object = None) -> None:
        self._call, self._what, self._key = call, what, key

    def _read(self, result: Any) -> Array:
        entry = result if self._key is None else result[self._key]
        if entry is None or holds_nodes(entry):
            found = "None. Is `return` missing?" if entry is None else "a node. Pass that node as the claim."
            raise TypeError(f"{self._what} is a function, which must return numbers, but returned {found}")
        return self._numbers(entry, self._what)

    def value(self, point: Point) -> Array:
        return self._read(self._call.result(point))

    def rounding(self, point: Point) -> Array | float:
        try:
            return spread(self.value(point), list(map(self._read, self._call.jolted(point))))
        except OUT_OF_DOMAIN:
            return 0.0


OUT_OF_DOMAIN = (ArithmeticError, ValueError, AssertionError)
"""What a user's function may raise at a point that it was not written for."""


def read_claims(claims: Any, graph: Graph, first: Point, order: int, digits: int | None) -> dict[Node, Claim]:
    """The claims by node. `first` is a point at which to ask a function which derivatives it returns."""
    call = Call(claims, graph) if callable(claims) and not isinstance(claims, Node) else None
    entries = call.result(first) if call else claims
    if not isinstance(entries, Mapping) or not entries:
        raise TypeError(
            "claims maps each node, or its name, to its derivative, as in {w: 2 * w}; or it is a function "
            f"that returns such a dict. Got {entries!r:.60}. Leave it out to check against numerical differences."
        )
    read: dict[Node, Claim] = {}
    names = names_of(graph) if any(isinstance(given, str) for given in entries.values()) else {}
    for key, given in entries.items():
        node = key if isinstance(key, Node) else _named(key, graph, order)
        what = f"The claim for {node.label}"
        if node in read:
            raise ValueError(f"{what} was given twice. Give it once.")
        read[node] = Procedure(call, what, key) if call else _read_claim(given, what, graph, names, digits)
        read[node].key = key
    return read


def _named(key: str, graph: Graph, order: int) -> Node:
    """Homework calls the gradient at W "dW" or "de/dW"."""
    if not isinstance(key, str) or key in graph:
        return graph[key]
    if quotient := _QUOTIENT.fullmatch(key):
        require_output(quotient["above"], graph)
        below = quotient["below"]
        if quotient["twice"] and order == 1:
            raise ValueError(f"{key!r} is a second derivative. Check it with order=2.")
        if quotient["twice"] and below not in graph:
            below = _SQUARED.sub("", below)
        return find_named(graph, below)
    prefixed = key.startswith("d") and key[1:].partition("[")[0] in graph
    return find_named(graph, key[1:] if prefixed else key)


def require_output(above: str, graph: Graph) -> None:
    """Any letter will do over the line of a derivative, but for the name of another node."""
    if above in graph and graph[above] is not graph.outputs[0]:
        raise ValueError(
            f"Claims are derivatives of {graph.outputs[0].label}, but one is of {above!r}. "
            f"Check {above!r} by itself for that."
        )


def _read_claim(given: Any, what: str, graph: Graph, names: Mapping[str, Node], digits: int | None) -> Claim:
    if isinstance(given, str):
        compact = re.sub(r"^([-+]) +", r"\1", normalised(given).strip())
        if _DECIMAL.fullmatch(compact) and math.isfinite(float(compact)):
            return Numbers(compact, what, digits)
        node = parse(given, names)
        # A formula without names, such as 1/3, is a number: the derivative at the given point.
        return Expression(node, travels=any(part in graph for part in upstream([node])))
    if holds_nodes(given):
        node = as_node(given)
        for leaf in Graph(node).inputs:
            if leaf not in graph:
                raise ValueError(
                    f"{what} uses {leaf.label}, which the checked node does not depend on. "
                    "Build both from the same nodes: each gn.Input(…) makes a new one."
                )
        return Expression(node, travels=True)
    return Procedure(Call(given, graph), what) if callable(given) else Numbers(given, what, digits)
