"""Terms: mathematics as it is written, between the graph and the page.

Equal terms are one object, so `is` finds what repeats. A term may have fewer axes than the node that
it stands for, since broadcasting is left unwritten.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from weakref import WeakValueDictionary

from graphnn.graph import Shape
from graphnn.show.formula.spelling import NOTHING, Math
from graphnn.show.walk import parts_first

Level = IntEnum("Level", "ANY LOGIC NOT RELATION SUM QUOTIENT PRODUCT MATRIX POWER ATOM")
"""How tightly a term binds. It gets brackets where its place asks for a higher level."""


class Kind(Enum):
    NUMBER = auto()
    ATOM = auto()  # fixed text, such as the name of a function
    SYMBOL = auto()  # what stands for a node
    FORM = auto()  # parts in a template
    NEGATED = auto()
    SUM = auto()
    PRODUCT = auto()  # perhaps with divisors
    SHARED = auto()  # a part that is used again elsewhere, and so must stay in one piece


_LARGEST_COUNT = 1 << 30


@dataclass(eq=False, repr=False, slots=True, weakref_slot=True)
class Term:
    kind: Kind
    parts: tuple[Term, ...]
    shape: Shape
    level: Level
    magnitude: float
    """A number's value, which is never negative."""
    math: Math
    """An atom's or a symbol's spelling, or a form's template."""
    over_count: int
    """How many of a product's parts stand over the line."""
    size: int = field(init=False)
    """How many pieces it has, if nothing is defined apart."""
    symbols: int = field(init=False)
    """How many of those pieces are symbols."""

    def __post_init__(self) -> None:
        size, symbols = int(self.kind not in (Kind.NEGATED, Kind.SHARED)), int(self.kind is Kind.SYMBOL)
        for part in self.parts:
            size += part.size
            symbols += part.symbols
        self.size, self.symbols = min(size, _LARGEST_COUNT), min(symbols, _LARGEST_COUNT)

    @property
    def over(self) -> tuple[Term, ...]:
        """A product's factors."""
        return self.parts[: self.over_count]

    @property
    def under(self) -> tuple[Term, ...]:
        """A product's divisors."""
        return self.parts[self.over_count :]

    @property
    def is_short(self) -> bool:
        """Whether it is easier to read again, as 1 − o is, than to look up."""
        return not self.parts or (self.symbols <= 1 and self.size <= 5)

    @property
    def core(self) -> Term:
        """The term without its sign."""
        inner = self
        while inner.kind in (Kind.NEGATED, Kind.SHARED):
            inner = inner.parts[0]
        return inner


_made: WeakValueDictionary[Hashable, Term] = WeakValueDictionary()


def make(
    kind: Kind,
    parts: Sequence[Term] = (),
    shape: Shape = (),
    level: Level = Level.ATOM,
    *,
    magnitude: float = 0.0,
    math: Math = NOTHING,
    over_count: int = 0,
    identity: Hashable = None,
) -> Term:
    """The one term with these fields. `identity` tells apart terms that only look the same."""
    fields = (kind, tuple(parts), shape, level, magnitude, math, over_count)
    term = _made.get((fields, identity))
    if term is None:
        term = _made[fields, identity] = Term(*fields)
    return term


def number(value: float) -> Term:
    return signed(value < 0, make(Kind.NUMBER, magnitude=abs(float(value))))


def value_of(term: Term) -> float | None:
    """The value of a plain number; None for any other term."""
    if term.core.kind is not Kind.NUMBER:
        return None
    return -term.core.magnitude if term.kind is Kind.NEGATED else term.core.magnitude


def atom(math: Math, shape: Shape = (), identity: Hashable = None) -> Term:
    return make(Kind.ATOM, shape=shape, math=math, identity=identity)


def words(typed: str) -> Term:
    """An atom that is written upright, as it is typed."""
    return atom(Math.words(typed))


def symbol(math: Math, shape: Shape, identity: Hashable, level: Level = Level.ATOM) -> Term:
    return make(Kind.SYMBOL, shape=shape, level=level, math=math, identity=identity)


def form(template: Math, parts: Sequence[Term], shape: Shape, level: Level = Level.ATOM) -> Term:
    """Parts in a template, where ‹0› is the first, ‹0:SUM› asks for a level, and ‹1…› lists the rest.

    ⦅‹0›⦆ is in brackets that grow with it. A template is never made of users' text,
    which enters only as an atom.
    """
    return make(Kind.FORM, parts, shape, level, math=template)


def negated(term: Term) -> Term:
    if term.kind is Kind.NEGATED:
        return term.parts[0]
    return term if value_of(term) == 0 else make(Kind.NEGATED, [term], term.shape, Level.SUM)


def unsigned(term: Term) -> tuple[bool, Term]:
    """Whether the term has a minus sign, and the rest of it."""
    return (True, term.parts[0]) if term.kind is Kind.NEGATED else (False, term)


def signed(minus: bool, term: Term) -> Term:
    return negated(term) if minus else term


def shared(term: Term) -> Term:
    """The term, kept from merging into the sum or product around it."""
    minus, rest = unsigned(term)
    if rest.is_short or rest.kind is Kind.SHARED:
        return term
    return signed(minus, make(Kind.SHARED, [rest], rest.shape, rest.level))


def cores_and_uses(root: Term) -> tuple[list[Term], Counter[Term]]:
    """The unsigned terms that make up the root, each after its parts, and how often each is used."""
    order = list(parts_first(root.core, lambda term: [part.core for part in term.parts]))
    return order, Counter(part.core for term in order for part in term.parts)
