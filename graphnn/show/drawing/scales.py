"""From numbers to lengths: the width of a link, and the reading of a dial."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graphnn.graph import Array
from graphnn.show.drawing.colours import LINK, NEGATIVE, POSITIVE
from graphnn.show.drawing.marks import Shape
from graphnn.show.drawing.readings import Reading, Sheet
from graphnn.show.drawing.scene import Link, Scene, Symbol

_THINNEST, _THICKEST = 0.5, 3.6


class Scales:
    """One scale serves all the sheets, so that on a page a weight is seen to grow."""

    def __init__(self, scene: Scene, sheets: Sequence[Sheet]) -> None:
        weights = _finite(sheets, [link.weight for link in scene.links if link.weight])
        self.weight = float(abs(weights).max()) or 1.0
        """The size of the weight that has the thickest link."""
        self.has_negative_weights = bool((weights < 0).any())
        unbounded = [s for s in scene.symbols if s.is_meter and not all(map(math.isfinite, s.span))]
        outputs = [line.reading for symbol in unbounded if (line := symbol.line("o"))]
        largest = float(abs(_finite(sheets, outputs)).max())
        self.output = largest or 1.0
        """Where the dial of an unbounded activation ends."""
        self.dials = {
            symbol.formula: (self.ends(symbol), symbol in unbounded and largest > 0)
            for symbol in scene.symbols
            if symbol.is_meter and symbol.line("o")
        }
        """For each activation, the ends of its dial, and whether they are scaled to the diagram."""
        self.all_finite = all(sheet.is_sound(scene.lines()) for sheet in sheets)

    def stroke(self, sheet: Sheet, link: Link) -> Shape:
        """How a link is drawn, without its path."""
        weight = sheet.value(link.weight) if link.weight else math.nan
        if math.isnan(weight):
            return Shape((), LINK, 1.1)
        width = _THINNEST + (_THICKEST - _THINNEST) * min(1, abs(weight) / self.weight)
        return Shape((), NEGATIVE if weight < 0 else POSITIVE, round(width, 2), dashed=weight < 0)

    def ends(self, symbol: Symbol) -> tuple[float, float]:
        low, high = symbol.span
        return low if math.isfinite(low) else -self.output, high if math.isfinite(high) else self.output

    def fraction(self, symbol: Symbol, output: Any) -> float:
        """How full a dial is. A layer's shows the mean."""
        low, high = self.ends(symbol)
        with np.errstate(all="ignore"):
            mean = np.sum(output) / np.size(output)  # np.mean warns of a layer with no neurons
            return round(float(np.clip((mean - low) / (high - low), 0, 1)), 4)


def _finite(sheets: Sequence[Sheet], readings: Iterable[Reading]) -> Array:
    """All their finite numbers, and a 0."""
    values = [sheet.value(reading) for reading in readings for sheet in sheets]
    numbers: Array = np.concatenate([0.0, *values], axis=None)
    return numbers[np.isfinite(numbers)]
