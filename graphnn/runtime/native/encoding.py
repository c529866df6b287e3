"""A program as instruction records, with the machine code that they point to."""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from graphnn.runtime.native import control, jit, loops, moves, products, tiles, transfers
from graphnn.runtime.native.assembler import Assembler
from graphnn.runtime.native.control import Control
from graphnn.runtime.native.fusion import Kernel
from graphnn.runtime.native.geometry import Geometry
from graphnn.runtime.native.places import Apply, InPython, Move, Product, Section, Tiled, Transfer

_KERNELS_PER_MODULE = 64

_CALLABLE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)


class Description(Protocol):
    """A hashable value that decides a kernel's code."""

    def write(self, code: Assembler) -> None: ...


_shared_kernels: dict[tuple[jit.Processor, type, Description], tuple[int, jit.Module]] = {}
"""Made on first use, and kept for all graphs."""


def definitions(kernels: Iterable[tuple[Description, Sequence[int] | None]]) -> list[str]:
    """The IR of some kernels, each with the words to bake into it, if any. They are named k0, k1, …"""
    found = []
    for number, (description, baked) in enumerate(kernels):
        code = Assembler(baked)
        description.write(code)
        found += code.definitions(f"k{number}")
    return found


def shared_kernels(descriptions: Iterable[Description], processor: jit.Processor) -> dict[Description, int]:
    """The address of each kernel."""
    keys = {description: (processor, type(description), description) for description in descriptions}
    with jit.lock:
        if missing := [description for description, key in keys.items() if key not in _shared_kernels]:
            module = jit.Module(definitions((description, None) for description in missing), processor)
            for number, description in enumerate(missing):
                _shared_kernels[keys[description]] = (module.address(f"k{number}"), module)
    return {description: _shared_kernels[key][0] for description, key in keys.items()}


class LongSweep(NamedTuple):
    """A sweep that has too many rows for one chunk. `claim` and `end` count words from its first record."""

    section: Section
    chunk_rows: int
    claim: int
    end: int


class Encoding:
    def __init__(self, geometry: Geometry, processor: jit.Processor, bake: bool) -> None:
        self.geometry = geometry
        self.processor, self._bake = processor, bake
        self._words: list[int] = []
        self._shared: dict[tuple[type, Description], list[int]] = defaultdict(list)
        self._baked: list[tuple[int, Description, list[int]]] = []
        self._for_python: dict[int, InPython | LongSweep] = {}
        self._modules: list[jit.Module] = []

    def _record(self, description: Description, words: Sequence[int] = ()) -> int:
        start = len(self._words)
        self._shared[type(description), description].append(start)
        self._words.append(0)
        self._words += words
        return start

    def _control(self, routine: Callable[[Assembler, int], None], *words: int) -> int:
        return self._record(Control(routine, self.geometry.width), words)

    def _add_kernels(self, kernels: Sequence[Kernel], geometry: Geometry, sweeps: bool) -> None:
        kernel: Any
        for kernel in kernels:
            step = kernel[0]
            if isinstance(step, Apply):
                description, words = loops.describe(kernel, geometry, sweeps, self._bake)
                if self._bake:
                    self._baked.append((len(self._words), description, words))
                    self._words.append(0)
                else:
                    self._record(description, words)
            elif isinstance(step, Transfer):
                self._record(*transfers.describe(step, geometry))
            elif isinstance(step, Move):
                self._record(*moves.describe(step, geometry, sweeps))
            elif isinstance(step, Product):
                self._record(*products.describe(step, geometry))
            elif isinstance(step, Tiled):
                for record in tiles.describe(step, geometry):
                    self._record(*record)
            else:
                self._for_python[self._control(control.to_python)] = step

    def add(self, section: Section, kernels: Sequence[Kernel], counts_slot: int) -> None:
        """The frame has each group's number of rows from `counts_slot` on."""
        if section.group is None and not section.length:
            self._add_kernels(kernels, self.geometry, sweeps=False)
            return
        # A jump counts words from its own record. Those that go forward are filled in afterwards.
        words, geometry = self._words, self.geometry._replace(height=section.height or self.geometry.height)
        chunk = section.chunk_rows(geometry.height, geometry.width)
        if section.group is None:
            begin = self._control(control.to_python, 0)
        else:
            begin = self._control(control.begin, counts_slot + section.group, chunk, section.offset, 0)
        claim = self._control(control.claim)
        opening = self._control(control.open_chunk, section.lanes, section.totals, 0)
        body = len(words)
        self._add_kernels(kernels, geometry, sweeps=True)
        words[claim - 1], words[body - 1] = opening - begin, len(words) - opening
        self._control(control.next_block, geometry.height, section.lanes, body - len(words))
        self._control(control.close_chunk, claim - len(words))
        self._for_python[begin] = LongSweep(
            section._replace(steps=[]), chunk, claim - begin, len(words) - begin
        )

    def finish(self, verdict: int) -> None:
        """Generate the code that is missing, and fix the records in memory."""
        self._control(control.finish, verdict)
        routines = [Control(routine, self.geometry.width) for routine in control.ROUTINES]
        addresses = shared_kernels(
            [*routines, *(description for _, description in self._shared)], self.processor
        )
        for (_, description), starts in self._shared.items():
            address = addresses[description]
            for start in starts:
                self._words[start] = address
        for first in range(0, len(self._baked), _KERNELS_PER_MODULE):
            batch = self._baked[first : first + _KERNELS_PER_MODULE]
            self._modules.append(jit.Module(definitions(kernel[1:] for kernel in batch), self.processor))
            for number, (start, _, _) in enumerate(batch):
                self._words[start] = self._modules[-1].address(f"k{number}")
        self._records = np.array(self._words, np.int64)
        del self._words, self._shared, self._baked

        self.start: int = self._records.ctypes.data
        self.for_python = {self.start + 8 * start: task for start, task in self._for_python.items()}
        self.enter, self.wait = (
            _CALLABLE(addresses[Control(routine, self.geometry.width)])
            for routine in (control.enter, control.wait)
        )
