"""A graph as the engine sees it: composites stand for their definitions, written forms for stable ones."""

from __future__ import annotations

from collections.abc import Container, Sequence

from graphnn.graph import Node, Op, upstream
from graphnn.graph.origin import FORWARD, engine_pass, working_for
from graphnn.rewrite.patterns import Lens
from graphnn.rewrite.stable import stable_forms


class Unfolded:
    """Nothing is copied, so derivatives built on this view still refer to the user's own nodes.

    No rewrite bypasses a node in `keep`. Nodes created before the serial number `since` are not entered.
    """

    @engine_pass
    def __init__(self, outputs: Sequence[Node], keep: Container[Node] = (), since: int = 0) -> None:
        self.stands_for: dict[Node, Node] = {}
        self.bypassed: set[Node] = set()
        """The nodes inside rewritten forms. A derivative at one of them needs it in `keep`."""
        self._keep = keep
        self._logarithms: dict[Node, Node] = {}
        self._rules = rules = stable_forms()
        stands_for, order = self.stands_for, dict[Node, None]()

        def unseen_parts(node: Node) -> Sequence[Node]:
            if node.serial < since or node in order:
                return ()
            return node.predecessors if node.definition is None else (node.definition,)

        pending = upstream(outputs, unseen_parts)[::-1]
        while pending:
            node = pending.pop()
            if node.serial >= since and node not in order and node not in stands_for:
                if node.definition is not None:
                    stands_for[node] = node.definition
                elif node.op in rules.outer and (better := self._rewritten(node)) is not None:
                    stands_for[node] = better
                    pending += [node, *upstream([better], unseen_parts)[::-1]]
                    continue
            order[node] = None
        self.order = list(order)
        """Each node after its operands, and after the node that it stands for."""

    def _rewritten(self, node: Node) -> Node | None:
        ops: tuple[Op | None, ...] = (node.op,)
        for operand in node.predecessors:
            while operand in self.stands_for:
                operand = self.stands_for[operand]
            ops += (self._rules.inner.get(operand.op),)
        for rule in self._rules[ops]:
            lens = Lens(self.stands_for, self._keep, self._logarithms)
            working_for.set((node, FORWARD))
            if (better := rule.replace(node, lens)) is not None:
                self.bypassed.update(lens.entered)
                return better
        return None
