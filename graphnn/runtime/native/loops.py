"""The elementwise kernel: a nest of loops whose innermost runs along vector lanes.

In a sweep the lanes are rows. In a shared stage they are neighbouring elements, where strides allow.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from graphnn.graph import Op
from graphnn.ops.logic import maximum
from graphnn.runtime.native.assembler import Assembler, Operand, Slot
from graphnn.runtime.native.geometry import Geometry
from graphnn.runtime.native.places import Apply, Axis, Mode, Place, Region, axes_of, coalesced
from graphnn.runtime.native.vectors import Value, Vectors

_REGISTERS_PER_VALUE = 4
"""Several independent vectors at a time hide the latency of a long chain such as exp."""


class Statement(NamedTuple):
    op: Op
    operands: tuple[int | str, ...]
    """Each is the number of a place, or its complement (~) for a statement's result, or a float in hex."""
    target: int | None
    mode: Mode


class Loops(NamedTuple):
    """All that decides a kernel's code. Its record holds the loops' lengths, and each place's start and strides."""

    statements: tuple[Statement, ...]
    places: tuple[tuple[Region, bool], ...]
    """Where each place lies, and whether it runs along the lanes."""
    depth: int
    lanes: int
    width: int
    extent: str
    """What the lanes run over: "rows", "one vector" of rows, "elements", or "nothing"."""

    def write(self, code: Assembler) -> None:
        _Writer(self, code).write()


def describe(
    steps: Sequence[Apply], geometry: Geometry, sweeps: bool, literals: bool
) -> tuple[Loops, list[int]]:
    """The kernel for these steps, and the words of its record."""
    numbers: dict[Place, int] = {}
    results: dict[Place, int] = {}
    statements: list[Statement] = []
    for step in steps:
        operands: list[int | str] = []
        for place in step.operands:
            if place in results:
                operands.append(results[place])
            elif literals and place.buffer.literal is not None:
                operands.append(place.buffer.literal.hex())
            else:
                operands.append(numbers.setdefault(place, len(numbers)))
        target = None if step.target.buffer.offset is None else numbers.setdefault(step.target, len(numbers))
        if step.mode is Mode.STORE:
            results[step.target] = ~len(statements)
        statements.append(Statement(step.op, tuple(operands), target, step.mode))

    places = list(numbers)
    axes = coalesced(axes_of(places)) if places and places[0].shape else []
    lanes, words = geometry.width * _REGISTERS_PER_VALUE, []
    if sweeps:
        along = [place.buffer.region is Region.BLOCK for place in places]
        lanes, extent = min(lanes, geometry.height), "rows" if geometry.height > lanes else "one vector"
    elif inner := _vector_axis(axes, statements):
        axes.remove(inner)
        along, extent, words = [stride == 1 for stride in inner[1]], "elements", [inner[0]]
        lanes = lanes if inner[0] >= 2 * lanes else geometry.width
    else:
        along, extent, lanes = [False] * len(places), "nothing", 1
    words += [size for size, _ in axes]
    for number, place in enumerate(places):
        words.append(geometry.start(place))
        if axes:
            words += [strides[number] * geometry.scale(place) for _, strides in axes]
    kinds = tuple(zip([place.buffer.region for place in places], along, strict=True))
    return Loops(tuple(statements), kinds, len(axes), lanes, geometry.width, extent), words


def _vector_axis(axes: Sequence[Axis], statements: Sequence[Statement]) -> Axis | None:
    """The longest axis along which each place is contiguous or constant."""
    if not axes:
        return None
    maxima = [s.target for s in statements if s.mode is Mode.MAX and s.target is not None]
    suitable = [
        (size, strides)
        for size, strides in axes
        if size >= 4 and set(strides) <= {0, 1} and all(strides[target] for target in maxima)
    ]
    return max(suitable, key=lambda axis: axis[0], default=None)


