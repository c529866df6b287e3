"""Turning parts into a scene: layers unroll into neurons, or parts fold into one symbol."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from graphnn.graph import Constant, Input, Node, Parameter, substitute
from graphnn.show.drawing.labels import Labels, element_name, shape_of, shortened
from graphnn.show.drawing.parts import Part, Parts
from graphnn.show.drawing.readings import Derived, Direct, Reading, passed_back, summed
from graphnn.show.drawing.scene import Link, Scene, Symbol, SymbolKind
from graphnn.show.neurons import Neuron, Term, leaf_of
from graphnn.show.text import printable

_ONE = Derived(lambda: 1.0, ())


class Plan(NamedTuple):
    """Which parts a scene shows, and how."""

    view: str
    groups: Sequence[Sequence[Part]]
    """Each becomes one symbol, unless it is a single part with `units`."""
    units: Mapping[Part, Sequence[int]]
    """The elements that get a symbol each."""


def build_scene(parts: Parts, labels: Labels, plan: Plan) -> Scene:
    return _Builder(parts, labels, plan).scene


def can_unroll(neuron: Neuron) -> bool:
    """Whether a layer is a plain row of neurons, with one weight on each link."""
    return neuron.sum.ndim <= 1 and all(
        term.source_axis is None or (term.source.ndim == 1 and term.weight is not None)
        for term in neuron.terms
    )


def unrolled_parts(parts: Parts) -> list[Part]:
    """The layers, and the vector inputs that are used element by element."""
    layers = [part for part in parts.all if part.neuron and can_unroll(part.neuron)]
    used = {source for part in layers for source in parts.sources(part)}
    for part in parts.all:
        located = (parts.locate(node) for node, _ in part.uses)
        used.update(parts.by_node[base] for base, element in located if element is not None)
    inputs = [part for part in parts.all if part in used and isinstance(part.node, Input)]
    return [part for part in inputs + layers if part.node.ndim == 1 and part.node.size]


def places_in_leaf(weight: Node) -> Any:
    """For each element of a weight, its flat place in the leaf that holds it; −1 for an absent link."""
    leaf = leaf_of(weight)
    places = np.arange(leaf.size).reshape(leaf.shape)
    if weight is not leaf:
        places = substitute([weight], {leaf: Constant(places + 1)})[0]() - 1
    return np.asarray(places, np.intp)


class _Builder:
    def __init__(self, parts: Parts, labels: Labels, plan: Plan) -> None:
        self._parts, self._labels, self._plan = parts, labels, plan
        self._places = cache(places_in_leaf)
        self._symbols: dict[Part, dict[int | None, Symbol]] = {}
        self._links: dict[tuple[Symbol | None, Symbol], list[Link]] = {}
        self._element_names: dict[tuple[int, int | None], str] = {
            (id(base), element): labels.written(used.name)
            for part in parts.all
            for used, _ in part.uses
            for base, element in [parts.locate(used)]
            if used.name and element is not None
        }
        self.scene = Scene(plan.view, labels.error_name, [])
        self._folded: set[Symbol] = set()
        for group in sorted(plan.groups, key=lambda group: group[0].column):
            self._add_symbols(group)
        for part, symbols in self._symbols.items():
            for symbol in symbols.values():
                if part.neuron:
                    self._add_weighted_links(part.neuron, symbol)
                else:
                    self._add_plain_links(part, symbol)
        self._join_links()

    def _add_symbols(self, group: Sequence[Part]) -> None:
        made: dict[int | None, Symbol]
        if len(group) > 1:
            made = {None: self._fold(group)}
            self._folded.add(made[None])
        else:
            elements: Sequence[int | None] = self._plan.units.get(group[0], [None])
            made = {element: self._symbol(group[0], element) for element in elements}
        self.scene.symbols += made.values()
        self._symbols |= dict.fromkeys(group, made)

    def _symbol(self, part: Part, element: int | None) -> Symbol:
        node, neuron, labels = part.node, part.neuron, self._labels
        name = self._element_names.get((id(node), element)) or element_name(labels.name(node), node, element)
        is_array = element is None and node.size != 1
        symbol = Symbol(
            name, kind=_kind(part, is_array), column=part.column, nodes=part.members, element=element
        )
        symbol.typed_name = node.name if element is None else None
        if neuron:
            symbol.lines, symbol.span = labels.of_meter([neuron], element), neuron.span
            symbol.formula = _activation(neuron)
            symbol.detail = f"{shape_of(node)} neurons" if is_array else ""
        else:
            symbol.lines, symbol.formula = labels.of_box(node, element, name), labels.formula(part)
            is_written_out = node.size <= 4 and symbol.lines
            symbol.detail = f"{shape_of(node)} values" if is_array and not is_written_out else ""
        return symbol

    def _fold(self, group: Sequence[Part]) -> Symbol:
        nodes = [member for part in group for member in part.members]
        neurons = [part.neuron for part in group if part.neuron]
        count = sum(neuron.sum.size for neuron in neurons)
        first, last = group[0], group[-1]
        if len(neurons) == len(group) and first.column == last.column:
            name = " … ".join(self._labels.name(part.node) for part in (first, last))
            symbol = Symbol(name, kind="layer", column=first.column, nodes=nodes, detail=f"{count:,} neurons")
            symbol.lines = self._labels.of_meter(neurons, None)
            if len(activations := set(map(_activation, neurons))) == 1:
                symbol.formula, symbol.span = activations.pop(), neurons[0].span
            return symbol
        detail = f"with {count:,} neuron{'s' * (count > 1)}" if count else ""
        return Symbol(
            f"{len(nodes):,} nodes hidden", kind="fold", column=first.column, nodes=nodes, detail=detail
        )

    def _sources(self, node: Node, element: int | None) -> list[Symbol]:
        """The symbols that show a node, or one element of it."""
        base, picked = self._parts.locate(node)
        symbols = self._symbols.get(self._parts.by_node[base], {})
        element = element if picked is None else picked
        if None in symbols or element is None:
            return list(symbols.values())
        return [symbols[element]] if element in symbols else []

    def _add_plain_links(self, part: Part, target: Symbol) -> None:
        for used, member in part.uses:
            for source in self._sources(used, None):
                back = Direct("contribution", used, source.element if used.shape else None, member)
                self._add(Link("", source=source, target=target, carries_back=back))

    def _add_weighted_links(self, neuron: Neuron, target: Symbol) -> None:
        delta = Direct("grad", neuron.sum, target.element)
        is_unit = self._plan.view == "meters" and target.kind == "neuron" and can_unroll(neuron)
        unit = (target.element or 0) if is_unit else None
        for term in neuron.terms:
            for element, place in self._pairs(term, unit):
                for source in self._sources(term.source, element):
                    link = self._weighted(source, target, term.weight, place)
                    # A source that all rows share may collect from all of them, and δ is that of one.
                    if term.source.per_row == neuron.sum.per_row and (link.leaf is None or place is not None):
                        weight = _ONE if link.leaf is None else Direct("value", link.leaf, place)
                        link.carries_back = passed_back(weight, delta)
                    self._add(link)
        if neuron.bias is not None:
            for _, place in self._pairs(Term(neuron.bias, neuron.bias), unit):
                bias = self._weighted(None, target, neuron.bias, place)
                bias.detail = "subtracted" if neuron.bias_sign < 0 else bias.detail
                self._add(bias)

    def _pairs(self, term: Term, unit: int | None) -> Iterator[tuple[int | None, int | None]]:
        """For each link of a term into one neuron, the source's element and the weight's place in its leaf."""
        if unit is None:
            is_scalar = term.weight is not None and term.weight.size == 1
            yield None, max(0, int(self._places(term.weight).flat[0])) if is_scalar else None
            return
        places = np.array(0) if term.weight is None else self._places(term.weight)
        if term.source_axis is None:
            pairs = [(unit % term.source.size, places.flat[unit % places.size])]
        else:
            by_source = np.moveaxis(places, term.source_axis, 0).reshape(term.source.size, -1)
            pairs = list(enumerate(by_source[:, unit % by_source.shape[1]]))
        yield from ((element, int(place)) for element, place in pairs if place >= 0)

    def _weighted(
        self, source: Symbol | None, target: Symbol, weight: Node | None, place: int | None
    ) -> Link:
        link = Link("", source=source, target=target)
        if weight is not None:
            leaf = link.leaf = leaf_of(weight)
            typed = weight.name if weight.name and weight.size == 1 else None
            stem = self._labels.written(leaf.name) if leaf.name else "w" if source else "b"
            link.name = (
                self._labels.written(typed)
                if typed
                else element_name(stem, leaf, place)
                if leaf.name
                else stem
            )
            link.element = place
            link.detail = shape_of(leaf) if place is None and leaf.ndim > 1 else ""
            if not self._folded.intersection((source, target)):
                places = self._places(weight) if place is None and weight is not leaf else None
                present = None if places is None else places[places >= 0]
                link.lines = self._labels.of_weights(
                    [leaf], place, "w" if link.detail else link.name, present
                )
        return link

    def _add(self, link: Link) -> None:
        if link.source is not link.target:
            self._links.setdefault((link.source, link.target), []).append(link)

    def _join_links(self) -> None:
        for (source, target), links in self._links.items():
            if source is None and target.kind == "fold":
                continue
            if self._folded.intersection((source, target)) or (
                self._plan.view == "layers" and len(links) > 3
            ):
                links, target.shows_all_terms = [self._bundle(links)], False
            elif not any(link.name for link in links):
                links[0].carries_back = summed(link.carries_back for link in links if link.carries_back)
                del links[1:]
            target.arriving += links
            if source:
                source.leaving += links

    def _bundle(self, links: list[Link]) -> Link:
        """One link for all those between two symbols."""
        first = links[0]
        bundle = Link("", source=first.source, target=first.target)
        leaves = list(dict.fromkeys(link.leaf for link in links if link.leaf is not None))
        if leaves and first.target.is_meter:
            bundle.name = "w" if first.source else "b"
            if len(leaves) == 1 and leaves[0].name:
                bundle.name, bundle.leaf = self._labels.written(leaves[0].name), leaves[0]
            count = sum(leaf.size for leaf in leaves)
            bundle.detail = f"{count:,} {'weights' if first.source else 'biases'}" if count > 1 else ""
            bundle.lines = self._labels.of_weights(leaves, None, bundle.name)
        return bundle


def show_contributions(symbol: Symbol, labels: Labels) -> None:
    """Where one number fans out, write on each link what it carries back."""
    is_scalar = symbol.element is not None or (
        symbol.nodes[0].size == 1 and symbol.kind not in ("fold", "layer")
    )
    carried: list[Reading] = [link.carries_back for link in symbol.leaving if link.carries_back]
    if is_scalar and symbol.line("A") and len(carried) == len(symbol.leaving) > 1:
        for link, reading in zip(symbol.leaving, carried, strict=True):
            link.lines += labels.of_contribution(reading)


def _kind(part: Part, is_array: bool) -> SymbolKind:
    if part.neuron:
        return "layer" if is_array else "neuron"
    kinds: dict[type, SymbolKind] = {Input: "input", Parameter: "parameter", Constant: "constant"}
    return kinds.get(type(part.node), "operation")


def _activation(neuron: Neuron) -> str:
    return "linear" if neuron.is_linear else shortened(printable(neuron.output.op.symbol))
