"""Which of graphnn's elementwise operations is which of SymPy's functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from graphnn.extras import require
from graphnn.graph import Op
from graphnn.ops import (
    activations,
    arithmetic,
    exponential,
    logarithms,
    logic,
    piecewise,
    special,
    trigonometric,
)
from graphnn.ops.kinds import Elementwise
from graphnn.show.formula import textbook

_MODULES = (activations, arithmetic, exponential, logarithms, logic, piecewise, special, trigonometric)
_OPERATIONS = {
    op.name: op for module in _MODULES for op in vars(module).values() if isinstance(op, Elementwise)
}
_TEXTBOOK = [*textbook.STAND_INS.values(), *(op for op in vars(textbook).values() if isinstance(op, Op))]

BUILT_IN = {*_OPERATIONS.values(), *_TEXTBOOK}
"""The operations that are known by name. A user's own may share a name and mean something else."""

_SAME_NAME = "exp log sin cos tan sinh cosh tanh sign floor erf erfc erfinv erfcinv gamma digamma polygamma"
_SYMPY_NAMES = {
    **{name: name for name in _SAME_NAME.split()},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "add": "Add",
    "multiply": "Mul",
    "power": "Pow",
    "absolute": "Abs",
    "ceil": "ceiling",
    "maximum": "Max",
    "minimum": "Min",
    "remainder": "Mod",
    "heaviside": "Heaviside",
    "gammaln": "loggamma",
    "less": "Lt",
    "less_equal": "Le",
    "greater": "Gt",
    "greater_equal": "Ge",
    "equal": "Eq",
    "not_equal": "Ne",
    "logical_and": "And",
    "logical_or": "Or",
    "logical_xor": "Xor",
    "logical_not": "Not",
}


def load_sympy() -> Any:
    return require("sympy", "sympy")


@cache
def operations() -> dict[type, Elementwise]:
    """The operation for each of SymPy's classes that has one."""
    sp = load_sympy()
    by_name = {getattr(sp, theirs): _OPERATIONS[ours] for ours, theirs in _SYMPY_NAMES.items()}
    return by_name | {sp.ITE: logic.where}


@cache
def functions() -> dict[str, Callable[..., Any]]:
    """What each built-in operation is in SymPy, by name."""
    sp = load_sympy()

    def logistic(x: Any) -> Any:
        return 1 / (1 + sp.exp(-x))

    def whole_part(x: Any) -> Any:
        return sp.sign(x) * sp.floor(abs(x))

    return {ours: getattr(sp, theirs) for ours, theirs in _SYMPY_NAMES.items()} | {
        "chain": sp.Mul,
        "subtract": lambda x, y: x - y,
        "divide": lambda x, y: x / y,
        "negative": lambda x: -x,
        "sqrt": sp.sqrt,
        "cbrt": lambda x: sp.sign(x) * sp.cbrt(abs(x)),
        "one_minus_square": lambda x: 1 - x**2,
        "copysign": lambda x, y: sp.Piecewise((-abs(x), y < 0), (abs(x), True)),
        "trunc": whole_part,
        "fmod": lambda x, y: x - y * whole_part(x / y),
        "floor_divide": lambda x, y: sp.floor(x / y),
        "rint": lambda x: sp.Piecewise(
            (sp.floor(x), sp.Eq(sp.Mod(x, 2), sp.S.Half)), (sp.floor(x + sp.S.Half), True)
        ),
        "where": lambda condition, x, y: sp.Piecewise((x, condition), (y, True)),
        # A symbol is taken to be finite.
        "isnan": lambda x: sp.S(x is sp.nan),
        "isinf": lambda x: sp.S(bool(x.is_infinite)),
        "isfinite": lambda x: sp.S(x is not sp.nan and not x.is_infinite),
        "exp2": lambda x: 2**x,
        "expm1": lambda x: sp.exp(x) - 1,
        "log1p": lambda x: sp.log(1 + x),
        "log2": lambda x: sp.log(x, 2),
        "log10": lambda x: sp.log(x, 10),
        "logaddexp": lambda x, y: sp.log(sp.exp(x) + sp.exp(y)),
        "logaddexp2": lambda x, y: sp.log(2**x + 2**y, 2),
        "logistic": logistic,
        "logistic_slope": lambda x: logistic(x) * logistic(-x),
        "spread": lambda o: o * (1 - o),
        "sech_squared": lambda x: 1 - sp.tanh(x) ** 2,
        "relu": lambda x: sp.Max(x, 0),
        "softplus": lambda x: sp.log(1 + sp.exp(x)),
        "arctan_slope": lambda x: 1 / (1 + x**2),
        "hypot": lambda x, y: sp.sqrt(x**2 + y**2),
        "direction_cosine": lambda x, y: x / sp.sqrt(x**2 + y**2),
        "far_power": sp.Pow,
        "exp_in_range": sp.exp,
        "decay": lambda x: sp.exp(-abs(x)),
        "far_arctan2": sp.atan2,
        "far_hypot": lambda x, y: sp.sqrt(x**2 + y**2),
        "far_sin": sp.sin,
        "far_cos": sp.cos,
        "lgamma": sp.loggamma,
        "erfcinv": lambda x: sp.erfinv(1 - x),  # SymPy has no numbers for its own erfcinv
        "ndtr": lambda x: (1 + sp.erf(x / sp.sqrt(2))) / 2,
        "ndtri": lambda p: sp.sqrt(2) * sp.erfinv(2 * p - 1),
        "logit": lambda p: sp.log(p / (1 - p)),
        "betaln": lambda a, b: sp.loggamma(a) + sp.loggamma(b) - sp.loggamma(a + b),
        "xlogy": lambda x, y: x * sp.log(y),
        "xlog1py": lambda x, y: x * sp.log(1 + y),
    }
