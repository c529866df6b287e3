"""Small contractions in a sweep, by tiles of the result that stay in registers.

The rows are one more axis, along which the block is read a vector at a time. They are a side of the result in
a layer's sums, the axis that is summed in its weights' gradient, and a plain repeat where each row has both
factors to itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

from graphnn.ops.bits import multiply_add
from graphnn.runtime.native.assembler import Assembler, Operand, Slot
from graphnn.runtime.native.geometry import Geometry
from graphnn.runtime.native.moves import anchored
from graphnn.runtime.native.places import Axis, Place, Tiled
from graphnn.runtime.native.products import ACROSS, DOWN, NO_AXIS, ROWS, SUMMED, axes_by_role
from graphnn.runtime.native.vectors import Value, Vectors

_ACCUMULATORS = 12
"""With a tile's shorter side and one more factor, they fill sixteen registers."""

_FEWEST_TERMS, _LARGEST_MATRIX = 8, 1 << 14

_C, _A, _B = range(3)
_M, _N, _K = range(-3, 0)


def _as_nest(places: Sequence[Place], geometry: Geometry) -> list[Axis] | None:
    """The loops of C[m, n] = Σ A[m, k]·B[k, n]: any repeats, then m, n and k. None if it is no such product."""
    loops = axes_by_role(places, geometry)
    m, n, k = (loops[role].pop() if loops.get(role) else NO_AXIS for role in (DOWN, ACROSS, SUMMED))
    repeats = [axis for axes in loops.values() for axis in axes]
    sums_twice = k[0] != ROWS and not all(strides[_C] for _, strides in repeats)
    return None if sums_twice or sum(bool(p.buffer.row_stride) for p in places) < 2 else [*repeats, m, n, k]


def suits_tiles(places: Sequence[Place]) -> bool:
    is_long = math.prod(places[0].shape) >= _FEWEST_TERMS
    return is_long and _as_nest(places, Geometry(height=64, width=1, block_start=0)) is not None


def beats_blas(places: Sequence[Place], width: int) -> bool:
    """With 256-bit vectors OpenBLAS packs its factors first, which only a large matrix repays."""
    shared = [place.buffer.size for place in places if not place.buffer.row_stride]
    return width == 4 and max(shared, default=0) <= _LARGEST_MATRIX


class Tiles(NamedTuple):
    """Its record holds each loop's length, and then the anchor and strides of C, A and B."""

    repeats: int
    rows_axis: int
    """Which loop runs over the rows, counted from the last."""
    shape: tuple[int, int]
    width: int

    def write(self, code: Assembler) -> None:
        _Writer(self, code).write()


