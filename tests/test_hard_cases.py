"""Points at which derivatives commonly come out as NaN or a silent zero. Any warning fails a test."""

import math

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import graphnn as gn

INF, LN2 = np.inf, math.log(2)
TINY = 4.248354255291589e-18  # σ′(40), and e⁻⁴⁰ to all its digits
σ, norm = gn.logistic, np.linalg.norm


def close(actual, expected):
    assert_allclose(actual, np.broadcast_to(expected, np.shape(actual)), rtol=1e-13, atol=0, equal_nan=False)


def every_way(y, x):
    """The gradient and the Hessian in each mix of modes, and the Hessian's diagonal."""
    units = np.eye(x.size).reshape(x.size, *x.shape)

    def forward(node):
        return np.stack([gn.jvp(node, {x: unit}) for unit in units], -1).reshape(node.shape + x.shape)

    def reverse(node):
        return np.stack([gn.grad(part, x) for part in node.ravel()]).reshape(node.shape + x.shape)

    gradients = [gn.grad(y, x), forward(y)]
    hessians = [mode(gradient) for gradient in gradients for mode in (forward, reverse)]
    products = np.stack([gn.hvp(y, {x: unit})[x] for unit in units]).reshape(x.shape * 2)
    return [*gradients, gn.jacobian(y, x)], [*hessians, gn.hessian(y, x), products], gn.second(y, x)


def check(function, point, gradient, hessian, backend):
    """A Hessian given in the shape of the point is diagonal."""
    x = gn.Input("x", np.shape(point))
    gradients, hessians, diagonal = every_way(function(x), x)
    hessian = np.asarray(hessian, float)
    if hessian.ndim < 2 * x.ndim:
        hessian = np.diag(np.broadcast_to(hessian, x.shape).ravel())
    hessian = hessian.reshape(x.size, x.size)
    run = gn.compile([diagonal, *gradients, *hessians], backend)
    for fed in (point, [point] * 3):
        found = run(x=fed)
        close(found[0], np.diag(hessian).reshape(x.shape))
        for result in found[1:4]:
            close(result, gradient)
        for result in found[4:]:
            close(result, hessian.reshape(x.shape * 2))


def table(**rows):
    return pytest.mark.parametrize(
        ("function", "point", "gradient", "hessian"), rows.values(), ids=list(rows)
    )


SHARE = np.array([[1, -1], [-1, 1]])


