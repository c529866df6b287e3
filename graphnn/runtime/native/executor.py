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
from graphnn.runtime.native.blas import one_blas_thread
from graphnn.runtime.native.builtin import as_builtin
from graphnn.runtime.native.control import FINITE, NOT_FINITE
from graphnn.runtime.native.encoding import Encoding, LongSweep
from graphnn.runtime.native.fusion import allocate, fused, paired
from graphnn.runtime.native.geometry import SHORTEST_BLOCK, Geometry, best_height
from graphnn.runtime.native.memory import Frame, Workspace
from graphnn.runtime.native.places import InPython, Product
from graphnn.runtime.native.products import would_thread
from graphnn.runtime.native.splitting import Splitter
from graphnn.runtime.native.steps import ALIGNMENT, Steps
from graphnn.runtime.native.threads import Sweeper, cores
from graphnn.runtime.program import Program, Rows, Shortcut, no_shortcut

_SHORT_CALL = 30_000
"""Counted nanoseconds within which a call may keep the GIL, rather than pay to release it."""


class NativeExecutor:
    """With `fuse`, the graph gets code of its own; without, it runs on kernels that all graphs share."""

    def __init__(self, program: Program, fuse: bool, threads: int | None) -> None:
        self._program = program
        self._new_machine = partial(_Machine, program, fuse, threads or cores())
        self._machines: dict[bool, _Machine] = {}
        self._latest: tuple[int, _Machine] | None = None

    def run(self, packs: Sequence[Any], rows: Rows) -> tuple[Array, list[Array], bool]:
        latest = self._latest
        if latest is None or latest[0] != rows.token:
            latest = self._latest = (rows.token, self._machine_for(rows))
        return latest[1].run(packs, rows)

    def shortcut(self, other_packs: Sequence[Any], rows: Rows, part: slice) -> Shortcut:
        program = self._program
        if program.row_outputs or not program.packs or program.work(rows) > _SHORT_CALL:
            return no_shortcut
        workspace = self._machine_for(rows).standing_workspace(other_packs, rows)
        return no_shortcut if workspace is None else as_builtin(workspace, part, rows)

    def _machine_for(self, rows: Rows) -> _Machine:
        few_rows = max(rows.counts, default=0) <= SHORTEST_BLOCK
        if few_rows not in self._machines:
            self._machines[few_rows] = self._new_machine(few_rows)
        return self._machines[few_rows]


class _Machine:
    """The program encoded for one height of block, with the workspaces that are not in use."""

    @engine_pass
    def __init__(self, program: Program, fuse: bool, threads: int, few_rows: bool) -> None:
        processor = jit.host()
        steps = Steps(program, processor.width)
        grouped = partial(fused, few_registers=processor.width < 8) if fuse else paired
        kernels = [grouped(section.steps) for section in steps.sections]
        shared_floats, block_elements = allocate(list(chain(*kernels)), steps.reserved)
        splitter = Splitter(shared_floats, processor.width)
        sections = list(chain(*map(splitter.parts, steps.sections, kernels)))

        height = (
            SHORTEST_BLOCK if few_rows else best_height(steps.sections, block_elements, fuse, processor.width)
        )
        running_totals = processor.width * max(section.lanes for section, _ in sections)
        geometry = Geometry(height, processor.width, running_totals + -running_totals % ALIGNMENT)
        self._results_slot = Slot.ARRAYS + len(program.many)
        self._counts_slot = self._results_slot + len(program.row_outputs)
        self._code = code = Encoding(geometry, processor, bake=fuse)
        for section, its_kernels in sections:
            code.add(section, its_kernels, self._counts_slot)
        code.finish(steps.verdict)

        block_floats = geometry.block_start + block_elements * height
        self._new_frame = partial(Frame, code, block_floats, self._counts_slot + len(program.many))
        shapes = [pack[0].shape if len(pack) == 1 and pack[0].shape else (-1,) for pack in program.packs]
        packs = list(zip(steps.packs, shapes, strict=True))
        self._new_workspace = partial(Workspace, splitter.end, steps.constants, packs, steps.results)
        self._idle: list[Workspace] = []
        self._sweeper = Sweeper(self._new_frame, threads)
        self._counts = steps.counts
        self._row_outputs = [(program.group[node], node.shape) for node in program.row_outputs]
        self._restrains_blas = any(
            would_thread(step, 1 if section.group is None else height)
            for section in steps.sections
            for step in section.steps
            if isinstance(step, Product)
        )

    def run(self, packs: Sequence[Any], rows: Rows) -> tuple[Array, list[Array], bool]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace(self._new_frame())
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
        workspace = self._new_workspace(self._new_frame())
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
