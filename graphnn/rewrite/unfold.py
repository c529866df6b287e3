"""A graph as the engine sees it: composites stand for their definitions, written forms for stable ones."""

from __future__ import annotations

from collections.abc import Container, Sequence

from graphnn.graph import Node, upstream
from graphnn.graph.origin import FORWARD, engine_pass, working_for
from graphnn.rewrite.patterns import Lens, Rule
from graphnn.rewrite.stable import rules_by_operation


class Unfolded:
    """Nothing is copied, so derivatives built on this view still refer to the user's own nodes.

    No rewrite bypasses a node in `keep`. Nodes created before the serial number `since` are not entered.
    """

    @engine_pass
    def __init__(self, outputs: Sequence[Node], keep: Container[Node] = (), since: int = 0) -> None:
        self.order: list[Node] = []
        """Each node after its operands, and after the node that it stands for."""
        self.stands_for: dict[Node, Node] = {}
        self.bypassed: set[Node] = set()
        """The nodes inside rewritten forms. A derivative at one of them needs it in `keep`."""
        self._keep = keep
        rules = rules_by_operation()
        seen: set[Node] = set()

        def unseen_parts(node: Node) -> Sequence[Node]:
            if node.serial < since or node in seen:
                return ()
            return node.predecessors if node.definition is None else (node.definition,)

        pending = upstream(outputs, unseen_parts)[::-1]
        while pending:
            node = pending.pop()
            if node in seen:
                continue
            if node.serial >= since and node not in self.stands_for:
                if node.definition is not None:
                    self.stands_for[node] = node.definition
                elif node.op in rules and (better := self._rewritten(node, rules[node.op])) is not None:
                    self.stands_for[node] = better
                    pending += [node, *upstream([better], unseen_parts)[::-1]]
                    continue
            seen.add(node)
            self.order.append(node)

    def _rewritten(self, node: Node, rules: list[Rule]) -> Node | None:
        inner_ops = []
        for operand in node.predecessors:
            while operand in self.stands_for:
                operand = self.stands_for[operand]
            inner_ops.append(operand.op)
        for rule in rules:
            if rule.inner in inner_ops:
                lens = Lens(self.stands_for, self._keep)
                working_for.set((node, FORWARD))
                if (better := rule.replace(node, lens)) is not None:
                    self.bypassed.update(lens.entered)
                    return better
        return None
