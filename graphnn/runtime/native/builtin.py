"""A short program as a built-in function of Python's, since a call through ctypes would take longer than it does.

The function reads an array's fields in place, as NumPy's own C macros do. It holds the GIL from the first
float that it writes to the last that it reads, so threads may share it.
"""

from __future__ import annotations

import ctypes
import sys
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from graphnn.runtime.native import jit
from graphnn.runtime.native.assembler import Assembler, Operand
from graphnn.runtime.native.control import FINITE, run_records
from graphnn.runtime.native.encoding import shared_kernels
from graphnn.runtime.native.memory import Workspace
from graphnn.runtime.program import Shortcut, no_shortcut

_HEADER = object.__basicsize__ // 8
_ONE_ARGUMENT = 8
"""Python's METH_O."""


class _Field(IntEnum):
    """The words of a PyArrayObject."""

    TYPE = _HEADER - 1
    DATA, RANK, SHAPE, STRIDES, BASE, DTYPE = range(_HEADER, _HEADER + 6)


class _Call(NamedTuple):
    """The words that tell the one shared kernel which program to run."""

    record: Operand
    frame: Operand
    pack: Operand
    pack_length: Operand
    first_result: Operand
    part: Operand
    part_length: Operand


class _Entry(NamedTuple):
    """The kernel. Its record is the tuple that `as_builtin` makes, and its frame is the caller's vector."""

    def write(self, code: Assembler) -> None:
        words, empty, length = (_python(code, "PyTuple_GetItem", "ptr %record", f"i64 {n}") for n in range(3))
        data = code.read(words, _Field.DATA, "ptr")
        call = _Call(*(code.read(data, word) for word in range(len(_Call._fields))))

        def require(found: Operand, wanted: Operand, kind: str = "i64") -> None:
            with code.when(code.let(f"icmp ne {kind} {found}, {wanted}")):
                _python(code, "Py_IncRef", f"ptr {code.pointer(id(None))}")
                code.leave(id(None))

        require(code.read("%frame", _Field.TYPE), id(np.ndarray))
        require(code.read("%frame", _Field.DTYPE), id(np.dtype(np.float64)))
        require(code.read("%frame", _Field.RANK, "i32"), 1, "i32")
        require(code.read(code.read("%frame", _Field.SHAPE, "ptr"), 0), call.pack_length)
        require(code.read(code.read("%frame", _Field.STRIDES, "ptr"), 0), 8)

        # This comes first, as making an array is the one step that might let another thread in.
        part = _checked(code, _python(code, "PyObject_CallOneArg", f"ptr {empty}", f"ptr {length}"))
        code.copy(code.pointer(call.pack), code.read("%frame", _Field.DATA, "ptr"), call.pack_length)
        status = run_records(code, code.pointer(call.record), code.pointer(call.frame))
        with code.when(code.let(f"icmp ne i64 {status}, {FINITE}")):
            _python(code, "Py_DecRef", f"ptr {part}")
        require(status, FINITE)

        code.copy(code.read(part, _Field.DATA, "ptr"), code.pointer(call.part), call.part_length)
        number = code.read(code.pointer(call.first_result), 0, "double")
        first = _checked(code, _python(code, "PyFloat_FromDouble", f"double {number}"))
        pair = _checked(code, _python(code, "PyTuple_New", "i64 2"))
        for place, item in enumerate((first, part)):
            _python(code, "PyTuple_SetItem", f"ptr {pair}", f"i64 {place}", f"ptr {item}")
        code.leave(code.let(f"ptrtoint ptr {pair} to i64"))


def _python(code: Assembler, name: str, *arguments: str) -> str:
    """Call a function of Python's C interface."""
    address = ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value
    return code.let(f"call ptr inttoptr (i64 {address} to ptr)({', '.join(arguments)})")


def _checked(code: Assembler, made: str) -> str:
    """If memory ran out, Python has the exception ready."""
    with code.when(code.let(f"icmp eq ptr {made}, null")):
        code.leave(0)
    return made


class _Method(ctypes.Structure):
    """Python's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def _method(processor: jit.Processor) -> _Method:
    return _Method(b"shortcut", shared_kernels([_Entry()], processor)[_Entry()], _ONE_ARGUMENT, None)


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_Method), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def as_builtin(workspace: Workspace, part: slice, keep_alive: object) -> Shortcut:
    """The function that runs the workspace's program on a vector for its first pack."""
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        return no_shortcut
    frame, pack, results = workspace.frame, workspace.packs[0], workspace.results
    wanted = results[part]
    pack_at, results_at, part_at = (array.ctypes.data for array in (pack, results, wanted))
    call = _Call(frame.code.start, frame.address, pack_at, pack.size, results_at, part_at, wanted.size)
    method = _method(frame.code.processor)
    state = (np.array(call, np.int64), np.empty, wanted.size, workspace, method, keep_alive)
    function: Shortcut = _new_function(method, state, None)
    return function
