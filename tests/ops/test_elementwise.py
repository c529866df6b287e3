"""Every elementwise operation in the table. A new one is tested here without a line being added."""

import itertools
import warnings

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import graphnn as gn
from graphnn.ops import OPERATIONS, bits
from graphnn.ops.exponential import decay, exp_in_range
from tests.ops.exact import DIGITS, logistic, slope_and_bend

MACHINE_STEPS = {op for op in vars(bits).values() if isinstance(op, gn.Elementwise)} | {decay, exp_in_range}
"""These act on bit patterns, or on a reduced range. The lowered forms that are made of them are tested instead."""

TABLE = [op for op in OPERATIONS.values() if isinstance(op, gn.Elementwise) and op not in MACHINE_STEPS]
TABLE.remove(OPERATIONS["selected"])  # it asks about masks, not about values
TABLE.remove(OPERATIONS["position"])  # it raises for a bad index: see the hard cases

# Where mpmath has no function of the operation's name or C name.
MATHEMATICS = {
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: x - y,
    "multiply": lambda x, y: x * y,
    "chain": lambda x, y: x * y,
    "divide": lambda x, y: x / y,
    "negative": lambda x: -x,
    "positive": lambda x: x,
    "absolute": abs,
    "square": lambda x: x * x,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "copysign": lambda x, y: abs(x) * mp.sign(y),
    "maximum": max,
    "minimum": min,
    "where": lambda condition, x, y: x if condition else y,
    "heaviside": lambda x, at_zero: mp.mpf(x > 0) if x else at_zero,
    "remainder": lambda x, y: x - y * mp.floor(x / y),
    "fmod": lambda x, y: x - y * int(x / y),
    "relu": lambda x: max(x, 0),
    "logistic": logistic,
    "logistic_slope": lambda x: logistic(x) * logistic(-x),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "sech_squared": lambda x: mp.sech(x) ** 2,
    "one_minus_square": lambda x: 1 - x * x,
    "arctan_slope": lambda x: 1 / (1 + x * x),
    "direction_cosine": lambda x, y: x / mp.hypot(x, y),
    "rescued_sqrt": lambda square, rescue: mp.sqrt(square),
    "scaled_sqrt": lambda square, scale: scale * mp.sqrt(square),
    "arcsin": mp.asin,
    "arccos": mp.acos,
    "arctan": mp.atan,
    "arctan2": mp.atan2,
    "arctanh": mp.atanh,
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "logaddexp": lambda x, y: mp.log(mp.exp(x) + mp.exp(y)),
    "logaddexp2": lambda x, y: mp.log(2**x + 2**y, 2),
    "logit": lambda x: mp.log(x / (1 - x)),
    "ndtr": mp.ncdf,
    "ndtri": lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1),
    "erfcinv": lambda x: mp.erfinv(1 - x),
    "gammaln": lambda x: mp.loggamma(x).real,
    "betaln": lambda a, b: mp.log(abs(mp.beta(a, b))),
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
}

ORDINARY = [-2.3, -0.61, 0.17, 0.74, 1.45, 3.3]
EXTREME = [
    -1e50,
    -700.5,
    -40.5,
    -1 + 2.0**-40,
    -1e-9,
    1e-50,
    1e-9,
    1 - 2.0**-40,
    1 + 2.0**-40,
    30.5,
    700.5,
    1e50,
]
FIRST_OPERANDS = {"polygamma": [0, 1, 2], "where": [0, 1], "rescued_sqrt": [0.17, 3.3]}
FAR_DIGITS = 480
AWKWARD = [0.0, -0.0, 5e-324, -5e-324, 1e-310, 0.1, 0.5, 1, -1, 2, -2.5, 3, 710.2, -745, 1e9, 1e300, -1.7e308]
AWKWARD += [np.inf, -np.inf, np.nan]


def by_name(ops):
    return pytest.mark.parametrize("op", ops, ids=[op.name for op in ops])


