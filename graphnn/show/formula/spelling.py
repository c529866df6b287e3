"""Finished mathematics, spelled both as text and as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from graphnn.show import text

_TALL = re.compile(r"\\(d?frac|sum|begin|left|sqrt)")


class Math(NamedTuple):
    """One piece of mathematics in both spellings."""

    text: str
    latex: str

    @classmethod
    def name(cls, typed: str) -> Math:
        return cls(text.name(typed), text.latex_name(typed))

    @classmethod
    def words(cls, words: str) -> Math:
        return cls(text.printable(words), text.latex_words(words))

    @classmethod
    def numbers(cls, values: Any, digits: int, most: int = 6) -> Math:
        return cls(text.numbers(values, digits, most), text.latex_numbers(values, digits, most))

    def join(self, pieces: Iterable[Math]) -> Math:
        listed = list(pieces)
        return Math(self.text.join(p.text for p in listed), self.latex.join(p.latex for p in listed))

    def then(self, *pieces: Math) -> Math:
        return NOTHING.join((self, *pieces))

    def bracketed(self) -> Math:
        tall = _TALL.search(self.latex)
        return Math(f"({self.text})", rf"\left({self.latex}\right)" if tall else f"({self.latex})")

    def squared(self) -> Math:
        return Math(f"{self.text}²", f"{{{self.latex}}}^{{2}}")


NOTHING = Math("", "")
ELLIPSIS = Math("…", r"\ldots")
PLUS = Math(" + ", " + ")
MINUS = Math(" − ", " - ")
TIMES = Math("·", r" \cdot ")
EQUALS = Math(" = ", " = ")
DEFINED_AS = Math(" ≜ ", r" \triangleq ")
