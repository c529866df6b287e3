"""A progress bar, for long runs that someone is watching."""

from __future__ import annotations

import sys
import time
from typing import Any

_LONG = 2.0
"""Seconds."""


class Progress:
    def __init__(self, wanted: bool | None, method: str, most: int) -> None:
        if wanted not in (None, True, False):
            raise ValueError(f"progress is True, False, or None to decide by itself, but got {wanted!r:.60}.")
        self._method, self._most = method, most
        self._wanted = _is_watched() if wanted is None else wanted
        self._from = time.monotonic() + (_LONG if wanted is None else 0)
        self._bar: Any = None

    def show(self, iterations: int, error: float) -> None:
        if self._bar is None:
            if not self._wanted or time.monotonic() < self._from:
                return
            # The text bar works in notebooks too, where the graphical one needs ipywidgets.
            from tqdm import tqdm

            self._bar = tqdm(desc=self._method, total=self._most, initial=iterations, leave=False)
        self._bar.set_postfix_str(f"error {error:.6g}", refresh=False)
        self._bar.update(iterations - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
