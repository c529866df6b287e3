"""The kernel for gathers and scatters, which moves one element at a time."""

from __future__ import annotations

from contextlib import ExitStack
from typing import NamedTuple

from graphnn.runtime.native.assembler import Assembler, Operand, Slot
from graphnn.runtime.native.geometry import Geometry
from graphnn.runtime.native.places import Move, axes_of, coalesced


class Moves(NamedTuple):
    """Its record holds the loops' lengths; each place's anchor and strides; and the table's size and stride."""

    kind: str
    depth: int
    sweeps: bool

    def write(self, code: Assembler) -> None:
        sizes = code.words(self.depth) + ([code.read("%frame", Slot.COUNT)] if self.sweeps else [])
        places = [(anchored(code), code.words(len(sizes))) for _ in range(3)]
        size, stride = code.words(2)
        with ExitStack() as nest:
            indices = [nest.enter_context(code.loop(length)) for length in sizes]
            addresses = []
            for address, strides in places:
                for index, step in zip(indices, strides, strict=True):
                    address = code.at(address, code.times(index, step))
                addresses.append(address)
            target, source, indices_at = addresses
            offset = code.times(_clamped(code, code.read(indices_at, 0, "double"), size), stride)
            if self.kind == "gather":
                source = code.at(source, offset)
            else:
                target = code.at(target, offset)
            value = code.read(source, 0, "double")
            if self.kind == "scatter":
                value = code.let(f"fadd double {code.read(target, 0, 'double')}, {value}")
            code.write(target, 0, value, "double")
        code.jump()


def anchored(code: Assembler) -> str:
    """The address that the record's next three words describe: see `Geometry.anchor`."""
    slot, start, per_row = code.words(3)
    offset = code.plus(start, code.times(code.read("%frame", Slot.FIRST), per_row))
    return code.at(code.read("%frame", slot, "ptr"), offset)


def _clamped(code: Assembler, index: str, size: Operand) -> str:
    """An index that is safe whatever the data. The runtime reports a bad one afterwards."""
    below = code.let(f"fcmp olt double {index}, {code.pure(f'sitofp i64 {size} to double')}")
    inside = code.let(f"and i1 {below}, {code.let(f'fcmp oge double {index}, 0.0')}")
    return code.let(f"fptosi double {code.let(f'select i1 {inside}, double {index}, double 0.0')} to i64")


def describe(move: Move, geometry: Geometry, sweeps: bool) -> tuple[Moves, list[int]]:
    places = [move.target, *move.operands]
    axes = coalesced(axes_of(places))
    words = [size for size, _ in axes]
    for number, place in enumerate(places):
        words += geometry.anchor(place)
        words += [strides[number] * geometry.scale(place) for _, strides in axes] + [
            place.buffer.row_stride
        ] * sweeps
    table = places[1 if move.kind == "gather" else 0]
    return Moves(move.kind, len(axes), sweeps), [*words, move.size, move.stride * geometry.scale(table)]
