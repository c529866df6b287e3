"""Mistakes made at one link of the chain rule. Each is made on purpose, to see if it gives the claim."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphnn.calculus.paths import local_partials
from graphnn.calculus.targets import Target
from graphnn.checking import words
from graphnn.checking.evidence import Evidence, joined, ratio
from graphnn.checking.gates import Gated, Link
from graphnn.checking.report import MOST_DIAGNOSES, Diagnosis
from graphnn.checking.truth import derive
from graphnn.checking.variations import Nudge, Variations
from graphnn.graph import Array, Constant, Graph, Node, Nodes, scalar_of, substitute
from graphnn.ops.arithmetic import divide, multiply, negative
from graphnn.ops.kinds import Elementwise
from graphnn.ops.neurons import WEIGHTED_SUM
from graphnn.ops.rows import RowSum

_MOST_WORK = 400_000_000
"""How many numbers the search may compute."""


class Slip(NamedTuple):
    """A change to the backward pass. Its words are put together only if it fits."""

    kind: str
    link: Link
    settings: dict[Node, Node | float]
    """What to add to each of some gates and slopes."""
    factor: Node | None = None


def slips_that_fit(evidence: Evidence, graph: Graph, target: Target, order: int) -> Iterator[Diagnosis]:
    assert target.base is not None
    gated = Gated(graph, target.base)
    uses: dict[Node, list[Link]] = defaultdict(list)
    for link in gated.links:
        uses[link.predecessor].append(link)
    slips = [slip for link in gated.links for slip in _slips_at(link, uses[link.predecessor], order)]
    if order == 2:
        slips += _all_bends_dropped(slips)

    derivative = target.pick(derive(gated.y, [target.base], order)[0])
    slopes = [amount for slip in slips for amount in slip.settings.values() if isinstance(amount, Node)]
    outcomes = []
    for trial in evidence.trials:
        run, plain = Variations([derivative], trial.point.feed), Variations(slopes, trial.point.feed)
        slips = slips[: max(1, _MOST_WORK // (run.work * len(evidence.trials)))]
        outcomes.append(
            [outcome(derivative) for outcome in run.nudged(_nudge(slip, plain) for slip in slips)]
        )

    described: Counter[str] = Counter()
    rescaled: dict[float, list[Link]] = defaultdict(list)
    for slip, results in zip(slips, zip(*outcomes, strict=True), strict=True):
        predicted = joined(results)
        if slip.kind != "closed":
            if described[slip.kind] < MOST_DIAGNOSES and evidence.fits(predicted):
                described[slip.kind] += 1
                yield _described(slip)
        elif evidence.fits(predicted):
            rescaled[0].append(slip.link)
        elif order == 1 and (abs(predicted) > evidence.tolerance).any():  # else this link carries it all
            scale = evidence.scale(evidence.true - predicted, rest=predicted)
            is_dropped = scale == -1 and _is_in_a_square(slip.link)  # reversing one link of x·x cancels both
            if scale is not None and scale not in (0, 1) and not is_dropped:
                rescaled[scale].append(slip.link)
    for scale, links in rescaled.items():
        yield from _rescaled(scale, links, uses, evidence)


def _is_in_a_square(link: Link) -> bool:
    return link.successor.op is multiply and len(set(link.successor.predecessors)) == 1


def _nudge(slip: Slip, plain: Variations) -> Nudge:
    nudge: dict[Node, Array | float] = {}
    for setting, amount in slip.settings.items():
        if isinstance(amount, Node):
            value = plain.value(amount)
            rows = value.shape[: value.ndim - amount.ndim]
            nudge[setting] = value.reshape(rows + (1,) * (setting.ndim - amount.ndim) + amount.shape)
        else:
            nudge[setting] = amount
    return nudge


def _slips_at(link: Link, siblings: Sequence[Link], order: int) -> Iterator[Slip]:
    shut: dict[Node, Node | float] = {link.gate: -1.0}
    yield Slip("closed", link, shut)
    same_successor = [other for other in siblings if other.successor is link.successor]
    if link is same_successor[0] and 1 < len(same_successor) < len(siblings):
        yield Slip("missing path", link, {other.gate: -1.0 for other in same_successor})
        yield Slip("doubled path", link, {other.gate: 1.0 for other in same_successor})
    if len(siblings) > 2:
        yield Slip("only path", link, {other.gate: -1.0 for other in siblings if other is not link})
    if link.transposed is not None:
        yield Slip("transpose", link, shut | {link.transposed: 1.0})
    partial = _partial(link)
    if link.slope is None or (partial is not None and scalar_of(partial) in (1, -1)):
        return
    if order == 2:
        if partial is not None and _is_bent(link):
            yield Slip("curvature", link, shut | {link.slope: partial})
        return
    yield Slip("missing factor", link, shut | {link.slope: 1.0})
    if partial is None:
        return
    for factor, rest in _each_factor_left_out(partial, link.successor):
        yield Slip("missing factor", link, shut | {link.slope: rest}, factor)
    node = link.successor
    if isinstance(node.op, Elementwise) and len(node.predecessors) == 1:
        [twice] = substitute([partial], {link.predecessor: node, node: node.op(node)})
        yield Slip("wrong argument", link, shut | {link.slope: twice})


def _is_bent(link: Link) -> bool:
    return sum(not isinstance(operand, Constant) for operand in link.successor.predecessors) == 1


def _all_bends_dropped(slips: Sequence[Slip]) -> list[Slip]:
    """Gauss-Newton: every activation is taken to be straight."""
    bends = [s for s in slips if s.kind == "curvature" and getattr(s.link.successor.op, "span", None)]
    settings = {setting: amount for slip in bends for setting, amount in slip.settings.items()}
    return [Slip("no curvature", bends[0].link, settings)] if len(bends) > 1 else []


def _partial(link: Link) -> Node | None:
    """The link's factor in the chain rule, where it has a plain formula."""
    node = link.successor
    if isinstance(node.op, Elementwise):
        return local_partials(node)[link.position]
    if node.op is WEIGHTED_SUM and (terms := node.settings["terms"]) is not None:
        paired = link.position < 2 * terms
        return node.predecessors[(link.position + terms) % (2 * terms)] if paired else Constant(1)
    return None


