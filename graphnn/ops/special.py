"""Special functions. On nodes, those of `scipy.special` build these. SciPy loads when one first runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from graphnn.graph import Array, Node
from graphnn.ops.activations import logistic, softplus
from graphnn.ops.dispatch import NUMPY
from graphnn.ops.error_function import vector_erf, vector_erfc
from graphnn.ops.exponential import exp, log, log1p
from graphnn.ops.kinds import Composite, Elementwise
from graphnn.ops.logic import isnan, where

_ROOT_PI, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _scipy(name: str) -> Callable[..., Any]:
    return lambda *arrays: getattr(import_module("scipy.special"), name)(*arrays)


def _special(name: str, partials: Callable[..., Any], **options: Any) -> Elementwise:
    return Elementwise(name, _scipy(name), partials, **options)


erf = _special("erf", lambda x, result: (2 / _ROOT_PI * exp(-(x**2)),), lowered=vector_erf)
erfc = _special("erfc", lambda x, result: (-2 / _ROOT_PI * exp(-(x**2)),), lowered=vector_erfc)
erfinv = _special("erfinv", lambda x, result: (_ROOT_PI / 2 * exp(result**2),))
erfcinv = _special("erfcinv", lambda x, result: (-_ROOT_PI / 2 * exp(result**2),))
ndtr = _special(
    "ndtr",
    lambda x, result: (exp(-(x**2) / 2) / _ROOT_TWO_PI,),
    lowered=lambda x: erfc(x * -math.sqrt(0.5)) / 2,
    symbol="Φ",
)
ndtri = _special("ndtri", lambda x, result: (_ROOT_TWO_PI * exp(result**2 / 2),))

logit = _special(
    "logit",
    lambda x, result: (1 / (x * (1 - x)),),
    lowered=lambda x: where(abs(x - 0.5) < 0.25, log1p((2 * x - 1) / (1 - x)), log(x / (1 - x))),
)


def _polygamma(order: Array, x: Array) -> Any:
    """SciPy's loses digits below 0. There, reflect: ψₙ(x) − (−1)ⁿ ψₙ(1 − x) has period 1."""
    order, x = np.broadcast_arrays(order, x)
    direct, reflects = _scipy("polygamma"), (x < 0) & (x != np.floor(x))
    result = np.array(direct(order, np.where(reflects, 1 - x, x)))
    n, below = order[reflects], x[reflects]
    periodic = direct(n, below - np.floor(below)) - (-1) ** n * direct(n, np.ceil(below) - below)
    result[reflects] = periodic + (-1) ** n * result[reflects]
    return np.where(order == np.floor(np.abs(order)), result, np.nan)


def _digamma(x: Array) -> Any:
    return _polygamma(np.zeros(()), x) if np.any(x < 0) else _scipy("digamma")(x)


def _gammaln(x: Array) -> Any:
    return np.where(abs(x) < 1e-300, -np.log(abs(x)), _scipy("gammaln")(x))  # SciPy's overflows there


polygamma: Elementwise = Elementwise(
    "polygamma", _polygamma, lambda order, x, result: (None, polygamma(order + 1, x))
)
"""polygamma(n, x), the nth derivative of digamma, for whole n. SciPy's own does not take nodes."""

digamma = Elementwise("digamma", _digamma, lambda x, result: (polygamma(1, x),), symbol="ψ")
gamma = _special("gamma", lambda x, result: (result * digamma(x),), symbol="Γ")
gammaln = Elementwise(
    "gammaln", _gammaln, lambda x, result: (digamma(x),), lowered=lambda x: where(x == -np.inf, x, lgamma(x))
)
lgamma: Elementwise = Elementwise(
    "lgamma", lambda x: np.where(np.isinf(x), np.inf, _gammaln(x)), partials=None, c_name="lgamma"
)
"""The C library's gammaln, which differs from SciPy's at −∞."""

betaln = _special("betaln", lambda a, b, result: (digamma(a) - digamma(a + b), digamma(b) - digamma(a + b)))


def _times_logarithm(name: str, logarithm: Elementwise, argument: Callable[[Node], Node]) -> Elementwise:
    """x · logarithm(y), which is 0 wherever x is 0. The logarithm's slope is 1 / argument(y)."""
    return _special(
        name,
        lambda x, y, result: (logarithm(y), x / where((x == 0) & (argument(y) == 0), 1, argument(y))),
        lowered=lambda x, y: where((x == 0) & ~isnan(y), 0, x * logarithm(y)),
    )


xlogy = _times_logarithm("xlogy", log, lambda y: y)
xlog1py = _times_logarithm("xlog1py", log1p, lambda y: 1 + y)

LOG_EXPIT = Composite("log_expit", lambda x: -softplus(-x))

NUMPY.update(expit=logistic.link, log_expit=LOG_EXPIT.link, psi=digamma.link)
