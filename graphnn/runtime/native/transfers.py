"""The kernel that brings a block of a caller's rows in, or takes one out, by transposing square tiles."""

from __future__ import annotations

from typing import NamedTuple

from graphnn.runtime.native.assembler import Assembler, Operand, Slot
from graphnn.runtime.native.geometry import Geometry
from graphnn.runtime.native.places import ARRAY, Transfer


class Transfers(NamedTuple):
    """Its record holds the array's slot in the frame, a row's length, the block's start and its height."""

    inward: bool
    tile: int

    def write(self, code: Assembler) -> None:
        slot, length, start, height = code.words(4)
        count, block = code.read("%frame", Slot.COUNT), code.at("%block", start)
        array = code.at(code.read("%frame", slot, "ptr"), code.times(code.read("%frame", Slot.FIRST), length))
        if self.tile == 1:
            code.copy(*((block, array) if self.inward else (array, block)), count)
            with code.loop(count, 8) as row:
                self._prefetch(code, array, code.plus(row, height))
            code.jump()
            return

        # Nothing outside the array is touched: the last tiles repeat its last row, and overlap along a row.
        kind, offsets = f"<{self.tile} x double>", range(self.tile)
        with code.loop(count, self.tile) as top:
            rows = [code.smaller(code.plus(top, offset), code.minus(count, 1)) for offset in offsets]
            row_starts = [code.at(array, code.times(row, length)) for row in rows]
            with code.loop(length, self.tile) as across:
                left = code.smaller(across, code.minus(length, self.tile))
                in_array = [code.at(row_start, left) for row_start in row_starts]
                in_block = [
                    code.at(block, code.plus(code.times(code.plus(left, n), height), top)) for n in offsets
                ]
                sources, targets = (in_array, in_block) if self.inward else (in_block, in_array)
                vectors = self._transposed(code, [code.read(source, 0, kind) for source in sources])
                for target, vector in reversed(list(zip(targets, vectors, strict=True))):
                    code.write(target, 0, vector, kind)
                for address in in_array[:: 8 // self.tile] if self.tile < 8 else in_array:
                    self._prefetch(code, address, code.times(length, height))
        code.jump()

    @staticmethod
    def _prefetch(code: Assembler, address: str, ahead: Operand) -> None:
        """Have the next block arrive from memory while this one is computed. No address makes this fault."""
        later = code.let(f"getelementptr double, ptr {address}, i64 {ahead}")
        code.do(code.intrinsic("void", "prefetch.p0", ("ptr", later), ("i32", 0), ("i32", 2), ("i32", 1)))

    def _transposed(self, code: Assembler, vectors: list[str]) -> list[str]:
        """Each round interleaves the first half of the vectors with the second."""
        size, half = self.tile, self.tile // 2
        kind = f"<{size} x double>"
        picks = [", ".join(f"i32 {low + n // 2 + n % 2 * size}" for n in range(size)) for low in (0, half)]
        for _ in range(size.bit_length() - 1):
            vectors = [
                code.let(f"shufflevector {kind} {a}, {kind} {b}, <{size} x i32> <{pick}>")
                for a, b in zip(vectors[:half], vectors[half:], strict=True)
                for pick in picks
            ]
        return vectors


def describe(transfer: Transfer, geometry: Geometry) -> tuple[Transfers, list[int]]:
    [source] = transfer.operands
    inward = source.buffer.region is ARRAY
    array, block = (source.buffer, transfer.target) if inward else (transfer.target.buffer, source)
    tile = min(geometry.width, 1 << array.size.bit_length() - 1)
    return Transfers(inward, tile), [
        Slot.ARRAYS + array.array,
        array.size,
        geometry.start(block),
        geometry.height,
    ]