class _Writer:
    def __init__(self, loops: Loops, code: Assembler) -> None:
        self._loops, self._code = loops, code
        self._vectors = Vectors(code, loops.lanes)
        self._length: Operand = 1
        if loops.extent != "nothing":
            self._length = code.word() if loops.extent == "elements" else code.read("%frame", Slot.COUNT)
        self._sizes = code.words(loops.depth)
        self._anchors = [(code.word(), code.words(loops.depth)) for _ in loops.places]
        self._indices: list[Operand] = []
        self._lane: Operand = 0

    def write(self) -> None:
        code, loops = self._code, self._loops
        with ExitStack() as nest:
            self._indices = [nest.enter_context(code.loop(size)) for size in self._sizes]
            self._lost = {
                s.target: code.stack_slot("double") for s in loops.statements if self._adds_across_lanes(s)
            }
            for slot in self._lost.values():
                code.write(slot, 0, "0.0", "double")
            if loops.extent in ("rows", "elements"):
                self._lane = nest.enter_context(code.loop(self._length, loops.lanes))
            values: dict[int | str, Value] = {}
            for number, statement in enumerate(loops.statements):
                for operand in statement.operands:
                    if operand not in values:
                        values[operand] = self._load(operand)
                values[~number] = self._vectors.apply(statement.op, [values[n] for n in statement.operands])
                if statement.target is not None:
                    self._store(statement, statement.target, self._vectors.number(values[~number]))
        code.jump()

    def _adds_across_lanes(self, statement: Statement) -> bool:
        target = statement.target
        return self._loops.extent == "elements" and target is not None and not self._loops.places[target][1]

    def _address(self, place: int) -> str:
        code, (region, along), (start, strides) = self._code, self._loops.places[place], self._anchors[place]
        offset: Operand = 0
        for index, stride in zip(self._indices, strides, strict=True):
            offset = code.plus(offset, code.times(index, stride))
        offset = code.plus(offset, self._lane if along else 0)
        return code.at(code.at("%shared" if region is Region.SHARED else "%block", offset), start)

    def _load(self, operand: int | str) -> Value:
        vectors = self._vectors
        if isinstance(operand, str):
            return Value(vectors.literal(float.fromhex(operand)))
        if self._loops.places[operand][1]:
            return Value(self._code.read(self._address(operand), 0, vectors.floats))
        return Value(vectors.splat(self._code.read(self._address(operand), 0, "double")))

    def _in_use(self, value: str, otherwise: str) -> str:
        """Lanes past the last row or element hold anything, NaN included."""
        vectors = self._vectors
        return vectors.select(
            vectors.first_lanes(self._code.minus(self._length, self._lane)), value, otherwise
        )

    def _store(self, statement: Statement, target: int, value: str) -> None:
        code, vectors, address = self._code, self._vectors, self._address(target)
        if self._loops.places[target][0] is Region.LANES:
            kind = f"<{self._loops.width} x double>"
            terms = vectors.folded(self._in_use(value, vectors.literal(0)), self._loops.width)
            code.write(address, 0, code.let(f"fadd {kind} {code.read(address, 0, kind)}, {terms}"), kind)
            return
        if self._adds_across_lanes(statement):
            self._add_compensated(
                address, vectors.folded(self._in_use(value, vectors.literal(0)), 1), self._lost[target]
            )
            return
        has_neighbours = self._loops.extent == "elements"
        if statement.mode is not Mode.STORE or has_neighbours:
            old = code.read(address, 0, vectors.floats)
            if statement.mode is Mode.ADD:
                value = code.let(f"fadd {vectors.floats} {old}, {value}")
            elif statement.mode is Mode.MAX:
                value = vectors.apply(maximum, [Value(old), Value(value)]).name
            value = self._in_use(value, old) if has_neighbours else value
        code.write(address, 0, value, vectors.floats)

    def _add_compensated(self, address: str, term: str, lost: str) -> None:
        """Kahan's summation, so that the sum of a long array is as accurate as NumPy's."""
        code = self._code
        old = code.read(address, 0, "double")
        term = code.let(f"fsub double {term}, {code.read(lost, 0, 'double')}")
        new = code.let(f"fadd double {old}, {term}")
        error = code.let(f"fsub double {code.let(f'fsub double {new}, {old}')}, {term}")
        is_finite = code.let(f"fcmp oeq double {code.let(f'fsub double {new}, {new}')}, 0.0")
        code.write(lost, 0, code.let(f"select i1 {is_finite}, double {error}, double 0.0"), "double")
        code.write(address, 0, new, "double")
