"""Where the rows are. Training sees them only through totals, so they may as well be on other machines."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

import numpy as np

from graphnn.graph import Array, Node
from graphnn.runtime import Backend, Bound, Recipe
from graphnn.runtime.feed import checked, in_c_order
from graphnn.runtime.plan import require_backend


class Totals(Protocol):
    """Outputs without rows, as a function of their variables. Both are flat and end to end."""

    @property
    def backend(self) -> str: ...

    def expect_many_calls(self) -> None: ...

    def __call__(self, vector: Array, warn: bool = ..., /) -> Array: ...


class Data(Protocol):
    rows: int
    """Those of the longest data set."""

    def bind(self, recipe: Recipe) -> Totals:
        """Parameters that are not among the variables are read at each call."""

    def refuse_nan(self) -> None: ...


class BoundRecipes(dict[Recipe, Totals]):
    """Binds each recipe to the data on first use."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._expects_many_calls = False

    def expect_many_calls(self) -> None:
        self._expects_many_calls = True
        for totals in self.values():
            totals.expect_many_calls()

    def __missing__(self, recipe: Recipe) -> Totals:
        totals = self._data.bind(recipe)
        if self._expects_many_calls:
            totals.expect_many_calls()
        return self.setdefault(recipe, totals)


class LocalData:
    """Rows in this process's memory. Recipes may know the fed nodes by their `twins`."""

    def __init__(
        self,
        feed: Mapping[Node, Any],
        backend: Backend,
        threads: int | None,
        twins: Mapping[Node, Node] | None = None,
    ) -> None:
        self.values = {node: in_c_order(checked(node, value)) for node, value in feed.items()}
        self.backend, self.threads = backend, threads
        self.rows = max(
            [len(array) for node, array in self.values.items() if array.ndim > node.ndim], default=0
        )
        self._for_recipes = (
            {twins[node]: array for node, array in self.values.items()} if twins else self.values
        )

    def bind(self, recipe: Recipe) -> Totals:
        return Bound(recipe, self._for_recipes, self.backend, self.threads)

    def __reduce__(self) -> tuple[Any, ...]:
        """The twins stay behind, with their recipes."""
        return LocalData, (self.values, self.backend, self.threads)

    def refuse_nan(self) -> None:
        for node, array in self.values.items():
            if (element := first_nan(array)) is not None:
                raise nan_refusal(node, element // node.size if array.ndim > node.ndim else None)


def first_nan(array: Array) -> int | None:
    # A minimum is NaN if any element is, and unlike isnan it needs no memory.
    return int(np.argmin(array)) if array.size and np.isnan(array.min()) else None


def nan_refusal(node: Node, row: int | None) -> ValueError:
    place = "" if row is None else f" in row {row}"
    return ValueError(f"{node.label} got NaN{place}. Drop or fill missing values before training.")


def steady(backend: Backend) -> Backend:
    """One backend throughout. "auto" changes as work adds up, and with it the rounding."""
    if backend != "auto":
        return backend
    with suppress(ImportError):
        require_backend("native", None)
        return "native"
    return "numpy"
