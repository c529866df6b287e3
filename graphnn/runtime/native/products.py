"""Contractions as calls of BLAS's dgemm, on one thread each, so that results do not depend on thread counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from graphnn.runtime.native import blas
from graphnn.runtime.native.assembler import Assembler, Operand, Slot
from graphnn.runtime.native.geometry import Geometry
from graphnn.runtime.native.moves import anchored
from graphnn.runtime.native.places import TOTALS, Axis, Place, Product, axes_of, coalesced

_FEWEST_TERMS = {True: 48, False: 2048}
"""Smaller products, for each row of a sweep or in a shared stage, are quicker as plain loops."""

ROWS = -1
"""In a record, the length of the axis of rows, which is known only when the block runs."""

NO_AXIS: Axis = (1, (0, 0, 0))

Role: TypeAlias = tuple[bool, ...]
"""Which of the result and its two factors have an axis."""

DOWN, ACROSS, SUMMED = (True, True, False), (True, False, True), (False, True, True)


class _Call(NamedTuple):
    """C[m, n] = Σ A[m, k]·B[k, n], in column-major terms, repeated along one more axis."""

    order: tuple[int, int, int]
    """Which of the step's places are C, A and B."""
    transposed: tuple[bool, bool]
    sizes: tuple[int, int, int]
    leading: tuple[int, int, int]
    repeat: Axis


def suits_blas(places: Sequence[Place], height: int = 64) -> bool:
    sweeps = any(place.buffer.row_stride for place in places)
    if math.prod(places[0].shape) < _FEWEST_TERMS[sweeps]:
        return False
    call = _as_call(places, Geometry(height, width=1, block_start=0))
    return call is not None and abs(math.prod(call.sizes)) >= _FEWEST_TERMS[sweeps] // 4


def axes_by_role(places: Sequence[Place], geometry: Geometry) -> dict[Role, list[Axis]]:
    """A contraction's loops, with strides in floats. The rows, or else the longest, come last in each role."""
    scales = [geometry.scale(place) for place in places]
    by_role: dict[Role, list[Axis]] = {}
    for size, strides in axes_of(places):
        floats = tuple(stride * scale for stride, scale in zip(strides, scales, strict=True))
        by_role.setdefault(tuple(map(bool, floats)), []).append((size, floats))
    loops = {
        role: sorted(coalesced(sorted(axes, key=lambda a: -max(a[1])))) for role, axes in by_role.items()
    }
    if any(rows := tuple(place.buffer.row_stride for place in places)):
        loops.setdefault(tuple(map(bool, rows)), []).append((ROWS, rows))
    return loops


def _as_call(places: Sequence[Place], geometry: Geometry) -> _Call | None:
    loops = axes_by_role(places, geometry)
    m, n, k = (loops[role].pop() if loops.get(role) else NO_AXIS for role in (DOWN, ACROSS, SUMMED))
    left_over = [axis for axes in loops.values() for axis in axes] or [NO_AXIS]
    repeat = left_over[0]
    adds_up = places[0].buffer.region is TOTALS
    if len(left_over) > 1 or repeat[0] == ROWS or (repeat[0] > 1 and not repeat[1][0] and not adds_up):
        return None
    for a, b, down, across in ((1, 2, m, n), (2, 1, n, m)):
        c_form = _matrix(down, across, 0, geometry.height)
        a_form, b_form = _matrix(down, k, a, geometry.height), _matrix(k, across, b, geometry.height)
        if (
            c_form
            and a_form
            and b_form
            and not c_form[0]
            and max(c_form[1], a_form[1], b_form[1], m[0], n[0], k[0]) < 2**31
        ):
            sizes, leading = (down[0], across[0], k[0]), (a_form[1], b_form[1], c_form[1])
            return _Call((0, a, b), (a_form[0], b_form[0]), sizes, leading, repeat)
    return None


def _matrix(down: Axis, across: Axis, place: int, height: int) -> tuple[bool, int] | None:
    """Whether BLAS must read the place transposed, and its leading dimension; None if it cannot read it."""
    for transposed, ((size, inner), (count, outer)) in enumerate(((down, across), (across, down))):
        size = height if size == ROWS else size
        leading = outer[place] if count != 1 else size
        if (size == 1 or inner[place] == 1) and leading >= size:
            return bool(transposed), leading
    return None


class Products(NamedTuple):
    """Its record holds a `_Call`'s transposes, sizes and leading dimensions; the tile; the repeats; and C, A and B."""

    adds_up: bool

    def write(self, code: Assembler) -> None:
        def by_reference(value: Operand, kind: str = "i32") -> str:
            slot = code.stack_slot("i64")
            code.write(slot, 0, value if kind == "double" else code.let(f"trunc i64 {value} to {kind}"), kind)
            return slot

        def size(word: Operand) -> str:
            return code.let(
                f"select i1 {code.less(word, 0)}, i64 {code.read('%frame', Slot.COUNT)}, i64 {word}"
            )

        transposes = [by_reference(word, "i8") for word in code.words(2)]
        m, n, k = map(size, code.words(3))
        lda, ldb, ldc = map(by_reference, code.words(3))
        alpha, beta = (by_reference(str(float(factor)), "double") for factor in (1, self.adds_up))
        tile_m, tile_n, repeats = code.words(3)
        places = [(anchored(code), code.words(3)) for _ in range(3)]
        with code.loop(repeats) as repeat, code.loop(m, tile_m) as i, code.loop(n, tile_n) as j:
            c, a, b = (
                reduce(code.at, map(code.times, (repeat, i, j), strides), address)
                for address, strides in places
            )
            sizes = code.smaller(tile_m, code.minus(m, i)), code.smaller(tile_n, code.minus(n, j)), k
            arguments = (*transposes, *map(by_reference, sizes), alpha, a, lda, b, ldb, beta, c, ldc)
            listed = ", ".join(f"ptr {pointer}" for pointer in arguments)
            code.do(f"call void inttoptr (i64 {blas.dgemm()} to ptr)({listed})")
        code.jump()


def describe(product: Product, geometry: Geometry) -> tuple[Products, list[int]]:
    places = [product.target, *product.operands]
    call = _as_call(places, geometry)
    assert call is not None
    (turn_a, turn_b), (lda, ldb, ldc) = call.transposed, call.leading
    sizes = tuple(geometry.height if size == ROWS else size for size in call.sizes)
    tile = blas.tile(sizes, call.transposed, (lda, ldb))
    words = [
        *(ord("NT"[flag]) for flag in call.transposed),
        *call.sizes,
        *call.leading,
        *tile,
        call.repeat[0],
    ]
    along_m_and_n = ((1, ldc), (lda if turn_a else 1, 0), (0, 1 if turn_b else ldb))
    for number, strides in zip(call.order, along_m_and_n, strict=True):
        words += [*geometry.anchor(places[number]), call.repeat[1][number], *strides]
    return Products(product.target.buffer.region is TOTALS), words


def would_thread(product: Product, rows: int) -> bool:
    return math.prod(product.target.shape) * rows > blas.UNTHREADED_TERMS
