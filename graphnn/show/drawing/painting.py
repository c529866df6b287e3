"""Painting a scene with the numbers of one sheet.

Every sheet gives the same marks in the same order, differing only in their fields, so that a page can
change from one to another in place.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from graphnn.show.drawing import canvas as colours
from graphnn.show.drawing import glyphs, meter
from graphnn.show.drawing.canvas import Canvas, When
from graphnn.show.drawing.glyphs import BOX_LEADING, BOX_SIZE, LEADING, RADIUS, SMALL_SIZE, Sizes, caption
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
                (self._meter if symbol.is_meter else self._box)(canvas, sheet, symbol)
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
        glyph, centre, end = (
            self.sizes.glyphs[link.target],
            self.layout.centres[link.target],
            self.layout.ends[link],
        )
        stroke = self.scales.stroke(sheet, link)
        after_tag = end + glyph.tag_width
        head = 4.5 + 1.3 * stroke.width if not glyph.cells else 3.5 + stroke.width
        last: Path
        lead: Path
        if link.target.is_meter:
            # Links fan in on the side of the sum, clear of the name above and the numbers below.
            farthest = max(abs((self.layout.ends[other] - centre).imag) for other in link.target.arriving)
            heading = direction(_WIDEST_FAN * (centre - end).imag / max(farthest, RADIUS))
            tip = centre - (RADIUS + 0.8) * heading
            neck = tip - 0.8 * head * heading
            gate, lead = after_tag, (after_tag,)
            if glyph.width > 2 * RADIUS + 8 and farthest > RADIUS:  # wide captions must be passed first
                gate = centre + complex(-glyph.width / 2, 1.25 * (neck - centre).imag)
                lead = swerve(after_tag, gate)
            run = (neck - gate).real / 3
            last = (*lead, gate + run, neck - heading * run, neck)
        else:
            heading, tip = 1, complex(centre.real - glyph.width / 2 - 0.5, end.imag)
            last = (tip - 0.8 * head,)
        route = self.layout.routes.get(link)
        if route and link.name:
            canvas.add(stroke._replace(path=route))
        if route and not link.name:
            last = joined(route[:-3] if route[-1] == route[-2] else route, last)
        canvas.add(stroke._replace(path=last))
        canvas.add(Shape(arrowhead(tip, heading, head), fill=stroke.stroke))
        if link.name or link.lines:
            self._tag(canvas, sheet, link)

    def _tag(self, canvas: Canvas, sheet: Sheet, link: Link) -> None:
        glyph, end = self.sizes.glyphs[link.target], self.layout.ends[link]
        centre, height = end + glyph.tag_width / 2, self.sizes.tag_height(link)

        def write(line: Line, at: Point, words: str, anchor: Anchor = "middle") -> None:
            when = When(self.timeline.of_tag(link, line))
            canvas.add(Text(at, words, SMALL_SIZE, _colour(sheet, line), anchor), when)

        if not link.name:
            for line in link.lines:
                write(line, end + glyph.tag_width - 3.5j, caption(line, sheet.text(line.reading)), "end")
            return
        outline = rectangle(centre, glyph.tag_width, height, 2.5)
        if sheet.is_sound(link.lines):
            canvas.add(Shape(outline, colours.WEIGHT_EDGE, 0.8, colours.WEIGHT_FILL))
        else:
            canvas.add(Shape(outline, colours.ALARM, 1.6, colours.ALARM_FILL))
        if glyph.cells:
            canvas.add(Text(end + 4 + 3.6j, glyphs.row_name(link), SMALL_SIZE, colours.SOFT_INK, "start"))
            right = end + 3.6j - glyphs.CELL_GAP / 2 + 1
            for quantity, width in glyph.cells:
                right += width
                if found := link.line(quantity):
                    write(found, right, sheet.text(found.reading), "end")
            return
        at = centre + 1j * (glyphs.PADDING / 2 - height / 2 + 10)
        if heading := glyphs.tag_heading(link):
            canvas.add(Text(at, heading, glyphs.tag_size(link), colours.INK))
            at += 1j * LEADING
        for row, line in enumerate(link.lines):
            write(line, at + 1j * LEADING * row, caption(line, sheet.text(line.reading)))

    def _table_heading(self, canvas: Canvas, symbol: Symbol) -> None:
        top = min((self.layout.ends[link] for link in symbol.arriving), key=lambda end: end.imag)
        lines = {line.quantity: line for link in symbol.arriving for line in link.lines}
        right = top - 10.5j - glyphs.CELL_GAP / 2 + 1
        for quantity, width in self.sizes.glyphs[symbol].cells:
            right += width
            if line := lines.get(quantity):
                colour = colours.BACKWARD if line.is_backward else colours.SOFT_INK
                canvas.add(Text(right, glyphs.column_heading(line), SMALL_SIZE, colour, "end"))

    def _meter(self, canvas: Canvas, sheet: Sheet, symbol: Symbol) -> None:
        centre, when = self.layout.centres[symbol], When(self.timeline.forward.get(symbol, 0))
        alarm = NONE if sheet.is_sound(symbol.lines) else colours.ALARM
        is_layer = symbol.kind == "layer"
        for depth in (2, 1) if is_layer else ():
            behind = centre + depth * glyphs.STACK_OFFSET * (1 - 1j)
            canvas.add(Shape(circle(behind, RADIUS), colours.SOFT_INK, 1, colours.OUTPUT_FILL))
        canvas.add(Shape(circle(centre, RADIUS + 1.5), alarm, 4), when)
        s, o = (sheet.value(line.reading) if line else None for line in map(symbol.line, "so"))
        fraction = math.nan if o is None else self.scales.fraction(symbol, o)
        meter.paint_face(canvas, centre)
        meter.paint_dial(canvas, centre, fraction, when)
        meter.paint_rim(canvas, centre)
        if o is not None:
            meter.paint_needle(canvas, centre, fraction, when)
        meter.paint_letters(
            canvas, centre, (None, None) if is_layer else (s, o), sheet.digits, fraction, when
        )

        name_width = 1.1 * text_width(symbol.name, glyphs.NAME_SIZE) + 6
        small_print = glyphs.meter_heading(symbol)
        anchor: Anchor
        if self.sizes.dense:
            title, at, anchor = centre + RADIUS + 6 - 7j, centre + RADIUS + 6 + 15j, "start"
        else:
            width = name_width + text_width(small_print, SMALL_SIZE)
            title = centre - width / 2 - 1j * (RADIUS + 7 + 2 * glyphs.STACK_OFFSET * is_layer)
            at, anchor = centre + 1j * (RADIUS + 15), "middle"
        canvas.add(Text(title, symbol.name, glyphs.NAME_SIZE, colours.INK, "start", "bold"))
        canvas.add(Text(title + name_width, small_print, SMALL_SIZE, colours.SOFT_INK, "start"))
        for row, line in enumerate(glyphs.meter_lines(symbol)):
            self._line(
                canvas, sheet, symbol, line, Text(at + 1j * LEADING * row, "", SMALL_SIZE + 0.5, "", anchor)
            )
        if self.sizes.glyphs[symbol].cells:
            self._table_heading(canvas, symbol)

    def _box(self, canvas: Canvas, sheet: Sheet, symbol: Symbol) -> None:
        glyph, centre = self.sizes.glyphs[symbol], self.layout.centres[symbol]
        fill, edge, rounding = colours.BOXES[symbol.kind]
        outline = rectangle(centre, glyph.width, glyph.height, rounding)
        canvas.add(Shape(outline, edge, 1.1, fill, dashed=symbol.kind == "fold"))
        alarm = (NONE, 3, NONE) if sheet.is_sound(symbol.lines) else (colours.ALARM, 3, colours.ALARM_FILL)
        canvas.add(Shape(outline, *alarm), When(self.timeline.forward.get(symbol, 0)))

        heading = glyphs.box_heading(symbol)
        at = centre + 1j * (
            4 - BOX_LEADING * (bool(heading) + bool(symbol.detail) + len(symbol.lines) - 1) / 2
        )
        rows: list[Line | str] = [heading or symbol.lines[0]]
        rows += [symbol.detail] * bool(symbol.detail) + symbol.lines[not heading :]
        for place, row in enumerate(rows):
            baseline = at + 1j * BOX_LEADING * place
            if isinstance(row, Line):
                self._line(canvas, sheet, symbol, row, Text(baseline, "", BOX_SIZE - row.is_backward, ""))
            else:
                canvas.add(Text(baseline, row, BOX_SIZE, colours.SOFT_INK if place else colours.INK))

    def _line(self, canvas: Canvas, sheet: Sheet, symbol: Symbol, line: Line, blank: Text) -> None:
        written = sheet.text(line.reading)
        words = caption(line, written) if symbol.is_meter else glyphs.box_caption(symbol, line, written)
        when = When(self.timeline.of_line(symbol, line))
        canvas.add(blank._replace(words=words, colour=_colour(sheet, line)), when)
        if self.stepped and line.quantity == "A":
            for reading, since, until in self.timeline.running_sums[symbol]:
                words = caption(line, sheet.text(reading)) + glyphs.UNFINISHED
                canvas.add(blank._replace(words=words, colour=colours.BACKWARD), When(since, until))


def _colour(sheet: Sheet, line: Line) -> str:
    if not sheet.is_sound([line]):
        return colours.ALARM
    return colours.BACKWARD if line.is_backward else colours.INK
