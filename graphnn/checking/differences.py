"""Holding the engine, and users' own operations, against numerical differences."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from graphnn.checking import words
from graphnn.checking.points import Point, Points
from graphnn.checking.report import MOST_DIAGNOSES, Diagnosis, Finding
from graphnn.checking.truth import MOST_PER_ROW, Truth, totalled
from graphnn.checking.variations import JOLT, Variations
from graphnn.graph import Array, Graph, Node, Nodes, Parameter, upstream
from graphnn.graph.walk import with_definition
from graphnn.ops import OPERATIONS, reductions
from graphnn.ops.arrange import broadcast_to
from graphnn.ops.kinds import Elementwise
from graphnn.show.text import number, printable

MOST_ROWS = 20
_POINTS = 3
_MOST_ELEMENTS = 200
_MOST_WORK = 100_000_000
"""How many numbers may be computed at one point. Fewer elements are tried in a graph that needs more."""
_STEPS = 24
_MOST_TRIES = 8
_NOT_FINITE = "The function or its derivative is not finite around this point. Try one inside its domain."


class Estimate(NamedTuple):
    slope: float
    error: float


class Comparison(NamedTuple):
    place: tuple[int, ...]
    engine: float
    numerical: Estimate
    rounding: float

    @property
    def gap(self) -> float:
        return abs(self.engine - self.numerical.slope)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.engine) and math.isfinite(self.numerical.error)

    @property
    def agrees(self) -> bool:
        return self.gap <= self.numerical.error + self.rounding + 1e-8 * abs(self.numerical.slope)


def _steps(x: float) -> Array:
    """Rising powers of two. A function may vary on the scale of x or of 1, so they span both."""
    size = np.log2(abs(x)) if x and np.isfinite(x) else 0.0
    exponents = np.linspace(max(min(size, 0) - 32, size - 48, -1000), max(size, 0) - 2, _STEPS)
    return np.asarray(2.0 ** np.unique(np.round(exponents)), np.float64)


def _estimate(x: float, steps: Array, values: Array, noise: float) -> Estimate:
    """From the values at x ∓ step and x ∓ 2·step: the best of the steps that agree with all smaller ones.

    Small steps drown in rounding. Large ones may look exact and yet have stepped over what matters.
    """
    near, far = (values[:, 1] - values[:, 0]) / (2 * steps), (values[:, 3] - values[:, 2]) / (4 * steps)
    slopes = near + (near - far) / 3  # Richardson's extrapolation
    errors = 2 * abs(near - far) + (noise + JOLT * (abs(values).max(axis=1) + abs(x * near))) / steps
    best, low, high = Estimate(np.nan, np.inf), -np.inf, np.inf
    for slope, error in zip(slopes, errors, strict=True):
        low, high = max(low, slope - error), min(high, slope + error)
        if low > high or not np.isfinite(error):
            break
        if error < best.error:
            best = Estimate(float(slope), float(error))
    return best


def _compare(truth: Truth, point: Point) -> dict[Node, list[Comparison]]:
    """The truth at each leaf against differences of the derivative one order below it."""
    below = truth.below.derivative
    run = Variations(list(below.values()), point.feed, stable=True)
    most = np.clip(_MOST_WORK // (4 * _STEPS * max(run.work, 1) * len(below)), 5, _MOST_ELEMENTS)
    random, tried = np.random.default_rng(0), []
    for node in below:
        shape, value = truth.value(node, point).shape, point.feed[node]
        for flat in np.sort(random.choice(math.prod(shape), min(most, math.prod(shape)), replace=False)):
            place = tuple(map(int, np.unravel_index(flat, shape)))
            own = place[len(shape) - value.ndim :]
            tried.append((node, place, own, _steps(value[own])))

    def nudges() -> Iterator[dict[Node, Array]]:
        for node, _, own, steps in tried:
            for amount in np.outer(steps, (-1, 1, -2, 2)).flat:
                moved = np.zeros(point.feed[node].shape)
                moved[own] = amount
                yield {node: moved}

    outcomes = run.nudged(nudges())
    noise = {output: run.rounding(output) for output in set(below.values())}
    rounding = {node: truth.rounding(node, point) for node in below}
    compared: dict[Node, list[Comparison]] = {node: [] for node in below}
    for node, place, own, steps in tried:
        output = below[node]
        seen = place[: noise[output].ndim]
        values = np.array([outcome(output)[seen] for outcome in islice(outcomes, 4 * len(steps))])
        estimate = _estimate(point.feed[node][own], steps, values.reshape(-1, 4), noise[output][seen])
        if point.given or np.isfinite(estimate.error):  # a random point may be at the edge of the domain
            engine = float(truth.value(node, point)[place])
            compared[node].append(Comparison(place, engine, estimate, float(rounding[node][place])))
    return compared


def check_numerically(y: Node, graph: Graph, points: Points, order: int) -> list[Finding]:
    """A finding for each input and parameter. An array y is checked through a random weighted sum."""
    leaves = [node for node in (*graph.inputs, *graph.parameters) if node.dtype is float]
    if not leaves:
        raise ValueError(f"{y.label} has no inputs or parameters, so there is no derivative to check.")
    if min(points.rows, MOST_ROWS) * sum(node.size for node in graph.parameters) > MOST_PER_ROW:
        y = totalled(y)
    if y.shape:
        weighted = reductions.sum(
            y * np.random.default_rng(0).uniform(0.5, 1.5, y.shape) if y.size > 1 else y
        )
        y = weighted.named(y.name) if y.name else weighted
    tried = [*filter(None, [points.given]), *islice(points.others(), _POINTS - bool(points.given))]
    tried = [_first_rows(point) for point in tried]
    highest = Truth(y, leaves, order)
    failures: dict[Node, Finding] = {}
    for truth in [highest.below, highest][-order:]:  # differences of a wrong gradient would prove nothing
        compared = [_compare(truth, point) for point in tried]
        for point, comparisons in zip(tried, compared, strict=True):
            for node in leaves:
                if node not in failures:
                    failure = _failure(truth, node, point, comparisons[node], len(failures) < _MOST_TRIES)
                    failures.update({} if failure is None else {node: failure})
    return [
        failures[node] if node in failures else _agreement(highest, node, tried, [c[node] for c in compared])
        for node in leaves
    ] + list(_wrong_lowerings(y, tried))


def _first_rows(point: Point) -> Point:
    """Every row goes through the same rules, so a few test them as well as all would."""
    return Point({n: v[:MOST_ROWS] if v.ndim > n.ndim else v for n, v in point.feed.items()}, point.given)


def _agreement(
    truth: Truth, node: Node, points: Sequence[Point], compared: list[list[Comparison]]
) -> Finding:
    true, tried = truth.value(node, points[0]), max(map(len, compared))
    title = words.slope(truth.y, node, truth.order)
    if true.size and not tried:
        return Finding(node, False, f"{title} could not be checked.", [_NOT_FINITE], expected=true)
    sampled = f", on {tried:,} of its {true.size:,} elements" if tried < true.size else ""
    verdict = f"{title} agrees with numerical differences at {words.counted(len(points), 'point')}{sampled}."
    slopes = [comparison for at_point in compared for comparison in at_point]
    faint = sum(c.rounding < abs(c.engine) < c.numerical.error for c in slopes)
    details = (
        [f"Differences were too coarse to see {faint:,} of the {len(slopes):,} slopes."] if faint else []
    )
    return Finding(node, True, verdict, details, expected=true)


def _failure(
    truth: Truth, node: Node, point: Point, compared: list[Comparison], with_diagnosis: bool
) -> Finding | None:
    title = words.slope(truth.y, node, truth.order)
    finding = Finding(node, False, "", expected=truth.value(node, point))
    if point.given and (kink := truth.kink(node, point)):
        finding.verdict = f"{title} does not exist at this point."
        finding.details = [words.kink(truth.y, node, kink), words.CONVENTION]
        return finding
    if not all(comparison.is_finite for comparison in compared):
        finding.verdict, finding.details = f"{title} could not be checked.", [_NOT_FINITE]
        return finding
    wrong = [comparison for comparison in compared if not comparison.agrees]
    if not wrong:
        return None
    worst = max(wrong, key=lambda comparison: comparison.gap)
    slope, error = worst.numerical
    digits = words.digits_to_tell_apart(worst.engine, slope)
    where = "the given point" if point.given else words.point(point.feed)
    finding.verdict = f"{title} disagrees with numerical differences."
    finding.details = [
        f"At {where}{f', for {words.element(node, worst.place)}' * bool(worst.place)}:",
        f"graphnn      {number(worst.engine, digits)}",
        f"differences  {number(slope, digits)} ± {number(error, 1)}",
    ]
    if with_diagnosis:
        finding.diagnoses = list(islice(_wrong_partials(truth.derivative[node], point), MOST_DIAGNOSES))
        if not finding.diagnoses:
            finding.details.append("Each elementwise rule holds by itself. Does the function jump here?")
    return finding


def _wrong_lowerings(y: Node, points: Sequence[Point]) -> Iterator[Finding]:
    """A user's `lowered` form is what machine code runs, so it must equal `value`."""
    own = {
        node.op: node
        for node in upstream([y], with_definition)
        if isinstance(node.op, Elementwise) and node.op is not OPERATIONS.get(node.op.name)
    }
    for op, node in own.items():
        if op.lowered is None:
            continue
        lowered = broadcast_to(op.lowered(*node.predecessors), node.shape)
        for run in (Variations([node, lowered], point.feed) for point in points):
            value, other = np.broadcast_arrays(run.value(node), run.value(lowered))
            differs = ~np.isclose(other, value, 1e-9, run.rounding(lowered), equal_nan=True)
            if differs.any():
                verdict = f"The lowered form of {printable(op.name)} differs from its value."
                details = [f"It gives {number(other[differs][0], 10)} for {number(value[differs][0], 10)}."]
                yield Finding(node, False, verdict, details)
                break


