"""The kernels that steer: into a program, around the blocks of a sweep, and back to Python.

A sweep is the records `begin, claim, open, …body…, next_block, close`. Its rows are cut into fixed chunks,
each with totals of its own. A short sweep is one chunk, and runs straight through. A long one returns to
Python at `begin`, which has threads enter at `claim` with a job to share.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from graphnn.runtime.native.assembler import Assembler, Slot
from graphnn.runtime.native.places import VECTORS_PER_RUN
from graphnn.runtime.native.vectors import Vectors

FINITE, NOT_FINITE = 0, 1
"""What a finished program returns. Any other status is the address of a record that needs Python."""


_SPINS = 400_000
"""About a tenth of a millisecond."""


class Job(IntEnum):
    """The words of a job: some chunks, whose totals go into consecutive rows of one array."""

    CLAIMED = 0
    FINISHED = 1
    CHUNKS = 2
    FIRST_ROW = 3
    CHUNK_ROWS = 4
    STOP_ROW = 5
    TOTALS = 6
    TOTALS_STRIDE = 7
    BELL = 8
    """The address of a word that holds the address of the latest job to start."""
    OWNER = 9
    """The frame of the thread that made the job. The others are helpers."""


class Control(NamedTuple):
    routine: Callable[[Assembler, int], None]
    width: int

    def write(self, code: Assembler) -> None:
        self.routine(code, self.width)


def enter(code: Assembler, width: int) -> None:
    """Called from Python with a record and a frame alone."""
    code.leave(run_records(code, "%record", "%frame"))


def run_records(code: Assembler, record: str, frame: str) -> str:
    """Run from a record on, and give the status."""
    memory = [code.read(frame, slot, "ptr") for slot in (Slot.SHARED, Slot.BLOCK)]
    arguments = ", ".join(f"ptr {pointer}" for pointer in (record, frame, *memory))
    return code.let(f"call i64 {code.read(record, 0, 'ptr')}({arguments})")


def finish(code: Assembler, width: int) -> None:
    verdict = code.read("%shared", code.word(), "double")
    code.leave(code.let(f"zext i1 {code.let(f'fcmp uno double {verdict}, 0.0')} to i64"))


def to_python(code: Assembler, width: int) -> None:
    code.leave()


def begin(code: Assembler, width: int) -> None:
    rows_slot, most_rows, totals, to_open = code.words(4)
    rows = code.read("%frame", rows_slot)
    with code.when(code.less(most_rows, rows)):
        code.leave()
    for slot, value in ((Slot.FIRST, 0), (Slot.STOP, rows), (Slot.JOB, 0)):
        code.write("%frame", slot, value)
    code.write("%frame", Slot.TOTALS, code.at("%shared", totals), "ptr")
    code.jump(to_open)


def claim(code: Assembler, width: int) -> None:
    job = code.read("%frame", Slot.JOB, "ptr")
    bell = code.read(job, Job.BELL, "ptr")
    chunk = code.let(f"atomicrmw add ptr {code.at(job, Job.CLAIMED)}, i64 1 monotonic")
    with code.when(code.let(f"icmp sge i64 {chunk}, {code.read(job, Job.CHUNKS)}")):
        # A helper lingers for the next job: waking it, or contending with it for the GIL, would take longer.
        with (
            code.when(code.let(f"icmp ne ptr %frame, {code.read(job, Job.OWNER, 'ptr')}")),
            code.loop(_SPINS),
        ):
            latest = code.let(f"load atomic ptr, ptr {bell} monotonic, align 8")
            with code.when(code.let(f"icmp ne ptr {latest}, {job}")):
                code.leave(FINITE)
        code.leave(FINITE)
    with code.when(code.less(chunk, 1)):
        code.do(f"store atomic ptr {job}, ptr {bell} monotonic, align 8")
    rows = code.read(job, Job.CHUNK_ROWS)
    first = code.plus(code.read(job, Job.FIRST_ROW), code.times(chunk, rows))
    code.write("%frame", Slot.FIRST, first)
    code.write("%frame", Slot.STOP, code.smaller(code.plus(first, rows), code.read(job, Job.STOP_ROW)))
    totals = code.at(code.read(job, Job.TOTALS, "ptr"), code.times(chunk, code.read(job, Job.TOTALS_STRIDE)))
    code.write("%frame", Slot.TOTALS, totals, "ptr")
    code.jump()


def open_chunk(code: Assembler, width: int) -> None:
    lanes, totals, to_next_block = code.words(3)
    for memory, floats in (
        ("%block", code.times(lanes, width)),
        (code.read("%frame", Slot.TOTALS, "ptr"), totals),
    ):
        arguments = (("ptr", memory), ("i8", 0), ("i64", code.times(floats, 8)), ("i1", 0))
        code.do(code.intrinsic("void", "memset.p0.i64", *arguments))
    code.write("%frame", Slot.COUNT, 0)
    code.jump(to_next_block)


def next_block(code: Assembler, width: int) -> None:
    height, lanes, to_body = code.words(3)
    done = code.read("%frame", Slot.COUNT)
    first = code.plus(code.read("%frame", Slot.FIRST), done)
    left = code.minus(code.read("%frame", Slot.STOP), first)
    is_round = code.less(code.let(f"and i64 {first}, {VECTORS_PER_RUN * width - 1}"), height)
    is_due = code.let(f"or i1 {is_round}, {code.less(left, 1)}")
    with code.when(code.let(f"and i1 {is_due}, {code.less(0, done)}")):
        totals, vectors = code.read("%frame", Slot.TOTALS, "ptr"), Vectors(code, width)
        with code.loop(lanes) as total:
            running = vectors.folded(code.read("%block", code.times(total, width), vectors.floats), 1)
            code.write("%block", code.times(total, width), "zeroinitializer", vectors.floats)
            code.write(
                totals,
                total,
                code.let(f"fadd double {code.read(totals, total, 'double')}, {running}"),
                "double",
            )
    with code.when(code.less(0, left)):
        code.write("%frame", Slot.FIRST, first)
        code.write("%frame", Slot.COUNT, code.smaller(left, height))
        code.jump(to_body)
    code.jump()


def close_chunk(code: Assembler, width: int) -> None:
    to_claim = code.word()
    job = code.read("%frame", Slot.JOB, "ptr")
    with code.when(code.let(f"icmp ne ptr {job}, null")):
        code.let(f"atomicrmw add ptr {code.at(job, Job.FINISHED)}, i64 1 release")
        code.jump(to_claim)
    code.jump()


def wait(code: Assembler, width: int) -> None:
    """Called from Python with a job as its record. Spins briefly, and returns whether all chunks are done."""
    chunks = code.read("%record", Job.CHUNKS)
    with code.loop(_SPINS):
        finished = code.let(f"load atomic i64, ptr {code.at('%record', Job.FINISHED)} acquire, align 8")
        with code.when(code.let(f"icmp sge i64 {finished}, {chunks}")):
            code.leave(1)
    code.leave(0)


ROUTINES = (enter, finish, to_python, begin, claim, open_chunk, next_block, close_chunk, wait)
