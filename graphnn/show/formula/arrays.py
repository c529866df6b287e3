"""How operations on whole arrays, and across rows, are written. A vector is a column."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphnn.graph import Node, Op, Shape
from graphnn.ops import arrange, indexing, linalg, norms, products, reductions, rows
from graphnn.show import text
from graphnn.show.formula import textbook
from graphnn.show.formula.algebra import ONE, ZERO, added, product
from graphnn.show.formula.scalars import IDENTITY, Notation, by_symbol, call
from graphnn.show.formula.spelling import Math
from graphnn.show.formula.terms import (
    Kind,
    Level,
    Term,
    atom,
    form,
    negated,
    number,
    signed,
    symbol,
    unsigned,
    words,
)

_TRANSPOSE = Math("‹0:ATOM›ᵀ", r"‹0:ATOM›^{\top}")
_MATRIX_PRODUCT = Math("‹0:MATRIX›·‹1:MATRIX›", r"‹0:MATRIX› \, ‹1:MATRIX›")
_INDEX = Math("‹0:ATOM›[‹1…›]", "‹0:ATOM›[‹1…›]")
_LIST = Math("[‹0…›]", r"\left[‹0…›\right]")
_SUM = Math("Σ(‹0›)", r"\sum ⦅‹0›⦆")
_SUM_ALONG = Math("Σ(‹0›, axis=‹1›)", r"\sum_{\mathrm{axis}\ ‹1›} ⦅‹0›⦆")
_SUM_OF_ROWS = Math("Σ_rows(‹0›)", r"\sum_{\mathrm{rows}} ⦅‹0›⦆")
_MEAN_OF_ROWS = Math("mean_rows(‹0›)", r"\operatorname*{mean}_{\mathrm{rows}} ⦅‹0›⦆")
_LENGTH = Math("‖‹0›‖", r"\left\|‹0›\right\|")
_ROW_COUNT = Math("n_rows", r"n_{\mathrm{rows}}")


def whole(term: Term, shape: Shape) -> Term:
    """The term with all of a node's axes, for a place where broadcasting would not supply them."""
    if term.shape == shape:
        return term
    if math.prod(term.shape) == math.prod(shape):
        return _reshaped(term, shape)
    in_text, in_latex = "ₓ".join(map(text.subscript, shape)), r" \times ".join(map(str, shape))
    if term is ZERO:
        return atom(Math(f"𝟎{in_text}", rf"\mathbf{{0}}_{{{in_latex}}}"), shape)
    return product([term, atom(Math(f"𝟏{in_text}", rf"\mathbf{{1}}_{{{in_latex}}}"), shape)])


def _whole_operands(node: Node, operands: Sequence[Term]) -> list[Term]:
    """The operands' terms, each with all the axes of its node."""
    return [whole(term, operand.shape) for term, operand in zip(operands, node.predecessors, strict=True)]


def _indexed(base: Term, entries: Sequence[Term | str], shape: Shape) -> Term:
    minus, base = unsigned(base)
    parts = [words(entry) if isinstance(entry, str) else entry for entry in entries]
    term = form(_INDEX, [base, *parts], shape)
    if not base.parts and all(isinstance(entry, str) for entry in entries):
        term.size = 1  # W[0, 1] reads as one name
    return signed(minus, term)


def _reshaped(term: Term, shape: Shape) -> Term:
    """x[:, None] or x[0] where only axes of length 1 come and go, and otherwise reshape(x, shape)."""
    if term.kind is Kind.NEGATED:
        return negated(_reshaped(term.parts[0], shape))
    if term.math is _INDEX and math.prod(term.parts[0].shape) == math.prod(shape):
        base, *key = term.parts
        if all(entry.kind is Kind.ATOM and entry.math.text in (":", "None", "0") for entry in key):
            term = base  # it was only reshaped before
    if term.shape == shape:
        return term
    old, entries = list(term.shape), []
    for size in shape:
        while old[:1] == [1] and size != 1:
            entries.append("0")
            old.pop(0)
        if old[:1] == [size]:
            entries.append(":")
            old.pop(0)
        elif size == 1:
            entries.append("None")
        else:
            return call("reshape", [term, words(str(shape))], shape)
    if term.shape:
        return _indexed(term, entries + ["0"] * len(old), shape)
    nested = "[" * len(shape) + "‹0›" + "]" * len(shape)
    return form(Math(nested, nested), [term], shape)


def _reshape(node: Node, x: Term) -> Term:
    before = node.predecessors[0].shape
    if not x.shape or node.shape == (1,) * (node.ndim - len(before)) + before:
        return x  # broadcasting adds leading axes by itself
    if len(x.shape) <= node.ndim and before == (1,) * (len(before) - node.ndim) + node.shape:
        return x
    return _reshaped(whole(x, before), node.shape)


