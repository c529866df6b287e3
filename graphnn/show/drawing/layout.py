"""Placing symbols in columns, and routing links through the empty gutters between them.

A link that passes a column has a waypoint there, with room of its own, so no link can cross a symbol.
Graphviz orders each column to avoid crossings. Heights come from least squares, which keeps a symmetric
network symmetric.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from graphnn.show.drawing.glyphs import Sizes
from graphnn.show.drawing.marks import Path, Point, joined, polyline, swerve
from graphnn.show.drawing.scene import Link, Scene, Symbol

MARGIN = 16.0
_SWEEPS = 60
_LEVEL_RUN = 7
"""What an arrowhead needs to sit on."""
# How strongly a stretch of a link wants to be level: between waypoints, from a box beside meters, and otherwise.
_STRONG, _WEAK, _USUAL = 12.0, 0.01, 1.0


@dataclass(eq=False)
class _Place:
    """A symbol or a waypoint."""

    column: int
    symbol: Symbol | None = None
    above: float = 3
    below: float = 3
    y: float = 0
    pulls: list[_Pull] = field(default_factory=list)


class _Pull(NamedTuple):
    """A place would like to be `drop` below its `neighbour`."""

    neighbour: _Place
    drop: float
    strength: float

    @property
    def y(self) -> float:
        return self.neighbour.y + self.drop


class Layout:
    """`centres` of symbols, `ends` of links at their tags, and `routes` from their sources to those ends."""

    def __init__(self, scene: Scene, sizes: Sizes) -> None:
        self._glyphs = glyphs = sizes.glyphs
        self._dense = sizes.dense
        satellites = sizes.satellites
        in_columns = ([symbol for symbol in column if symbol not in satellites] for column in scene.columns)
        self._symbols = list(filter(None, in_columns))
        links = [link for link in scene.links if link.source not in satellites]
        self._places = {
            symbol: _Place(column, symbol, glyphs[symbol].above, glyphs[symbol].below)
            for column, symbols in enumerate(self._symbols)
            for symbol in symbols
        }
        self._chains = self._with_waypoints([link for link in links if link.source])
        self._columns = _ordered(list(self._places.values()), list(self._chains.values()))
        self._slots: dict[Link, float] = {}
        rank = {place: rank for column in self._columns for rank, place in enumerate(column)}
        for symbol in scene.symbols:
            arriving = [link for link in symbol.arriving if link.source not in satellites]
            arriving.sort(key=lambda link: rank[self._chains[link][-2]] if link.source else len(rank))
            self._slots |= zip(arriving, sizes.slots(symbol, arriving), strict=True)
        self._add_pulls()
        self._settle()
        self._spread_inputs()
        self._straighten()
        top = min(column[0].y - column[0].above for column in self._columns)
        for column in self._columns:
            for place in column:
                place.y = round(place.y - top + MARGIN, 1)

        self.centres: dict[Symbol, Point] = {}
        self._edges = self._place_columns()
        for symbol, drop in satellites.items():
            self.centres[symbol] = self.centres[symbol.leaving[0].target] + 1j * drop
        self.ends = {link: self._end(link) for link in links}
        self.routes = {link: self._route(link) for link in self._chains}
        self.width = self._edges[-1][1] + MARGIN
        self.height = max(column[-1].y + column[-1].below for column in self._columns) + MARGIN

    def _with_waypoints(self, links: Sequence[Link]) -> dict[Link, list[_Place]]:
        """Links without weights from one source share their way for as long as they can."""
        waypoints: dict[Hashable, _Place] = {}
        chains = {}
        for link in links:
            assert link.source
            start, end = self._places[link.source], self._places[link.target]
            owner = link if link.name else (link.source, link.faded)
            passed = [
                waypoints.setdefault((owner, c), _Place(c)) for c in range(start.column + 1, end.column)
            ]
            chains[link] = [start, *passed, end]
        return chains

    def _add_pulls(self) -> None:
        has_meters = [any(symbol.is_meter for symbol in column) for column in self._symbols]
        pulls = {}
        for link, chain in self._chains.items():
            for start, end in pairwise(chain):
                drop = self._slots[link] if end.symbol and not (link.name and start.symbol) else 0.0
                if start.symbol is None:
                    strength = _USUAL if end.symbol else _STRONG
                else:
                    # What is fed in beside a column of meters should not push them off their axis.
                    is_aside = has_meters[start.column] and not (start.symbol.is_meter or link.name)
                    strength = _WEAK if is_aside else _USUAL
                pulls[start, end] = drop, strength
        for (start, end), (drop, strength) in pulls.items():
            start.pulls.append(_Pull(end, drop, strength))
            end.pulls.append(_Pull(start, -drop, strength))

    def _settle(self) -> None:
        """Move each column in turn to where its links are most nearly level, keeping its order and gaps."""
        from scipy.optimize import isotonic_regression

        offsets = []
        for column in self._columns:
            steps = [self._pitch(upper, lower) for upper, lower in pairwise(column)]
            offsets.append(np.cumsum([0.0, *steps]))
            for place, offset in zip(column, offsets[-1], strict=True):
                place.y = offset - offsets[-1][-1] / 2
        order = list(zip(self._columns, offsets, strict=True))
        for sweep in range(_SWEEPS):
            for column, offset in order[:: -1 if sweep % 2 else 1]:
                weights = np.array([1e-6 + sum(pull.strength for pull in place.pulls) for place in column])
                wanted = np.array([sum(pull.y * pull.strength for pull in place.pulls) for place in column])
                # Less their least offsets, heights that keep their gaps are simply in rising order.
                fitted = isotonic_regression(wanted / weights - offset, weights=weights).x + offset
                for place, y in zip(column, fitted.tolist(), strict=True):
                    place.y = y

    def _straighten(self) -> None:
        """Level each long link exactly, where its neighbours leave room."""
        pairs = [pair for column in self._columns for pair in pairwise(column)]
        over, under = {lower: upper for upper, lower in pairs}, dict(pairs)
        for chain in sorted(self._chains.values(), key=len):
            if len(way := chain[1:-1]) > 1:
                top = max((over[p].y + self._pitch(over[p], p) for p in way if p in over), default=-np.inf)
                foot = min((under[p].y - self._pitch(p, under[p]) for p in way if p in under), default=np.inf)
                if top <= foot:
                    level = min(max(sum(place.y for place in way) / len(way), top), foot)
                    for place in way:
                        place.y = level

    def _spread_inputs(self) -> None:
        """Inputs that feed the same neurons would huddle at their middle. Give them the neurons' own room."""
        first, second = [*self._columns, []][:2]
        meters = [place.y for place in second if place.symbol and place.symbol.is_meter]
        if len(first) > 1 and meters:
            pitch = min((meters[-1] - meters[0]) / (len(first) - 1), 170)
            if all(lower.y - upper.y < pitch for upper, lower in pairwise(first)):
                for rank, place in enumerate(first):
                    place.y = (meters[0] + meters[-1]) / 2 + pitch * (rank - (len(first) - 1) / 2)

    def _pitch(self, upper: _Place, lower: _Place) -> float:
        """The least distance between neighbours in a column."""
        if upper.symbol and lower.symbol:
            gap = 12 if self._dense else 22
        elif upper.symbol or lower.symbol:
            gap = 9
        else:
            gap = 4
        return upper.below + gap + lower.above

    def _place_columns(self) -> list[tuple[float, float]]:
        """Give each symbol its centre, and return the left and right edge of each column."""
        climbs = [0.0] * len(self._columns)
        for link, chain in self._chains.items():
            for start, end in pairwise(chain):
                climb = abs(end.y + (self._slots[link] if end.symbol else 0) - start.y)
                climbs[end.column] = max(climbs[end.column], climb)
        edges: list[tuple[float, float]] = []
        for symbols, climb in zip(self._symbols, climbs, strict=True):
            left = edges[-1][1] + min(32 + 0.28 * climb, 190) if edges else MARGIN
            axis = left + max(self._glyphs[symbol].left for symbol in symbols)
            self.centres |= {symbol: complex(axis, self._places[symbol].y) for symbol in symbols}
            edges.append((left, axis + max(self._glyphs[symbol].right for symbol in symbols)))
        return edges

    def _end(self, link: Link) -> Point:
        glyph = self._glyphs[link.target]
        inset = glyph.width / 2 + glyph.tag_gap + glyph.tag_width
        return self.centres[link.target] + complex(-inset, self._slots[link])

    def stem(self, symbol: Symbol) -> Path:
        """From a symbol to the edge of its column, where its links part."""
        centre = self.centres[symbol]
        return polyline([centre, complex(self._edges[self._places[symbol].column][1], centre.imag)])

    def _route(self, link: Link) -> Path:
        chain, end = self._chains[link], self.ends[link]
        heights = [*(place.y for place in chain[:-1]), end.imag]
        pieces: list[Path] = []
        for (before, after), (y, following) in zip(pairwise(chain), pairwise(heights), strict=True):
            left, right = self._edges[before.column][1], self._edges[after.column][0]
            if after.symbol and not link.name and end.real - right < _LEVEL_RUN:
                right -= _LEVEL_RUN
            pieces.append(swerve(complex(left, y), complex(right, following), 0.3 if link.name else 0.5))
        return joined(*pieces, (end,))


