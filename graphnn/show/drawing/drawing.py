"""draw, and the drawing that it returns."""

from __future__ import annotations

import os
from base64 import b64encode
from collections.abc import Iterable
from functools import cached_property
from html import escape
from numbers import Integral
from pathlib import Path
from typing import Any

from graphnn.graph import Node
from graphnn.runtime.trace import Trace
from graphnn.show.drawing.canvas import Canvas
from graphnn.show.drawing.dot import to_digraph
from graphnn.show.drawing.labels import choose_quantities
from graphnn.show.drawing.page import Page, to_page
from graphnn.show.drawing.painting import Painter
from graphnn.show.drawing.parts import is_derivative
from graphnn.show.drawing.readings import FORWARD_QUANTITIES, Calculator
from graphnn.show.drawing.rendering import render
from graphnn.show.drawing.scene import Scene
from graphnn.show.drawing.subject import Subject
from graphnn.show.drawing.svg import to_svg
from graphnn.show.drawing.views import make_scene

_FORMATS = ("svg", "png", "pdf", "dot", "html")


class Drawing:
    """A diagram, with its numbers as they were when `draw` made it. A notebook shows it inline."""

    def __init__(self, subject: Subject, scene: Scene, digits: int) -> None:
        self._subject, self._scene = subject, scene
        calculator = Calculator(scene.readings(), subject.graph.outputs[0], digits)
        [self._sheet] = subject.sheets(calculator, [subject.row])

    @property
    def view(self) -> str:
        """The view that was drawn, which is never "auto"."""
        return self._scene.view

    @cached_property
    def canvas(self) -> Canvas:
        """The marks of the picture, and their places."""
        return Painter(self._scene, [self._sheet]).paint(self._sheet, self._subject.notes(self._subject.row))

    @property
    def svg(self) -> str:
        """The picture, as the text of an SVG file."""
        return to_svg(self.canvas, self._title)

    @property
    def html(self) -> Page:
        """A self-contained page that plays the forward and backward passes."""
        return to_page(self._subject, self._scene, self._sheet.digits, self._title)

    @property
    def digraph(self) -> Any:
        """The same symbols, links and numbers as a `graphviz.Digraph`, to edit or to lay out another way."""
        return to_digraph(self._scene, self._sheet, self._subject.notes(self._subject.row))

    def save(self, path: str | os.PathLike[str], dpi: float = 144) -> Path:
        """Write an .svg, .png, .pdf, .dot or .html file, and return its path. `dpi` is for PNG."""
        file = Path(path).expanduser()
        extension = file.suffix.lower().removeprefix(".")
        if extension not in _FORMATS:
            raise ValueError(f"Cannot tell the format of {file.name!r}. End it with .{', .'.join(_FORMATS)}.")
        if not 1 <= dpi < float("inf"):
            raise ValueError(f"dpi is the number of dots to the inch, such as 300, but got {dpi!r}.")
        if extension in ("png", "pdf"):
            content = render(self.canvas, extension, dpi)
        elif extension == "dot":
            content = self.digraph.source.encode()
        else:
            content = (self.svg if extension == "svg" else self.html).encode()
        file.write_bytes(content)
        return file

    @property
    def _title(self) -> str:
        return "Diagram of " + ", ".join([s.name for s in self._scene.symbols if not s.leaving][:4])

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        """An exported notebook cuts off a bare SVG that is wider than its cell, but shrinks an image."""
        source = "data:image/svg+xml;base64," + b64encode(self.svg.encode()).decode()
        return f'<img src="{source}" alt="{escape(self._title)}" style="max-width: 100%">'

    def __repr__(self) -> str:
        links = sum(link.source is not None for link in self._scene.links)
        return (
            f"<{self._title}: view {self.view!r}, {len(self._scene.symbols)} symbols, {links:,} links. "
            f".save() writes {', '.join(_FORMATS)}>"
        )


def draw(
    thing: Any,
    at: Any = None,
    order: int = 1,
    view: str = "auto",
    *,
    quantities: Iterable[str] | None = None,
    highlight: Node | str | None = None,
    focus: Node | str | None = None,
    row: int = 0,
    digits: int = 3,
    legend: bool = True,
) -> Drawing:
    """A diagram of a graph, with its values and derivatives if data is fed.

    Parameters
    ----------
    thing
        A node, a list of nodes, a graph, a network, a trace, or the result of a fit.
    at
        The feed, as for calling a node. A trace and a fit bring their own. A fit is drawn with the
        parameters as they are now.
    order
        1 shows first derivatives, 2 also second ones and Newton's step, and 0 values alone. Derivatives are
        those of the one output, so there are none where there are several, or an array.
    view
        "meters" draws each neuron, "nodes" each operation, and "layers" each layer, folding away what is
        too long. "auto" is the most detailed that stays legible.
    quantities
        What to show, in place of what `order` implies: any of "s", "o", "w", "A", "B", "δ", "e′",
        "contributions", "A′", "e″" and "step". On a plain node "o" is its value, and "A" the derivative.
    highlight
        A node, its name, or an element such as `W[0, 1]`. All but the paths from it to the output fade.
    focus
        Likewise. Only it and its neighbours are drawn.
    row
        Which of many rows to show.
    digits
        Significant digits.
    legend
        Whether to explain the symbols under the diagram.

    Examples
    --------
    >>> import graphnn as gn
    >>> net = gn.Network([2, 2, 1], seed=0)
    >>> drawing = gn.draw(net, at={"a": [1, 0], "z": [1]})
    >>> drawing.view, "δ = " in drawing.svg
    ('meters', True)
    """
    if not isinstance(digits, Integral) or not 1 <= digits <= 17:
        raise ValueError(f"digits is a whole number from 1 to 17, but got {digits!r}.")
    subject = Subject(thing, at, row)
    chosen = choose_quantities(quantities, thing.order if isinstance(thing, Trace) and order == 1 else order)
    first, *others = subject.graph.outputs
    # Derivatives of a derivative would crowd its graph, so they wait to be asked for.
    if others or first.size != 1 or first.dtype is not float or (is_derivative(first) and quantities is None):
        chosen &= set(FORWARD_QUANTITIES)
    scene = make_scene(subject, view, chosen, focus, highlight)
    scene.has_legend = legend
    return Drawing(subject, scene, digits)
