"""Which steps share a kernel, and where the values that pass between kernels lie."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from graphnn.graph import Shape
from graphnn.ops.arithmetic import add, multiply, positive, subtract
from graphnn.runtime.native.places import Apply, Buffer, Mode, Place, Region, Step
from graphnn.runtime.native.steps import ALIGNMENT, Section
from graphnn.runtime.native.vectors import code_length

Kernel: TypeAlias = list[Step]
"""One step, or several elementwise steps in one loop."""

_LONGEST_KERNEL = 160
"""In instructions. LLVM's time for a function grows faster than its length, so programs are cut into these.
Kernels over large arrays may be longer, since each cut sends their values through memory."""


def fused(section: Section, freely: bool) -> list[Kernel]:
    """Group the steps: `freely`, or only in the few ways that keep kernels common to all graphs."""
    readers = Counter(place.buffer for step in section.steps for place in step.operands)
    kernels: list[Kernel] = []
    lengths: list[int] = []
    latest: dict[Shape, int] = {}
    written: dict[Buffer, tuple[int, Step]] = {}

    def may_join(step: Apply, number: int) -> bool:
        for place in step.operands:
            at, writer = written.get(place.buffer, (-1, step))
            if at > number or (at == number and not _in_register(place, writer)):
                return False
        at, writer = written.get(step.target.buffer, (-1, step))
        return at < number or (at == number and isinstance(writer, Apply) and writer.mode is step.mode)

    for step in section.steps:
        number = len(kernels)
        if isinstance(step, Apply):
            candidate, length = latest.get(step.target.shape), code_length(step.op) or 1
            if candidate is not None:
                if freely:
                    wanted = lengths[candidate] + length <= _LONGEST_KERNEL * (
                        3 if step.target.buffer.size > 4096 else 1
                    )
                else:
                    wanted = candidate == number - 1 and _common_pair(kernels[candidate], step, readers)
                number = candidate if wanted and may_join(step, candidate) else number
            latest[step.target.shape] = number
        if number == len(kernels):
            kernels.append([])
            lengths.append(0)
        kernels[number].append(step)
        lengths[number] += length if isinstance(step, Apply) else 0
        written[step.target.buffer] = (number, step)
    return kernels


def _in_register(place: Place, writer: Step) -> bool:
    return isinstance(writer, Apply) and writer.mode is Mode.STORE and writer.target == place


def _common_pair(kernel: Kernel, step: Apply, readers: Counter[Buffer]) -> bool:
    """A product and the sum that it goes into; or an activation and its slope, which share their exponential."""
    first = kernel[0]
    if len(kernel) > 1 or not isinstance(first, Apply):
        return False
    if first.op is multiply:
        only_reader = readers[first.target.buffer] == 1 and first.target in step.operands
        return only_reader and step.op in (add, subtract, positive)
    return getattr(first.op, "span", None) is not None and first.operands == step.operands


def allocate(kernels: Sequence[Kernel], shared_start: int) -> tuple[int, int]:
    """Give an offset to each buffer that is read from memory, reusing those that will not be read again.

    Returns the size of the shared memory and of a block's, in elements.
    """
    last_use: dict[Buffer, int] = {}
    for number, kernel in enumerate(kernels):
        in_registers = set()
        for step in kernel:
            for place in step.operands:
                if place.buffer.offset is None and place not in in_registers:
                    last_use[place.buffer] = number
            if isinstance(step, Apply) and step.mode is Mode.STORE:
                in_registers.add(step.target)
            elif step.target.buffer.offset is None:
                last_use[step.target.buffer] = number

    ends = {Region.SHARED: shared_start, Region.BLOCK: 0}
    free: dict[tuple[Region, int], list[int]] = defaultdict(list)
    expiring: dict[int, list[Buffer]] = defaultdict(list)
    for buffer, number in last_use.items():
        expiring[number].append(buffer)
    for number, kernel in enumerate(kernels):
        for step in kernel:
            for place in (step.target, *step.operands):
                buffer = place.buffer
                if buffer.offset is None and buffer in last_use:
                    if spare := free[buffer.region, buffer.size]:
                        buffer.offset = spare.pop()
                        continue
                    start = ends[buffer.region]
                    buffer.offset = start + (
                        -start % ALIGNMENT if buffer.region is Region.SHARED and buffer.size > 1 else 0
                    )
                    ends[buffer.region] = buffer.offset + buffer.size
        for buffer in expiring.pop(number, ()):
            free[buffer.region, buffer.size].append(buffer.offset or 0)
    return ends[Region.SHARED], ends[Region.BLOCK]
