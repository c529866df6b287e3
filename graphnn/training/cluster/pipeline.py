"""A sweep in which each worker runs one stage of the graph, and the blocks of rows stream through them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from graphnn.graph import Array, Node
from graphnn.rewrite import Lowered
from graphnn.rewrite.totals import Total
from graphnn.runtime import Backend
from graphnn.training.cluster.blocks import Blocks
from graphnn.training.cluster.cuts import Leg
from graphnn.training.cluster.pieces import Piece, run, unpack
from graphnn.training.cluster.sweeps import Shipped, Sweep
from graphnn.training.cluster.workers import Future, Workers, keys

_UNDER_WAY_PER_STAGE = 2
"""So many blocks may be under way. That keeps the stages busy, and bounds the values that wait for the way back."""


class _Step(NamedTuple):
    """A leg, ready to run. Its task returns its arrays of rows, and last the running sums of its totals."""

    stage: int
    shipped: Shipped
    sources: dict[int, list[int]]
    """Which arrays it takes: from the block, as source 0, and from each earlier step, counted from 1."""
    order: list[int]
    """Where each of the piece's inputs is among those."""


class Pipeline(Sweep):
    def __init__(
        self,
        workers: Workers,
        blocks: Blocks,
        lowered: Lowered,
        nodes: Sequence[Node],
        backend: Backend,
        threads: int | None,
        legs: Sequence[Leg],
    ) -> None:
        super().__init__(workers, blocks, lowered, nodes, backend, threads)
        threads = threads or min(workers.threads().values(), default=1)
        leg_of = {node: leg for leg in legs for node in leg.nodes}
        passed_on = {n for node, leg in leg_of.items() for n in node.predecessors if leg_of.get(n) is not leg}
        made = {node: (0, place) for place, node in enumerate(blocks.inputs)}
        self._steps: list[_Step] = []
        for number, leg in enumerate(legs, 1):
            outputs = [node for node in leg.nodes if node in passed_on or isinstance(node.op, Total)]
            piece = Piece(lowered, set(leg.nodes), outputs, backend)
            made.update((node, (number, place)) for place, node in enumerate(piece.row_outputs))
            wanted = [made[node] for node in piece.row_inputs]
            arrival = {origin: place for place, origin in enumerate(sorted(wanted))}
            sources: dict[int, list[int]] = {}
            for source, place in arrival:
                sources.setdefault(source, []).append(place)
            order = [arrival[origin] for origin in wanted]
            self._steps.append(_Step(leg.stage, Shipped(workers, piece, threads), sources, order))

    def _attempt(self, values: Mapping[Node, Array]) -> dict[Node, Array]:
        client, pieces = self.workers.client, [step.shipped.piece for step in self._steps]
        sums = client.map(itemgetter(-1), self._stream(values), key=keys("sums", len(pieces)))
        totals: dict[Node, Array] = {}
        for piece, flat in zip(pieces, client.gather(sums), strict=True):
            totals.update(unpack(flat, piece.shared_outputs))
        return totals

    def _stream(self, values: Mapping[Node, Array]) -> list[Future]:
        """Submit all tasks, and return each step's last.

        A task follows that of the same step for the block before, whose sums it carries on. So blocks are
        first in, first out, and are added in order. The oldest block has priority.
        """
        blocks, steps = self.blocks.futures(), self._steps
        addresses: Sequence[Any] = list(self.workers.threads()) or [None]
        homes = [addresses[step.stage % len(addresses)] for step in steps]
        fixed = [
            (
                step.shipped.code(home),
                self.workers.argument(step.shipped.piece.pack(values), len(blocks), home),
            )
            for step, home in zip(steps, homes, strict=True)
        ]
        names = [keys(f"stage{step.stage}", len(blocks)) for step in steps]
        window = _UNDER_WAY_PER_STAGE * (1 + max(step.stage for step in steps))
        places = [None if self.blocks.is_from_dask else addresses[0], *homes]
        previous: list[Future] = [None] * len(steps)
        finished: dict[int, Future] = {}
        for number, block in enumerate(blocks):
            results = [block]
            handed: dict[object, Future] = {}
            for index, (step, home) in enumerate(zip(steps, homes, strict=True)):
                parcels, picks = [], []
                for source, wanted in step.sources.items():
                    parcel = results[source]
                    if places[source] != home:  # only what is needed travels, and only once
                        if (request := (source, *wanted)) not in handed:
                            [key] = keys("hand-over", 1)
                            handed[request] = self._submit(
                                key, places[source], number, partial(_pick, wanted), parcel
                            )
                        parcel, wanted = handed[request], list(range(len(wanted)))
                    parcels.append(parcel)
                    picks.append(wanted)
                gate = finished.pop(number - window, None)
                task = partial(_advance, picks, step.order), *fixed[index], previous[index], gate, *parcels
                results.append(self._submit(names[index][number], home, number, *task))
            previous = results[1:]
            finished[number] = previous[-1]
        return previous

    def _submit(self, key: object, home: str | None, block: int, *task: Any) -> Future:
        where = {"workers": [home], "allow_other_workers": True} if home else {}
        return self.workers.client.submit(*task, key=key, priority=-block, **where)


def _pick(places: Sequence[int], arrays: Sequence[Array]) -> list[Array]:
    return [arrays[place] for place in places]


@np.errstate(all="ignore")
def _advance(
    picks: Sequence[Sequence[int]],
    order: Sequence[int],
    code: bytes,
    pack: Array,
    previous: Sequence[Array] | None,
    gate: object,
    *parcels: Sequence[Array],
) -> tuple[Array, ...]:
    """The `gate` is only waited for."""
    arrived = [
        array for places, parcel in zip(picks, parcels, strict=True) for array in _pick(places, parcel)
    ]
    sums, by_row = run(code, pack, _pick(order, arrived))
    return *by_row, sums if previous is None else previous[-1] + sums
