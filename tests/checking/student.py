"""A student who does backpropagation in plain NumPy on random graphs, and makes one mistake on request.

Nothing here uses graphnn's derivatives or its diagnosis. graphnn only builds the same graph from nodes.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

import graphnn as gn


def logistic(x):
    return gn.logistic(x) if isinstance(x, gn.Node) else expit(x)


def bump(x):
    """A user's own function, which stays one node."""
    return gn.Node(lambda t: np.exp(-t * t), x) if isinstance(x, gn.Node) else np.exp(-x * x)


# The value; the factors of each operand's partial, from the operands and the result; the second derivative.
RULES = {
    "add": (lambda a, b: a + b, lambda a, b, r: ([1], [1]), None),
    "subtract": (lambda a, b: a - b, lambda a, b, r: ([1], [-1]), None),
    "multiply": (lambda a, b: a * b, lambda a, b, r: ([b], [a]), None),
    "logistic": (logistic, lambda a, r: ([r, 1 - r],), lambda a, r: r * (1 - r) * (1 - 2 * r)),
    "tanh": (np.tanh, lambda a, r: ([1 - r * r],), lambda a, r: -2 * r * (1 - r * r)),
    "sin": (np.sin, lambda a, r: ([np.cos(a)],), lambda a, r: -r),
    "cos": (np.cos, lambda a, r: ([-np.sin(a)],), lambda a, r: -r),
    "bump": (bump, lambda a, r: ([-2 * a * r],), lambda a, r: (4 * a * a - 2) * r),
    "square": (lambda a: a**2, lambda a, r: ([2 * a],), lambda a, r: 2),
    "matmul": (lambda a, b: a @ b, None, None),
    "sum": (np.sum, None, None),
}
UNARY = [op for op, (_, _, bend) in RULES.items() if bend]
KINDS = (
    *("missing path", "doubled path", "missing factor", "sign", "constant factor"),
    *("mean for sum", "transpose", "axis not summed", "other node", "cross terms"),
)


class Mistake(NamedTuple):
    kind: str = ""
    node: str | None = None
    """The node whose backward step goes wrong; None if the final answer is spoiled."""
    operand: str | None = None
    detail: float = 0


