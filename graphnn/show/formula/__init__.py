"""formula and latex: a node as a person would write it."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

from graphnn.graph import Input, Node, Op, Parameter, upstream
from graphnn.graph.compose import name_of
from graphnn.show import text
from graphnn.show.formula.names import Names
from graphnn.show.formula.reader import Reader
from graphnn.show.formula.rederive import with_textbook_derivatives
from graphnn.show.formula.scalars import function_name
from graphnn.show.formula.spelling import DEFINED_AS, EQUALS, Math
from graphnn.show.formula.writer import Writer

__all__ = ["brief", "formula", "latex", "notebook_latex"]

_COMPOSED = Math(" ∘ ", r" \circ ")


def formula(node: Any, *, define: bool = False, digits: int = 6, limit: int | None = 30) -> str:
    """A node as mathematics, in terms of its named nodes.

    An unnamed part that is used more than once, or is very long, is defined on a line of its own.

    Parameters
    ----------
    node
        A node; or a composition or layered network, which is written with ∘ in reading order.
    define
        Whether to define the named nodes too.
    digits
        The significant digits of numbers; 17 is exact.
    limit
        The most definitions, and the most terms of one sum, before the rest is left out with a remark.
        None writes everything.

    Examples
    --------
    >>> import graphnn as gn
    >>> x, z, w = gn.Input("x"), gn.Input("z"), gn.Parameter("w", 0.5)
    >>> o = gn.logistic(w * x).named("o")
    >>> print(gn.formula(gn.grad((o - z) ** 2 / 2, w), define=True))
    (o − z)·o·(1 − o)·x
    where
      o ≜ σ(w·x)
    """
    main, *definitions = _lines(node, define, digits, limit)
    return "\n".join([main.text, *["where"] * bool(definitions), *(f"  {line.text}" for line in definitions)])


def latex(node: Any, *, define: bool = False, digits: int = 6, limit: int | None = 30) -> str:
    r"""`formula` as LaTeX for math mode, with amsmath and amssymb.

    Examples
    --------
    >>> import graphnn as gn
    >>> print(gn.latex(gn.Input("theta_1") ** 2 / 2))
    \frac{\theta_{1}^{2}}{2}
    """
    return _aligned(_lines(node, define, digits, limit))


def notebook_latex(node: Node) -> str:
    """What a notebook shows for a node: its name, if it has one, and its formula or a parameter's value."""
    main, *definitions = _lines(node, define=False, digits=6, limit=12)
    if node.name and node.predecessors:
        main = Math.name(node.name).then(DEFINED_AS, main)
    elif isinstance(node, Parameter):
        main = main.then(EQUALS, Math.numbers(node.value, digits=6, most=12))
    elif isinstance(node, Input) and node.shape:
        sizes = r" \times ".join(map(str, node.shape))
        main = main.then(Math("", rf" \in \mathbb{{{'Z' if node.dtype is int else 'R'}}}^{{{sizes}}}"))
    return rf"$\displaystyle {_aligned([main, *definitions])}$"


def brief(node: Node, labels: Mapping[Node, str] | None = None, length: int = 60) -> str:
    """A node's formula on one line of at most `length` characters, whatever the size of its graph.

    Other nodes go by their `labels`, which are used as they are, or else by their names. What does not
    fit becomes "…".

    Examples
    --------
    >>> import graphnn as gn
    >>> x = gn.Input("x")
    >>> u = gn.exp(x * x + 1)
    >>> brief(u * x, {u: "#1"}), brief(u * x, length=10)
    ('#1·x', 'exp(…)·x')
    """
    names, given = Names(), labels or {}
    node, originals = with_textbook_derivatives(node, most=200)

    def label(copy: Node) -> Math | None:
        original = originals.get(copy, copy)
        return Math.words(given[original]) if original in given else names(original)

    reader = Reader(label, digits=4)
    writer = Writer(names, digits=4, most=None)
    line = f"{text.printable(node.op.symbol)}(…)"
    most = min(2 * length, 200)
    while most:  # read fewer and fewer nodes, until the formula fits
        term = reader.whole_formula(node, most)
        if term.size <= min(2 * length, 120):
            line = writer.inline(term).text
            if len(line) <= length:
                break
        most = most * 3 // 4
    return line if len(line) <= length else line[: max(length - 1, 0)] + "…"[:length]


def _lines(thing: Any, define: bool, digits: int, limit: int | None) -> list[Math]:
    """The formula, and then its definitions."""
    if operator.index(digits) < 1 or (limit is not None and operator.index(limit) < 1):
        raise ValueError(f"digits and limit are at least 1, but got digits={digits!r} and limit={limit!r}.")
    if not isinstance(thing, Node):
        return [_composed(thing)]
    root, _ = with_textbook_derivatives(thing)
    names = Names(upstream([root]))
    reader = Reader(names, digits)
    writer = Writer(names, digits, limit)
    main = writer.write(reader.whole_formula(root))

    def named_nodes() -> Iterator[tuple[Math, Math]]:
        for node in names.in_order:  # the list grows as definitions bring in more names
            if node.predecessors and node is not root:
                yield names.of[node], writer.write(reader.term(node))
                yield from writer.definitions()

    definitions = chain(writer.definitions(), named_nodes() if define else ())
    lines = [main, *map(DEFINED_AS.join, islice(definitions, limit))]
    if next(definitions, None):
        lines.append(Math.words("… and more definitions; limit=None writes them all"))
    return lines


def _aligned(lines: list[Math]) -> str:
    main, *definitions = lines
    if not definitions:
        return main.latex
    first, *others = (line.latex for line in definitions)
    rows = [f"& {main.latex}", rf"\text{{where}} \quad & {first}", *(f"& {other}" for other in others)]
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def _composed(thing: Any) -> Math:
    """An operation's name, or the functions of a composition joined by ∘."""
    if isinstance(thing, Op):
        return function_name(thing.symbol)
    if not getattr(thing, "functions", None):
        raise TypeError(
            f"Expected a node, a composition or a layered network, but got a {type(thing).__name__}. "
            "For a wired network, say .output or .error; for a list or a graph, write each node in turn."
        )
    return _COMPOSED.join(map(_function, thing.functions))


def _function(function: Any) -> Math:
    if isinstance(function, Op) or getattr(function, "functions", None):
        return _composed(function)
    if isinstance(function, Node) and not function.name:
        names = Names()
        term = Reader(names, digits=6).term(function, most=40)
        if term.size <= 40:
            return Writer(names, digits=6, most=None).inline(term).bracketed()
    return function_name(name_of(function))
