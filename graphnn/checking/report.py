"""What check returns."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

from graphnn.graph import Array, Node

MOST_DIAGNOSES = 3

_MOST_SHOWN = 20
"""Of the right findings, and again of the wrong ones."""


class Diagnosis(NamedTuple):
    """A mistake that would give exactly the claimed values."""

    kind: str
    """A short fixed label, such as "missing path". The manual lists them."""
    text: str
    nodes: tuple[Node, ...] = ()
    """Where it was made. For a link, the predecessor and then the successor."""

    def __str__(self) -> str:
        return self.text


@dataclass(eq=False, repr=False)
class Finding:
    """The verdict on the derivative at one node. It is true if the claim holds."""

    node: Node
    holds: bool
    verdict: str
    details: list[str] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    """The mistakes that fit, likeliest first."""
    claimed: Array | None = None
    """The claim's value where it failed, or else at the first point."""
    expected: Array | None = None
    """The engine's value at the same point."""

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        lines = [*self.details]
        for rank, diagnosis in enumerate(self.diagnoses):
            lines.append(f"{'Or:  ' if rank else 'Why: '}{diagnosis.text}")
        return "\n    ".join([f"{'✓' if self.holds else '✗'} {self.verdict}", *lines])


class Report:
    """True if every claim holds. It prints what is wrong and why; `report[node]` is one `Finding`."""

    def __init__(
        self,
        findings: Sequence[Finding],
        advice: str = "",
        by_key: Mapping[Node | str, Finding] | None = None,
    ) -> None:
        self.findings = list(findings)
        self.wrong = [finding for finding in findings if not finding]
        self._advice, self._by_key = advice, by_key or {}
        self._asserted = False

    def _find(self, key: Node | str) -> list[Finding]:
        """By the claim's own key, or else by the node or its name."""
        if key in self._by_key:
            return [self._by_key[key]]
        if isinstance(key, Node):
            return [finding for finding in self if finding.node is key]
        named = [finding for finding in self if finding.node.name == key]
        return named or [finding for finding in self if f"d{finding.node.name}" == key]

    def __contains__(self, key: Node | str) -> bool:
        return bool(self._find(key))

    def __getitem__(self, key: Node | str) -> Finding:
        found = self._find(key)
        if len(found) != 1:
            raise KeyError(f"This report has {len(found) or 'no'} findings for {key!r}. See .findings.")
        return found[0]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __bool__(self) -> bool:
        self._asserted = True
        return not self.wrong

    def __str__(self) -> str:
        right = [finding for finding in self.findings if finding]
        wrong = sorted(self.wrong, key=lambda finding: not finding.diagnoses)
        shown = {*right[:_MOST_SHOWN], *wrong[:_MOST_SHOWN]}
        lines = [repr(finding) for finding in self.findings if finding in shown]
        if len(shown) < len(self.findings):
            lines.append(
                f"… and {len(self.findings) - len(shown):,} more. In all, {len(right):,} hold and "
                f"{len(self.wrong):,} do not. See .findings and .wrong."
            )
        return "\n".join([*lines, *filter(None, [self._advice])])

    def __repr__(self) -> str:
        if self.wrong and self._asserted and "PYTEST_CURRENT_TEST" in os.environ:
            # pytest cuts the repr in a failed assert to one short line, but shows all that was printed.
            self._asserted = False
            print(self, file=sys.stderr)
        return str(self)

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap; font-family: monospace">{escape(str(self))}</pre>'
