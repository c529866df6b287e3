"""From a typed formula to a node. Python's parser finds the structure; nothing is ever executed."""

from __future__ import annotations

import ast
import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from graphnn.checking.tokens import FormulaError, Token, canonical, tokenise
from graphnn.graph import Constant, Graph, Input, Node, scalar_of
from graphnn.graph.graph import suggest
from graphnn.ops import NUMPY, OPERATIONS
from graphnn.show.text import name as displayed

_ALIASES = {
    "ln": "log",
    "√": "sqrt",
    "abs": "absolute",
    "sgn": "sign",
    "pow": "power",
    "sigmoid": "logistic",
    "σ": "logistic",
    "max": "maximum",
    "min": "minimum",
    "ReLU": "relu",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}
_ELEMENTWISE = (
    "exp expm1 log log1p log2 log10 sqrt cbrt square power absolute sign floor ceil hypot maximum minimum where "
    "sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh logistic relu softplus"
)
FUNCTIONS: dict[str, Callable[..., Node]] = {
    **{name: lambda *operands, name=name: NUMPY[name](*operands) for name in _ELEMENTWISE.split()},
    "sec": lambda x: 1 / np.cos(x),
    "csc": lambda x: 1 / np.sin(x),
    "cot": lambda x: 1 / np.tan(x),
    "sech": lambda x: 1 / np.cosh(x),
    "sum": lambda x: x.sum(),
    "mean": lambda x: x.mean(),
    "outer": lambda a, b: NUMPY["outer"](a, b),
    "total": lambda x: OPERATIONS["total"].link(x),
    "average": lambda x: OPERATIONS["average"].link(x),
}
FUNCTIONS |= {alias: FUNCTIONS[name] for alias, name in _ALIASES.items()}
_OPERANDS = {"where": 3} | dict.fromkeys(("power", "hypot", "maximum", "minimum", "arctan2", "outer"), 2)

_CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def names_of(graph: Graph) -> dict[str, Node]:
    """What a claim may call the graph's nodes: their names, as typed or as reports print them."""
    holders: dict[str, dict[Node, None]] = {}
    for node in graph:
        for spelling in (node.name, displayed(node.name)) if node.name else ():
            holders.setdefault(canonical(spelling), {})[node] = None
    return {name: next(iter(nodes)) for name, nodes in holders.items() if len(nodes) == 1}


def parse(text: str, names: Mapping[str, Node], new_inputs: bool = False) -> Node:
    """The node for a formula over `names`. With `new_inputs`, any other name becomes an input.

    Examples
    --------
    >>> float(parse("2x² − ln(e)", {}, new_inputs=True)(x=3))
    17.0
    """
    return _Parser(text, dict(names), new_inputs).result()


