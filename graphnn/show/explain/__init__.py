"""explain: a derivative worked out step by step, in H notation."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from graphnn.graph import Graph, HasError, Node, error_node
from graphnn.ops.markers import derivative
from graphnn.runtime.feed import read_feed
from graphnn.show.explain.arrays import ArrayDerivation
from graphnn.show.explain.derivation import Derivation, Goal, Step
from graphnn.show.explain.elements import Element
from graphnn.show.explain.glossary import Glossary
from graphnn.show.explain.layout import Page, as_latex, as_text
from graphnn.show.explain.naming import Naming
from graphnn.show.explain.routes import Routes
from graphnn.show.explain.subject import find_subject, spelled_out
from graphnn.show.explain.wording import Wording
from graphnn.show.neurons import find_neurons

__all__ = ["Explanation", "explain"]

_NODES_FOR_ALL_STEPS = 2_000
"""Each second-order step differentiates the whole graph several times, so large graphs get fewer."""


class Explanation:
    """A derivation, made by `explain`. Print it, show it in a notebook, or take its `latex()`.

    Attributes
    ----------
    value
        What the factors shown come to; None if there are no numbers.
    steps
        For each step its `terms`, and for each term its `factors`. All three have a `value`.
        The steps for a whole array have no terms.
    """

    def __init__(self, page: Page, steps: Iterable[Step]) -> None:
        self.steps = list(steps)
        self.value = self.steps[0].value
        self._page = page

    def latex(self) -> str:
        """The derivation as LaTeX for math mode, with amsmath and amssymb."""
        return as_latex(self._page)

    def __repr__(self) -> str:
        return as_text(self._page)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def explain(
    y: Node | HasError,
    wrt: Node | str,
    at: Any = None,
    order: int = 1,
    *,
    words: bool = False,
    digits: int = 4,
    steps: int | None = 8,
    terms: int | None = 4,
    labels: Mapping[Node, str] | None = None,
) -> Explanation:
    """Derive ∂y/∂wrt by the chain rule, refining each factor to its formula and its number.

    Parameters
    ----------
    y
        A node with one element, or a network.
    wrt
        An upstream node or one element of it, such as `W[0, 1]`; or either as text. A whole array gets
        backpropagation in matrix form, at order 1.
    at
        The feed, as for calling a node. Without it, a graph that has inputs gets formulas alone.
    order
        2 derives ∂²y/∂wrt², and marks the cross terms.
    words
        Whether a neuron's factors are UpError, Maybe and SortOf, in place of A, B and C.
    digits
        The significant digits of the numbers.
    steps, terms
        The most steps, and the most successors in one sum, before the rest is cut. None shows all.
    labels
        What to call unnamed nodes, in place of v₁, v₂, …. Unlike a name, a label adds no factor to the chain.

    Examples
    --------
    >>> import graphnn as gn, numpy as np
    >>> x = gn.Input("x")
    >>> gn.explain(np.sin(x**2), x, at={"x": 2})
    ∂y/∂x  =  ∂y/∂v₁   ·  ∂v₁/∂x
             ├───────┤   ├──────┤
              cos(v₁)      2·x
             ├───────┤   ├──────┤
              −0.6536       4      =  −2.615
    <BLANKLINE>
    where
      v₁ ≜ x² = 4
      y ≜ sin(v₁) = −0.7568
      x = 2
    """
    if order not in (1, 2):
        raise ValueError(f"order is 1 or 2, but got {order!r}. For higher orders, explain a derivative.")
    for option, value, least in (("digits", digits, 1), ("steps", steps, 1), ("terms", terms, 2)):
        if value is not None and operator.index(value) < least:
            raise ValueError(f"{option} is at least {least}, but got {value!r}.")
    graph = Graph(error_node(y))
    element = find_subject(graph, wrt, order)
    feed = read_feed(graph, [at], {})
    labels = labels or {}
    if any(node.op is derivative for node in graph.nodes):
        copies = spelled_out(graph, element.node)
        graph, element = Graph(copies[graph.outputs[0]]), Element(copies[element.node], element.index)
        labels = {copies[node]: label for node, label in labels.items() if node in copies}
    neurons = find_neurons(graph)
    known = feed if at is not None or not graph.inputs else None

    def glossary(stops: Iterable[Node]) -> Glossary:
        naming = Naming(graph, neurons, [graph.outputs[0], element.node, *stops], words, labels)
        return Glossary(naming, digits, None if steps is None else 8 + 3 * steps)

    if len(element.index) < element.node.ndim:
        whole = ArrayDerivation(graph, element.node, glossary([]), steps)
        return Explanation(whole.page(known), whole.steps.values())
    most = steps
    if order == 2 and steps is not None:
        most = min(steps, max(1, steps * _NODES_FOR_ALL_STEPS // len(graph)))
    outputs = {neuron.output for neuron in neurons}
    derivation = Derivation(Routes(graph, neurons, terms), Goal(element, order), most, outputs)
    stops = [p.node for factor in derivation.factors for p in (factor.top, *factor.bottom)]
    return Explanation(Wording(derivation, glossary(stops)).page(known), derivation.steps.values())
