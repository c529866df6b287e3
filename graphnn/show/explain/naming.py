"""What a derivation calls its nodes and factors. Users' own names come first."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from graphnn.graph import Graph, Node
from graphnn.show import text
from graphnn.show.explain.elements import Element
from graphnn.show.formula.names import Names
from graphnn.show.formula.spelling import EQUALS, Math
from graphnn.show.neurons import Neuron, parameter_of

_WORDS = {"A": "UpError", "A′": "UpError′", "B": "Maybe", "C": "SortOf"}
_PARTIAL = Math("∂", r"\partial ")


class Naming(Names):
    """An unnamed stop goes by its label, or becomes y, a neuron's s or o, or v₁, v₂, … in order of creation."""

    def __init__(
        self,
        graph: Graph,
        neurons: Sequence[Neuron],
        stops: Iterable[Node],
        words: bool,
        labels: Mapping[Node, str],
    ) -> None:
        super().__init__(graph.nodes)
        self._labels = labels
        self._reserved.update(map(text.name, labels.values()))
        self.y = graph.outputs[0]
        self._words = words or any(letter in graph for letter in "ABC")
        self._numbers = {neuron: str(n) if len(neurons) > 1 else "" for n, neuron in enumerate(neurons, 1)}
        self._neuron_of = {node: neuron for neuron in neurons for node in (neuron.sum, neuron.output)}
        self._stops = set(stops)
        for node in sorted(self._stops, key=lambda node: node.serial):
            self(node)

    def has_name(self, node: Node) -> bool:
        return bool(node.name) or node in self._stops or node in self._neuron_of

    def __call__(self, node: Node) -> Math | None:
        if node not in self.of and not node.name and self.has_name(node):
            self.give(node, self._made_up(node))
        return super().__call__(node)

    def _made_up(self, node: Node) -> Math:
        if node in self._labels:
            return Math.name(self._labels[node])
        wishes = ["y", "f", "e"] if node is self.y else []
        if (neuron := self._neuron_of.get(node)) is not None:
            wishes.insert(0, ("s" if node is neuron.sum else "o") + self._numbers[neuron])
        free = [name for name in map(Math.name, wishes) if not self.is_taken(name)]
        return free[0] if free else self.unused("v")

    def element(self, element: Element) -> Math:
        name = self(element.node)
        assert name is not None
        return name.then(_index(element))

    def derivative(self, top: Element, bottom: Sequence[Element]) -> Math:
        """∂y/∂x, ∂²y/∂x² or ∂²y/∂x∂z."""
        over = (_PARTIAL if len(bottom) == 1 else Math("∂²", r"\partial^{2} ")).then(self.element(top))
        under = _PARTIAL.then(_PARTIAL.join(map(self.element, bottom)))
        if len(bottom) == 2 and bottom[0] == bottom[1]:
            under = _PARTIAL.then(self.element(bottom[0]).squared())
        return Math(f"{over.text}/{under.text}", rf"\dfrac{{{over.latex}}}{{{under.latex}}}")

    def adjoint_letter(self, y: Element, element: Element, order: int) -> Math | None:
        """A, A′ or δ, where a derivative of y is one of those."""
        role = self.role(y, (element,) * order)
        return self.letter(role, y, element) if role in ("A", "A′", "δ") else None

    def heading(self, y: Element, element: Element, order: int) -> Math:
        """The left side of a step: ∂e/∂w, or δ = ∂e/∂s."""
        sides = [self.adjoint_letter(y, element, order), self.derivative(y, (element,) * order)]
        return EQUALS.join(filter(None, sides))

    def role(self, top: Element, bottom: Sequence[Element]) -> str | None:
        """Which of A, A′, B, C and δ a derivative is, if any."""
        source = bottom[0]
        below, above = self._neuron_of.get(source.node), self._neuron_of.get(top.node)
        if len(bottom) == 2:
            at_output = below is not None and source.node is below.output and source == bottom[1]
            return "A′" if at_output and top.node is self.y else None
        if above is not None and above is below and top.index == source.index and top != source:
            return "B"
        if below is not None and top.node is self.y and top != source:
            return "δ" if source.node is below.sum else "A"
        return "C" if above is not None and self._weighed(above, top, source.node) is not None else None

    def letter(self, role: str, top: Element, source: Element) -> Math:
        """The role with its neuron: B₂, or in words Maybe(o₂)."""
        element = top if role == "C" else source
        neuron = self._neuron_of[element.node]
        output = Element(neuron.output, element.index)
        if self._words and role in _WORDS:
            subject = self._source_name(neuron, top, source) if role == "C" else self.element(output)
            return Math.words(_WORDS[role]).then(subject.bracketed())
        stem = Math.name(role)
        if not self._numbers[neuron]:
            return stem.then(_index(element))
        name = self.element(Element(neuron.output))
        letter, index = text.name_parts(name.text) or ("", "")
        if letter in ("o", "s") and index:
            return Math.name(f"{role}_{index}").then(_index(element))
        lowered = Math(text.subscript(name.text), f"_{{{name.latex}}}")
        return stem.then(lowered, _index(element))

    def _weighed(self, neuron: Neuron, top: Element, weight: Node) -> int | None:
        """Which term of the neuron's sum has this weight."""
        for position, term in enumerate(neuron.terms if top.node is neuron.sum else ()):
            if term.weight is not None and (term.weight is weight or parameter_of(term.weight) is weight):
                return position
        return None

    def _source_name(self, neuron: Neuron, top: Element, weight: Element) -> Math:
        """The input that a weight multiplies."""
        term = neuron.terms[self._weighed(neuron, top, weight.node) or 0]
        self._stops.add(term.source)
        if term.source_axis is None or term.source.ndim != 1 or not weight.index:
            return self.element(
                Element(term.source, top.index if term.source.shape == top.node.shape else ())
            )
        return self.element(Element(term.source, (weight.index[term.source_axis],)))


def _index(element: Element) -> Math:
    written = f"[{', '.join(map(str, element.index))}]" if element.index else ""
    return Math(written, written)
