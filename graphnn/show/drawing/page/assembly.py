"""Putting the page together from its three files, its picture and its numbers.

A frame is one row of data at one iteration. Whatever differs between frames is sent as a series: a list with
an entry for each frame, or with one entry for all.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from graphnn.show import text
from graphnn.show.drawing.canvas import Canvas
from graphnn.show.drawing.page.curve import ErrorCurve
from graphnn.show.drawing.page.narration import Narrator
from graphnn.show.drawing.painting import Painter
from graphnn.show.drawing.readings import Calculator, Sheet, summary
from graphnn.show.drawing.scene import Scene, Symbol
from graphnn.show.drawing.subject import Subject, evenly
from graphnn.show.drawing.svg import attributes, to_svg

# What all the frames together may cost: numbers written, numbers held, and nodes evaluated.
_MOST_WRITTEN, _MOST_HELD, _MOST_EVALUATED = 70_000, 20_000_000, 1_000_000
_PANEL_DIGITS = 6


class Page(str):
    """The HTML of the page that plays backpropagation. A notebook plays it inline."""

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and keys apart from the notebook's. An untrusted notebook
        # drops the frame, and shows the words inside it.
        return (
            f'<iframe srcdoc="{escape(self)}" sandbox="allow-scripts" title="Backpropagation" '
            'style="width: 100%; height: 720px; border: 0">'
            "To play backpropagation here, trust this notebook or run the cell again.</iframe>"
        )

    def __repr__(self) -> str:
        return f"<HTML page of {len(self):,} characters>"


def to_page(subject: Subject, scene: Scene, digits: int, title: str) -> Page:
    error = subject.graph.outputs[0]
    narrator = Narrator(scene, error)
    calculator = Calculator([*scene.readings(), *narrator.readings()], error, digits)
    rows, iterations = _affordable(subject, scene, calculator)
    moments: Sequence[int | None] = iterations or [None]
    sheets = [sheet for moment in moments for sheet in subject.sheets(calculator, rows, moment)]
    painter = Painter(scene, sheets, stepped=True)
    notes = subject.notes(None)
    first = painter.paint(sheets[0], notes)
    curve = ErrorCurve(subject.errors) if len(subject.errors) else None
    data = {
        "steps": _steps(painter, narrator, sheets),
        "symbols": [_panel(symbol, narrator, sheets) for symbol in scene.symbols],
        "changes": _changes(first, (painter.paint(sheet, notes) for sheet in sheets[1:]), len(sheets)),
        "rows": rows,
        "rowCount": subject.row_count,
        "firstRow": rows.index(subject.row),
        "iterations": [
            {"words": f"{at:,}, error {text.number(subject.errors[at])}", "at": curve.place(at)}
            for at in iterations
            if curve
        ],
    }
    folder = files(__package__)
    filled = Template((folder / "page.html").read_text("utf-8")).substitute(
        title=escape(title),
        style=(folder / "page.css").read_text("utf-8"),
        script=(folder / "page.js").read_text("utf-8"),
        diagram=to_svg(first, title, stepped=True),
        curve=curve.svg() if curve else "",
        # With no "<" in it, no name can end the script element that holds the data.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return Page(filled)


def _affordable(subject: Subject, scene: Scene, calculator: Calculator) -> tuple[list[int], list[int]]:
    """The rows and iterations that the page offers."""
    frames = min(
        _MOST_WRITTEN // (1 + len(scene.readings())),
        _MOST_HELD // (1 + calculator.size),
        _MOST_EVALUATED // len(subject.graph),
    )
    iterations = evenly(subject.iterations, max(2, frames))
    most_rows = max(1, frames // max(1, len(iterations)))
    if len(subject.rows) <= most_rows:
        return subject.rows, iterations
    return sorted({subject.row, *evenly(subject.rows, most_rows - 1)}), iterations


def _steps(painter: Painter, narrator: Narrator, sheets: Sequence[Sheet]) -> list[dict[str, Any]]:
    timeline = painter.timeline
    steps = [{"symbol": -1, "phase": "Start", "words": ["Only the inputs and weights are known."]}]
    for symbol in timeline.forward:
        words = _series(narrator.forward(symbol, sheet) for sheet in sheets)
        steps.append({"symbol": painter.numbers[symbol], "phase": "Forward", "words": words})
    for symbol in timeline.backward:
        words = _series(narrator.backward(symbol, sheet, timeline) for sheet in sheets)
        steps.append({"symbol": painter.numbers[symbol], "phase": "Backward", "words": words})
    return steps


def _series(values: Iterable[str]) -> list[str]:
    series = list(values)
    return series if len(set(series)) > 1 else series[:1]


def _changes(first: Canvas, others: Iterable[Canvas], frames: int) -> list[tuple[int, str, list[str]]]:
    """For each attribute that varies: the number of its mark, its name, and its series."""
    marks = first.all_marks()
    fields = list(map(attributes, marks))
    varying: dict[tuple[int, str], list[str]] = {}
    for frame, canvas in enumerate(others, 1):
        for number, (original, mark) in enumerate(zip(marks, canvas.all_marks(), strict=True)):
            if mark == original:
                continue
            for key, value in attributes(mark).items():
                if value != fields[number][key]:
                    if (number, key) not in varying:
                        varying[number, key] = [fields[number][key]] * frames
                    varying[number, key][frame] = value
    return [(number, key, series) for (number, key), series in varying.items()]


def _panel(symbol: Symbol, narrator: Narrator, sheets: Sequence[Sheet]) -> dict[str, Any]:
    """What is shown beside the diagram when a symbol is selected."""
    lines = [(line.label or symbol.name, line) for line in symbol.lines]
    lines += [(f"from {link.target.name}", line) for link, line in symbol.contributions]
    for link in symbol.arriving:
        own = [line for line in link.lines if line.quantity != "contributions"]
        lines += [
            (link.name if line.quantity == "w" else f"{line.label} of {link.name}", line) for line in own
        ]
    numbers = [
        {
            "label": label,
            "backward": line.is_backward,
            "values": _series(
                summary(sheet.value(line.reading), max(_PANEL_DIGITS, sheet.digits)) for sheet in sheets
            ),
        }
        for label, line in lines
    ]
    return {
        "name": symbol.name,
        "formula": narrator.formula(symbol),
        "derivation": narrator.derivation(symbol),
        "numbers": numbers,
    }
