"""Putting a derivation into symbols, formulas and numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from graphnn.graph import Constant, Node
from graphnn.show import text
from graphnn.show.explain.derivation import Derivation, Factor, Step, Term
from graphnn.show.explain.evaluation import agrees, evaluate
from graphnn.show.explain.glossary import MOST_NODES, Glossary
from graphnn.show.explain.layout import Block, Column, Equation, Page, cut_note
from graphnn.show.formula.algebra import power
from graphnn.show.formula.reader import Reader
from graphnn.show.formula.rederive import with_textbook_derivatives
from graphnn.show.formula.spelling import DEFINED_AS, EQUALS, MINUS, PLUS, TIMES, Math
from graphnn.show.formula.terms import number

_TWO = Math("2", "2")
_MOST_ROWS = 4
"""The numbers of more rows are summed up."""


class Wording:
    """Formulas are written first, since they decide which nodes need a value; `page` adds the numbers."""

    def __init__(self, derivation: Derivation, glossary: Glossary) -> None:
        self._derivation, self._glossary = derivation, glossary
        self._naming, self._digits = glossary.naming, glossary.digits
        self._reader, self._writer = glossary.reader, glossary.writer
        self._labels = {goal: f"({number})" for number, goal in enumerate(derivation.steps, 1)}
        self._columns = {factor: self._column(factor) for factor in derivation.factors}

    def _column(self, factor: Factor) -> Column:
        symbol, letter, formula = self._naming.derivative(factor.top, factor.bottom), None, None
        if role := self._naming.role(factor.top, factor.bottom):
            letter = self._naming.letter(role, factor.top, factor.bottom[0])
        if factor.goal:
            label = self._labels.get(factor.goal)
            formula = Math.words(f"see {label}" if label else "not shown")
        elif factor.hop:
            node = factor.hop.derivative(
                len(factor.bottom), lambda link, n: link.written(n, self._naming.has_name)
            )
            term = self._reader.term(Constant(0) if node is None else node, opened=False, most=MOST_NODES)
            formula = self._writer.write(power(term, number(factor.power)))
        else:
            formula = self._mixed(factor)
        if factor.power == 2:
            symbol, letter = symbol.bracketed().squared(), letter and letter.squared()
        return Column(symbol, letter, formula)

    def _mixed(self, factor: Factor) -> Math | None:
        """A mixed derivative may span the whole graph, so it gets a formula only where that is short."""
        if factor.node is None or any(element.index for element in factor.bottom):
            return None
        node, originals = with_textbook_derivatives(factor.node, most=MOST_NODES)
        reader = Reader(lambda copy: self._naming(originals.get(copy, copy)), self._glossary.formula_digits)
        term = reader.term(node, most=MOST_NODES)
        return self._writer.write(term) if term.size <= 30 else None

    def _number(self, value: Any) -> Math | None:
        return None if value is None else Math.numbers(value, self._digits, _MOST_ROWS)

    def page(self, feed: Mapping[Node, Any] | None) -> Page:
        shown = self._glossary.close()
        values = (
            {} if feed is None else dict(zip(shown, evaluate(self._derivation, feed, shown), strict=True))
        )
        equations = [self._equation(step) for step in self._derivation.steps.values()]
        return Page(equations, [*self._deltas(), *self._glossary.lines(values)], list(self._notes()))

    def _equation(self, step: Step) -> Equation:
        y, (element, order) = self._derivation.y, step.goal
        blocks = [self._block(term, step) for term in step.terms]
        if step.more != 0 or step.rest is not None:
            blocks.append(self._rest(step))
        totals = []
        if not blocks:
            totals = [Math.numbers(element == y and order == 1, self._digits)]
        elif len(blocks) > 1 and step.value is not None:
            addends = [] if np.ndim(step.value) else [self._sum([*(t.value for t in step.terms), step.rest])]
            totals = [*addends, Math.numbers(step.value, self._digits, _MOST_ROWS)]
        label = self._labels[step.goal] if len(self._labels) > 1 else ""
        return Equation(label, self._naming.heading(y, element, order), blocks, totals)

    def _block(self, term: Term, step: Step) -> Block:
        columns = [self._columns[f]._replace(number=self._number(f.value)) for f in term.factors]
        if term.is_cross:
            columns.insert(0, Column(_TWO, number=None if term.value is None else _TWO))
        is_direct = len(step.terms) > 1 and term.factors[-1].top == self._derivation.y
        remark = "cross term" if term.is_cross else "the direct link alone" if is_direct else ""
        result = self._number(term.value) if len(columns) > 1 or term.over_rows else None
        return Block(columns, result, term.over_rows, remark)

    def _rest(self, step: Step) -> Block:
        """What stands for the terms that are cut, or for the cross terms between rows."""
        if step.more == 0:
            return Block([Column(Math.words("pairs of rows"))], self._number(step.rest), remark="cross terms")
        count = "the other" if step.more is None else f"{step.more:,} more"
        words = (
            f"… {count} terms" if step.goal.order == 1 else f"… {count} successors, with their cross terms"
        )
        return Block([Column(Math.words(words))], self._number(step.rest))

    def _sum(self, values: list[Any]) -> Math:
        first, *others = (value for value in values if value is not None)
        signed = [(MINUS if v < 0 else PLUS).then(Math.numbers(abs(v), self._digits)) for v in others]
        return Math.numbers(first, self._digits).then(*signed)

    def _deltas(self) -> Iterator[Math]:
        """δ = A·B for each neuron whose two factors are shown."""
        seen = {goal.element for goal in self._labels if goal.order == 1}
        for step in self._derivation.steps.values():
            for a, b in (pair for term in step.terms for pair in pairwise(term.factors)):
                roles = [self._naming.role(factor.top, factor.bottom) for factor in (a, b)]
                if roles == ["A", "B"] and b.bottom[0] not in seen:
                    seen.add(b.bottom[0])
                    product = TIMES.join(filter(None, (self._columns[factor].letter for factor in (a, b))))
                    slope = self._naming.derivative(a.top, b.bottom)
                    line = self._naming.letter("δ", a.top, b.bottom[0]).then(
                        DEFINED_AS, slope, EQUALS, product
                    )
                    with np.errstate(all="ignore"):
                        yield self._glossary.valued(line, None if a.value is None else a.value * b.value)

    def _notes(self) -> Iterator[str]:
        steps = list(self._derivation.steps.values())
        first = steps[0]
        if self._derivation.is_cut:
            yield cut_note(len(steps))
        if any(step.more != 0 for step in steps):
            yield "Long sums are cut. Pass a larger terms= to see more of them."
        if not first.terms and first.goal.element != self._derivation.y:
            yield (
                "No path carries this derivative." if first.goal.order == 1 else "No path has any curvature."
            )
        if first.value is None:
            return
        if any(np.ndim(factor.value) for factor in self._derivation.factors):
            yield "A list holds one number for each row. Feed a single row to follow it alone."
        if any(_has_unselected_nan(term) for step in steps for term in step.terms):
            yield "A branch that is not selected adds 0, even where one of its factors is not finite."
        if not agrees(first):
            value = text.numbers(first.engine_value, self._digits, _MOST_ROWS)
            yield (
                f"The engine gives {value}: it uses a stable form, where these factors overflow, cancel or "
                "meet at a kink."
            )


def _has_unselected_nan(term: Term) -> bool:
    return np.isfinite(term.value).all() and not all(np.isfinite(f.value).all() for f in term.factors)
