"""The error of a training run against its iterations, as a small SVG."""

from __future__ import annotations

import numpy as np

from graphnn.graph import Array
from graphnn.show import text
from graphnn.show.drawing.subject import evenly

_LEFT, _RIGHT, _TOP, _FOOT = 58, 292, 10, 100
_MOST_POINTS = 400


class ErrorCurve:
    """The scale is logarithmic where the errors are positive and span more than a factor of ten."""

    def __init__(self, errors: Array) -> None:
        finite = errors[np.isfinite(errors)] if np.isfinite(errors).any() else np.zeros(1)
        self._low, self._high = float(finite.min()), float(finite.max())
        self._is_log = self._high > 10 * self._low > 0
        heights = np.clip(np.nan_to_num(errors, nan=self._high), self._low, self._high)
        heights = np.log(heights) if self._is_log else heights
        self._fractions = (heights - heights.min()) / (np.ptp(heights) or 1)

    def place(self, iteration: int) -> tuple[float, float]:
        x = _LEFT + (_RIGHT - _LEFT) * iteration / max(1, len(self._fractions) - 1)
        return round(x, 1), round(_FOOT - (_FOOT - _TOP) * float(self._fractions[iteration]), 1)

    def svg(self) -> str:
        last = len(self._fractions) - 1
        points = " ".join("{},{}".format(*self.place(at)) for at in evenly(range(last + 1), _MOST_POINTS))
        labels = [
            (_LEFT - 5, _TOP + 4, "end", text.number(self._high, 3)),
            (_LEFT - 5, (_TOP + _FOOT) // 2 + 4, "end", "log scale" if self._is_log else ""),
            (_LEFT - 5, _FOOT, "end", text.number(self._low, 3)),
            (_LEFT, _FOOT + 15, "start", "0"),
            ((_LEFT + _RIGHT) // 2, _FOOT + 15, "middle", "iteration"),
            (_RIGHT, _FOOT + 15, "end", f"{last:,}"),
        ]
        x, y = self.place(last)
        return (
            '<svg id="curve" viewBox="0 0 300 120" role="img" aria-label="The error at each iteration">'
            f'<path class="axes" d="M{_LEFT},{_TOP}V{_FOOT}H{_RIGHT}"/><polyline points="{points}"/>'
            + "".join(
                f'<text x="{x}" y="{y}" text-anchor="{side}">{words}</text>' for x, y, side, words in labels
            )
            + f'<circle id="curve-point" cx="{x}" cy="{y}" r="4"/></svg>'
        )
