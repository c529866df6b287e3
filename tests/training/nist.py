"""NIST's nonlinear regression problems: their models, and a reader for the files that hold their data."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import arctan, cos, exp, pi, sin

import graphnn as gn

FOLDER = Path(__file__).parents[3] / "shared" / "nist"


def _rise(b, x):
    return b[0] * (1 - exp(-b[1] * x))


def _chwirut(b, x):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def _lanczos(b, x):
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def _gauss(b, x):
    return b[0] * exp(-b[1] * x) + sum(b[i] * exp(-((x - b[i + 1]) ** 2) / b[i + 2] ** 2) for i in (2, 5))


def _cubics(b, x):
    return (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3)


def _enso(b, x):
    waves = [(12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8])]
    return b[0] + sum(c * cos(2 * pi * x / period) + s * sin(2 * pi * x / period) for period, c, s in waves)


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": _rise,
    "Chwirut1": _chwirut,
    "Chwirut2": _chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "ENSO": _enso,
    "Gauss1": _gauss,
    "Gauss2": _gauss,
    "Gauss3": _gauss,
    "Hahn1": _cubics,
    "Kirby2": lambda b, x: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
    "Lanczos1": _lanczos,
    "Lanczos2": _lanczos,
    "Lanczos3": _lanczos,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": _rise,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": _cubics,
}


class Problem(NamedTuple):
    name: str
    starts: np.ndarray
    solution: np.ndarray
    deviations: np.ndarray
    x: np.ndarray
    y: np.ndarray

    def fit(self, start, as_array=False, **options):
        """The result, and the parameters and standard errors that it found."""
        values = self.starts[start]
        b = (
            gn.Parameter("b", values)
            if as_array
            else [gn.Parameter(f"b{i}", v) for i, v in enumerate(values)]
        )
        x, y = gn.Input("x", self.x.shape[1:]), gn.Input("y")
        result = gn.fit((MODELS[self.name](b, x) - y) ** 2, {x: self.x, y: self.y}, **options)
        return result, result.objective.x0, np.hstack(list(result.standard_errors.values()))


def certified():
    """The names of the problems whose files are at hand."""
    return sorted(path.stem for path in FOLDER.glob("*.dat"))


def read(name):
    head, _, rows = (FOLDER / f"{name}.dat").read_text().rpartition("Data:")
    table = np.array([line.split() for line in re.findall(r"^ *b\d+ *=(.*)$", head, re.MULTILINE)], float)
    y, *x = np.loadtxt(rows.splitlines()[1:]).T
    y = np.log(y) if name == "Nelson" else y
    return Problem(name, table.T[:2], table[:, 2], table[:, 3], np.squeeze(np.transpose(x)), y)


# For the other models: both starts, a solution, where x lies, and the scatter of the residuals.
_LANCZOS = ([1.2, 0.3, 5.6, 5.5, 6.5, 7.6], [0.5, 0.7, 3.6, 4.2, 4, 6.3], [0.0951, 1, 0.8607, 3, 1.5576, 5])
SIMULATED = {
    "Chwirut1": ([0.1, 0.01, 0.02], [0.15, 0.008, 0.01], [0.19, 0.00613, 0.0105], (0.5, 6, 214), 3.4),
    "Eckerle4": ([1, 10, 500], [1.5, 5, 450], [1.554, 4.089, 451.5], (400, 500, 35), 0.0068),
    "Gauss2": (
        [96, 0.009, 103, 106, 18, 72, 151, 18],
        [98, 0.0105, 103, 105, 20, 73, 150, 20],
        [99, 0.011, 101.9, 107, 23.6, 72, 153.3, 19.5],
        (1, 250, 250),
        2.3,
    ),
    "Gauss3": (
        [94.9, 0.009, 90.1, 113, 20, 73.8, 140, 20],
        [96, 0.0096, 80, 110, 25, 74, 139, 25],
        [98.9, 0.0109, 100.7, 111.6, 23.3, 73.7, 147.8, 19.7],
        (1, 250, 250),
        2.3,
    ),
    "Lanczos1": (*_LANCZOS, (0, 1.15, 24), 9e-14),
    "Lanczos2": (*_LANCZOS, (0, 1.15, 24), 1e-6),
    "Misra1b": ([500, 1e-4], [300, 2e-4], [338, 3.9e-4], (77, 760, 14), 0.08),
    "Misra1c": ([500, 1e-4], [600, 2e-4], [636.4, 2.08e-4], (77, 760, 14), 0.06),
    "Misra1d": ([500, 1e-4], [450, 3e-4], [437.4, 3.02e-4], (77, 760, 14), 0.07),
    "Rat42": ([100, 1, 0.1], [75, 2.5, 0.07], [72.46, 2.618, 0.0674], (9, 79, 9), 1.2),
    "Rat43": ([100, 10, 1, 1], [700, 5, 0.75, 1.3], [699.6, 5.277, 0.76, 1.279], (1, 15, 15), 28),
    "Roszman1": (
        [0.1, -1e-5, 1000, -100],
        [0.2, -5e-6, 1200, -150],
        [0.202, -6.2e-6, 1204, -181.3],
        (-4868, -464, 25),
        0.0049,
    ),
    "Thurber": (
        [1000, 1000, 400, 40, 0.7, 0.3, 0.03],
        [1300, 1500, 500, 75, 1, 0.4, 0.05],
        [1288.14, 1491.08, 583.238, 75.4166, 0.966295, 0.397973, 0.0497273],
        (-3.067, 2.2, 37),
        13.7,
    ),
}


def simulate(name, seed=0):
    """Data whose noise is orthogonal to the model's slopes, so that the chosen solution is the exact one."""
    *starts, solution, span, scatter = SIMULATED[name]
    solution, x = np.array(solution, float), np.linspace(*span)
    model = MODELS[name]
    slopes = np.transpose(
        [model(solution + 1e-100j * unit, x).imag * 1e100 for unit in np.eye(len(solution))]
    )
    q, r = np.linalg.qr(slopes)
    noise = np.random.default_rng(seed).normal(size=len(x)) * abs(model(solution, x)) ** 0.5
    noise -= q @ (q.T @ noise)
    noise *= scatter * np.sqrt(len(x) - len(solution)) / np.linalg.norm(noise)
    deviations = scatter * np.linalg.norm(np.linalg.inv(r), axis=1)
    return Problem(name, np.array(starts, float), solution, deviations, x, model(solution, x) + noise)


def digits(found, true):
    """The fewest correct digits, up to the 11 that NIST prints."""
    return float(-np.log10(max(np.max(abs(found / true - 1)), 1e-11)))
