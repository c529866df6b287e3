"""fit: choosing a method, and the one loop that runs it."""

from __future__ import annotations

import inspect
import math
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphnn.calculus.derivatives import LARGEST_MATRIX
from graphnn.graph import Array, HasError, Node
from graphnn.graph.graph import suggest
from graphnn.runtime import Backend, NotFiniteWarning
from graphnn.training.checkpoint import Checkpoint
from graphnn.training.flat import values_of
from graphnn.training.method import Method, Point, Stop, require_count, require_number
from graphnn.training.newton import Levenberg, Newton, Trust
from graphnn.training.objective import Objective
from graphnn.training.opening import Opening
from graphnn.training.progress import Progress
from graphnn.training.result import History, Result
from graphnn.training.rules import Adam, Descent, RawNewton, Sign
from graphnn.training.totals import steady
from graphnn.training.verdict import MINIMUM, UNBOUNDED, ZERO, has_vanished, judge_growth

METHODS: dict[str, type[Method]] = {
    "descent": Descent,
    "adam": Adam,
    "sign": Sign,
    "newton": Newton,
    "newton-raw": RawNewton,
    "trust": Trust,
    "levenberg": Levenberg,
}

_LINGERING = 100
"""For so many iterations an error must be as good as zero before that ends the fit."""
_MOST_FOR_DENSE = 500
_LARGEST_BLOCK_OF_J = 1 << 25


def fit(
    e: Node | HasError | Objective,
    data: Any = None,
    method: str = "auto",
    parameters: Any = None,
    stop_at: float | None = None,
    max_iterations: int = 2000,
    progress: bool | None = None,
    callback: Callable[[Result], object] | None = None,
    *,
    keep_parameters: bool = False,
    absolute_sigma: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: float = 5.0,
    backend: Backend = "auto",
    threads: int | None = None,
    client: Any = None,
    stages: int | None = None,
    **options: Any,
) -> Result:
    """Minimise an error, changing its parameters in place.

    If Ctrl-C or an exception interrupts it, the parameters are those of the last completed step.

    Parameters
    ----------
    e, data, parameters, backend, threads, client, stages
        As for `Objective`. Or pass an Objective alone, which saves preparing it again for each fit.
    method
        "levenberg" (for sums of squares), "trust" (the whole Hessian) and "newton" (its diagonal) need no
        tuning and never raise the error. "auto" picks one of the first two.
        "descent", "adam", "sign" (Rprop) and "newton-raw" (w − e′/e″) apply their rule as written.
    stop_at
        An error that is low enough to stop.
    max_iterations
        With `batch`, an iteration is one pass over all rows.
    progress
        Whether to show a bar. By default, long runs do in terminals and notebooks.
    callback
        Called with the result so far after each iteration. If it returns True, the fit stops.
    keep_parameters
        Whether the history keeps the parameters too.
    absolute_sigma
        Whether the weights of the squares are true values of 1/σ², so that standard errors are not
        rescaled by the scatter of the residuals.
    checkpoint, checkpoint_every
        A file to write every so many seconds, and at the end. If it exists, the fit goes on from there.
    **options
        `rate`, `momentum`, `batch` and `seed` for "descent" and "adam"; `rate`, the first stride, for "sign".

    Examples
    --------
    >>> import graphnn as gn, numpy as np
    >>> t, y = gn.Input("t"), gn.Input("y")
    >>> a, k = gn.Parameter("a", 1.0), gn.Parameter("k", 1.0)
    >>> result = gn.fit((a * np.exp(-k * t) - y) ** 2, {"t": [0, 1, 2, 3], "y": [8.1, 3.9, 2.1, 0.9]})
    >>> result.method, result.converged
    ('levenberg', True)
    >>> print(f"{k.value:.3f} ± {result.standard_errors[k]:.3f}")
    0.707 ± 0.022
    """
    max_iterations = require_count("max_iterations", max_iterations, 0)
    goal = -math.inf if stop_at is None else require_number("stop_at", stop_at, -math.inf)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback is a function of the result so far, but got {callback!r:.60}.")
    if not isinstance(e, Objective):
        if checkpoint and client is None:  # a resumed run would change its backend at another moment
            backend = steady(backend)
        e = Objective(e, data, parameters, backend, threads, client=client, stages=stages)
    elif backend != "auto" or any(given is not None for given in (data, parameters, threads, client, stages)):
        raise TypeError(
            "An Objective has its own data, parameters, backend, threads, client and stages. Give them to it."
        )
    objective = e
    objective.data.refuse_nan()
    if keep_parameters and objective.size * max_iterations > LARGEST_MATRIX:
        raise ValueError(
            f"Keeping {objective.size:,} parameters for {max_iterations:,} iterations takes "
            f"{objective.size * max_iterations / 2**27:,.1f} GiB, and the limit is {LARGEST_MATRIX >> 27} GiB. "
            "Lower max_iterations, or keep what you need in a callback."
        )
    name, stepper = _choose(objective, method, options)
    bar = Progress(progress, name, max_iterations)

    history, file, point = History(objective.flat, keep_parameters), None, None
    if checkpoint is not None:
        shapes = [(p.name, p.shape) for p in objective.parameters]
        settings = {"method": name, **options, "parameters": shapes, "size": objective.size}
        file = Checkpoint(checkpoint, checkpoint_every, settings | {"keep_parameters": bool(keep_parameters)})
        point = file.resume(stepper, history)
    if point is None:
        point = _first_point(stepper)
        history.add(point.error, point.x)

    result = Result(objective, name, point, history, absolute_sigma)
    try:
        result.stop = _run(stepper, result, goal, max_iterations, callback, bar, file)
    finally:
        objective.assign(result.point.x)
        bar.close()
    if file is not None:
        file.write(result.point, history)
    return result


