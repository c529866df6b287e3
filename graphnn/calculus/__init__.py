"""From a graph to its derivative graphs: reverse, forward and second."""

from graphnn.calculus.contributions import contributions
from graphnn.calculus.derivatives import grad, hessian, hvp, jacobian, jvp, second

__all__ = ["contributions", "grad", "hessian", "hvp", "jacobian", "jvp", "second"]
