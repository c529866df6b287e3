"""A piece of a lowered graph, cut out so that it runs by itself, in any process."""

from __future__ import annotations

import io
import pickle
import threading
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from graphnn.graph import Array, Constant, Node, Placeholder, Shape, upstream
from graphnn.graph.node import make_node
from graphnn.graph.origin import engine_pass
from graphnn.rewrite import Lowered, totals
from graphnn.rewrite.totals import Total
from graphnn.runtime import Backend
from graphnn.runtime.feed import in_c_order
from graphnn.runtime.numpy_executor import NumPyExecutor
from graphnn.runtime.program import Executor, Program, Results, Rows

_PIECES_KEPT = 64
_preparing = threading.Lock()


class Piece:
    """It computes its `own` nodes, and what they need that all rows share. The rest it is given."""

    @engine_pass
    def __init__(
        self, lowered: Lowered, own: Collection[Node], outputs: Sequence[Node], backend: Backend
    ) -> None:
        def operands(node: Node) -> Sequence[Node]:
            is_foreign = (node in lowered.group or isinstance(node.op, Total)) and node not in own
            return () if is_foreign else node.predecessors

        needed = set(upstream(outputs, operands))
        image: dict[Node, Node] = {}
        given = []
        for node in filter(needed.__contains__, lowered.nodes):
            if isinstance(node, Constant):
                image[node] = node
            elif operands(node):
                copies = [image[operand] for operand in node.predecessors]
                image[node] = make_node(Node, node.op, node.shape, copies, node.settings)
            else:
                image[node] = Placeholder(node.shape)
                given.append(node)

        self.shared_inputs = [node for node in given if node not in lowered.group]
        self.row_inputs = [node for node in given if node in lowered.group]
        self.shared_outputs = [node for node in outputs if node not in lowered.group]
        self.row_outputs = [node for node in outputs if node in lowered.group]

        with_rows = {copy: 0 for node, copy in image.items() if node in lowered.group}
        alone = Lowered(list(image.values()), [image[node] for node in outputs], [], with_rows, False, False)
        pack, many = ([image[node] for node in nodes] for nodes in (self.shared_inputs, self.row_inputs))
        self._parts = alone, pack, many, backend

    def code(self, threads: int | None) -> bytes:
        """What `run` takes."""
        import cloudpickle

        file = io.BytesIO()
        pickler = cloudpickle.Pickler(file)
        # A total of a lowered graph is not among the operations that pickle knows by name.
        pickler.persistent_id = lambda thing: thing.name if isinstance(thing, Total) else None
        pickler.dump((*self._parts, threads))
        return file.getvalue()

    def prepared(self, threads: int | None) -> Prepared:
        return Prepared(*self._parts, threads)

    def pack(self, values: Mapping[Node, Array]) -> Array:
        return np.concatenate([values[node] for node in self.shared_inputs] or [np.empty(0)], axis=None)


class Prepared:
    def __init__(
        self, lowered: Lowered, pack: list[Node], many: list[Node], backend: Backend, threads: int | None
    ) -> None:
        program = Program(lowered, [pack] if pack else [], many)
        self._shapes: list[Shape] = []
        if pack:  # a program takes a lone array in its own shape, and all else flat
            self._shapes = [pack[0].shape if len(pack) == 1 and pack[0].shape else (-1,)]
        self._size = sum(node.size for node in program.shared_outputs)
        self._executor: Executor
        if backend == "numpy":
            self._executor = NumPyExecutor(program)
        else:
            from graphnn.runtime.native import NativeExecutor

            self._executor = engine_pass(NativeExecutor)(program, backend == "compiled", threads)

    def __call__(self, pack: Array, arrays: Sequence[Array] = ()) -> Results:
        rows = Rows([in_c_order(array) for array in arrays])  # the network may have left them unaligned
        shared, by_row, _ = self._executor.run([pack.reshape(shape) for shape in self._shapes], rows)
        return shared[: self._size], by_row


def run(code: bytes, pack: Array, arrays: Sequence[Array]) -> Results:
    """Run a piece on a block of rows. A process prepares each piece once, however often Dask sends it."""
    with _preparing:
        prepared = _load(code)
    return prepared(pack, arrays)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return getattr(totals, name)


@lru_cache(_PIECES_KEPT)
def _load(code: bytes) -> Prepared:
    return Prepared(*_Unpickler(io.BytesIO(code)).load())


def unpack(flat: Array, nodes: Sequence[Node]) -> dict[Node, Array]:
    """The values that lie end to end."""
    ends = accumulate(node.size for node in nodes)
    return {
        node: flat[end - node.size : end].reshape(node.shape) for node, end in zip(nodes, ends, strict=True)
    }
