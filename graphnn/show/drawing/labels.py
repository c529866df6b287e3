"""The names and quantities that a diagram writes on each kind of symbol and link."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from graphnn.graph import Constant, Graph, Input, Node
from graphnn.ops.softmax import cross_entropy, softmax
from graphnn.show import text
from graphnn.show.drawing.parts import Part, Parts, is_derivative
from graphnn.show.drawing.readings import (
    BACKWARD_QUANTITIES,
    FORWARD_QUANTITIES,
    Direct,
    Kind,
    Line,
    Reading,
    newton_step,
    picked,
    pooled,
)
from graphnn.show.formula import brief
from graphnn.show.neurons import Neuron, leaf_of

_LONGEST_NAME = 48
_LONGEST_FORMULA = 60
_SPELLINGS = {"delta": "δ", "e'": "e′", "e''": "e″", 'e"': "e″", "e′′": "e″", "A'": "A′"}
_FIRST_ORDER = (*FORWARD_QUANTITIES, "A", "δ", "e′", "contributions")
_USUAL = {0: FORWARD_QUANTITIES, 1: _FIRST_ORDER, 2: (*_FIRST_ORDER, "A′", "e″", "step")}


def choose_quantities(asked: Iterable[str] | None, order: int) -> set[str]:
    """The quantities that a caller asked for, or the usual ones for this order."""
    known = (*FORWARD_QUANTITIES, *BACKWARD_QUANTITIES)
    if order not in (0, 1, 2):
        raise ValueError(f"order is 1 or 2, or 0 for values alone, but got {order!r}.")
    if asked is None:
        return set(_USUAL[order])
    names = asked.replace(",", " ").split() if isinstance(asked, str) else asked
    chosen = {_SPELLINGS.get(name, name) for name in names}
    if unknown := sorted(map(repr, chosen - set(known))):
        raise ValueError(
            f"There is no quantity {unknown[0]}. Choose among {', '.join(known)}; "
            "delta, A', e' and e'' can be typed like that."
        )
    return chosen


def shape_of(node: Node) -> str:
    return " × ".join(f"{size:,}" for size in node.shape)


def _indexed(name: str, node: Node, element: int | None) -> str:
    """The name with the subscript that picks this element in Python."""
    if element is None or node.size == 1:
        return name
    return f"{name}[{','.join(map(str, np.unravel_index(element, node.shape)))}]"


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


class Labels:
    """Names the parts of one diagram, and lists the lines of those `quantities` that apply to each."""

    def __init__(self, graph: Graph, parts: Parts, quantities: set[str], fed: bool) -> None:
        self._parts, self._quantities, self._fed = parts, quantities, fed
        self._error = graph.outputs[0]
        typed = {node.name for node in graph.nodes if node.name}
        # Unicode cannot lower every letter, and bₕ beside b_g would look like a mistake.
        self._lowers_letters = not any("_" in text.name(name) and text.name_parts(name) for name in typed)
        self._taken = set(map(self.written, typed))
        self._counters = {stem: count(1) for stem in "ov"}
        self._names: dict[Node, str] = {}
        self._element_names: dict[tuple[int, int | None], str] = {
            (id(base), element): self.written(used.name)
            for part in parts.all
            for used, _ in part.uses
            for base, element in [parts.locate(used)]
            if used.name and element is not None
        }
        if len(graph.outputs) == 1 and not self._error.name and not is_derivative(self._error):
            measures_neurons = parts.has_neurons and not parts.by_node[self._error].neuron
            if free := [name for name in ("ef" if measures_neurons else "yf") if name not in self._taken]:
                self._names[self._error] = free[0]
        for part in parts.all:
            self.name(part.node)  # fresh names count in the order in which the nodes were made
        self.error_name = self.name(self._error) if quantities & set(BACKWARD_QUANTITIES) else "e"

    def written(self, typed: str) -> str:
        """A name as this diagram writes it."""
        return shortened(
            text.name(typed) if self._lowers_letters or "_" not in typed else text.printable(typed)
        )

    def name(self, node: Node) -> str:
        """The node's own name, or a fresh one that others can refer to."""
        if node not in self._names:
            self._names[node] = self.written(node.name) if node.name else self._fresh_name(node)
        return self._names[node]

    def name_at(self, node: Node, element: int | None) -> str:
        """The name of one element, which is its own if it was given one, as by `a[0].named("x")`."""
        return self._element_names.get((id(node), element)) or _indexed(self.name(node), node, element)

    def weight_name(self, weight: Node, place: int | None, unnamed: str) -> str:
        """The name of a weight, whose leaf holds it at `place`."""
        if weight.name and weight.size == 1:
            return self.written(weight.name)
        leaf = leaf_of(weight)
        return _indexed(self.written(leaf.name), leaf, place) if leaf.name else unnamed

    def _fresh_name(self, node: Node) -> str:
        base, element = self._parts.locate(node)
        if element is not None:
            return _indexed(self.name(base), base, element)
        if is_derivative(node) and node.settings.get("method") == "grad":
            _, y, wrt, *_ = node.predecessors
            return f"∂{self.written(y.name or 'y')}/∂{self._name_or_formula(wrt)}"
        if isinstance(node, Constant):
            return text.numbers(node.value, most=4)
        part = self._parts.by_node.get(node)
        stem = "o" if part and part.neuron else "v"
        fresh = (stem + text.subscript(number) for number in self._counters[stem])
        return next(name for name in fresh if name not in self._taken)

    def _name_or_formula(self, node: Node) -> str:
        return self.name(node) if node.name or node in self._parts.by_node else brief(node, length=12)

    def formula(self, part: Part) -> str:
        if not part.node.predecessors:
            return ""
        node, names = part.node, self._names_within(part)
        # Written as a derivative, it would be worked out afresh and not from the boxes that feed it.
        while is_derivative(node) and node not in names:
            node = node.predecessors[0]
        return names.get(node) or brief(node, names, _LONGEST_FORMULA)

    def _names_within(self, part: Part) -> dict[Node, str]:
        """What a part's formula calls the nodes that it refers to."""
        names = {used: self.name(used) for used, _ in part.uses}
        for member in reversed(part.members[1:]):
            if member.name:  # a wired network's ẑ, which has no box for its name to refer to
                elements = ", ".join(names.get(n) or brief(n, names) for n in member.predecessors)
                names[member] = elements if member.size == 1 else f"[{shortened(elements)}]"
        return names

    def of_box(self, node: Node, element: int | None, name: str) -> list[Line]:
        if isinstance(node, Constant) and not node.name:
            return []  # its value is its name
        lines = [Line("o", "" if node.predecessors else name, Direct("value", node, element))]
        # Beside neurons, the slopes at the data and at the error itself are only clutter.
        is_clutter = self._parts.has_neurons and (isinstance(node, Input) or node is self._error)
        if not (is_clutter or isinstance(node, Constant)) and node.dtype is float:
            lines += [
                Line("A", f"∂{self.error_name}/∂{name}", Direct("grad", node, element)),
                Line("A′", f"∂²{self.error_name}/∂{name}²", Direct("second", node, element)),
            ]
        return self._chosen(lines, known=not (node.per_row or node.predecessors))

    def of_meter(self, neurons: Sequence[Neuron], element: int | None) -> list[Line]:
        outputs, sums = [neuron.output for neuron in neurons], [neuron.sum for neuron in neurons]
        readings = {
            "s": _across("value", sums, element),
            "o": _across("value", outputs, element),
            "A": _across("grad", outputs, element),
            "B": _across("slope", outputs, element),
            "δ": _across("grad", sums, element),
            "A′": _across("second", outputs, element),
        }
        if any(neuron.is_linear for neuron in neurons):
            del readings["B"]
        lines = [Line(quantity, quantity, reading) for quantity, reading in readings.items()]
        return self._chosen(lines)

    def of_weights(
        self, leaves: Sequence[Node], element: int | None, name: str, places: Any = None
    ) -> list[Line]:
        """The lines for one element, for the elements at `places`, or else for all."""

        def read(kind: Kind) -> Reading:
            reading = _across(kind, leaves, element)
            return reading if places is None else picked(reading, places)

        lines = [Line("w", name, read("value"))]
        if not any(isinstance(leaf, Constant) for leaf in leaves):
            slope, bend = read("grad"), read("second")
            lines += [
                Line("e′", f"{self.error_name}′", slope),
                Line("e″", f"{self.error_name}″", bend),
                Line("step", "Δw", newton_step(slope, bend)),
            ]
        return self._chosen(lines, known=not any(leaf.per_row for leaf in leaves))

    def of_probabilities(self, part: Part) -> list[Line]:
        """A cross entropy applies its own softmax, whose values would otherwise appear nowhere."""
        estimates = [softmax(member.predecessors[0]) for member in part.members if member.op is cross_entropy]
        names = self._names_within(part) if estimates else {}
        return self._chosen(
            [Line("o", brief(n, names, _LONGEST_NAME), Direct("value", n)) for n in estimates]
        )

    def of_contribution(self, reading: Reading) -> list[Line]:
        return self._chosen([Line("contributions", "←", reading)])

    def _chosen(self, lines: list[Line], known: bool = False) -> list[Line]:
        """Unless a row is fed, only a value that is `known` without one can be shown."""
        return [
            line
            for line in lines
            if line.quantity in self._quantities and (self._fed or (known and not line.is_backward))
        ]


def _across(kind: Kind, nodes: Sequence[Node], element: int | None) -> Reading:
    readings = [Direct(kind, node, element) for node in nodes]
    return readings[0] if len(readings) == 1 else pooled(readings)
