"""The elementwise kernel: a nest of loops whose innermost runs along vector lanes.

In a sweep the lanes are rows. In a shared stage they are neighbouring elements, where strides allow.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple, TypeAlias

from graphnn.graph import Op
from graphnn.ops.arithmetic import add
from graphnn.ops.logic import maximum
from graphnn.runtime.native.assembler import Assembler, Operand, Slot
from graphnn.runtime.native.geometry import Geometry
from graphnn.runtime.native.places import (
    ADD,
    LANES,
    SHARED,
    STORE,
    VECTORS_PER_RUN,
    Apply,
    Axis,
    Mode,
    Place,
    Region,
    axes_of,
    coalesced,
)
from graphnn.runtime.native.vectors import Value, Vectors

_REGISTERS_PER_VALUE = 4
"""Several independent vectors at a time hide the latency of a long chain such as exp."""


Statement: TypeAlias = tuple[Op, tuple[int | str, ...], int | None, Mode]
"""An operation, its operands, the number of its target place, if any, and how the result enters that.

An operand is the number of a place, or its complement (~) for a statement's result, or a float in hex.
"""


class Loops(NamedTuple):
    """All that decides a kernel's code. Its record holds the loops' lengths, and each place's start and strides."""

    statements: tuple[Statement, ...]
    places: tuple[tuple[Region, int], ...]
    """Where each place lies, and its stride from lane to lane."""
    depth: int
    lanes: int
    width: int
    extent: str
    """What the lanes run over: "rows", "one vector" of rows, "elements", or "nothing"."""
    long_runs: bool = False
    """Whether a block has more rows than a running total can take in and stay accurate."""

    def write(self, code: Assembler) -> None:
        _Writer(self, code).write()


def describe(
    steps: Sequence[Apply], geometry: Geometry, sweeps: bool, literals: bool
) -> tuple[Loops, list[int]]:
    """The kernel for these steps, and the words of its record."""
    numbers: dict[Place, int] = {}
    results: dict[Place, int] = {}
    statements: tuple[Statement, ...] = ()
    for target, sources, op, mode in steps:
        operands: tuple[int | str, ...] = ()
        for place in sources:
            if results and place in results:
                operands += (results[place],)
            elif literals and place.buffer.literal is not None:
                operands += (place.buffer.literal.hex(),)
            else:
                operands += (numbers.setdefault(place, len(numbers)),)
        if mode is STORE:
            results[target] = ~len(statements)
        stored = None if target.buffer.offset is None else numbers.setdefault(target, len(numbers))
        statements += ((op, operands, stored, mode),)

    places = list(numbers)
    axes = coalesced(axes_of(places)) if target.shape and places else []
    lanes, words = geometry.width * _REGISTERS_PER_VALUE, []
    if sweeps:
        kinds = tuple([(place.buffer.region, place.buffer.row_stride) for place in places])
        lanes, extent = min(lanes, geometry.height), "rows" if geometry.height > lanes else "one vector"
    elif axes and (inner := _vector_axis(axes, statements)):
        axes.remove(inner)
        kinds, extent, words = tuple([(SHARED, stride) for stride in inner[1]]), "elements", [inner[0]]
        lanes = lanes if inner[0] >= 2 * lanes else geometry.width
    else:
        kinds, extent, lanes = ((SHARED, 0),) * len(places), "nothing", 1
    if axes:
        words += [size for size, _ in axes]
        for number, place in enumerate(places):
            words += [
                geometry.start(place),
                *(strides[number] * geometry.scale(place) for _, strides in axes),
            ]
    else:
        words += map(geometry.start, places)
    long_runs = sweeps and geometry.height > VECTORS_PER_RUN * geometry.width
    return Loops(statements, kinds, len(axes), lanes, geometry.width, extent, long_runs), words


def _vector_axis(axes: Sequence[Axis], statements: Sequence[Statement]) -> Axis | None:
    """The longest axis along which most places are contiguous or constant, and all targets are."""
    targets = [target for _, _, target, _ in statements if target is not None]
    suitable = [
        axis for axis in axes if axis[0] >= 4 and all(axis[1][target] in (0, 1) for target in targets)
    ]
    return max(
        suitable, key=lambda axis: (-sum(stride not in (0, 1) for stride in axis[1]), axis[0]), default=None
    )