class _Writer:
    def __init__(self, tiles: Tiles, code: Assembler) -> None:
        self._tiles, self._code, self._vectors = tiles, code, Vectors(code, tiles.width)
        self._lengths = code.words(tiles.repeats + 3)
        self._places = [(anchored(code), code.words(len(self._lengths))) for _ in (_C, _A, _B)]
        self._has_rows = [tiles.rows_axis != lacking for lacking in (_K, _N, _M)]
        self._units = [1] * len(self._lengths)
        self._units[tiles.rows_axis] = tiles.width
        self._lengths[tiles.rows_axis] = code.read("%frame", Slot.COUNT)
        for (_, strides), has_rows in zip(self._places, self._has_rows, strict=True):
            strides[tiles.rows_axis] = int(has_rows)
        self._corner: list[Operand] = []

    def write(self) -> None:
        code, vectors, shape = self._code, self._vectors, self._tiles.shape
        steps = self._units.copy()
        steps[_M], steps[_N] = steps[_M] * shape[0], steps[_N] * shape[1]
        # Along the longer side first, so that each of its factors needs a register only briefly.
        cells = sorted(product(*map(range, shape)), key=lambda cell: cell[shape[1] > shape[0]])
        with ExitStack() as nest:
            # Rows are the innermost loop around a tile, since they lie side by side.
            self._corner = [0] * (len(steps) - 1)
            for axis in sorted(range(-len(steps), _K), key=lambda axis: axis == self._tiles.rows_axis):
                self._corner[axis - _K] = nest.enter_context(code.loop(self._lengths[axis], steps[axis]))
            if not self._has_rows[_C]:
                self._clear_padding()
            sums = [vectors.literal(0)] * len(cells)
            with code.loop(self._lengths[_K], steps[_K], carrying=(vectors.floats, sums)) as k:
                load = cache(self._load)
                for number, (i, j) in enumerate(cells):
                    factors = load(_A, i, 0, k), load(_B, 0, j, k)
                    sums[number] = vectors.apply(multiply_add, [*factors, Value(sums[number])]).name
            for (i, j), total in zip(cells, sums, strict=True):
                self._store(self._address(_C, i, j, 0), total)
        code.jump()

    def _address(self, place: int, i: int, j: int, k: Operand) -> str:
        """That of the element i down and j across from the tile's corner."""
        code, (start, strides) = self._code, self._places[place]
        corner = reduce(code.at, map(code.times, (*self._corner, k), strides), start)
        down = code.times(strides[_M], i * self._units[_M])
        return code.at(code.at(corner, down), code.times(strides[_N], j * self._units[_N]))

    def _load(self, place: int, i: int, j: int, k: Operand) -> Value:
        address = self._address(place, i, j, k)
        if self._has_rows[place]:
            return Value(self._code.read(address, 0, self._vectors.floats))
        return Value(self._vectors.splat(self._code.read(address, 0, "double")))

    def _store(self, address: str, total: str) -> None:
        code, vectors = self._code, self._vectors
        if self._has_rows[_C]:
            code.write(address, 0, total, vectors.floats)
        else:
            old, new = code.read(address, 0, "double"), vectors.folded(total, 1)
            code.write(address, 0, code.let(f"fadd double {old}, {new}"), "double")

    def _clear_padding(self) -> None:
        """Lanes past the last row hold anything, and must add nothing to a sum over rows."""
        code, vectors, (height, width) = self._code, self._vectors, self._tiles.shape
        in_use = code.let(f"and i64 {self._lengths[_K]}, {vectors.lanes - 1}")
        with code.when(code.less(0, in_use)):
            last = code.minus(self._lengths[_K], in_use)
            for factor in (*((_A, i, 0) for i in range(height)), *((_B, 0, j) for j in range(width))):
                value = self._load(*factor, last).name
                cleared = vectors.select(vectors.first_lanes(in_use), value, vectors.literal(0))
                code.write(self._address(*factor, last), 0, cleared, vectors.floats)


def describe(step: Tiled, geometry: Geometry) -> Iterator[tuple[Tiles, list[int]]]:
    """A kernel and its record for each size of tile."""
    places = [step.target, *step.operands]
    axes = _as_nest(places, geometry)
    assert axes is not None
    rows_axis = [length for length, _ in axes].index(ROWS) - len(axes)
    if rows_axis in (_M, _N):
        rows_side = [(0, ROWS, min(2, geometry.height // geometry.width))]
        other_side = _cut(axes[_M + _N - rows_axis][0], _ACCUMULATORS // 2)
        downs, acrosses = (rows_side, other_side) if rows_axis == _M else (other_side, rows_side)
    else:
        downs, acrosses = _cut(axes[_M][0], 3), _cut(axes[_N][0], _ACCUMULATORS // 3)
    for (top, m, height), (left, n, width) in product(downs, acrosses):
        words = [*(length for length, _ in axes[:_M]), m, n, axes[_K][0]]
        for number, place in enumerate(places):
            slot, start, per_row = geometry.anchor(place)
            strides = [along[number] for _, along in axes]
            words += [slot, start + top * strides[_M] + left * strides[_N], per_row, *strides]
        yield Tiles(len(axes) - 3, rows_axis, (height, width), geometry.width), words


def _cut(length: int, longest: int) -> list[tuple[int, int, int]]:
    """Runs of equal tiles that cover a side as evenly as can be: the start, length and tile of each."""
    count = math.ceil(length / longest)
    tile, longer = divmod(length, count)
    split = longer * (tile + 1)
    return [run for run in ((0, split, tile + 1), (split, length - split, tile)) if run[1]]