@table(
    where=(lambda x: np.where(x > 0, np.sqrt(x), 0), -4, 0, 0),
    overflow=(lambda x: np.where(x > 1, 7, np.exp(x)), 1000, 0, 0),
    series=(lambda x: np.where(abs(x) < 1e-3, 1 + x / 2 + x**2 / 6, np.expm1(x) / x), 0, 1 / 2, 1 / 3),
    nested=(lambda x: np.sin(np.where(x > 0, np.where(x > 1, x, np.log(x)) * np.sqrt(x), x)), 0, 1, 0),
    cases=(lambda x: gn.cases((x > 0, np.log(x)), (x < 0, 1 / x), otherwise=x**2), 0, 0, 2),
    select=(lambda x: np.select([x > 0], [x * np.log(x)], 3 * x), 0, 3, 0),
    maximum=(lambda x: 1 / np.maximum(1e-200, x), 0, 0, 0),
    minimum=(lambda x: np.minimum(1 / x, 5), 0, 0, 0),
    clip=(lambda x: np.sqrt(np.clip(x, 0, 1)), -1, 0, 0),
    relu=(lambda x: np.sqrt(gn.relu(x)), -1, 0, 0),
    fmax=(lambda x: np.fmax(np.sqrt(x), x), -1, 1, 0),
    nan_to_num=(lambda x: np.nan_to_num(np.sqrt(x)), -1, 0, 0),
    floor=(lambda x: np.sqrt(np.floor(x)) + x, 0.5, 1, 0),
    stop_gradient=(lambda x: gn.stop_gradient(np.sqrt(x)) + x**2, 0, 0, 2),
    index=(lambda x: np.sqrt(x)[1], (0, 4), (0, 1 / 4), (0, -1 / 32)),
    fancy=(lambda x: np.sqrt(x)[[1, 1]].sum(), (0, 4), (0, 1 / 2), (0, -1 / 16)),
    argmax=(lambda x: np.sqrt(x)[x.argmax()], (0, 4), (0, 1 / 4), (0, -1 / 32)),
    max=(lambda x: np.log(x).max(), (0, 4), (0, 1 / 4), (0, -1 / 16)),
    min=(lambda x: (1 / x).min(), (0, 2), (0, -1 / 4), (0, 1 / 4)),
    sort=(lambda x: np.sort(np.sqrt(x))[-1], (4, 0), (1 / 4, 0), (-1 / 32, 0)),
    cumsum=(lambda x: np.sqrt(x).cumsum()[0], (4, 0), (1 / 4, 0), (-1 / 32, 0)),
    cumprod=(lambda x: np.sqrt(x).cumprod()[0], (4, 0), (1 / 4, 0), (-1 / 32, 0)),
    concatenate=(lambda x: np.hstack([np.sqrt(x), x**2])[1], 0, 0, 2),
    pad=(lambda x: np.sqrt(np.pad(x, 1)).sum(), (4,), 1 / 4, -1 / 32),
    diag=(lambda x: np.sqrt(np.diag(x)).sum(), (4, 4), 1 / 4, -1 / 32),
    trace=(lambda x: np.trace(np.sqrt(x)), 4 * np.eye(2), np.eye(2) / 4, -np.eye(2) / 32),
    tril=(lambda x: np.tril(np.sqrt(x)).sum(), 4 * np.tri(2), np.tri(2) / 4, -np.tri(2) / 32),
    assign=(lambda x: gn.assign(np.sqrt(x), 0, 1).sum(), (0, 4), (0, 1 / 4), (0, -1 / 32)),
    assign_many=(lambda x: gn.assign(np.sqrt(x), [0, 0], 1).sum(), (0, 4), (0, 1 / 4), (0, -1 / 32)),
    product=(lambda x: (np.sqrt(x)[:, None] @ np.ones((1, 2)))[1, 0], (0, 4), (0, 1 / 4), (0, -1 / 32)),
    inverse=(
        lambda x: np.where(x[0] != 0, np.linalg.inv(np.diag(x)).sum(), x[1] ** 2),
        (0, 1),
        (0, 2),
        (0, 2),
    ),
    cholesky=(lambda x: np.where(x > 0, np.linalg.cholesky(x.reshape(1, 1))[0, 0], x), -1, 1, 0),
    stacked_inverse=(lambda x: np.linalg.inv(x.reshape(2, 1, 1))[1, 0, 0], (0, 2), (0, -1 / 4), (0, 1 / 4)),
    logsumexp=(gn.logsumexp, (-INF, 2), (0, 1), 0),
    softmax=(lambda x: gn.softmax(x)[1], (-INF, 2), 0, 0),
    log_softmax=(lambda x: gn.log_softmax(x)[1], (-INF, 2), 0, 0),
    label=(lambda x: gn.cross_entropy(x, 1), (-INF, 2), 0, 0),
    distribution=(lambda x: gn.cross_entropy(x, [0, 1]), (-INF, 2), 0, 0),
    impossible_state=(lambda x: np.logaddexp(gn.logsumexp(x + np.full(2, -INF)), x), 1, 1, 0),
    logaddexp=(lambda x: np.logaddexp(np.logaddexp(x - INF, x - INF), x), 1, 1, 0),
    xlogy=(lambda x: scipy.special.xlogy(0, x), 0, 0, 0),
)
def test_what_is_not_used_poisons_nothing(function, point, gradient, hessian, backend):
    check(function, point, gradient, hessian, backend)


def test_an_unselected_row_poisons_no_total(backend):
    x, w = gn.Input("x", 2), gn.Parameter("w", [1.0, 1.0])
    e = gn.total(np.where(np.all(x > 0), np.log(x) @ w, 0))
    squared = gn.total(np.where(np.all(x > 0), (np.log(x) @ w) ** 2 / 2, 0))
    outputs = [gn.grad(e, w), gn.second(squared, w), gn.hessian(squared, w)]
    found = gn.compile(outputs, backend)(x=[[1, 2], [-1, 3]])
    for result, expected in zip(found, [(0, LN2), (0, LN2**2), np.diag([0, LN2**2])], strict=True):
        close(result, expected)