class Exercise:
    """A random graph of 6 to 11 steps, on scalars or on arrays, and the node to differentiate at."""

    def __init__(self, random, arrays):
        self.random = random
        rows, width = random.integers(2, 5, 2).tolist()
        shapes = (
            {"a": (rows, width), "b": (width,), "c": (width, width)} if arrays else dict.fromkeys("abc", ())
        )
        self.at = {name: random.normal(size=shape) for name, shape in shapes.items()}
        self.steps = {}
        pool, unused = ["a"] if arrays else ["a", "b", "c"], []
        for number in range(random.integers(4, 10)):
            first = self.pick(unused or pool)
            op = self.pick(
                [self.pick(UNARY)] * 3 + ["add", "subtract", "multiply", "multiply"] + ["matmul"] * 2 * arrays
            )
            others = [name for name in pool + ["b"] * 2 * arrays if name != first]
            operands = [first] if op in UNARY else [first, "c" if op == "matmul" else self.pick(others)]
            self.steps[f"n{number}"] = (op, operands)
            unused = [name for name in unused if name not in operands] + [f"n{number}"]
            pool.append(f"n{number}")
        self.steps["out"] = (self.pick(UNARY), [pool[-1]])
        self.steps["e"] = ("sum", ["out"]) if arrays else (self.pick(UNARY), ["out"])
        used = {name for _, operands in self.steps.values() for name in operands}
        self.at = {name: value for name, value in self.at.items() if name in used}
        self.wrt = self.pick([*self.at, *self.at, "n0"])
        self.nodes = self.forward({name: gn.Input(name, np.shape(value)) for name, value in self.at.items()})
        for name in self.steps:
            self.nodes[name].named(name)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def forward(self, leaves):
        values = dict(leaves)
        for name, (op, operands) in self.steps.items():
            values[name] = RULES[op][0](*(values[operand] for operand in operands))
        return values

    def plant(self, kind, random):
        """A mistake of this kind at a random place, or None if the graph has no place for it."""
        self.random, reached = random, {self.wrt}
        for name, (_, operands) in self.steps.items():
            reached |= {name} if reached.intersection(operands) else set()
        links = [(name, p) for name, (_, operands) in self.steps.items() for p in operands if p in reached]
        shape, op = {name: node.shape for name, node in self.nodes.items()}, lambda name: self.steps[name][0]
        forks = [(name, p) for name, p in links if sum(p == other for _, other in links) > 1]
        whole = [(None, None)]
        places = {
            "missing path": forks,
            "doubled path": forks,
            "missing factor": [link for link in links if op(link[0]) in (*UNARY, "multiply")],
            "sign": links + whole * len(links),
            "constant factor": links + whole * len(links),
            "mean for sum": [(n, p) for n, p in links if shape[n] != shape[p] and op(n) != "matmul"],
            "transpose": whole * (len(shape[self.wrt]) == 2)
            + [(n, p) for n, p in links if op(n) == "matmul" and p != "c"],
            "axis not summed": whole * (self.wrt == "b" and bool(shape["b"])),
            "other node": [
                (n, None) for n in shape if n not in (self.wrt, "e") and shape[n] == shape[self.wrt]
            ],
            "cross terms": whole * (not shape["out"]),
        }[kind]
        detail = self.pick([2, 0.5, 3, 0.1, 1.5]) if kind == "constant factor" else self.pick([0, 1, 2])
        return Mistake(kind, *self.pick(places), detail) if places else None

    def gradient(self, leaves, mistake=Mistake()):  # noqa: B008
        values, kind = self.forward(leaves), mistake.kind
        adjoints = dict.fromkeys(values, 0.0) | {"e": 1.0}
        for name, (op, operands) in reversed(self.steps.items()):
            given, adjoint = [values[operand] for operand in operands], adjoints[name]
            for position, operand in enumerate(operands):
                slip = kind if (name, operand) == (mistake.node, mistake.operand) else None
                if op == "sum":
                    term = np.full(given[0].shape, adjoint / (given[0].size if slip == "mean for sum" else 1))
                elif op == "matmul":
                    term = (
                        given[0].T @ adjoint
                        if position
                        else adjoint @ (given[1] if slip == "transpose" else given[1].T)
                    )
                else:
                    factors = RULES[op][1](*given, values[name])[position]
                    if slip == "missing factor":
                        factors = [factors[mistake.detail]] if mistake.detail < 2 == len(factors) else []
                    term = adjoint * math.prod(factors)
                    if np.ndim(term) > np.ndim(values[operand]) and kind != "axis not summed":
                        term = term.mean(axis=0) if slip == "mean for sum" else term.sum(axis=0)
                scales = {"missing path": 0, "doubled path": 2, "sign": -1, "constant factor": mistake.detail}
                adjoints[operand] = adjoints[operand] + scales.get(slip, 1) * term
        answer = adjoints[mistake.node if kind == "other node" else self.wrt]
        if mistake.node is None and kind == "transpose":
            return answer.T
        return answer * (
            {"sign": -1, "constant factor": mistake.detail}.get(kind, 1) if mistake.node is None else 1
        )

    def second(self, leaves, mistake=Mistake()):  # noqa: B008
        """For scalar graphs. Right: carry slope and curvature forward. Wrong: one number a node, backward."""
        values = self.forward(leaves)
        slopes, bends = {}, {}
        for name, (op, operands) in self.steps.items():
            given = [*(values[operand] for operand in operands), values[name]]
            slopes[name] = [math.prod(factors) for factors in RULES[op][1](*given)]
            bends[name] = RULES[op][2](*given) if op in UNARY else 0
        first, curvature = dict.fromkeys(values, 0.0), dict.fromkeys(values, 0.0)
        if mistake.kind:
            first["e"] = 1.0
            for name, (_, operands) in reversed(self.steps.items()):
                for operand, slope in zip(operands, slopes[name], strict=True):
                    first[operand] += first[name] * slope
                    curvature[operand] += curvature[name] * slope**2 + first[name] * bends[name]
            return curvature[self.wrt]
        first[self.wrt] = 1.0
        for name, (op, operands) in self.steps.items():
            for operand, slope in zip(operands, slopes[name], strict=True):
                first[name] += slope * first[operand]
                curvature[name] += slope * curvature[operand] + bends[name] * first[operand] ** 2
            if op == "multiply":
                curvature[name] += 2 * first[operands[0]] * first[operands[1]]
        return curvature["e"]

    def claim(self, mistake, order, as_function):
        """The student's answer: a function of the inputs, or its numbers at the exercise's point."""
        work = self.gradient if order == 1 else self.second

        def function(a=None, b=None, c=None):
            return work(
                {name: value for name, value in zip("abc", (a, b, c), strict=True) if name in self.at},
                mistake,
            )

        return function if as_function else function(**self.at)
