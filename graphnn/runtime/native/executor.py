"""Running a program as machine code."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from graphnn.graph import Array
from graphnn.graph.origin import engine_pass
from graphnn.runtime.native import jit
from graphnn.runtime.native.assembler import Slot
from graphnn.runtime.native.builtin import as_builtin
from graphnn.runtime.native.control import FINITE, NOT_FINITE
from graphnn.runtime.native.encoding import Encoding, LongSweep
from graphnn.runtime.native.fusion import allocate, fused, paired
from graphnn.runtime.native.geometry import Geometry
from graphnn.runtime.native.memory import Frame, Workspace
from graphnn.runtime.native.places import InPython, Product
from graphnn.runtime.native.products import one_blas_thread, would_thread
from graphnn.runtime.native.splitting import Splitter
from graphnn.runtime.native.steps import ALIGNMENT, Steps
from graphnn.runtime.native.threads import Sweeper, cores
from graphnn.runtime.program import Program, Rows, Shortcut, no_shortcut

_SHORT_CALL = 30_000
"""Counted nanoseconds within which a call may keep the GIL, rather than pay to release it."""


class NativeExecutor:
    """With `fuse`, the graph gets code of its own; without, it runs on kernels that all graphs share."""

    def __init__(self, program: Program, fuse: bool, threads: int | None) -> None:
        self.program, self.fuse, self.threads = program, fuse, threads or cores()
        self.processor = jit.host()
        self.steps = Steps(program)
        kernels = [(fused if fuse else paired)(section.steps) for section in self.steps.sections]
        shared_floats, self.block_elements = allocate(list(chain(*kernels)), self.steps.reserved)
        splitter = Splitter(shared_floats)
        self.sections = list(chain(*map(splitter.parts, self.steps.sections, kernels)))
        self.shared_floats = splitter.end
        self._tallest = self._best_height()
        self._machines: dict[int, _Machine] = {}
        self._latest: tuple[int, _Machine] | None = None

    def _best_height(self) -> int:
        """Tall blocks spread each instruction's overhead, and short ones stay in the cache."""
        steps = [
            step for section in self.steps.sections if section.group is not None for step in section.steps
        ]
        matrix = max(
            (place.buffer.size for s in steps if isinstance(s, Product) for place in (s.target, *s.operands)),
            default=0,
        )
        if any(isinstance(step, InPython) for step in steps):
            height, room = 4096, 1 << 19
        elif matrix:
            height, room = (256, 1 << 20) if matrix > 1 << 15 else (64, 1 << 17)
        elif self.block_elements <= 32:
            height, room = 64 if self.fuse else 256, 1 << 12
        else:
            height, room = 128, 1 << 17
        while height > 8 and height * self.block_elements > room:
            height //= 2
        return height

    def run(self, packs: Sequence[Any], rows: Rows) -> tuple[Array, list[Array], bool]:
        latest = self._latest
        if latest is None or latest[0] != rows.token:
            latest = self._latest = (rows.token, self._machine_for(max(rows.counts, default=0)))
        return latest[1].run(packs, rows)

    def shortcut(self, other_packs: Sequence[Any], rows: Rows, part: slice) -> Shortcut:
        program = self.program
        if program.row_outputs or not program.packs or program.work(rows) > _SHORT_CALL:
            return no_shortcut
        workspace = self._machine_for(max(rows.counts, default=0)).standing_workspace(other_packs, rows)
        return no_shortcut if workspace is None else as_builtin(workspace, part, self.processor, rows)

    def _machine_for(self, rows: int) -> _Machine:
        """A few rows get a block of one vector; each height has records of its own."""
        height = self._tallest if rows > 8 else 8
        if height not in self._machines:
            self._machines[height] = _Machine(self, height)
        return self._machines[height]


