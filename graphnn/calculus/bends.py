"""The second derivative of a single step: how it bends when its operands move."""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import NamedTuple

from graphnn.calculus.forward import forward
from graphnn.calculus.local import contract_with, factorisation_tangent, if_selected, plus, times
from graphnn.calculus.paths import Paths, Step, local_partials
from graphnn.graph import Constant, Node, Op, Placeholder, scalar_of, substitute
from graphnn.ops.arrange import broadcast_to
from graphnn.ops.kinds import Elementwise, Factorisation
from graphnn.ops.products import Contraction, chain_contract


class _Template(NamedTuple):
    """An elementwise operation's second partials over placeholders, by pair of positions."""

    operands: list[Node]
    result: Node
    second_partials: dict[tuple[int, int], Node]


class Bends:
    """Second partials come from differentiating the declared partials, once for each operation."""

    def __init__(self) -> None:
        self._templates: dict[tuple[Op, tuple[float | None, ...]], _Template] = {}
        self._coefficients: dict[tuple[int, int, int, int], Node | None] = {}

    def is_bent(self, step: Step) -> bool:
        """Whether the step is nonlinear in the operands that depend on a source."""
        if isinstance(step.op, Elementwise):
            return bool(self._pairs(step, [position for position, _ in step.links]))
        return isinstance(step.op, Factorisation) or (
            isinstance(step.op, Contraction) and len(step.links) > 1
        )

    def per_element(self, step: Step, adjoint: Node, positions: list[int]) -> Node | None:
        """A·n″ for an elementwise step, when the operands at `positions` all move by 1."""
        return plus([self._coefficient(step, adjoint, *pair) for pair in self._pairs(step, positions)])

    def along(self, step: Step, adjoint: Node, tangents: dict[int, Node]) -> Node | None:
        """A·n″(tangents), summed over the step's elements."""
        if isinstance(step.op, Elementwise):
            pairs = self._pairs(step, list(tangents))
            products = [times(tangents[i], tangents[j]) for i, j in pairs]
            coefficients = [self._coefficient(step, adjoint, *pair) for pair in pairs]
            return plus([_inner(step.node, a, b) for a, b in zip(coefficients, products, strict=True)])
        if isinstance(step.op, Contraction) and len(tangents) == 2:
            return _inner(step.node, times(adjoint, Constant(2)), contract_with(step, tangents))
        if isinstance(step.op, Factorisation):
            return _inner(step.node, adjoint, _tangent_of_tangent(step, tangents))
        return None

    def _pairs(self, step: Step, positions: list[int]) -> list[tuple[int, int]]:
        bent = self._template(step).second_partials
        return [pair for pair in combinations_with_replacement(positions, 2) if pair in bent] if bent else []

    def _coefficient(self, step: Step, adjoint: Node, i: int, j: int) -> Node | None:
        """The adjoint times a second partial, doubled if it stands for both orders of a mixed pair."""
        key = (step.node.serial, adjoint.serial, i, j)
        if key not in self._coefficients:
            template = self._template(step)
            actual = {template.result: step.node, **dict(zip(template.operands, step.operands, strict=True))}
            [partial] = substitute([template.second_partials[i, j]], actual, template=True)
            self._coefficients[key] = times(adjoint, partial if i == j else times(Constant(2), partial))
        return self._coefficients[key]

    def _template(self, step: Step) -> _Template:
        fixed = tuple(map(scalar_of, step.operands))
        moving = {position for position, _ in step.links}
        key = (step.op, tuple(None if position in moving else value for position, value in enumerate(fixed)))
        if key not in self._templates:
            self._templates[key] = _differentiate_partials(*key)
        return self._templates[key]


def _differentiate_partials(op: Op, fixed: tuple[float | None, ...]) -> _Template:
    operands: list[Node] = [Placeholder() if value is None else Constant(value) for value in fixed]
    result = op.build(operands)
    free = [position for position, value in enumerate(fixed) if value is None]
    partials, found = local_partials(result) if free else [], {}
    for i, j in combinations_with_replacement(free, 2):
        if (partial := partials[i]) is not None:
            tangents = forward(Paths(partial, [operands[j]]), {operands[j]: Constant(1)})
            if partial in tangents:
                found[i, j] = tangents[partial]
    return _Template(operands, result, found)


def _tangent_of_tangent(step: Step, tangents: dict[int, Node]) -> Node | None:
    operands: list[Node] = [Placeholder(operand.shape) for operand in step.operands]
    result = step.op.build(operands, step.node.settings)
    first = factorisation_tangent(result, tangents)
    seeds = {operands[position]: tangent for position, tangent in tangents.items()}
    again = forward(Paths(first, seeds), seeds).get(first)
    if again is None:
        return None
    actual = {result: step.node, **dict(zip(operands, step.operands, strict=True))}
    [bend] = substitute([again], actual, template=True)
    return if_selected(next(iter(tangents.values())), bend) if len(tangents) == 1 else bend


def _inner(like: Node, a: Node | None, b: Node | None) -> Node | None:
    if a is None or b is None or not like.shape:
        return times(a, b)
    axes = tuple(range(like.ndim))
    return chain_contract(
        broadcast_to(a, like.shape), broadcast_to(b, like.shape), subscripts=(axes, axes, ())
    )
