"""plot: nodes and their derivatives against one scalar node."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from graphnn.calculus import grad, second
from graphnn.extras import require
from graphnn.graph import Array, Graph, HasError, Node, Parameter, error_node
from graphnn.ops.logic import where
from graphnn.runtime.feed import read_feed
from graphnn.runtime.function import Function
from graphnn.show import text
from graphnn.show.formula import brief
from graphnn.show.neurons import span_of
from graphnn.show.poles import broken_at_poles
from graphnn.show.spots import Spot, find_spot

_POINTS = 241
_DERIVATIVE_STYLES = ("--", ":")
_DESCENT, _NEWTON = "#1f8a4c", "#7b3fb0"


def plot(
    nodes: Node | HasError | Sequence[Node | HasError],
    against: Node | str,
    span: tuple[float, float] | None = None,
    at: Any = None,
    order: int = 1,
    *,
    rate: float = 0.5,
    steps: bool = True,
    axes: Any = None,
) -> Any:
    """Plot nodes and their derivatives as one scalar node varies, and return the matplotlib axes.

    Parameters
    ----------
    nodes
        A scalar node, a network, or a list of them. One that is fed many rows is totalled.
    against
        Any scalar node that they depend on, its name, or an element such as `W[0, 1]`. An interior node is cut
        from its predecessors, and set by itself.
    span
        The two ends of the horizontal axis. By default it covers the current point and the steps from it.
    at
        The feed for the other inputs. If it gives `against` a value, that is the current point.
    order
        How many derivatives to plot: 0, 1 or 2.
    rate
        The rate of gradient descent, for its step.
    steps
        Whether to show the steps that descent and Newton take on the first node, from the current point.
    axes
        Where to plot; by default a new figure.

    Examples
    --------
    >>> import graphnn as gn
    >>> from matplotlib.figure import Figure
    >>> s = gn.Input("s")
    >>> axes = gn.plot(gn.logistic(s).named("o"), s, order=2, axes=Figure().subplots())
    >>> axes.get_legend_handles_labels()[1]
    ['o', '∂o/∂s', '∂²o/∂s²']
    """
    if order not in (0, 1, 2):
        raise ValueError(f"order is 0, 1 or 2, but got {order!r}.")
    listed: Sequence[Any] = nodes if isinstance(nodes, list | tuple) and nodes else [nodes]
    plotted = list(map(error_node, listed))
    graph = Graph(*plotted)
    spot = find_spot(graph, against)
    variable = spot.node if isinstance(against, str) else against
    for node in (*plotted, variable):
        if node.size != 1:
            raise ValueError(
                f"plot takes scalars, but {node.label} has shape {node.shape}. Index one element."
            )

    feed = read_feed(graph, [at], {})
    evaluate = _as_function(graph, spot, feed)
    values = _current_values(variable, feed)
    if values.size > 1 and span is None:
        raise ValueError(
            f"{variable.label} has a value for each of {values.size:,} rows, so it is not one axis. "
            "Feed one row, or set its range with span=."
        )
    here = float(values[0]) if values.size == 1 and np.isfinite(values[0]) else None
    moves = _steps(here, evaluate(here)[0], rate) if here is not None and steps and order else {}
    xs = np.linspace(*_checked(_default_span(spot.node, here, moves) if span is None else span), _POINTS)
    curves = np.stack([evaluate(x) for x in xs], axis=-1)
    traced = [broken_at_poles(evaluate, output, xs, curve) for output, curve in enumerate(curves)]

    if axes is None:
        _, axes = require("matplotlib.pyplot", "plot").subplots(figsize=(6.4, 4), layout="constrained")
    x_name = _name(variable)
    axes.axhline(0, color="0.6", linewidth=0.8)
    for node, (line_xs, ys, *derivatives) in zip(plotted, traced, strict=True):
        name = _name(node)
        [line] = axes.plot(line_xs, ys, linewidth=2, label=name)
        y = name if node.name else f"({name})"
        labels = (f"∂{y}/∂{x_name}", f"∂²{y}/∂{x_name}²")
        colour = line.get_color() if len(plotted) > 1 else None
        for derivative, label, style in zip(derivatives[:order], labels, _DERIVATIVE_STYLES, strict=False):
            axes.plot(line_xs, derivative, style, color=colour, label=label)
    if here is not None and xs[0] <= here <= xs[-1]:
        _mark_steps(axes, here, moves, lambda x: evaluate(x)[0, 0], xs)
    axes.set(xlabel=x_name, xlim=(xs[0], xs[-1]))
    has_pole = any(len(line_xs) > len(xs) for line_xs, *_ in traced) or np.isinf(curves[:, 0]).any()
    if has_pole:
        _frame_the_bulk(axes, curves[:, : order + 1].reshape(-1, _POINTS))
    axes.grid(color="0.92")
    axes.legend(*axes.get_legend_handles_labels())
    return axes


def _as_function(graph: Graph, spot: Spot, feed: Mapping[Node, Any]) -> Callable[[float], Array]:
    """From a value at the spot to a row for each output: its value, slope and curvature."""
    x, base = Parameter("the plotted variable", 0.0), spot.node
    if spot.elements is None or base.size == 1:
        replacement = x.reshape(base.shape)
    else:
        replacement = where(np.arange(base.size).reshape(base.shape) == min(spot.elements), x, base)
    outputs = [output.reshape(()) for output in graph.replaced_outputs([(base, replacement)])]
    function = Function(
        [n for y in outputs for n in (y, grad(y, x, unused="zero"), second(y, x, unused="zero"))]
    )
    given = {node: value for node, value in feed.items() if node in function.graph}

    def evaluate(value: float) -> Array:
        results = function.evaluate(given | ({x: value} if x in function.graph else {}), warn=False)
        with np.errstate(all="ignore"):
            return np.reshape([np.sum(result) for result in results], (-1, 3))

    return evaluate


def _current_values(variable: Node, feed: Mapping[Node, Any]) -> Array:
    """One for each row, or none if the feed does not settle it."""
    function = Function(variable, "numpy")
    if any(node not in feed for node in function.graph.inputs):
        return np.zeros(0)
    [value] = function.evaluate({node: v for node, v in feed.items() if node in function.graph}, warn=False)
    return np.ravel(value)


def _steps(here: float, derivatives: Array, rate: float) -> dict[str, float]:
    """Where each method goes from here, by its label."""
    _, slope, curvature = derivatives
    with np.errstate(all="ignore"):
        moves = {
            f"descent, rate {text.number(rate)}": here - rate * slope,
            "Newton, uphill" if curvature < 0 else "Newton": here - slope / curvature,
        }
    return {label: float(x) for label, x in moves.items() if np.isfinite(x)}


def _default_span(variable: Node, here: float | None, moves: Mapping[str, float]) -> tuple[float, float]:
    low, high = span_of(variable)
    if math.isfinite(high - low):
        return low, high
    if here is None:
        return -5, 5
    scale = max(1.0, abs(here))
    # A wild step is left outside, or it would flatten all that is near.
    reach = max([2 * scale, *(1.25 * abs(x - here) for x in moves.values() if abs(x - here) < 8 * scale)])
    return here - reach, here + reach


def _checked(span: Any) -> tuple[float, float]:
    ends = np.asarray(span, np.float64)
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] >= ends[1]:
        raise ValueError(f"span is a lower and a higher number, such as (-5, 5), but got {span!r:.60}.")
    return float(ends[0]), float(ends[1])


def _frame_the_bulk(axes: Any, lines: Array) -> None:
    """Let a pole run off the plot, or it would flatten everything else."""
    ends = [np.percentile(ys[np.isfinite(ys)], [10, 90]) for ys in lines if np.isfinite(ys).any()]
    low, high = np.min(ends, initial=0), np.max(ends, initial=0)
    bottom, top = axes.get_ylim()
    if 0 < 5 * (high - low) < top - bottom:
        margin = (high - low) / 2
        axes.set_ylim(max(bottom, low - margin), min(top, high + margin))


def _mark_steps(
    axes: Any, here: float, moves: Mapping[str, float], value_at: Callable[[float], float], xs: Array
) -> None:
    start = here, value_at(here)
    axes.plot(*start, "o", color="black", zorder=5, label=f"now: {text.number(here, 3)}")
    for label, x in moves.items():
        colour, marker = (_NEWTON, "D") if label.startswith("Newton") else (_DESCENT, "s")
        is_inside = xs[0] <= x <= xs[-1]
        words = f"{label}: {text.number(x, 3)}" + ("" if is_inside else ", off the plot")
        end = (x, value_at(x)) if is_inside else (math.nan, math.nan)
        axes.plot(*end, marker, color=colour, zorder=5, label=words)
        if is_inside and math.isfinite(start[1] + end[1]):
            arrow = {"arrowstyle": "-|>", "color": colour, "connectionstyle": "arc3,rad=-0.35", "shrinkB": 5}
            axes.annotate("", end, start, arrowprops=arrow)


def _name(node: Node) -> str:
    """Matplotlib reads $…$ as mathematics, and leaves a label that starts with _ out of the legend."""
    name = (text.name(node.name) if node.name else brief(node, length=30)).replace("$", r"\$")
    return f" {name}" if name.startswith("_") else name
