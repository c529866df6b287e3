"""What a diagram shows, before anything has a place: symbols, links, and the lines written on them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from graphnn.graph import Node
from graphnn.show import text
from graphnn.show.drawing.readings import Line, Reading

SymbolKind: TypeAlias = Literal["input", "parameter", "constant", "operation", "neuron", "layer", "fold"]

LINEAR = "linear"
"""The formula of a meter that has no activation."""


@dataclass(eq=False)
class Labelled:
    name: str
    lines: list[Line] = field(default_factory=list)
    faded: bool = False
    """Whether it is off the highlighted paths."""

    def line(self, quantity: str) -> Line | None:
        return next((line for line in self.lines if line.quantity == quantity), None)


@dataclass(eq=False, kw_only=True)
class Symbol(Labelled):
    """A meter or a box."""

    kind: SymbolKind
    column: int
    nodes: list[Node]
    """The nodes that it stands for, its own first."""
    element: int | None = None
    is_group: bool = False
    """Whether several parts are folded into it."""
    formula: str = ""
    """For a meter, its activation."""
    detail: str = ""
    """A shape, or a count of what is folded in."""
    span: tuple[float, float] = (-math.inf, math.inf)
    """The least and greatest output of a meter."""
    arriving: list[Link] = field(default_factory=list)
    leaving: list[Link] = field(default_factory=list)
    has_unseen_successors: bool = False
    shows_all_terms: bool = True

    @property
    def is_meter(self) -> bool:
        return self.kind in ("neuron", "layer")

    @property
    def title(self) -> str:
        """The name as it was typed, where the symbol is one named node."""
        is_one_node = self.element is None and not self.is_group
        return text.printable((self.nodes[0].name if is_one_node else None) or self.name)

    @property
    def heading(self) -> str:
        return f"{self.name} = {self.formula}" if self.formula and not self.is_meter else self.name

    @property
    def small_print(self) -> str:
        """What stands beside a meter's name."""
        return ", ".join(filter(None, [self.detail, self.formula]))

    @property
    def rows(self) -> list[Line | str]:
        """What a box says, from the top. An initial node's value takes the place of its heading."""
        rows: list[Line | str] = [*self.lines]
        if self.formula or not self.line("o"):
            rows.insert(0, self.heading)
        if self.detail:
            rows.insert(1, self.detail)
        return rows

    @property
    def contributions(self) -> list[tuple[Link, Line]]:
        """The leaving links that show what they carry back."""
        return [(link, line) for link in self.leaving if (line := link.line("contributions"))]


@dataclass(eq=False, kw_only=True)
class Link(Labelled):
    """A link, named after its weight if it has one. A bias is a link with no source.

    What is written on a link is its tag.
    """

    source: Symbol | None
    target: Symbol
    leaf: Node | None = None
    """The parameter or constant that holds the weight, at `element`."""
    element: int | None = None
    detail: str = ""
    is_subtracted: bool = False
    carries_back: Reading | None = None
    """What it adds to the derivative at its source."""

    @property
    def weight(self) -> Reading | None:
        """Its weight, if that is one number and is shown."""
        line = self.line("w")
        is_one = self.leaf is not None and (self.element is not None or self.leaf.size == 1)
        return line.reading if line and is_one else None

    @property
    def is_tagged(self) -> bool:
        return bool(self.name or self.lines)

    @property
    def sign(self) -> str:
        return text.MINUS if self.is_subtracted else ""

    @property
    def rows(self) -> list[Line | str]:
        """What its tag says, from the top. The name is left out where the weight's line has it."""
        weight = self.line("w")
        name = "" if weight and weight.label == self.name else self.name
        heading = f"{name}  {'subtracted' if self.is_subtracted else self.detail}".strip()
        return [heading, *self.lines] if heading else [*self.lines]

    @property
    def name_in_table(self) -> str:
        """An element of an array goes by its source, to keep a table of weights narrow."""
        if self.leaf is None or not self.leaf.shape or not self.lines:
            return self.sign + self.name
        if self.source is None:
            return self.sign + "b"
        return self.name if self.source.element is None else f"[{self.source.element}]"


@dataclass(eq=False)
class Scene:
    view: str
    error_name: str
    symbols: list[Symbol]
    """Each after its sources."""
    notes: list[str] = field(default_factory=list)
    has_legend: bool = True

    @property
    def links(self) -> list[Link]:
        return [link for symbol in self.symbols for link in symbol.arriving]

    @property
    def columns(self) -> list[list[Symbol]]:
        grouped: dict[int, list[Symbol]] = {}
        for symbol in self.symbols:
            grouped.setdefault(symbol.column, []).append(symbol)
        return [grouped[column] for column in sorted(grouped)]

    def lines(self) -> Iterator[Line]:
        for labelled in (*self.symbols, *self.links):
            yield from labelled.lines

    def readings(self) -> list[Reading]:
        return [line.reading for line in self.lines()]
