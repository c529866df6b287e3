"""Backpropagation to a whole array: a line for each named node, in terms of those that follow it."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import Any

from graphnn.calculus import grad
from graphnn.graph import Graph, Node
from graphnn.show.explain.derivation import Goal, Step
from graphnn.show.explain.elements import Element, values_of
from graphnn.show.explain.glossary import MOST_ELEMENTS, MOST_NODES, Glossary
from graphnn.show.explain.layout import Equation, Page, cut_note
from graphnn.show.formula.reader import Reader, stand_in
from graphnn.show.formula.rederive import textbook_copies
from graphnn.show.formula.spelling import Math


class ArrayDerivation:
    """One reverse pass is printed, in which the adjoint of each named node goes by its symbol."""

    def __init__(self, graph: Graph, wrt: Node, glossary: Glossary, most_steps: int | None) -> None:
        self._y, self._glossary, self._naming = graph.outputs[0], glossary, glossary.naming
        reached = {wrt}
        for node in graph.nodes:
            if not reached.isdisjoint(node.predecessors):
                reached.add(node)
        stops = [n for n in graph.nodes if n in reached and n is not self._y and self._naming.has_name(n)]

        image = textbook_copies(self._y, keep=stops)
        self._originals = {copy: node for node, copy in image.items()}
        slopes = grad(image[self._y], [image[stop] for stop in stops])
        adjoints = {stop: _unwrapped(slope) for stop, slope in zip(stops, slopes, strict=True)}
        # An addition hands its adjoint on as it is, so several nodes may have one. It belongs to the last.
        self._owners = {
            adjoint: stop
            for stop, adjoint in adjoints.items()
            if adjoint.predecessors and adjoint not in self._originals
        }
        reader = Reader(self._name_of, glossary.formula_digits)
        reader.know_composites(image[self._y])

        self._mentioned, self._seen = [wrt], {wrt}
        self._formulas: dict[Node, Math] = {}
        for stop in islice(self._mentioned, most_steps):  # the list grows as formulas mention more
            adjoint = adjoints[stop]
            term = reader.term(adjoint, opened=self._owners.get(adjoint) is stop, most=MOST_NODES)
            self._formulas[stop] = glossary.writer.write(term)
        self.steps = {stop: Step(Goal(Element(stop), 1)) for stop in self._formulas}

    def _name_of(self, node: Node) -> Math | None:
        """An adjoint goes by its symbol, and so gets a line of its own; a copy goes by its original's name."""
        stop = self._owners.get(node)
        if stop is None:
            return self._naming(self._originals.get(node, node))
        if stop not in self._seen:
            self._seen.add(stop)
            self._mentioned.append(stop)
        y, element = Element(self._y), Element(stop)
        return self._naming.adjoint_letter(y, element, 1) or self._naming.derivative(y, [element]).bracketed()

    def page(self, feed: Mapping[Node, Any] | None) -> Page:
        y = Element(self._y)
        headings = [self._naming.heading(y, Element(stop), 1) for stop in self.steps]
        shown = self._glossary.close()  # after the headings, whose nodes it defines too
        values: dict[Node, Any] = {}
        if feed is not None:
            found = iter(values_of([*grad(self._y, list(self.steps)), *shown], feed))
            for step in self.steps.values():
                step.value = step.engine_value = next(found)
            values = dict(zip(shown, found, strict=True))
        equations = [
            Equation(f"({number})" if len(self.steps) > 1 else "", heading, [], self._right_sides(stop))
            for number, (stop, heading) in enumerate(zip(self.steps, headings, strict=True), 1)
        ]
        return Page(equations, self._glossary.lines(values), self._notes())

    def _right_sides(self, stop: Node) -> list[Math]:
        sides, value = [self._formulas[stop]], self.steps[stop].value
        if value is not None:
            sides.append(Math.numbers(value, self._glossary.digits, MOST_ELEMENTS))
        return sides

    def _notes(self) -> list[str]:
        wrt, notes = self._mentioned[0], []
        if len(self._mentioned) > len(self.steps):
            notes.append(cut_note(len(self.steps)))
        if any(getattr(step.value, "ndim", 0) > stop.ndim for stop, step in self.steps.items()):
            notes.append("Where a value has one more axis than its node, the first is for the rows.")
        return [
            *notes,
            f"To see each factor of the chain rule, explain one element, such as {first_of(wrt)}.",
        ]


def _unwrapped(node: Node) -> Node:
    """The expression under a derivative's markers, which is what the rest of the pass builds on."""
    while (inner := stand_in(node)) is not None:
        node = inner
    return node


def first_of(array: Node) -> str:
    """How users would type the array's first element."""
    return f"{array.name or 'node'}[{', '.join('0' * array.ndim)}]"
