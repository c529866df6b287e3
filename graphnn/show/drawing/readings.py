"""The numbers of a diagram: what each one is, and computing them all together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from graphnn.calculus import contributions, grad, second
from graphnn.graph import Array, Node
from graphnn.runtime.function import Function
from graphnn.show import text

Kind: TypeAlias = Literal["value", "grad", "second", "slope", "contribution"]
_Key: TypeAlias = tuple[Kind, int, int]

FORWARD_QUANTITIES = ("s", "o", "w")
BACKWARD_QUANTITIES = ("A", "B", "δ", "e′", "contributions", "A′", "e″", "step")
MOST_WRITTEN_OUT = 4
"""A larger array is given by its range."""


@dataclass(frozen=True, eq=False)
class Direct:
    """A node's value, or a derivative there; or one element of that.

    A slope is that of an activation. A contribution is what `successor` adds to the derivative at `node`.
    """

    kind: Kind
    node: Node
    element: int | None = None
    successor: Node | None = None

    @property
    def key(self) -> _Key:
        return self.kind, id(self.node), id(self.successor)


@dataclass(frozen=True, eq=False)
class Derived:
    """A function of other readings."""

    function: Callable[..., Any]
    operands: tuple[Reading, ...]


Reading: TypeAlias = Direct | Derived
"""How to find a number. A `Sheet` has the number itself, for one row."""


@dataclass(frozen=True, eq=False)
class Line:
    """One number, with its label."""

    quantity: str
    label: str
    reading: Reading

    @property
    def is_backward(self) -> bool:
        return self.quantity in BACKWARD_QUANTITIES

    def caption(self, written: str) -> str:
        """The line as it reads: "δ = 0.1", "← 0.1", or for a range "δ: −1 … 2"."""
        if not self.label or self.quantity == "contributions":
            return f"{self.label} {written}".lstrip()
        is_range = " " in written and "[" not in written
        return f"{self.label}: {written}" if is_range else f"{self.label} = {written}"


def summed(readings: Iterable[Reading]) -> Reading:
    return Derived(lambda *terms: sum(terms), tuple(readings))


def pooled(readings: Iterable[Reading]) -> Reading:
    """All the readings' numbers as one array."""
    return Derived(lambda *parts: np.concatenate(parts, axis=None), tuple(readings))


def picked(reading: Reading, places: Any) -> Reading:
    """The elements at these flat places."""
    return Derived(lambda values: np.take(values, places), (reading,))


def passed_back(delta: Reading, weight: Reading | None = None) -> Reading:
    """w·δ: what a link into a neuron adds to A at its source."""
    return Derived(lambda d, w=1.0: np.sum(w * d), (delta, weight) if weight else (delta,))


def newton_step(slope: Reading, curvature: Reading) -> Reading:
    """−e′/e″, where 0/0 is no step."""
    return Derived(lambda first, bend: np.where(first == 0, 0.0, np.divide(-first, bend)), (slope, curvature))


class Sheet:
    """The numbers for one row of data and one set of parameters."""

    def __init__(self, arrays: Mapping[_Key, Array], digits: int) -> None:
        self._arrays, self.digits = arrays, digits
        self._values: dict[Reading, Any] = {}
        self._texts: dict[Reading, str] = {}

    def value(self, reading: Reading) -> Any:
        if reading not in self._values:
            if isinstance(reading, Derived):
                with np.errstate(all="ignore"):
                    found = reading.function(*map(self.value, reading.operands))
            else:
                found = self._arrays[reading.key]
                found = found if reading.element is None else found.flat[reading.element]
            self._values[reading] = found if np.size(found) != 1 else float(np.ravel(found)[0])
        return self._values[reading]

    def is_sound(self, lines: Iterable[Line]) -> bool:
        """Whether all is finite. A Newton step need not be: it is infinite wherever the error is straight."""
        values = (self.value(line.reading) for line in lines if line.quantity != "step")
        return all(abs(v) < np.inf if isinstance(v, float) else np.isfinite(v).all() for v in values)

    def text(self, reading: Reading) -> str:
        if reading not in self._texts:
            self._texts[reading] = summary(self.value(reading), self.digits)
        return self._texts[reading]

    def caption(self, row: Line | str) -> str:
        """A line with its number filled in. Plain words stay as they are."""
        return row if isinstance(row, str) else row.caption(self.text(row.reading))


def summary(value: Any, digits: int) -> str:
    """A number, a short vector, or the range of a larger array."""
    if isinstance(value, float):
        return text.number(value, digits)
    if value.size <= MOST_WRITTEN_OUT:
        return text.numbers(value, digits)
    if missing := np.isnan(value).sum():
        return f"NaN in {missing:,} of {value.size:,}"
    low, high = text.number(value.min(), digits), text.number(value.max(), digits)
    return f"all {low}" if low == high else f"{low} … {high}"


class Calculator:
    """Computes the readings of one diagram, for any feed. Derivatives are those of `error`."""

    def __init__(self, readings: Iterable[Reading], error: Node, digits: int) -> None:
        direct = {found.key: found for reading in readings for found in _direct(reading)}
        self._nodes = _nodes_for(list(direct.values()), error)
        self._function = Function(list(self._nodes.values()), "numpy") if direct else None
        self._digits = digits

    @property
    def size(self) -> int:
        """How many numbers one sheet holds."""
        return sum(node.size for node in self._nodes.values())

    def sheets(self, feed: Mapping[Node, Array], rows: Sequence[int]) -> list[Sheet]:
        """A sheet for each of these rows of the results that have many."""
        results = []
        if function := self._function:
            given = {node: value for node, value in feed.items() if node in function.graph}
            results = [np.asarray(result, np.float64) for result in function.evaluate(given, warn=False)]

        def at(row: int) -> Iterator[tuple[_Key, Array]]:
            for (key, node), result in zip(self._nodes.items(), results, strict=True):
                yield key, np.array(result[min(row, len(result) - 1)]) if result.ndim > node.ndim else result

        return [Sheet(dict(at(row)), self._digits) for row in rows]


def _direct(reading: Reading) -> Iterator[Direct]:
    if isinstance(reading, Direct):
        yield reading
    else:
        for operand in reading.operands:
            yield from _direct(operand)


def _nodes_for(readings: list[Direct], error: Node) -> dict[_Key, Node]:
    """The node that has each reading's numbers. Derivatives of one kind share their passes."""

    def of_kind(*kinds: Kind) -> list[Direct]:
        return [reading for reading in readings if reading.kind in kinds]

    def derivatives(derive: Callable[..., Any], wanted: list[Direct]) -> dict[Node, Node]:
        nodes = list(dict.fromkeys(reading.node for reading in wanted))
        return dict(zip(nodes, derive(error, nodes), strict=True)) if nodes else {}

    first = derivatives(grad, of_kind("grad", "contribution"))
    seconds = derivatives(second, of_kind("second"))
    forks = contributions(error) if of_kind("contribution") else {}
    found = {reading.key: reading.node for reading in of_kind("value")}
    found |= {reading.key: first[reading.node] for reading in of_kind("grad")}
    found |= {reading.key: seconds[reading.node] for reading in of_kind("second")}
    for reading in of_kind("slope"):
        found[reading.key] = grad(reading.node.sum(), reading.node.predecessors[0])
    for reading in of_kind("contribution"):
        assert reading.successor is not None
        node = reading.node
        found[reading.key] = forks[node][reading.successor] if node in forks else first[node]
    return found
