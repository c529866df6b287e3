"""graphnn: build a computation graph, differentiate it twice, draw it, and check it against your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphnn import ops as ops
from graphnn import runtime as runtime
from graphnn.calculus import grad, hessian, hvp, jacobian, jvp, second
from graphnn.graph import Graph, Input, Node, Parameter, compose, constant
from graphnn.ops import fuzzy
from graphnn.ops.activations import logistic, relu, softplus
from graphnn.ops.assembly import array, assign
from graphnn.ops.exponential import exp, log, tanh
from graphnn.ops.kinds import Elementwise
from graphnn.ops.logic import where
from graphnn.ops.markers import stop_gradient
from graphnn.ops.neurons import error, weighted_product, weighted_sum
from graphnn.ops.piecewise import cases
from graphnn.ops.rows import average, total
from graphnn.ops.softmax import cross_entropy, log_softmax, logsumexp, softmax
from graphnn.runtime import NotFiniteWarning, compile, trace

if TYPE_CHECKING:
    from graphnn.checking import check
    from graphnn.network import Network
    from graphnn.show.drawing import draw
    from graphnn.show.explain import explain
    from graphnn.show.formula import formula, latex
    from graphnn.show.plot import plot
    from graphnn.show.symbolic import from_sympy, to_sympy
    from graphnn.storage import load, save
    from graphnn.training import Objective, fit

# These parts load on first use, which keeps `import graphnn` quick.
_LOADED_LATER: dict[str, str] = {
    "Network": "network",
    "Objective": "training",
    "check": "checking",
    "draw": "show.drawing",
    "explain": "show.explain",
    "fit": "training",
    "formula": "show.formula",
    "from_sympy": "show.symbolic",
    "latex": "show.formula",
    "load": "storage",
    "plot": "show.plot",
    "save": "storage",
    "to_sympy": "show.symbolic",
}

__all__ = [
    "Elementwise",
    "Graph",
    "Input",
    "Network",
    "Node",
    "NotFiniteWarning",
    "Objective",
    "Parameter",
    "array",
    "assign",
    "average",
    "cases",
    "check",
    "compile",
    "compose",
    "constant",
    "cross_entropy",
    "draw",
    "error",
    "exp",
    "explain",
    "fit",
    "formula",
    "from_sympy",
    "fuzzy",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "latex",
    "load",
    "log",
    "log_softmax",
    "logistic",
    "logsumexp",
    "plot",
    "relu",
    "save",
    "second",
    "softmax",
    "softplus",
    "stop_gradient",
    "tanh",
    "to_sympy",
    "total",
    "trace",
    "weighted_product",
    "weighted_sum",
    "where",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LOADED_LATER:
            raise AttributeError(f"module 'graphnn' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"graphnn.{_LOADED_LATER[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__
