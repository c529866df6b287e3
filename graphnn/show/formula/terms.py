"""Terms: mathematics as it is written, between the graph and the page.

Equal terms are one object, so `is` finds what repeats. A term may have fewer axes than the node that
it stands for, since broadcasting is left unwritten.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from graphnn.graph import Shape
from graphnn.show import text

Level = IntEnum("Level", "ANY LOGIC NOT RELATION SUM QUOTIENT PRODUCT MATRIX POWER ATOM")
"""How tightly a term binds. It gets brackets where its place asks for a higher level."""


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
        return Math("", "").join((self, *pieces))


ELLIPSIS = Math("…", r"\ldots")


class Kind(Enum):
    """What a term is, and with that what its `data` holds."""

    NUMBER = auto()  # its value, never negative
    ATOM = auto()  # a Math, and what tells it from others that look the same
    FORM = auto()  # a Math of templates
    NEGATED = auto()
    SUM = auto()
    PRODUCT = auto()  # how many of the parts stand over the line
    SHARED = auto()  # a part that is used again elsewhere, and so must stay in one piece


class Term:
    """`size` and `symbols` count all pieces, and the names among them, as if nothing were defined apart."""

    __slots__ = ("__weakref__", "data", "kind", "level", "parts", "shape", "size", "symbols")

    def __init__(self, kind: Kind, parts: tuple[Term, ...], data: Any, shape: Shape, level: Level) -> None:
        self.kind, self.parts, self.data, self.shape, self.level = kind, parts, data, shape, level
        own = int(kind not in (Kind.NEGATED, Kind.SHARED))
        self.size: int = min(own + sum(part.size for part in parts), 1 << 30)
        self.symbols: int = min(sum(part.symbols for part in parts), 1 << 30)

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


def make(kind: Kind, parts: Sequence[Term], data: Hashable, shape: Shape, level: Level) -> Term:
    key = (kind, tuple(parts), data, shape, level)
    term = _made.get(key)
    if term is None:
        term = _made[key] = Term(*key)
    return term


def number(value: float) -> Term:
    size = make(Kind.NUMBER, (), abs(float(value)), (), Level.ATOM)
    return negated(size) if value < 0 else size


def value_of(term: Term) -> float | None:
    """The value of a plain number; None for any other term."""
    if term.core.kind is not Kind.NUMBER:
        return None
    return float(-term.core.data if term.kind is Kind.NEGATED else term.core.data)


def atom(math: Math, shape: Shape = (), identity: Hashable = None, level: Level = Level.ATOM) -> Term:
    """Fixed text, such as the name of a function."""
    return make(Kind.ATOM, (), (math, identity), shape, level)


def symbol(math: Math, shape: Shape, identity: Hashable, level: Level = Level.ATOM) -> Term:
    """What stands for a node."""
    term = atom(math, shape, identity, level)
    term.symbols = 1
    return term


def form(template: Math, parts: Sequence[Term], shape: Shape, level: Level = Level.ATOM) -> Term:
    """Parts in a template, where ‹0› is the first, ‹0:SUM› asks for a level, and ‹1…› lists the rest.

    ⦅‹0›⦆ is in brackets that grow with it. A template is never made of users' text,
    which enters only as an atom.
    """
    return make(Kind.FORM, parts, template, shape, level)


def negated(term: Term) -> Term:
    if term.kind is Kind.NEGATED:
        return term.parts[0]
    return term if value_of(term) == 0 else make(Kind.NEGATED, [term], None, term.shape, Level.SUM)


def unsigned(term: Term) -> tuple[bool, Term]:
    """Whether the term has a minus sign, and the rest of it."""
    return (True, term.parts[0]) if term.kind is Kind.NEGATED else (False, term)


def signed(minus: bool, term: Term) -> Term:
    return negated(term) if minus else term


def shared(term: Term) -> Term:
    minus, rest = unsigned(term)
    if rest.is_short or rest.kind is Kind.SHARED:
        return term
    return signed(minus, make(Kind.SHARED, [rest], None, rest.shape, rest.level))


_Item = TypeVar("_Item", bound=Hashable)


def parts_first(root: _Item, parts: Callable[[_Item], Iterable[_Item]]) -> Iterator[_Item]:
    """All that `root` is made of, once each, left to right, and each after its parts."""
    seen, path = {root}, [(root, iter(parts(root)))]
    while path:
        for part in path[-1][1]:
            if part not in seen:
                seen.add(part)
                path.append((part, iter(parts(part))))
                break
        else:
            yield path.pop()[0]


def cores_and_uses(root: Term) -> tuple[list[Term], Counter[Term]]:
    """The unsigned terms that make up the root, each after its parts, and how often each is used."""
    order = list(parts_first(root.core, lambda term: [part.core for part in term.parts]))
    return order, Counter(part.core for term in order for part in term.parts)
