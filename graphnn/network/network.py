"""Network: a convenience that builds ordinary nodes, and keeps them at hand."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, Self

import numpy as np

from graphnn.graph import Graph, Node, Nodes, as_node, as_numbers, compose
from graphnn.graph.compose import name_of
from graphnn.graph.op import holds_nodes
from graphnn.network.layered import layer_widths, layered, steps
from graphnn.network.parts import INPUT_NAME, TARGET_NAME, Activation, Parts, abridged, require_functions
from graphnn.network.wired import matrix_links, wired
from graphnn.ops.activations import logistic
from graphnn.ops.neurons import error as power_error
from graphnn.training import Result, fit


class Default(Enum):
    """Tells an `output` that was left out from None, which means linear."""

    ACTIVATION = "activation"

    def __repr__(self) -> str:
        return self.value


class Network(Parts):
    """A layered network. `from_links` and `from_matrix` make networks with any wiring.

    A network stands for its `.error` in `grad`, `second`, `trace`, `explain`, `check`, `draw` and `fit`.

    Parameters
    ----------
    sizes
        The number of neurons in each layer, from input to output.
    activation
        What each neuron applies to its sum: an operation, a function of a node, or None for nothing.
    bias
        Whether the sums have biases. They start at 0.
    seed
        Fixes the random starting weights.
    output
        The last layer's activation; linear if None.
    error
        A function of the output and the target. `cross_entropy` is given the last sums instead.
    masks
        Which links exist: `mask[i, j]` for the link i → j. A list with a mask or None for each layer of
        weights, or a dict by layer. An absent link stays absent in training.

    Attributes
    ----------
    input, target
        The inputs named "a" and "z". Each is a vector.
    output, error
        The estimate for one row, and its error, named "e".
    weights, biases, sums, outputs
        Nodes by layer, from 1, with `weights[l][i, j]` the link i → j. In a wired network, weights go by
        link and the others by neuron.
    input_neurons, output_neurons
        In a wired network, the neuron at each place of the input and of the output. Otherwise empty.

    Examples
    --------
    >>> net = Network([2, 3, 1], seed=0)
    >>> net
    <Network 2-3-1: W1 ∘ σ ∘ W2 ∘ σ>
    >>> net.weights[2].value = [[0], [0], [0]]
    >>> net([[0, 1], [1, 1]])
    array([[0.5],
           [0.5]])
    """

    def __init__(
        self,
        sizes: Iterable[int],
        activation: Activation = logistic,
        bias: bool = True,
        seed: Any = None,
        *,
        output: Activation | Default = Default.ACTIVATION,
        error: Callable[..., Any] = power_error,
        masks: Sequence[Any] | Mapping[int, Any] | None = None,
    ) -> None:
        widths, last = layer_widths(sizes), _last_activation(activation, output, error)
        super().__init__(**vars(layered(widths, activation, last, error, bias, masks, seed)))

    @classmethod
    def from_links(
        cls,
        links: Mapping[Any, Any],
        activation: Activation = logistic,
        bias: bool | Mapping[Any, Any] = True,
        *,
        output: Activation | Default = Default.ACTIVATION,
        error: Callable[..., Any] = power_error,
    ) -> Self:
        """A network with any wiring that has no cycle.

        Parameters
        ----------
        links
            The starting weight for each (from, to) pair of neurons. Neurons that no link reaches are the
            inputs, and those that no link leaves are the outputs, each in order of first mention.
        bias
            Whether the sums have biases, which start at 0; or a dict with other starting values by neuron.
        activation, output, error
            As for a layered network.

        Examples
        --------
        >>> net = Network.from_links({("x", "h"): 2, ("h", "y"): 3, ("x", "y"): 1}, activation=None)
        >>> net([10])
        array([70.])
        """
        last = _last_activation(activation, output, error)
        return cls.from_parts(wired(links, activation, last, error, bias))

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        activation: Activation = logistic,
        bias: bool | Mapping[Any, Any] = True,
        *,
        output: Activation | Default = Default.ACTIVATION,
        error: Callable[..., Any] = power_error,
        names: Iterable[Hashable] | None = None,
    ) -> Self:
        """A wired network in which `matrix[i, j]` weighs the link i → j, and a zero is no link.

        Parameters
        ----------
        matrix
            Square, dense or sparse. Inputs and outputs keep its order. A neuron with no link is left out.
        names
            A name for each neuron; by default its number.
        activation, bias, output, error
            As for `from_links`.

        Examples
        --------
        >>> list(Network.from_matrix([[0, 2, 1], [0, 0, 3], [0, 0, 0]]).weights)
        [(0, 1), (0, 2), (1, 2)]
        """
        last = _last_activation(activation, output, error)
        links, neurons = matrix_links(matrix, names)
        return cls.from_parts(wired(links, activation, last, error, bias, neurons))

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        """A network around nodes that are already built."""
        network = cls.__new__(cls)
        Parts.__init__(network, **vars(parts))
        return network

    @property
    def functions(self) -> tuple[Callable[..., Any], ...]:
        """What a layered network composes, in reading order: W1, σ, W2, σ, …. Empty for a wired one.

        Each is callable, and has a `__name__` and a `symbol`.
        """
        return () if self.input_neurons else steps(self)

    @property
    def parameters(self) -> Nodes:
        """The parameters, in order of creation."""
        return Graph(self.output, self.error).parameters

    def __call__(self, /, *feed: Any, **named: Any) -> Any:
        """The output for one row or many. Given a node, the same weights applied to that node."""
        if len(feed) == 1 and _is_data(feed[0]):
            feed = (_vectors(feed[0], self.input, self.input_neurons),)
        elif INPUT_NAME in named:
            named[INPUT_NAME] = _vectors(named[INPUT_NAME], self.input, self.input_neurons)
        return self.output(*feed, **named)

    def data(self, a: Any, z: Any) -> dict[str, Any]:
        """Inputs and targets as the feed that `.error`, `fit`, `Objective`, `trace` and `draw` take.

        For a single input or output, a flat vector is one number for each row. For several outputs, a flat
        `z` with one entry for each row of `a` holds class labels from 0, which become one-hot rows. A wired
        network picks from a DataFrame, or one row of it, by the names of its neurons, if it has them all.

        Examples
        --------
        >>> Network([1, 3]).data([0.5, 0.7], [2, 0])["z"]
        array([[0., 0., 1.],
               [1., 0., 0.]])
        """
        inputs = _vectors(a, self.input, self.input_neurons)
        targets = _vectors(z, self.target, self.output_neurons)
        rows = np.shape(inputs)[:-1]
        if self.target.size > 1 and np.shape(targets) in (rows, (*rows, 1)):
            targets = _one_hot(np.reshape(targets, rows), self.target.size)
        elif np.ndim(targets) == 1 and rows not in ((), (1,)):
            # Fed as it is, this could pass for one target that all rows share.
            raise ValueError(
                f"There are {rows[0]:,} rows of inputs, but z has shape {np.shape(targets)}. "
                "Give a target or a class label for each row."
            )
        return {INPUT_NAME: inputs, TARGET_NAME: targets}

    def fit(self, a: Any, z: Any, method: str = "auto", **options: Any) -> Result:
        """Train on inputs `a` and targets `z`, which `data` reads. The rest is as for `graphnn.fit`."""
        return fit(self, self.data(a, z), method=method, **options)

    def __rshift__(self, then: Callable[..., Any]) -> Any:
        return compose(self, then)

    def __rrshift__(self, first: Callable[..., Any]) -> Any:
        return compose(first, self)

    def __repr__(self) -> str:
        if self.input_neurons:
            return (
                f"<Network: {len(self.outputs):,} neurons ({self.input.size:,} in, {self.output.size:,} out), "
                f"{len(self.weights):,} links>"
            )
        sizes = [str(node.size) for node in (self.input, *self.sums.values())]
        symbols = [getattr(function, "symbol", name_of(function)) for function in self.functions]
        return f"<Network {abridged(sizes, '-')}: {abridged(symbols, ' ∘ ')}>"


def _last_activation(activation: Activation, output: Activation | Default, error: object) -> Activation:
    last = activation if isinstance(output, Default) else output
    require_functions(activation, last, error)
    return last


def _is_data(given: object) -> bool:
    """Whether `given` is the input's value, and not a mapping that holds it."""
    return not isinstance(given, Mapping) and given is not None