def _transposed(matrix: Term) -> Term:
    minus, matrix = unsigned(matrix)
    if matrix.math is _TRANSPOSE:
        return signed(minus, matrix.parts[0])
    return signed(minus, form(_TRANSPOSE, [matrix], matrix.shape[::-1], Level.POWER))


def _transpose(node: Node, x: Term) -> Term:
    if not x.shape:
        return x
    [x] = _whole_operands(node, [x])
    axes = (*range(node.ndim - len(node.settings["axes"])), *(a % node.ndim for a in node.settings["axes"]))
    return _transposed(x) if axes == (1, 0) else call("transpose", [x], node.shape, axes=axes)


def _axes(node: Node) -> dict[str, Any]:
    """The node's `axes` as users give them: counted from the left, and left out if they are all."""
    rank = node.predecessors[0].ndim
    axes = tuple(axis % rank for axis in node.settings["axes"])
    return {} if len(axes) == rank else {"axis": axes[0] if len(axes) == 1 else axes}


def _summed(x: Term, shape: Shape, axis: Any = None) -> Term:
    minus, x = unsigned(x)
    if axis is None:
        return signed(minus, form(_SUM, [x], shape, Level.POWER))
    return signed(minus, form(_SUM_ALONG, [x, words(str(axis))], shape, Level.POWER))


