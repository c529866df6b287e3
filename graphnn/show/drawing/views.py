"""Choosing how much of a graph to show: the views and their limits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphnn.graph import Graph, Node
from graphnn.show.drawing.attention import highlight_paths, keep_neighbours, plan_around
from graphnn.show.drawing.builder import build_scene
from graphnn.show.drawing.labels import Labels
from graphnn.show.drawing.linking import show_contributions
from graphnn.show.drawing.parts import Part, Parts, Plan, is_derivative
from graphnn.show.drawing.scene import Scene
from graphnn.show.drawing.subject import Subject
from graphnn.show.spots import find_spot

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

# What the layers view draws whole, and what it keeps of anything larger.
_MOST_COLUMNS, _FIRST_COLUMNS, _LAST_COLUMNS = 9, 3, 3
_TALLEST_COLUMN, _FIRST_OF_COLUMN = 6, 4


def make_scene(
    subject: Subject,
    view: str,
    quantities: set[str],
    focus: Node | str | None,
    highlight: Node | str | None,
) -> Scene:
    """The scene for `draw`, whose arguments these are."""
    if view not in VIEWS:
        raise ValueError(f"view is one of {', '.join(map(repr, VIEWS))}, but got {view!r:.60}.")
    graph = subject.graph
    centre = None if focus is None else find_spot(graph, focus)
    if centre is None:
        parts, plan = _choose(graph, view)
    else:
        parts = Parts(graph, merged=view != "nodes")
        plan = plan_around(centre, parts, view)
    labels = Labels(graph, parts, quantities, subject.is_fed)
    scene = build_scene(parts, labels, plan)
    forks = scene.symbols if centre is None else [keep_neighbours(scene, centre, parts)]
    on_links = {link.leaf for link in scene.links}
    for symbol in forks:
        symbol.has_unseen_successors |= symbol.nodes[0] in on_links
        show_contributions(symbol, labels)
    scene.notes += _notes(scene, graph)
    if highlight is not None:
        highlight_paths(scene, find_spot(graph, highlight), parts)
    return scene


def _notes(scene: Scene, graph: Graph) -> Iterator[str]:
    if any(symbol.kind == "fold" for symbol in scene.symbols):
        yield f"The graph has {len(graph):,} nodes. To see a hidden one, draw with focus=."
    weights = [
        (id(link.leaf), link.element) for link in scene.links if link.line("e′") and link.leaf is not None
    ]
    if len(set(weights)) < len(weights):
        yield "A weight that serves several links shows its whole derivative on each."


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
        choices = [merged]
        if not shows_neurons and len(merged.all) <= LEGIBLE.symbols:
            choices.insert(0, Parts(graph, merged=False))
        for parts in choices:
            if _size(parts, plan := _in_full(parts)).fits(LEGIBLE):
                return parts, plan
    return merged, _collapsed(merged)


def _in_full(parts: Parts) -> Plan:
    units = {part: range(part.node.size) for part in parts.unrolled()}
    return Plan("meters" if parts.merged else "nodes", [[part] for part in parts.all], units)


def _size(parts: Parts, plan: Plan) -> Size:
    """Counted from shapes, so that a view is refused before any of it is built."""
    width = {part: len(plan.units.get(part, [0])) for part in parts.all}
    links = crossings = 0
    reach: dict[Part, int] = {}  # plain links from one source share their way, so only the longest counts
    for part in parts.all:
        terms = part.neuron.terms if part.neuron else ()
        dense = {term.source for term in terms if term.source_axis is not None}
        for used, _ in part.uses:
            base, element = parts.locate(used)
            source = parts.by_node[base]
            if part.can_unroll:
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
    if len(columns) > _MOST_COLUMNS:
        groups.append([part for column in columns[_FIRST_COLUMNS:-_LAST_COLUMNS] for part in column])
        del columns[_FIRST_COLUMNS:-_LAST_COLUMNS]
    for column in columns:
        if single := [part for part in column if part.neuron and part.node.size == 1]:
            groups.append(single)
        others = [part for part in column if not (part.neuron and part.node.size == 1)]
        if len(others) > _TALLEST_COLUMN:
            groups += [[part] for part in others[:_FIRST_OF_COLUMN]] + [others[_FIRST_OF_COLUMN:]]
        else:
            groups += [[part] for part in others]
    return Plan("layers", groups, {})
