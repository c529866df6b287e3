"""What each node of a program does to memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from graphnn.graph import Array, Constant, Node, Op, Shape
from graphnn.ops.arithmetic import add, multiply, positive
from graphnn.ops.arrange import Spans, embedded, joined, overlaid, part_spans, reshaped, sliced
from graphnn.ops.indexing import gather, scatter
from graphnn.ops.kinds import Linear
from graphnn.ops.products import contract
from graphnn.ops.reductions import largest, summed
from graphnn.ops.rows import ROW_COUNT
from graphnn.ops.running import CUMSUM
from graphnn.rewrite.totals import Total, total_of_products, total_of_rows, total_of_scatters
from graphnn.runtime.native.places import (
    ADD,
    ARRAY,
    BLOCK,
    LANES,
    MAX,
    SHARED,
    STORE,
    TOTALS,
    Apply,
    Buffer,
    InPython,
    Mode,
    Move,
    Place,
    Product,
    Region,
    Section,
    Step,
    Tiled,
    Transfer,
    whole,
)
from graphnn.runtime.native.products import suits_blas
from graphnn.runtime.native.tiles import beats_blas, suits_tiles
from graphnn.runtime.native.vectors import code_length
from graphnn.runtime.program import Program, Stage, work_of

ALIGNMENT = 8
"""Arrays start on a cache line."""

_WORTH_MARGINS = 256


class Steps:
    """Shared memory starts with what Python writes and reads: packs, row counts, constants and results."""

    def __init__(self, program: Program, width: int) -> None:
        self._program, self._width = program, width
        self.reserved = 0
        self._places: dict[Node, Place] = {}
        self._steps: list[Step] = []
        self.packs = [self._reserve_leaves(pack) for pack in program.packs]
        counts = [node for node in program.leaves if node.op is ROW_COUNT]
        self.counts = [(self._reserve_leaves([node]).start, node.settings["group"]) for node in counts]
        self.constants: list[tuple[slice, Array | float]] = []
        for node in program.leaves:
            if isinstance(node, Constant):
                self._places[node] = self._constant(node.value, node.shape)
        self._zero, self._lowest = self._constant(0.0), self._constant(-math.inf)

        # Anything not finite, times 0 and added up, is NaN: so one float at `verdict` speaks for all results.
        self._results = self._end_to_end(program.shared_outputs)
        start = self._results[0].buffer.offset if self._results else self.reserved
        self.results = slice(start, self.reserved)
        self._result_of = dict(zip(program.shared_outputs, self._results, strict=True))
        self._verdicts: list[Place] = []
        self._unwritten = dict(enumerate(program.row_outputs, len(program.many)))
        self.sections: list[Section] = []
        for stage in program.stages:
            self._steps, self._before_sweep, self._sweeping = [], list[Step](), stage.group is not None
            section = self._sweep(stage) if self._sweeping else self._shared(stage)
            self.sections += [Section(None, self._before_sweep), section]
        self._sweeping = False
        self.sections += self._closing_sections()

    def _reserve(self, size: int, aligned: bool) -> int:
        start = -(-self.reserved // ALIGNMENT) * ALIGNMENT if aligned else self.reserved
        self.reserved = start + size
        return start

    def _end_to_end(self, nodes: Sequence[Node]) -> list[Place]:
        self._reserve(0, aligned=True)
        return [whole(Buffer(SHARED, n.size, self._reserve(n.size, False)), n.shape) for n in nodes]

    def _reserve_leaves(self, nodes: Sequence[Node]) -> slice:
        self._places.update(zip(nodes, self._end_to_end(nodes), strict=True))
        return slice(self.reserved - sum(node.size for node in nodes), self.reserved)

    def _constant(self, value: Any, shape: Shape = ()) -> Place:
        size = math.prod(shape)
        buffer = Buffer(SHARED, size, self._reserve(size, aligned=size > 1))
        buffer.literal = None if shape else float(value)
        self.constants.append((slice(buffer.offset, self.reserved), value.ravel() if shape else value))
        return whole(buffer, shape)

    def _shared(self, stage: Stage) -> Section:
        for node in stage.nodes:
            self._places[node] = self._compute(node, SHARED)
        return Section(None, self._steps)

    def _closing_sections(self) -> list[Section]:
        self._steps = []
        for node, result in zip(self._program.shared_outputs, self._results, strict=True):
            if self._places[node] is not result:
                self._apply(result, positive, [self._places[node]])
        size = self.results.stop - self.results.start
        self.verdict = self._reserve(1, aligned=True)
        verdict = whole(Buffer(SHARED, 1, self.verdict), ())
        copies, self._steps = self._steps, []
        self._apply(verdict, positive, [self._zero])
        for place in (whole(Buffer(SHARED, size, self.results.start), (size,)), *self._verdicts):
            self._apply(verdict.stretched(place.shape), multiply, [place, self._zero], ADD)
        return [Section(None, copies), Section(None, self._steps)]

    def _sweep(self, stage: Stage) -> Section:
        self._loaded: dict[Place, Place] = {}
        for array, node in enumerate(self._program.many):
            self._places[node] = self._callers_array(array, node)
        targets: dict[Node | None, Place] = {None: whole(Buffer(LANES, 1), ())}
        outputs = [
            (array, n) for array, n in self._unwritten.items() if self._program.group[n] == stage.group
        ]
        wanted: dict[Node, list[int]] = {}
        for array, node in outputs:
            wanted.setdefault(node, []).append(array)
        for node in stage.nodes:
            if isinstance(node.op, Total):
                targets[node] = self._total(node)
            elif node.predecessors:
                self._places[node] = self._compute(node, BLOCK)
            for array in wanted.get(node, ()):
                self._hand_out(array, node, verdict=targets[None])
                del self._unwritten[array]

        offset, size, lanes = self._reserve(0, aligned=True), 0, 0
        for total, target in sorted(targets.items(), key=lambda item: item[1].buffer.region):
            buffer = target.buffer
            buffer.offset, size = size, size + buffer.size
            lanes = size if buffer.region is LANES else lanes
            result = target._replace(buffer=Buffer(SHARED, buffer.size, self._reserve(buffer.size, False)))
            if total is not None:
                self._places[total] = result
            elif wanted:
                self._verdicts.append(result)
        return Section(stage.group, self._steps, work_of(stage.nodes), offset, lanes, size)

    def _callers_array(self, array: int, node: Node) -> Place:
        buffer = Buffer(ARRAY, node.size, 0)
        buffer.array = array
        return whole(buffer, node.shape)

    def _in_block(self, place: Place) -> Place:
        """BLAS reads a caller's rows where they lie; for anything else they are first brought into the block."""
        if place.buffer.region is not ARRAY:
            return place
        source = whole(place.buffer, (place.buffer.size,))
        if source not in self._loaded:
            self._loaded[source] = whole(Buffer(BLOCK, place.buffer.size), source.shape)
            self._steps += [Transfer(self._loaded[source], [source])] * bool(place.buffer.size)
        return place._replace(buffer=self._loaded[source].buffer)

    def _hand_out(self, array: int, node: Node, verdict: Place) -> None:
        place = self._in_block(self._places[node])
        self._apply(verdict.stretched(node.shape), multiply, [place, self._zero], ADD)
        if place.strides != whole(place.buffer, node.shape).strides:
            place, scattered = whole(Buffer(BLOCK, node.size), node.shape), place
            self._apply(place, positive, [scattered])
        if node.size:
            self._steps.append(Transfer(self._callers_array(array, node), [place]))

    def _apply(self, target: Place, op: Op, operands: Sequence[Place], mode: Mode = STORE) -> None:
        shape = target.shape
        if 0 in shape:
            return
        if self._sweeping:
            operands = list(map(self._in_block, operands))
        if shape:
            operands = [operand.stretched(shape) for operand in operands]
            if 1 in shape:
                target, operands = target.squeezed(), [operand.squeezed() for operand in operands]
        self._steps.append(Apply(target, operands, op, mode))

    def _compute(self, node: Node, region: Region) -> Place:
        op, operands = node.op, list(map(self._places.__getitem__, node.predecessors))
        has_code = code_length(op) is not None
        if not has_code and (view := _view(node, operands[0])):
            return view
        target = self._result_of.get(node) or whole(Buffer(region, node.size), node.shape)
        if has_code:
            self._apply(target, op, operands)
        elif op is reshaped:
            self._apply(whole(target.buffer, operands[0].shape), positive, operands)
        elif op is joined:
            for position, part in enumerate(operands):
                self._apply(target.viewed(sliced, {"spans": part_spans(node, position)}), positive, [part])
        elif op is embedded:
            for margin in _margins(node):
                self._apply(target.viewed(sliced, {"spans": margin}), positive, [self._zero])
            self._apply(target.viewed(sliced, {"spans": node.settings["spans"]}), positive, operands)
        elif op is overlaid:
            self._apply(target, positive, [self._zero])
            for part, spans in zip(operands, node.settings["spans"], strict=True):
                self._apply(target.viewed(sliced, {"spans": spans}), positive, [part], ADD)
        elif op is summed or op is largest:
            self._apply(target, positive, [self._zero if op is summed else self._lowest])
            sizes = enumerate(operands[0].shape, -len(operands[0].shape))
            kept = whole(target.buffer, tuple(1 if axis in node.settings["axes"] else n for axis, n in sizes))
            self._apply(kept.stretched(operands[0].shape), positive, operands, ADD if op is summed else MAX)
        elif op is contract:
            if (result := self._as_product(node, target, operands)) is not None:
                return result
            places = _in_one_loop(node, target, operands)
            self._apply(target, positive, [self._zero])
            self._apply(places[0], multiply, places[1:], ADD)
        elif op is CUMSUM and self._sweeping and node.size:
            # Loops run upward, and their lanes are rows, so each sum reads one that is already stored.
            axis, size = node.settings["axis"], node.shape[node.settings["axis"]]
            self._apply(target.part(axis, 0, 1), positive, [operands[0].part(axis, 0, 1)])
            terms = [target.part(axis, 0, size - 1), operands[0].part(axis, 1, size - 1)]
            self._apply(target.part(axis, 1, size - 1), add, terms)
        elif op is gather and node.predecessors[0].size:
            self._indexed("gather", operands[0], target, operands[1])
        elif op is scatter:
            self._apply(target, positive, [self._zero])
            self._indexed("scatter", target, *operands)
        elif node.size:
            self._steps.append(InPython(target, [self._in_block(operand) for operand in operands], node))
        return target

    def _total(self, node: Node) -> Place:
        operands = [self._places[operand] for operand in node.predecessors]
        target = whole(Buffer(TOTALS, node.size), node.shape)
        if node.op is total_of_scatters:
            self._indexed("scatter", target, *operands)
            return target
        if node.op is total_of_products and (result := self._as_product(node, target, operands)) is not None:
            return result
        target = whole(Buffer(LANES, node.size), node.shape)
        places = _in_one_loop(node, target, operands) if node.op is total_of_products else [target, *operands]
        self._apply(places[0], positive if node.op is total_of_rows else multiply, places[1:], ADD)
        return target

    def _as_product(self, node: Node, target: Place, operands: Sequence[Place]) -> Place | None:
        """Where a contraction's result lies, unless it is best left to plain loops."""
        places = _in_one_loop(node, target, operands)
        can_tile = self._sweeping and suits_tiles(places)
        if not (can_tile and beats_blas(places, self._width)):
            result = self._by_blas(node, target, operands)
            if result is not None or not can_tile:
                return result
        product, *factors = _in_one_loop(node, target, list(map(self._in_block, operands)))
        self._steps.append(Tiled(product, factors))
        return target

    def _by_blas(self, node: Node, target: Place, operands: Sequence[Place]) -> Place | None:
        """Where a contraction's result lies, if BLAS can compute it; with axes regrouped in memory if it must."""
        a, b, result = labels = node.settings["subscripts"]
        roles = {label: ((label in a) + 2 * (label in b)) % 3 + 3 * (label not in result) for label in a + b}
        order = sorted(dict.fromkeys(result + a), key=roles.__getitem__)
        given = (*operands, target)
        regrouped = [_regrouped(place, axes, order) for place, axes in zip(given, labels, strict=True)]
        for *factors, product in itertools.product(*zip(given, regrouped, strict=True)):
            if suits_blas(places := _in_one_loop(node, product, factors)):
                for factor, operand in zip(factors, operands, strict=True):
                    if factor is not operand:
                        self._apply(factor, positive, [operand])
                        if self._sweeping and factor.buffer.region is SHARED:
                            self._before_sweep.append(self._steps.pop())
                self._steps.append(Product(places[0], places[1:]))
                return product
        return None

    def _indexed(self, kind: str, table: Place, values: Place, indices: Place) -> None:
        """Move `values` from or to the elements at `indices` along the last axis of `table`."""
        if 0 in table.shape or 0 in indices.shape:
            return
        shape = (*(values if kind == "gather" else table).shape[:-1], indices.shape[-1])
        start = table._replace(shape=(*table.shape[:-1], 1)).stretched(shape)
        start = start._replace(strides=(*start.strides[:-1], 0))
        values, indices = values.stretched(shape), indices.stretched(shape)
        target, source = (values, start) if kind == "gather" else (start, values)
        self._steps.append(Move(target, [source, indices], kind, table.shape[-1], table.strides[-1]))


