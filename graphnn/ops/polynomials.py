"""Evaluating polynomials, and multiplying them, which is convolution."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphnn.graph import Node, as_node
from graphnn.ops.arrange import broadcast_to, ravel
from graphnn.ops.assembly import pad
from graphnn.ops.dispatch import implements
from graphnn.ops.kinds import Composite, misfit


def _polyval(coefficients: Node, x: Node) -> Node:
    result, *others = list(coefficients) or [as_node(0)]
    for coefficient in others:
        result = result * x + coefficient
    return broadcast_to(result, np.broadcast_shapes(result.shape, x.shape))


POLYVAL = Composite("polyval", _polyval)
implements("polyval")(lambda p, x: POLYVAL.link(p, x))


def _convolve(a: Node, v: Node, mode: str) -> Node:
    if max(a.ndim, v.ndim) > 1 or not a.size * v.size or mode not in ("full", "same", "valid"):
        raise misfit("convolve", [a, v], "It takes two vectors, and the mode 'full', 'same' or 'valid'")
    signal, kernel = map(ravel, (a, v) if a.size >= v.size else (v, a))
    reach = kernel.size - 1
    padded = pad(signal, {"full": reach, "same": (reach - reach // 2, reach // 2), "valid": 0}[mode])
    windows = padded[sliding_window_view(np.arange(padded.size), kernel.size)[:, ::-1]]
    return windows @ kernel


CONVOLVE = Composite("convolve", _convolve)
implements("convolve")(lambda a, v, mode="full": CONVOLVE.link(a, v, mode=mode))
