"""Data on a cluster, and outputs bound to it: sweeps on the workers, and the rest on this machine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from graphnn.graph import Array, Input, Node, Parameter, as_numbers
from graphnn.ops.rows import ROW_COUNT
from graphnn.rewrite import RowGroups, lower, with_masks
from graphnn.runtime import Backend, Recipe
from graphnn.runtime.feed import checked, require_equal_rows
from graphnn.runtime.program import Program, work_of
from graphnn.training.cluster.blame import ClusterReplay
from graphnn.training.cluster.blocks import Blocks, Partitioned, measure
from graphnn.training.cluster.cuts import legs
from graphnn.training.cluster.pieces import Piece, unpack
from graphnn.training.cluster.pipeline import Pipeline
from graphnn.training.cluster.sweeps import Sweep
from graphnn.training.cluster.workers import Workers
from graphnn.training.totals import LocalData, Totals, steady

_BLOCKS_PER_STAGE = 4
_WORTH_COMPILING = 1000
"""Counted nanoseconds in one call, for each instruction, from which a few dozen calls repay compiling."""


class ClusterData:
    """Rows on the workers of a Dask cluster."""

    def __init__(
        self,
        error: Node,
        feed: Mapping[Node, Any],
        backend: Backend,
        threads: int | None,
        client: Any,
        stages: int | None,
    ) -> None:
        self.workers = Workers(client)
        self.error, self.backend, self.threads, self.stages = error, backend, threads, stages
        available = self.workers.threads()
        if stages is not None and not (
            isinstance(stages, int | np.integer) and 1 <= stages <= len(available)
        ):
            raise ValueError(
                f"Each stage takes a worker, so stages is a whole number from 1 to {len(available)}, "
                f"but got {stages!r:.60}."
            )
        values = _read(client, feed)
        self.many = [node for node, value in values.items() if len(value.shape) > node.ndim]
        self.shared = LocalData({n: values[n] for n in values.keys() - set(self.many)}, backend, threads)

        groups = RowGroups([error], self.many)
        leaders = [groups.of(node) or 0 for node in self.many]
        require_equal_rows(self.many, leaders, [len(values[node]) for node in self.many])
        least, homes = (_BLOCKS_PER_STAGE * stages, 1) if stages else (sum(available.values()), None)
        self._data_sets = [
            Blocks(self.workers, {n: values[n] for n in self.many if groups.of(n) == leader}, least, homes)
            for leader in dict.fromkeys(leaders)
        ]
        self.rows = max((blocks.rows for blocks in self._data_sets), default=0)

    def blocks_of(self, group: int) -> Blocks:
        return next(blocks for blocks in self._data_sets if self.many[group] in blocks.inputs)

    def bind(self, recipe: Recipe) -> Totals:
        return _Bound(self, recipe.outputs, recipe.variables)

    def refuse_nan(self) -> None:
        self.shared.refuse_nan()
        for blocks in self._data_sets:
            blocks.refuse_nan()

    def __reduce__(self) -> tuple[Any, ...]:
        return _LeftBehind, (self.backend,)


class _LeftBehind:
    """What pickle keeps of data on a cluster, or of outputs bound to it, so that a result can be pickled."""

    def __init__(self, backend: str) -> None:
        self.backend = backend

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise RuntimeError(
            "This is a copy, and its rows stayed on the cluster. Read .standard_errors before pickling a "
            "result; to evaluate again, make a new Objective."
        )

    bind = refuse_nan = __call__


def _read(client: Any, feed: Mapping[Node, Any]) -> dict[Node, Any]:
    """Each value as a checked array; or, if it is a Dask collection with many rows, as its partitions."""
    values: dict[Node, Any] = {}
    for node, value in feed.items():
        if not hasattr(value, "__dask_graph__"):
            values[node] = checked(node, value)
        elif hasattr(value, "ndim") and value.ndim:
            values[node] = Partitioned(value)
        else:
            values[node] = checked(node, client.compute(value).result())
    columns = {node: value for node, value in values.items() if isinstance(value, Partitioned)}
    measure(client, list(columns.values()))
    for node, column in columns.items():
        if column.shape == node.shape:
            values[node] = np.concatenate(
                [as_numbers(part, node.label) for part in client.gather(column.held)]
            )
            checked(node, values[node])
        elif column.shape[1:] != node.shape or not isinstance(node, Input):
            checked(node, np.broadcast_to(0.0, column.shape))  # refuses the shape, without the data
    return values


class _Route:
    """The sweeps in turn, each given the totals before it; and then what is made of the totals."""

    def __init__(self, data: ClusterData, outputs: Sequence[Node]) -> None:
        lowered = lower(outputs, RowGroups(outputs, data.many))
        self.program = program = Program(lowered, [], data.many)
        self.tests_chains = lowered.tests_chains
        swept = [(data.blocks_of(group), nodes) for group, nodes in program.stages if group is not None]

        # The choice is made once, so that a worker that joins later rounds as the others do.
        self.backend = steady(data.backend)
        work = sum(blocks.rows * work_of(nodes) for blocks, nodes in swept)
        if (
            data.backend == "auto"
            and self.backend == "native"
            and work > _WORTH_COMPILING * program.instructions
        ):
            self.backend = "compiled"

        self.sweeps: list[Sweep] = []
        for blocks, nodes in swept:
            common = data.workers, blocks, lowered, nodes, self.backend, data.threads
            self.sweeps.append(
                Pipeline(*common, legs(data.error, nodes, data.stages)) if data.stages else Sweep(*common)
            )
        self._end = Piece(lowered, (), program.shared_outputs, self.backend)
        self._finish = self._end.prepared(data.threads)
        self._parameters = [node for node in program.leaves if isinstance(node, Parameter)]
        self._fixed = data.shared.values | {
            node: np.array(float(data.blocks_of(node.settings["group"]).rows))
            for node in program.leaves
            if node.op is ROW_COUNT
        }

    def __call__(self, variables: Mapping[Node, Array]) -> tuple[Array, dict[Node, Array]]:
        """The outputs, and the values that they were made from."""
        values = {node: node._value for node in self._parameters} | self._fixed | dict(variables)
        for sweep in self.sweeps:
            values.update(sweep(values))
        return self._finish(self._end.pack(values))[0], values


class _Bound:
    """As on one machine, masks are used only once a NaN has been met."""

    def __init__(self, data: ClusterData, outputs: Sequence[Node], variables: Sequence[Node]) -> None:
        self._data, self._outputs, self._variables = data, outputs, variables
        self._route = _Route(data, outputs)
        if self._route.tests_chains:
            self._route = self._masked
        self.backend = self._route.backend

    def __reduce__(self) -> tuple[Any, ...]:
        return _LeftBehind, (self.backend,)

    @cached_property
    def _masked(self) -> _Route:
        return _Route(self._data, with_masks(self._outputs))

    def expect_many_calls(self) -> None:
        """A cluster always does."""

    def __call__(self, vector: Array, warn: bool = True) -> Array:
        route, variables = self._route, unpack(vector, self._variables)
        results, values = route(variables)
        if route.program.has_chains and np.isnan(results).any() and route is not self._masked:
            route = self._masked
            results, values = route(variables)
            if not np.isnan(results).any():
                self._route = route
        if not np.isfinite(results).all():
            replay = ClusterReplay(route.program, self._outputs, values, route.sweeps)
            replay.refuse_bad_indices(results)
            if warn:
                replay.warn(results, [])
        return results
