"""How much room each symbol takes, with the tags that stand on the links arriving at it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeAlias

from graphnn.show.drawing.marks import text_width
from graphnn.show.drawing.readings import Line, Sheet
from graphnn.show.drawing.scene import Link, Scene, Symbol

RADIUS = 46.0
NAME_SIZE, BOX_SIZE, METER_SIZE, SMALL_SIZE = 13.0, 11.5, 10.5, 10.0
LEADING, BOX_LEADING = 13.0, 15.0
PADDING = 6.0
CELL_GAP = 9.0
STACK_OFFSET = 5.0
"""How far apart the discs of a layer's symbol are."""
UNFINISHED = " + …"
"""Follows a sum of contributions while more are to come."""

_SMALLEST_IN_METER, _LARGEST_IN_METER = 6.3, 10.8
_SATELLITE_GAP = 26.0
_MOST_STACKED_LINES, _MOST_STACKED_TAGS, _MOST_STACKED_METERS = 36, 5, 4

Cells: TypeAlias = tuple[tuple[str, float], ...]


def tag_size(link: Link) -> float:
    """A tag with only a name can afford larger letters."""
    return SMALL_SIZE if link.lines else NAME_SIZE


def row_size(row: Line | str) -> float:
    """The size of the letters in a box."""
    return BOX_SIZE - 1 if isinstance(row, Line) and row.is_backward else BOX_SIZE


def name_width(symbol: Symbol) -> float:
    """A meter's name in bold, and the space after it."""
    return 1.1 * text_width(symbol.name, NAME_SIZE) + 6


def stack_depth(symbol: Symbol) -> float:
    """How far the discs behind a layer's meter stick out."""
    return 2 * STACK_OFFSET if symbol.kind == "layer" else 0


def column_heading(line: Line) -> str:
    return "w" if line.quantity == "w" else line.label


def size_in_meter(line: Line, written: str) -> float | None:
    """The size at which s or o fits its half of a meter, or None if that is too small to read."""
    room = 37 if line.quantity == "s" else 32  # the dial takes some of o's
    size = min(_LARGEST_IN_METER, round(room / text_width(written, 1), 1))
    return size if size >= _SMALLEST_IN_METER else None


@dataclass(eq=False)
class Glyph:
    """The size of a symbol's body, and how far its labels and tags reach from the centre on each side."""

    width: float
    height: float
    left: float = 0
    right: float = 0
    above: float = 0
    below: float = 0
    tag_width: float = 0
    tag_gap: float = 0
    """From the tags to the body."""
    cells: Cells = ()
    """Where the tags form a table, the quantity and width of each of its columns."""


