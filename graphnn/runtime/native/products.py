"""Contractions as calls of BLAS's dgemm, on one thread each, so that results do not depend on thread counts."""

from __future__ import annotations

import ctypes
import math
import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from graphnn.runtime.native.assembler import Assembler, Slot
from graphnn.runtime.native.geometry import Geometry
from graphnn.runtime.native.moves import anchored
from graphnn.runtime.native.places import TOTALS, Axis, Place, Product, axes_of, coalesced

_FEWEST_TERMS = {True: 48, False: 2048}
"""Smaller products, for each row of a sweep or in a shared stage, are quicker as plain loops."""

_UNTHREADED_TERMS = 1 << 18
"""Up to this size OpenBLAS stays on one thread by itself."""

_ROWS = -1
"""In a record, the length of the axis of rows, which is known only when the block runs."""

_NO_AXIS: Axis = (1, (0, 0, 0))


class _Call(NamedTuple):
    """C[m, n] = Σ A[m, k]·B[k, n], in column-major terms, repeated along one more axis."""

    order: tuple[int, int, int]
    """Which of the step's places are C, A and B."""
    transposed: tuple[bool, bool]
    sizes: tuple[int, int, int]
    leading: tuple[int, int, int]
    repeat: Axis


def suits_blas(places: Sequence[Place], height: int = 64) -> bool:
    sweeps = any(place.buffer.row_stride for place in places)
    if math.prod(places[0].shape) < _FEWEST_TERMS[sweeps]:
        return False
    call = _as_call(places, Geometry(height, width=1, block_start=0))
    return call is not None and abs(math.prod(call.sizes)) >= _FEWEST_TERMS[sweeps] // 4


def _as_call(places: Sequence[Place], geometry: Geometry) -> _Call | None:
    scales = [geometry.scale(place) for place in places]
    by_role: dict[tuple[bool, ...], list[Axis]] = {}
    for size, strides in axes_of(places):
        floats = tuple(stride * scale for stride, scale in zip(strides, scales, strict=True))
        by_role.setdefault(tuple(map(bool, floats)), []).append((size, floats))
    loops = {
        role: sorted(coalesced(sorted(axes, key=lambda a: -max(a[1])))) for role, axes in by_role.items()
    }
    if any(rows := tuple(place.buffer.row_stride for place in places)):
        loops.setdefault(tuple(map(bool, rows)), []).append((_ROWS, rows))

    # An axis is in two of the three matrices. The rows, or else the longest axis, takes each role.
    roles = ((True, True, False), (True, False, True), (False, True, True))
    m, n, k = (loops[role].pop() if loops.get(role) else _NO_AXIS for role in roles)
    left_over = [axis for axes in loops.values() for axis in axes] or [_NO_AXIS]
    repeat = left_over[0]
    adds_up = places[0].buffer.region is TOTALS
    if len(left_over) > 1 or repeat[0] == _ROWS or (repeat[0] > 1 and not repeat[1][0] and not adds_up):
        return None
    for a, b, down, across in ((1, 2, m, n), (2, 1, n, m)):
        c_form = _matrix(down, across, 0, geometry.height)
        a_form, b_form = _matrix(down, k, a, geometry.height), _matrix(k, across, b, geometry.height)
        if (
            c_form
            and a_form
            and b_form
            and not c_form[0]
            and max(c_form[1], a_form[1], b_form[1], m[0], n[0], k[0]) < 2**31
        ):
            sizes, leading = (down[0], across[0], k[0]), (a_form[1], b_form[1], c_form[1])
            return _Call((0, a, b), (a_form[0], b_form[0]), sizes, leading, repeat)
    return None


def _matrix(down: Axis, across: Axis, place: int, height: int) -> tuple[bool, int] | None:
    """Whether BLAS must read the place transposed, and its leading dimension; None if it cannot read it."""
    for transposed, ((size, inner), (count, outer)) in enumerate(((down, across), (across, down))):
        size = height if size == _ROWS else size
        leading = outer[place] if count != 1 else size
        if (size == 1 or inner[place] == 1) and leading >= size:
            return bool(transposed), leading
    return None


class Products(NamedTuple):
    """Its record holds two transposes, three sizes, three leading dimensions, the repeats, and C, A and B."""

    adds_up: bool

    def write(self, code: Assembler) -> None:
        arguments = []
        for number, word in enumerate(code.words(8)):
            if 2 <= number < 5:
                count = code.read("%frame", Slot.COUNT)
                word = code.let(f"select i1 {code.less(word, 0)}, i64 {count}, i64 {word}")
            kind = "i8" if number < 2 else "i32"
            arguments.append(code.stack_slot("i64"))
            code.write(arguments[-1], 0, code.let(f"trunc i64 {word} to {kind}"), kind)
        alpha, beta = code.stack_slot("double"), code.stack_slot("double")
        code.write(alpha, 0, "1.0", "double")
        code.write(beta, 0, str(float(self.adds_up)), "double")
        repeats, places = code.word(), [(anchored(code), code.word()) for _ in range(3)]
        with code.loop(repeats) as index:
            c, a, b = (code.at(address, code.times(index, stride)) for address, stride in places)
            *first, lda, ldb, ldc = arguments
            listed = ", ".join(f"ptr {pointer}" for pointer in (*first, alpha, a, lda, b, ldb, beta, c, ldc))
            code.do(f"call void inttoptr (i64 {_dgemm()} to ptr)({listed})")
        code.jump()


def describe(product: Product, geometry: Geometry) -> tuple[Products, list[int]]:
    places = [product.target, *product.operands]
    call = _as_call(places, geometry)
    assert call is not None
    words = [
        *(ord("T" if flag else "N") for flag in call.transposed),
        *call.sizes,
        *call.leading,
        call.repeat[0],
    ]
    for number in call.order:
        words += [*geometry.anchor(places[number]), call.repeat[1][number]]
    return Products(product.target.buffer.region is TOTALS), words


def would_thread(product: Product, rows: int) -> bool:
    return math.prod(product.target.shape) * rows > _UNTHREADED_TERMS


@cache
def _dgemm() -> int:
    from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__["dgemm"]
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name(capsule)))


class _OneBlasThread:
    """While any thread is inside this context, BLAS does not start threads of its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = [(library, library.get_num_threads()) for library in _blas_libraries()]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, threads in self._before:
                    library.set_num_threads(threads)

    def renew_lock(self) -> None:
        self._lock = threading.Lock()


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    _dgemm()
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


one_blas_thread = _OneBlasThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_blas_thread.renew_lock)
