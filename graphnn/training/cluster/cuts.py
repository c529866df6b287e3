"""Cutting a sweep into stages of equal work, each with a part of the graph and that part's derivatives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from graphnn.graph import Node, upstream
from graphnn.graph.origin import BACKWARD
from graphnn.graph.walk import with_definition
from graphnn.rewrite.totals import Total
from graphnn.runtime.program import work_of


class Leg(NamedTuple):
    """What one stage does for a block of rows on its way forward, or on its way back."""

    stage: int
    nodes: list[Node]


class _Place(NamedTuple):
    backward: bool
    serial: int
    """That of the error's node which is served."""

    def along_the_way(self) -> tuple[bool, int]:
        return self.backward, -self.serial if self.backward else self.serial


def legs(error: Node, sweep: Sequence[Node], stages: int) -> list[Leg]:
    """The way of a block through the stages and back. A leg needs nothing from a later one."""
    nodes = [node for node in sweep if node.predecessors]
    places = _places(nodes, set(upstream([error], with_definition)))
    work: dict[int, float] = defaultdict(float)
    for node in nodes:
        work[places[node].serial] += work_of([node])

    stage_of, done, whole = {}, 0.0, sum(work.values()) or 1
    for serial in sorted(work):
        stage_of[serial] = min(int(stages * (done + work[serial] / 2) / whole), stages - 1)
        done += work[serial]

    way = [Leg(stage, []) for stage in (*range(stages), *reversed(range(stages - 1)))]
    leg_of: dict[Node, int] = {}
    for node in nodes:
        stage = stage_of[places[node].serial]
        own = len(way) - 1 - stage if places[node].backward else stage
        leg_of[node] = max(own, *(leg_of.get(operand, 0) for operand in node.predecessors))
        way[leg_of[node]].nodes.append(node)
    return [leg for leg in way if leg.nodes]


def _places(nodes: Sequence[Node], forward: Container[Node]) -> dict[Node, _Place]:
    places: dict[Node, _Place] = {}
    last_use: dict[Node, _Place] = {}

    def latest(node: Node) -> Node | None:
        operands = [operand for operand in node.predecessors if operand in places]
        return max(operands, key=lambda operand: places[operand].along_the_way(), default=None)

    totals = [node for node in nodes if isinstance(node.op, Total)]
    for node in nodes:
        if not isinstance(node.op, Total):
            operand = latest(node)
            places[node] = _served(node, forward) or (
                _Place(False, 0) if operand is None else places[operand]
            )
            last_use.update(dict.fromkeys(node.predecessors, places[node]))
    for node in totals:
        # The gradient of a layer's weights goes with the step that takes the same adjoint back through them.
        if (operand := latest(node)) is None:
            places[node] = _Place(False, 0)
        else:
            places[node] = (
                last_use.get(operand, places[operand]) if places[operand].backward else places[operand]
            )
    return places


def _served(node: Node, forward: Container[Node]) -> _Place | None:
    backward = False
    while node not in forward:
        source, during = node.origin
        if isinstance(source, str):
            return None
        node, backward = source, backward or during == BACKWARD
    return _Place(backward, node.serial)
