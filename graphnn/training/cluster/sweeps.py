"""A sweep in which each worker runs the whole graph on its own blocks of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphnn.graph import Array, Node
from graphnn.rewrite import Lowered
from graphnn.rewrite.totals import Total
from graphnn.runtime import Backend
from graphnn.runtime.summation import PairwiseSum
from graphnn.training.cluster.blocks import Blocks
from graphnn.training.cluster.pieces import Piece, run, unpack
from graphnn.training.cluster.workers import Future, Workers, is_missing, keys

_FAN_IN = 16
"""So many sums are added in one place."""


class Shipped:
    """A piece, and its code on the workers."""

    def __init__(self, workers: Workers, piece: Piece, threads: int) -> None:
        self.piece, self._workers, self._threads = piece, workers, threads
        self._future: Future = None

    def code(self, address: str | None = None) -> Future:
        if is_missing(self._future):
            self._future = self._workers.send(self.piece.code(self._threads), address)
        return self._future


class Sweep:
    def __init__(
        self,
        workers: Workers,
        blocks: Blocks,
        lowered: Lowered,
        nodes: Sequence[Node],
        backend: Backend,
        threads: int | None,
    ) -> None:
        self.workers, self.blocks = workers, blocks
        self.totals = [node for node in nodes if isinstance(node.op, Total)]
        piece = Piece(lowered, {node for node in nodes if node.predecessors}, self.totals, backend)
        self._whole = Shipped(workers, piece, threads or 1)  # Dask gives each of a worker's threads a task
        self._places = [blocks.inputs.index(node) for node in piece.row_inputs]

    def __call__(self, values: Mapping[Node, Array]) -> dict[Node, Array]:
        """The totals, given the parameters and the totals of earlier sweeps."""
        if not self.blocks.rows:
            return {node: np.zeros(node.shape) for node in self.totals}
        return self.workers.patiently(lambda: self._attempt(values))

    def _attempt(self, values: Mapping[Node, Array]) -> dict[Node, Array]:
        client, sums = self.workers.client, self._block_sums(values)
        while len(sums) > _FAN_IN:
            groups = [sums[start : start + _FAN_IN] for start in range(0, len(sums), _FAN_IN)]
            sums = client.map(_add, groups, key=keys("add", len(groups)))
            del groups  # a sum that is held here stays in a worker's memory
        return unpack(_add(client.gather(sums)), self.totals)

    def _block_sums(self, values: Mapping[Node, Array]) -> list[Future]:
        blocks = self.blocks.futures()
        pack = self.workers.argument(self._whole.piece.pack(values), len(blocks))
        sums: list[Future] = self.workers.client.map(
            partial(_sum, self._places),
            *([thing] * len(blocks) for thing in (self._whole.code(), pack)),
            blocks,
            key=keys("sweep", len(blocks)),
        )
        return sums

    def spoiled_blocks(self, values: Mapping[Node, Array]) -> dict[Node, int]:
        """For each total that some block keeps from being finite, the first such block."""
        client, sizes = self.workers.client, [node.size for node in self.totals]

        def attempt() -> Any:
            return client.gather(
                client.map(partial(_are_finite, sizes), self._block_sums(values), pure=False)
            )

        finite = np.reshape(self.workers.patiently(attempt), (len(self.blocks.spans), len(sizes))).T
        return {
            node: int(its.argmin()) for node, its in zip(self.totals, finite, strict=True) if not its.all()
        }


def _sum(places: Sequence[int], code: bytes, pack: Array, block: Sequence[Array]) -> Array:
    return run(code, pack, [block[place] for place in places])[0]


@np.errstate(all="ignore")
def _add(sums: Sequence[Array]) -> Array:
    total = PairwiseSum(sums[0].shape)
    for term in sums:
        total.add(term)
    return total.result()


def _are_finite(sizes: Sequence[int], sums: Array) -> list[bool]:
    return [bool(np.isfinite(part).all()) for part in np.split(sums, np.cumsum(sizes)[:-1])]
