"""The BLAS that SciPy brings: where its dgemm is, which sizes suit it, and how to keep it to one thread."""

from __future__ import annotations

import ctypes
import os
import threading
from functools import cache
from typing import Any

UNTHREADED_TERMS = 1 << 18
"""Up to this size OpenBLAS stays on one thread by itself."""

# On AVX-512, OpenBLAS reads a small product's factors where they lie, which is a third faster than its usual
# way of packing them first. Small means so many terms; and if only A is transposed, so many results.
_SMALL_TERMS, _SMALL_RESULTS = 10**6, 1200
_TILE_HEIGHT, _TILE_STEP = 32, 6
"""The part of the result that it holds in registers."""
_MOST_UNPACKED = 850
"""Longer sums and strides would fall out of the cache."""


def tile(sizes: tuple[int, ...], transposed: tuple[bool, bool], strides: tuple[int, ...]) -> tuple[int, int]:
    """The rows and columns of the result that one call should compute."""
    m, n, k = sizes
    only_a = transposed == (True, False)
    is_small = m * n <= _SMALL_RESULTS or k < 32 if only_a else m * n * k <= _SMALL_TERMS
    if is_small or max(k, *strides) > _MOST_UNPACKED or not _reads_in_place():
        return m, n
    height = min(m, _TILE_HEIGHT)
    width = (_SMALL_RESULTS if only_a else _SMALL_TERMS // k) // height
    return height, width - width % _TILE_STEP


@cache
def _reads_in_place() -> bool:
    kernels = {getattr(library, "architecture", None) for library in _blas_libraries()}
    return not kernels.isdisjoint(("SkylakeX", "Cooperlake", "SapphireRapids"))


@cache
def dgemm() -> int:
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

    dgemm()
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


one_blas_thread = _OneBlasThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_blas_thread.renew_lock)
