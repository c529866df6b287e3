"""The legend under a diagram. It explains only what the diagram has."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from graphnn.show import text
from graphnn.show.drawing import colours, meter
from graphnn.show.drawing.canvas import ALWAYS, Canvas
from graphnn.show.drawing.layout import MARGIN
from graphnn.show.drawing.marks import Point, Shape, Text, polyline, rectangle, text_width
from graphnn.show.drawing.scales import Scales
from graphnn.show.drawing.scene import Scene

_SIZE, _ROW, _SWATCH, _GAP = 10.0, 20.0, 22.0, 16.0
_NARROWEST = 420.0


class _Entry(NamedTuple):
    words: str
    swatch: Callable[[Canvas, Point], None] | None = None
    colour: str = colours.SOFT_INK

    @property
    def indent(self) -> float:
        return _SWATCH + 6 if self.swatch else 0

    @property
    def width(self) -> float:
        return self.indent + text_width(self.words, _SIZE)


def paint_legend(canvas: Canvas, scene: Scene, scales: Scales, notes: Sequence[str]) -> None:
    """Paint it at the foot of the canvas, which grows to hold it."""
    paragraphs = [_forward(scene, scales), _backward(scene)] if scene.has_legend else []
    widest = max((entry.width + 2 * MARGIN for entries in paragraphs for entry in entries), default=0)
    canvas.width = max(canvas.width, widest, _NARROWEST if paragraphs or notes else 0)
    room = canvas.width - 2 * MARGIN
    paragraphs += [[_Entry(row)] for row in textwrap.wrap(" ".join(notes), int(room / (0.6 * _SIZE)))]
    if not any(paragraphs):
        return
    with canvas.group("legend"):
        y = canvas.height
        canvas.add(Shape(polyline([complex(MARGIN, y), complex(MARGIN + room, y)]), colours.RULE, 0.8))
        y -= 2
        for entries in paragraphs:
            x = room  # a full row, so that the paragraph starts a new one
            for entry in entries:
                if x + entry.width > room:
                    x, y = 0, y + _ROW
                at = complex(MARGIN + x, y)
                if entry.swatch:
                    entry.swatch(canvas, at + _SWATCH / 2)
                canvas.add(Text(at + entry.indent + 3.5j, entry.words, _SIZE, entry.colour, "start"))
                x += entry.width + _GAP
    canvas.height = y + MARGIN + 2


def _forward(scene: Scene, scales: Scales) -> list[_Entry]:
    kinds = {symbol.kind for symbol in scene.symbols}
    entries = [_Entry("input", partial(_box, "input"))] if "input" in kinds else []
    if any(link.name for link in scene.links):
        words = "weight or bias" if any(not link.source for link in scene.links) else "weight"
        entries.append(_Entry(words, partial(_box, "parameter")))
    elif "parameter" in kinds:
        entries.append(_Entry("parameter", partial(_box, "parameter")))
    if "operation" in kinds:
        entries.append(_Entry("operation", partial(_box, "operation")))
    if "neuron" in kinds:
        entries.append(_Entry("neuron: sum s, output o", _meter))
    if "layer" in kinds:
        entries.append(_Entry("layer: the needle is at the mean o" if scales.dials else "layer", _meter))
    for activation, (ends, is_scaled) in scales.dials.items():
        low, high = (text.number(end, 3) for end in ends)
        words = f"{activation} dial: {low} to {high}".strip()
        entries.append(_Entry(f"{words}, the largest here" if is_scaled else words))
    if any(link.weight for link in scene.links):
        entries.append(_Entry("wider: larger |w|", partial(_link, colours.POSITIVE, False)))
    if scales.has_negative_weights:
        entries.append(_Entry("w < 0", partial(_link, colours.NEGATIVE, True)))
    if not scales.all_finite:
        entries.append(_Entry("NaN or infinite", _alarm))
    return entries


def _backward(scene: Scene) -> list[_Entry]:
    e = scene.error_name
    shown = {line.quantity for symbol in scene.symbols if symbol.is_meter for line in symbol.lines}
    shown |= {line.quantity for link in scene.links for line in link.lines}
    total = "A" if "A" in shown else "the derivative"
    meanings = {
        "A": f"A = ∂{e}/∂o",
        "B": "B = ∂o/∂s",
        "δ": f"δ = ∂{e}/∂s",
        "e′": f"{e}′ = ∂{e}/∂w",
        "A′": f"A′ = ∂²{e}/∂o²",
        "e″": f"{e}″ = ∂²{e}/∂w²",
        "step": f"Δw = −{e}′/{e}″, Newton's step (uphill if {e}″ < 0)",
        "contributions": f"← what a link adds to {total} at its source",
    }
    return [
        _Entry(words, colour=colours.BACKWARD) for quantity, words in meanings.items() if quantity in shown
    ]


def _box(kind: str, canvas: Canvas, centre: Point) -> None:
    fill, edge, rounding = colours.BOXES[kind]
    canvas.add(Shape(rectangle(centre, _SWATCH, 13, rounding / 2), edge, 0.9, fill))


def _alarm(canvas: Canvas, centre: Point) -> None:
    canvas.add(Shape(rectangle(centre, _SWATCH, 13, 3), colours.ALARM, 2, colours.ALARM_FILL))


def _meter(canvas: Canvas, centre: Point) -> None:
    meter.paint_face(canvas, centre, 9)
    meter.paint_dial(canvas, centre, 0.7, ALWAYS, 9)
    meter.paint_rim(canvas, centre, 9)


def _link(colour: str, dashed: bool, canvas: Canvas, centre: Point) -> None:
    canvas.add(Shape(polyline([centre - _SWATCH / 2, centre + _SWATCH / 2]), colour, 2, dashed=dashed))