def _each_factor_left_out(partial: Node, node: Node) -> Iterator[tuple[Node, Node]]:
    """(factor, the rest). Only the rule's own products are opened, not the user's nodes in it."""
    if partial.serial <= node.serial:
        return
    if partial.op is multiply:
        a, b = partial.predecessors
        yield from ((a, b), (b, a))
    elif partial.op is divide:
        a, b = partial.predecessors
        if scalar_of(a) != 1:
            yield from ((1 / b, a), (a.predecessors[0], -1 / b) if a.op is negative else (a, 1 / b))
        elif b.op is multiply:
            c, d = b.predecessors
            yield from ((1 / c, 1 / d), (1 / d, 1 / c))


def _factor(link: Link) -> str:
    """∂o/∂s = o·(1 − o)."""
    symbol = f"∂{words.term(link.successor)}/∂{words.term(link.predecessor)}"
    partial = _partial(link)
    if partial is None:
        return symbol
    written = words.called(partial)
    return f"{symbol} = ({written})" if any(sign in written for sign in "<>≤≥=") else f"{symbol} = {written}"


def _path(link: Link) -> str:
    return f"path from {words.called(link.predecessor)} through {words.called(link.successor)}"


def _described(slip: Slip) -> Diagnosis:
    link, kind = slip.link, slip.kind
    before, after = words.called(link.predecessor), words.called(link.successor)
    if kind == "missing factor":
        text = f"The factor {_factor(link)} is missing."
        if slip.factor is not None:
            text = f"The factor {words.called(slip.factor)} is missing from {_factor(link)}."
    elif kind == "only path":
        kind, text = (
            "missing path",
            f"Only the {_path(link)} is counted. Add the terms of all its successors.",
        )
    elif kind == "wrong argument":
        text = f"The factor {_factor(link)} was evaluated at the output {after}, not at {before}."
    elif kind == "transpose":
        other = words.term(link.successor.predecessors[1 - link.position])
        text = f"Going back from {after} to {before}, {other} must be transposed."
    elif kind == "curvature":
        text = f"The term with ∂²{words.term(link.successor)}/∂{words.term(link.predecessor)}² is missing."
    elif kind == "no curvature":
        kind, text = "curvature", "The activations' own second derivatives are missing, as in Gauss-Newton."
    else:
        text = f"The {_path(link)} is {'missing' if kind == 'missing path' else 'counted twice'}."
    return Diagnosis(kind, text, Nodes((link.predecessor, link.successor)))


def _rescaled(
    scale: float, links: Sequence[Link], uses: dict[Node, list[Link]], evidence: Evidence
) -> Iterator[Diagnosis]:
    """These links all carry the same term, which the claim has `scale` times. Name the likeliest places."""

    def at(link: Link, kind: str, text: str) -> Diagnosis:
        return Diagnosis(kind, text, Nodes((link.predecessor, link.successor)))

    forks = [link for link in links if len(uses[link.predecessor]) > 1]
    link = forks[-1] if forks else links[0]
    if scale == 0 or (scale == 2 and forks):
        kind, fault = ("missing path", "is missing") if scale == 0 else ("doubled path", "is counted twice")
        for fork in forks[:MOST_DIAGNOSES] or [link]:
            twice = fork.successor.predecessors.count(fork.predecessor) > 1
            aside = f" {words.called(fork.predecessor)} appears there more than once." * twice
            yield at(fork, kind, f"{'One' if twice else 'The'} {_path(fork)} {fault}.{aside}")
    elif scale == -1:
        signed = [link for link in links if _has_a_minus(_partial(link))]
        if len(signed) == 1 and not isinstance(_partial(signed[0]), Constant):
            yield at(signed[0], "sign", f"The sign of the factor {_factor(signed[0])} is wrong.")
        else:
            yield at(link, "sign", f"The {_path(link)} has the wrong sign.")
    if (story := evidence.mean_or_sum(scale)) and any(map(_sums, links)):
        yield at(link, "mean for sum", f"On the {_path(link)}, {story}.")
    elif scale not in (0, -1) and not (scale == 2 and forks):
        yield at(link, "constant factor", f"The {_path(link)} has an extra factor of {ratio(scale)}.")


def _has_a_minus(partial: Node | None) -> bool:
    while partial is not None and partial.op in (multiply, divide):
        partial = partial.predecessors[0]
    return partial is not None and (partial.op is negative or (scalar_of(partial) or 0) < 0)


def _sums(link: Link) -> bool:
    """Whether values are added up along this link, forward or backward."""
    before, after = link.predecessor, link.successor
    return before.shape != after.shape or before.per_row != after.per_row or isinstance(after.op, RowSum)
