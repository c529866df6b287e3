"""to_sympy: a node as a SymPy expression. On the way, each node is a NumPy array of expressions."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from graphnn.graph import Array, Constant, Input, Node, Op, Parameter, as_node, upstream
from graphnn.graph.walk import with_definition
from graphnn.ops import arithmetic, indexing, linalg, logic, markers, reductions
from graphnn.ops.kinds import Elementwise, Linear
from graphnn.ops.products import Contraction, multiply_out
from graphnn.ops.rows import RowSum
from graphnn.show.formula.reader import stand_in
from graphnn.show.formula.rederive import textbook_copies
from graphnn.show.symbolic.functions import BUILT_IN, functions, load_sympy
from graphnn.show.walk import parts_first

LARGEST_ARRAY = 10_000
"""The most elements of one node, each of which becomes an expression of its own."""

_TAKE_CONDITIONS = (logic.logical_and, logic.logical_or, logic.logical_xor, logic.logical_not)


def to_sympy(node: Node, *, real: bool = False) -> Any:
    """A node as a SymPy expression, or as a `sympy.Array` of them.

    Inputs and parameters become symbols of the same name, and the elements of an array become `W[0, 1]`.
    A user's `Elementwise` with no `lowered` form becomes an undefined function.

    Parameters
    ----------
    node
        Any node that does not total rows.
    real
        Whether the symbols are declared real. They then differ from those of `sympy.symbols("x")`.

    Examples
    --------
    >>> import graphnn as gn
    >>> x = gn.Input("x")
    >>> gn.to_sympy(gn.grad(np.sin(x**2) / 2, x))
    x*cos(x**2)
    """
    if not isinstance(node, Node):
        raise TypeError(f"Expected a node, but got {node!r:.60}. For a network, say .output or .error.")
    sympy, root = load_sympy(), textbook_copies(node)[node]
    try:
        result = _Converter(sympy, root, real).convert()
    except RecursionError:
        raise ValueError(f"{node.label} is nested too deeply for SymPy. Convert a part of it.") from None
    return sympy.Array(list(result.flat), result.shape) if node.shape else result[()]


class _Converter:
    def __init__(self, sympy: Any, root: Node, real: bool) -> None:
        self.sympy, self._assumptions = sympy, {"real": True} if real else {}
        self._holders: dict[str, Node] = {}
        self._root = root
        self._uses = Counter(
            part for node in upstream([root], with_definition) for part in with_definition(node)
        )
        self._parts: dict[Node, Sequence[Node]] = {}
        self._replaced: set[Node] = set()

    def convert(self) -> Any:
        arrays: dict[Node, Any] = {}
        for node in parts_first(self._root, self._find_parts):
            parts = [arrays[part] for part in self._parts[node]]
            array = parts[0] if node in self._replaced else self._array(node, parts)
            arrays[node] = np.broadcast_to(np.asarray(array, object), node.shape)
        return arrays[self._root]

    def _find_parts(self, node: Node) -> Sequence[Node]:
        if isinstance(node.op, RowSum):
            raise ValueError(
                "SymPy has nothing that stands for a total over rows. Convert the node under the total, "
                "or its derivative for one row."
            )
        if node.size > LARGEST_ARRAY:
            raise ValueError(
                f"{node.label} has {node.size:,} elements, and the limit for SymPy is {LARGEST_ARRAY:,}. "
                "Convert a smaller model, or use gn.formula, which writes arrays whole."
            )
        same = _equal_node(node)
        if same is not None:
            self._replaced.add(node)
            self._parts[node] = [same]
        else:
            self._parts[node] = self._addends(node) if node.op is arithmetic.add else node.predecessors
        return self._parts[node]

    def _addends(self, total: Node) -> list[Node]:
        """The terms of a chain of additions. Added one by one, they would take SymPy quadratic time."""
        addends, pending = [], list(total.predecessors)
        while pending:
            node = pending.pop()
            if node.op is arithmetic.add and self._uses[node] == 1:
                pending += node.predecessors
            else:
                addends.append(node)
        return addends

    def _array(self, node: Node, operands: list[Any]) -> Any:
        """The node's expressions, from those of its operands."""
        op = node.op
        if isinstance(node, Constant):
            return _each(self._number, node.value)
        if isinstance(node, Input | Parameter):
            return self._symbols(node)
        conditions = len(operands) if op in _TAKE_CONDITIONS else int(op is logic.where)
        operands = [
            _each(self._as_condition if place < conditions else self._as_number, operand)
            for place, operand in enumerate(operands)
        ]
        if op is indexing.position:
            return _each(self.sympy.Mod, *operands)
        if isinstance(op, Elementwise):
            known = _sympy_function(op)
            return _each(known or self.sympy.Function(op.name), *operands)
        if isinstance(op, Contraction):
            left, right = operands
            return _each(self.sympy.S, multiply_out(left, right, node.settings["subscripts"]))
        if op in (indexing.gather, indexing.scatter):
            return self._picked(node, *operands)
        if isinstance(op, Linear):
            return self._rearranged(node, op, operands)
        return self._whole_arrays(node, *operands)

    def _number(self, value: float) -> Any:
        """A fraction or π where the float is one, to the last bit."""
        if not math.isfinite(value):
            return self.sympy.S(value)
        fraction = Fraction(value).limit_denominator(10_000)
        if float(fraction) == value and abs(value) < 2**53:
            return self.sympy.Rational(fraction.numerator, fraction.denominator)
        return self.sympy.pi if value == math.pi else self.sympy.Float(value)

    def _symbols(self, node: Node) -> Any:
        if self._holders.setdefault(str(node.name), node) is not node:
            raise ValueError(
                f"Two nodes are named {node.name!r}, and would be one symbol. Rename one of them."
            )
        if not node.shape:
            return self.sympy.Symbol(node.name, **self._assumptions)
        base = self.sympy.IndexedBase(self.sympy.Symbol(node.name, **self._assumptions))
        return _each(lambda *index: base[index], *np.indices(node.shape))

    def _is_condition(self, x: Any) -> bool:
        return isinstance(x, self.sympy.logic.boolalg.Boolean) and not isinstance(x, self.sympy.Symbol)

    def _as_number(self, x: Any) -> Any:
        return self.sympy.Piecewise((1, x), (0, True)) if self._is_condition(x) else x

    def _as_condition(self, x: Any) -> Any:
        return x if self._is_condition(x) else self.sympy.Ne(x, 0)

    def _picked(self, node: Node, values: Any, indices: Any) -> Any:
        """A gather or a scatter. An index that comes with the data selects by a Kronecker delta."""
        is_gather = node.op is indexing.gather
        size = values.shape[-1] if is_gather else node.shape[-1]
        matches = _each(self.sympy.KroneckerDelta, indices[..., None], np.arange(size))
        if is_gather:
            return (matches * values[..., None, :]).sum(-1)
        return (matches * values[..., None]).sum(-2)

    def _rearranged(self, node: Node, op: Linear, operands: list[Any]) -> Any:
        """A linear operation only moves and adds elements. Running it on numbers shows where each goes."""
        elements = np.concatenate([operand.ravel() for operand in operands])
        cuts = np.cumsum([operand.size for operand in operands])[:-1]

        def effect(flat: Array) -> Array:
            pieces = [
                x.reshape(1, *like.shape) for x, like in zip(np.split(flat, cuts), operands, strict=True)
            ]
            return op.evaluate(node, pieces).ravel()

        if (effect(np.ones(elements.size)) == 1).all():  # nothing is added, so one run finds every source
            return elements[effect(np.arange(elements.size, dtype=float)).astype(int)].reshape(node.shape)
        terms: list[list[Any]] = [[] for _ in range(node.size)]
        for source, element in enumerate(elements):
            counts = effect(np.eye(1, elements.size, source)[0])
            for place in np.flatnonzero(counts):
                terms[place].append(self._number(counts[place]) * element)
        return np.array([self.sympy.Add(*parts) for parts in terms], object).reshape(node.shape)

    def _whole_arrays(self, node: Node, x: Any, *others: Any) -> Any:
        """The reductions and the functions of matrices."""
        sp, axes = self.sympy, node.settings.get("axes", ())
        plain: dict[str, Callable[[], Any]] = {
            "softmax": lambda: _each(sp.exp, x) / _each(sp.exp, x).sum(axes, keepdims=True),
            "logsumexp": lambda: _each(sp.log, _each(sp.exp, x).sum(axes)),
            "prod": lambda: x.prod(axes),
            "norm": lambda: _each(sp.sqrt, (x * x).sum(axes)),
            "onehot": lambda: _each(sp.KroneckerDelta, x[..., None], np.arange(node.shape[-1])),
        }
        if node.op in BUILT_IN and node.op.name in plain:
            return plain[node.op.name]()
        if node.op is reductions.largest:
            moved = np.moveaxis(x, axes, range(len(axes)))
            return _each(sp.Max, *moved.reshape((-1, *node.shape)))
        on_matrices: dict[Any, Callable[..., Any]] = {
            linalg.inverse: lambda a: a.inv().tolist(),
            linalg.solved: lambda a, b: a.LUsolve(b).tolist(),
            linalg.determinant: lambda a: a.det(),
            linalg.determinant_sign: lambda a: sp.sign(a.det()),
            linalg.log_determinant: lambda a: sp.log(abs(a.det())),
            linalg.cofactors: lambda a: a.cofactor_matrix().tolist(),
        }
        if node.op in on_matrices and x.ndim == 2:
            return on_matrices[node.op](*(sp.Matrix(matrix.tolist()) for matrix in (x, *others)))
        raise ValueError(
            f"SymPy has no form for {node.label}. Replace it with an input, using Graph.replace."
        )


def _sympy_function(op: Op) -> Callable[..., Any] | None:
    return functions().get(op.name) if op in BUILT_IN else None


def _equal_node(node: Node) -> Node | None:
    """A simpler node with the same value, for one that SymPy has no word for."""
    op = node.op
    if node.definition is not None:
        return node.definition
    if op is markers.stop_gradient:
        return node.predecessors[0]
    is_known = op is indexing.position or _sympy_function(op) is not None
    if isinstance(op, Elementwise) and op.lowered and not is_known:
        return as_node(op.lowered(*node.predecessors))
    return stand_in(node)


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    """Apply to each element, with broadcasting."""
    arrays = np.broadcast_arrays(*(np.asarray(array, object) for array in arrays))
    result = np.empty(arrays[0].shape, object)
    for index in np.ndindex(result.shape):
        result[index] = function(*(array[index] for array in arrays))
    return result
