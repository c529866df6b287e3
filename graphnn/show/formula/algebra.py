"""Sums, products and powers of terms.

None keeps a ×1, a +0 or a double negation. With `tidy`, which is for what the engine derived, numbers,
like terms and equal factors are collected too; what a user wrote stays as written.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from graphnn.graph import Shape
from graphnn.show import text
from graphnn.show.formula.spelling import Math
from graphnn.show.formula.terms import (
    Kind,
    Level,
    Term,
    form,
    make,
    negated,
    number,
    signed,
    unsigned,
    value_of,
)

ZERO, ONE = number(0), number(1)

_MOST_MERGED = 16
"""Longer sums and products stay nested until they are written, which keeps the work linear."""

_POWER = Math("‹0:ATOM›^‹1:ATOM›", "‹0:ATOM›^{‹1›}")
_WHOLE_POWERS = {n: Math(f"‹0:ATOM›{text.superscript(n)}", _POWER.latex) for n in range(-99, 100)}


def joint_shape(terms: Iterable[Term]) -> Shape:
    shapes = {term.shape for term in terms} - {()}
    return np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())


def power(base: Term, exponent: Term) -> Term:
    value = value_of(exponent)
    if value == 1 or base is ONE:
        return base
    template = _POWER
    if value is not None and value.is_integer():
        minus, base = unsigned(base)
        if minus:
            return signed(value % 2 == 1, power(base, exponent))
        template = _WHOLE_POWERS.get(int(value), _POWER)
    return form(template, [base, exponent], joint_shape([base, exponent]), Level.POWER)


def product(factors: Sequence[Term], divisors: Sequence[Term] = (), tidy: bool = False) -> Term:
    over: list[Term] = []
    under: list[Term] = []
    minus = False
    for given, same, opposite in ((factors, over, under), (divisors, under, over)):
        for term in given:
            flips, term = unsigned(term)
            minus ^= flips
            if term.kind is Kind.PRODUCT and len(term.parts) <= _MOST_MERGED and (tidy or same is over):
                same += term.over
                opposite += term.under
            else:
                same.append(term)
    if tidy and ZERO in over:
        return ZERO
    if tidy:
        over, under = _collected(over, under)
    return signed(minus, _fraction(over, under))


def _fraction(factors: Sequence[Term], divisors: Sequence[Term]) -> Term:
    over, under = _numbers_first(factors), _numbers_first(divisors)
    if len(over) <= 1 and not under:
        return over[0] if over else ONE
    level = Level.QUOTIENT if under else Level.PRODUCT
    return make(Kind.PRODUCT, over + under, joint_shape(over + under), level, over_count=len(over))


def _numbers_first(factors: Sequence[Term]) -> list[Term]:
    return sorted(
        (term for term in factors if term is not ONE), key=lambda term: term.kind is not Kind.NUMBER
    )


def _is_coefficient(term: Term) -> bool:
    """Whether the term is a number that may merge with others. π keeps its name."""
    return term.kind is Kind.NUMBER and term.magnitude != math.pi


def _collected(over: list[Term], under: list[Term]) -> tuple[list[Term], list[Term]]:
    """One number, and one power of each other factor, scalars first."""
    exponents: dict[Term, float] = {}
    for direction, side in ((1, over), (-1, under)):
        for term in side:
            if not _is_coefficient(term):
                base, exponent = _as_power(term)
                exponents[base] = exponents.get(base, 0) + direction * exponent
    bases = sorted(exponents, key=lambda base: bool(base.shape))
    top, bottom = _lowest_terms(
        *([t.magnitude for t in side if _is_coefficient(t)] for side in (over, under))
    )
    return (
        [*map(number, top), *(power(b, number(exponents[b])) for b in bases if exponents[b] > 0)],
        [*map(number, bottom), *(power(b, number(-exponents[b])) for b in bases if exponents[b] < 0)],
    )


def _as_power(term: Term) -> tuple[Term, float]:
    """The term as a base and a number to which it is raised."""
    if term.kind is Kind.FORM and term.math.latex == _POWER.latex:
        exponent = value_of(term.parts[1])
        if exponent is not None and math.isfinite(exponent) and term.parts[0].kind is not Kind.NEGATED:
            return term.parts[0], exponent
    return term, 1


def _lowest_terms(over: list[float], under: list[float]) -> tuple[list[float], list[float]]:
    """The numbers over and under a line as one fraction, unless their product overflows or is zero."""
    top, bottom = math.prod(over, start=1.0), math.prod(under, start=1.0)
    if not (0 < bottom < math.inf and 0 < top / bottom < math.inf):
        return over, under
    if top.is_integer() and bottom.is_integer() and bottom < 1e6:
        common = math.gcd(int(top), int(bottom))
        return [top / common], [bottom / common]
    return [top / bottom], []


def added(terms: Sequence[Term], tidy: bool = False) -> Term:
    if tidy:
        terms = _like_terms_together([addend for term in terms for addend in _addends(term)])
    kept = [term for term in terms if term is not ZERO]
    if tidy and kept and kept[0].kind is Kind.NEGATED:  # a − b reads better than −b + a
        kept.sort(key=lambda term: term.kind is Kind.NEGATED)
    if len(kept) <= 1:
        return kept[0] if kept else ZERO
    return make(Kind.SUM, kept, joint_shape(kept), Level.SUM)


def _addends(term: Term) -> Sequence[Term]:
    return term.parts if term.kind is Kind.SUM and len(term.parts) <= _MOST_MERGED else [term]


def _like_terms_together(terms: list[Term]) -> list[Term]:
    """2·x + y + x becomes 3·x + y."""
    alike: dict[Hashable, list[tuple[Term, float, Term]]] = {}
    for term in terms:
        count, rest = _split_coefficient(
            product([term], tidy=True) if term.core.kind is Kind.PRODUCT else term
        )
        key: Hashable = rest
        if rest.kind is Kind.PRODUCT:  # x·y is like y·x
            key = tuple(sorted((id(part), place < rest.over_count) for place, part in enumerate(rest.parts)))
        alike.setdefault(key, []).append((term, count, rest))
    return [
        first if not others else product([number(count + sum(n for _, n, _ in others)), rest], tidy=True)
        for (first, count, rest), *others in alike.values()
    ]


def _split_coefficient(term: Term) -> tuple[float, Term]:
    """The term as a number times the rest."""
    minus, rest = unsigned(term)
    count = 1.0
    if _is_coefficient(rest):
        count, rest = rest.magnitude, ONE
    elif rest.kind is Kind.PRODUCT and rest.over and _is_coefficient(rest.over[0]):
        count = rest.over[0].magnitude
        rest = _fraction(rest.over[1:], rest.under)
    return -count if minus else count, rest


def difference(left: Term, right: Term, tidy: bool = False) -> Term:
    return added([left, negated(right)], tidy)
