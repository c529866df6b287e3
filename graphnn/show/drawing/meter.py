"""The meter symbol: a circle with a bar, the sum on one side, and a dial for the output on the other."""

from __future__ import annotations

import math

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
)

_MIDDLES = {"s": -22.5, "o": 19.8}
"""How far right of the centre each letter's half of the face has its middle."""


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


def paint_letters(canvas: Canvas, centre: Point, fraction: float, is_bare: bool) -> None:
    """s and o, in the half of the face that the needle is not in. With no numbers they fill the face."""
    if is_bare:
        y, size, spread = 5, 17.0, 1.0
    else:
        y, size, spread = 28 if fraction > 0.5 else -20, 11.5, 0.85
    for letter, x in _MIDDLES.items():
        canvas.add(Text(centre + complex(x * spread, y), letter, size, colours.SOFT_INK, style="italic"))


def place_of_number(centre: Point, letter: str, fraction: float) -> Point:
    """Between the letter and the hub."""
    return centre + complex(_MIDDLES[letter], 15 if fraction > 0.5 else -7)


def _ring(radius: float) -> float:
    return 2 + 4 * radius / RADIUS


def _or_zero(fraction: float) -> float:
    return 0 if math.isnan(fraction) else fraction


def _unless_nan(colour: str, fraction: float) -> str:
    return NONE if math.isnan(fraction) else colour
