"""The order of backpropagation: the step at which each number of a scene becomes known."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count

from graphnn.show.drawing.marks import Point
from graphnn.show.drawing.readings import Line, Reading, summed
from graphnn.show.drawing.scene import Link, Scene, Symbol


class Timeline:
    """Step 0 has the initial nodes. Each later step takes one symbol forward, and then one backward."""

    def __init__(self, scene: Scene, centres: Mapping[Symbol, Point]) -> None:
        computed = [symbol for symbol in scene.symbols if symbol.arriving or symbol.formula]
        steps = count(1)
        forward = sorted(computed, key=lambda symbol: (symbol.column, centres[symbol].imag))
        self.forward = dict(zip(forward, steps, strict=False))
        has_backward = any(line.is_backward for line in scene.lines())
        backward = sorted(forward if has_backward else [], key=lambda symbol: -symbol.column)
        self.backward = dict(zip(backward, steps, strict=False))
        self.last = len(forward) + len(backward)
        self.running_sums = {symbol: self._running_sums(symbol) for symbol in scene.symbols}
        """For a fan-out, each sum of contributions so far, with the steps in which it holds."""

    def of_line(self, symbol: Symbol, line: Line) -> int:
        if not line.is_backward:
            return self.forward.get(symbol, 0)
        # The derivative at an output is known once the last of its successors has passed something back.
        if symbol.leaving and (line.quantity in ("A", "A′") or symbol not in self.backward):
            return max(self.backward[link.target] for link in symbol.leaving)
        return self.backward.get(symbol, self.last)

    def of_tag(self, link: Link, line: Line) -> int:
        return self.backward[link.target] if line.is_backward else 0

    def contributions(self, symbol: Symbol) -> list[tuple[Link, Reading]]:
        """What comes back to a fan-out, in the order in which it arrives."""
        found = [(link, line.reading) for link, line in symbol.contributions]
        return sorted(found, key=lambda pair: self.backward[pair[0].target])

    def _running_sums(self, symbol: Symbol) -> list[tuple[Reading, int, int]]:
        arrivals = self.contributions(symbol)
        steps = [self.backward[link.target] for link, _ in arrivals]
        readings = [reading for _, reading in arrivals]
        return [(summed(readings[:n]), steps[n - 1], steps[n]) for n in range(1, len(arrivals))]
