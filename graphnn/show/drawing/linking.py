"""The links of a scene: one for each weight where neurons are drawn singly, and bundles elsewhere."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from graphnn.graph import Constant, Node, substitute
from graphnn.show.drawing.labels import Labels, shape_of
from graphnn.show.drawing.parts import Part, Parts
from graphnn.show.drawing.readings import Direct, passed_back, summed
from graphnn.show.drawing.scene import Link, Symbol
from graphnn.show.neurons import Neuron, Term, leaf_of

_MOST_PARALLEL = 3
"""More links than this between two symbols of the layers view become one."""


class Linker:
    """`symbols` has those of each part that is shown: by element, or one under None for the whole part."""

    def __init__(
        self, parts: Parts, labels: Labels, view: str, symbols: Mapping[Part, Mapping[int | None, Symbol]]
    ) -> None:
        self._parts, self._labels, self._view, self._symbols = parts, labels, view, symbols
        self._places = cache(_places_in_leaf)

    def link_all(self) -> None:
        """Fill in what arrives at each symbol, and what leaves it."""
        between: dict[tuple[Symbol | None, Symbol], list[Link]] = defaultdict(list)
        for part, symbols in self._symbols.items():
            for target in symbols.values():
                for link in self._links_into(part, target):
                    between[link.source, target].append(link)
        for (source, target), links in between.items():
            if source is target or (source is None and target.kind == "fold"):
                continue
            if _touches_group(links[0]) or (self._view == "layers" and len(links) > _MOST_PARALLEL):
                links, target.shows_all_terms = [self._bundle(links)], False
            elif len(links) > 1 and not any(link.name for link in links):
                carried = [link.carries_back for link in links if link.carries_back]
                links[0].carries_back = summed(carried) if len(carried) == len(links) else None
                links, target.shows_all_terms = links[:1], False
            target.arriving += links
            if source:
                source.leaving += links

    def _links_into(self, part: Part, target: Symbol) -> Iterator[Link]:
        if part.neuron:
            is_single = self._view == "meters" and target.kind == "neuron" and part.can_unroll
            yield from self._weighted_links(part.neuron, target, (target.element or 0) if is_single else None)
            return
        for used, member in part.uses:
            for source in self._sources(used, None):
                back = Direct("contribution", used, source.element if used.shape else None, member)
                yield Link("", source=source, target=target, carries_back=back)

    def _weighted_links(self, neuron: Neuron, target: Symbol, unit: int | None) -> Iterator[Link]:
        """Into the neuron of a layer that has the number `unit`, or with None into the whole layer."""
        delta = Direct("grad", neuron.sum, target.element)
        for term in neuron.terms:
            # A source that all rows share may collect from all of them, and δ is that of one.
            has_same_rows = term.source.per_row == neuron.sum.per_row
            for element, place in self._pairs(term, unit):
                for source in self._sources(term.source, element):
                    link = self._weighted(source, target, term.weight, place)
                    if has_same_rows and link.leaf is None:
                        link.carries_back = passed_back(delta)
                    elif has_same_rows and link.leaf is not None and place is not None:
                        link.carries_back = passed_back(delta, Direct("value", link.leaf, place))
                    yield link
        if neuron.bias is not None:
            for _, place in self._pairs(Term(neuron.bias, neuron.bias), unit):
                link = self._weighted(None, target, neuron.bias, place)
                link.is_subtracted = neuron.bias_sign < 0
                yield link

    def _sources(self, node: Node, element: int | None) -> list[Symbol]:
        """The symbols that show a node, or one element of it."""
        base, picked = self._parts.locate(node)
        symbols = self._symbols.get(self._parts.by_node[base], {})
        element = element if picked is None else picked
        if None in symbols or element is None:
            return list(symbols.values())
        return [symbols[element]] if element in symbols else []

    def _pairs(self, term: Term, unit: int | None) -> list[tuple[int | None, int | None]]:
        """For each link of a term, the source's element and the weight's place in its leaf. None is all."""
        places = np.array(0) if term.weight is None else self._places(term.weight)
        if unit is None and (term.weight is None or places.size != 1):
            return [(None, None)]
        pairs: list[tuple[int | None, Any]]
        if unit is None:
            pairs = [(None, places.item())]
        elif term.source_axis is None:  # the remainders broadcast a single source or weight over the layer
            pairs = [(unit % term.source.size, places.flat[unit % places.size])]
        else:
            by_source = np.moveaxis(places, term.source_axis, 0).reshape(term.source.size, -1)
            pairs = list(enumerate(by_source[:, unit % by_source.shape[1]]))
        return [(element, int(place)) for element, place in pairs if place >= 0]

    def _weighted(
        self, source: Symbol | None, target: Symbol, weight: Node | None, place: int | None
    ) -> Link:
        if weight is None:
            return Link("", source=source, target=target)
        leaf = leaf_of(weight)
        name = self._labels.weight_name(weight, place, unnamed="w" if source else "b")
        link = Link(name, source=source, target=target, leaf=leaf, element=place)
        if _touches_group(link):
            return link  # its bundle has the numbers
        if place is None and leaf.ndim > 1:
            link.detail = shape_of(leaf)
        present = None
        if place is None and weight is not leaf:
            places = self._places(weight)
            present = places[places >= 0]
        link.lines = self._labels.of_weights([leaf], place, "w" if link.detail else name, present)
        return link

    def _bundle(self, links: list[Link]) -> Link:
        """One link for all those between two symbols."""
        source, target = links[0].source, links[0].target
        bundle = Link("", source=source, target=target)
        leaves = list(dict.fromkeys(link.leaf for link in links if link.leaf is not None))
        if leaves and target.is_meter:
            bundle.name = "w" if source else "b"
            if len(leaves) == 1 and leaves[0].name:
                bundle.name, bundle.leaf = self._labels.written(leaves[0].name), leaves[0]
            if (count := sum(leaf.size for leaf in leaves)) > 1:
                bundle.detail = f"{count:,} {'weights' if source else 'biases'}"
            bundle.lines = self._labels.of_weights(leaves, None, bundle.name)
        return bundle


def show_contributions(symbol: Symbol, labels: Labels) -> None:
    """Where one number fans out, write on each link what it carries back."""
    is_scalar = symbol.element is not None or (symbol.nodes[0].size == 1 and not symbol.is_group)
    carried = [link.carries_back for link in symbol.leaving if link.carries_back]
    if is_scalar and symbol.line("A") and len(carried) == len(symbol.leaving) > 1:
        for link, reading in zip(symbol.leaving, carried, strict=True):
            link.lines += labels.of_contribution(reading)


def _touches_group(link: Link) -> bool:
    return link.target.is_group or (link.source is not None and link.source.is_group)


def _places_in_leaf(weight: Node) -> Any:
    """For each element of a weight, its flat place in the leaf that holds it; −1 for an absent link."""
    leaf = leaf_of(weight)
    places = np.arange(leaf.size).reshape(leaf.shape)
    if weight is not leaf:
        # Counted from 1, since a mask leaves 0.
        [numbered] = substitute([weight], {leaf: Constant(places + 1)})
        places = numbered() - 1
    return np.asarray(places, np.intp)
