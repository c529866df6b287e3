"""The verdict on one claim, from trying it at several points."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from graphnn.checking import words
from graphnn.checking.claims import OUT_OF_DOMAIN, Claim, Expression
from graphnn.checking.diagnosis import diagnose
from graphnn.checking.evidence import MOST_POINTS
from graphnn.checking.points import Point, Points
from graphnn.checking.report import Finding
from graphnn.checking.trial import Trial
from graphnn.checking.truth import Truth
from graphnn.graph import Node
from graphnn.show.formula import brief
from graphnn.show.text import number

OTHER_POINTS = 6
_MOST_MOVED = 30
_INSIDE = "Check it at a point inside the function's domain."


class Case:
    """One claim, with its trials: at the given point first, if there is one."""

    def __init__(self, truth: Truth, node: Node, claim: Claim, points: Points, title: str) -> None:
        self.truth, self.node, self.claim, self.title = truth, node, claim, title
        self._points = points
        self._here = Trial(truth, node, claim, points.given) if points.given else None
        self._trials = [self._here] if self._here else []
        self._failure = self._here if self._here and _is_mistaken(self._here) else None
        if claim.travels or not self._here:
            self._try_elsewhere()
        # At a kink any convention will do, as long as the claim could be judged somewhere else.
        judged = any(
            trial.holds or (trial is not self._here and not trial.wrong.all()) for trial in self._trials
        )
        self.holds = judged and self._failure is None and not points.outside_the_domain

    def _try_elsewhere(self) -> None:
        refusal = None
        for point in self._points.others():
            try:
                trial = Trial(self.truth, self.node, self.claim, point)
            except OUT_OF_DOMAIN as error:
                refusal = error
                continue
            if np.isfinite(trial.true).all() and np.isfinite(trial.stated).all():
                self._trials.append(trial)
                self._failure = self._failure or (trial if _is_mistaken(trial) else None)
                if len(self._trials) >= (MOST_POINTS if self._failure else OTHER_POINTS + bool(self._here)):
                    return
        if refusal and not self._trials:
            refusal.add_note(
                "graphnn chose this point. Pass at=… with data of the shapes that the claim expects."
            )
            raise refusal

    def finding(self, with_diagnosis: bool) -> Finding:
        if not self._trials:
            advice = "No point was found at which both sides are finite. Pass at=… with one."
            return Finding(self.node, False, f"{self.title} could not be checked.", [advice])
        trial = self._failure or self._trials[0]
        finding = Finding(self.node, self.holds, "", claimed=trial.stated, expected=trial.true)
        if self.holds:
            finding.verdict = f"{self.title} is right {self._how_it_holds(trial)}."
        elif self._points.outside_the_domain:
            finding.verdict = f"{self.title} is undefined at this point."
            finding.details = [f"{words.subject(self.truth.y)} itself is NaN here. {_INSIDE}"]
        elif not self._failure:
            finding.verdict = f"{self.title} does not exist at this point."
            finding.details = self._both_values(trial)
        elif trial.claimed is not None and np.isnan(trial.true[trial.worst]):
            finding.verdict = f"{self.title} is undefined at this point."
            finding.details = [*self._both_values(trial), _INSIDE]
        else:
            self._describe_mistake(finding, trial, with_diagnosis)
        if trial.point.given and trial.kink:
            finding.details += [words.kink(self.truth.y, self.node, trial.kink), words.CONVENTION]
        return finding

    def _how_it_holds(self, first: Trial) -> str:
        others = len(self._trials) - bool(self._here)
        if not self._here:
            return f"at {words.counted(others, 'random point')}"
        if others:
            return f"{'here and ' * first.holds}at {words.counted(others, 'other point')}"
        if first.kink:
            return "by convention only"
        if first.agrees_to_its_digits:
            return "to the digits given" + ("" if first.true.ndim else f" ({number(first.true, 10)})")
        if self.claim.travels and self._points.varied:
            return "at this point, but was not finite at any other"
        return "at this point" if first.exact else "at this point, within rounding"

    def _describe_mistake(self, finding: Finding, trial: Trial, with_diagnosis: bool) -> None:
        here = self._here
        if here and here.holds:
            finding.verdict = f"{self.title} holds only at the given point."
            finding.details += self._why_lucky(here, trial) if with_diagnosis else []
        else:
            finding.verdict = f"{self.title} is wrong."
        if not trial.point.given:
            finding.details.append(f"At {words.point(trial.point.feed)}:")
        finding.details += self._both_values(trial)
        if not with_diagnosis:
            return
        usable = [t for t in self._trials if t is not trial and not (t is here and t.fails_only_at_a_kink)]
        finding.diagnoses = diagnose([trial, *usable])
        if not finding.diagnoses:
            finding.details.append(
                "None of the usual mistakes fits. Compare with the steps that explain gives."
            )
        if not self.claim.travels and not here:
            finding.details.append("A number is the derivative at one point, and no point was given.")

    def _why_lucky(self, here: Trial, failed: Trial) -> list[str]:
        """Find the values that hide the mistake: moving one of them alone shows it."""
        if not isinstance(self.claim, Expression) and np.array_equal(here.stated, failed.stated):
            return ["It gives the same numbers everywhere. Does it use outside arrays, not its arguments?"]
        hiding = {}
        for leaf in self._points.varied[:_MOST_MOVED]:
            moved = Point(here.point.feed | {leaf: failed.point.feed[leaf]})
            with suppress(*OUT_OF_DOMAIN):
                trial = Trial(self.truth, self.node, self.claim, moved)
                if np.isfinite(trial.true).all() and not trial.holds:
                    hiding[leaf] = here.point.feed[leaf]
        if all(not value.ndim for value in hiding.values()):
            return [f"It relies on {words.values(hiding)}."] if hiding else []
        names = words.listed(map(words.called, list(hiding)[:6]))
        return [f"It relies on the given {names}. If that is meant, say so with hold=[…]."]

    def _both_values(self, trial: Trial) -> list[str]:
        if trial.claimed is None:
            return [f"Yours has shape {trial.stated.shape}, but the derivative has shape {trial.true.shape}."]
        yours, ours = trial.claimed[trial.worst], trial.true[trial.worst]
        digits = words.digits_to_tell_apart(yours, ours) if yours != ours else 6
        shown = [number(yours, digits), number(ours, digits)]
        formulas = (
            [self.claim.node, self.truth.derivative[self.node]] if isinstance(self.claim, Expression) else []
        )
        written = [brief(node, length=70) for node in formulas]
        if written and "…" not in "".join(written):  # formulas with gaps cannot be compared
            width = max(map(len, shown))
            shown = [f"{value:<{width}}   from  {text}" for value, text in zip(shown, written, strict=True)]
        lines = [f"yours    {shown[0]}", f"graphnn  {shown[1]}"]
        if trial.true.size > 1:
            count, size = int(trial.wrong.sum()), trial.true.size
            worst = words.element(self.node, trial.worst)
            off = f"{count:,} of {size:,} elements are off. The worst is {worst}:"
            lines.insert(0, f"Of {size:,} elements, only {worst} is off:" if count == 1 else off)
        return lines


def _is_mistaken(trial: Trial) -> bool:
    return not trial.holds and not trial.fails_only_at_a_kink
