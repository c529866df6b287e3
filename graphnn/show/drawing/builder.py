"""Turning parts into a scene: layers unroll into neurons, or parts fold into one symbol."""

from __future__ import annotations

from collections.abc import Sequence

from graphnn.graph import Constant, Input, Parameter
from graphnn.show.drawing.labels import Labels, shape_of, shortened
from graphnn.show.drawing.linking import Linker
from graphnn.show.drawing.parts import Part, Parts, Plan
from graphnn.show.drawing.readings import MOST_WRITTEN_OUT
from graphnn.show.drawing.scene import LINEAR, Scene, Symbol, SymbolKind
from graphnn.show.neurons import Neuron
from graphnn.show.text import printable

_KINDS: dict[type, SymbolKind] = {Input: "input", Parameter: "parameter", Constant: "constant"}


def build_scene(parts: Parts, labels: Labels, plan: Plan) -> Scene:
    scene = Scene(plan.view, labels.error_name, [])
    symbols: dict[Part, dict[int | None, Symbol]] = {}
    for group in sorted(plan.groups, key=lambda group: group[0].column):
        made: dict[int | None, Symbol]
        if len(group) > 1:
            made = {None: _folded(group, labels)}
        else:
            elements: Sequence[int | None] = plan.units.get(group[0], [None])
            made = {element: _single(group[0], element, labels) for element in elements}
        scene.symbols += made.values()
        symbols |= dict.fromkeys(group, made)
    Linker(parts, labels, plan.view, symbols).link_all()
    return scene


def _single(part: Part, element: int | None, labels: Labels) -> Symbol:
    """The symbol for one part, or for one of its elements."""
    node, neuron = part.node, part.neuron
    kind = _KINDS.get(type(node), "operation")
    symbol = Symbol(
        labels.name_at(node, element), kind=kind, column=part.column, nodes=part.members, element=element
    )
    is_array = element is None and node.size != 1
    if neuron:
        symbol.kind = "layer" if is_array else "neuron"
        symbol.lines, symbol.formula = labels.of_meter([neuron], element), _activation(neuron)
        symbol.span = neuron.span
        symbol.detail = f"{shape_of(node)} neurons" if is_array else ""
    else:
        symbol.formula = labels.formula(part)
        symbol.lines = labels.of_box(node, element, symbol.name) + labels.of_probabilities(part)
        is_written_out = node.size <= MOST_WRITTEN_OUT and symbol.lines
        symbol.detail = f"{shape_of(node)} values" if is_array and not is_written_out else ""
    return symbol


def _folded(group: Sequence[Part], labels: Labels) -> Symbol:
    """One symbol for several parts: a layer if they are the neurons of one column, and otherwise a box."""
    first, last = group[0], group[-1]
    nodes = [member for part in group for member in part.members]
    symbol = Symbol(
        f"{len(nodes):,} nodes hidden", kind="fold", column=first.column, nodes=nodes, is_group=True
    )
    neurons = [part.neuron for part in group if part.neuron]
    count = sum(neuron.sum.size for neuron in neurons)
    if len(neurons) == len(group) and first.column == last.column:
        symbol.name = f"{labels.name(first.node)} … {labels.name(last.node)}"
        symbol.kind, symbol.detail = "layer", f"{count:,} neurons"
        symbol.lines = labels.of_meter(neurons, None)
        if len(activations := set(map(_activation, neurons))) == 1:
            symbol.formula, symbol.span = activations.pop(), neurons[0].span
    elif count:
        symbol.detail = f"with {count:,} neuron{'s' * (count > 1)}"
    return symbol


def _activation(neuron: Neuron) -> str:
    return LINEAR if neuron.is_linear else shortened(printable(neuron.output.op.symbol))
