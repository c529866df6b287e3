"""A walk in the order of writing, for nodes, terms and SymPy's expressions alike."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item", bound=Hashable)


def parts_first(root: _Item, parts: Callable[[_Item], Iterable[_Item]]) -> Iterator[_Item]:
    """All that `root` is made of, once each, left to right, and each after its parts."""
    seen, path = {root}, [(root, iter(parts(root)))]
    while path:
        for part in path[-1][1]:
            if part not in seen:
                seen.add(part)
                path.append((part, iter(parts(part))))
                break
        else:
            yield path.pop()[0]
