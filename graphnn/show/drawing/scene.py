"""What a diagram shows, before anything has a place: symbols, links, and the lines written on them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from graphnn.graph import Node
from graphnn.show import text
from graphnn.show.drawing.readings import Line, Reading

SymbolKind: TypeAlias = Literal["input", "parameter", "constant", "operation", "neuron", "layer", "fold"]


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
    typed_name: str | None = None
    formula: str = ""
    """For a meter, its activation."""
    detail: str = ""
    """A shape, or a count of what is folded in."""
    span: tuple[float, float] | None = None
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
        return text.printable(self.typed_name or self.name)

    @property
    def heading(self) -> str:
        return f"{self.name} = {self.formula}" if self.formula and not self.is_meter else self.name


@dataclass(eq=False, kw_only=True)
class Link(Labelled):
    """A link, named after its weight if it has one. A bias is a link with no source."""

    source: Symbol | None
    target: Symbol
    leaf: Node | None = None
    """The parameter or constant that holds the weight, at `element`."""
    element: int | None = None
    detail: str = ""
    carries_back: Reading | None = None
    """What it adds to the derivative at its source."""

    @property
    def weight(self) -> Reading | None:
        """Its weight, if that is one number and is shown."""
        line = self.line("w")
        is_one = self.leaf is not None and (self.element is not None or self.leaf.size == 1)
        return line.reading if line and is_one else None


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
