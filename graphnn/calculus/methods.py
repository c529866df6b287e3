"""Building a derivative node by each method: the passes that it takes, under the marker that records it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from graphnn.calculus.coupling import second_derivatives
from graphnn.calculus.directions import for_each_element
from graphnn.calculus.forward import forward
from graphnn.calculus.local import plus
from graphnn.calculus.pairing import refuse_rows_of_totals, totals_of_totals
from graphnn.calculus.passes import passes
from graphnn.calculus.paths import Paths
from graphnn.calculus.reverse import backward
from graphnn.calculus.targets import Target, find_targets
from graphnn.graph import Node, Placeholder
from graphnn.graph.origin import engine_pass
from graphnn.ops.arrange import broadcast_to, reshape, transpose, zeros
from graphnn.ops.markers import derivative, keeping
from graphnn.ops.rows import RowSum


@engine_pass
def derive(y: Node, nodes: Iterable[Node | None], settings: Mapping[str, Any]) -> dict[Node, Node]:
    """The derivative of y at each upstream node, by the method that `settings` names."""
    options = {name: value for name, value in settings.items() if name != "method"}
    found = {}
    for run in passes(y, [node for node in dict.fromkeys(nodes) if node is not None], _derive_again):
        sources = list(run.source_of.values())
        results = _METHODS[settings["method"]](run.paths, sources, **options)
        lead = y.shape if settings["method"] == "jacobian" else ()
        present = [
            keeping(zeros(lead + source.shape), source) if result is None else result
            for source, result in zip(sources, results, strict=True)
        ]
        for node, expression in zip(run.source_of, run.restored(present), strict=True):
            found[node] = derivative.build((expression, y, node), settings)
    return found


def derive_along(y: Node, tangents: Iterable[tuple[Target, Node]]) -> Node:
    """The derivative of y when each target moves along its tangent."""
    seeds: dict[Node, Node] = {}
    for target, tangent in tangents:
        if target.base is not None:
            seed = _placed(target, target.base, tangent)
            seeds[target.base] = seeds[target.base] + seed if target.base in seeds else seed
    terms = []
    for run in passes(y, list(seeds), _derive_again):
        moved = forward(run.paths, {source: seeds[node] for node, source in run.source_of.items()})
        terms += run.restored([moved[run.paths.y]] if run.paths.y in moved else [])
    expression = plus(terms) if terms else zeros(y.shape)
    return derivative(expression, y, *seeds, *seeds.values(), method="jvp")


def _placed(target: Target, base: Node, tangent: Node) -> Node:
    """The tangent of the base when only the target's elements move."""
    tangent = broadcast_to(tangent, target.node.shape)
    if not target.subscripts:
        return tangent
    whole = Placeholder(base.shape)
    [placed] = _gradients(Paths(target.pick(whole), [whole]), [whole], tangent)
    return zeros(base.shape) if placed is None else placed


def _gradients(paths: Paths, sources: Sequence[Node], seed: Node | None = None) -> list[Node | None]:
    refuse_rows_of_totals(paths)
    adjoints = backward(paths, broadcast_to(1, paths.y.shape) if seed is None else seed)
    return [adjoints[source].whole(source) for source in sources]


def _curvatures(paths: Paths, sources: Sequence[Node], cross_terms: bool) -> list[Node | None]:
    refuse_rows_of_totals(paths)
    return second_derivatives(paths, sources, cross_terms)


def _jacobians(paths: Paths, sources: Sequence[Node]) -> list[Node | None]:
    """By whichever mode needs fewer directions, unless forward mode would mix up rows."""
    mixes_rows = any(source.per_row for source in sources) and totals_of_totals(paths)
    if mixes_rows or paths.y.size < sum(source.size for source in sources):
        return _jacobians_backward(paths, sources)
    return _jacobians_forward(paths, sources)


def _jacobians_backward(paths: Paths, sources: Sequence[Node]) -> list[Node | None]:
    """A backward pass for each element of y."""
    y = paths.y

    def pull(seeds: dict[Node, Node]) -> dict[Node, Node]:
        found = zip(sources, _gradients(paths, sources, seeds[y]), strict=True)
        return {source: gradient for source, gradient in found if gradient is not None}

    rows = for_each_element([y], paths.widest, pull, id)[y]
    return [reshape(rows[n], y.shape + n.shape) if n in rows else None for n in sources]


def _jacobians_forward(paths: Paths, sources: Sequence[Node]) -> list[Node | None]:
    """A forward pass for each element of each source."""
    y = paths.y
    has_total = any(isinstance(step.op, RowSum) for step in paths.steps)

    def push(seeds: dict[Node, Node]) -> dict[Node, Node]:
        tangents = forward(paths, seeds, rows_apart=next(iter(seeds)))
        return {y: tangents[y]} if y in tangents else {}

    def share_key(source: Node) -> int | None:
        """Under a total, a pass keeps the rows of only one source apart."""
        return source.serial if has_total and source.per_row else None

    columns = for_each_element(sources, paths.widest, push, share_key)
    last = (*range(1, y.ndim + 1), 0)
    return [
        reshape(transpose(columns[n][y], last), y.shape + n.shape) if columns[n] else None for n in sources
    ]


_METHODS: dict[str, Callable[..., list[Node | None]]] = {
    "grad": _gradients,
    "second": _curvatures,
    "jacobian": _jacobians,
}


def _derive_again(derivatives: Sequence[Node], image: Mapping[Node, Node]) -> list[Node]:
    """See `passes.Rederive`."""
    first = derivatives[0]
    y, *operands = [image[operand] for operand in first.predecessors[1:]]
    if first.settings["method"] == "jvp":
        half = len(operands) // 2
        return [derive_along(y, zip(find_targets(y, operands[:half], "zero"), operands[half:], strict=True))]
    nodes = [image[node.predecessors[2]] for node in derivatives]
    found = derive(y, nodes, first.settings)
    return [found[node] for node in nodes]
