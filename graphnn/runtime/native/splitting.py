"""Large arrays without rows: one axis of a kernel plays the part of rows, so that threads can share it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from graphnn.ops.arithmetic import positive
from graphnn.runtime.native.fusion import Kernel
from graphnn.runtime.native.places import (
    ADD,
    LANES,
    SHARED,
    STORE,
    VECTORS_PER_RUN,
    Apply,
    Buffer,
    Place,
    Product,
    Section,
    axes_of,
    coalesced,
    whole,
)
from graphnn.runtime.native.products import suits_blas
from graphnn.runtime.native.vectors import code_length

_WORTH_SPLITTING = 100_000
"""In counted nanoseconds."""
_COLUMNS_PER_PANEL = 128


class Splitter:
    """The totals of split kernels take shared memory from `end` on."""

    def __init__(self, end: int, width: int) -> None:
        self.end, self._width = end, width

    def parts(self, section: Section, kernels: Sequence[Kernel]) -> Iterator[tuple[Section, list[Kernel]]]:
        """The section, cut around each kernel that is worth a sweep of its own."""
        plain: list[Kernel] = []
        for kernel in kernels:
            steps: Any = kernel
            sweep = None
            if (
                section.group is None
                and kernel[0].target.shape
                and (work := _work(kernel)) > _WORTH_SPLITTING
            ):
                afterwards: list[Kernel] = []
                if isinstance(kernel[0], Product):
                    sweep = self._by_panels(kernel[0], work)
                elif isinstance(kernel[0], Apply):
                    sweep = self._by_elements(steps, work, afterwards)
            if sweep is None:
                plain.append(kernel)
                continue
            yield section, plain
            yield sweep, [sweep.steps]
            plain = afterwards
        yield section, plain

    def _sweep(self, steps: Kernel, work: float, length: int, height: int, sums: int = 0) -> Section:
        offset, self.end = self.end, self.end + sums + 1
        return Section(None, steps, work / length, offset, sums + 1, sums + 1, length, height)

    def _by_panels(self, product: Product, work: float) -> Section | None:
        shape = product.target.shape
        axis = max(range(len(shape)), key=lambda axis: shape[axis] * bool(product.target.strides[axis]))
        target, *operands = places = [_without(axis, place) for place in (product.target, *product.operands)]
        if not product.target.strides[axis] or not suits_blas(places, _COLUMNS_PER_PANEL):
            return None
        return self._sweep([Product(target, operands)], work, shape[axis], _COLUMNS_PER_PANEL)

    def _by_elements(self, steps: Sequence[Apply], work: float, afterwards: list[Kernel]) -> Section | None:
        """For one flat loop. What it sums to a scalar becomes a total, which is added in afterwards."""
        places = list(dict.fromkeys(place for step in steps for place in (step.target, *step.operands)))
        (length, strides), *others = coalesced(axes_of(places))
        stride_of = dict(zip(places, strides, strict=True))
        flat = not others and set(strides) <= {0, 1}
        if not flat or any(step.mode is not (STORE if stride_of[step.target] else ADD) for step in steps):
            return None
        by_row = {p: _without(0, p._replace(shape=(length,), strides=(stride_of[p],))) for p in places}
        split: Kernel = []
        for step in steps:
            target = by_row[step.target]
            if step.mode is ADD:
                total = whole(Buffer(SHARED, 1, self.end + len(afterwards)), ())
                running = whole(Buffer(LANES, 1, len(afterwards)), ())
                afterwards.append([Apply(target, [total], positive, ADD)])
                target = running
            split.append(step._replace(target=target, operands=[by_row[place] for place in step.operands]))
        return self._sweep(split, work, length, VECTORS_PER_RUN * self._width, len(afterwards))


def _work(kernel: Kernel) -> float:
    each = [0.1 + 0.04 * (code_length(step.op) or 1) if isinstance(step, Apply) else 0.025 for step in kernel]
    return sum(each) * math.prod(kernel[0].target.shape)


def _without(axis: int, place: Place) -> Place:
    """The place with one axis taken as its rows."""
    buffer = Buffer(SHARED, place.buffer.size, place.buffer.offset)
    buffer.row_stride, buffer.literal = place.strides[axis], place.buffer.literal
    return Place(buffer, place.start, *(field[:axis] + field[axis + 1 :] for field in place[2:]))
