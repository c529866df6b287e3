"""Rendering a picture as PNG or PDF, by the Graphviz that pygraphviz carries.

The marks go into the background of an empty graph, as xdot operations. Graphviz runs in a process of its
own, because its font library reads its settings once from the environment and writes to stderr.
"""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
import warnings
from html import escape
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from graphnn.show.drawing import marks
from graphnn.show.drawing.canvas import Canvas
from graphnn.show.drawing.marks import DASH, DASH_GAP, FONT, NONE, Mark, Point, Shape, Text

_MAGNIFIED = 8
"""Graphviz rounds the advance of each letter to a pixel, which spaces small text unevenly."""
_MOST_PIXELS, _LONGEST_SIDE = 60e6, 32000
_NO_FONT = b"graphnn: no font"

# The letters i and M are equally wide only when both are drawn as the box for a missing glyph.
_PROGRAM = f"""
import json, sys
job = json.load(sys.stdin)
sys.path[:] = job["path"]
from pygraphviz import AGraph
probe = AGraph()
probe.add_nodes_from(["i" * 20, "M" * 20], fontname={FONT!r})
probe.layout("dot")
if len({{node.attr["width"] for node in probe}}) == 1:
    print({_NO_FONT.decode()!r}, file=sys.stderr)
graph = AGraph()
graph.add_nodes_from(["a"], pos="1,1", shape="point", style="invis", width=0.01)
graph.add_nodes_from(["b"], pos=job["corner"], shape="point", style="invis", width=0.01)
graph.graph_attr.update(job["graph"])
sys.stdout.buffer.write(graph.draw(format=job["format"], prog="nop2"))
"""


def render(canvas: Canvas, extension: str, dpi: float) -> bytes:
    """A PNG that would be too large to open has fewer dots to the inch than were asked for."""
    width, height = canvas.width * _MAGNIFIED, canvas.height * _MAGNIFIED
    inches = canvas.width / 72, canvas.height / 72
    finest = min(_LONGEST_SIDE / max(inches), math.sqrt(_MOST_PIXELS / math.prod(inches)))
    dpi = 72 if extension == "pdf" else min(dpi, finest)
    background = " ".join(_operations(mark, canvas.height) for mark in canvas.still_marks())
    graph = {"_background": background, "dpi": dpi / _MAGNIFIED, "pad": 0, "margin": 0, "notranslate": "true"}
    job = {
        "path": list(map(str, sys.path)),
        "format": extension,
        "graph": graph,
        "corner": f"{width - 1},{height - 1}",
    }
    with TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-I", "-c", _PROGRAM],
            input=json.dumps(job).encode(),
            capture_output=True,
            env=_environment(Path(folder)),
            check=False,
        )
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()[-500:]
        raise RuntimeError(f"Graphviz could not make the {extension.upper()}; SVG does not need it. {reason}")
    if _NO_FONT in done.stderr:
        warnings.warn(
            f"This machine has no font for the {extension.upper()}'s text. Install {FONT}, or matplotlib, which "
            "carries it; or save as SVG.",
            stacklevel=3,
        )
    return done.stdout


def _environment(folder: Path) -> dict[str, str]:
    """Add matplotlib's copy of `FONT`, if there is one, to the machine's fonts: a bare container has none."""
    matplotlib = find_spec("matplotlib")
    if sys.platform != "linux" or matplotlib is None or matplotlib.origin is None:
        return dict(os.environ)
    usual = os.environ.get("FONTCONFIG_FILE", "/etc/fonts/fonts.conf")
    fonts = Path(matplotlib.origin).parent / "mpl-data" / "fonts" / "ttf"
    settings = folder / "fonts.conf"
    settings.write_text(
        f'<fontconfig><include ignore_missing="yes">{escape(usual)}</include><dir>{escape(str(fonts))}</dir>'
        '<cachedir prefix="xdg">fontconfig</cachedir></fontconfig>',
        encoding="utf-8",
    )
    return {**os.environ, "FONTCONFIG_FILE": str(settings)}


def _operations(mark: Mark, height: float) -> str:
    def point(at: Point) -> str:
        return f"{at.real * _MAGNIFIED:.1f} {(height - at.imag) * _MAGNIFIED:.1f}"

    def curve(operation: str, path: marks.Path) -> str:
        return f"{operation} {len(path)} {' '.join(map(point, path))}"

    if isinstance(mark, Text):
        font = _string(f"{FONT} {mark.style.replace('italic', 'oblique')}".strip())
        side = ("start", "middle", "end").index(mark.anchor) - 1
        words = f"T {point(mark.at)} {side} 0 {_string(mark.words)}" if mark.words else ""
        return f"c {_string(mark.colour)} F {mark.size * _MAGNIFIED:g} {font} {words}"
    shape = mark if isinstance(mark, Shape) else mark.outline()
    operations = []
    if shape.fill != NONE:
        operations += [f"c {_string('#ffffff00')} C {_string(shape.fill)}", curve("b", shape.path)]
    if shape.stroke != NONE:
        operations.append(
            f"c {_string(shape.stroke)} S {_string(f'setlinewidth({shape.width * _MAGNIFIED:g})')}"
        )
        operations += [curve("B", piece) for piece in (_dashes(shape.path) if shape.dashed else [shape.path])]
    return " ".join(operations)


def _string(words: str) -> str:
    # xdot leaves some backslashes out of its count, and then takes these spaces instead.
    spare = " " * words.count("\\")
    return f"{len(words.encode())} -{words}{spare}"


def _dashes(path: marks.Path) -> list[marks.Path]:
    """Graphviz has one length of dash, too short for a magnified picture."""
    t = np.linspace(0, 1, 25)[:, None]
    basis = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    points = np.concatenate(
        [basis @ np.array(path[at : at + 4], complex) for at in range(0, len(path) - 1, 3)]
    )
    travelled = np.concatenate([[0], np.cumsum(abs(np.diff(points)))])
    starts = np.arange(0, travelled[-1], DASH + DASH_GAP)[:, None]
    return list(map(tuple, np.interp(starts + np.linspace(0, DASH, 4), travelled, points).tolist()))
