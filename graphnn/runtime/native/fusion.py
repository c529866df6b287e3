"""Which steps share a kernel, and where the values that pass between kernels lie."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from graphnn.graph import Shape
from graphnn.ops.arithmetic import add, multiply, positive, subtract
from graphnn.runtime.native.places import BLOCK, SHARED, STORE, Apply, Buffer, Place, Region, Step
from graphnn.runtime.native.steps import ALIGNMENT
from graphnn.runtime.native.vectors import code_length

Kernel: TypeAlias = list[Step]
"""One step, or several elementwise steps in one loop."""

_LONGEST_KERNEL = 160
"""In instructions. LLVM's time for a function grows faster than its length, so programs are cut into these.
Kernels over large arrays may be longer, since each cut sends their values through memory."""

_LONG_OPERATION = 20
"""In instructions, as for exp."""

_SUMS = (add, subtract, positive)


def fused(steps: Sequence[Step], few_registers: bool) -> list[Kernel]:
    """Group the steps into as few kernels as their order allows, for a graph that gets code of its own.

    With `few_registers`, long operations are kept apart, since together they would spill.
    """
    kernels: list[Kernel] = []
    lengths: list[int] = []
    before: dict[int, list[Kernel]] = defaultdict(list)
    latest: dict[Shape, int] = {}
    written: dict[Buffer, tuple[int, Step]] = {}

    def may_join(step: Apply, number: int) -> bool:
        for place in step.operands:
            at, writer = written.get(place.buffer, (-1, step))
            if at > number or (at == number and not _in_register(place, writer)):
                return False
        at, writer = written.get(step.target.buffer, (-1, step))
        return at < number or (at == number and isinstance(writer, Apply) and writer.mode is step.mode)

    for step, fills in _with_fills(steps):
        number, length = len(kernels), 0
        if isinstance(step, Apply):
            candidate, length = latest.get(step.target.shape), code_length(step.op) or 1
            room = _LONGEST_KERNEL * (3 if math.prod(step.target.shape) > 4096 else 1) - length
            if candidate is not None and lengths[candidate] <= room and may_join(step, candidate):
                number = number if few_registers and _crowds(step, kernels[candidate]) else candidate
            latest[step.target.shape] = number
        if number == len(kernels):
            kernels.append([])
            lengths.append(0)
        kernels[number].append(step)
        lengths[number] += length
        before[number] += fills
        written[step.target.buffer] = (number, step)
    return [kernel for number, own in enumerate(kernels) for kernel in (*before.get(number, ()), own)]


def _crowds(step: Apply, kernel: Kernel) -> bool:
    """Whether a sweep's kernel would get a second long operation that shares no work with the first."""

    def is_long(other: Step) -> bool:
        return isinstance(other, Apply) and (code_length(other.op) or 0) >= _LONG_OPERATION

    if step.target.buffer.region is not BLOCK or not is_long(step):
        return False
    return any(is_long(other) and other.operands != step.operands for other in kernel)


def _with_fills(steps: Sequence[Step]) -> Iterator[tuple[Step, list[Kernel]]]:
    """Each step, with those that first fill its target, as a sum's does with zeros.

    They go just before whichever kernel the step joins, and so do not cut that kernel in two.
    """
    fills: list[Kernel] = []
    begun: set[Buffer] = set()
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        is_fill = (
            isinstance(step, Apply) and step.op is positive and step.operands[0].buffer.literal is not None
        )
        if (
            is_fill
            and step.target.buffer not in begun
            and following
            and following.target.buffer is step.target.buffer
        ):
            fills.append([step])
        else:
            yield step, fills
            fills = []
            begun.add(step.target.buffer)


def paired(steps: Sequence[Step]) -> list[Kernel]:
    """Group the steps only in the few ways that keep kernels common to all graphs."""
    readers = Counter([place.buffer for step in steps for place in step.operands])
    kernels: list[Kernel] = []
    single = None
    for step in steps:
        if single and isinstance(step, Apply) and _common_pair(single, step, readers):
            kernels[-1].append(step)
            single = None
        else:
            kernels.append([step])
            single = step if isinstance(step, Apply) and step.mode is STORE else None
    return kernels


def _in_register(place: Place, writer: Step) -> bool:
    return isinstance(writer, Apply) and writer.mode is STORE and writer.target == place


def _common_pair(first: Apply, step: Apply, readers: Counter[Buffer]) -> bool:
    """A product and the sum that it goes into; or an activation and its slope, which share their exponential."""
    if first.op is multiply:
        return step.op in _SUMS and first.target in step.operands and readers[first.target.buffer] == 1
    return first.operands == step.operands and getattr(first.op, "span", None) is not None


def allocate(kernels: Sequence[Kernel], shared_start: int) -> tuple[int, int]:
    """Give an offset to each buffer that is read from memory, reusing those that will not be read again.

    Returns the size of the shared memory and of a block's, in elements.
    """
    first_use: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for number, kernel in enumerate(kernels):
        in_registers = set()
        for step in kernel:
            for place in step.operands:
                if place.buffer.offset is None and place not in in_registers:
                    last_use[place.buffer] = number
            if (target := step.target.buffer).offset is None:
                first_use.setdefault(target, number)
                if isinstance(step, Apply) and step.mode is STORE:
                    in_registers.add(step.target)
                else:
                    last_use[target] = number

    ends = {SHARED: shared_start, BLOCK: 0}
    free: dict[tuple[Region, int], list[int]] = defaultdict(list)
    expiring = sorted(last_use, key=last_use.__getitem__, reverse=True)
    for buffer, number in first_use.items():
        if buffer not in last_use:
            continue
        while last_use[expiring[-1]] < number:
            spent = expiring.pop()
            free[spent.region, spent.size].append(spent.offset or 0)
        if spare := free[buffer.region, buffer.size]:
            buffer.offset = spare.pop()
        else:
            start = ends[buffer.region]
            buffer.offset = start + (-start % ALIGNMENT if buffer.region is SHARED and buffer.size > 1 else 0)
            ends[buffer.region] = buffer.offset + buffer.size
    return ends[SHARED], ends[BLOCK]