def arity(op):
    return op.arity or 3


def mathematics(op):
    found = MATHEMATICS.get(op.name) or getattr(mp, op.name, None) or getattr(mp, op.c_name or "", None)
    return None if found is None else lambda *point: mp.mpf(1) * found(*point)


def quietly(function, *arrays):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return np.asarray(function(*arrays), float)


def grid(op, values):
    """All combinations, as an array for each operand, where the operation has a finite value."""
    columns = [FIRST_OPERANDS.get(op.name, values)]
    columns += [np.multiply(values, 1.0 + 0.13 * place) for place in range(1, arity(op))]
    points = np.array(list(itertools.product(*columns)), float)
    return points[np.isfinite(quietly(op.value, *points.T))]


def engine_derivatives(op, points, backend):
    """For each operand, its first derivative by both modes, and its second in each mix of them."""
    inputs = [gn.Input(f"x{place}") for place in range(arity(op))]
    y, outputs = op(*inputs), []
    for x in inputs:
        first = [gn.grad(y, x), gn.jvp(y, {x: 1})]
        outputs += [
            *first,
            gn.second(y, x),
            *[gn.grad(d, x) for d in first],
            *[gn.jvp(d, {x: 1}) for d in first],
        ]
    feed = dict(zip(inputs, points.T, strict=True))
    found = np.reshape(gn.compile(outputs, backend).evaluate(feed, warn=False), (len(inputs), 7, -1))
    return found[:, :2], found[:, 2:]


