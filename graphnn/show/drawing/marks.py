"""The few kinds of mark that every picture is made of, in points, with y running down."""

from __future__ import annotations

import cmath
import math
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

Point: TypeAlias = complex
"""x + iy, so that points add, scale and turn with plain arithmetic."""
Path: TypeAlias = tuple[Point, ...]
"""A start, and then three points for each cubic Bézier piece."""
Anchor: TypeAlias = Literal["start", "middle", "end"]

FONT = "DejaVu Sans"
NONE = "none"
DASH, DASH_GAP = 5.0, 3.0


class Shape(NamedTuple):
    path: Path
    stroke: str = NONE
    width: float = 1.0
    fill: str = NONE
    dashed: bool = False


class Text(NamedTuple):
    at: Point
    """On the baseline."""
    words: str
    size: float
    colour: str
    anchor: Anchor = "middle"
    style: Literal["", "bold", "italic"] = ""


class Arc(NamedTuple):
    """The filled part of a dial, which runs from the foot of a meter round its right side to the top."""

    centre: Point
    radius: float
    fraction: float
    colour: str
    width: float

    def outline(self) -> Shape:
        return Shape(arc(self.centre, self.radius, 90, 90 - 180 * self.fraction), self.colour, self.width)


class Needle(NamedTuple):
    centre: Point
    length: float
    fraction: float
    colour: str

    def outline(self) -> Shape:
        along = direction(90 - 180 * self.fraction)
        corners = (
            along * self.length + 0.5j * along,
            along * self.length - 0.5j * along,
            -2j * along,
            2j * along,
        )
        return Shape(polygon([self.centre + corner for corner in corners]), fill=self.colour)


Mark: TypeAlias = Shape | Text | Arc | Needle


def direction(degrees: float) -> Point:
    return cmath.rect(1, math.radians(degrees))


def polyline(points: Sequence[Point]) -> Path:
    return (points[0], *(point for start, end in pairwise(points) for point in (start, end, end)))


def polygon(points: Sequence[Point]) -> Path:
    return polyline([*points, points[0]])


def joined(*paths: Path) -> Path:
    """The paths one after another, with a straight line across each gap."""
    whole = list(paths[0])
    for path in paths[1:]:
        if abs(whole[-1] - path[0]) > 1e-6:
            whole += polyline([whole[-1], path[0]])[1:]
        whole += path[1:]
    return tuple(whole)


def swerve(start: Point, end: Point, ease: float = 0.4) -> Path:
    """A curve that leaves and arrives level."""
    handle = ease * (end.real - start.real)
    return start, start + handle, end - handle, end


@lru_cache(maxsize=4096)
def arc(centre: Point, radius: float, start: float, end: float) -> Path:
    """Part of a circle, between two angles in degrees."""
    pieces = max(1, math.ceil(abs(end - start) / 90))
    step = (end - start) / pieces
    handle = 4j / 3 * math.tan(math.radians(step) / 4)
    points = [direction(start)]
    for piece in range(1, pieces + 1):
        last, following = points[-1], direction(start + piece * step)
        points += [last * (1 + handle), following * (1 - handle), following]
    return tuple(centre + radius * point for point in points)


def circle(centre: Point, radius: float) -> Path:
    return arc(centre, radius, 0, 360)


@lru_cache(maxsize=4096)
def rectangle(centre: Point, width: float, height: float, rounding: float) -> Path:
    x, y = width / 2 - rounding, height / 2 - rounding
    corners = (complex(x, y), complex(-x, y), complex(-x, -y), complex(x, -y))
    arcs = [arc(centre + corner, rounding, 90 * turn, 90 * turn + 90) for turn, corner in enumerate(corners)]
    return joined(*arcs, arcs[0][:1])


def arrowhead(tip: Point, heading: Point, length: float) -> Path:
    along = heading / abs(heading) * length
    return polygon([tip, tip - along * (1 + 0.38j), tip - along * 0.85, tip - along * (1 - 0.38j)])


_WIDTHS = {
    character: width
    for characters, width in {
        "′": 0.24,
        " .,:;'|·iljIJ/\\": 0.32,
        'ft()[]-!r"″₀₁₂₃₄₅₆₇₈₉⁰¹²³⁴⁵⁶⁷⁸⁹ᵢⱼₖ': 0.41,
        "sczẑxyvk∂*_?": 0.58,
        "ABCDGHKNOQRUVXZΔΣ&": 0.77,
        "=+−×<>≤≥≠^~#←→wM∞": 0.85,
        "mW@%…": 1.0,
    }.items()
    for character in characters
}


@lru_cache(maxsize=65536)
def text_width(words: str, size: float) -> float:
    """An estimate for `FONT`, which is wider than its fallbacks.

    Measuring would tie the layout to the fonts of one machine, and a page is read on another.
    """
    return size * sum(map(_character_width, words))


def _character_width(character: str) -> float:
    if unicodedata.combining(character):
        return 0.0
    return _WIDTHS.get(character, 1.05 if unicodedata.east_asian_width(character) in "WF" else 0.64)
