"""check: hold hand-derived derivatives against the engine, or the engine against numerical differences."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graphnn.checking import words
from graphnn.checking.audit import MOST_ROWS, check_numerically
from graphnn.checking.claims import Claim, Expression, read_claims
from graphnn.checking.judge import Case
from graphnn.checking.points import Point, Points
from graphnn.checking.report import Report
from graphnn.checking.trial import Trial
from graphnn.checking.truth import MOST_PER_ROW, Truth, totalled
from graphnn.graph import Graph, HasError, Input, Node, error_node
from graphnn.ops.kinds import Elementwise

_MOST_DIAGNOSED = 12


def check(
    y: Node | HasError | Elementwise,
    claims: Any = None,
    at: Any = None,
    order: int = 1,
    *,
    digits: int | None = None,
    hold: Iterable[Node | str] = (),
    seed: int = 0,
) -> Report:
    """Hold derivatives that you worked out against the engine's, and say what is wrong with them.

    Parameters
    ----------
    y
        A node with one element, or a network. Without claims, any node, or an operation of your own.
    claims
        Maps nodes, or their names, to what you say ∂y/∂node is: a number or array, a node, a formula as
        text, or a function whose arguments are named after nodes and arrive as arrays, rows included.
        One such function may also return the whole mapping. Without claims, the engine itself is checked
        against numerical differences.
    at
        The feed, as for calling a node. All but numbers are also tried at other points, and need no feed.
    order
        2 for ∂²y/∂node².
    digits
        Judge numbers to this many significant digits. By default a float of four or more digits, and any
        decimal given as text, is judged to the digits that it has.
    hold
        Inputs and parameters that keep their given values at the other points.
    seed
        Chooses the other points.

    Returns
    -------
    Report
        True if all claims hold. Print it.

    Examples
    --------
    >>> import graphnn as gn
    >>> x, z, w = gn.Input("x"), gn.Input("z"), gn.Parameter("w", 0.5)
    >>> o = gn.logistic((w * x).named("s")).named("o")
    >>> e = ((o - z) ** 2 / 2).named("e")
    >>> gn.check(e, {w: (o - z) * o * (1 - o) * x})
    ✓ ∂e/∂w is right at 6 random points.
    >>> print(gn.check(e, {w: (o - z) * o * x})[w].diagnoses[0])
    The factor 1 − o is missing from ∂o/∂s = o·(1 − o).
    """
    output = _applied(y) if isinstance(y, Elementwise) else error_node(y)
    if order not in (1, 2):
        raise ValueError(f"order is 1 or 2, but got {order!r}. For more, check a gn.grad of the node.")
    if digits is not None and digits not in range(1, 18):
        raise ValueError(f"digits is a whole number from 1 to 17, but got {digits!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed is a whole number from 0, but got {seed!r}.")
    if claims is not None and output.size != 1:
        raise ValueError(
            f"Claims are derivatives of one number, but {output.label} has shape {output.shape}. With an "
            "upstream gradient dout, check np.sum(out * dout)."
        )
    graph = Graph(output)
    held = {graph[key] for key in ([hold] if isinstance(hold, Node | str) else hold)}
    with np.errstate(all="ignore"):
        points = Points(output, graph, at, held, seed)
        first = points.given or next(points.others(), None)
        if first is None:
            raise ValueError(
                f"{output.label} was not finite at any point tried. Pass at=… with one where it is."
            )
        if claims is None:
            is_cut = any(count > MOST_ROWS for count in first.row_counts)
            remark = f"The first {MOST_ROWS} rows were used." if is_cut else ""
            return Report(check_numerically(output, graph, points, order), remark)
        read = _claims(y, graph, claims, first, order, digits)
        return _report(graph, _cases(output, read, points, order))


def _claims(
    y: object, graph: Graph, claims: Any, first: Point, order: int, digits: int | None
) -> dict[Node, Claim]:
    """A network's cross-entropy does not use its output, yet claims are written with that."""
    estimate = None if isinstance(y, Node) else getattr(y, "output", None)
    if estimate is None or estimate in graph:
        return read_claims(claims, graph, first, order, digits)
    read = read_claims(claims, Graph(*graph.outputs, estimate), first, order, digits)
    if estimate in read:
        raise ValueError(
            f"This network's error is taken from its last sums, so it has no derivative at {estimate.label}. "
            "Start from the derivative at those sums."
        )
    return read


def _applied(op: Elementwise) -> Node:
    """The operation on an input x, or on x1, x2, …."""
    arity = op.arity or 1
    names = ["x"] if arity == 1 else [f"x{number + 1}" for number in range(arity)]
    return op.link(*map(Input, names))


def _cases(y: Node, claims: Mapping[Node, Claim], points: Points, order: int) -> list[Case]:
    summed = {node: claim for node, claim in claims.items() if _is_for_all_rows(node, claim, points)}
    if summed and points.given and points.rows * sum(node.size for node in summed) <= MOST_PER_ROW:
        each = Truth(y, list(summed), order)  # a claim without rows may also hold for each of them
        summed = {n: claim for n, claim in summed.items() if not Trial(each, n, claim, points.given).holds}
    plain = Truth(y, [node for node in claims if node not in summed], order)
    of_total = Truth(totalled(y), list(summed), order) if summed else plain
    cases = []
    for node, claim in claims.items():
        truth, remark = (of_total, " (summed over the rows)") if node in summed else (plain, "")
        cases.append(Case(truth, node, claim, points, words.slope(y, node, order) + remark))
    return cases


def _is_for_all_rows(node: Node, claim: Claim, points: Points) -> bool:
    """Batched code sums a weight's gradient over the rows, as `fit` does with a per-row error."""
    if points.given is None or not points.rows:
        return False
    fed = points.given.feed.get(node)
    if node.per_row and (fed is None or fed.ndim > node.ndim):
        return False
    if isinstance(claim, Expression):
        return not claim.node.per_row
    stated = claim.value(points.given)
    return stated.ndim <= node.ndim or (stated.size == node.size and points.rows > 1)


def _report(graph: Graph, cases: list[Case]) -> Report:
    backward = sorted(cases, key=lambda case: -case.node.serial if case.node in graph else 0)
    wrong = [case for case in backward if not case.holds]
    findings = {case: case.finding(with_diagnosis=case in wrong[:_MOST_DIAGNOSED]) for case in cases}
    advice = _first_wrong_step(graph, backward) if wrong else ""
    return Report(list(findings.values()), advice, {case.claim.key: findings[case] for case in cases})


def _first_wrong_step(graph: Graph, backward: list[Case]) -> str:
    """Where claims build on each other, the one to mend first is the wrong one nearest to y."""
    by_node = {case.node: case for case in backward}
    nearest: dict[Node, frozenset[Case]] = {}  # the claims met first on the paths from a node to y
    for node in reversed(graph.nodes):
        met = [frozenset([by_node[n]]) if n in by_node else nearest[n] for n in graph.successors(node)]
        nearest[node] = met[0] if len(met) == 1 else frozenset().union(*met)
    first = next(case for case in backward if not case.holds)
    sound = [case for case in backward if case in nearest.get(first.node, ())]
    if sound:
        start = words.listed(case.title for case in sound[:4])
        return f"Going backward, the first wrong step is the one from {start} to {first.title}."
    if any(first in cases for node, cases in nearest.items() if node in by_node):
        return f"Going backward, the first wrong step is {first.title}. Mend it first."
    return ""
