"""Saving and loading nodes, graphs and networks, in the format that docs/format.md describes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from graphnn.graph import Graph, Node, Op
from graphnn.network import Network
from graphnn.storage.container import Refused, read_container, write_container
from graphnn.storage.reading import rebuild
from graphnn.storage.writing import describe

__all__ = ["load", "save"]


def save(thing: Node | Graph | Network, path: str | os.PathLike[str]) -> None:
    """Write a node, graph or network to one file, with its names and its parameters bit for bit.

    The file is replaced in one step, so a crash or a full disk leaves an earlier one whole.

    Parameters
    ----------
    thing
        To keep several nodes linked, save `Graph(*nodes)`.
    path
        Used as given. The usual ending is ".graphnn".

    Examples
    --------
    >>> import graphnn as gn, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gn.save(gn.Parameter("w", 3.0) * gn.Input("x"), f"{folder}/line.graphnn")
    ...     float(gn.load(f"{folder}/line.graphnn")(x=2))
    6.0
    """
    if not isinstance(thing, Node | Graph | Network):
        raise TypeError(
            f"save takes a node, graph or network and then a path, but got a {type(thing).__name__} first. "
            "For several nodes, save Graph(*nodes). After a fit, save the model, which holds the fitted values."
        )
    write_container(path, *describe(thing))


def load(
    path: str | os.PathLike[str],
    operations: Op | Iterable[Op] | Mapping[str, Op] = (),
    *,
    max_memory: float = 2**30,
) -> Any:
    """Read the node, graph or network that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path
        The file. One that is damaged, altered or from a newer format is refused with a ValueError.
    operations
        Your own `Elementwise` operations that the file names: a list, or a dict by the saved names.
    max_memory
        How many bytes of index tables and inner nodes the file may ask for, beyond a fixed multiple of
        its own size.

    Examples
    --------
    >>> import graphnn as gn, tempfile
    >>> cube = gn.Elementwise("cube", lambda x: x**3, lambda x, result: (3 * x**2,))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gn.save(cube(gn.Input("x")), f"{folder}/cube.graphnn")
    ...     float(gn.load(f"{folder}/cube.graphnn", operations=[cube])(x=2))
    8.0
    """
    by_name = _by_name(operations)
    try:
        document, values, size = read_container(path)
        return rebuild(document, values, by_name, size, max_memory)
    except Refused as refusal:
        raise ValueError(f"Cannot load {os.fspath(path)!r}: {refusal}") from refusal.__cause__


def _by_name(operations: Op | Iterable[Op] | Mapping[str, Op]) -> dict[str, Op]:
    given: Any = [operations] if callable(operations) else operations
    pairs = given.items() if isinstance(given, Mapping) else [(getattr(op, "name", ""), op) for op in given]
    by_name: dict[str, Op] = {}
    for name, op in pairs:
        if not callable(op):
            raise TypeError(f"operations= takes your own Elementwise operations, but got {op!r:.60}.")
        # A plain function is not needed, because the file holds what it built.
        if isinstance(op, Op) and by_name.setdefault(name, op) is not op:
            raise ValueError(f"operations= has two operations named {name!r}. Give the one that was saved.")
    return by_name
