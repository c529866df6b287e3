"""Composites that users call themselves, and so with arguments by position or by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphnn.graph import Node
from graphnn.graph.op import computed_unless_nodes
from graphnn.ops.kinds import Composite


class PublicComposite(Composite):
    """Other composites take every keyword for a setting. This takes the arguments of its definition.

    Where the arguments are others, `usage` is a function that has them, and a subclass overrides `link`.
    """

    def __init__(
        self, name: str, define: Callable[..., Node], usage: Callable[..., Any] | None = None
    ) -> None:
        super().__init__(name, define)
        self._signature = inspect.signature(usage or define)

    def _in_order(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """All the arguments by position, defaults included."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as mismatch:
            raise TypeError(
                f"{self.name} takes ({', '.join(self._signature.parameters)}): {mismatch}."
            ) from None
        bound.apply_defaults()
        return bound.args

    def link(self, *args: Any, **kwargs: Any) -> Node:
        return super().link(*self._in_order(args, kwargs))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return computed_unless_nodes(self.link(*args, **kwargs), [*args, *kwargs.values()])
