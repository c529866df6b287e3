"""What check does without claims: it holds the engine against numerical differences."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, islice

import numpy as np

from graphnn.checking import words
from graphnn.checking.differences import Comparison, compare
from graphnn.checking.faults import wrong_lowerings, wrong_partials
from graphnn.checking.points import Point, Points
from graphnn.checking.report import MOST_DIAGNOSES, Finding
from graphnn.checking.truth import MOST_PER_ROW, Truth, totalled
from graphnn.graph import Graph, Node
from graphnn.ops import reductions
from graphnn.show.text import number

MOST_ROWS = 20
_POINTS = 3
_MOST_DIAGNOSED = 8
_NOT_FINITE = "The function or its derivative is not finite around this point. Try one inside its domain."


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
    given = [points.given] if points.given else []
    tried = [_first_rows(point) for point in islice(chain(given, points.others()), _POINTS)]
    highest = Truth(y, leaves, order)
    failures: dict[Node, Finding] = {}
    # The first order goes first: differences of a wrong gradient would prove nothing.
    for truth in [highest] if order == 1 else [highest.below, highest]:
        compared = [compare(truth, point) for point in tried]
        for point, comparisons in zip(tried, compared, strict=True):
            for node in leaves:
                if node in failures:
                    continue
                failure = _failure(truth, node, point, comparisons[node], len(failures) < _MOST_DIAGNOSED)
                if failure is not None:
                    failures[node] = failure
    return [
        failures[node] if node in failures else _agreement(highest, node, tried, [c[node] for c in compared])
        for node in leaves
    ] + list(wrong_lowerings(y, tried))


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
        finding.diagnoses = list(islice(wrong_partials(truth.derivative[node], point), MOST_DIAGNOSES))
        if not finding.diagnoses:
            finding.details.append("Each elementwise rule holds by itself. Does the function jump here?")
    return finding
