"""Writing a picture as SVG."""

from __future__ import annotations

import math
from html import escape

from graphnn.show.drawing.canvas import ALWAYS, Canvas, Group, When, shows_still
from graphnn.show.drawing.colours import PAPER
from graphnn.show.drawing.marks import DASH, DASH_GAP, FONT, Arc, Mark, Needle, Path, Point, Text

WORDS = "words"
"""The key under which `attributes` gives a text's content."""


def to_svg(canvas: Canvas, title: str, stepped: bool = False) -> str:
    """A `stepped` picture has every mark, each with the class "mark" and the steps in which it shows."""
    width, height = _length(canvas.width), _length(canvas.height)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" '
        f'viewBox="0 0 {width} {height}" font-family="{FONT}, Helvetica, Arial, sans-serif" '
        f'stroke-linejoin="round" aria-label="{escape(title)}">',
        f'<rect width="{width}" height="{height}" fill="{PAPER}"/>',
    ]
    for group in canvas.groups:
        lines.append(_opening(group))
        lines += [
            _element(mark, when, stepped) for mark, when in group.marks if stepped or shows_still(mark, when)
        ]
        lines.append("</g>")
    return "\n".join([*lines, "</svg>\n"])


def attributes(mark: Mark) -> dict[str, str]:
    """A dial and a needle keep one path whatever they read, so that a browser can move them smoothly."""
    if isinstance(mark, Text):
        style = {"": {}, "bold": {"font-weight": "bold"}, "italic": {"font-style": "italic"}}[mark.style]
        place = {"x": _length(mark.at.real), "y": _length(mark.at.imag), "text-anchor": mark.anchor}
        return {WORDS: mark.words, **place, "font-size": _length(mark.size), "fill": mark.colour, **style}
    if isinstance(mark, Arc):
        whole = math.pi * mark.radius
        dashes = f"{_length(whole * mark.fraction)} {_length(2 * whole)}"
        return attributes(mark._replace(fraction=1).outline()) | {"stroke-dasharray": dashes}
    if isinstance(mark, Needle):
        at_rest = mark._replace(centre=0, fraction=0).outline()
        return attributes(at_rest) | {"transform": f"rotate({_length(-180 * mark.fraction)})"}
    return {
        "d": _outline(mark.path),
        "fill": mark.fill,
        "stroke": mark.stroke,
        "stroke-width": _length(mark.width),
        "stroke-dasharray": f"{DASH:g} {DASH_GAP:g}" if mark.dashed else "none",
    }


def _opening(group: Group) -> str:
    data = "".join(f' data-{key}="{value}"' for key, value in group.data.items())
    title = f"<title>{escape(group.title)}</title>" if group.title else ""
    return f'<g class="{group.role}"{data}>{title}'


def _element(mark: Mark, when: When, stepped: bool) -> str:
    fields = attributes(mark)
    words = fields.pop(WORDS, None)
    if fields.get("stroke-dasharray") == "none":
        del fields["stroke-dasharray"]
    if stepped:
        fields["class"] = f"mark {type(mark).__name__.lower()}"
        if when != ALWAYS:
            fields |= {f"data-{key}": str(step) for key, step in when._asdict().items() if step is not None}
    listed = " ".join(f'{key}="{value}"' for key, value in fields.items())
    if isinstance(mark, Needle):
        return f'<g transform="translate({_point(mark.centre)})"><path {listed}/></g>'
    return f"<path {listed}/>" if words is None else f"<text {listed}>{escape(words)}</text>"


def _outline(path: Path) -> str:
    pieces = [f"M{_point(path[0])}"]
    for at in range(1, len(path), 3):
        is_straight = path[at] == path[at - 1] and path[at + 1] == path[at + 2]
        pieces.append(
            f"L{_point(path[at + 2])}" if is_straight else "C" + " ".join(map(_point, path[at : at + 3]))
        )
    if abs(path[0] - path[-1]) < 1e-6:
        pieces.append("Z")
    return "".join(pieces)


def _point(point: Point) -> str:
    return f"{_length(point.real)},{_length(point.imag)}"


def _length(length: float) -> str:
    return f"{round(length, 2) + 0.0:.7g}"  # adding 0 turns −0 into 0
