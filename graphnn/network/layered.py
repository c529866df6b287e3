"""Networks in which each layer feeds the next."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphnn.graph import Array, Input, Node, Parameter, as_node, as_numbers, substitute
from graphnn.network.parts import INPUT_NAME, Activation, NodeMap, Parts, activated, target_and_error
from graphnn.ops.activations import logistic, relu, softplus
from graphnn.ops.kinds import Elementwise
from graphnn.ops.logic import where
from graphnn.ops.neurons import weighted_sum

# An activation that flattens its sum needs larger weights after it, or the signal fades from layer to layer.
_GAINS: dict[int, float] = {id(logistic): 2.0, id(relu): 2**0.5, id(softplus): 2**0.5}


def layered(
    widths: Sequence[int],
    activation: Activation,
    output: Activation,
    error: Callable[..., Any],
    bias: bool,
    masks: Any,
    seed: Any,
) -> Parts:
    """The nodes of a layered network. `Network` describes the arguments."""
    shapes = dict(enumerate(pairwise(widths), 1))
    present = _masks(masks, shapes)
    if not isinstance(bias, bool | np.bool_):
        raise TypeError(f"bias= is True or False, but got {bias!r:.60}. Set values with net.biases[1].value.")
    random = np.random.default_rng(seed)

    weights, biases, sums, outputs = {}, {}, {}, {}
    source = previous = as_node(Input(INPUT_NAME, widths[0]))
    for layer, shape in shapes.items():
        function = output if layer == len(shapes) else activation
        mask = present.get(layer)
        gain = _GAINS.get(id(activation), 1.0) if layer > 1 else 1.0
        start = gain * _starting_weights(random, shape, mask)
        weights[layer] = Parameter(f"W{layer}", start, trainable=mask)
        if bias:
            biases[layer] = Parameter(f"b{layer}", np.zeros(shape[1]))
        links = weights[layer] if mask is None else where(mask, weights[layer], 0)
        sums[layer] = weighted_sum(previous, links, biases.get(layer, 0)).named(f"s{layer}")
        outputs[layer] = previous = activated(function, sums[layer], f"o{layer}")
    target, measured = target_and_error(error, sums[len(shapes)], previous)
    return Parts(
        source, target, previous, measured, NodeMap(weights), NodeMap(biases), NodeMap(sums), NodeMap(outputs)
    )


def layer_widths(sizes: Iterable[int]) -> list[int]:
    if isinstance(sizes, Mapping):
        raise TypeError("Network takes the sizes of its layers. For links, use Network.from_links.")
    try:
        widths = [operator.index(size) for size in sizes]
    except TypeError:
        widths = []
    if len(widths) < 2 or min(widths) < 1:
        raise ValueError(
            "A network takes two or more positive whole numbers, the sizes of its layers from input to "
            f"output, such as [4, 8, 3], but got {sizes!r:.60}."
        )
    return widths


def _masks(masks: Any, shapes: Mapping[int, tuple[int, int]]) -> dict[int, NDArray[np.bool_]]:
    """Which links are present, for the layers that have a mask."""
    if masks is None:
        return {}
    if not isinstance(masks, Mapping):
        if not isinstance(masks, Sequence | np.ndarray) or len(masks) != len(shapes):
            raise ValueError(
                f"masks= takes a list with a mask or None for each of the {len(shapes)} layers of weights, "
                "or a dict by layer, such as {1: mask}."
            )
        masks = dict(enumerate(masks, 1))
    present = {}
    for layer, mask in masks.items():
        if layer not in shapes:
            raise ValueError(f"masks= names layer {layer!r}, but the layers run from 1 to {len(shapes)}.")
        if mask is None:
            continue
        flags = as_numbers(mask, f"The mask of layer {layer}")
        if flags.shape != shapes[layer]:
            raise ValueError(
                f"Layer {layer} has weights of shape {shapes[layer]}, but its mask has shape {flags.shape}. "
                "mask[i, j] says whether there is a link i → j."
            )
        if not np.isin(flags, (0, 1)).all():
            raise ValueError(f"The mask of layer {layer} must hold only True and False, or 1 and 0.")
        present[layer] = flags != 0
    return present


def _starting_weights(
    random: np.random.Generator, shape: tuple[int, int], mask: NDArray[np.bool_] | None
) -> Array:
    """Normal weights that give each sum the variance of one of its terms."""
    weights = random.standard_normal(shape)
    if mask is None:
        return weights / math.sqrt(shape[0])
    return np.where(mask, weights / np.sqrt(np.maximum(mask.sum(axis=0), 1)), 0.0)


class Step:
    """The part of a graph from `source` to `result`, as a named function of numbers or of a node."""

    def __init__(self, name: str, source: Node, result: Node) -> None:
        self.name = self.symbol = self.__name__ = name
        self.source, self.result = source, result

    def __call__(self, operand: Any) -> Any:
        if isinstance(operand, Node):
            return substitute([self.result], {self.source: operand})[0]
        argument = Input(self.source.name or INPUT_NAME, self.source.shape)
        return self(argument)(operand)

    def __repr__(self) -> str:
        return self.name


def steps(parts: Parts) -> tuple[Callable[..., Any], ...]:
    """The functions that a layered network composes."""
    functions: list[Callable[..., Any]] = []
    for layer, weighted in parts.sums.items():
        output = parts.outputs[layer]
        functions.append(Step(str(parts.weights[layer].name), weighted.predecessors[0], weighted))
        if output is not weighted:
            plain = isinstance(output.op, Elementwise) and len(output.predecessors) == 1
            functions.append(output.op if plain else Step(output.op.symbol, weighted, output))
    return tuple(functions)
