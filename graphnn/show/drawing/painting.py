"""Painting a scene with the numbers of one sheet.

Every sheet gives the same marks in the same order, differing only in their fields, so that a page can
change from one to another in place.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from graphnn.show.drawing import colours, glyphs, meter
from graphnn.show.drawing.canvas import Canvas, When
from graphnn.show.drawing.glyphs import BOX_LEADING, LEADING, RADIUS, SMALL_SIZE, Sizes
from graphnn.show.drawing.layout import Layout
from graphnn.show.drawing.legend import paint_legend
from graphnn.show.drawing.marks import (
    NONE,
    Anchor,
    Path,
    Point,
    Shape,
    Text,
    arrowhead,
    circle,
    direction,
    joined,
    polyline,
    rectangle,
    swerve,
    text_width,
)
from graphnn.show.drawing.readings import Line, Sheet
from graphnn.show.drawing.scales import Scales
from graphnn.show.drawing.scene import Link, Scene, Symbol
from graphnn.show.drawing.timeline import Timeline

_WIDEST_FAN = 40
"""In degrees from level."""


class Painter:
    """Lays a scene out with room for all these sheets. A `stepped` picture also has the running sums."""

    def __init__(self, scene: Scene, sheets: Sequence[Sheet], stepped: bool = False) -> None:
        self.scene, self.stepped = scene, stepped
        self.sizes = Sizes(scene, sheets, stepped)
        self.layout = Layout(scene, self.sizes)
        self.timeline = Timeline(scene, self.layout.centres)
        self.scales = Scales(scene, sheets)
        self.numbers = {symbol: number for number, symbol in enumerate(scene.symbols)}

    def paint(self, sheet: Sheet, notes: Iterable[str] = ()) -> Canvas:
        canvas = Canvas(self.layout.width, self.layout.height)
        with canvas.group("stems"):
            for symbol in self.scene.symbols:
                if symbol.leaving and symbol not in self.sizes.satellites:
                    canvas.add(self._stem(sheet, symbol))
        for link in sorted(self.scene.links, key=lambda link: not link.faded):
            source = self.numbers[link.source] if link.source else -1
            with canvas.group("link", faded=link.faded, source=source, target=self.numbers[link.target]):
                if link.source in self.sizes.satellites:
                    self._upright_link(canvas, link)
                else:
                    self._link(canvas, sheet, link)
        for symbol in self.scene.symbols:
            with canvas.group("symbol", symbol.title, symbol.faded, symbol=self.numbers[symbol]):
                paint = self._meter if symbol.is_meter else self._box
                paint(canvas, sheet, symbol)
        paint_legend(canvas, self.scene, self.scales, [*notes, *self.scene.notes])
        return canvas

    def _stem(self, sheet: Sheet, symbol: Symbol) -> Shape:
        """A single link has its own look from the start. Several share a plain stem."""
        stroke = self.scales.stroke(sheet, symbol.leaving[0])
        if len(symbol.leaving) > 1 and any(link.weight for link in symbol.leaving):
            stroke = Shape((), colours.LINK, 1.8)
        colour = colours.pale(stroke.stroke) if all(link.faded for link in symbol.leaving) else stroke.stroke
        return stroke._replace(path=self.layout.stem(symbol), stroke=colour)

    def _upright_link(self, canvas: Canvas, link: Link) -> None:
        assert link.source
        start, end = self.layout.centres[link.source], self.layout.centres[link.target]
        heading = (end - start) / abs(end - start)
        tip = end - heading * (self.sizes.glyphs[link.target].height / 2 + 0.5)
        canvas.add(Shape(polyline([start, tip - 4 * heading]), colours.LINK, 1.1))
        canvas.add(Shape(arrowhead(tip, heading, 6), fill=colours.LINK))

    def _link(self, canvas: Canvas, sheet: Sheet, link: Link) -> None:
        stroke = self.scales.stroke(sheet, link)
        is_in_table = bool(self.sizes.glyphs[link.target].cells)
        head = 3.5 + stroke.width if is_in_table else 4.5 + 1.3 * stroke.width
        approach, tip, heading = self._approach(link, 0.8 * head)
        route = self.layout.routes.get(link)
        if route and link.name:
            canvas.add(stroke._replace(path=route))  # it stops at the tag
        elif route:
            # A straight end could run on past the neck of the arrow.
            approach = joined(route[:-3] if route[-1] == route[-2] else route, approach)
        canvas.add(stroke._replace(path=approach))
        canvas.add(Shape(arrowhead(tip, heading, head), fill=stroke.stroke))
        if link.is_tagged:
            self._tag(canvas, sheet, link)

    def _approach(self, link: Link, short_by: float) -> tuple[Path, Point, Point]:
        """The way from a link's tag to the neck of its arrow; and the arrow's tip and heading."""
        glyph, centre = self.sizes.glyphs[link.target], self.layout.centres[link.target]
        end = self.layout.ends[link]
        if not link.target.is_meter:
            tip = complex(centre.real - glyph.width / 2 - 0.5, end.imag)
            return (tip - short_by,), tip, 1
        # Links fan in on the side of the sum, clear of the name above and the numbers below.
        farthest = max(abs((self.layout.ends[other] - centre).imag) for other in link.target.arriving)
        heading = direction(_WIDEST_FAN * (centre - end).imag / max(farthest, RADIUS))
        tip = centre - (RADIUS + 0.8) * heading
        neck = tip - short_by * heading
        lead: Path = (end + glyph.tag_width,)
        if glyph.width > 2 * RADIUS + 8 and farthest > RADIUS:  # wide captions must be passed first
            lead = swerve(lead[0], centre + complex(-glyph.width / 2, 1.25 * (neck - centre).imag))
        run = (neck - lead[-1]).real / 3
        return (*lead, lead[-1] + run, neck - heading * run, neck), tip, heading

    def _tag(self, canvas: Canvas, sheet: Sheet, link: Link) -> None:
        glyph, end = self.sizes.glyphs[link.target], self.layout.ends[link]
        centre, height = end + glyph.tag_width / 2, self.sizes.tag_height(link)

        def write(line: Line, at: Point, words: str, anchor: Anchor) -> None:
            when = When(self.timeline.of_tag(link, line))
            canvas.add(Text(at, words, SMALL_SIZE, _colour(sheet, line), anchor), when)

        if not link.name:
            for line in link.lines:
                write(line, end + glyph.tag_width - 3.5j, sheet.caption(line), "end")
            return
        outline = rectangle(centre, glyph.tag_width, height, 2.5)
        if sheet.is_sound(link.lines):
            canvas.add(Shape(outline, colours.WEIGHT_EDGE, 0.8, colours.WEIGHT_FILL))
        else:
            canvas.add(Shape(outline, colours.ALARM, 1.6, colours.ALARM_FILL))
        if glyph.cells:
            canvas.add(Text(end + 4 + 3.6j, link.name_in_table, SMALL_SIZE, colours.SOFT_INK, "start"))
            for line, right in _in_cells(link.lines, glyph.cells):
                write(line, end + complex(right, 3.6), sheet.text(line.reading), "end")
            return
        for place, row in enumerate(link.rows):
            at = centre + 1j * (glyphs.PADDING / 2 - height / 2 + 10 + LEADING * place)
            if isinstance(row, Line):
                write(row, at, sheet.caption(row), "middle")
            else:
                canvas.add(Text(at, row, glyphs.tag_size(link), colours.INK))

    def _table_heading(self, canvas: Canvas, symbol: Symbol) -> None:
        top = min((self.layout.ends[link] for link in symbol.arriving), key=lambda end: end.imag)
        lines = [line for link in symbol.arriving for line in link.lines]
        for line, right in _in_cells(lines, self.sizes.glyphs[symbol].cells):
            colour = colours.BACKWARD if line.is_backward else colours.SOFT_INK
            canvas.add(Text(top + right - 10.5j, glyphs.column_heading(line), SMALL_SIZE, colour, "end"))

    def _meter(self, canvas: Canvas, sheet: Sheet, symbol: Symbol) -> None:
        centre, when = self.layout.centres[symbol], When(self.timeline.forward.get(symbol, 0))
        alarm = NONE if sheet.is_sound(symbol.lines) else colours.ALARM
        output = symbol.line("o")
        fraction = self.scales.fraction(symbol, sheet.value(output.reading)) if output else math.nan
        inside = [line for line in symbol.lines if symbol.kind == "neuron" and not line.is_backward]
        if symbol.kind == "layer":
            meter.paint_stack(canvas, centre)
        canvas.add(Shape(circle(centre, RADIUS + 1.5), alarm, 4), when)
        meter.paint_face(canvas, centre)
        meter.paint_dial(canvas, centre, fraction, when)
        meter.paint_ticks(canvas, centre)
        meter.paint_rim(canvas, centre)
        if output:
            meter.paint_needle(canvas, centre, fraction, when)
        meter.paint_letters(canvas, centre, fraction, is_bare=not (output or inside))
        for line in inside:
            at, written = meter.place_of_number(centre, line.quantity, fraction), sheet.text(line.reading)
            size = glyphs.size_in_meter(line, written)
            canvas.add(Text(at, written if size else "", size or SMALL_SIZE, _colour(sheet, line)), when)
        self._meter_labels(canvas, sheet, symbol)

    def _meter_labels(self, canvas: Canvas, sheet: Sheet, symbol: Symbol) -> None:
        centre, name_width = self.layout.centres[symbol], glyphs.name_width(symbol)
        anchor: Anchor
        if self.sizes.dense:
            title, first, anchor = centre + RADIUS + 6 - 7j, centre + RADIUS + 6 + 15j, "start"
        else:
            width = name_width + text_width(symbol.small_print, SMALL_SIZE)
            title = centre - width / 2 - 1j * (RADIUS + 7 + glyphs.stack_depth(symbol))
            first, anchor = centre + 1j * (RADIUS + 15), "middle"
        canvas.add(Text(title, symbol.name, glyphs.NAME_SIZE, colours.INK, "start", "bold"))
        canvas.add(Text(title + name_width, symbol.small_print, SMALL_SIZE, colours.SOFT_INK, "start"))
        for place, line in enumerate(self.sizes.outside[symbol]):
            self._line(canvas, sheet, symbol, line, first + 1j * LEADING * place, glyphs.METER_SIZE, anchor)
        if self.sizes.glyphs[symbol].cells:
            self._table_heading(canvas, symbol)

    def _box(self, canvas: Canvas, sheet: Sheet, symbol: Symbol) -> None:
        glyph, centre = self.sizes.glyphs[symbol], self.layout.centres[symbol]
        fill, edge, rounding = colours.BOXES[symbol.kind]
        outline = rectangle(centre, glyph.width, glyph.height, rounding)
        canvas.add(Shape(outline, edge, 1.1, fill, dashed=symbol.kind == "fold"))
        alarm = (NONE, 3, NONE) if sheet.is_sound(symbol.lines) else (colours.ALARM, 3, colours.ALARM_FILL)
        canvas.add(Shape(outline, *alarm), When(self.timeline.forward.get(symbol, 0)))

        rows = symbol.rows
        for place, row in enumerate(rows):
            at = centre + 1j * (4 + BOX_LEADING * (place - (len(rows) - 1) / 2))
            if isinstance(row, Line):
                self._line(canvas, sheet, symbol, row, at, glyphs.row_size(row), "middle")
            else:
                canvas.add(Text(at, row, glyphs.row_size(row), colours.SOFT_INK if place else colours.INK))

    def _line(
        self, canvas: Canvas, sheet: Sheet, symbol: Symbol, line: Line, at: Point, size: float, anchor: Anchor
    ) -> None:
        when = When(self.timeline.of_line(symbol, line))
        canvas.add(Text(at, sheet.caption(line), size, _colour(sheet, line), anchor), when)
        if self.stepped and line.quantity == "A":
            for reading, since, until in self.timeline.running_sums[symbol]:
                words = line.caption(sheet.text(reading)) + glyphs.UNFINISHED
                canvas.add(Text(at, words, size, colours.BACKWARD, anchor), When(since, until))


def _in_cells(lines: Iterable[Line], cells: glyphs.Cells) -> Iterator[tuple[Line, float]]:
    """A line for each column of a table that has one, and where in the table that column's text ends."""
    by_quantity = {line.quantity: line for line in lines}
    right = 1 - glyphs.CELL_GAP / 2
    for quantity, width in cells:
        right += width
        if quantity in by_quantity:
            yield by_quantity[quantity], right


def _colour(sheet: Sheet, line: Line) -> str:
    if not sheet.is_sound([line]):
        return colours.ALARM
    return colours.BACKWARD if line.is_backward else colours.INK
