"""The verdict on one claim, from trying it at several points."""

from __future__ import annotations

import numpy as np

from graphnn.checking import words
from graphnn.checking.claims import OUT_OF_DOMAIN, Claim, Expression, Numbers
from graphnn.checking.diagnosis import diagnose
from graphnn.checking.kinks import find_kink
from graphnn.checking.points import Point, Points
from graphnn.checking.report import Finding
from graphnn.checking.trial import Trial
from graphnn.checking.truth import Truth
from graphnn.graph import Node
from graphnn.show.formula import brief
from graphnn.show.text import number, numbers

OTHER_POINTS = 6
_MOST_MOVED = 30


class Case:
    """One claim, with its trials: at the given point first, if there is one."""

    def __init__(self, truth: Truth, node: Node, claim: Claim, points: Points, title: str) -> None:
        self.truth, self.node, self.claim, self.title = truth, node, claim, title
        self._points = points
        self._here = Trial(truth, node, claim, points.given) if points.given else None
        self._kink = find_kink(truth, node, points.given) if points.given else None
        self._others = self._try_elsewhere() if claim.travels or not self._here else []
        self._trials = [self._here, *self._others] if self._here else self._others
        self._failed = [trial for trial in self._trials if not trial.holds and not self._is_excused(trial)]
        self.holds = bool(self._trials) and not self._failed

    def _try_elsewhere(self) -> list[Trial]:
        trials: list[Trial] = []
        refusal = None
        for point in self._points.others():
            try:
                trial = Trial(self.truth, self.node, self.claim, point)
            except OUT_OF_DOMAIN as error:
                refusal = error
                continue
            if np.isfinite(trial.true).all() and np.isfinite(trial.stated).all():
                trials.append(trial)
                if len(trials) == OTHER_POINTS:
                    break
        if refusal and not trials and not self._here:
            refusal.add_note(
                "graphnn chose this point. Pass at=… with data of the shapes that the claim expects."
            )
            raise refusal
        return trials

    def _is_excused(self, trial: Trial) -> bool:
        """At a kink any convention will do, for a formula that can be judged elsewhere."""
        return trial is self._here and self._only_at_the_kink(trial) and bool(self._others)

    def _only_at_the_kink(self, trial: Trial) -> bool:
        if self._kink is None or trial is not self._here or trial.claimed is None:
            return False
        return not (trial.wrong & ~self._kink.elements).any()

    def finding(self, with_diagnosis: bool) -> Finding:
        if not self._trials:
            advice = "No point was found at which both sides are finite. Pass at=… with one."
            return Finding(self.node, False, f"{self.title} could not be checked.", [advice])
        trial = (self._failed or self._trials)[0]
        finding = Finding(self.node, self.holds, "", claimed=trial.stated, expected=trial.true)
        if self.holds:
            finding.verdict = f"{self.title} is right{self._how_it_holds()}."
        elif self._only_at_the_kink(trial):
            finding.verdict = f"{self.title} does not exist at this point."
            finding.details = self._both_values(trial)
        elif trial.claimed is not None and np.isnan(trial.true[trial.worst]):
            finding.verdict = f"{self.title} is undefined at this point."
            finding.details = [*self._both_values(trial), "Check it at a point inside the function's domain."]
        else:
            self._describe_mistake(finding, trial, with_diagnosis)
        if self._kink:
            convention = " graphnn's value there is a convention."
            finding.details.append(self._kink.text + convention)
        return finding

    def _how_it_holds(self) -> str:
        if self._here and self._others:
            return f", {'apart from the kink ' * (not self._here.holds)}here and at {len(self._others)} other points"
        if not self._here:
            return f" at {len(self._others)} random points"
        if self._here.exact:
            return " at this point"
        if np.any(self.claim.slack):
            return f" to the digits given ({numbers(self._here.true, 10, most=1)})".replace("⟨", "").replace(
                "⟩", ""
            )
        return " at this point, within rounding"

    def _describe_mistake(self, finding: Finding, trial: Trial, with_diagnosis: bool) -> None:
        here = self._here
        lucky = here is not None and here.holds
        finding.verdict = f"{self.title} {'holds only at the given point' if lucky else 'is wrong'}."
        if here and lucky:
            finding.details.append(self._why_lucky(here, trial))
        if not trial.point.given:
            where = words.values(trial.point.feed)
            finding.details.append(f"At {where}:" if where else "At a random point:")
        finding.details += self._both_values(trial)
        if not with_diagnosis:
            return
        usable = [other for other in self._trials if other is not trial and not self._only_at_the_kink(other)]
        finding.diagnoses = diagnose([trial, *usable])
        if not finding.diagnoses:
            finding.details.append("None of the usual mistakes fits. gn.explain shows the derivation.")
        if isinstance(self.claim, Numbers) and not here:
            finding.details.append("A number is the derivative at one point. Say which with at=….")

    def _why_lucky(self, here: Trial, failed: Trial) -> str:
        """Find the values that hide the mistake: moving one of them alone shows it."""
        hiding = {}
        for leaf in self._points.varied[:_MOST_MOVED]:
            moved = Point(here.point.feed | {leaf: failed.point.feed[leaf]})
            try:
                trial = Trial(self.truth, self.node, self.claim, moved)
            except OUT_OF_DOMAIN:
                continue
            if np.isfinite(trial.true).all() and not trial.holds:
                hiding[leaf] = here.point.feed[leaf]
        if not isinstance(self.claim, Expression) and np.array_equal(here.stated, failed.stated):
            return (
                "It gives the same numbers everywhere. Does it use outside arrays in place of its arguments?"
            )
        if not hiding:
            return "It fails elsewhere."
        if all(value.size <= 4 for value in hiding.values()):
            return f"It relies on {words.values(hiding)}."
        names = words.listed(map(words.called, list(hiding)[:6]))
        return f"It relies on the given {names}. If that is meant, say so with hold=[…]."

    def _both_values(self, trial: Trial) -> list[str]:
        if trial.claimed is None:
            return [f"Yours has shape {trial.stated.shape}, but the derivative has shape {trial.true.shape}."]
        yours, ours = trial.claimed[trial.worst], trial.true[trial.worst]
        digits = words.digits_to_tell_apart(yours, ours) if yours != ours else 6
        shown = [number(yours, digits), number(ours, digits)]
        if isinstance(self.claim, Expression):
            formulas = [self.claim.node, self.truth.derivative[self.node]]
            written = [brief(node, length=70) for node in formulas]
            width = max(map(len, shown))
            shown = [f"{value:<{width}}   from  {text}" for value, text in zip(shown, written, strict=True)]
        lines = [f"yours    {shown[0]}", f"graphnn  {shown[1]}"]
        if trial.true.size > 1:
            count, size = int(trial.wrong.sum()), trial.true.size
            differ = (
                f"All {size:,} elements differ" if count == size else f"{count:,} of {size:,} elements differ"
            )
            differ += "s" * (count == 1)
            lines.insert(0, f"{differ}. The worst is {words.element(self.node, trial.worst)}:")
        return lines
