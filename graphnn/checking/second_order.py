"""The mistakes that only a second derivative invites."""

from __future__ import annotations

from collections.abc import Iterator

from graphnn.calculus import grad, jvp, second
from graphnn.calculus.targets import Target
from graphnn.checking.evidence import Evidence, joined
from graphnn.checking.report import Diagnosis
from graphnn.checking.variations import Variations
from graphnn.graph import Node, upstream
from graphnn.graph.walk import relink
from graphnn.ops.kinds import Elementwise
from graphnn.ops.markers import stop_gradient

_MOST_FUNCTIONS = 50
_CROSS_TERMS = Diagnosis(
    "cross terms",
    "The cross terms are missing. Second derivatives do not simply add over successors: paths that "
    "part and meet again also multiply each other.",
)


def second_order_mistakes(evidence: Evidence, y: Node, target: Target) -> Iterator[Diagnosis]:
    assert target.base is not None
    slope = grad(y, target.node)
    readings = dict.fromkeys([y, _functions_kept_whole(y, target.base)])
    guesses = {second(reading, target.node, cross_terms=False): _CROSS_TERMS for reading in readings} | {
        slope: Diagnosis("other order", "This is the first derivative, not the second."),
        slope**2: Diagnosis("other order", "This is the first derivative squared, not the second."),
    }
    runs = [Variations(list(guesses), trial.point.feed) for trial in evidence.trials]
    for guess, diagnosis in guesses.items():
        if evidence.fits(joined(run.value(guess) for run in runs)):
            yield diagnosis


_whole: Elementwise = Elementwise(
    "whole",
    lambda x, value, slope, bend: value,
    lambda x, value, slope, bend, result: (_whole(x, slope, bend, 0), None, None, None),
)


def _functions_kept_whole(y: Node, source: Node) -> Node:
    """The engine drops cross terms inside a composite too, where a person knows its whole second derivative."""
    image, room = {source: source}, _MOST_FUNCTIONS
    for node in upstream([y]):
        if node is source or not any(operand in image for operand in node.predecessors):
            continue
        x, *others = node.predecessors
        if (
            room
            and node.definition is not None
            and not others
            and (x.shape, x.per_row) == (node.shape, node.per_row)
        ):
            slope = jvp(node, {x: 1})
            image[node] = _whole(image[x], *map(stop_gradient, (node, slope, jvp(slope, {x: 1}))))
            room -= 1
        else:
            image[node] = relink(node, [image.get(operand, operand) for operand in node.predecessors])
    return image[y]
