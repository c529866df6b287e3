"""The one door through which users' data becomes float64."""

from __future__ import annotations

from numbers import Real
from typing import TypeAlias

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


def as_numbers(data: object, what: object) -> Array:
    """Return `data` as a float64 array, copying only if it must. Errors call the data `what`."""
    if type(data) is np.ndarray and data.dtype == np.float64:
        return data
    if _hides_entries(data):
        raise ValueError(f"{what} got an array with masked entries. Drop them, or fill them with .filled().")
    try:
        array = np.asarray(data)
    except ValueError as cause:
        raise ValueError(f"{what} got rows of different lengths. Make the data rectangular.") from cause
    kind = array.dtype.kind
    if kind in _REFUSED_KINDS:
        raise TypeError(f"{what} takes real numbers, but got {_REFUSED_KINDS[kind]}.")
    if kind == "O":
        _refuse_strangers(array, what)
    return array.astype(np.float64, copy=False)


def _hides_entries(data: object) -> bool:
    """Whether np.asarray would uncover masked entries, of the data or of the rows in a list."""
    parts = data if isinstance(data, list | tuple) else [data]
    masked = (part for part in parts if hasattr(part, "recordmask"))
    return any(np.ma.is_masked(part) for part in masked)


def _refuse_strangers(array: NDArray[np.object_], what: object) -> None:
    from decimal import Decimal

    for position, item in np.ndenumerate(array):
        if not isinstance(item, Real | Decimal | np.bool_):
            place = f" at index {', '.join(map(str, position))}" if position else ""
            raise TypeError(
                f"{what} takes real numbers, but got {item!r:.60}{place}. "
                "Convert text to numbers, and drop or fill missing values."
            )
