"""The formula of one element of an array, in terms of other single elements."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import TypeAlias

import numpy as np

from graphnn.graph import Constant, Node
from graphnn.graph.origin import FORWARD, engine_pass, working_for
from graphnn.ops import indexing
from graphnn.ops.arithmetic import chain
from graphnn.ops.kinds import Elementwise, Linear
from graphnn.ops.products import Contraction
from graphnn.ops.reductions import sum_to
from graphnn.show.explain.elements import Element, Flags, elements_in, fixed_indices, fixed_value
from graphnn.show.formula.reader import stand_in
from graphnn.show.walk import parts_first

_MOST_ADDED = 2
"""A sum of more elements than this is written with Σ."""
_MOST_OPERANDS = 16
"""A concatenation of more is left as it is."""
_MOST_OPENED = 400
"""The most elements that are written out for one formula."""

_Recipe: TypeAlias = tuple[Sequence[Element], Callable[[list[Node]], Node]]
"""The elements that one element is made of, and how."""


@engine_pass
def scalar_formula(root: Element, is_named: Callable[[Node], bool], live: Mapping[Node, Flags]) -> Node:
    """An element in terms of elements of named nodes: W[1, 0] rather than (W·[1, 0])[1].

    Elements that `live` marks False are known to be zero.
    """
    recipes: dict[Element, _Recipe] = {}

    def parts(element: Element) -> Sequence[Element]:
        is_open = len(recipes) < _MOST_OPENED and not is_named(element.node)
        recipe = _recipe(element, live) if is_open else None
        recipes[element] = recipe or ((), lambda _: element.of(element.node))
        return recipes[element][0]

    scalars: dict[Element, Node] = {}
    for element in parts_first(root, parts):
        working_for.set((element.node, FORWARD))
        sources, build = recipes[element]
        scalars[element] = build([scalars[source] for source in sources])
    return scalars[root]


def _recipe(element: Element, live: Mapping[Node, Flags]) -> _Recipe | None:
    """None where the element is best written as an index of its array."""
    node, op = element.node, element.node.op
    if node in live and not live[node][element.index]:
        return (), lambda _: Constant(0)
    if isinstance(node, Constant):
        return (), lambda _: Constant(node.value[element.index])
    same = node.definition if op in (indexing.index, indexing.stacked) else stand_in(node)
    if same is not None and not (op is indexing.index and len(node.predecessors) > 1):
        return [_broadcast(element, same)], lambda scalars: scalars[0]
    if isinstance(op, Elementwise):
        return [_broadcast(element, operand) for operand in node.predecessors], op.build
    if isinstance(op, Contraction):
        return _contracted(element, live)
    if (
        isinstance(op, Linear)
        and len(node.predecessors) <= _MOST_OPERANDS
        and fixed_indices(node) is not None
    ):
        return _gathered(element, op, live)
    return None


def _broadcast(element: Element, operand: Node) -> Element:
    """The operand's element that broadcasting brings to this element."""
    index = element.index[len(element.index) - operand.ndim :]
    return Element(operand, tuple(min(at, size - 1) for at, size in zip(index, operand.shape, strict=True)))


def _contracted(element: Element, live: Mapping[Node, Flags]) -> _Recipe | None:
    """An element of a product of arrays, if few of the products that it sums are live."""
    left, right, result = element.node.settings["subscripts"]
    fixed = dict(zip(result, element.index, strict=True))
    inner = [label for label in left if label not in fixed]
    operands = list(zip(element.node.predecessors, (left, right), strict=True))
    is_live: Flags = np.True_
    for operand, labels in operands:
        flags = live[operand] if operand in live else np.ones(operand.shape, bool)
        axes = [labels.index(label) for label in (*result, *inner) if label in labels]
        is_live = is_live & flags.transpose(axes)[tuple(fixed[label] for label in result if label in labels)]
    terms = np.argwhere(is_live)
    if len(terms) > _MOST_ADDED:
        return None
    indices = [fixed | dict(zip(inner, term, strict=True)) for term in terms.tolist()]
    factors = [
        Element(node, tuple(at[label] for label in labels)) for at in indices for node, labels in operands
    ]
    return factors, lambda scalars: _sum_of_products(scalars[::2], scalars[1::2])


def _gathered(element: Element, op: Linear, live: Mapping[Node, Flags]) -> _Recipe | None:
    """The transpose of a linear operation says which elements it adds into one, and how often."""
    sources: list[Element] = []
    counts: list[Node] = []
    for position, operand in enumerate(islice(element.node.predecessors, len(op.varying(element.node)))):
        weights = fixed_value(sum_to(op.transposed(element.basis(), element.node, position), operand.shape))
        used = (weights != 0) & live.get(operand, True)
        if len(sources) + np.count_nonzero(used) > _MOST_ADDED:
            return None
        sources += elements_in(operand, used)
        counts += map(Constant, np.asarray(weights)[used])
    return sources, partial(_sum_of_products, counts)


def _sum_of_products(lefts: Sequence[Node], rights: Sequence[Node]) -> Node:
    return sum(map(chain, lefts, rights), Constant(0))
