"""Choosing how much of a graph to show: the views, their limits, focus and highlight."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphnn.calculus.targets import find_targets
from graphnn.graph import Constant, Graph, Input, Node
from graphnn.show.drawing.builder import Plan, build_scene, can_unroll, show_contributions
from graphnn.show.drawing.labels import Labels
from graphnn.show.drawing.parts import Part, Parts, is_derivative
from graphnn.show.drawing.scene import Link, Scene, Symbol

VIEWS = ("auto", "meters", "nodes", "layers")


class Size(NamedTuple):
    symbols: int
    links: int
    columns: int
    crossings: int
    """How many columns are passed by links on their way to a later one."""

    def fits(self, limit: Size) -> bool:
        return all(count <= most for count, most in zip(self, limit, strict=True))


LEGIBLE = Size(symbols=40, links=130, columns=13, crossings=80)
LARGEST = Size(symbols=500, links=3000, columns=500, crossings=3000)
_COUNTED = ("symbols", "links", "columns", "passes of a link through a column")

_FIRST_COLUMNS, _LAST_COLUMNS = 3, 3
_TALLEST_COLUMN = 6
_MOST_NEIGHBOURS = 10


class Spot(NamedTuple):
    """A node of the graph, or some of its elements."""

    node: Node
    elements: frozenset[int] | None

    def covers(self, element: int | None) -> bool:
        return self.elements is None or element is None or element in self.elements


def make_scene(
    graph: Graph,
    view: str,
    quantities: set[str],
    fed: bool,
    focus: Node | str | None,
    highlight: Node | str | None,
) -> Scene:
    """The scene for `draw`, whose arguments these are."""
    if view not in VIEWS:
        raise ValueError(f"view is one of {', '.join(map(repr, VIEWS))}, but got {view!r:.60}.")
    centre = None if focus is None else _spot(graph, focus)
    if centre is None:
        parts, plan = _choose(graph, view)
    else:
        parts = Parts(graph, merged=view != "nodes")
        plan = _around(centre, parts, view)
    labels = Labels(graph, parts, quantities, fed)
    scene = build_scene(parts, labels, plan)
    forks = scene.symbols if centre is None else [_keep_neighbours(scene, centre, parts)]
    inline = {link.leaf for link in scene.links}
    for symbol in forks:
        symbol.has_unseen_successors |= symbol.nodes[0] in inline
        show_contributions(symbol, labels)
    if any(symbol.kind == "fold" for symbol in scene.symbols):
        scene.notes.append(f"The graph has {len(graph):,} nodes. To see a hidden one, draw with focus=.")
    weights = [
        (id(link.leaf), link.element) for link in scene.links if link.line("e′") and link.leaf is not None
    ]
    if len(set(weights)) < len(weights):
        scene.notes.append("A weight that serves several links shows its whole derivative on each.")
    if highlight is not None:
        _highlight(scene, _spot(graph, highlight), parts)
    return scene


def _choose(graph: Graph, view: str) -> tuple[Parts, Plan]:
    if view in ("meters", "nodes"):
        parts = Parts(graph, merged=view == "meters")
        plan = _in_full(parts)
        for count, most, what in zip(_size(parts, plan), LARGEST, _COUNTED, strict=True):
            if count > most:
                raise ValueError(
                    f"view={view!r} draws at most {most:,} {what}, but this graph needs {count:,}. "
                    "Use view='layers', or focus= on one node."
                )
        return parts, plan
    merged = Parts(graph, merged=True)
    if view == "auto":
        shows_neurons = merged.has_neurons and not any(map(is_derivative, graph.outputs))
        may_be_legible = len(merged.all) <= LEGIBLE.symbols
        for parts in (
            [Parts(graph, merged=False), merged] if may_be_legible and not shows_neurons else [merged]
        ):
            if _size(parts, plan := _in_full(parts)).fits(LEGIBLE):
                return parts, plan
    return merged, _collapsed(merged)


def _unrolled(parts: Parts) -> list[Part]:
    """The layers, and the vector inputs that are used element by element."""
    layers = [part for part in parts.all if part.neuron and can_unroll(part.neuron)]
    used = {source for part in layers for source in parts.sources(part)}
    for part in parts.all:
        located = (parts.locate(node) for node, _ in part.uses)
        used.update(parts.by_node[base] for base, element in located if element is not None)
    inputs = [part for part in parts.all if part in used and isinstance(part.node, Input)]
    return [part for part in inputs + layers if part.node.ndim == 1 and part.node.size]


def _in_full(parts: Parts) -> Plan:
    units = {part: range(part.node.size) for part in _unrolled(parts)}
    return Plan("meters" if parts.merged else "nodes", [[part] for part in parts.all], units)


def _size(parts: Parts, plan: Plan) -> Size:
    """Counted from shapes, so that a view is refused before any of it is built."""
    width = {part: len(plan.units.get(part, [0])) for part in parts.all}
    links = crossings = 0
    reach: dict[Part, int] = {}
    for part in parts.all:
        terms = part.neuron.terms if part.neuron else ()
        dense = {term.source for term in terms if term.source_axis is not None}
        for used, _ in part.uses:
            base, element = parts.locate(used)
            source = parts.by_node[base]
            if part.neuron and can_unroll(part.neuron):
                count = width[part] * (used.size if used in dense else 1)
                crossings += count * (part.column - source.column - 1)
            else:
                count = width[source] if element is None else 1
                reach[source] = max(reach.get(source, 0), part.column - source.column - 1)
            links += count
    crossings += sum(width[source] * passed for source, passed in reach.items())
    return Size(sum(width.values()), links, len({part.column for part in parts.all}), crossings)


def _collapsed(parts: Parts) -> Plan:
    """One symbol for each layer. A long graph loses its middle, and a tall column its foot."""
    by_column: dict[int, list[Part]] = {}
    for part in parts.all:
        by_column.setdefault(part.column, []).append(part)
    columns = [by_column[column] for column in sorted(by_column)]
    groups: list[Sequence[Part]] = []
    if len(columns) > _FIRST_COLUMNS + _LAST_COLUMNS + 3:
        groups.append([part for column in columns[_FIRST_COLUMNS:-_LAST_COLUMNS] for part in column])
        del columns[_FIRST_COLUMNS:-_LAST_COLUMNS]
    for column in columns:
        if single := [part for part in column if part.neuron and part.node.size == 1]:
            groups.append(single)
        others = [part for part in column if not (part.neuron and part.node.size == 1)]
        shown = len(others) if len(others) <= _TALLEST_COLUMN else _TALLEST_COLUMN - 2
        groups += [[part] for part in others[:shown]] + ([others[shown:]] if others[shown:] else [])
    return Plan("layers", groups, {})


def _spot(graph: Graph, key: Node | str) -> Spot:
    """`key` is a node of the graph, its name, or an index of it such as W[0, 1]."""
    if not isinstance(key, Node) or key in graph:
        return Spot(graph[key], None)
    for output in graph.outputs:
        [target] = find_targets(output, [key], "zero" if output is not graph.outputs[-1] else "refuse")
        if target.base is not None:
            places = target.pick(Constant(np.arange(target.base.size).reshape(target.base.shape)))()
            return Spot(target.base, frozenset(map(int, np.ravel(places))))
    raise AssertionError("find_targets refuses a node that is not upstream")


def _located(spot: Spot, parts: Parts) -> Spot:
    base, element = parts.locate(spot.node)
    return spot if element is None else Spot(base, frozenset([element]))


def _around(centre: Spot, parts: Parts, view: str) -> Plan:
    """The part in focus, and the first few of its predecessors and successors."""
    centre = _located(centre, parts)
    owner = next((part for part in parts.all if centre.node in set(part.members)), None)
    if owner is None:
        raise ValueError(
            f"{centre.node.label} is written on a link or in a formula, so it cannot be the focus. "
            "Focus on the neuron that uses it, or pass view='nodes'."
        )
    successors = [part for part in parts.all if owner in parts.sources(part)]
    kept = [*parts.sources(owner)[:_MOST_NEIGHBOURS], owner, *successors[:_MOST_NEIGHBOURS]]
    is_one_neuron = owner.node.size == 1 or len(centre.elements or ()) == 1
    if view == "layers" or not is_one_neuron:
        return Plan("layers" if parts.merged else "nodes", [[part] for part in kept], {})
    unrolled = set(_unrolled(parts))
    units: dict[Part, Sequence[int]] = {
        part: range(min(part.node.size, _MOST_NEIGHBOURS)) for part in kept if part in unrolled
    }
    picked: dict[Part, list[int]] = {}
    for base, element in (parts.locate(used) for used, _ in owner.uses):
        if element is not None and parts.by_node[base] in units:
            picked.setdefault(parts.by_node[base], []).append(element)
    units |= {part: sorted(set(elements))[:_MOST_NEIGHBOURS] for part, elements in picked.items()}
    if owner in units:
        units[owner] = sorted(centre.elements or [0])
    return Plan("meters" if parts.merged else "nodes", [[part] for part in kept], units)


def _symbols_at(scene: Scene, spot: Spot, parts: Parts) -> list[Symbol]:
    spot = _located(spot, parts)
    return [
        symbol for symbol in scene.symbols if spot.node in set(symbol.nodes) and spot.covers(symbol.element)
    ]


def _keep_neighbours(scene: Scene, centre: Spot, parts: Parts) -> Symbol:
    """Drop every link that does not touch the symbol in focus, and return that symbol."""
    focus = _symbols_at(scene, centre, parts)[0]
    for symbol in scene.symbols:
        if symbol is not focus:
            symbol.shows_all_terms = False
            symbol.arriving = [link for link in symbol.arriving if link.source is focus]
            symbol.leaving = [link for link in symbol.leaving if link.target is focus]
    scene.symbols = [
        symbol for symbol in scene.symbols if symbol is focus or symbol.arriving or symbol.leaving
    ]

    owner = parts.by_node[focus.nodes[0]]
    successors = [part for part in parts.all if owner in parts.sources(part)]
    unrolled = set(_unrolled(parts)) if scene.view == "meters" else set()
    before, after = (
        [part.node.size if part in unrolled else 1 for part in side]
        for side in (parts.sources(owner), successors)
    )
    focus.has_unseen_successors = max([len(after), *after]) > _MOST_NEIGHBOURS
    note = f"Only {focus.name} and its neighbours are shown"
    focus.shows_all_terms = max([len(before), *before]) <= _MOST_NEIGHBOURS
    if focus.has_unseen_successors or not focus.shows_all_terms:
        note += f": the first {_MOST_NEIGHBOURS} of a layer, from {sum(before):,} before it and {sum(after):,} after"
    scene.notes.append(note + ".")
    return focus


def _highlight(scene: Scene, start: Spot, parts: Parts) -> None:
    """Fade all that is not on a path from `start` to an output."""

    def holds(link: Link) -> bool:
        return link.leaf is start.node and start.covers(link.element)

    lit = set(_symbols_at(scene, start, parts))
    # A weight that is not on a link of its own is still used by the symbols that stand for its successors.
    owners = {link.leaf for link in scene.links}
    if not lit and start.node not in owners:
        lit = {s for s in scene.symbols if any(start.node in node.predecessors for node in s.nodes)}
    for symbol in scene.symbols:
        for link in symbol.arriving:
            link.faded = not (link.source in lit or holds(link))
        if not all(link.faded for link in symbol.arriving):
            lit.add(symbol)
        symbol.faded = symbol not in lit
    for link in scene.links:
        if holds(link) and link.source:
            link.source.faded = False
