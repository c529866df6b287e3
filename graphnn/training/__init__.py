"""Minimising an error: the objective, the methods, and the one loop that runs them."""

from graphnn.training.loop import fit
from graphnn.training.objective import Objective
from graphnn.training.result import History, Result

__all__ = ["History", "Objective", "Result", "fit"]