@pytest.mark.parametrize(
    ("function", "truth"),
    [
        (lambda x: np.sqrt(x) ** 2, 1),
        (lambda x: np.sqrt(x) * np.sin(np.sqrt(x)), 1),
        (lambda x: np.cbrt(x) ** 3, 1),
        (lambda x: np.exp(np.log(x)), 1),
        (lambda x: np.cos(np.sqrt(x)), -0.5),
    ],
)
def test_zero_times_infinity_is_never_a_silent_zero(function, truth, backend):
    x = gn.Input("x")
    y = function(x)
    for found in gn.compile([gn.grad(y, x), gn.jvp(y, {x: 1})], backend).evaluate({x: 0}, warn=False):
        assert np.isnan(found) or found == truth


def test_a_smooth_function_of_a_norm_never_has_a_silently_flat_hessian(backend):
    x = gn.Input("x", 2)
    [found] = gn.compile(gn.hessian(np.cos(norm(x)), x), backend).evaluate({x: [0, 0]}, warn=False)
    assert np.isnan(found).all()


ADJUGATE_BEND = np.fliplr(np.diag([1, -1, -1, 1]))


@table(
    polynomial=(lambda x: x**0 + x**1 + x**2, 0, 1, 2),
    array_of_powers=(lambda x: (x ** np.arange(4)).sum(), 0, 1, 2),
    negative_base=(lambda x: x ** gn.Parameter("y", 3), -2, 12, -12),
    parameter_powers=(lambda x: (x ** gn.Parameter("y", [0, 1, 2])).sum(), 0, 1, 2),
    zero_base=(lambda y: 0**y, 2, 0, 0),
    zero_base_both=(lambda x: x[0] ** x[1], (0, 3), 0, 0),
    polyval=(lambda x: np.polyval([3, 2, 1], x), 0, 2, 6),
    prod=(np.prod, (3, 0, 5), (0, 15, 0), [[0, 5, 0], [5, 0, 3], [0, 3, 0]]),
    prod_two_zeros=(np.prod, (0, 0, 5), 0, [[0, 5, 0], [5, 0, 0], [0, 0, 0]]),
    cumprod=(lambda x: x.cumprod().sum(), (3, 0, 5), (1, 18, 0), [[0, 6, 0], [6, 0, 3], [0, 3, 0]]),
    weighted_product=(lambda x: gn.weighted_product(x, [1, 2]), (3, 0), 0, (0, 6)),
    det_singular=(lambda x: np.linalg.det(x.reshape(2, 2)), (1, 2, 2, 4), (4, -2, -2, 1), ADJUGATE_BEND),
    det_zero=(lambda x: np.linalg.det(x.reshape(2, 2)), (0, 0, 0, 0), 0, ADJUGATE_BEND),
    norm_squared=(lambda x: norm(x) ** 2, (0, 0, 0), 0, 2),
    norm_times_norm=(lambda x: norm(x) * norm(x), (0, 0), 0, 2),
    norms_squared=(lambda x: (norm(x[None], axis=1, keepdims=True) ** 2).sum(), (0, 0), 0, 2),
    hypot_squared=(lambda x: np.square(np.hypot(*x)), (0, 0), 0, 2),
    std_squared=(lambda x: x.std() ** 2, (1, 1), 0, SHARE / 2),
    max=(np.max, (4, 4, 1), (0.5, 0.5, 0), 0),
    min=(np.min, (1, 1, 1), 1 / 3, 0),
    maximum=(lambda x: np.maximum(*x), (4, 4), 0.5, 0),
    maximum_of_itself=(lambda x: np.maximum(x, x) ** 2, 4, 8, 2),
    fuzzy=(lambda x: gn.fuzzy.AND(*x), (0.5, 0.5, 0.5), 1 / 3, 0),
    clip=(lambda x: np.clip(x, 0, 1), 1, 0.5, 0),
    abs=(abs, 0, 0, 0),
    relu=(gn.relu, 0, 0, 0),
    abs_squared=(lambda x: abs(x) ** 2, 0, 0, 2),
    scaled_abs_squared=(lambda x: (abs(x) / 2) ** 2 + (3 * abs(x)) ** 2, 0, 0, 18.5),
    gaussian_kernel=(lambda x: np.exp(-((norm(x) / 2) ** 2)), (0, 0), 0, -1 / 2),
    safe_softplus=(lambda x: np.maximum(0, x) + np.log1p(np.exp(-abs(x))), 0, 1 / 2, 1 / 4),
    safe_softplus_relu=(lambda x: np.log(1 + np.exp(-abs(x))) + gn.relu(x), 0, 1 / 2, 1 / 4),
    safe_entropy=(lambda x: np.maximum(x, 0) - x * 0.25 + np.log1p(np.exp(-abs(x))), 0, 1 / 4, 1 / 4),
    error=(lambda x: gn.error(x, 3), 3, 0, 1),
    softplus=(gn.softplus, 0, 1 / 2, 1 / 4),
    logaddexp=(lambda x: np.logaddexp(*x), (0, 0), 1 / 2, SHARE / 4),
    logsumexp=(gn.logsumexp, (7, 7), 1 / 2, SHARE / 4),
    cross_entropy=(lambda x: gn.cross_entropy(x, 1), (7, 7), (1 / 2, -1 / 2), SHARE / 4),
    sinc=(np.sinc, 0, 0, -(np.pi**2) / 3),
)
def test_powers_products_and_kinks(function, point, gradient, hessian, backend):
    check(function, point, gradient, hessian, backend)