class _Parser:
    def __init__(self, text: str, names: dict[str, Node], new_inputs: bool) -> None:
        self._text, self._names, self._new_inputs = text, names, new_inputs
        self._tokens = tokenise(text, lambda word: word in FUNCTIONS and word not in names)
        # Names and numbers reach Python as stand-ins, so that lambda is a name and 007 a number.
        words = [token.text if token.kind in ("sign", "open", "close") else "_" for token in self._tokens]
        self._source = " ".join(words)
        self._starts = [0, *accumulate(len(word) + 1 for word in words[:-1])]
        self._refuse_unknown_functions()

    def _refuse(self, problem: str, token: Token) -> FormulaError:
        return FormulaError(problem, self._text, token.column)

    def _token_at(self, offset: int) -> Token:
        return self._tokens[bisect_right(self._starts, offset) - 1]

    def _refuse_unknown_functions(self) -> None:
        """o(1 − o) is a product if o is known to be a variable. Otherwise f(x) may be meant as a call."""
        triples = zip(self._tokens, self._tokens[1:], self._tokens[2:], strict=False)
        called = [a for a, b, c in triples if a.kind == "name" and b.column == c.column and c.text == "("]
        variables = {token.text for token in set(self._tokens) - set(called) if token.kind == "name"}
        for token in called:
            if not any(token.text in known for known in (variables, self._names, _CONSTANTS)):
                advice = suggest(token.text.lower(), FUNCTIONS)
                advice = advice if advice.startswith("Did") else "To multiply, write *."
                raise self._refuse(f"There is no function {token.text!r}. {advice}", token)

    def result(self) -> Node:
        try:
            tree = ast.parse(self._source, mode="eval").body
        except SyntaxError as error:
            if self._tokens[-1].kind == "sign" and not 0 < (error.offset or 0) <= len(self._source):
                raise self._refuse("The formula ends too soon.", self._tokens[-1]) from None
            raise self._refuse(
                "This does not fit here.", self._token_at(max(error.offset or 1, 1) - 1)
            ) from None
        except (RecursionError, MemoryError):
            raise FormulaError("The formula is nested too deeply. Build it in Python.") from None

        built: dict[ast.expr, Node] = {}
        pending = [tree]
        while pending:  # operands first, from left to right
            operands = _operands(pending[-1])
            if waiting := [operand for operand in operands if operand not in built]:
                pending += reversed(waiting)
                continue
            part = pending.pop()
            try:
                built[part] = self._build(part, [built[operand] for operand in operands])
            except FormulaError:
                raise
            except (ValueError, TypeError, IndexError) as error:
                raise self._refuse(str(error), self._token_at(part.col_offset)) from None
        return built[tree]

    def _build(self, part: ast.expr, operands: list[Node]) -> Any:
        token = self._token_at(part.col_offset)
        match part:
            case ast.Name():
                return self._number(token) if token.kind == "number" else self._variable(token)
            case ast.UnaryOp(op=ast.UAdd()):
                return operands[0]
            case ast.UnaryOp(op=ast.USub()):
                value = None if operands[0].name else scalar_of(operands[0])
                return -operands[0] if value is None else Constant(-value)
            case ast.BinOp(op=ast.Pow()) if scalar_of(operands[0]) == math.e:
                return np.exp(operands[1])
            case ast.BinOp(op=sign) | ast.Compare(ops=[sign]):
                return _OPERATORS[type(sign)](*operands)
            case ast.Call(func=ast.Name(), keywords=[]) if token.kind == "function":
                count = _OPERANDS.get(_ALIASES.get(token.text, token.text), 1)
                if len(operands) != count:
                    raise ValueError(f"{token.text} takes {count} argument(s), but got {len(operands)}.")
                return FUNCTIONS[token.text](*operands)
            case ast.Subscript():
                places = [scalar_of(operand) for operand in operands[1:]]
                if not all(place is not None and place.is_integer() and abs(place) < 1e9 for place in places):
                    raise ValueError("An index is a whole number. To multiply, write *.")
                return operands[0][tuple(int(place or 0) for place in places)]
            case ast.Tuple(elts=[first, *_]):
                after = self._tokens[bisect_right(self._starts, first.end_col_offset or 0) :]
                comma = next((token for token in after if token.text == ","), token)
                raise self._refuse("A comma only separates arguments. For decimals, write a point.", comma)
            case ast.Compare():
                raise ValueError("Compare two things at a time, as in (0 < x)*(x < 1).")
        raise ValueError("Something is missing here.")

    def _number(self, token: Token) -> Node:
        if not math.isfinite(value := float(token.text)):
            raise ValueError("This number is too large for a float.")
        return Constant(value)

    def _variable(self, token: Token) -> Node:
        word = token.text
        if word not in self._names:
            if word in _CONSTANTS:
                return Constant(_CONSTANTS[word])
            if not self._new_inputs:
                advice = suggest(word, self._names) if self._names else "Only a number can go here."
                raise ValueError(f"{word!r} is not the name of one node. {advice}")
            self._names[word] = Input(word)
        return self._names[word]


def _operands(part: ast.expr) -> list[ast.expr]:
    match part:
        case ast.Call():
            return part.args
        case ast.Subscript(slice=ast.Tuple(elts=places)):
            return [part.value, *places]
        case ast.Tuple():
            return []
    return [child for child in ast.iter_child_nodes(part) if isinstance(child, ast.expr)]
