"""The meter symbol: a circle with a bar, the sum on one side, and a dial for the output on the other."""

from __future__ import annotations

import math

from graphnn.show import text
from graphnn.show.drawing import colours
from graphnn.show.drawing.canvas import Canvas, When
from graphnn.show.drawing.glyphs import RADIUS, STACK_OFFSET
from graphnn.show.drawing.marks import (
    NONE,
    Arc,
    Needle,
    Point,
    Shape,
    Text,
    arc,
    circle,
    direction,
    joined,
    polyline,
    text_width,
)

_SMALLEST = 7.2


def paint_stack(canvas: Canvas, centre: Point) -> None:
    """The discs behind a meter that stands for a whole layer."""
    for depth in (2, 1):
        behind = centre + depth * STACK_OFFSET * (1 - 1j)
        canvas.add(Shape(circle(behind, RADIUS), colours.SOFT_INK, 1, colours.OUTPUT_FILL))


def paint_face(canvas: Canvas, centre: Point, radius: float = RADIUS) -> None:
    ring = _ring(radius)
    for turn, fill in ((180, colours.SUM_FILL), (-180, colours.OUTPUT_FILL)):
        half = arc(centre, radius, 90, 90 + turn)
        canvas.add(Shape(joined(half, half[:1]), fill=fill))
    canvas.add(Shape(arc(centre, radius - ring / 2, 90, -90), colours.DIAL_TRACK, ring))


def paint_dial(canvas: Canvas, centre: Point, fraction: float, when: When, radius: float = RADIUS) -> None:
    """A NaN `fraction` has no arc."""
    ring = _ring(radius)
    canvas.add(
        Arc(centre, radius - ring / 2, _or_zero(fraction), _unless_nan(colours.DIAL, fraction), ring), when
    )


def paint_ticks(canvas: Canvas, centre: Point) -> None:
    for eighth in range(1, 8):
        along = direction(90 - 22.5 * eighth)
        length = _ring(RADIUS) * (0.6 if eighth % 2 else 1.15)
        tick = polyline([centre + along * (RADIUS - length), centre + along * RADIUS])
        canvas.add(Shape(tick, colours.INK, 0.7))


def paint_rim(canvas: Canvas, centre: Point, radius: float = RADIUS) -> None:
    weight = 0.6 + radius / RADIUS
    canvas.add(Shape(polyline([centre - 1j * radius, centre + 1j * radius]), colours.INK, 0.7 * weight))
    canvas.add(Shape(circle(centre, radius), colours.INK, weight))


def paint_needle(canvas: Canvas, centre: Point, fraction: float, when: When) -> None:
    colour = _unless_nan(colours.NEEDLE, fraction)
    canvas.add(Needle(centre, RADIUS - _ring(RADIUS) / 2, _or_zero(fraction), colour), when)
    canvas.add(Shape(circle(centre, 3.4), fill=colours.NEEDLE))


def paint_letters(
    canvas: Canvas,
    centre: Point,
    values: tuple[float | None, float | None],
    digits: int,
    fraction: float,
    when: When,
) -> None:
    """s and o, with their numbers, in the half of the face that the needle is not in."""
    is_bare = math.isnan(fraction) and values == (None, None)
    letter_y, number_y = (5, 0) if is_bare else (28, 15) if fraction > 0.5 else (-20, -7)
    for letter, value, x in zip("so", values, (-22.5, 19.8), strict=True):
        size, shift = (17, 1) if is_bare else (11.5, 0.85)
        canvas.add(
            Text(centre + complex(x * shift, letter_y), letter, size, colours.SOFT_INK, style="italic")
        )
        if value is not None:
            written, size = _fitted(value, digits, room=37 if x < 0 else 32)
            colour = colours.INK if math.isfinite(value) else colours.ALARM
            canvas.add(Text(centre + complex(x, number_y), written, size, colour), when)


def _fitted(value: float, digits: int, room: float) -> tuple[str, float]:
    """A number too long to stay legible gives up a digit."""
    written = text.number(value, digits)
    if text_width(written, _SMALLEST) > room:
        written = text.number(value, max(2, digits - 1))
    return written, min(10.8, round(room / text_width(written, 1), 1))


def _ring(radius: float) -> float:
    return 2 + 4 * radius / RADIUS


def _or_zero(fraction: float) -> float:
    return 0 if math.isnan(fraction) else fraction


def _unless_nan(colour: str, fraction: float) -> str:
    return NONE if math.isnan(fraction) else colour
