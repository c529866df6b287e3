"""Long sweeps: fixed chunks, added up in a fixed order, whichever thread computed each."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import SimpleQueue

import numpy as np

from graphnn.graph import Array
from graphnn.runtime.native.assembler import Slot
from graphnn.runtime.native.control import Job
from graphnn.runtime.native.encoding import LongSweep
from graphnn.runtime.native.memory import Frame, Workspace
from graphnn.runtime.native.steps import ALIGNMENT
from graphnn.runtime.summation import PairwiseSum

# Work is in counted nanoseconds.
_THREAD_WORK = 50_000
"""What a thread must get to be worth waking."""
_JOB_WORK = 50_000_000
"""Python sees Ctrl-C between jobs."""
_JOB_FLOATS, _MOST_JOB_FLOATS, _MOST_THREADS = 1 << 18, 1 << 22, 64
"""A job's totals stay in the cache, unless there would then be too few chunks for the threads of a large machine."""
_CANCELLED = 1 << 40
_WIDEST_STEP = 32
"""The most rows that a kernel takes at a time."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _c_library() -> ctypes.PyDLL:
    return ctypes.PyDLL(None)


class _Pool:
    """Unlike a ThreadPoolExecutor, it hands over a task in about a microsecond, and survives a fork."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._avoided_core = -1

    def run(self, task: Callable[[], None], copies: int) -> None:
        while len(self._threads) < copies:
            thread = threading.Thread(target=self._serve, name="graphnn", daemon=True)
            thread.start()
            self._threads.append(thread)
            self._avoided_core = -1
        if sys.platform == "linux":
            self._keep_off_this_core()
        for _ in range(copies):
            self._tasks.put(task)

    def _keep_off_this_core(self) -> None:
        """Linux often wakes a thread on its waker's core, where the two then take turns while others idle."""
        core = _c_library().sched_getcpu()
        if core != self._avoided_core:
            self._avoided_core, allowed = core, os.sched_getaffinity(0)
            for thread in self._threads:
                with suppress(OSError):  # some sandboxes forbid it, which costs only speed
                    os.sched_setaffinity(thread.native_id or 0, allowed - {core} or allowed)

    def _serve(self) -> None:
        while True:
            self._tasks.get()()


_bell = np.zeros(ALIGNMENT, np.int64)
_BELL = _bell.ctypes.data

_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


class Sweeper:
    """Runs the long sweeps of one encoded program."""

    def __init__(self, new_frame: Callable[[], Frame], threads: int) -> None:
        self._new_frame = new_frame
        self._threads = threads
        self._frames: list[Frame] = []

    def sweep(self, long: LongSweep, claim: int, rows: int, workspace: Workspace, arrays: object) -> None:
        """Leave the section's totals in shared memory. `arrays` is whatever the threads must keep alive."""
        section, length = long.section, _evened(long.chunk_rows, rows)
        stride = section.totals + -section.totals % ALIGNMENT
        timely = int(_JOB_WORK / (length * max(section.work, 0.1)))
        chunks = max(
            2, min(timely, max(_JOB_FLOATS // stride, min(_MOST_THREADS, _MOST_JOB_FLOATS // stride)))
        )
        subtotals, address = workspace.subtotals(min(chunks, -(-rows // length)), stride)
        total = PairwiseSum((stride,))
        for first in range(0, rows, chunks * length):
            stop = min(rows, first + chunks * length)
            count = -(-(stop - first) // length)
            job = np.array(
                [0, 0, count, first, length, stop, address, stride, _BELL, workspace.frame.address], np.int64
            )
            helpers = min(self._threads, count, int((stop - first) * section.work / _THREAD_WORK)) - 1
            self._run(job, claim, helpers, workspace, arrays)
            with np.errstate(all="ignore"):
                subtotal = _pairwise(subtotals[:count])
                total.add(subtotal if stop == rows else subtotal.copy())
                if stop == rows:
                    workspace.shared[section.offset :][: section.totals] = total.result()[: section.totals]

    def _run(self, job: np.ndarray, claim: int, helpers: int, workspace: Workspace, arrays: object) -> None:
        own, failures = workspace.frame, list[BaseException]()
        own.words[Slot.JOB] = address = job.ctypes.data
        words = own.words.copy()

        def work(frame: Frame) -> None:
            try:
                frame.resume(frame.code.enter(claim, frame.address), workspace.shared)
            except BaseException as failure:
                failures.append(failure)
                job[Job.CLAIMED] = _CANCELLED

        def help_out(keep_alive: object = arrays) -> None:
            # A helper that wakes too late finds no chunk left, and touches nothing but the job and its frame.
            try:
                frame = self._frames.pop()
            except IndexError:
                frame = self._new_frame()
            frame.words[:] = words
            frame.words[Slot.BLOCK] = frame.block_address
            work(frame)
            self._frames.append(frame)

        if helpers > 0:
            _pool.run(help_out, helpers)
        work(own)
        while not failures and helpers > 0 and not own.code.wait(address, None):
            time.sleep(1e-5)
        if failures:
            raise failures[0]


def _evened(length: int, rows: int) -> int:
    """The rows in a chunk. Where chunks are few, their number is made one that two or four threads share evenly."""
    count = -(-rows // length)
    if not 2 < count < 16:
        return length
    count += -count % 4
    return min(length, -(-rows // (count * _WIDEST_STEP)) * _WIDEST_STEP)


def _pairwise(rows: Array) -> Array:
    """The sum of the rows, which are overwritten."""
    count = len(rows)
    while count > 1:
        half = count // 2
        rows[:half] += rows[count - half : count]
        count -= half
    first: Array = rows[0]
    return first
