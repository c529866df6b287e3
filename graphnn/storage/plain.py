"""Settings and neurons' names as JSON: None, truth values, numbers, text, and tuples of those."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_NOT_FINITE = ("inf", "-inf", "nan")


def to_json(value: Any, what: str) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple | list):
        return [to_json(item, what) for item in value]
    raise TypeError(f"Cannot save {what}, {value!r:.60}. A file holds numbers, text and tuples of them.")


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(from_json, value))
    if isinstance(value, dict):
        if list(value) != ["float"] or value["float"] not in _NOT_FINITE:
            raise ValueError(f"{value!r:.60} is not plain data")
        return float(value["float"])
    return value
