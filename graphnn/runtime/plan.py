"""Running some outputs for one pattern of rows: on which backend, with or without masks."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cache
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from graphnn.graph import Array, Node
from graphnn.graph.origin import engine_pass
from graphnn.rewrite import RowGroups, lower, with_masks
from graphnn.runtime.diagnosis import Replay
from graphnn.runtime.numpy_executor import NumPyExecutor
from graphnn.runtime.program import Executor, Packs, Program, Results, Rows, Shortcut

Backend: TypeAlias = Literal["auto", "numpy", "native", "compiled"]


class _Tier(NamedTuple):
    """What "auto" reckons with, in nanoseconds. Work is counted and never timed, so that a seeded run repeats."""

    call: float
    instruction: float
    slowness: float
    """Relative to machine code, element for element."""
    gains_on_products: bool
    """Whether the next backend multiplies matrices any faster. If not, that work does not count."""
    patience: float
    patience_per_shared: float
    patience_per_swept: float
    """About what the next backend takes to prepare: in all, and for each instruction without and with rows."""
    successor: Backend


_TIERS = {
    "numpy": _Tier(5000, 1500, 8, True, 2e6, 1e4, 1e4, "native"),
    "native": _Tier(2000, 4, 1, False, 2e7, 1e5, 5e5, "compiled"),
}

_LONG_CALL = 2e8
"""A call this long does not wait for the next, since it pays even for loading LLVM and BLAS."""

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


class _Code:
    """A program, and its executor for each backend that has run it."""

    def __init__(self, program: Program, threads: int | None) -> None:
        self.program, self._threads = program, threads
        self._executors: dict[Backend, Executor] = {}

    def executor(self, backend: Backend) -> Executor:
        if backend not in self._executors:
            self._executors[backend] = self._prepare(backend)
        return self._executors[backend]

    @engine_pass
    def _prepare(self, backend: Backend) -> Executor:
        if backend == "numpy":
            return NumPyExecutor(self.program)
        from graphnn.runtime.native import NativeExecutor

        return NativeExecutor(self.program, fuse=backend == "compiled", threads=self._threads)


class _Runner:
    """Runs some code on one backend, which under "auto" gives way to a faster one as work adds up."""

    def __init__(self, code: _Code, backend: Backend) -> None:
        self._code, self.program = code, code.program
        self.backend: Backend = "numpy" if backend == "auto" else backend
        self.is_final = backend != "auto" or not _has_llvm()
        self._spent = 0.0

    def executor_for(self, rows: Rows) -> Executor:
        while not self.is_final:
            tier, program = _TIERS[self.backend], self.program
            work = tier.call + tier.instruction * program.instructions
            work += tier.slowness * program.work(rows, tier.gains_on_products)
            patience = tier.patience + tier.patience_per_swept * program.swept_instructions
            patience += tier.patience_per_shared * (program.instructions - program.swept_instructions)
            if self._spent < patience and work < _LONG_CALL + patience:
                self._spent += work
                break
            self._move_on()
        return self._code.executor(self.backend)

    def skip_numpy(self) -> None:
        if self.backend == "numpy" and not self.is_final:
            self._move_on()

    def _move_on(self) -> None:
        self.backend, self._spent = _TIERS[self.backend].successor, 0.0
        self.is_final = self.backend not in _TIERS


class Plan:
    """It runs without masks, which cost time and change only NaNs, and again with them if it meets a NaN."""

    @engine_pass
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
        self._packs, self._many, self._backend, self._threads = packs, many, backend, threads
        lowered = lower(outputs, groups)
        self._always_masked = lowered.tests_chains
        self._codes = {"plain": _Code(Program(lowered, packs, many), threads)}
        self._start()

    def _start(self) -> None:
        self._masked: _Runner | None = None
        self._calls_with_masks = 0
        self._has_run = False
        self.plain = (
            self._with_masks() if self._always_masked else _Runner(self._codes["plain"], self._backend)
        )

    def restarted(self) -> Plan:
        """A plan that shares this one's code, but changes backends, and so rounds, as a new one would."""
        plan = copy(self)
        plan._start()
        return plan

    def _with_masks(self) -> _Runner:
        if "masked" not in self._codes:
            outputs = with_masks(self.outputs)
            lowered = lower(outputs, RowGroups(outputs, self._many))
            self._codes["masked"] = _Code(Program(lowered, self._packs, self._many), self._threads)
        self._masked = self._masked or _Runner(self._codes["masked"], self._backend)
        return self._masked

    def shortcut(self, other_packs: Sequence[Any], rows: Rows, part: slice = slice(None)) -> Shortcut | None:
        """See `Executor.shortcut`. None means not yet: the backend may still change, or this is the first call."""
        if not self.plain.is_final or not self._has_run:
            return None
        return self.plain.executor_for(rows).shortcut(other_packs, rows, part)

    def run(self, packs: Sequence[Any], rows: Rows, warn: bool) -> Results:
        runner, self._has_run = self.plain, True
        if not self._calls_with_masks:
            shared, by_row, finite = runner.executor_for(rows).run(packs, rows)
            if finite:
                return shared, by_row
        if self._calls_with_masks or (runner.program.has_chains and _has_nan(shared, by_row)):
            runner = self._with_masks()
            shared, by_row, finite = runner.executor_for(rows).run(packs, rows)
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