class _Writer:
    def __init__(self, loops: Loops, code: Assembler) -> None:
        self._loops, self._code = loops, code
        self._vectors = Vectors(code, loops.lanes, avx_512=loops.width == 8)
        self._length: Operand = 1
        if loops.extent != "nothing":
            self._length = code.word() if loops.extent == "elements" else code.read("%frame", Slot.COUNT)
        self._first = code.read("%frame", Slot.FIRST)
        self._sizes = code.words(loops.depth)
        self._anchors = [(code.word(), code.words(loops.depth)) for _ in loops.places]
        self._indices: list[Operand] = []
        self._lane: Operand = 0

    def write(self) -> None:
        code, loops = self._code, self._loops
        with ExitStack() as nest:
            self._indices = [nest.enter_context(code.loop(size)) for size in self._sizes]
            self._lost: dict[int, str] = {}
            for _, _, target, _ in loops.statements:
                if target is not None and (lanes := self._compensated_lanes(target)):
                    floats = Vectors(code, lanes).floats
                    self._lost[target] = code.stack_slot(floats)
                    code.write(self._lost[target], 0, "zeroinitializer", floats)
            if loops.extent in ("rows", "elements"):
                self._lane = nest.enter_context(code.loop(self._length, loops.lanes))
            values: dict[int | str, Value] = {}
            for number, (op, operands, target, mode) in enumerate(loops.statements):
                for operand in operands:
                    if operand not in values:
                        values[operand] = self._load(operand)
                values[~number] = self._vectors.apply(op, [values[operand] for operand in operands])
                if target is not None:
                    self._store(target, mode, self._vectors.number(values[~number]))
        code.jump()

    def _reduces_lanes(self, target: int) -> bool:
        return self._loops.extent == "elements" and not self._loops.places[target][1]

    def _compensated_lanes(self, target: int) -> int:
        """The lanes of a sum that is too long to be added plainly; otherwise 0."""
        if self._loops.places[target][0] is LANES:
            return self._loops.width * self._loops.long_runs
        return int(self._reduces_lanes(target))

    def _address(self, place: int) -> str:
        code, (region, along), (start, strides) = self._code, self._loops.places[place], self._anchors[place]
        offset: Operand = 0
        for index, stride in zip(self._indices, strides, strict=True):
            offset = code.plus(offset, code.times(index, stride))
        offset = code.plus(offset, code.times(self._lane, along))
        if along and region is SHARED and self._loops.extent != "elements":
            offset = code.plus(offset, self._first)
        return code.at(code.at("%shared" if region is SHARED else "%block", offset), start)

    def _load(self, operand: int | str) -> Value:
        vectors = self._vectors
        if isinstance(operand, str):
            return Value(vectors.literal(float.fromhex(operand)))
        stride = self._loops.places[operand][1]
        if stride == 1:
            return Value(self._code.read(self._address(operand), 0, vectors.floats))
        if stride:
            return Value(vectors.gather(self._address(operand), stride, self._lanes_in_use()))
        return Value(vectors.splat(self._code.read(self._address(operand), 0, "double")))

    def _lanes_in_use(self) -> str:
        """Lanes past the last row or element hold anything, NaN included."""
        return self._vectors.first_lanes(self._code.minus(self._length, self._lane))

    def _in_use(self, value: str, otherwise: str) -> str:
        code, vectors = self._code, self._vectors

        def masked() -> str:
            return vectors.select(self._lanes_in_use(), value, otherwise)

        if self._loops.width == 8:  # where a mask costs nothing
            return masked()
        is_last = code.less(code.minus(self._length, self._lane), vectors.lanes)
        return code.unless(is_last, vectors.floats, value, masked)

    def _store(self, target: int, mode: Mode, value: str) -> None:
        code, vectors, address = self._code, self._vectors, self._address(target)
        is_total = self._loops.places[target][0] is LANES
        if is_total or (self._reduces_lanes(target) and mode is ADD):
            sums = Vectors(code, self._loops.width if is_total else 1)
            term = vectors.folded(self._in_use(value, vectors.literal(0)), sums.lanes)
            _accumulate(sums, address, term, self._lost.get(target))
            return
        if self._reduces_lanes(target):
            value = vectors.folded(self._in_use(value, vectors.literal(-math.inf)), 1, maximum)
            vectors = Vectors(code, 1)
        if mode is not STORE:
            old = Value(code.read(address, 0, vectors.floats))
            value = vectors.apply(add if mode is ADD else maximum, [old, Value(value)]).name
        if vectors.lanes > 1 and self._loops.places[target][0] is SHARED:
            vectors.store_first(address, value, code.minus(self._length, self._lane))
        else:
            code.write(address, 0, value, vectors.floats)


def _accumulate(sums: Vectors, address: str, term: str, lost: str | None) -> None:
    """With a slot for what rounding has lost, by Kahan's summation, so that a long sum is as accurate as NumPy's."""
    code, kind = sums.code, sums.floats

    def minus(a: str, b: str) -> str:
        return code.let(f"fsub {kind} {a}, {b}")

    old = code.read(address, 0, kind)
    if lost:
        term = minus(term, code.read(lost, 0, kind))
    new = code.let(f"fadd {kind} {old}, {term}")
    if lost:
        is_finite = code.let(f"fcmp oeq {kind} {minus(new, new)}, zeroinitializer")
        code.write(lost, 0, sums.select(is_finite, minus(minus(new, old), term), "zeroinitializer"), kind)
    code.write(address, 0, new, kind)