class _Machine:
    """The program encoded for one height of block, with the workspaces that are not in use."""

    @engine_pass
    def __init__(self, executor: NativeExecutor, height: int) -> None:
        program, steps, width = executor.program, executor.steps, executor.processor.width
        running_totals = width * max(section.lanes for section, _ in executor.sections)
        geometry = Geometry(height, width, running_totals + -running_totals % ALIGNMENT)
        self._results_slot = Slot.ARRAYS + len(program.many)
        self._counts_slot = self._results_slot + len(program.row_outputs)

        self._code = code = Encoding(geometry, executor.processor, bake=executor.fuse)
        for section, kernels in executor.sections:
            code.add(section, kernels, self._counts_slot)
        code.finish(steps.verdict)

        block_floats = geometry.block_start + executor.block_elements * height
        self._new_frame = partial(Frame, code, block_floats, self._counts_slot + len(program.many))
        shapes = [pack[0].shape if len(pack) == 1 and pack[0].shape else (-1,) for pack in program.packs]
        self._new_workspace = partial(Workspace, steps, executor.shared_floats, shapes=shapes)
        self._idle: list[Workspace] = []
        self._sweeper = Sweeper(self._new_frame, executor.threads)
        self._counts = steps.counts
        self._row_outputs = [(program.group[node], node.shape) for node in program.row_outputs]
        self._restrains_blas = any(
            isinstance(step, Product) and would_thread(step, 1 if section.group is None else height)
            for section in steps.sections
            for step in section.steps
        )

    def run(self, packs: Sequence[Any], rows: Rows) -> tuple[Array, list[Array], bool]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace(frame=self._new_frame())
        for memory, values in zip(workspace.packs, packs):  # noqa: B905 (the keyword costs time)
            memory[...] = values
        if workspace.token != rows.token:
            self._point_at(rows, workspace)
        by_row = self._new_row_results(rows, workspace) if self._row_outputs else []
        if self._restrains_blas:
            with one_blas_thread:
                status = self._finish(
                    self._code.enter(self._code.start, workspace.frame.address), workspace, rows, by_row
                )
        elif (status := self._code.enter(self._code.start, workspace.frame.address)) > NOT_FINITE:
            status = self._finish(status, workspace, rows, by_row)
        shared = workspace.results.copy()
        self._idle.append(workspace)  # not after an exception, when a thread may still be using it
        return shared, by_row, status == FINITE

    def standing_workspace(self, other_packs: Sequence[Any], rows: Rows) -> Workspace | None:
        """One that lacks only the first pack; or None if the program would need Python on its way."""
        if self._restrains_blas or any(
            isinstance(task, InPython)
            or task.section.group is None
            or task.chunk_rows < task.section.rows(rows)
            for task in self._code.for_python.values()
        ):
            return None
        workspace = self._new_workspace(frame=self._new_frame())
        self._point_at(rows, workspace)
        for memory, values in zip(workspace.packs[1:], other_packs, strict=True):
            memory[...] = values
        return workspace

    def _point_at(self, rows: Rows, workspace: Workspace) -> None:
        words = workspace.frame.words
        words[Slot.ARRAYS : self._results_slot] = [array.ctypes.data for array in rows.arrays]
        words[self._counts_slot :] = rows.counts
        for offset, group in self._counts:
            workspace.shared[offset] = rows.counts[group]
        workspace.token = rows.token

    def _new_row_results(self, rows: Rows, workspace: Workspace) -> list[Array]:
        results = [np.empty((rows.counts[group], *shape)) for group, shape in self._row_outputs]
        workspace.frame.words[self._results_slot : self._counts_slot] = [
            array.ctypes.data for array in results
        ]
        return results

    def _finish(self, status: int, workspace: Workspace, rows: Rows, by_row: list[Array]) -> int:
        """Do what the machine code comes back for, until the program ends."""
        frame = workspace.frame
        while (status := frame.resume(status, workspace.shared)) > NOT_FINITE:
            long = self._code.for_python[status]
            assert isinstance(long, LongSweep)
            self._sweeper.sweep(
                long, status + 8 * long.claim, long.section.rows(rows), workspace, (rows, by_row)
            )
            status = self._code.enter(status + 8 * long.end, frame.address)
        return status
