"""The exact diagonal of the Hessian.

For y = g(n(w)), differentiating the chain rule again gives y″ = g″·n′² + g′·n″. Call ∂²y/∂n² the curvature
at n, and ∂y/∂n its adjoint A. In a graph, the rule holds for each successor by itself,

    (1)  ∂²y/∂w² = Σ ∂²y/∂n²·n′² + A·n″   over the successors n of w,

provided that the successors never meet in a nonlinear node, and that each element of w reaches one element
of each. Otherwise there are cross terms. Moving one element of w, and following the tangents forward, finds
them all:

    (2)  ∂²y/∂w² = Σ A·n″(tangents of n's operands)   over all nonlinear nodes n.

But (2) costs a forward sweep for each element. So `Structure` finds where (1) holds, the other nodes are
swept, and (1) carries their curvatures back from there. A layer then costs one sweep for each neuron, not one
for each weight. `Bends` supplies each A·n″. Using (1) everywhere is the one-pass approximation.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from graphnn.calculus.directions import for_each_element
from graphnn.calculus.forward import forward
from graphnn.calculus.local import plus, times
from graphnn.calculus.paths import Paths, Step
from graphnn.calculus.reverse import backward, pull_back
from graphnn.calculus.scopes import Tally
from graphnn.calculus.structure import Structure
from graphnn.graph import Node
from graphnn.graph.origin import SECOND, engine_pass, working_for
from graphnn.ops.arrange import broadcast_to, reshape
from graphnn.ops.kinds import Elementwise
from graphnn.ops.products import Contraction, chain_contract
from graphnn.ops.reductions import sum_to


class Curvatures:
    """`of[node]` is ∂²y/∂node², for the sources and the nodes that (1) needs on the way to them."""

    @engine_pass
    def __init__(self, paths: Paths, structure: Structure, sources: Sequence[Node]) -> None:
        self._paths, self._structure, self._bends = paths, structure, structure.bends
        self.adjoints = backward(paths, broadcast_to(1, paths.y.shape))
        self.of: dict[Node, Tally] = defaultdict(Tally)

        self._passed_back_to, swept = structure.plan(sources)
        for node, stacks in for_each_element(swept, paths.widest, self._sweep, self._sweep_key).items():
            for scope, stack in stacks.items():
                self.of[node].add(scope, reshape(stack, node.shape))
        for step in reversed(paths.steps):
            working_for.set((step.node, SECOND))
            self._pass_back(step)

    def _sweep(self, seeds: dict[Node, Node]) -> Tally:
        """Formula (2), along the seeds."""
        source = next(iter(seeds))
        rows_apart = source if source in self._structure.couples_rows else None
        tangents = forward(self._paths, seeds, rows_apart, skip=self._structure.straight)
        terms = Tally()
        for step in self._paths.steps:
            moving = {position: tangents[operand] for position, operand in step.links if operand in tangents}
            if moving and step.node in self._structure.bent:
                working_for.set((step.node, SECOND))
                for scope, adjoint in self.adjoints[step.node].items():
                    terms.add(scope, self._bends.along(step, adjoint, moving))
        return terms

    def _sweep_key(self, node: Node) -> Hashable:
        """Nodes can share a sweep if their rows are summed alike."""
        if node.per_row and node in self._structure.couples_rows:
            return node.serial
        return node.per_row, frozenset(self.adjoints[node])

    def _pass_back(self, step: Step) -> None:
        """Formula (1): the term that one step adds to each of its operands."""
        curvatures = self.of[step.node].passed_on(step.node, self._paths)
        positions_of: dict[Node, list[int]] = {}
        for position, operand in step.links:
            if operand in self._passed_back_to:
                positions_of.setdefault(operand, []).append(position)
        for operand, positions in positions_of.items():
            for scope, curvature in curvatures.items():
                self.of[operand].add(scope, self._times_slope_squared(step, positions, curvature))
            if isinstance(step.op, Elementwise):
                for scope, adjoint in self.adjoints[step.node].items():
                    bend = self._bends.per_element(step, adjoint, positions)
                    self.of[operand].add(scope, _summed_to(operand, step, bend))

    def _times_slope_squared(self, step: Step, positions: list[int], curvature: Node) -> Node | None:
        """∂²y/∂n²·n′², for the one operand that is at these positions: x is at two in x·x."""
        if isinstance(step.op, Elementwise):
            slope = plus([self._paths.partial(step, position) for position in positions])
            return _summed_to(step.operands[positions[0]], step, times(times(curvature, slope), slope))
        if isinstance(step.op, Contraction):
            [position], subscripts = positions, step.node.settings["subscripts"]
            other = step.operands[1 - position]
            labels = (subscripts[2], subscripts[1 - position], subscripts[position])
            return chain_contract(curvature, times(other, other), subscripts=labels)
        # The slopes of the other linear operations are 0 or 1, and so equal to their squares.
        return plus([pull_back(self._paths, step, position, curvature) for position in positions])


def _summed_to(operand: Node, step: Step, term: Node | None) -> Node | None:
    return None if term is None else sum_to(broadcast_to(term, step.node.shape), operand.shape)