def _run(
    method: Method,
    result: Result,
    goal: float,
    max_iterations: int,
    callback: Callable[[Result], object] | None,
    bar: Progress,
    file: Checkpoint | None,
) -> Stop:
    start = method.objective.x0
    while True:
        bar.show(result.iterations, result.error)
        if file is not None:
            file.write_if_due(result.point, result.history)
        if result.error <= goal:
            return Stop(True, f"the error reached stop_at, {goal:g}")
        if result.iterations >= max_iterations:
            return Stop(False, f"reached the iteration limit, max_iterations={max_iterations}")
        outcome = _advance(method, result.point, result.history, start)
        if isinstance(outcome, Stop):
            if outcome.converged and goal > -math.inf:
                return Stop(True, f"{outcome.reason}, though its error is above stop_at")
            return outcome
        result.point = outcome
        result.history.add(outcome.error, outcome.x)
        if callback is not None and _call_back(callback, method, result):
            return Stop(False, "the callback asked to stop")


@np.errstate(all="ignore")
def _advance(method: Method, point: Point, history: History, start: Array) -> Point | Stop:
    if point.error < min(-1e200, 2 * history[0]):
        return UNBOUNDED
    outcome = method.step(point)
    if isinstance(outcome, Stop):
        since = None if outcome.converged else point.error
    else:
        # A small error alone proves nothing, as the data may be in tiny units. But those fits end by themselves.
        since = None if len(history) % _LINGERING else history[-_LINGERING]
    if since is not None and has_vanished(method.objective, point, history[0], since):
        return ZERO
    if outcome is MINIMUM:
        return judge_growth(method.objective, point, start, point.memory.get("level_x", point.x))
    return outcome if isinstance(outcome, Stop) else _noting_level(point, outcome)


def _noting_level(point: Point, outcome: Point) -> Point:
    """Each point remembers where the error levelled off, which is where it last fell by a thousandth."""
    x, error = point.memory.get("level_x", point.x), point.memory.get("level_error", point.error)
    if error - outcome.error > 1e-3 * abs(error):
        return outcome
    return outcome.remembering(**outcome.memory, level_x=x, level_error=error)


def _call_back(callback: Callable[[Result], object], method: Method, result: Result) -> bool:
    """Whether the callback asks to stop. It may change parameters, to clip them or to anneal a penalty."""
    objective = method.objective
    objective.assign(result.point.x)
    before = values_of(objective.graph.parameters)
    vars(result).pop("standard_errors", None)
    answer = callback(result)
    vars(result).pop("standard_errors", None)
    if not np.array_equal(before, values_of(objective.graph.parameters), equal_nan=True):
        result.point = _first_point(method)._replace(memory=result.point.memory)
        result.history.amend(result.error, result.point.x)
    return answer is True or answer is np.True_


def _choose(objective: Objective, method: str, options: Mapping[str, Any]) -> tuple[str, Method]:
    if method not in ("auto", *METHODS):
        raise ValueError(f"There is no method {method!r}. {suggest(str(method), ['auto', *METHODS])}")
    for option in options:
        takers = [name for name, kind in METHODS.items() if option in _options_of(kind)]
        if not takers:
            known = [*_options_of(Descent), *list(inspect.signature(fit).parameters)[:-1]]
            raise TypeError(f"fit has no option {option!r}. {suggest(option, known)}")
        if method not in takers:
            raise TypeError(f"Method {method!r} takes no {option}. It is for {', '.join(map(repr, takers))}.")
    name = _automatic(objective) if method == "auto" else method
    chosen = METHODS[name](objective, **options)
    if objective.recipes.is_network:
        if method == "auto" and objective.size <= min(objective.data.rows, _MOST_FOR_DENSE):
            chosen = Opening(chosen)
        objective.expect_many_calls()
    return name, chosen


def _options_of(kind: type[Method]) -> list[str]:
    return list(inspect.signature(kind).parameters)[1:]


def _automatic(objective: Objective) -> str:
    if objective.size <= _MOST_FOR_DENSE:
        squares = objective.squares
        if squares is not None and squares.residuals.at_once * objective.size <= _LARGEST_BLOCK_OF_J:
            return "levenberg"
    return "trust"


def _first_point(method: Method) -> Point:
    with np.errstate(all="ignore"):
        point = method.at(method.objective.x0)
        if point.finite:
            return point
    cause = ""
    with warnings.catch_warnings():
        warnings.simplefilter("error", NotFiniteWarning)
        try:
            method.objective.value_and_grad(point.x)
        except NotFiniteWarning as warning:
            cause = f" {warning}"
    raise ValueError(
        f"The error or its derivatives are not finite at the start.{cause} Start from other values."
    )
