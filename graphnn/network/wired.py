"""Networks with any wiring, one scalar node for each sum, output and weight."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

import numpy as np

from graphnn.graph import Input, Node, Parameter, as_numbers
from graphnn.network.parts import (
    ERROR_NAME,
    INPUT_NAME,
    TARGET_NAME,
    Activation,
    NodeMap,
    Parts,
    abridged,
    activated,
    target_and_error,
)
from graphnn.ops.indexing import stack
from graphnn.ops.kinds import Elementwise
from graphnn.ops.neurons import weighted_sum

Link: TypeAlias = tuple[Hashable, Hashable]


def wired(
    links: Mapping[Any, Any],
    activation: Activation,
    output: Activation,
    error: Callable[..., Any],
    bias: bool | Mapping[Any, Any],
    order: Iterable[Hashable] = (),
) -> Parts:
    """The nodes of a wired network. Neurons are ranked by `order`, and then by first mention."""
    sources = _sources(links, order)
    senders = {source for source, _ in links}
    initial = tuple(neuron for neuron, feeding in sources.items() if not feeding)
    final = tuple(neuron for neuron in sources if neuron not in senders)
    forward = _forward_order(sources)

    weights = {(i, j): _scalar(f"w_{i}_{j}", value) for (i, j), value in links.items()}
    biases = {j: _scalar(f"b_{j}", value) for j, value in _starting_biases(bias, sources).items()}
    source = Input(INPUT_NAME, len(initial))
    outputs = {neuron: source[place].named(_output_name(neuron)) for place, neuron in enumerate(initial)}
    sums: dict[Hashable, Node] = {}
    # Softmax, for one, needs all the final sums at once.
    jointly = output is not activation and not isinstance(output, Elementwise | np.ufunc | None)
    for j in forward:
        terms, factors = [outputs[i] for i in sources[j]], [weights[i, j] for i in sources[j]]
        sums[j] = weighted_sum(terms, factors, biases.get(j, 0)).named(f"s_{j}")
        if j in senders or not jointly:
            outputs[j] = activated(activation if j in senders else output, sums[j], _output_name(j))

    last_sums = stack([sums[j] for j in final])
    if jointly:
        estimate = activated(output, last_sums, "ẑ")
        outputs |= {j: estimate[place].named(_output_name(j)) for place, j in enumerate(final)}
    else:
        estimate = stack([outputs[j] for j in final]).named("ẑ")
    target, measured = target_and_error(error, last_sums, estimate)
    maps = NodeMap(weights), NodeMap(biases), NodeMap(sums), NodeMap(outputs)
    return Parts(source, target, estimate, measured, *maps, initial, final)


def _sources(links: Mapping[Any, Any], order: Iterable[Hashable]) -> dict[Hashable, list[Hashable]]:
    """For each neuron that has a link, the neurons that feed it."""
    example = "such as {('a', 'h'): 0.5, ('h', 'y'): -1.0}"
    if not isinstance(links, Mapping):
        raise TypeError(f"Links are a dict of weights, {example}, but got {links!r:.60}.")
    if not links:
        raise ValueError("A network needs at least one link, but got none.")
    sources: dict[Hashable, list[Hashable]] = {}
    for link in links:
        if not isinstance(link, tuple) or len(link) != 2:
            raise TypeError(f"A link is a pair of neurons, {example}, but got {link!r:.60}.")
        sources.setdefault(link[0], [])
        sources.setdefault(link[1], []).append(link[0])
    return {neuron: sources[neuron] for neuron in order if neuron in sources} | sources


def _forward_order(sources: Mapping[Hashable, Sequence[Hashable]]) -> list[Hashable]:
    """The neurons that have a sum, each after those that feed it."""
    try:
        return [neuron for neuron in TopologicalSorter(sources).static_order() if sources[neuron]]
    except CycleError as found:
        cycle = abridged([repr(neuron) for neuron in found.args[1]], " → ")
        raise ValueError(
            f"The links form a cycle: {cycle}. Remove one of them, or unroll the loop with a "
            "neuron for each step."
        ) from None


def _starting_biases(bias: Any, sources: Mapping[Hashable, Sequence[Hashable]]) -> dict[Hashable, Any]:
    zeros = {neuron: 0.0 for neuron, feeding in sources.items() if feeding}
    if isinstance(bias, bool | np.bool_):
        return zeros if bias else {}
    if not isinstance(bias, Mapping):
        raise TypeError(f"bias= is True, False or a dict of values by neuron, but got {bias!r:.60}.")
    for neuron in bias:
        if neuron not in zeros:
            raise ValueError(f"bias= names {neuron!r}, but no link arrives there, so it has no sum.")
    return zeros | dict(bias)


def _scalar(name: str, value: Any) -> Parameter:
    parameter = Parameter(name, value)
    if parameter.shape or not np.isfinite(parameter.value):
        raise ValueError(f"{parameter.label} takes one finite number, but got {value!r:.60}.")
    return parameter


def _output_name(neuron: Hashable) -> str:
    """The neuron's own name, unless it is not text or the network uses it."""
    free = isinstance(neuron, str) and neuron not in ("", INPUT_NAME, TARGET_NAME, ERROR_NAME)
    return str(neuron) if free else f"o_{neuron}"


def matrix_links(matrix: Any, names: Iterable[Hashable] | None) -> tuple[dict[Link, float], list[Hashable]]:
    """The nonzero entries of a dense or sparse matrix as links, and its neurons in order."""
    what = "A network's matrix"
    sparse = hasattr(matrix, "tocsr")
    entries = matrix if sparse else as_numbers(matrix, what)
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        raise ValueError(
            f"{what} is square, with a row and a column for each neuron, but got shape {entries.shape}. "
            "For one layer's weights, assign to net.weights[layer].value of a layered network."
        )
    neurons: list[Hashable] = list(range(entries.shape[0]) if names is None else names)
    if not len(set(neurons)) == len(neurons) == entries.shape[0]:
        raise ValueError(f"names= takes a different name for each of the {entries.shape[0]} neurons.")
    if sparse:
        table = matrix.tocoo(copy=True)
        table.sum_duplicates()
        rows, columns, values = table.row, table.col, as_numbers(table.data, what)
    else:
        rows, columns = entries.nonzero()
        values = entries[rows, columns]
    triples = sorted(zip(rows.tolist(), columns.tolist(), values.tolist(), strict=True))
    return {(neurons[i], neurons[j]): value for i, j, value in triples if value != 0}, neurons
