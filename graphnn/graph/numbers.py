"""The one door through which users' data becomes float64."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]

_REFUSED_KINDS = {
    "c": "complex numbers. Pass the real and imaginary parts separately",
    "U": "text. Convert it to numbers first",
    "S": "text. Convert it to numbers first",
    "T": "text. Convert it to numbers first",
    "M": "dates. Convert them to numbers first, such as days since a start",
    "m": "durations. Convert them to numbers first, such as seconds",
    "V": "records. Pass one field of them",
}
_SEQUENCES = (list, tuple)
_PLAIN = frozenset((float, int, bool, np.float64, np.ndarray))
_MOST_AXES = 64


def as_numbers(data: object, what: object) -> Array:
    """Return `data` as a float64 array, copying only if it must. Errors call the data `what`.

    A NaN is a float like any other, but an entry that is marked as masked or missing is refused.
    """
    if type(data) is np.ndarray and data.dtype == np.float64:
        return data
    if type(data) not in _PLAIN:
        for container in _containers(data):
            _refuse_missing(container, what)
    try:
        array = np.asarray(data)
    except ValueError as cause:
        raise ValueError(f"{what} got rows of different lengths. Make the data rectangular.") from cause
    kind = array.dtype.kind
    if kind in _REFUSED_KINDS:
        raise TypeError(f"{what} takes real numbers, but got {_REFUSED_KINDS[kind]}.")
    if kind == "O":
        _refuse_strangers(array, what)
    try:
        return array.astype(np.float64, copy=False)
    except OverflowError as cause:
        raise ValueError(f"{what} got a number that is too large for float64. Rescale the data.") from cause


def _containers(data: object) -> Iterator[object]:
    """The data itself, or whatever in its nested lists is more than a plain number or array."""
    level = [data]
    for _ in range(_MOST_AXES):
        kinds = {kind for kind in set(map(type, level)) - _PLAIN if not issubclass(kind, np.generic)}
        if not kinds:
            return
        if others := {kind for kind in kinds if not issubclass(kind, _SEQUENCES)}:
            yield from (item for item in level if type(item) in others)
        lists = {id(item): item for item in level if isinstance(item, _SEQUENCES)}
        level = list(chain.from_iterable(lists.values()))


def _refuse_missing(data: Any, what: object) -> None:
    """np.asarray would uncover masked entries, and turn missing ones into NaN."""
    if hasattr(data, "recordmask") and np.ma.is_masked(data):
        raise ValueError(f"{what} got an array with masked entries. Drop them, or fill them with .filled().")
    if hasattr(data, "isna") and not hasattr(data, "dask"):
        for name, column in data.items() if hasattr(data, "columns") else [(None, data)]:
            if not isinstance(column.dtype, np.dtype) and (absent := np.flatnonzero(column.isna())).size:
                place = "" if name is None else f" of column {name!r}"
                raise ValueError(
                    f"{what} got a missing value in row {absent[0]}{place}. Use .dropna() or .fillna() first."
                )
    elif hasattr(data, "null_count"):  # Arrow has it as a number, Polars as a method
        nulls = data.null_count
        if np.asarray(nulls() if callable(nulls) else nulls).any():
            raise ValueError(f"{what} got missing values. Drop or fill the nulls first.")


def _refuse_strangers(array: NDArray[np.object_], what: object) -> None:
    from decimal import Decimal

    strangers = {
        kind
        for kind in set(map(type, array.flat))
        if not issubclass(kind, Real | Decimal | np.bool_) or kind.__name__ == "timedelta64"
    }
    if not strangers:
        return
    position, item = next(entry for entry in np.ndenumerate(array) if type(entry[1]) in strangers)
    if hasattr(item, "toarray"):
        raise TypeError(f"{what} got a sparse matrix. Make it dense with .toarray().")
    if not position and isinstance(item, Iterable):
        raise TypeError(f"{what} takes a list or an array, but got a {type(item).__name__}. Make it a list.")
    place = f" at index {', '.join(map(str, position))}" if position else ""
    raise TypeError(
        f"{what} takes real numbers, but got {item!r:.60}{place}. "
        "Convert text to numbers (pandas has .cat.codes), after dropping or filling missing values."
    )
