"""How much room each symbol takes, with the tags that stand on the links arriving at it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from graphnn.show.drawing.marks import text_width
from graphnn.show.drawing.readings import Line, Sheet
from graphnn.show.drawing.scene import Link, Scene, Symbol

RADIUS = 46.0
NAME_SIZE, BOX_SIZE, SMALL_SIZE = 13.0, 11.5, 10.0
LEADING, BOX_LEADING = 13.0, 15.0
PADDING = 6.0
CELL_GAP = 9.0
STACK_OFFSET = 5.0
"""How far apart the discs of a layer's symbol are."""
UNFINISHED = " + …"

_SATELLITE_GAP = 26.0
_MOST_STACKED_LINES, _MOST_STACKED_TAGS, _MOST_STACKED_METERS = 36, 5, 4

Cells: TypeAlias = tuple[tuple[str, float], ...]


def caption(line: Line, written: str) -> str:
    """A line as it reads: "δ = 0.1", "← 0.1", or for a range "δ: −1 … 2"."""
    if not line.label or line.quantity == "contributions":
        return f"{line.label} {written}".lstrip()
    return f"{line.label}{':' if ' ' in written and '[' not in written else ' ='} {written}"


def tag_heading(link: Link) -> str:
    """What a tag says above its numbers, if anything."""
    weight = link.line("w")
    return link.detail if weight and weight.label == link.name else f"{link.name}  {link.detail}".strip()


def row_name(link: Link) -> str:
    """What a weight is called in a table. An element of an array goes by its source, to keep the table narrow."""
    sign = "−" * (link.detail == "subtracted")
    if link.leaf is None or not link.leaf.shape or not link.lines:
        return sign + link.name
    if link.source is None:
        return f"{sign}b"
    return link.name if link.source.element is None else f"[{link.source.element}]"


def tag_size(link: Link) -> float:
    """A tag with only a name can afford larger letters."""
    return SMALL_SIZE if link.lines else NAME_SIZE


def meter_lines(symbol: Symbol) -> list[Line]:
    """The lines that stand outside a meter. A neuron's s and o are inside it."""
    return [line for line in symbol.lines if symbol.kind == "layer" or line.is_backward]


def meter_heading(symbol: Symbol) -> str:
    """The small print beside a meter's name."""
    return ", ".join(filter(None, [symbol.detail, symbol.formula]))


def box_heading(symbol: Symbol) -> str:
    """The first line of a box. An initial node has its value on that line too."""
    return "" if symbol.line("o") and not symbol.formula else symbol.heading


def box_caption(symbol: Symbol, line: Line, written: str) -> str:
    is_first = line.quantity == "o" and not box_heading(symbol)
    return caption(Line("o", symbol.name, line.reading) if is_first else line, written)


