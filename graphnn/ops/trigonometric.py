"""Trigonometric functions."""

from __future__ import annotations

import numpy as np

from graphnn.ops.kinds import Elementwise

sin: Elementwise = Elementwise("sin", np.sin, lambda x, result: (cos(x),), c_name="sin")
cos: Elementwise = Elementwise("cos", np.cos, lambda x, result: (-sin(x),), c_name="cos")
tan = Elementwise("tan", np.tan, lambda x, result: (1 + result**2,), c_name="tan")
