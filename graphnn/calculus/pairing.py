"""Finding the derivatives that would need an entry for each pair of rows."""

from __future__ import annotations

from graphnn.calculus.paths import Paths
from graphnn.graph import Node, upstream
from graphnn.graph.walk import with_definition
from graphnn.ops.markers import derivative
from graphnn.ops.rows import RowSum


def refuse_rows_of_totals(paths: Paths) -> None:
    """A per-row derivative of a nonlinear total depends on all rows; only a total of it can be pulled back.

    The exception is the node that it was taken at, where each row is paired with itself alone.
    """
    if not paths.y.per_row or not any(isinstance(step.op, RowSum) for step in paths.steps):
        return
    ties = _derivatives_by_row(paths.y)
    is_exception = all(source in tie.predecessors for tie in ties for source in paths.sources)
    outer = totals_of_totals(paths)
    under: dict[Node, Node | None] = {paths.y: None}  # the tie that a node is reached through
    for step in reversed(paths.steps):
        if step.node not in under:
            continue
        above = step.node if step.node in ties else under[step.node]
        if not isinstance(step.op, RowSum) or step.node.per_row:
            under.update(
                (operand, under.get(operand) if above is None else above) for _, operand in step.links
            )
        elif above is not None and (not is_exception or step.node in outer):
            raise ValueError(
                f"{above.label} has a value for each row and depends on a total of all rows, so its own "
                "derivative would pair rows with rows. Differentiate a total of it, or use jvp."
            )


def totals_of_totals(paths: Paths) -> set[Node]:
    """The totals that a source reaches through another total. No tangent can be kept apart by row there."""
    after_total: set[Node] = set()
    found = set()
    for step in paths.steps:
        is_total = isinstance(step.op, RowSum) and not step.node.per_row
        is_after = any(operand in after_total for _, operand in step.links)
        if is_total or is_after:
            after_total.add(step.node)
        if is_total and is_after:
            found.add(step.node)
    return found


def _derivatives_by_row(y: Node) -> set[Node]:
    """The derivatives within y that hand a total back to its rows, and the derivatives of those."""
    found: set[Node] = set()
    for node in upstream([y], lambda node: with_definition(node) if node.per_row else ()):
        if node.per_row and (isinstance(node.op, RowSum) or not found.isdisjoint(with_definition(node))):
            found.add(node)
    return {node for node in found if node.op is derivative}
