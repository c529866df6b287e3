"""Second derivatives where y is nonlinear in its totals, as a root mean square is.

The rows then interact, but only through the totals T. For y = g(T₁, T₂, …),

    ∂²y/∂w² = Σ gₖ·∂²Tₖ/∂w²  +  Σ gₖₗ·∂Tₖ/∂w·∂Tₗ/∂w,

so the shortcuts for independent rows give the first sum, and a gradient of each total gives the second.
"""

from __future__ import annotations

from collections.abc import Sequence

from graphnn.calculus.forward import forward
from graphnn.calculus.local import plus, times
from graphnn.calculus.paths import Paths
from graphnn.calculus.reverse import backward
from graphnn.calculus.second import Curvatures
from graphnn.calculus.structure import Structure
from graphnn.graph import Constant, Node
from graphnn.ops.rows import RowSum

_MOST_TOTALS = 8


def second_derivatives(paths: Paths, sources: Sequence[Node], cross_terms: bool) -> list[Node | None]:
    whole = Structure(paths, cross_terms)
    totals = [
        step.node for step in paths.steps if isinstance(step.op, RowSum) and step.node not in whole.straight
    ]
    found: dict[Node, Node | None] = {}
    if cross_terms and totals and _are_separable(totals, whole):
        apart = Structure(paths, cross_terms, stop_at_totals=True)
        if served := [node for node in sources if not apart.interact(node, totals)]:
            curvatures = Curvatures(paths, apart, served)
            coupling = _coupling(totals, curvatures, served)
            found = {node: plus([curvatures.of[node].whole(node), coupling[node]]) for node in served}
    if others := [node for node in sources if node not in found]:
        _refuse_rows_within_rows(totals, whole, others)
        curvatures = Curvatures(paths, whole, others)
        found.update((node, curvatures.of[node].whole(node)) for node in others)
    return [found[node] for node in sources]


def _are_separable(totals: Sequence[Node], structure: Structure) -> bool:
    plain = all(not node.shape and not node.per_row and node not in structure.couples_rows for node in totals)
    return plain and len(totals) <= _MOST_TOTALS


def _coupling(
    totals: Sequence[Node], curvatures: Curvatures, sources: Sequence[Node]
) -> dict[Node, Node | None]:
    """The second sum, for each source."""
    slopes = []
    for total in totals:
        adjoints = backward(Paths(total, sources), Constant(1))
        slopes.append({node: adjoints[node].whole(node) for node in sources})
    terms: dict[Node, list[Node | None]] = {node: [] for node in sources}
    for total, first in zip(totals, slopes, strict=True):
        if (adjoint := curvatures.adjoints[total].whole(total)) is None:
            continue
        for other, second in zip(totals, slopes, strict=True):
            bend = forward(Paths(adjoint, [other]), {other: Constant(1)}).get(adjoint)
            for node in sources:
                terms[node].append(times(times(bend, first[node]), second[node]))
    return {node: plus(parts) for node, parts in terms.items()}


def _refuse_rows_within_rows(totals: Sequence[Node], structure: Structure, sources: Sequence[Node]) -> None:
    """One row's tangent cannot be kept apart once a total has handed it to all rows of another total."""
    if any(not node.per_row and node in structure.under_total for node in totals):
        for node in sources:
            if node.per_row and node in structure.couples_rows:
                raise ValueError(
                    f"Each row of {node.label} reaches all other rows through one total inside another, so it "
                    "has no second derivative by row. Declare the whole array as one input, and use np.sum."
                )