def test_four_orders_at_zero(backend):
    x = gn.Input("x")
    orders = [np.exp(x**2)]
    for _ in range(4):
        orders.append(gn.grad(orders[-1], x))
    close(gn.compile(orders[1:], backend)(x=0), [0, 2, 0, 12])


def test_det_has_its_third_derivative_at_the_zero_matrix(backend):
    t = gn.Input("t")
    y = np.linalg.det(t * np.array([[2, 1, 0], [0, 3, 1], [0, 0, 1]]))
    close(gn.compile(gn.grad(gn.second(y, t), t), backend)(t=0), 36)


@table(
    logistic=(σ, 40, TINY, -TINY),
    logistic_low=(σ, -40, TINY, TINY),
    expit=(scipy.special.expit, 40, TINY, -TINY),
    tanh=(np.tanh, 20, 1.699341702116636e-17, -2 * 1.699341702116636e-17),
    tanh_far=(np.tanh, 800, 0, 0),
    softplus=(gn.softplus, 40, 1, TINY),
    written_logistic=(lambda x: 1 / (1 + np.exp(-x)), -800, 0, 0),
    written_softplus=(lambda x: np.log(1 + np.exp(x)), 800, 1, 0),
    log_of_complement=(lambda s: -np.log(1 - σ(s)), 40, 1, TINY),
    softmax=(lambda x: gn.softmax(x)[0], (40, 0), (TINY, -TINY), -TINY * SHARE),
    logsumexp=(gn.logsumexp, (1040, 1000), (1, TINY), TINY * SHARE),
    label=(lambda x: gn.cross_entropy(x, 0), (40, 0), (-TINY, TINY), TINY * SHARE),
    distribution=(lambda x: gn.cross_entropy(x, [1, 0]), (40, 0), (-TINY, TINY), TINY * SHARE),
    logaddexp=(lambda x: np.logaddexp(*x), (1040, 1000), (1, TINY), TINY * SHARE),
    expm1=(np.expm1, -40, TINY, TINY),
    quotient=(lambda y: 1e200 / y, 1e160, -1e-120, 2e-280),
    arctan=(np.arctan, 1e100, 1e-200, -2e-300),
    arcsinh=(np.arcsinh, 1e200, 1e-200, 0),
    arccosh=(np.arccosh, 1e200, 1e-200, 0),
    arctan2=(lambda x: np.arctan2(x, 1e200), 1e200, 0.5e-200, 0),
    hypot=(lambda x: np.hypot(x, 1), 1e10, 1, 1e-30),
    log=(np.log, 1e150, 1e-150, -1e-300),
    sqrt=(np.sqrt, 1e-200, 0.5e100, -0.25e300),
)
def test_saturation(function, point, gradient, hessian, backend):
    check(function, point, gradient, hessian, backend)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_norm_whose_squares_are_out_of_range(scale, backend):
    x = gn.Input("x", 2)
    y = norm(x)
    found = gn.compile([y / scale, *gn.grad(y, x), gn.jvp(y, {x: [1, 0]})], backend)(x=[3 * scale, 4 * scale])
    close(found, [5, 0.6, 0.8, 0.6])