@dataclass(eq=False)
class Glyph:
    """Lengths are measured from the centre of the symbol's body."""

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
        self.glyphs: dict[Symbol, Glyph] = {}
        self.satellites: dict[Symbol, float] = {}
        """Inputs that stand straight over or under the box that they feed, and how far below its centre."""
        for column in scene.columns:
            # The weights of one column line up.
            weights = [
                link for symbol in column for link in symbol.arriving if symbol.is_meter and _is_tagged(link)
            ]
            cells = self._cells(weights) if self.dense and weights else ()
            width = sum(w for _, w in cells) + 2 if cells else max(map(self._tag_width, weights), default=0)
            self.glyphs |= {symbol: self._glyph(symbol, cells, width) for symbol in column}
        if any(symbol.is_meter for symbol in scene.symbols):
            self._line_up_meters(scene)
            for symbol in scene.symbols:
                self._attach_targets(symbol)

    def _line_up_meters(self, scene: Scene) -> None:
        """Layers with equally many neurons stand level with one another."""
        by_count: dict[int, list[Glyph]] = {}
        for column in scene.columns:
            meters = [self.glyphs[symbol] for symbol in column if symbol.is_meter]
            by_count.setdefault(len(meters), []).extend(meters if len(meters) > 1 else [])
        for peers in filter(None, by_count.values()):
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
        return LEADING + 1 if self.dense else LEADING * (len(link.lines) + bool(tag_heading(link))) + PADDING

    def slots(self, symbol: Symbol, links: Sequence[Link]) -> list[float]:
        """The height at which each link arrives, from the symbol's centre."""
        if not any(map(_is_tagged, links)):
            reach = self.glyphs[symbol].height - 14
            pitch = min(11, reach / max(1, len(links) - 1))
            return [pitch * (place - (len(links) - 1) / 2) for place in range(len(links))]
        gap = 2 if self.dense or not symbol.is_meter else 7
        heights = [max(self.tag_height(link), LEADING) + gap for link in links]
        return [sum(heights[:place]) + (height - sum(heights)) / 2 for place, height in enumerate(heights)]

    def _widest(self, line: Line) -> str:
        return max({sheet.text(line.reading) for sheet in self._sheets}, key=lambda t: (text_width(t, 1), t))

    def _line_width(self, symbol: Symbol, line: Line, size: float) -> float:
        written = box_caption(symbol, line, self._widest(line)) if not symbol.is_meter else ""
        width = text_width(written or caption(line, self._widest(line)), size)
        parts = [part for link in symbol.leaving if (part := link.line("contributions"))]
        if self._stepped and line.quantity == "A" and parts:
            partial = max((self._widest(part) for part in parts), key=len)
            width = max(width, text_width(caption(line, partial) + "0", size)) + text_width(UNFINISHED, size)
        return width

    def _glyph(self, symbol: Symbol, cells: Cells, weight_width: float) -> Glyph:
        glyph = self._meter(symbol) if symbol.is_meter else self._box(symbol)
        tagged = list(filter(_is_tagged, symbol.arriving))
        if not tagged:
            glyph.tag_gap = 20 * symbol.is_meter
            glyph.left += glyph.tag_gap
            return glyph
        if symbol.is_meter:
            glyph.cells, glyph.tag_width = cells, weight_width
        else:
            glyph.tag_width = max(map(self._tag_width, tagged))
        slots = self.slots(symbol, symbol.arriving)
        tallest = max(map(self.tag_height, tagged))
        reach = max(-slots[0], slots[-1]) + (tallest / 2 if symbol.is_meter else 0)
        if symbol.is_meter:
            glyph.tag_gap = 20 + max(0, 0.3 * (reach - 30))
            glyph.above = max(glyph.above, reach + LEADING * bool(glyph.cells))
            glyph.below = max(glyph.below, reach)
        else:
            glyph.tag_gap = 9
            glyph.height = max(glyph.height, 2 * reach + 14)
            glyph.above, glyph.below = max(glyph.height / 2, reach + LEADING), glyph.height / 2
        glyph.left = max(glyph.left, glyph.width / 2 + glyph.tag_gap + glyph.tag_width)
        return glyph

    def _tag_width(self, link: Link) -> float:
        rows = [tag_heading(link), *(caption(line, self._widest(line)) for line in link.lines)]
        return max(text_width(row, tag_size(link)) for row in rows) + (2 * PADDING if link.name else 2)

    def _cells(self, links: Sequence[Link]) -> Cells:
        widths = {"name": max(text_width(row_name(link), SMALL_SIZE) for link in links) - CELL_GAP / 3}
        for line in (
            line for link in sorted(links, key=lambda link: -len(link.lines)) for line in link.lines
        ):
            heading = text_width(column_heading(line), SMALL_SIZE)
            widths[line.quantity] = max(
                widths.get(line.quantity, heading), text_width(self._widest(line), SMALL_SIZE)
            )
        return tuple((quantity, width + CELL_GAP) for quantity, width in widths.items())

    def _meter(self, symbol: Symbol) -> Glyph:
        lines = meter_lines(symbol)
        widest = max((self._line_width(symbol, line, SMALL_SIZE + 0.5) for line in lines), default=0)
        title = text_width(symbol.name, NAME_SIZE) * 1.1 + 6 + text_width(meter_heading(symbol), SMALL_SIZE)
        if self.dense:
            below = max(RADIUS, 6 + LEADING * len(lines))
            return Glyph(2 * RADIUS, 2 * RADIUS, RADIUS, RADIUS + 7 + max(widest, title), RADIUS, below)
        stack = 2 * STACK_OFFSET * (symbol.kind == "layer")
        half = max(RADIUS + stack, widest / 2, title / 2)
        # The body counts as wide as its captions, so that the tags keep clear of them.
        return Glyph(2 * half, 2 * RADIUS, half, half, RADIUS + stack + 20, RADIUS + 4 + LEADING * len(lines))

    def _box(self, symbol: Symbol) -> Glyph:
        widths = [text_width(words, BOX_SIZE) for words in (box_heading(symbol), symbol.detail) if words]
        widths += [self._line_width(symbol, line, BOX_SIZE - line.is_backward) for line in symbol.lines]
        width, height = max(36, max(widths) + 3 * PADDING), BOX_LEADING * len(widths) + 2 * PADDING + 2
        return Glyph(width, height, width / 2, width / 2, height / 2, height / 2)


def column_heading(line: Line) -> str:
    return "w" if line.quantity == "w" else line.label


def _is_tagged(link: Link) -> bool:
    return bool(link.name or link.lines)


def _is_crowded(column: Sequence[Symbol]) -> bool:
    tags = [link for symbol in column for link in symbol.arriving if link.name]
    return (
        sum(max(len(link.lines), 1) + 0.5 for link in tags) > _MOST_STACKED_LINES
        or any(len(symbol.arriving) > _MOST_STACKED_TAGS for symbol in column if symbol.is_meter)
        or sum(symbol.is_meter for symbol in column) > _MOST_STACKED_METERS
    )
