"""from_sympy: a SymPy expression as a node."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from graphnn.graph import Constant, Input, Node, as_node, scalar_of
from graphnn.ops import arithmetic, piecewise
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
        self._built: dict[Any, Node] = {}
        self._holders: dict[str, Any] = {}

    def build(self, root: Any) -> Node:
        for expression in parts_first(root, self._parts):
            if expression not in self._built:
                operands = [self._built[part] for part in self._parts(expression)]
                self._built[expression] = self._node(expression, operands)
        return self._built[root]

    def _parts(self, expression: Any) -> Sequence[Any]:
        sympy = self._sympy
        if isinstance(expression, sympy.Sum | sympy.Product | sympy.Derivative | sympy.Integral | sympy.Subs):
            done = expression.doit()
            if done.has(type(expression)):
                raise ValueError(f"SymPy cannot work out {expression!s:.80}. Give it in closed form.")
            return [done]
        if isinstance(expression, sympy.Piecewise):
            return [part for value, condition in expression.args for part in (condition, value)]
        if isinstance(expression, sympy.Indexed):
            return list(expression.indices)
        return list(expression.args) if type(expression) in operations() or expression.is_Function else []

    def _node(self, expression: Any, operands: list[Node]) -> Node:
        sympy, kind = self._sympy, type(expression)
        if isinstance(expression, sympy.Indexed):
            return self._element(expression, operands)
        if expression.is_Symbol:
            return self._symbol(expression, ())
        if expression.is_Atom:
            return self._constant(expression)
        if isinstance(expression, sympy.Piecewise):
            pairs = list(zip(operands[::2], operands[1::2], strict=True))
            otherwise = pairs.pop()[1] if expression.args[-1].cond is sympy.true else np.nan
            return as_node(piecewise.cases(*pairs, otherwise=otherwise))
        if kind is sympy.Add:
            return _sum(*operands)
        if kind is sympy.Mul:
            return _product(*operands)
        if kind is sympy.Pow:
            return _power(*operands)
        if kind in operations():
            op = operations()[kind]
            return op.link(*operands) if len(operands) == op.arity else reduce(op.link, operands)
        if kind is sympy.KroneckerDelta:
            return operands[0] == operands[1]
        if kind.__name__ in _RECIPROCALS and kind is getattr(sympy, kind.__name__):
            return 1 / as_node(_RECIPROCALS[kind.__name__](operands[0]))
        if len(operands) == 1 and not expression.is_Function:
            return operands[0]  # a sum or derivative, worked out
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

    def _element(self, element: Any, indices: list[Node]) -> Node:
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


def _sum(first: Node, *others: Node) -> Node:
    for term in others:
        first = first - term.predecessors[0] if term.op is arithmetic.negative else first + term
    return first


def _product(*factors: Node) -> Node:
    """SymPy keeps x/y as x·y⁻¹, and −x as −1·x."""
    if scalar_of(factors[0]) == -1:
        return -_product(*factors[1:])
    is_divisor = [f.op is arithmetic.divide and scalar_of(f.predecessors[0]) == 1 for f in factors]
    over = [factor for factor, divides in zip(factors, is_divisor, strict=True) if not divides]
    under = [factor.predecessors[1] for factor, divides in zip(factors, is_divisor, strict=True) if divides]
    result = reduce(arithmetic.multiply.link, over) if over else Constant(1)
    return reduce(arithmetic.divide.link, under, result)


def _power(base: Node, exponent: Node) -> Node:
    value = scalar_of(exponent)
    if value is not None and value < 0:
        return 1 / _power(base, Constant(-value))
    return base if value == 1 else arithmetic.sqrt(base) if value == 0.5 else base**exponent
