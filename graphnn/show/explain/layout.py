"""H notation on the page: factors side by side, each refined downward through bars."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphnn.show import text
from graphnn.show.formula.spelling import EQUALS, NOTHING, Math

_ONWARD = Math("│", r"\vert")
"""Leads past a layer that a column lacks."""


class Column(NamedTuple):
    """One factor, from its symbol down to its number. Any layer but the first may be missing."""

    symbol: Math
    letter: Math | None = None
    formula: Math | None = None
    number: Math | None = None


@dataclass
class Block:
    """One term: a product of columns."""

    columns: list[Column]
    result: Math | None = None
    over_rows: bool = False
    remark: str = ""


@dataclass
class Equation:
    """One step: a sum of blocks, and what they come to."""

    label: str
    left: Math
    blocks: list[Block]
    totals: list[Math]


@dataclass
class Page:
    equations: list[Equation]
    definitions: list[Math]
    notes: list[str]


def cut_note(steps: int) -> str:
    return f"Cut after {steps} step{'s' * (steps != 1)}. Pass a larger steps= to see more."


def _rows(block: Block, widths: Sequence[int]) -> list[list[Math]]:
    """The layers of a block with bars between them, without layers that are empty or only repeat the next."""
    layers = [layer for layer in zip(*block.columns, strict=True) if any(layer)]
    layers = [layer for layer, below in zip(layers, [*layers[1:], None], strict=True) if layer != below]
    columns = []
    for (symbol, *cells), width in zip(zip(*layers, strict=True), widths, strict=True):
        is_bare = symbol.text.isdigit()  # the 2 of a cross term needs no refining
        column = [symbol]
        for cell in cells:
            if is_bare:
                column += [NOTHING, cell or NOTHING]
            else:
                column += [_bar(width), cell] if cell else [_ONWARD, _ONWARD]
        columns.append(column)
    return [list(row) for row in zip(*columns, strict=True)]


def _widths(block: Block) -> list[int]:
    return [2 + max(text.width(cell.text) for cell in column if cell) for column in block.columns]


def _bar(width: int) -> Math:
    """In LaTeX it is an empty fraction: MathJax paints a rule black, even on a dark page."""
    end, line = r"{\scriptstyle\vert}", rf"\frac{{\hspace{{{0.45 * width:.1f}em}}}}{{}}"
    return Math(f"├{'─' * (width - 2)}┤", r"\mkern-4mu".join([end, line, end]))


def _centred(cell: str, width: int) -> str:
    spare = width - text.width(cell)
    return " " * (spare // 2) + cell + " " * (spare - spare // 2)


def _block_text(block: Block) -> list[str]:
    widths = _widths(block)
    lines = [
        ("   " if depth else " · ").join(map(_centred, (cell.text for cell in row), widths))
        for depth, row in enumerate(_rows(block, widths))
    ]
    if block.result:
        lines[-1] += f"  {'Σ_rows ' * block.over_rows}=  {block.result.text}"
    if block.remark:
        lines[0] += f"    ← {block.remark}"
    opening = "Σ_rows " * block.over_rows
    return [opening + lines[0], *(" " * len(opening) + line for line in lines[1:])]


def _equation_text(equation: Equation) -> Iterator[str]:
    left = f"{equation.label}  {equation.left.text}" if equation.label else equation.left.text
    margin = " " * text.width(left)
    for position, block in enumerate(equation.blocks):
        first, *others = _block_text(block)
        yield from ["", f"{margin}  + {first}"] if position else [f"{left}  = {first}"]
        yield from (f"{margin}    {line}" for line in others)
    if equation.totals:
        totals = "  =  ".join(total.text for total in equation.totals)
        yield from ["", f"{margin}  =  {totals}"] if equation.blocks else [f"{left}  =  {totals}"]


def as_text(page: Page) -> str:
    paragraphs = [[line.rstrip() for line in _equation_text(equation)] for equation in page.equations]
    if page.definitions:
        paragraphs.append(["where", *(f"  {definition.text}" for definition in page.definitions)])
    if page.notes:
        paragraphs.append(_wrapped(page.notes))
    return "\n\n".join(map("\n".join, paragraphs))


def _block_latex(block: Block, lead: str) -> str:
    summation = r"\displaystyle\sum_{\mathrm{rows}}" * block.over_rows
    first, *others = ([cell.latex for cell in row] for row in _rows(block, _widths(block)))
    rows = [
        f"{lead} {summation} & " + r" & \cdot & ".join(first),
        *("& " + " & & ".join(row) for row in others),
    ]
    ends = {len(rows) - 1: f"{summation} = {block.result.latex}"} if block.result else {}
    if block.remark:
        ends[0] = rf"{ends.get(0, '')} \quad \leftarrow {text.latex_words(block.remark)}"
    rows = [f"{row} & {ends.get(number, '')}" for number, row in enumerate(rows)]
    columns = "r" + "c" * (2 * len(block.columns) - 1) + "l"
    return f"\\begin{{array}}{{{columns}}}\n" + " \\\\\n".join(rows) + "\n\\end{array}"


def _equation_latex(equation: Equation) -> Iterator[str]:
    left = rf"{equation.label} \quad {equation.left.latex}" if equation.label else equation.left.latex
    margin = rf"\hphantom{{{left}}}"
    for position, block in enumerate(equation.blocks):
        yield _block_latex(block, f"{margin} + {{}}" if position else f"{left} = {{}}")
    if equation.totals:
        totals = EQUALS.join(equation.totals).latex
        yield rf"\begin{{array}}{{l}} {margin if equation.blocks else left} = {totals} \end{{array}}"


def as_latex(page: Page) -> str:
    rows = [rf"{row} \\ \\" for equation in page.equations for row in _equation_latex(equation)]
    lines = [rf"\quad \displaystyle {definition.latex}" for definition in page.definitions]
    if lines:
        rows.append(r"\text{where} \\")
    rows += [rf"{line} \\[{2 if 'frac' in line else 0.5}ex]" for line in lines]
    rows += [rf"{text.latex_words(line)} \\" for line in _wrapped(page.notes)]
    return "\n".join([r"\begin{array}{l}", *rows, r"\end{array}"])


def _wrapped(notes: Sequence[str]) -> list[str]:
    return [line for note in notes for line in textwrap.wrap(note, 90)]
