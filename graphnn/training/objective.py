"""The total error and its derivatives, as functions of one flat vector."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from graphnn.calculus.derivatives import LARGEST_MATRIX
from graphnn.graph import Array, Graph, HasError, Node, Nodes, as_numbers, error_node
from graphnn.runtime import Backend, Bound
from graphnn.runtime.feed import read_feed, require_inputs
from graphnn.runtime.plan import require_backend
from graphnn.runtime.program import Shortcut, no_shortcut
from graphnn.training.flat import Flat, choose_parameters
from graphnn.training.recipes import Recipes, totalled
from graphnn.training.squares import Squares
from graphnn.training.totals import BoundRecipes, Data, LocalData
from graphnn.training.twins import shared_recipes


class Objective:
    """The total error as a function of one flat vector, as SciPy's optimisers want it.

    No call but `assign` changes the parameters. Each kind of call is prepared when it is first made, and
    warns of a NaN or an infinity in its result unless it is given `warn=False`.

    Parameters
    ----------
    e
        A node with one element, or a network. If it is per row, it is totalled.
    data
        The feed: a mapping, a DataFrame, or the value of the only input. Float64 arrays are not copied.
    parameters
        Those that make up the vector, in order; by default all, in order of creation. Arrays are in
        C order, without the elements that are not trainable. Other parameters are read at each call.
    backend, threads
        As for `compile`. On a cluster, `threads` is for each task.
    client
        A `dask.distributed.Client`. Its workers hold the rows, and the data may be Dask arrays or DataFrames.
    stages
        With a client, cut the graph into so many parts, one for each worker, and stream the rows through them.

    Examples
    --------
    >>> import graphnn as gn
    >>> from scipy.optimize import minimize
    >>> x, w = gn.Input("x"), gn.Parameter("w", 0.0)
    >>> objective = gn.Objective((w - x) ** 2, {"x": [1, 2, 6]})
    >>> objective.value_and_grad(objective.x0)
    (41.0, array([-18.]))
    >>> objective.assign(minimize(objective.value_and_grad, objective.x0, jac=True).x)
    >>> round(float(w.value), 6)
    3.0
    """

    def __init__(
        self,
        e: Node | HasError,
        data: Any = None,
        parameters: Any = None,
        backend: Backend = "auto",
        threads: int | None = None,
        *,
        client: Any = None,
        stages: int | None = None,
    ) -> None:
        require_backend(backend, threads)
        self.node = error_node(e)
        """The error as it was given."""
        if self.node.size != 1:
            raise ValueError(
                f"The error must be one number for each row, but {self.node.label} has shape "
                f"{self.node.shape}. Reduce it with np.sum or gn.error."
            )
        self.total = totalled(self.node)
        """The node that is minimised."""
        self.graph = Graph(self.node)
        self.feed = read_feed(self.graph, [data], {})
        require_inputs(self.graph.inputs, self.feed)
        self.flat = Flat(choose_parameters(self.graph, parameters, self.feed))
        if not self.flat.size:
            raise ValueError(
                f"There is nothing to fit: {self.node.label} has no trainable parameter that is free to "
                "change. Build it from gn.Parameter, and leave those out of the data."
            )
        self.parameters = Nodes(self.flat.parameters)
        self.size = self.flat.size
        """The length of the vector."""
        shared = shared_recipes(self.graph, self.flat, self.feed) if client is None else None
        recipes, twins = shared or (Recipes(self.total, self.flat), None)
        self.data: Data
        if client is not None:
            from graphnn.training.cluster import ClusterData

            self.data = ClusterData(self.total, self.feed, backend, threads, client, stages)
        elif stages is not None:
            raise TypeError("stages are parts of the graph on different workers. Pass client= too.")
        else:
            self.data = LocalData(self.feed, backend, threads, twins)
        self._backend: str = backend
        self._use(recipes)

    def _use(self, recipes: Recipes) -> None:
        self.recipes = recipes
        self._bound = BoundRecipes(self.data)
        self._shortcut: Shortcut = no_shortcut
        self._may_get_shortcut = not self.flat.masked

    @property
    def x0(self) -> Array:
        """The parameters' current values."""
        return self.flat.read()

    @property
    def backend(self) -> str:
        """The fastest backend that any kind of call has reached, or the one that will run the first."""
        reached = {self._backend, *(totals.backend for totals in self._bound.values())}
        return next((name for name in ("compiled", "native") if name in reached), "numpy")

    def value(self, p: Any, *, warn: bool = True) -> float:
        """The error."""
        return self._bound[self.recipes.value](self._whole(p), warn).item(0)

    def value_and_grad(self, p: Any, *, warn: bool = True) -> tuple[float, Array]:
        """The error and its gradient."""
        return self._shortcut(p) or self._value_and_grad_in_general(p, warn)

    def _value_and_grad_in_general(self, p: Any, warn: bool) -> tuple[float, Array]:
        totals, gradient = self._bound[self.recipes.value_and_grad], slice(1, 1 + self.size)
        if self._may_get_shortcut and isinstance(totals, Bound) and (shortcut := totals.shortcut(gradient)):
            self._shortcut, self._may_get_shortcut = shortcut, False
        results = totals(self._whole(p), warn)
        return results.item(0), results[gradient]

    def second(self, p: Any, *, warn: bool = True) -> Array:
        """The exact diagonal of the Hessian."""
        return self._bound[self.recipes.second](self._whole(p), warn)[: self.size]

    def hessp(self, p: Any, v: Any, *, warn: bool = True) -> Array:
        """The Hessian times the vector `v`."""
        both = np.concatenate([self._whole(p), self._checked(v, "v")])
        return self._bound[self.recipes.hessp](both, warn)[: self.size]

    def hess(self, p: Any, *, warn: bool = True) -> Array:
        """The Hessian, as a dense matrix."""
        if self.size**2 > LARGEST_MATRIX:
            raise ValueError(
                f"A dense Hessian of {self.size:,} parameters takes {self.size**2 / 2**27:,.1f} GiB, and the "
                f"limit is {LARGEST_MATRIX >> 27} GiB. Use .hessp for products with it, or .second for its diagonal."
            )
        elements = self._bound[self.recipes.hess](self._whole(p), warn)
        return elements[: self.size**2].reshape(self.size, self.size)

    def assign(self, p: Any) -> None:
        """Give the parameters these values."""
        self.flat.write(self._checked(p, "p"))

    def expect_many_calls(self) -> None:
        """Have "auto" run each kind of call as machine code from the first."""
        self._bound.expect_many_calls()

    @cached_property
    def squares(self) -> Squares | None:
        """The error as a sum of squares, if it is one."""
        if self.recipes.residuals is None:
            return None
        squares = Squares(self.recipes.residuals, self.flat, self._bound)
        return None if squares.has_negative_weights() else squares

    def _whole(self, p: Any) -> Array:
        return self.flat.whole(self._checked(p, "p"))

    def _checked(self, vector: Any, name: str) -> Array:
        numbers = as_numbers(vector, f"The vector {name}")
        if numbers.shape != (self.size,):
            raise ValueError(
                f"The vector {name} must have shape ({self.size},), like .x0, but got {numbers.shape}."
            )
        return numbers

    def __getstate__(self) -> dict[str, Any]:
        """A copy prepares its own calls, since machine code cannot be pickled."""
        prepared = ("recipes", "squares", "_bound", "_shortcut")
        state = {name: value for name, value in vars(self).items() if name not in prepared}
        return state | {"_backend": self.backend}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._use(Recipes(self.total, self.flat))

    def __repr__(self) -> str:
        return f"<Objective: {self.node.label} as a function of {self.size:,} numbers, on {self.backend!r}>"
