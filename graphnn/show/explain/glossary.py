"""The lines under "where": what each name in a derivation stands for, and its value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from graphnn.graph import Node
from graphnn.show.explain.naming import Naming
from graphnn.show.formula.reader import Reader
from graphnn.show.formula.spelling import DEFINED_AS, EQUALS, Math
from graphnn.show.formula.writer import Writer

MOST_NODES = 400
"""The most nodes that are read for one formula."""
MOST_ELEMENTS = 12
"""A larger array is summed up."""

_LINE_LENGTH = 80
_COMMA = Math(",  ", r", \quad ")


class Glossary:
    """Write a derivation's formulas with `writer`, and then `close` it, which says whose values it needs."""

    def __init__(self, naming: Naming, digits: int, most: int | None) -> None:
        self.naming, self.digits, self._most = naming, digits, most
        self.formula_digits = max(digits, 6)
        self.reader = Reader(naming, self.formula_digits)
        self.writer = Writer(naming, self.formula_digits, most=8, longest=16)
        self._defined: list[tuple[Node | None, Math]] = []
        self._is_cut = False

    def close(self) -> list[Node]:
        definitions = self._definitions()
        self._defined = list(islice(definitions, self._most))
        self._is_cut = next(definitions, None) is not None
        leaves = [node for node in self.naming.in_order if not node.predecessors]
        return [node for node, _ in self._defined if node is not None] + leaves[: self._most]

    def _definitions(self) -> Iterator[tuple[Node | None, Math]]:
        """The nodes that the steps mention; and then, for as long as they come up, the unnamed ones."""
        mentioned = set(self.naming.in_order)
        yield from self._parts()
        for node in self.naming.in_order:
            if node.predecessors and (node in mentioned or not node.name):
                formula = self.writer.write(self.reader.term(node, most=MOST_NODES))
                yield node, self.naming.of[node].then(DEFINED_AS, formula)
                yield from self._parts()

    def _parts(self) -> Iterator[tuple[None, Math]]:
        return ((None, DEFINED_AS.join(pair)) for pair in self.writer.definitions())

    def valued(self, left: Math, value: Any) -> Math:
        return left if value is None else left.then(EQUALS, Math.numbers(value, self.digits, MOST_ELEMENTS))

    def lines(self, values: Mapping[Node, Any]) -> list[Math]:
        lines = [
            self.valued(line, None if node is None else values.get(node)) for node, line in self._defined
        ]
        given: list[Math] = []
        for node, value in values.items():
            if not node.predecessors:
                entry = self.valued(self.naming.of[node], value)
                if given and len(given[-1].text + entry.text) < _LINE_LENGTH:
                    entry = given.pop().then(_COMMA, entry)
                given.append(entry)
        return lines + given + [Math.words("… and more definitions")] * self._is_cut
