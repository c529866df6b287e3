"""Drawing attention to one node: focus keeps only its neighbours, and highlight fades all but its paths."""

from __future__ import annotations

from collections.abc import Sequence

from graphnn.show.drawing.parts import Part, Parts, Plan
from graphnn.show.drawing.scene import Link, Scene, Symbol
from graphnn.show.spots import Spot

_MOST_NEIGHBOURS = 10


def _located(spot: Spot, parts: Parts) -> Spot:
    base, element = parts.locate(spot.node)
    return spot if element is None else Spot(base, frozenset([element]))


def plan_around(centre: Spot, parts: Parts, view: str) -> Plan:
    """The part in focus, and the first few of its predecessors and successors."""
    centre = _located(centre, parts)
    owner = next((part for part in parts.all if centre.node in set(part.members)), None)
    if owner is None:
        raise ValueError(
            f"{centre.node.label} is written on a link or in a formula, so it cannot be the focus. "
            "Focus on the neuron that uses it, or pass view='nodes'."
        )
    kept = [*parts.sources(owner)[:_MOST_NEIGHBOURS], owner, *parts.successors(owner)[:_MOST_NEIGHBOURS]]
    is_one_neuron = owner.node.size == 1 or len(centre.elements or ()) == 1
    if view == "layers" or not is_one_neuron:
        return Plan("layers" if parts.merged else "nodes", [[part] for part in kept], {})
    unrolled = set(parts.unrolled())
    units: dict[Part, Sequence[int]] = {
        part: range(min(part.node.size, _MOST_NEIGHBOURS)) for part in kept if part in unrolled
    }
    # Of a vector that it takes single elements from, those are the ones to show.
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


def keep_neighbours(scene: Scene, centre: Spot, parts: Parts) -> Symbol:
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

    _note_what_is_unseen(scene, focus, parts)
    return focus


def _note_what_is_unseen(scene: Scene, focus: Symbol, parts: Parts) -> None:
    owner = parts.by_node[focus.nodes[0]]
    unrolled = set(parts.unrolled()) if scene.view == "meters" else set()
    before, after = (
        [part.node.size if part in unrolled else 1 for part in side]
        for side in (parts.sources(owner), parts.successors(owner))
    )
    focus.has_unseen_successors = max([len(after), *after]) > _MOST_NEIGHBOURS
    has_unseen_sources = max([len(before), *before]) > _MOST_NEIGHBOURS
    focus.shows_all_terms &= not has_unseen_sources
    note = f"Only {focus.name} and its neighbours are shown"
    if focus.has_unseen_successors or has_unseen_sources:
        note += f": the first {_MOST_NEIGHBOURS} of a layer, from {sum(before):,} before it and {sum(after):,} after"
    scene.notes.append(note + ".")


def highlight_paths(scene: Scene, start: Spot, parts: Parts) -> None:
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
