"""The problems of Moré, Garbow and Hillstrom (1981) that are given by formulas alone.

Each has residuals, a start, and the published sums of squares at its local minima.
"""

import numpy as np
from numpy import cos, exp, sin, sqrt

import graphnn as gn

PROBLEMS = {}


def problem(start, *minima):
    def register(residuals):
        PROBLEMS[residuals.__name__] = (residuals, np.array(start, float), minima)
        return residuals

    return register


def error_of(name, farther=1):
    residuals, start, _ = PROBLEMS[name]
    return sum(np.sum(r**2) for r in residuals(gn.Parameter("x", farther * start)))


def is_solved(name, error):
    return any(abs(error - least) <= 1e-5 * least + 1e-20 for least in PROBLEMS[name][2])


def counted(n):
    return np.arange(1.0, n + 1)


@problem([-1.2, 1] * 5, 0)
def rosenbrock(x):
    return 10 * (x[1::2] - x[::2] ** 2), 1 - x[::2]


@problem([0.5, -2], 0, 48.9842)
def freudenstein_roth(x):
    return x[0] - 13 + ((5 - x[1]) * x[1] - 2) * x[1], x[0] - 29 + ((x[1] + 1) * x[1] - 14) * x[1]


@problem([0, 1], 0)
def powell_badly_scaled(x):
    return 1e4 * x[0] * x[1] - 1, exp(-x[0]) + exp(-x[1]) - 1.0001


@problem([1, 1], 0)
def brown_badly_scaled(x):
    return x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2


@problem([1, 1], 0)
def beale(x):
    return [y - x[0] * (1 - x[1] ** i) for i, y in enumerate([1.5, 2.25, 2.625], 1)]


@problem([0.3, 0.4], 124.362)
def jennrich_sampson(x):
    i = counted(10)
    return [2 + 2 * i - exp(i * x[0]) - exp(i * x[1])]


@problem([-1, 0, 0], 0)
def helical_valley(x):
    turn = np.arctan(x[1] / x[0]) / (2 * np.pi) + np.where(x[0] < 0, 0.5, 0)
    return 10 * (x[2] - 10 * turn), 10 * (sqrt(x[0] ** 2 + x[1] ** 2) - 1), x[2]


@problem([5, 2.5, 0.15], 0)
def gulf(x):
    t = counted(99) / 100
    return [exp(-(abs(25 + (-50 * np.log(t)) ** (2 / 3) - x[1]) ** x[2]) / x[0]) - t]


@problem([0, 10, 20], 0)
def box(x):
    t = counted(10) / 10
    return [exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (exp(-t) - exp(-10 * t))]


@problem([3, -1, 0, 1], 0)
def powell_singular(x):
    return x[0] + 10 * x[1], 5**0.5 * (x[2] - x[3]), (x[1] - 2 * x[2]) ** 2, 10**0.5 * (x[0] - x[3]) ** 2


@problem([-3, -1, -3, -1], 0)
def wood(x):
    valleys = 10 * (x[1] - x[0] ** 2), 90**0.5 * (x[3] - x[2] ** 2)
    return *valleys, 1 - x[::2], 10**0.5 * (x[1] + x[3] - 2), (x[1] - x[3]) / 10**0.5


@problem([25, 5, -5, -1], 85822.2)
def brown_dennis(x):
    t = counted(20) / 5
    return [(x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2]


@problem([1, 2, 1, 1, 1, 1], 0, 5.65565e-3)
def biggs(x):
    t = counted(13) / 10
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return [x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y]


@problem([0] * 12, 4.72238e-10)
def watson(x):
    powers = np.vander(counted(29) / 29, 12, increasing=True)
    return (powers[:, :-1] * counted(11)) @ x[1:] - (powers @ x) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1


@problem(counted(10), 7.08765e-5)
def penalty_1(x):
    return 1e-5**0.5 * (x - 1), np.sum(x**2) - 0.25


@problem([0.5] * 10, 2.93660e-4)
def penalty_2(x):
    grown, aim = exp(x / 10), exp(counted(10) / 10)
    pairs, singles = grown[1:] + grown[:-1] - aim[1:] - aim[:-1], grown[1:] - exp(-0.1)
    return x[0] - 0.2, 1e-5**0.5 * pairs, 1e-5**0.5 * singles, counted(10)[::-1] @ x**2 - 1


@problem(1 - counted(10) / 10, 0)
def variably_dimensioned(x):
    weighted = counted(10) @ (x - 1)
    return x - 1, weighted, weighted**2


@problem([0.1] * 10, 0, 2.79506e-5)
def trigonometric(x):
    return [10 - np.sum(cos(x)) + counted(10) * (1 - cos(x)) - sin(x)]


@problem([0.5] * 10, 0, 1)
def brown_almost_linear(x):
    return x[:-1] + np.sum(x) - 11, np.prod(x) - 1


_GRID = counted(10) / 11
_BELOW, _ABOVE = np.eye(10, k=-1), np.eye(10, k=1)


@problem(_GRID * (_GRID - 1), 0)
def boundary_value(x):
    return [2 * x - (_BELOW + _ABOVE) @ x + (x + _GRID + 1) ** 3 / 242]


@problem(_GRID * (_GRID - 1), 0)
def integral_equation(x):
    kernel = np.minimum.outer(_GRID, _GRID) * (1 - np.maximum.outer(_GRID, _GRID))
    return [x + kernel @ (x + _GRID + 1) ** 3 / 22]


@problem([-1] * 10, 0)
def broyden_tridiagonal(x):
    return [(3 - 2 * x) * x - (_BELOW + 2 * _ABOVE) @ x + 1]


@problem([-1] * 10, 0)
def broyden_banded(x):
    band = sum(np.eye(10, k=k) for k in (-5, -4, -3, -2, -1, 1))
    return [x * (2 + 5 * x**2) + 1 - band @ (x * (1 + x))]


@problem([1] * 10, 10)
def linear_full_rank(x):
    return [(np.eye(20, 10) - 0.1) @ x - 1]


@problem([1] * 10, 20 * 19 / 82)
def linear_rank_1(x):
    return [counted(20) * (counted(10) @ x) - 1]


@problem([1] * 10, 454 / 74)
def linear_rank_1_with_zeros(x):
    return [np.r_[0, counted(18), 0] * (counted(10)[1:-1] @ x[1:-1]) - 1]


@problem(counted(8) / 9, 3.51687e-3)
def chebyquad(x):
    polynomials = [1, 2 * x - 1]
    for _ in range(7):
        polynomials.append(2 * polynomials[1] * polynomials[-1] - polynomials[-2])
    return [np.sum(polynomials[i]) / 8 + (0 if i % 2 else 1 / (i * i - 1)) for i in range(1, 9)]
