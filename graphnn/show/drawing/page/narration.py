"""The words of the page: what happens at each step, and each symbol's formula and derivation."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from graphnn.graph import Node, upstream
from graphnn.graph.walk import relink
from graphnn.show.drawing.glyphs import UNFINISHED
from graphnn.show.drawing.readings import Direct, Line, Reading, Sheet
from graphnn.show.drawing.scene import LINEAR, Link, Scene, Symbol
from graphnn.show.drawing.timeline import Timeline
from graphnn.show.explain import explain
from graphnn.show.text import MINUS

_MOST_TERMS = 9


class Narrator:
    """Puts the symbols of one scene into words."""

    def __init__(self, scene: Scene, error: Node) -> None:
        self._scene, self._error = scene, error
        self._slopes: dict[Symbol, Reading] = {
            symbol: Direct("slope", symbol.nodes[0], symbol.element)
            for symbol in scene.symbols
            if symbol.kind == "neuron" and symbol.formula != LINEAR and symbol.line("A") and symbol.line("δ")
        }

    def readings(self) -> list[Reading]:
        """What it needs besides the scene's own."""
        return list(self._slopes.values())

    def formula(self, symbol: Symbol) -> str:
        if not symbol.is_meter:
            return symbol.heading if symbol.formula else ", ".join(filter(None, [symbol.kind, symbol.detail]))
        terms = [
            link.sign + "·".join(filter(None, [link.source.name if link.source else "", link.name]))
            for link in symbol.arriving
        ]
        weighted = _sum(terms) if symbol.kind == "neuron" and symbol.shows_all_terms else "Σ o·w + b"
        return f"s = {weighted}\n{symbol.name} = {_activated(symbol)}"

    def derivation(self, symbol: Symbol) -> str:
        """In symbols alone, so that it holds for every row and iteration."""
        # A neuron's first weight takes the derivation through all of A, B and C.
        weights = [link for link in symbol.arriving if link.line("e′")]
        leaves = ((link.leaf, link.element) for link in weights if link.leaf is not None)
        node, element = next(leaves, (symbol.nodes[0], symbol.element))
        if node is self._error or not node.size or not (weights or symbol.line("A")):
            return ""
        place = tuple(map(int, np.unravel_index(element or 0, node.shape)))
        wrt = self._as_named[node][place] if place else self._as_named[node]
        try:
            return str(explain(self._as_named[self._error], wrt))
        except ValueError as refusal:  # as for a node under a derivative; the rest of the page still holds
            return textwrap.fill(f"There is no derivation here: {refusal}")

    @cached_property
    def _as_named(self) -> dict[Node, Node]:
        """A copy of the graph with the names that the diagram made up, for derivations to use them too."""
        whole = [
            symbol for symbol in self._scene.symbols if symbol.kind != "fold" and symbol.nodes[0].predecessors
        ]
        names = {symbol.nodes[0]: symbol.name.partition("[")[0].partition(" … ")[0] for symbol in whole}
        copies: dict[Node, Node] = {}
        for node in upstream([self._error]):
            operands = [copies[operand] for operand in node.predecessors]
            if node in names and not node.name:
                copies[node] = node.op.build(operands, node.settings).named(names[node])
            else:
                copies[node] = relink(node, operands)
        return copies

    def forward(self, symbol: Symbol, sheet: Sheet) -> str:
        s, o = symbol.line("s"), symbol.line("o")
        if not symbol.is_meter:
            return symbol.heading + (f" = {sheet.text(o.reading)}" if o else "")
        if symbol.kind == "layer" or not (s and o):
            return self._listed(symbol, sheet, backward=False)
        terms = [_term(link, sheet) for link in symbol.arriving]
        worked = f"{_sum(terms)} = " if terms and all(terms) and symbol.shows_all_terms else ""
        return f"{symbol.name}: s = {worked}{sheet.text(s.reading)}, o = {_activated(symbol)} = {sheet.text(o.reading)}"

    def backward(self, symbol: Symbol, sheet: Sheet, timeline: Timeline) -> str:
        adjoint, delta = symbol.line("A"), symbol.line("δ")
        if not adjoint or symbol.kind == "layer":
            if symbol.nodes[0] is self._error:
                return f"The pass starts from ∂{symbol.name}/∂{symbol.name} = 1."
            return self._listed(symbol, sheet, backward=True)
        total = sheet.text(adjoint.reading)
        arrivals = [sheet.text(reading) for _, reading in timeline.contributions(symbol)]
        unseen = UNFINISHED if symbol.has_unseen_successors else ""
        worked = f"{_sum(arrivals)}{unseen} = " if arrivals else ""
        words = f"{symbol.name}: {adjoint.label} = {worked}{total}"
        if delta:
            words += f", δ = {self._product(symbol, sheet, adjoint, delta)}{sheet.text(delta.reading)}"
        return words

    def _product(self, symbol: Symbol, sheet: Sheet, adjoint: Line, delta: Line) -> str:
        """How δ comes from A. There is more to it where the error holds a derivative of the neuron."""
        if symbol not in self._slopes:
            return "A = "
        factors = adjoint.reading, self._slopes[symbol]
        if not math.isclose(math.prod(map(sheet.value, factors)), sheet.value(delta.reading)):
            return ""
        return f"A·B = {'·'.join(_factor(sheet.text(factor)) for factor in factors)} = "

    def _listed(self, symbol: Symbol, sheet: Sheet, backward: bool) -> str:
        captions = [sheet.caption(line) for line in symbol.lines if line.is_backward == backward]
        return f"{symbol.name}: {', '.join(captions)}" if captions else symbol.name


def _activated(symbol: Symbol) -> str:
    return "s" if symbol.formula == LINEAR else f"{symbol.formula or 'θ'}(s)"


def _term(link: Link, sheet: Sheet) -> str:
    """One term of a neuron's sum in numbers; empty if the diagram does not have them."""
    source = link.source.line("o") if link.source else None
    has_source = source is not None and isinstance(sheet.value(source.reading), float)
    if (link.source and not has_source) or (link.name and not link.weight):
        return ""
    factors = [sheet.text(reading) for reading in (link.weight, source and source.reading) if reading]
    if link.is_subtracted:
        return MINUS + _factor(factors[0])
    return "·".join([factors[0], *map(_factor, factors[1:])])


def _factor(written: str) -> str:
    return f"({written})" if written.startswith(MINUS) else written


def _sum(terms: Iterable[str]) -> str:
    listed = list(terms)
    if len(listed) > _MOST_TERMS:
        listed[_MOST_TERMS - 2 : -1] = ["…"]
    later = [f" {MINUS} {term[1:]}" if term.startswith(MINUS) else f" + {term}" for term in listed[1:]]
    return "".join(listed[:1] + later)