def _ordered(symbols: Sequence[_Place], chains: Sequence[Sequence[_Place]]) -> list[list[_Place]]:
    """Each column from top to bottom. Meters and inputs keep the order in which they were made."""
    from pygraphviz import AGraph

    places = list(dict.fromkeys([*symbols, *(place for chain in chains for place in chain)]))
    names = {place: f"n{number}" for number, place in enumerate(places)}
    columns: list[list[_Place]] = [[] for _ in range(1 + max(place.column for place in places))]
    for place in places:
        columns[place.column].append(place)

    graph = AGraph(directed=True, strict=True, splines="none", nslimit=1)
    graph.node_attr.update(shape="point", label="")
    graph.add_nodes_from(names.values())
    graph.add_edges_from([(names[a], names[b]) for chain in chains for a, b in pairwise(chain)])
    for column in columns:
        graph.add_subgraph([names[place] for place in column], rank="same")
        graph.add_edges_from([(names[a], names[b]) for a, b in pairwise(_in_fixed_order(column))])
    graph.layout("dot")
    across = {place: float(graph.get_node(name).attr["pos"].split(",")[0]) for place, name in names.items()}
    return [sorted(column, key=across.__getitem__) for column in columns]


def _in_fixed_order(column: Sequence[_Place]) -> list[_Place]:
    meters = [place for place in column if place.symbol and place.symbol.is_meter]
    return meters + [place for place in column if place.symbol and place.symbol.kind == "input"]
