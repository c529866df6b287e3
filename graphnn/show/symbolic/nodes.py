"""from_sympy: a SymPy expression as a node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from graphnn.graph import Constant, Input, Node, as_node
from graphnn.ops import arithmetic, logic, piecewise
from graphnn.ops.kinds import Elementwise
from graphnn.show.symbolic.functions import load_sympy, operations
from graphnn.show.walk import parts_first

_RECIPROCALS = {
    "sec": np.cos,
    "csc": np.sin,
    "cot": np.tan,
    "sech": np.cosh,
    "csch": np.sinh,
    "coth": np.tanh,
}

_Recipe: TypeAlias = tuple[Sequence[Any], Callable[..., Any]]
"""An expression's parts, and the function that builds its node from theirs."""


def from_sympy(expression: Any, nodes: Iterable[Node] | Mapping[Any, Any] = ()) -> Node:
    """A SymPy expression, matrix or array as a node.

    Parameters
    ----------
    expression
        Sums and derivatives in it are worked out first.
    nodes
        The nodes that its symbols stand for: named nodes, or a mapping from symbols or names. Any other
        symbol becomes a new input.

    Examples
    --------
    >>> import graphnn as gn, sympy
    >>> w = gn.Parameter("w", 3.0)
    >>> y = gn.from_sympy(sympy.Symbol("w") ** 2 * sympy.Symbol("x"), [w])
    >>> float(gn.grad(y, w)(x=10))
    60.0
    """
    sympy = load_sympy()
    if not isinstance(expression, sympy.Basic | sympy.MatrixBase | sympy.NDimArray):
        raise TypeError(
            f"Expected a SymPy expression, but got {expression!r:.60}. Text is never run; parse it first."
        )
    builder = _Builder(sympy, _by_name(nodes))
    if isinstance(expression, sympy.MatrixBase | sympy.NDimArray):
        elements = [builder.build(element) for element in sympy.flatten(expression.tolist())]
        shape = tuple(map(int, expression.shape))
        return as_node(elements).reshape(shape) if elements else Constant(np.zeros(shape))
    return builder.build(expression)


def _by_name(nodes: Iterable[Node] | Mapping[Any, Any]) -> dict[str, Node]:
    if isinstance(nodes, Mapping):
        return {str(getattr(key, "name", key)): as_node(node) for key, node in nodes.items()}
    named: dict[str, Node] = {}
    for node in [nodes] if isinstance(nodes, Node) else nodes:
        if not isinstance(node, Node) or not node.name or named.setdefault(node.name, node) is not node:
            raise ValueError(
                f"Each node needs a name of its own to match a symbol, but got {node!r:.60}. "
                "Pass a mapping from symbols to nodes."
            )
    return named


