"""Finding neurons by their structure: an activation, or none, over a weighted sum."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from graphnn.graph import Constant, Graph, Node, Parameter, scalar_of, upstream
from graphnn.ops.arithmetic import add, multiply, subtract
from graphnn.ops.arrange import transposed
from graphnn.ops.function import Function
from graphnn.ops.indexing import index
from graphnn.ops.kinds import Elementwise
from graphnn.ops.logic import where
from graphnn.ops.neurons import WEIGHTED_SUM
from graphnn.ops.products import matmul
from graphnn.ops.reductions import summed

_IsPrivate: TypeAlias = Callable[[Node], bool]
"""Whether a node has one use and no name, so that it can vanish into the neuron that uses it."""


@dataclass(frozen=True, eq=False)
class Term:
    """One weighted predecessor of a neuron."""

    source: Node
    """The predecessor's output oᵢ, which is C."""
    weight: Node | None
    """As written, perhaps indexed or masked (see `parameter_of`). None if the source is added as it is."""
    source_axis: int | None = None
    """The axis of `weight` that is summed against `source`: 0 in x @ W, −1 in W @ x, None in w * x."""


@dataclass(frozen=True, eq=False)
class Neuron:
    """o = θ(Σ wᵢoᵢ + b), for one neuron or, where the nodes are arrays, for a whole layer."""

    output: Node
    """o. In a linear neuron it is the same node as `sum`."""
    sum: Node
    terms: tuple[Term, ...]
    bias: Node | None
    bias_sign: int
    """−1 where the bias is subtracted, as a threshold."""
    inner: tuple[Node, ...]
    """The products and partial sums under `sum`, which nothing else uses."""

    @property
    def is_linear(self) -> bool:
        return self.output is self.sum

    @property
    def span(self) -> tuple[float, float]:
        return span_of(self.output)


def span_of(node: Node) -> tuple[float, float]:
    """The least and greatest value of a node, as far as its operation declares them."""
    return getattr(node.op, "span", None) or (-math.inf, math.inf)


def find_neurons(graph: Graph) -> list[Neuron]:
    """The neurons and layers of a graph, each after those that feed it.

    A sum may be written with `weighted_sum`, as `w * x + b` or as `x @ W + b`. An activation belongs to
    the neuron only if nothing else uses the sum, so that δ = A·B always holds.

    Examples
    --------
    >>> import graphnn as gn
    >>> x, w, b = gn.Input("x"), gn.Parameter("w", 0.5), gn.Parameter("b", 0.0)
    >>> [neuron] = find_neurons(gn.Graph(gn.logistic(w * x + b)))
    >>> neuron.terms[0].source, neuron.terms[0].weight, neuron.bias
    (Input('x'), Parameter('w', 0.5), Parameter('b', 0.0))
    """
    uses = Counter([*set(graph.outputs), *(operand for node in graph.nodes for operand in node.predecessors)])

    def is_private(node: Node) -> bool:
        return uses[node] == 1 and not node.name

    neurons: list[Neuron] = []
    seen: set[Node] = set()
    for node in reversed(graph.nodes):
        if node in seen:
            continue
        activates = _is_activation(node) and uses[node.predecessors[0]] == 1
        neuron = _read_sum(node, node.predecessors[0] if activates else node, is_private)
        if _is_convincing(neuron):
            neurons.append(neuron)
            seen.update((neuron.sum, *neuron.inner))
        else:
            # No part of a rejected sum is a neuron either; skipping them keeps a long sum linear in time.
            seen.update(part for part in neuron.inner if part.op is add)
    return neurons[::-1]


def parameter_of(weight: Node) -> Parameter | None:
    """The parameter that a weight is, or that it indexes, transposes or masks."""
    leaf = leaf_of(weight)
    return leaf if isinstance(leaf, Parameter) else None


def leaf_of(weight: Node) -> Node:
    """What is left of a weight without its indices, transposes and masks."""
    while True:
        operands = weight.predecessors
        if weight.op in (index, transposed) and len(operands) == 1:
            weight = operands[0]
        elif weight.op is where and isinstance(operands[0], Constant) and scalar_of(operands[2]) == 0:
            weight = operands[1]
        else:
            return weight


