"""Running some outputs for one pattern of rows: on which backend, with or without masks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from graphnn.graph import Array, Node
from graphnn.rewrite import RowGroups, lower, with_masks
from graphnn.runtime.diagnosis import Replay
from graphnn.runtime.numpy_executor import NumPyExecutor
from graphnn.runtime.program import Executor, Packs, Program, Results, Rows, work_of

Backend: TypeAlias = Literal["auto", "numpy", "native", "compiled"]

# What "auto" reckons with, in nanoseconds. Work is counted and never timed, so that a seeded run repeats.
_PER_INSTRUCTION = {"numpy": 1500, "native": 4, "compiled": 0}
_PER_CALL = {"numpy": 5000, "native": 1000, "compiled": 0}
_SLOWER_PER_ELEMENT = {"numpy": 8, "native": 1, "compiled": 0}
_WORTH_LEAVING = {"numpy": (2e6, 1e4), "native": (4e6, 3e4), "compiled": (math.inf, 0)}
"""The work after which the next backend has paid for its preparation: a base, and so much an instruction."""

_CALLS_WITH_MASKS = 64
"""Once masks have mended a result, so many calls go straight to them."""


def require_backend(backend: object, threads: object) -> None:
    if backend not in get_args(Backend):
        raise ValueError(f"backend is one of {', '.join(map(repr, get_args(Backend)))}, but got {backend!r}.")
    if threads is not None and (not isinstance(threads, int | np.integer) or threads < 1):
        raise ValueError(f"threads is a positive whole number, or None for all cores, but got {threads!r}.")
    if backend in ("native", "compiled") and not _has_llvm():
        raise ImportError(f"The {backend!r} backend needs llvmlite. Install it, or use backend='numpy'.")


@cache
def _has_llvm() -> bool:
    return find_spec("llvmlite") is not None


class _Runner:
    """A program and its executor, which under "auto" gives way to a faster one as work adds up."""

    def __init__(self, program: Program, backend: Backend, threads: int | None) -> None:
        self.program = program
        self._threads = threads
        self._work = [(stage.group, work_of(stage.nodes)) for stage in program.stages]
        self._instructions = sum(len(stage.nodes) for stage in program.stages)
        self._executor: Executor | None = None
        self.backend = "numpy" if backend == "auto" else backend
        self.run = self._count_and_run if backend == "auto" and _has_llvm() else self._start
        self._spent = 0.0

    def _start(self, packs: Sequence[Any], rows: Rows) -> tuple[Array, list[Array], bool]:
        self.run = self._prepared().run
        return self.run(packs, rows)

    def _prepared(self) -> Executor:
        if self.backend == "numpy":
            return NumPyExecutor(self.program)
        from graphnn.runtime.native import NativeExecutor

        return NativeExecutor(self.program, fuse=self.backend == "compiled", threads=self._threads)

    def _count_and_run(self, packs: Sequence[Any], rows: Rows) -> tuple[Array, list[Array], bool]:
        work = 0.0
        for group, per_row in self._work:
            work += per_row if group is None else per_row * rows.counts[group]
        while True:
            tier = self.backend
            self._spent += _PER_CALL[tier] + _PER_INSTRUCTION[tier] * self._instructions
            self._spent += _SLOWER_PER_ELEMENT[tier] * work
            base, per_instruction = _WORTH_LEAVING[tier]
            if self._spent < base + per_instruction * self._instructions:
                break
            self.backend, self._executor, self._spent = "native" if tier == "numpy" else "compiled", None, 0.0
        if self.backend == "compiled":
            return self._start(packs, rows)
        executor = self._executor = self._executor or self._prepared()
        return executor.run(packs, rows)


class Plan:
    """It runs without masks, which cost time and change only NaNs, and again with them if it meets a NaN."""

    def __init__(
        self,
        outputs: Sequence[Node],
        packs: Packs,
        many: Sequence[Node],
        backend: Backend,
        threads: int | None,
    ) -> None:
        self.outputs = outputs
        groups = RowGroups(outputs, many)
        self.input_groups = [groups.of(node) or 0 for node in many]
        self.has_rows = [groups.of(node) is not None for node in outputs]
        self._backend, self._threads = backend, threads
        lowered = lower(outputs, groups)
        self._masked: _Runner | None = None
        self._calls_with_masks = 0
        self.plain = _Runner(Program(lowered, packs, many), backend, threads)
        if lowered.tests_chains:
            self.plain = self._with_masks()

    def _with_masks(self) -> _Runner:
        if self._masked is None:
            plain = self.plain.program
            outputs = with_masks(self.outputs)
            lowered = lower(outputs, RowGroups(outputs, plain.many))
            self._masked = _Runner(Program(lowered, plain.packs, plain.many), self._backend, self._threads)
        return self._masked

    def run(self, packs: Sequence[Any], rows: Rows, warn: bool) -> Results:
        runner = self.plain
        if not self._calls_with_masks:
            shared, by_row, finite = runner.run(packs, rows)
            if finite:
                return shared, by_row
        if self._calls_with_masks or (runner.program.has_chains and _has_nan(shared, by_row)):
            runner = self._with_masks()
            shared, by_row, finite = runner.run(packs, rows)
            mended = not _has_nan(shared, by_row)
            self._calls_with_masks = mended * ((self._calls_with_masks or _CALLS_WITH_MASKS) - 1)
        if not finite:
            replay = Replay(runner.program, self.outputs, packs, rows)
            replay.refuse_bad_indices(shared)
            if warn:
                replay.warn(shared, by_row)
        return shared, by_row


def _has_nan(shared: Array, by_row: list[Array]) -> bool:
    return any(np.isnan(result).any() for result in (shared, *by_row))
