"""explain: a derivative worked out step by step, in H notation."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from graphnn.calculus.targets import find_targets
from graphnn.graph import Constant, Graph, HasError, Node, error_node, upstream
from graphnn.graph.origin import FORWARD, engine_pass, working_for
from graphnn.ops.markers import derivative
from graphnn.runtime.feed import read_feed
from graphnn.show.explain.derivation import Derivation, Goal
from graphnn.show.explain.elements import Place
from graphnn.show.explain.layout import Page, as_latex, as_text
from graphnn.show.explain.naming import Naming
from graphnn.show.explain.routes import Routes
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
    """

    def __init__(self, derivation: Derivation, page: Page) -> None:
        self.steps = list(derivation.steps.values())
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
) -> Explanation:
    """Derive ∂y/∂wrt by the chain rule, refining each factor to its formula and its number.

    Parameters
    ----------
    y
        A node with one element, or a network.
    wrt
        An upstream node or its name, or one element of an array, such as `W[0, 1]`.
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

    Examples
    --------
    >>> import graphnn as gn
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
    place = _element(graph, wrt)
    feed = read_feed(graph, [at], {})
    if any(node.op is derivative for node in graph.nodes):
        graph, place = _spelled_out(graph, place)
    goal = Goal(place, order)
    most_definitions = None if steps is None else 8 + 3 * steps
    if order == 2 and steps is not None:
        steps = min(steps, max(1, steps * _NODES_FOR_ALL_STEPS // len(graph)))

    neurons = find_neurons(graph)
    outputs = {neuron.output for neuron in neurons}
    derivation = Derivation(Routes(graph, neurons, terms), goal, steps, outputs)
    places = [derivation.y, goal.place, *(p for f in derivation.factors for p in (f.top, *f.bottom))]
    naming = Naming(graph, neurons, [place.node for place in places], words)
    wording = Wording(derivation, naming, digits, most_definitions)
    values = derivation.evaluate(feed, wording.nodes) if at is not None or not graph.inputs else []
    return Explanation(derivation, wording.page(dict(zip(wording.nodes, values, strict=False))))


@engine_pass
def _spelled_out(graph: Graph, place: Place) -> tuple[Graph, Place]:
    """A copy in which each derivative is just its expression, and shares no node with a composite's inside.

    Otherwise the engine would take it again wherever a factor is asked for, along links that are not shown.
    """
    derivatives = [node for node in graph.nodes if node.op is derivative]
    if place.node.predecessors and place.node in set(upstream(node.predecessors[1] for node in derivatives)):
        raise ValueError(
            f"{place.node.label} is an interior node under a derivative, whose expression does not show how "
            "it depends on that node. Explain the original with order=2, or follow an input or a parameter."
        )
    image: dict[Node, Node] = {}
    for node in graph.nodes:
        working_for.set((node, FORWARD))
        operands = [image[operand] for operand in node.predecessors]
        if node.op is derivative:
            image[node] = derivative.link(*operands[:2], method="contribution")
        else:
            image[node] = node.op.build(operands, node.settings) if operands else node
        image[node].name = node.name
    return Graph(image[graph.outputs[0]]), Place(image[place.node], place.index)


def _element(graph: Graph, wrt: Node | str) -> Place:
    y = graph.outputs[0]
    if y.size != 1:
        raise ValueError(
            f"explain needs a node with one element, but {y.label} has shape {y.shape}. "
            "Reduce it with np.sum, or pick an element."
        )
    if not isinstance(wrt, Node | str):
        raise TypeError(
            f"explain follows one node, or the name of one, but got {wrt!r:.60}. Call it for each."
        )
    [target] = find_targets(y, [graph[wrt] if isinstance(wrt, str) else wrt], "refuse")
    assert target.base is not None
    picked = target.pick(Constant(np.arange(target.base.size).reshape(target.base.shape)))
    if picked.size != 1 or picked.per_row:
        example = f"{target.base.name or 'node'}[{', '.join('0' * target.base.ndim)}]"
        raise ValueError(
            f"explain follows one fixed element, but {target.base.label} has shape {target.base.shape}. "
            f"Pick one, as in {example}; for the whole array, print gn.formula(gn.grad(y, node))."
        )
    index = np.unravel_index(int(picked().item()), target.base.shape)
    return Place(target.base, tuple(map(int, index)))
