"""Which of the usual mistakes would give a wrong claim."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, islice, permutations

import numpy as np

from graphnn.calculus.targets import find_targets
from graphnn.checking import words
from graphnn.checking.claims import Numbers, half_a_unit, has_digits
from graphnn.checking.evidence import Evidence, ratio
from graphnn.checking.report import MOST_DIAGNOSES, Diagnosis
from graphnn.checking.second_order import second_order_mistakes
from graphnn.checking.slips import slips_that_fit
from graphnn.checking.trial import Trial
from graphnn.checking.truth import derive
from graphnn.checking.variations import Variations
from graphnn.graph import Array, Constant, Graph, Nodes

_MOST_NEIGHBOURS = 200
_MOST_AXES = 4
_A_FOR_DELTA = "A was taken for δ, but"

_LIKELIEST_FIRST = (
    "shape",
    "axis not summed",
    "transpose",
    "cross terms",
    "sign",
    "missing path",
    "mean for sum",
    "missing factor",
    "other node",
    "doubled path",
    "other order",
    "curvature",
    "wrong argument",
    "constant factor",
    "wrong axis",
    "rounding",
)


def diagnose(trials: Sequence[Trial]) -> list[Diagnosis]:
    """The mistakes that reproduce the claim in its trials, of which the first failed."""
    first = trials[0]
    found = _mistakes(trials)
    # A short float must be exact to hold, but a mistake in it may well have been rounded too.
    if not found and isinstance(first.claim, Numbers) and (rounded := first.claim.as_rounded()):
        again = Trial(first.truth, first.node, rounded, first.point)
        found = [] if again.holds else _mistakes([again])
    return _shortlist(found)


def _mistakes(trials: Sequence[Trial]) -> list[Diagnosis]:
    first = trials[0]
    y, order = first.truth.y, first.truth.order
    graph = Graph(y)
    [target] = find_targets(y, [first.node], "refuse")
    found = [*_rearranged(trials), *islice(_other_nodes(trials, graph), MOST_DIAGNOSES)]
    if first.claimed is not None:
        evidence = Evidence(trials, graph)
        found += _scaled(evidence)
        found += second_order_mistakes(evidence, y, target) if order == 2 else []
        found += slips_that_fit(evidence, graph, target, order)
        found = found or list(_rounded(first))
    return found


def _shortlist(found: Sequence[Diagnosis]) -> list[Diagnosis]:
    """The best of each kind comes before the second best of any."""
    by_kind: dict[str, list[Diagnosis]] = {kind: [] for kind in _LIKELIEST_FIRST}
    for diagnosis in {diagnosis.text: diagnosis for diagnosis in found}.values():
        by_kind[diagnosis.kind].append(diagnosis)
    ranked = [kind[rank] for rank in range(MOST_DIAGNOSES) for kind in by_kind.values() if rank < len(kind)]
    ranked.sort(key=lambda diagnosis: _A_FOR_DELTA not in diagnosis.text)  # the commonest of all
    return ranked[:MOST_DIAGNOSES]


def _same(a: Array, b: Array, trial: Trial) -> bool:
    """For arrays that no longer line up with the trial's tolerances."""
    if a.shape != b.shape or not a.size or not np.isfinite(b).all():
        return False
    room = 100 * trial.relative * abs(b) + 1e-13 * abs(b).max() + np.max(trial.claim.slack)
    return bool((abs(a - b) <= room + trial.tolerance.max(initial=0)).all())


def _rearranged(trials: Sequence[Trial]) -> Iterator[Diagnosis]:
    """The right numbers in the wrong places, or not yet added up."""
    first = trials[0]
    stated, true = first.stated, first.true
    if max(stated.ndim, true.ndim) > _MOST_AXES or any(t.stated.shape != stated.shape for t in trials):
        return
    if stated.ndim == true.ndim:
        for axes in list(permutations(range(true.ndim)))[1:]:
            if all(_same(t.stated.transpose(axes), t.true, t) for t in trials):
                fix = "It is transposed" if true.ndim == 2 else f"Its axes are out of order: transpose{axes}"
                yield Diagnosis("transpose", f"{fix}.")
                return
    is_misshapen = stated.size == true.size and stated.shape != true.shape
    if is_misshapen and all(_same(t.stated.ravel(), t.true.ravel(), t) for t in trials):
        yield Diagnosis("shape", f"The numbers are right. Reshape them to {true.shape}.")
        return
    for axes in _sets_of_axes(stated.ndim):
        if all(_same(np.squeeze(t.stated.sum(axes)), np.squeeze(t.true), t) for t in trials):
            name = words.called(first.node)
            if axes == (0,) and len(stated) in first.point.row_counts:
                text = f"It still needs summing over the rows (axis 0), which all share {name}."
            else:
                text = f"It still needs summing over {_axes(axes)}, which {name} is shared along."
            yield Diagnosis("axis not summed", text)
            return
    for axes in _sets_of_axes(true.ndim):
        if all(_same(np.squeeze(t.stated), np.squeeze(t.true.sum(axes)), t) for t in trials):
            yield Diagnosis("wrong axis", f"It was summed over {_axes(axes)}, which the derivative keeps.")
            return