def _sum(node: Node, x: Term) -> Term:
    before = node.predecessors[0].shape
    if not x.shape and node.size:
        return product([number(math.prod(before) // node.size), x], tidy=True)
    return _summed(whole(x, before), node.shape, **_axes(node))


def _length(node: Node, x: Term) -> Term:
    return any_operation(node, x) if _axes(node) else form(_LENGTH, _whole_operands(node, [x]), ())


def _contraction(node: Node, *operands: Term) -> Term:
    if ZERO in operands:
        return ZERO
    (a_minus, a), (b_minus, b) = map(unsigned, _whole_operands(node, operands))
    left, right, result = node.settings["subscripts"]
    if (not left and right == result) or (not right and left == result) or left == right == result:
        return product(operands, tidy=True)
    if left == right and not result and (len(left) > 1 or ONE in operands):
        return _summed(whole(product(operands, tidy=True), a.shape), ())
    return signed(a_minus != b_minus, _matrix_product(a, b, left, right, result, node.shape))


def _matrix_product(a: Term, b: Term, left: Shape, right: Shape, result: Shape, shape: Shape) -> Term:
    """A·B with the transposes that it needs, or else einsum. `left`, `right` and `result` label the axes."""
    inner = set(left) & set(right)
    outer = len(left) == len(right) == 1 and not inner
    if not outer and (len(inner) != 1 or inner & set(result) or max(len(left), len(right)) > 2):
        letters = dict(zip(dict.fromkeys(left + right), "ijklmn" + string.ascii_uppercase * 2, strict=False))
        first, second, last = ("".join(map(letters.__getitem__, labels)) for labels in (left, right, result))
        return call("einsum", [words(f"{first},{second}→{last}"), a, b], shape)
    if result and result[0] not in left:
        a, b, left, right = b, a, right, left
    parts = [_transposed(a) if left[0] in inner else a, b if right[0] in inner else _transposed(b)]
    if IDENTITY in (a.math, b.math):
        return parts[1] if a.math is IDENTITY else parts[0]
    return form(_MATRIX_PRODUCT, parts, shape, Level.MATRIX)


def _slice(start: int | None, stop: int | None, step: int | None) -> str:
    fields = [start, stop] if step in (None, 1) else [start, stop, step]
    return ":".join("" if field is None else str(field) for field in fields).replace("-", text.MINUS)


def _index(node: Node, *operands: Term) -> Term:
    if not operands[0].shape:
        return operands[0]
    base, *arrays = _whole_operands(node, operands)
    entries: list[Term | str] = []
    for entry in node.settings["key"]:
        if entry == "array":
            entries.append(arrays.pop(0))
        elif isinstance(entry, tuple):
            entries.append(_slice(*entry))
        else:
            entries.append(str(entry).replace("-", text.MINUS))
    return _indexed(base, entries or ["()"], node.shape)


def _spans(spans: arrange.Spans, shape: Shape) -> list[str]:
    """The entries of the index that takes these spans."""
    entries = ["..."] * (len(shape) > len(spans))
    for (start, count, step), size in zip(spans, arrange.trailing(shape, len(spans)), strict=True):
        stop = start + count * step
        entries.append(_slice(start if start or step < 0 else None, stop if 0 <= stop < size else None, step))
    return entries


def _sliced(node: Node, x: Term) -> Term:
    before = node.predecessors[0].shape
    return _indexed(whole(x, before), _spans(node.settings["spans"], before), node.shape) if x.shape else x


def _overlaid(node: Node, *parts: Term) -> Term:
    placed = [_placed(node, x, spans) for x, spans in zip(parts, node.settings["spans"], strict=True)]
    return added(placed, tidy=True)


def _placed(node: Node, x: Term, spans: arrange.Spans) -> Term:
    """Zeros with x written into a slice of them; one element is a multiple of a basis vector."""
    if len(spans) == node.ndim and all(count == 1 for _, count, _ in spans):
        at = ",".join(str(start) for start, _, _ in spans)
        unit = atom(Math(f"𝐞{text.subscript(at)}", rf"\mathbf{{e}}_{{{at}}}"), node.shape)
        return product([x, unit], tidy=True)
    at = ", ".join(_spans(spans, node.shape))
    return call("place", [x], node.shape, at=f"[{at}]", shape=node.shape)


def _gather(node: Node, x: Term, indices: Term) -> Term:
    x, indices = _whole_operands(node, [x, indices])
    return _indexed(x, [indices], node.shape) if node.ndim == 1 else call("gather", [x, indices], node.shape)


def _scatter(node: Node, x: Term, indices: Term) -> Term:
    if node.ndim == 1 and node.predecessors[1].size == node.predecessors[0].size == 1:
        return product([x, call("onehot", [indices], node.shape)], tidy=True)
    parts = [x, whole(indices, node.predecessors[1].shape)]
    return call("scatter", parts, node.shape, size=node.settings["size"])


def _stack(node: Node, *parts: Term) -> Term:
    if node.settings["axis"]:
        return call("stack", _whole_operands(node, parts), node.shape, axis=node.settings["axis"])
    return form(_LIST, _whole_operands(node, parts), node.shape)


def _concatenate(node: Node, *parts: Term) -> Term:
    along = {"axis": node.settings["axis"] % node.ndim} if node.ndim > 1 else {}
    return call("concatenate", _whole_operands(node, parts), node.shape, **along)


def _sum_of_rows(node: Node, x: Term) -> Term:
    """Σ_rows(x); or mean_rows(x) where x is divided by the number of rows."""
    if node.op is rows.row_sum and not node.predecessors[0].per_row:
        return product([atom(_ROW_COUNT, identity=node.predecessors[1].serial), x], tidy=True)
    minus, x = unsigned(x)
    count = atom(_ROW_COUNT, identity=rows.RowSum.over(node).serial)
    if x.kind is Kind.PRODUCT and count in x.under:
        return signed(minus, form(_MEAN_OF_ROWS, [product([x, count], tidy=True)], x.shape, Level.POWER))
    return signed(minus, form(_SUM_OF_ROWS, [x], x.shape, Level.POWER))


def array_constant(node: Node, digits: int) -> Term:
    """One number if all elements are equal, and otherwise the elements or a summary of them."""
    values = node._value
    if values.size and (values == values.flat[0]).all():
        return number(values.flat[0])
    identity = values.tobytes() if values.size <= 12 else node.serial
    return symbol(Math.numbers(values, digits, most=12), node.shape, identity)


def any_operation(node: Node, *operands: Term) -> Term:
    """An operation with no notation of its own, from its symbol, operands and settings."""
    settings = {
        key: value for key, value in node.settings.items() if value is not None and value is not False
    }
    if node.predecessors and _are_axes(settings.get("axes"), node.predecessors[0].ndim):
        del settings["axes"]
        settings |= _axes(node)
    return by_symbol(node, _whole_operands(node, operands), node.shape, **settings)


def _are_axes(setting: Any, rank: int) -> bool:
    return isinstance(setting, tuple) and all(
        isinstance(a, int | np.integer) and -rank <= a < rank for a in setting
    )


NOTATIONS: dict[Op, Notation] = {
    arrange.reshaped: _reshape,
    arrange.stretched: lambda node, x: x,
    arrange.transposed: _transpose,
    arrange.sliced: _sliced,
    arrange.embedded: lambda node, x: _placed(node, x, node.settings["spans"]),
    arrange.overlaid: _overlaid,
    arrange.joined: _concatenate,
    indexing.index: _index,
    indexing.position: lambda node, index, size: index,
    indexing.gather: _gather,
    indexing.scatter: _scatter,
    indexing.stacked: _stack,
    products.contract: _contraction,
    products.chain_contract: _contraction,
    reductions.summed: _sum,
    reductions.largest: lambda node, x: call("max", _whole_operands(node, [x]), node.shape, **_axes(node)),
    textbook.onehot: lambda node, labels: call("onehot", _whole_operands(node, [labels]), node.shape),
    norms.LENGTH: _length,
    textbook.length: _length,
    linalg.solved: lambda node, *operands: call("solve", _whole_operands(node, operands), node.shape),
    rows.total: _sum_of_rows,
    rows.row_sum: _sum_of_rows,
    rows.average: lambda node, x: form(_MEAN_OF_ROWS, [x], x.shape, Level.POWER),
}
