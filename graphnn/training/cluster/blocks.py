"""Cutting a data set into blocks of rows, each with all its inputs, that stay on the workers."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from graphnn.graph import Array, Node, Nodes
from graphnn.runtime.feed import checked, in_c_order
from graphnn.training.cluster.workers import Future, Workers, is_missing
from graphnn.training.totals import first_nan, nan_refusal

_BYTES_PER_BLOCK = 1 << 27


class Partitioned:
    """A Dask array, DataFrame or Series, as its partitions. Only their shapes come to this machine."""

    def __init__(self, collection: Any) -> None:
        if hasattr(collection, "chunks"):
            collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        # Unoptimised, the columns of a frame share its tasks: it is read once, and their rows stay in step.
        parts = collection.to_delayed(optimize_graph=False)
        self.parts = list(parts.flat if isinstance(parts, np.ndarray) else parts)
        self.held: list[Future] = []
        self.shape: tuple[int, ...] = ()
        self.bounds = [0]

    def __len__(self) -> int:
        return self.shape[0]

    def part_with(self, start: int, stop: int) -> tuple[Any, slice]:
        number = bisect(self.bounds, start) - 1
        return self.parts[number], slice(start - self.bounds[number], stop - self.bounds[number])


def measure(client: Any, columns: Sequence[Partitioned]) -> None:
    """Have the workers compute and hold the partitions, and learn how many rows each has."""
    held = iter(client.compute([part for column in columns for part in column.parts], optimize_graph=False))
    for column in columns:
        column.held = [next(held) for _ in column.parts]
    for column in columns:
        shapes = client.gather(client.map(np.shape, column.held))
        column.bounds = [0, *accumulate(shape[0] for shape in shapes)]
        column.shape = (column.bounds[-1], *shapes[0][1:])


class Blocks:
    """The blocks never change, so their sums are the same on whichever workers they are."""

    def __init__(
        self, workers: Workers, columns: Mapping[Node, Array | Partitioned], least: int, homes: int | None
    ) -> None:
        """Dask's partitions are kept. Other data is cut into at `least` so many, for the first `homes` workers."""
        self.inputs = Nodes(columns)
        self.rows = len(columns[self.inputs[0]])
        self._workers, self._columns, self._homes = workers, columns, homes
        self._partitioned = [column for column in columns.values() if isinstance(column, Partitioned)]
        self.is_from_dask = bool(self._partitioned)
        if self.is_from_dask:
            bounds = {bound for column in self._partitioned for bound in column.bounds}
        else:
            size = 8 * self.rows * sum(node.size for node in columns)
            count = least * (1 + size // (least * _BYTES_PER_BLOCK))
            bounds = {self.rows * number // count for number in range(count + 1)}
        self.spans = list(pairwise(sorted(bounds)))
        self._futures: list[Future] = [None] * len(self.spans)
        workers.patiently(self._settle)

    def futures(self) -> list[Future]:
        """For each block, a tuple with an array for each input."""
        if missing := [number for number, future in enumerate(self._futures) if is_missing(future)]:
            homes: Sequence[Any] = list(self._workers.threads())[: self._homes] or [None]
            made = [self._block(*self.spans[number], homes[number % len(homes)]) for number in missing]
            if self.is_from_dask:
                made = self._workers.client.compute(made, optimize_graph=False)
            for number, future in zip(missing, made, strict=True):
                self._futures[number] = future
        return self._futures

    def fetch(self, number: int) -> dict[Node, Array]:
        arrays = self._workers.patiently(lambda: self.futures()[number].result())
        return dict(zip(self.inputs, arrays, strict=True))

    def refuse_nan(self) -> None:
        client = self._workers.client
        found = self._workers.patiently(
            lambda: client.gather(client.map(_first_nans, self.futures(), pure=False))
        )
        for place, node in enumerate(self.inputs):
            for (start, _), elements in zip(self.spans, found, strict=True):
                if elements[place] is not None:
                    raise nan_refusal(node, start + elements[place] // node.size)

    def _settle(self) -> None:
        """Wait for the blocks, raise the error of the first that has one, and let the partitions go."""
        for future in self.futures():
            if (error := future.exception()) is not None:
                raise error
        for column in self._partitioned:
            column.held = []

    def _block(self, start: int, stop: int, home: str | None) -> Any:
        from dask.delayed import delayed

        columns: Any = self._columns.values()
        if not self.is_from_dask:
            return self._workers.send(tuple(in_c_order(column[start:stop]) for column in columns), home)
        parts, cuts = zip(
            *(
                column.part_with(start, stop)
                if isinstance(column, Partitioned)
                else (self._workers.send(column[start:stop], home), slice(None))
                for column in columns
            ),
            strict=True,
        )
        return delayed(partial(_clean, list(self.inputs), cuts, start), pure=False, name="graphnn-block")(
            *parts
        )


def _clean(inputs: Sequence[Node], cuts: Sequence[slice], start: int, *parts: Any) -> tuple[Array, ...]:
    try:
        return tuple(
            in_c_order(checked(node, getattr(part, "iloc", part)[cut]))
            for node, cut, part in zip(inputs, cuts, parts, strict=True)
        )
    except (TypeError, ValueError) as refusal:
        # The checks count from the block's first row.
        message = re.sub(r"( in row | at index )(\d+)", lambda m: f"{m[1]}{start + int(m[2])}", str(refusal))
        refusal.args = (message,)
        raise


def _first_nans(block: Sequence[Array]) -> list[int | None]:
    return [first_nan(array) for array in block]
