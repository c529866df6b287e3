"""What rebuilding a node will allocate, known beforehand, so that a small file cannot ask for all memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphnn.graph import Node, Op, Shape
from graphnn.graph.node import Settings
from graphnn.ops.indexing import index
from graphnn.ops.kinds import Composite
from graphnn.ops.reductions import count_along
from graphnn.storage.container import Refused

NODE_BYTES = 512
_BYTES_PER_FILE_BYTE = 64
_BYTES_PER_ENTRY = 32
"""A table of indices is copied a few times while it is built."""
_ENTRIES_PER_STEP = 5 * NODE_BYTES // _BYTES_PER_ENTRY
"""A step of an unrolled loop is about five nodes."""


class Budget:
    def __init__(self, file_size: int, max_memory: float) -> None:
        self.spent = 0
        self._own_share = _BYTES_PER_FILE_BYTE * file_size
        self._max_memory = max_memory

    def require(self, size: int) -> None:
        needed = self.spent + size - self._own_share
        if needed > self._max_memory:
            raise Refused(
                f"building it takes at least {min(needed, 1 << 80) / 2**20:,.0f} MiB, and the limit is "
                f"{self._max_memory / 2**20:,.0f} MiB. If you trust the file, pass a larger max_memory."
            )

    def spend(self, size: int) -> None:
        self.require(size)
        self.spent += size


def foreseen_bytes(op: Op, operands: Sequence[Node], settings: Settings) -> int:
    """The size of the tables that a composite's definition builds, to within a small factor."""
    if not isinstance(op, Composite) or op.name in _WITHOUT_TABLES:
        return 0
    if op.name in _ENTRIES:
        return _BYTES_PER_ENTRY * _ENTRIES[op.name](*operands, **settings)
    return _BYTES_PER_ENTRY * max(_room(operand) for operand in operands)


def _room(x: Node) -> int:
    """An empty array can still have a long axis, and a table for it."""
    return math.prod(size or 1 for size in x.shape)


def _magnitudes(setting: Any) -> list[int]:
    items = np.ravel(np.array(setting, object)).tolist()
    if not all(isinstance(item, int | float) for item in items):
        raise ValueError(f"{setting!r:.60} is not a count.")
    return [abs(math.ceil(item)) for item in items]


def _index(x: Node, *arrays: Node, key: Any) -> int:
    if not arrays:
        return 0
    # With one number in place of each array, indexing is a view, which costs nothing to build.
    single = (
        index.build([x], {"key": tuple(0 if entry == "array" else entry for entry in key)}) if x.size else x
    )
    return _room(single) * math.prod(size or 1 for size in np.broadcast_shapes(*[a.shape for a in arrays]))


def _repeat(x: Node, *, repeats: Any, axis: int | None = None) -> int:
    counts = _magnitudes(repeats)
    return _room(x) * (1 + sum(counts) // max(len(counts), 1))


def _pad(x: Node, *fill: Node, pad_width: Any, mode: str) -> int:
    widths = np.broadcast_to(np.array(pad_width, object), (x.ndim, 2)).tolist()
    padded = [max(size, 1) + sum(_magnitudes(pair)) for size, pair in zip(x.shape, widths, strict=True)]
    return math.prod(padded) + sum(map(_room, fill))


def _last_two(x: Node, *, k: int) -> int:
    return max(x.shape[-1], 1) * max(x.shape[-2:][0], 1)


def _along_axes(x: Node, *, axes: Shape, keepdims: bool = False) -> int:
    return count_along(x, axes)


_ENTRIES: dict[str, Callable[..., int]] = {
    "index": _index,
    "assign": lambda x, value, *arrays, key: _room(x) + _index(x, *arrays, key=key),
    "tile": lambda x, *, reps: _room(x) * math.prod(count or 1 for count in _magnitudes(reps)),
    "repeat": _repeat,
    "pad": _pad,
    **dict.fromkeys(("softmax", "log_softmax", "logsumexp"), _along_axes),
    "cross_entropy": lambda logits, target: logits.shape[-1],
    "tril": _last_two,
    "triu": _last_two,
    "diff": lambda x, *, n, axis: max(min(n, x.shape[axis]), 0) * _ENTRIES_PER_STEP,
    "polyval": lambda coefficients, x: _room(coefficients) * _ENTRIES_PER_STEP,
    "convolve": lambda a, v, *, mode: (a.size + v.size) * max(min(a.size, v.size), 1),
    # Ordering the products takes time, which is charged like memory.
    "einsum": lambda *operands, subscripts: len(operands) ** 4 + max(map(_room, operands)),
}
"""How many entries a composite's tables have, where that is not about the size of its largest operand."""

_WITHOUT_TABLES = {
    *("weighted_sum", "weighted_product", "error", "average", "stack", "cases"),
    *("matmul", "outer", "tensordot", "kron", "solve"),
    *("mean", "var", "std", "prod", "max", "min", "median", "sort", "norm"),
    *("clip", "fmax", "fmin", "sinc", "log_expit", "safe_shift", "NOT", "AND", "OR", "IMPLIES", "XOR"),
}
"""Composites that build no table, and so are not charged for the size of their operands."""