def test_a_quotient_of_tiny_numbers(backend):
    x, y = gn.Input("x"), gn.Input("y")
    run = gn.compile([gn.grad(x / y, y), gn.jvp(x / y, {y: 1})], backend)
    close(run(x=1e-200, y=1e-200), -1e200)


def test_a_trace_is_as_stable():
    s = gn.Input("s")
    e = -np.log(1 - σ(s))
    traced = gn.trace(e, {"s": 50}, order=2)
    close([traced.value[e], traced.grad[s], traced.second[s]], [50, 1, math.exp(-50)])


@table(
    repeated_index=(lambda x: np.sum(x[[1, 1, 0]]) ** 2, (1, 1), (6, 12), [[2, 4], [4, 8]]),
    broadcast=(lambda s: np.sum(s * [1, 2, 3]) ** 2 / 2, 1, 36, 36),
    tile=(lambda x: np.tile(x, 3).sum() ** 2, (1,), 18, 18),
    integer=(lambda x: 1 / x, 2, -0.25, 0.25),
    integer_power=(lambda x: x**-1, np.int8(2), -0.25, 0.25),
    single_precision=(lambda x: x * x * x, np.float32(3), 27, 18),
    boolean=(lambda x: x * x + x, True, 3, 2),
    empty=(lambda x: x[:0].sum() + x[:0].prod() * x[0] ** 2, (3,), 6, 2),
)
def test_indexing_broadcasting_and_types(function, point, gradient, hessian, backend):
    check(function, point, gradient, hessian, backend)


@pytest.mark.parametrize(
    ("attempt", "advice"),
    [
        (lambda x: np.ones(2).dot(x), "c @ x"),
        (np.asarray, "gn.array"),
        (lambda x: np.array([x[0], x[1]]), "gn.array"),
        (lambda x: np.array([x[0], x[1]], dtype=object), "gn.array"),
        (lambda x: math.sin(x[0]), "np.sin"),
        (lambda x: np.zeros(2).__setitem__(0, x[0]), "gn.assign"),
        (lambda x: np.zeros(2).__setitem__(slice(None), x), "gn.assign"),
        (lambda x: np.zeros_like(x).__setitem__(0, 1), "gn.assign"),
        (lambda x: np.zeros(2).__iadd__(x), "a = a + x"),
        (lambda x: np.zeros(2)[x.argmax()], "gn.constant"),
        (lambda x: max(x), "np.maximum"),
        (lambda x: x[x > 0], "np.where"),
    ],
)
def test_what_would_drop_a_derivative_names_the_alternative(attempt, advice):
    with pytest.raises((TypeError, ValueError)) as raised:
        attempt(gn.Input("x", 2))
    assert advice in str(raised.value.__cause__ or raised.value)


@pytest.mark.parametrize("bad", [3, -4, 2**40])
@pytest.mark.parametrize(
    "use",
    [
        lambda w, i: w[i],
        lambda w, i: np.take(w, i),
        lambda w, i: gn.assign(w, i, 0).sum(),
        lambda w, i: gn.assign(w, [i, 0], 0).sum(),
        gn.cross_entropy,
    ],
)
def test_an_index_out_of_range_names_input_and_row(use, bad, backend):
    w, i = gn.Parameter("w", [1.0, 2.0, 3.0]), gn.Input("i", dtype=int)
    y = use(w, i)
    for output in (y, gn.grad(gn.total(y**2), w)):
        with pytest.raises(IndexError, match=rf"{bad:g}.*Input 'i' in row 2".replace("+", r"\+")):
            gn.compile(output, backend)(i=[0, 1, bad, 2])


def test_a_negative_index_wraps_but_a_negative_label_does_not(backend):
    w, i = gn.constant([1.0, 2.0, 3.0]), gn.Input("i", dtype=int)
    close(gn.compile(w[i], backend)(i=[-1, 0]), [3, 1])
    with pytest.raises(IndexError, match="Input 'i' in row 0"):
        gn.compile(gn.cross_entropy(w, i), backend)(i=[-1, 0])