class _Builder:
    """A subexpression that occurs several times becomes one node."""

    def __init__(self, sympy: Any, named: dict[str, Node]) -> None:
        self._sympy, self._named = sympy, named
        self._reciprocals = {getattr(sympy, name): function for name, function in _RECIPROCALS.items()}
        self._recipes: dict[Any, _Recipe] = {}
        self._built: dict[Any, Node] = {}
        self._holders: dict[str, Any] = {}

    def build(self, root: Any) -> Node:
        for expression in parts_first(root, self._unbuilt_parts):
            if expression not in self._built:
                parts, combine = self._recipes[expression]
                self._built[expression] = as_node(combine(*(self._built[part] for part in parts)))
        return self._built[root]

    def _unbuilt_parts(self, expression: Any) -> Sequence[Any]:
        if expression in self._built:
            return ()
        self._recipes[expression] = self._recipe(expression)
        return self._recipes[expression][0]

    def _recipe(self, expression: Any) -> _Recipe:
        sympy, kind = self._sympy, type(expression)
        if isinstance(expression, sympy.Sum | sympy.Product | sympy.Derivative | sympy.Integral | sympy.Subs):
            return [_worked_out(expression)], lambda node: node
        if kind is sympy.Indexed:
            return expression.indices, partial(self._element, expression)
        if expression.is_Symbol:
            return (), partial(self._symbol, expression, ())
        if expression.is_Atom:
            return (), partial(self._constant, expression)
        if kind is sympy.Piecewise:
            return _cases(expression, sympy)
        if kind is sympy.Add:
            return _sum(expression.args)
        if kind is sympy.Mul or _is_divisor(expression):
            return _product(sympy.Mul.make_args(expression), sympy)
        if kind is sympy.Pow and expression.exp is sympy.S.Half:
            return [expression.base], arithmetic.sqrt
        if kind is sympy.KroneckerDelta:
            return expression.args[:2], logic.equal
        if kind in self._reciprocals:
            return expression.args, lambda x: 1 / self._reciprocals[kind](x)
        if kind in operations():
            return expression.args, partial(_applied, operations()[kind])
        raise ValueError(
            f"graphnn has no operation for SymPy's {kind.__name__}. Rewrite it with others, or put a symbol in "
            "its place and give that symbol a node."
        )

    def _constant(self, atom: Any) -> Node:
        if isinstance(atom, self._sympy.logic.boolalg.BooleanAtom):
            return Constant(float(bool(atom)))
        try:
            return Constant(float(atom))
        except TypeError:
            raise ValueError(f"graphnn's arithmetic is real, so it cannot take {atom}.") from None

    def _symbol(self, symbol: Any, shape: tuple[int, ...]) -> Node:
        if self._holders.setdefault(symbol.name, symbol) != symbol:
            raise ValueError(
                f"Two different symbols are named {symbol.name!r}. Use one, or rename the other."
            )
        if symbol.name not in self._named:
            self._named[symbol.name] = Input(symbol.name, shape, int if symbol.is_integer else float)
        return self._named[symbol.name]

    def _element(self, element: Any, *indices: Node) -> Node:
        base = element.base
        shape = () if base.shape is None else tuple(int(size) for size in base.shape if size.is_Integer)
        if base.name not in self._named and len(shape) != len(indices):
            raise ValueError(
                f"The shape of {base.name} is not known. Pass its node, or give IndexedBase a shape."
            )
        key = [
            int(index) if index.is_Integer else node
            for index, node in zip(element.indices, indices, strict=True)
        ]
        return self._symbol(base.label, shape)[tuple(key)]


def _worked_out(expression: Any) -> Any:
    done = expression.doit()
    if done.has(type(expression)):
        raise ValueError(
            f"SymPy cannot work out {expression!s:.80}. Declare its symbols real, or give it in closed form."
        )
    return done


def _applied(op: Elementwise, *operands: Node) -> Node:
    """Max, And and their like take any number of operands."""
    return op.link(*operands) if len(operands) == op.arity else reduce(op.link, operands)


def _cases(expression: Any, sympy: Any) -> _Recipe:
    def combine(*nodes: Node) -> Any:
        pairs = list(zip(nodes[::2], nodes[1::2], strict=True))
        otherwise = pairs.pop()[1] if expression.args[-1].cond is sympy.true else np.nan
        return piecewise.cases(*pairs, otherwise=otherwise)

    return [part for value, condition in expression.args for part in (condition, value)], combine


def _sum(addends: Sequence[Any]) -> _Recipe:
    """SymPy keeps x − y + 1 as 1 + x + (−1·y)."""
    first, *others = sorted(addends, key=lambda addend: addend.is_Number)
    subtracted = [bool(addend.as_coeff_Mul()[0].is_negative) for addend in others]

    def combine(total: Node, *nodes: Node) -> Node:
        for node, minus in zip(nodes, subtracted, strict=True):
            total = total - node if minus else total + node
        return total

    return [first, *(-x if minus else x for x, minus in zip(others, subtracted, strict=True))], combine


def _is_divisor(factor: Any) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Number and factor.exp.is_negative)


def _product(factors: Sequence[Any], sympy: Any) -> _Recipe:
    """SymPy keeps −x/(3·y) as (−1/3)·x·y⁻¹."""
    over, under, minus = [], [], False
    for factor in factors:
        if _is_divisor(factor):
            under.append(factor.base**-factor.exp)
        elif factor.is_Rational and max(abs(factor.p), factor.q) < 2**53:  # both are exact as floats
            minus ^= factor.p < 0
            over.append(sympy.Integer(abs(factor.p)))
            under.append(sympy.Integer(factor.q))
        else:
            over.append(factor)
    over = [factor for factor in over if factor != 1] or [sympy.S.One]
    under = [divisor for divisor in under if divisor != 1]

    def combine(*nodes: Node) -> Node:
        top = reduce(arithmetic.multiply.link, nodes[: len(over)])
        quotient = reduce(arithmetic.divide.link, nodes[len(over) :], top)
        return -quotient if minus else quotient

    return over + under, combine