def _weight_rank(node: Node) -> int:
    """How much a node looks like a weight: 2 for a parameter, 1 for a constant, and otherwise 0."""
    leaf = leaf_of(node)
    return 2 if isinstance(leaf, Parameter) else int(isinstance(leaf, Constant))


def _is_activation(node: Node) -> bool:
    if not node.predecessors or node.shape != node.predecessors[0].shape:
        return False
    first, *others = node.predecessors
    if getattr(node.op, "span", None):
        return all(isinstance(other, Constant) for other in others)
    # Any function will do over an explicit weighted sum, but sin(k * t) is not a neuron.
    if others or not (isinstance(node.op, Function) or first.op is WEIGHTED_SUM):
        return False
    inside = upstream([node], lambda n: () if n is first else _defined_by(n))
    return all(n is first or n.definition is not None or _keeps_elements_apart(n) for n in inside)


def _defined_by(node: Node) -> Sequence[Node]:
    return node.predecessors if node.definition is None else [node.definition]


def _keeps_elements_apart(node: Node) -> bool:
    return isinstance(node.op, Elementwise) or all(operand.size == 1 for operand in node.predecessors)


def _is_convincing(neuron: Neuron) -> bool:
    """Whether this is a neuron, rather than arithmetic that happens to multiply and add."""
    weighted = [(term, term.weight) for term in neuron.terms if term.weight is not None]
    if neuron.sum.op is WEIGHTED_SUM or (weighted and not neuron.is_linear):
        return True
    is_sum = len(weighted) > 1 or neuron.bias is not None
    trained = [term for term, weight in weighted if parameter_of(weight) is not None]
    return any(is_sum or term.source_axis is not None for term in trained)


def _read_sum(output: Node, root: Node, is_private: _IsPrivate) -> Neuron:
    """Take the sum at `root` apart into weighted terms, a bias, and whatever else is added as it is."""
    terms: list[Term] = []
    inner: list[Node] = []
    bias, bias_sign = None, 1
    pending = [root]
    while pending:
        node = pending.pop()
        operands = node.predecessors
        is_open = node is root or is_private(node)
        if is_open and node.op is add:
            pending += operands[::-1]
        elif is_open and node.op is subtract and bias is None and _is_threshold(operands[1], output is root):
            bias, bias_sign = operands[1], -1
            pending.append(operands[0])
        elif node is root and node.op is WEIGHTED_SUM:
            terms, bias = _declared_terms(node)
        elif is_open and (term := _product(node, is_private)):
            terms.append(term)
            if node.op is summed:
                inner += operands
        else:
            if scalar_of(node) != 0 or node.name:  # Python's sum() starts from a 0
                if bias is None and _weight_rank(node):
                    bias = node
                else:
                    terms.append(Term(node, None))
            continue
        if node is not root:
            inner.append(node)
    return Neuron(output, root, tuple(terms), bias, bias_sign, tuple(inner))


def _is_threshold(node: Node, linear: bool) -> bool:
    """What a linear neuron subtracts must be a parameter: a constant there is usually the target."""
    return parameter_of(node) is not None if linear else _weight_rank(node) > 0


def _declared_terms(node: Node) -> tuple[list[Term], Node | None]:
    operands, count = node.predecessors, node.settings["terms"]
    if count is None:
        terms = [Term(operands[0], operands[1], 0)]
    else:
        terms = list(map(Term, operands[:count], operands[count : 2 * count]))
    return terms, operands[-1] if len(operands) > 2 * len(terms) else None


def _product(node: Node, is_private: _IsPrivate) -> Term | None:
    """`node` as a weight times a source: w * x, x @ W, W @ x or sum(w * x)."""
    is_dot = node.op is summed
    if is_dot:
        [node] = node.predecessors
        if not (node.op is multiply and is_private(node) and all(n.ndim == 1 for n in node.predecessors)):
            return None
    if node.op not in (multiply, matmul):
        return None
    first, second = node.predecessors
    weight_first = _weight_rank(first) >= _weight_rank(second)
    source, weight = (second, first) if weight_first else (first, second)
    if not _weight_rank(weight):
        return None
    if is_dot or node.op is matmul:
        return Term(source, weight, source_axis=-1 if weight_first else 0)
    return Term(source, weight)