def _vectors(given: Any, node: Node, neurons: Sequence[Hashable]) -> Any:
    """`given` with the last axis that `node` has, where it plainly lacks one."""
    if hasattr(given, "columns"):
        if neurons and all(neuron in given.columns for neuron in neurons):
            given = given[list(neurons)]
        elif list(given.columns) == [node.name]:
            given = given[node.name]
    elif _is_labelled_row(given, neurons):
        given = given[list(neurons)]
    if hasattr(given, "__dask_graph__"):  # the rows stay where they are
        values = given.to_dask_array(lengths=True) if hasattr(given, "to_dask_array") else given
    elif isinstance(given, Node) or (isinstance(given, list | tuple) and holds_nodes(given[: node.size])):
        values = as_node(given)
    else:
        values = as_numbers(given, node.label)
    if values.shape == (0,):
        return values.reshape(0, node.size)
    return values[..., None] if node.size == 1 and values.ndim < 2 and values.shape != (1,) else values


def _is_labelled_row(given: Any, neurons: Sequence[Hashable]) -> bool:
    """Whether `given` is a row of a DataFrame that names the neurons. Numbers would name rows, not columns."""
    if len(neurons) < 2 or not hasattr(given, "iloc") or hasattr(given, "__dask_graph__"):
        return False
    return all(isinstance(neuron, str) and neuron in given.index for neuron in neurons)


def _one_hot(labels: Any, classes: int) -> Any:
    rows = labels[..., None] == np.arange(classes)
    if not (known := rows.any(axis=-1)).all():
        stray = int(known.argmin())
        raise ValueError(
            f"The network has {classes} outputs, so one target for each row is a class label from 0 to "
            f"{classes - 1}, but row {stray} has {float(labels.ravel()[stray]):g}. Renumber the classes, "
            f"or give {classes} targets for each row."
        )
    return rows.astype(np.float64)
