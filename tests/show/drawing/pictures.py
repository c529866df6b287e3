"""Reading a drawing back: its words, and the faults of its geometry."""

import runpy
from functools import cache
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from graphnn.show.drawing.glyphs import RADIUS
from graphnn.show.drawing.marks import NONE, Shape, Text, text_width

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE_NAMES = ["L1:a", "w\\", "w_{i,j}", 'a<b>&"c"', "</script>", "重み", "<b>", "\\N&amp;", "$data"]


@cache
def gallery():
    return runpy.run_path(str(Path(__file__).parents[3] / "docs" / "gallery" / "make.py"))


def words(drawing):
    """All the text of the SVG, which must be well formed."""
    return [element.text or "" for element in ElementTree.fromstring(drawing.svg).iter(f"{SVG}text")]


def symbols(drawing):
    """The words of each symbol, by its title."""
    groups = ElementTree.fromstring(drawing.svg).findall(f"{SVG}g[@class='symbol']")
    return {g.findtext(f"{SVG}title"): [t.text or "" for t in g.iter(f"{SVG}text")] for g in groups}


def links(drawing):
    """The words on each link, by the titles of its ends. A bias has the source None."""
    root = ElementTree.fromstring(drawing.svg)
    titles = {
        g.get("data-symbol"): g.findtext(f"{SVG}title") for g in root.findall(f"{SVG}g[@class='symbol']")
    }
    return {
        (titles.get(g.get("data-source")), titles[g.get("data-target")]): [
            t.text for t in g.iter(f"{SVG}text")
        ]
        for g in root.findall(f"{SVG}g[@class='link']")
    }


def number(written):
    return float(written.split()[-1].replace("−", "-"))


def _box(mark):
    width = text_width(mark.words, mark.size)
    left = mark.at.real - width * {"start": 0, "middle": 0.5, "end": 1}[mark.anchor]
    return left, mark.at.imag - 0.75 * mark.size, left + width, mark.at.imag + 0.15 * mark.size


def _points(path):
    t = np.linspace(0, 1, 60)[:, None]
    basis = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.concatenate([basis @ np.array(path[at : at + 4], complex) for at in range(0, len(path) - 1, 3)])


def _inside(points, box):
    left, top, right, foot = box
    return (points.real > left) & (points.real < right) & (points.imag > top) & (points.imag < foot)


def faults(canvas):
    """Labels that overlap, are crossed or are clipped, and links that cross a meter."""
    texts = [
        (mark.words, _box(mark)) for mark in canvas.still_marks() if isinstance(mark, Text) and mark.words
    ]
    found = [
        f"{a!r} overlaps {b!r}"
        for (a, p), (b, q) in combinations(texts, 2)
        if p[0] < q[2] and q[0] < p[2] and p[1] < q[3] and q[1] < p[3]
    ]
    page = (0, 0, canvas.width, canvas.height)
    found += [f"{a!r} is clipped" for a, p in texts if not _inside(np.array(p).view(complex), page).all()]
    shapes = [
        (group.role, mark) for group in canvas.groups for mark, _ in group.marks if isinstance(mark, Shape)
    ]
    found += ["a shape is clipped" for _, shape in shapes if not _inside(_points(shape.path), page).all()]
    strokes = [_points(shape.path) for role, shape in shapes if role == "link" and shape.fill == NONE]
    wires = np.concatenate([[], *strokes])
    # An input's link starts under it, so only the labels of other symbols count.
    found += [
        f"a link crosses {a!r}" for a, p in texts if _inside(wires, p).sum() and not _is_under(strokes, p)
    ]
    for role, shape in shapes:
        if (
            role == "symbol"
            and len(shape.path) == 13
            and abs(abs(shape.path[0] - shape.path[6]) - 2 * RADIUS) < 1e-6
        ):
            centre = (shape.path[0] + shape.path[6]) / 2
            if shape.fill == NONE and (abs(wires - centre) < RADIUS - 1).any():
                found.append("a link crosses a meter")
    return found


def _is_under(strokes, box):
    return all(np.ptp(points.real) < 1e-6 for points in strokes if _inside(points, box).any())