def _view(node: Node, operand: Place) -> Place | None:
    """Where the node's value already lies, if it only rearranges its operand."""
    if node.op is reshaped:
        return operand.reshaped(node.shape)
    return (
        operand.viewed(node.op, dict(node.settings)) if isinstance(node.op, Linear) and node.op.view else None
    )


def _margins(embedding: Node) -> list[Spans]:
    """Slices that cover what an embedding leaves zero. Unless it is large and solid, one covers everything."""
    spans, sizes = embedding.settings["spans"], embedding.settings["shape"]
    everything = [(0, size, 1) for size in sizes]
    if embedding.size < _WORTH_MARGINS or any(step != 1 for _, _, step in spans):
        return [tuple(everything)] * (embedding.predecessors[0].size < embedding.size)
    return [
        (*everything[:axis], margin, *everything[axis + 1 :])
        for axis, ((start, count, _), size) in enumerate(zip(spans, sizes, strict=True))
        for margin in ((0, start, 1), (start + count, size - start - count, 1))
        if margin[1]
    ]


def _in_one_loop(contraction: Node, target: Place, operands: Sequence[Place]) -> list[Place]:
    """The target and the operands within one loop over all labels, those of the target innermost."""
    a, b, result = contraction.settings["subscripts"]
    sizes = dict(zip(a + b, operands[0].shape + operands[1].shape, strict=True))
    loops = {label: sizes[label] for label in (*(n for n in a if n not in result), *result)}
    return [
        place.labelled(labels, loops)
        for place, labels in zip((target, *operands), (result, a, b), strict=True)
    ]


def _regrouped(place: Place, labels: Sequence[int], order: Sequence[int]) -> Place:
    """New memory for a place, in which its axes lie in this order of their labels."""
    sizes, region = dict(zip(labels, place.shape, strict=True)), place.buffer.region
    in_memory = [label for label in order if label in sizes]
    buffer = Buffer(BLOCK if region is ARRAY else region, math.prod(place.shape))
    return whole(buffer, tuple(sizes[label] for label in in_memory)).labelled(in_memory, sizes)