def _wrong_partials(derivative: Node, point: Point) -> Iterator[Diagnosis]:
    """Try each elementwise operation's partials by themselves, at the operands that it has here."""
    run = Variations([derivative], point.feed)
    tries: Counter[Elementwise] = Counter()
    for node in upstream([derivative], with_definition):
        op = node.op
        if node not in run:
            continue
        if (
            isinstance(op, Elementwise)
            and (op.partials or op is not OPERATIONS.get(op.name))
            and tries[op] < _MOST_TRIES
        ):
            tries[op] += 1
            found = next(_wrong_partial(node, op, run), None)
            if found is not None:
                tries[op] = _MOST_TRIES
                yield found


def _wrong_partial(node: Node, op: Elementwise, run: Variations) -> Iterator[Diagnosis]:
    shape = run.value(node).shape
    columns = []
    for operand in node.predecessors:
        value = run.value(operand)
        rows = value.shape[: value.ndim - operand.ndim]
        padded = value.reshape(rows + (1,) * (node.ndim - operand.ndim) + operand.shape)
        columns.append(np.broadcast_to(padded, shape).flat[:_MOST_TRIES])
    for values in zip(*columns, strict=True):
        operands = [Parameter("operand", value) for value in values]
        alone = op.link(*operands)
        point = Point({operand: np.asarray(operand.value) for operand in operands})
        truth = Truth(alone, operands, 1)
        for position, (operand, compared) in enumerate(_compare(truth, point).items()):
            comparison = next((c for c in compared if c.is_finite and not c.agrees), None)
            if comparison and not truth.kink(operand, point):
                which = f" for operand {position + 1}" * (len(operands) > 1)
                yield Diagnosis(
                    "wrong partial",
                    f"The partial of {printable(op.name)}{which} is wrong: at "
                    f"{', '.join(number(value, 6) for value in values)} it gives {number(comparison.engine, 6)}, "
                    f"but the value changes at the rate {number(comparison.numerical.slope, 6)}.",
                    Nodes([node]),
                )