def _sets_of_axes(ndim: int) -> Iterator[tuple[int, ...]]:
    return (axes for count in range(1, ndim + 1) for axes in combinations(range(ndim), count))


def _axes(axes: tuple[int, ...]) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"


def _scaled(evidence: Evidence) -> Iterator[Diagnosis]:
    scale = evidence.scale(evidence.true)
    if scale is None or scale in (0, 1):
        return
    if scale == -1:
        yield Diagnosis("sign", "The sign is wrong.")
        return
    story = evidence.mean_or_sum(abs(scale))
    times = f"Yours is {ratio(scale)} times the derivative"
    if story:
        yield Diagnosis("mean for sum", f"{times}: {story}{', and the sign is wrong' * (scale < 0)}.")
    if not story or abs(scale) in (2, 0.5):
        yield Diagnosis("constant factor", f"{times}: a constant factor is off.")


def _other_nodes(trials: Sequence[Trial], graph: Graph) -> Iterator[Diagnosis]:
    """The derivative of another node, as when A is taken for δ; or that of a successor, wrongly summed."""
    first = trials[0]
    y, node, order = first.truth.y, first.node, first.truth.order
    successors = dict.fromkeys(graph.successors(node) if node in graph else ())
    alike = [n for n in graph if n is not node and n is not y and not isinstance(n, Constant)]
    alike = [n for n in alike if n.dtype is float and n.shape in (first.stated.shape, first.stated.shape[1:])]
    alike.sort(key=lambda other: (other not in successors, not other.name, abs(other.serial - node.serial)))
    wider = [n for n in successors if n.ndim in (1, 2) and n.size > 1]
    most = _MOST_NEIGHBOURS if order == 1 else _MOST_NEIGHBOURS // 20  # each may need a sweep of its own
    others = list(dict.fromkeys(alike[:most] + wider[:most]))
    if not others or not first.stated.any():
        return
    derivatives = derive(y, others, order)
    runs = [(trial, Variations(derivatives, trial.point.feed)) for trial in trials[:2]]
    for other, derivative in zip(others, derivatives, strict=True):
        pairs = [(trial, run.value(derivative)) for trial, run in runs]
        if all(_same(trial.stated, value, trial) for trial, value in pairs):
            text = f"This is {words.slope(y, other, order)}, not {words.slope(y, node, order)}."
            if order == 1 and other in successors and getattr(other.op, "span", None):
                text += f" {_A_FOR_DELTA} δ is A times ∂{words.term(other)}/∂{words.term(node)}."
            yield Diagnosis("other node", text, Nodes([other]))
        elif other in successors and pairs[0][1].ndim == 2:
            for axis in (0, 1):
                if all(_same(np.squeeze(t.stated), value.sum(axis), t) for t, value in pairs):
                    theirs = words.slope(y, other, order)
                    text = f"{theirs} was summed over axis {axis}, where axis {1 - axis} is the one to sum."
                    yield Diagnosis("wrong axis", text, Nodes([other]))


def _rounded(trial: Trial) -> Iterator[Diagnosis]:
    """Close numbers that were typed, or very close ones, are more likely rounded than wrongly derived."""
    if not isinstance(trial.claim, Numbers) or trial.claimed is None:
        return
    claimed, true, worst = trial.claimed[trial.wrong], trial.true[trial.wrong], trial.claimed[trial.worst]
    off = abs(claimed - true)
    gap = float((off / abs(true)).max())
    smaller = np.minimum(abs(claimed), abs(true))  # 0.06 does not round to 0.1
    digits = next((n for n in range(16, 0, -1) if (off <= half_a_unit(smaller, n)).all()), 0)
    is_close = gap < (0.02 if has_digits(worst, 10) else 1e-5)
    if digits and (is_close or has_digits(worst, digits)):
        text = f"It is off by only {gap:.2%}" if gap >= 1e-4 else f"It agrees to about {digits} digits"
        yield Diagnosis("rounding", f"{text}, as if rounded on the way. digits={digits} allows for that.")
