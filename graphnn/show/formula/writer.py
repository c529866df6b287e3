"""Writing terms out, with the fewest brackets, and with what is shared or long defined apart."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache

from graphnn.show.formula.names import Names
from graphnn.show.formula.spelling import ELLIPSIS, MINUS, PLUS, TIMES, Math
from graphnn.show.formula.terms import Kind, Level, Term, cores_and_uses, unsigned

_PLACE = re.compile(r"(?P<brackets>⦅)?‹(?P<position>\d+)(?::(?P<needs>\w+)|(?P<rest>…))?›⦆?")
_ELEMENTWISE = Math(" ⊙ ", r" \odot ")
_COMMA = Math(", ", ", ")


class Writer:
    """Writes terms, and collects the definitions that they need.

    Parameters
    ----------
    names
        The names in use, which those of definitions avoid.
    most
        The most terms to write of one sum, product or list.
    longest
        A part with more pieces than this is defined apart. That also bounds the depth of recursion.
    """

    def __init__(self, names: Names, digits: int, most: int | None, longest: int = 40) -> None:
        self._names, self._digits, self._most, self._longest = names, digits, most, longest
        self._apart: set[Term] = set()
        self._name_of: dict[Term, Math] = {}
        self._waiting: deque[Term] = deque()

    def write(self, term: Term) -> Math:
        """The term, in which shared and long parts go by names that `definitions` then explains."""
        self._set_apart(term)
        return self.inline(term)

    def definitions(self) -> Iterator[tuple[Math, Math]]:
        """Each name that has been used, with what it stands for."""
        while self._waiting:
            term = self._waiting.popleft()
            yield self._name_of[term], self._spelled(term)

    def _set_apart(self, root: Term) -> None:
        """Decide which parts get a definition: those that repeat, and those that are too long."""
        order, uses = cores_and_uses(root)
        self._apart.update(term for term in order if uses[term] > 1 and not term.is_short)
        sizes: dict[Term, int] = {}
        for term in order:
            for part in term.parts:
                if sizes[part.core] > self._longest and not _continues(term, part):
                    self._apart.add(part.core)
            inside = sum(1 if part.core in self._apart else sizes[part.core] for part in term.parts)
            sizes[term] = min(term.size, inside + 1)

    def inline(self, term: Term, needs: Level = Level.ANY) -> Math:
        """The term for a place that needs this level, with nothing more set apart."""
        core = term.core
        if term.kind is Kind.NEGATED:
            written = Math("−", "-").then(self.inline(core, Level.QUOTIENT))
        elif core in self._apart:
            if core not in self._name_of:
                self._name_of[core] = self._names.unused("u")
                self._waiting.append(core)
            written = self._name_of[core]
        else:
            written = self._spelled(core)
        return written if self._level(term) >= needs else written.bracketed()

    def _level(self, term: Term) -> Level:
        if term.kind is Kind.NUMBER and "e" in self._spelled(term).text:
            return Level.PRODUCT  # 2 × 10⁹
        return Level.ATOM if term.kind is not Kind.NEGATED and term.core in self._apart else term.level

    def _spelled(self, term: Term) -> Math:
        match term.kind:
            case Kind.NUMBER:
                return (
                    Math("π", r"\pi")
                    if term.magnitude == math.pi
                    else Math.numbers(term.magnitude, self._digits)
                )
            case Kind.SUM:
                return self._sum(term)
            case Kind.PRODUCT:
                return self._product(term)
            case Kind.FORM:
                return self._form(term)
        return term.math

    def _flattened(self, term: Term, parts: Sequence[Term]) -> list[Term]:
        """The parts of a sum or product, with nested ones of its kind opened up."""
        flat, pending = [], list(parts[::-1])
        while pending:
            part = pending.pop()
            if _continues(term, part) and part.core not in self._apart:
                pending += part.core.parts[::-1]
            else:
                flat.append(part)
        return flat

    def _cut(self, items: Sequence[Term], noun: str) -> Sequence[Term | Math]:
        """The items, with a remark in place of the middle ones if there are too many."""
        if self._most is None or len(items) <= max(self._most, 6):
            return items
        if any(item.math == ELLIPSIS for item in items):
            return [ELLIPSIS, *items[-4:]]  # not all were read, so they cannot be counted
        return [*items[:4], Math.words(f"… {len(items) - 5:,} more {noun} …"), items[-1]]

    def _sum(self, term: Term) -> Math:
        first, *others = self._cut(self._flattened(term, term.parts), "terms")
        pieces = [first if isinstance(first, Math) else self.inline(first, Level.SUM)]
        for other in others:
            if isinstance(other, Math):
                pieces += [PLUS, other]
            else:
                minus, rest = unsigned(other)
                pieces += [MINUS if minus else PLUS, self.inline(rest, Level.QUOTIENT)]
        return pieces[0].then(*pieces[1:])

    def _product(self, term: Term) -> Math:
        over, under = self._flattened(term, term.over), self._flattened(term, term.under)
        if not under:
            return self._factors(over)
        top, bottom = (
            self.inline(side[0]) if len(side) == 1 else self._factors(side) for side in (over, under)
        )
        left = self._bracketed_below(Level.PRODUCT, top, over)
        right = self._bracketed_below(Level.POWER, bottom, under)
        return Math(f"{left}/{right}", rf"\frac{{{top.latex}}}{{{bottom.latex}}}")

    def _bracketed_below(self, needs: Level, written: Math, factors: Sequence[Term]) -> str:
        """One side of a quotient as text, which unlike a built-up fraction needs brackets."""
        level = self._level(factors[0]) if len(factors) == 1 else Level.PRODUCT
        return written.text if level >= needs else f"({written.text})"

    def _factors(self, factors: Sequence[Term]) -> Math:
        """⊙ stands before each array but the first, and · elsewhere."""
        arrays = sum(bool(factor.shape) or factor.level is Level.MATRIX for factor in factors)
        needs = Level.POWER if arrays > 1 else Level.PRODUCT
        pieces, after_array = [], False
        for factor in self._cut(factors, "factors"):
            is_array = isinstance(factor, Term) and bool(factor.shape)
            pieces.append(_ELEMENTWISE if is_array and after_array else TIMES)
            pieces.append(factor if isinstance(factor, Math) else self.inline(factor, needs))
            after_array |= is_array
        return pieces[1].then(*pieces[2:]) if pieces else Math("1", "1")

    def _form(self, term: Term) -> Math:
        """The template with its places filled; see `terms.form`."""

        @cache
        def content(position: int, and_the_rest: bool) -> Math:
            listed = self._cut(term.parts[position:], "items") if and_the_rest else [term.parts[position]]
            return _COMMA.join(part if isinstance(part, Math) else self.inline(part) for part in listed)

        def filled(place: re.Match[str]) -> Math:
            position, needs = int(place["position"]), Level[place["needs"] or "ANY"]
            written = content(position, bool(place["rest"]))
            is_loose = needs > Level.ANY and self._level(term.parts[position]) < needs
            return written.bracketed() if is_loose or place["brackets"] else written

        return Math(
            _PLACE.sub(lambda place: filled(place).text, term.math.text),
            _PLACE.sub(lambda place: filled(place).latex, term.math.latex),
        )


def _continues(term: Term, part: Term) -> bool:
    """Whether a part runs on in the same sum or product, without brackets."""
    if part.kind is Kind.NEGATED or part.core.kind is not term.kind:
        return False
    return term.kind is Kind.SUM or (term.kind is Kind.PRODUCT and part.level is Level.PRODUCT)