class Sizes:
    """The glyphs of a scene, with room for the numbers of all its sheets.

    In a `dense` scene each weight takes one row of a table, and a meter's lines stand on its right.
    """

    def __init__(self, scene: Scene, sheets: Sequence[Sheet], stepped: bool) -> None:
        self._sheets, self._stepped = sheets, stepped
        self.dense = scene.view == "meters" and any(map(_is_crowded, scene.columns))
        self.outside = {symbol: self._outside(symbol) for symbol in scene.symbols if symbol.is_meter}
        """The lines that stand outside each meter. A neuron's s and o are inside it, unless they are too long."""
        self.glyphs: dict[Symbol, Glyph] = {}
        self.satellites: dict[Symbol, float] = {}
        """Inputs that stand straight over or under the box that they feed, and how far below its centre."""
        for column in scene.columns:
            # The weights of one column line up.
            weights = [
                link for symbol in column for link in symbol.arriving if symbol.is_meter and link.is_tagged
            ]
            cells = self._cells(weights) if self.dense and weights else ()
            width = sum(w for _, w in cells) + 2 if cells else max(map(self._tag_width, weights), default=0)
            self.glyphs |= {symbol: self._glyph(symbol, cells, width) for symbol in column}
        if any(symbol.is_meter for symbol in scene.symbols):
            self._line_up_meters(scene)
            for symbol in scene.symbols:
                self._attach_targets(symbol)

    def _outside(self, symbol: Symbol) -> list[Line]:
        return [
            line
            for line in symbol.lines
            if symbol.kind == "layer" or line.is_backward or not size_in_meter(line, self._widest(line))
        ]

    def _line_up_meters(self, scene: Scene) -> None:
        """Layers with equally many neurons stand level with one another."""
        by_count: dict[int, list[Glyph]] = {}
        for column in scene.columns:
            meters = [self.glyphs[symbol] for symbol in column if symbol.is_meter]
            if len(meters) > 1:
                by_count.setdefault(len(meters), []).extend(meters)
        for peers in by_count.values():
            above, below = max(glyph.above for glyph in peers), max(glyph.below for glyph in peers)
            for glyph in peers:
                glyph.above, glyph.below = above, below

    def _attach_targets(self, symbol: Symbol) -> None:
        """A target among the last neurons would look like one of them, so it goes next to the error."""
        sources = [link.source for link in symbol.arriving if link.source]
        targets = [source for source in sources if source.kind == "input" and len(source.leaving) == 1]
        if symbol.kind != "operation" or len(targets) > 2 or not any(source.is_meter for source in sources):
            return
        box = self.glyphs[symbol]
        for side, target in zip((1, -1), targets[::-1], strict=False):
            glyph = self.glyphs[target]
            self.satellites[target] = side * (box.height / 2 + _SATELLITE_GAP + glyph.height / 2)
            box.above = max(box.above, glyph.height / 2 - self.satellites[target])
            box.below = max(box.below, glyph.height / 2 + self.satellites[target])
            box.left, box.right = max(box.left, glyph.left), max(box.right, glyph.right)

    def tag_height(self, link: Link) -> float:
        if not link.name:
            return LEADING * len(link.lines)
        return LEADING + 1 if self.dense else LEADING * len(link.rows) + PADDING

    def slots(self, symbol: Symbol, links: Sequence[Link]) -> list[float]:
        """The height at which each link arrives, from the symbol's centre."""
        if not any(link.is_tagged for link in links):
            reach = self.glyphs[symbol].height - 14
            pitch = min(11, reach / max(1, len(links) - 1))
            return [pitch * (place - (len(links) - 1) / 2) for place in range(len(links))]
        gap = 2 if self.dense or not symbol.is_meter else 7
        heights = [max(self.tag_height(link), LEADING) + gap for link in links]
        middle = sum(heights) / 2
        return [foot - height / 2 - middle for foot, height in zip(accumulate(heights), heights, strict=True)]

    def _widest(self, line: Line) -> str:
        return max({sheet.text(line.reading) for sheet in self._sheets}, key=lambda t: (text_width(t, 1), t))

    def _width(self, row: Line | str, size: float) -> float:
        return text_width(row if isinstance(row, str) else row.caption(self._widest(row)), size)

    def _width_in(self, symbol: Symbol, row: Line | str, size: float) -> float:
        """On a page, the line for A also has to hold the unfinished sums."""
        width = self._width(row, size)
        if self._stepped and isinstance(row, Line) and row.quantity == "A" and symbol.contributions:
            term = max((self._widest(line) for _, line in symbol.contributions), key=len)
            width = max(width, text_width(row.caption(term) + "0", size)) + text_width(UNFINISHED, size)
        return width

    def _glyph(self, symbol: Symbol, cells: Cells, weight_width: float) -> Glyph:
        glyph = self._meter(symbol) if symbol.is_meter else self._box(symbol)
        tagged = [link for link in symbol.arriving if link.is_tagged]
        if not tagged:
            glyph.tag_gap = 20 if symbol.is_meter else 0
            glyph.left += glyph.tag_gap
            return glyph
        slots = self.slots(symbol, symbol.arriving)
        reach = max(-slots[0], slots[-1])
        if symbol.is_meter:
            reach += max(map(self.tag_height, tagged)) / 2
            glyph.cells, glyph.tag_width = cells, weight_width
            glyph.tag_gap = 20 + max(0, 0.3 * (reach - 30))
            glyph.above = max(glyph.above, reach + LEADING if cells else reach)
            glyph.below = max(glyph.below, reach)
        else:
            glyph.tag_width, glyph.tag_gap = max(map(self._tag_width, tagged)), 9
            glyph.height = max(glyph.height, 2 * reach + 14)
            glyph.above, glyph.below = max(glyph.height / 2, reach + LEADING), glyph.height / 2
        glyph.left = max(glyph.left, glyph.width / 2 + glyph.tag_gap + glyph.tag_width)
        return glyph

    def _tag_width(self, link: Link) -> float:
        return max(self._width(row, tag_size(link)) for row in link.rows) + (2 * PADDING if link.name else 2)

    def _cells(self, links: Sequence[Link]) -> Cells:
        widths = {"name": max(text_width(link.name_in_table, SMALL_SIZE) for link in links) - CELL_GAP / 3}
        # The link with most lines comes first, and so settles the order of the columns.
        for link in sorted(links, key=lambda link: -len(link.lines)):
            for line in link.lines:
                width = max(
                    text_width(words, SMALL_SIZE) for words in (column_heading(line), self._widest(line))
                )
                widths[line.quantity] = max(widths.get(line.quantity, 0), width)
        return tuple((quantity, width + CELL_GAP) for quantity, width in widths.items())

    def _meter(self, symbol: Symbol) -> Glyph:
        lines = self.outside[symbol]
        widest = max((self._width_in(symbol, line, METER_SIZE) for line in lines), default=0)
        title = name_width(symbol) + text_width(symbol.small_print, SMALL_SIZE)
        if self.dense:
            below = max(RADIUS, 6 + LEADING * len(lines))
            return Glyph(2 * RADIUS, 2 * RADIUS, RADIUS, RADIUS + 7 + max(widest, title), RADIUS, below)
        stack = stack_depth(symbol)
        half = max(RADIUS + stack, widest / 2, title / 2)
        # The body counts as wide as its captions, so that the tags keep clear of them.
        return Glyph(2 * half, 2 * RADIUS, half, half, RADIUS + stack + 20, RADIUS + 4 + LEADING * len(lines))

    def _box(self, symbol: Symbol) -> Glyph:
        widths = [self._width_in(symbol, row, row_size(row)) for row in symbol.rows]
        width, height = max(36, max(widths) + 3 * PADDING), BOX_LEADING * len(widths) + 2 * PADDING + 2
        return Glyph(width, height, width / 2, width / 2, height / 2, height / 2)


def _is_crowded(column: Sequence[Symbol]) -> bool:
    tags = [link for symbol in column for link in symbol.arriving if link.name]
    return (
        sum(max(len(link.lines), 1) + 0.5 for link in tags) > _MOST_STACKED_LINES
        or any(len(symbol.arriving) > _MOST_STACKED_TAGS for symbol in column if symbol.is_meter)
        or sum(symbol.is_meter for symbol in column) > _MOST_STACKED_METERS
    )