def exact_derivatives(function, point, place, digits):
    def moved(t):
        return function(*[mp.mpf(x) + t * (i == place) for i, x in enumerate(point)])

    with mp.workdps(digits):
        return [float(d) for d in slope_and_bend(moved, mp.mpf(10) ** (-digits // 3))]


def rough_derivatives(op, point, place):
    """For an operation that mpmath does not know: differences of its own value, good to five digits."""
    step = np.eye(len(point))[place]
    return slope_and_bend(lambda t: op.value(*(point + float(t) * step)), 1e-4)


def check_derivatives(op, points, backend="numpy", digits=DIGITS):
    function = mathematics(op)
    first, second = engine_derivatives(op, points, backend)
    for place in range(op.name in ("polygamma", "where"), arity(op)):
        for row, point in enumerate(points):
            if op.name == "power" and place == 1 and point[0] < 0:
                continue  # a negative base has no powers nearby
            if function is None:
                expected, tolerance = rough_derivatives(op, point, place), {"rtol": 1e-5, "atol": 1e-5}
            else:
                expected = exact_derivatives(function, point, place, digits)
                tolerance = {"rtol": 2e-12, "atol": max(1e-300, 10.0 ** (5 - digits // 3))}
            for found, truth in zip((first, second), expected, strict=True):
                assert_allclose(
                    found[place, :, row], truth, **tolerance, err_msg=f"operand {place} at {point}"
                )


DIFFERENTIABLE = [op for op in TABLE if op.partials]


@by_name(DIFFERENTIABLE)
def test_derivatives_are_mpmaths_in_every_mix_of_modes(op):
    points = grid(op, ORDINARY)
    assert len(points) >= 2
    check_derivatives(op, points)


@by_name([op for op in DIFFERENTIABLE if arity(op) == 2 and mathematics(op) and op.name != "polygamma"])
def test_mixed_partials_are_mpmaths(op):
    x, y = gn.Input("x"), gn.Input("y")
    points = grid(op, ORDINARY[2:])
    found = gn.hessian(op(x, y), [x, y])(x=points[:, 0], y=points[:, 1])
    with mp.workdps(30):
        expected = [float(mp.diff(mathematics(op), tuple(point), (1, 1))) for point in points]
    assert_allclose(found[:, 0, 1], expected, rtol=1e-11, atol=1e-18)
    assert_allclose(found[:, 1, 0], expected, rtol=1e-11, atol=1e-18)


@by_name([op for op in DIFFERENTIABLE if arity(op) == 1 and mathematics(op)])
def test_no_rule_overflows_or_cancels_far_out(op):
    check_derivatives(op, grid(op, EXTREME), "native", digits=FAR_DIGITS)


def namesake(op):
    found = getattr(np, op.name, None) or getattr(scipy.special, op.name, None)
    return found if isinstance(found, np.ufunc) else None


@by_name(list(filter(namesake, TABLE)))
def test_numpy_and_scipy_reach_it_and_broadcast(op):
    function = namesake(op)
    shapes = [(2, 1), (3,), ()][: arity(op)]
    arrays = [np.resize(ORDINARY, shape) for shape in shapes]
    inputs = [gn.Input(f"x{place}", shape) for place, shape in enumerate(shapes)]
    node = function(*inputs)
    assert node.op is op
    [found] = gn.compile(node, "numpy").evaluate(dict(zip(inputs, arrays, strict=True)), warn=False)
    assert_allclose(found, quietly(function, *arrays), rtol=1e-14)


@by_name(TABLE)
def test_backends_give_numpys_value_on_awkward_numbers(op, backend):
    values = AWKWARD if arity(op) < 3 else [*AWKWARD[-6:], 0.0]
    points = np.array(list(itertools.product(values, repeat=arity(op))))[1 - len(values) ** arity(op) % 2 :]
    inputs = [gn.Input(f"x{place}") for place in range(arity(op))]
    feed = dict(zip(inputs, points.T, strict=True))  # an odd number of rows, strided
    [found] = gn.compile(op(*inputs) * 1.0, backend).evaluate(feed, warn=False)
    assert_allclose(found, quietly(op.value, *points.T), rtol=1e-14, atol=1e-307)


def spread(low, high, count=400):
    """Magnitudes spread evenly in their logarithms and in themselves, with both signs."""
    random = np.random.default_rng(0)
    sizes = np.concatenate(
        [np.exp(random.uniform(np.log(low), np.log(high), count)), random.uniform(0, 3, count)]
    )
    return sizes * random.choice([-1, 1], len(sizes))


NEAR_ZEROS_OF_WAVES = np.pi / 2 * np.array([*range(1, 40), 29, 29 * 2**10, 204551, 409102, 667544])
VECTOR_FUNCTIONS = {
    **dict.fromkeys(
        ["exp", "expm1", "tanh", "logistic", "softplus", "sinh", "cosh", "exp2"], spread(1e-20, 745)
    ),
    **dict.fromkeys(
        ["log", "log1p", "log2", "log10", "logit"],
        np.concatenate([spread(5e-324, 1e308), 1 + spread(1e-16, 1)]),
    ),
    **dict.fromkeys(
        ["sin", "cos", "tan", "arctan"],
        np.concatenate([spread(1e-9, 1e7), spread(1e7, 1e308, 20), NEAR_ZEROS_OF_WAVES]),
    ),
    **dict.fromkeys(["erf", "erfc"], np.concatenate([spread(1e-20, 30), spread(0.3, 30)])),
    **dict.fromkeys(
        ["arcsin", "arccos", "arctanh"], np.concatenate([spread(1e-20, 1), 1 - abs(spread(1e-16, 1))])
    ),
}


def worst_ulp(name, points, backend):
    op, x = OPERATIONS[name], gn.Input("x")
    points = points[np.isfinite(quietly(op.value, points))]
    found = gn.compile(op(x), backend)(x=points)
    with mp.workdps(40):
        truths = map(mathematics(op), map(mp.mpf, points))
        return max(
            abs(truth - value) / np.spacing(abs(float(truth)))
            for truth, value in zip(truths, found, strict=True)
        )


@pytest.mark.parametrize("backend", ["native", "compiled"])
@pytest.mark.parametrize("name", VECTOR_FUNCTIONS)
def test_vector_functions_are_within_4_ulp(name, backend):
    assert worst_ulp(name, VECTOR_FUNCTIONS[name], backend) <= 4


@pytest.mark.parametrize("backend", ["native", "compiled"])
@pytest.mark.parametrize("name", ["hypot", "arctan2"])
def test_vector_functions_of_two_are_within_4_ulp(name, backend):
    op, x, y = OPERATIONS[name], gn.Input("x"), gn.Input("y")
    first = np.concatenate([spread(1e-200, 1e200), spread(0.1, 10)])
    second = np.random.default_rng(1).permutation(first)
    with mp.workdps(40):
        truths = [float(mathematics(op)(mp.mpf(a), mp.mpf(b))) for a, b in zip(first, second, strict=True)]
    np.testing.assert_array_max_ulp(gn.compile(op(x, y), backend)(x=first, y=second), truths, 4)


def worst_ulp_of_power(backend, count=400):
    """Bases far from 1 and near it, with exponents that take the result to either side of e^±40."""
    bases = np.concatenate([abs(spread(1e-300, 1e300, count)), abs(1 + spread(1e-15, 0.5, count))])
    exponents = np.random.default_rng(1).uniform(-45, 45, len(bases)) / np.log(bases)
    found = gn.compile(gn.Input("x") ** gn.Input("y"), backend)(x=bases, y=exponents)
    with mp.workdps(40):
        truths = map(mp.power, bases, exponents)
        return max(abs(truth - value) / np.spacing(value) for truth, value in zip(truths, found, strict=True))


def test_power_is_within_4_ulp(backend):
    assert worst_ulp_of_power(backend) <= 4


def test_whole_powers_and_their_logarithms_are_exact(backend):
    x, y = gn.Input("x"), gn.Input("y")
    twos, tens = np.arange(-1074, 1024), np.arange(-307, 309)
    assert (gn.compile(np.exp2(x), backend)(twos) == np.ldexp(1.0, twos)).all()
    assert (gn.compile(np.log2(x), backend)(np.ldexp(1.0, twos)) == twos).all()
    assert (gn.compile(np.log10(x), backend)([float(f"1e{n}") for n in tens]) == tens).all()
    bases, exponents = np.mgrid[-20:21, :12].reshape(2, -1)
    power = gn.compile(x**y, backend)
    assert (power(x=bases, y=exponents) == bases**exponents).all()
    assert (power(x=spread(0.1, 50, 4000), y=1) == spread(0.1, 50, 4000)).all()
    assert (power(x=np.arange(100) ** 2, y=0.5) == np.arange(100)).all()


@pytest.mark.parametrize(
    ("name", "partials"),
    [
        ("tanh", lambda x, result: (1 - result,)),
        ("sin", lambda x, result: (np.cos(x) * (1 + 1e-10),)),
        ("exp", lambda x, result: (gn.stop_gradient(result),)),  # right at first order only
    ],
)
def test_a_wrong_rule_fails(name, partials):
    wrong = gn.Elementwise(name, getattr(np, name), partials)
    with pytest.raises(AssertionError):
        check_derivatives(wrong, grid(wrong, ORDINARY))


def test_a_rule_that_cancels_fails():
    naive = gn.Elementwise("expm1", np.expm1, lambda x, result: (result + 1,))
    check_derivatives(naive, grid(naive, ORDINARY))
    with pytest.raises(AssertionError):
        check_derivatives(naive, grid(naive, EXTREME), digits=FAR_DIGITS)


def test_an_operation_unknown_to_mpmath_is_checked_too():
    right = gn.Elementwise("cube", lambda x: x**3, lambda x, result: (3 * x**2,))
    wrong = gn.Elementwise("cube", lambda x: x**3, lambda x, result: (2 * x**2,))
    check_derivatives(right, grid(right, ORDINARY))
    with pytest.raises(AssertionError):
        check_derivatives(wrong, grid(wrong, ORDINARY))
