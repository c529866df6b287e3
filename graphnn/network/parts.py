"""What layered and wired networks have in common: their parts, their activations and their error."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NoReturn, TypeAlias, TypeVar

from graphnn.graph import Input, Node, Nodes, Op, Parameter, as_node
from graphnn.graph.compose import name_of

Activation: TypeAlias = Callable[..., Any] | None

INPUT_NAME, TARGET_NAME, ERROR_NAME = "a", "z", "e"

_Kind = TypeVar("_Kind", bound=Node, covariant=True)


def abridged(words: Sequence[str], separator: str) -> str:
    return separator.join(words if len(words) <= 12 else [*words[:6], "…", *words[-5:]])


class NodeMap(Mapping[Any, _Kind]):
    """A network's nodes by layer, link or neuron. It is read-only, because links never change."""

    def __init__(self, nodes: Mapping[Any, _Kind]) -> None:
        self._nodes: dict[Any, _Kind] = dict(nodes)

    def __getitem__(self, key: Any) -> _Kind:
        if key not in self._nodes:
            keys = abridged([repr(known) for known in self._nodes], ", ")
            raise KeyError(f"{key!r} is not among the keys, which are {keys or 'none'}.")
        return self._nodes[key]

    def __contains__(self, key: object) -> bool:
        return key in self._nodes

    def __setitem__(self, key: Any, value: object) -> NoReturn:
        raise TypeError(f"A network keeps its nodes. To change a weight or bias, assign to [{key!r}].value.")

    def __iter__(self) -> Iterator[Any]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def values(self) -> Any:
        return Nodes(self._nodes.values())

    def __repr__(self) -> str:
        shown = [f"{key!r}: {node!r}" for key, node in islice(self._nodes.items(), 8)]
        hidden = [f"… and {len(self) - 8:,} more"] if len(self) > 8 else []
        return f"{{{', '.join(shown + hidden)}}}"


@dataclass(eq=False, repr=False)
class Parts:
    """All that a network holds. `Network` describes each field."""

    input: Node
    target: Node
    output: Node
    error: Node
    weights: NodeMap[Parameter]
    biases: NodeMap[Parameter]
    sums: NodeMap[Node]
    outputs: NodeMap[Node]
    input_neurons: tuple[Any, ...] = ()
    output_neurons: tuple[Any, ...] = ()


NODE_FIELDS = ("input", "target", "output", "error")
MAP_FIELDS = ("weights", "biases", "sums", "outputs")
NEURON_FIELDS = ("input_neurons", "output_neurons")


def held_nodes(parts: Parts) -> list[Node]:
    mapped = [node for field in MAP_FIELDS for node in getattr(parts, field).values()]
    return [getattr(parts, field) for field in NODE_FIELDS] + mapped


def apply(function: Callable[..., Any], *operands: Node) -> Node:
    """One new node for an activation or an error, whether it is built in or the user's own."""
    return as_node(function(*operands)) if _is_operation(function) else Node(function, *operands)


def _is_operation(function: object) -> bool:
    return isinstance(function, Op) or str(getattr(function, "__module__", "")).startswith("graphnn.ops.")


def activated(activation: Activation, weighted: Node, name: str) -> Node:
    """The output for a sum. Without an activation it is the sum itself."""
    if activation is None:
        return weighted
    if weighted.size == 1 and _is_built_in(activation, "softmax"):
        raise ValueError(
            "The softmax of a single neuron is always 1. Use gn.logistic, or a neuron for each class."
        )
    output = apply(activation, weighted)
    if output.shape != weighted.shape:
        raise ValueError(
            f"An activation keeps the shape of its sum, but {name_of(activation)} turned {weighted.shape} "
            f"into {output.shape}."
        )
    return output.named(name)


def target_and_error(error: Callable[..., Any], sums: Node, output: Node) -> tuple[Node, Node]:
    """The target input, and the error of the final neurons against it."""
    target = Input(TARGET_NAME, output.shape)
    takes_sums = _is_built_in(error, "cross_entropy")  # it applies its own softmax
    if takes_sums and output.size == 1:
        raise ValueError(
            "cross_entropy takes an output for each of two or more classes, but the network has one. "
            "For labels 0 and 1, give it two outputs."
        )
    measured = apply(error, sums if takes_sums else output, target)
    if measured.shape:
        raise ValueError(
            f"An error is one number for each row, but {name_of(error)} gave shape {measured.shape}. "
            "Add its elements with np.sum."
        )
    return target, measured.named(ERROR_NAME)


def _is_built_in(function: object, name: str) -> bool:
    return _is_operation(function) and name_of(function) == name


def require_functions(activation: object, output: object, error: object) -> None:
    for keyword, given in (("activation", activation), ("output", output), ("error", error)):
        if not callable(given) and (given is not None or keyword == "error"):
            examples = "gn.error or gn.cross_entropy" if keyword == "error" else "gn.logistic, or None"
            is_list = isinstance(given, list | tuple)
            hint = " The hidden layers share one, and output= sets the last." if is_list else ""
            raise TypeError(f"{keyword}= takes a function, such as {examples}, but got {given!r:.60}.{hint}")
