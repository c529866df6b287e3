"""References in mpmath, which share no code with the engine."""

import mpmath as mp
import numpy as np

DIGITS = 60


def exactly(array):
    """An array of mpmath numbers, on which most NumPy functions work as they are."""
    return np.vectorize(mp.mpf, otypes=[object])(np.asarray(array, float))


def is_exact(array):
    return isinstance(array, mp.mpf) or (isinstance(array, np.ndarray) and array.dtype == object)


def either(usual, exact):
    """A function that is `exact` on mpmath numbers, and `usual` on floats and nodes."""
    return lambda *args, **kwargs: (exact if any(map(is_exact, args)) else usual)(*args, **kwargs)


def _on_matrices(function, signature):
    def one(*matrices):
        result = function(*[mp.matrix(matrix.tolist()) for matrix in matrices])
        return np.array(result.tolist(), object) if isinstance(result, mp.matrix) else result

    return np.vectorize(one, otypes=[object], signature=signature)


def _leibniz(a):
    """A determinant by expansion: mpmath's own rounds a nearly singular one to 0."""
    if not len(a):
        return 1
    return sum((-1) ** j * a[0, j] * _leibniz(np.delete(a[1:], j, 1)) for j in range(len(a)))


def _cholesky(a):
    symmetric = mp.matrix([[a[max(i, j), min(i, j)] for j in range(a.rows)] for i in range(a.rows)])
    return mp.cholesky(symmetric)


exp = either(np.exp, np.vectorize(mp.exp, otypes=[object]))
log = either(np.log, np.vectorize(mp.log, otypes=[object]))
inv = either(np.linalg.inv, _on_matrices(mp.inverse, "(n,n)->(n,n)"))
det = either(np.linalg.det, np.vectorize(_leibniz, otypes=[object], signature="(n,n)->()"))
cholesky = either(np.linalg.cholesky, _on_matrices(_cholesky, "(n,n)->(n,n)"))
solve = either(np.linalg.solve, lambda a, b: inv(a) @ b)


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def slope_and_bend(function, step=None):
    """The first two derivatives at 0, by central differences at a precision that leaves them exact."""
    step = step or mp.mpf(10) ** (-mp.mp.dps // 3)
    below, middle, above = function(-step), function(mp.mpf(0)), function(step)
    return (above - below) / (2 * step), (above - 2 * middle + below) / step**2
