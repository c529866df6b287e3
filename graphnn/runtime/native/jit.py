"""Turning LLVM IR into callable addresses."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

lock = threading.RLock()
"""Held while compiling, and across a fork, so that no child inherits LLVM half-way through a module."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    @property
    def width(self) -> int:
        """How many float64 a vector register holds."""
        features = self.features.split(",")
        return 8 if "+avx512f" in features else 4 if "+avx" in features else 2

    def machine(self) -> Any:
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(cpu=self.name, features=self.features, opt=2, jit=True)


@cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Processor(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )


class Module:
    """Machine code, which lives as long as this object.

    No optimisation passes run: the IR is written as it should execute, and a pass manager leaks memory.
    """

    def __init__(self, definitions: Iterable[str], processor: Processor) -> None:
        # A context of its own takes the module's types and constants with it when it closes.
        text = "\n".join(dict.fromkeys(definitions))
        with lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.verify()
            code = _compiler(processor).emit_object(module)
            # The engine only loads the code. If it compiled it too, it would keep most of a megabyte.
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), processor.machine())
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


@cache
def _compiler(processor: Processor) -> Any:
    return processor.machine()
