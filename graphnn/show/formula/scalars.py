"""How elementwise operations are written, and any operation that has no notation of its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphnn.graph import Constant, Node, Op, Shape
from graphnn.graph.origin import FORWARD
from graphnn.ops import arithmetic, exponential, logic, trigonometric
from graphnn.show import text
from graphnn.show.formula import textbook
from graphnn.show.formula.algebra import ONE, ZERO, added, difference, joint_shape, power, product
from graphnn.show.formula.spelling import Math
from graphnn.show.formula.terms import Kind, Level, Term, atom, form, negated, number, value_of, words

Notation: TypeAlias = Callable[..., Term]
"""Takes a node and then the terms of its operands."""

_CALL = Math("‹0›(‹1…›)", "‹0›⦅‹1…›⦆")
_RELATION = Math("‹1:SUM› ‹0› ‹2:SUM›", r"‹1:SUM› \mathrel{‹0›} ‹2:SUM›")
_CONNECTIVE = Math("‹1:NOT› ‹0› ‹2:NOT›", r"‹1:NOT› \mathbin{‹0›} ‹2:NOT›")
_INFIX = Math("‹1:POWER› ‹0› ‹2:POWER›", r"‹1:POWER› \mathbin{‹0›} ‹2:POWER›")
_PREFIX = Math("‹0›‹1:ATOM›", "‹0› ‹1:ATOM›")
_TRUTH = Math("[‹0›]", "[‹0›]")
_OPPOSITES = {"<": "≥", "≥": "<", ">": "≤", "≤": ">", "=": "≠", "≠": "="}
_MOST_CASES = 8

IDENTITY = Math("𝐈", r"\mathbf{I}")


def is_derived(node: Node) -> bool:
    """Whether differentiation built the node, or the one that it is a copy of."""
    source, phase = node.origin
    while isinstance(source, Node) and phase == FORWARD:
        source, phase = source.origin
    return isinstance(source, Node)


def function_name(typed: str) -> Math:
    """The name of a function: a letter is written as any name is, and a word stays as typed (log10)."""
    parts = text.name_parts(typed)
    return Math.name(typed) if parts and text.is_letter(parts[0]) else Math.words(typed)


def call(name: str, arguments: Sequence[Term], shape: Shape, /, **settings: Any) -> Term:
    """name(arguments, key=setting)."""
    shown = [words(f"{key}={_setting(value)}") for key, value in settings.items()]
    return form(_CALL, [atom(function_name(name)), *arguments, *shown], shape)


def _setting(value: Any) -> str:
    if isinstance(value, float | np.ndarray):
        return text.numbers(value, 6)
    written = re.sub(r"-(?=\d)", text.MINUS, str(value))
    return written if len(written) <= 40 else written[:39] + "…"


def by_symbol(node: Node, operands: Sequence[Term], shape: Shape, /, **settings: Any) -> Term:
    """Any operation: a sign stands before or between its operands, and a word is called."""
    sign = node.op.symbol
    if settings or len(operands) not in (1, 2) or len(sign) > 2 or any(map(str.isalnum, sign)):
        return call(sign, operands, shape, **settings)
    parts = [words(sign), *operands]
    if len(operands) == 1:
        return form(_PREFIX, parts, shape, Level.POWER)
    if node.op.dtype is not bool:
        return form(_INFIX, parts, shape, Level.RELATION)
    if sign in _OPPOSITES:
        return form(_RELATION, parts, shape, Level.RELATION)
    return form(_CONNECTIVE, parts, shape, Level.LOGIC)


def as_number(term: Term) -> Term:
    """A condition in arithmetic is 1 or 0, which square brackets say."""
    is_condition = term.core.math in (_RELATION, _CONNECTIVE) and term.kind is not Kind.NEGATED
    return form(_TRUTH, [term], term.shape) if is_condition else term


def as_condition(term: Term) -> Term:
    """Undoes `as_number`."""
    return term.core.parts[0] if term.core.math is _TRUTH and term.kind is not Kind.NEGATED else term


def _opposite(condition: Term) -> Term:
    if condition.core.math is _RELATION and condition.kind is not Kind.NEGATED:
        sign, *sides = condition.core.parts
        flipped = words(_OPPOSITES[sign.math.text])
        return form(_RELATION, [flipped, *sides], condition.shape, Level.RELATION)
    return form(_PREFIX, [words("¬"), condition], condition.shape, Level.POWER)


def _cases_template(count: int) -> Math:
    """Each value stands after a bar that carries its condition."""
    texts = [f"|^(‹{2 * case}›) ‹{2 * case + 1}›" for case in range(count)] + [f"|^otherwise ‹{2 * count}›"]
    rows = [rf"\big|^{{\,‹{2 * case}›}} & ‹{2 * case + 1}›" for case in range(count)]
    table = r" \\ ".join([*rows, rf"\big|^{{\,\mathrm{{otherwise}}}} & ‹{2 * count}›"])
    return Math(f"{{{'; '.join(texts)}}}", rf"\left\{{\begin{{array}}{{ll}} {table} \end{{array}}\right\}}")


_CASES = [_cases_template(count) for count in range(_MOST_CASES + 1)]


def _where(node: Node, condition: Term, then: Term, otherwise: Term) -> Term:
    """Cases; or a plainer form for a fixed mask, an identity matrix or a bare condition."""
    condition = as_condition(condition)
    if then is otherwise or value_of(condition) is not None:
        return otherwise if condition is ZERO else then
    mask = node.predecessors[0]
    if isinstance(mask, Constant) and otherwise is ZERO and np.isin(mask.value, (0, 1)).all():
        return product([condition, then])
    if then is ONE and otherwise is ZERO and _is_diagonal(mask):
        return atom(IDENTITY, mask.shape)
    if mask.dtype is bool and {then, otherwise} == {ONE, ZERO}:
        return as_number(condition if then is ONE else _opposite(condition))
    rest = otherwise.parts if otherwise.math in _CASES[:-1] else [otherwise]
    parts = [condition, then, *rest]
    return form(_CASES[len(parts) // 2], parts, joint_shape(parts))


def _is_diagonal(mask: Node) -> bool:
    """Whether this is the stack of basis vectors with which a Jacobian starts."""
    sides = [side.value for side in mask.predecessors if isinstance(side, Constant)]
    if mask.op is not logic.equal or len(sides) != 2 or mask.ndim != 2:
        return False
    places = np.arange(mask.shape[0])
    return np.array_equal(sides[0], places[:, None]) and np.array_equal(sides[1], places)


def _enclosed(in_text: str, in_latex: str, level: Level = Level.ATOM) -> Notation:
    return lambda node, x: form(Math(in_text, in_latex), [x], x.shape, level)


def _power(node: Node, base: Term, exponent: Term) -> Term:
    return ONE if exponent is ZERO and is_derived(node) else power(base, exponent)


NOTATIONS: dict[Op, Notation] = {
    arithmetic.add: lambda node, x, y: added([x, y], is_derived(node)),
    arithmetic.subtract: lambda node, x, y: difference(x, y, is_derived(node)),
    arithmetic.multiply: lambda node, x, y: product([x, y], tidy=is_derived(node)),
    arithmetic.chain: lambda node, x, y: product([x, y], tidy=True),
    arithmetic.divide: lambda node, x, y: product([x], [y], is_derived(node)),
    arithmetic.negative: lambda node, x: negated(x),
    arithmetic.positive: lambda node, x: x,
    arithmetic.power: _power,
    textbook.power: _power,
    textbook.spread: lambda node, o: product([o, difference(ONE, o)], tidy=True),
    arithmetic.square: lambda node, x: power(x, number(2)),
    **dict.fromkeys((arithmetic.sqrt, textbook.sqrt), _enclosed("√‹0:ATOM›", r"\sqrt{‹0›}", Level.POWER)),
    arithmetic.cbrt: _enclosed("∛‹0:ATOM›", r"\sqrt[3]{‹0›}", Level.POWER),
    arithmetic.absolute: _enclosed("|‹0›|", r"\left|‹0›\right|"),
    arithmetic.floor: _enclosed("⌊‹0›⌋", r"\left\lfloor ‹0› \right\rfloor"),
    arithmetic.ceil: _enclosed("⌈‹0›⌉", r"\left\lceil ‹0› \right\rceil"),
    exponential.log1p: lambda node, x: call("ln", [added([ONE, x])], x.shape),
    exponential.expm1: lambda node, x: difference(call("exp", [x], x.shape), ONE),
    arithmetic.one_minus_square: lambda node, x: difference(ONE, power(x, number(2))),
    exponential.exp2: lambda node, x: power(number(2), x),
    trigonometric.arctan_slope: lambda node, x: product([], [added([ONE, power(x, number(2))])]),
    trigonometric.direction_cosine: lambda node, x, y: product([x], [call("hypot", [x, y], node.shape)]),
    logic.logical_not: lambda node, x: as_number(_opposite(as_condition(x))),
    logic.where: _where,
}
