"""The one warning for a NaN or an infinity that reaches a result."""

import inspect
import warnings

import numpy as np
import pytest

import graphnn as gn


def message(outputs, backend, **feed):
    with warnings.catch_warnings(record=True, action="always") as caught:
        gn.compile(outputs, backend)(**feed)
    [warning] = caught
    assert warning.category is gn.NotFiniteWarning
    assert warning.filename == __file__
    return str(warning.message)


def here():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno}"


def test_it_names_node_pass_row_operands_and_line(backend):
    x = gn.Input("x")
    culprit, line = np.log(x - 1).named("surprise"), here()
    text = message([np.sin(culprit) + 1, culprit * 2], backend, x=[3, 2, -1.5, -7])
    for part in ("NaN", "'surprise'", "log", "forward pass", "row 2", "-2.5", line):
        assert part in text


@pytest.mark.parametrize(
    ("derive", "during"),
    [
        (gn.grad, "backward pass"),
        (lambda y, x: gn.jvp(y, {x: 1}), "tangent pass"),
        (gn.second, "second-derivative pass"),
    ],
)
def test_it_names_the_pass(derive, during, backend):
    x = gn.Input("x")
    root, line = np.sqrt(x).named("root"), here()
    text = message(derive(3 * root, x), backend, x=[1, 0])
    for part in ("'root'", during, "row 1", "(0)", line):
        assert part in text


X, W = gn.Input("x", 2), gn.Parameter("w", [1.0, 2.0])
GOOD = [1.0, 2.0]


@pytest.mark.parametrize(
    ("output", "bad_row", "parts"),
    [
        (gn.total(np.log(X) @ W), [1, -3], ["NaN", "log", "row 1", "-3"]),
        (gn.grad(gn.average(np.sqrt(X * W).sum()), W), [0, 1], ["sqrt", "backward pass", "row 1"]),
        (np.exp(X) - np.exp(X * 1.5), [1, 800], ["infinity", "exp", "800"]),
        (X @ W, [1, np.nan], ["Input 'x'", "row 1"]),
        (np.where(X[0] > 0, np.log(X[0]), np.sqrt(X[1])), [-1, -4], ["sqrt", "-4"]),
        (np.log(X)[1] + np.sqrt(X - 1)[0], [-1, 2], ["sqrt", "-2"]),
        (np.hstack([np.log(X[0]), np.sqrt(X[1])])[1], [-1, -4], ["sqrt", "-4"]),
        (np.maximum(np.log(X[0]), 0) + np.sqrt(X[1]), [0, -4], ["sqrt", "-4"]),
        (gn.logsumexp(np.log(X)) + 1 / X[0], [0, 4], ["divide"]),
        (np.linalg.inv(np.diag(X)), [0, 1], ["NaN", "inv", "row 1"]),
        (np.linalg.solve(np.diag(X), W), [0, 1], ["NaN", "solve", "row 1"]),
        (np.linalg.cholesky(np.diag(X)), [-1, 1], ["NaN", "cholesky", "row 1"]),
        (gn.grad(np.linalg.norm(X).named("length"), X), [0, 0], ["'length'", "backward pass"]),
        (gn.Node(lambda t: 1 / (t - 5), X, name="pole"), [5, 1], ["divide", "'pole'"]),
        (gn.Elementwise("mine", np.arccosh, lambda x, result: (1,))(X), [0.5, 1], ["mine", "0.5"]),
        (gn.softmax(X).named("shares"), [-np.inf, -np.inf], ["Input 'x'"]),
    ],
)
def test_it_finds_the_cause_alike_on_every_backend(output, bad_row, parts):
    texts = {message(output, backend, x=[GOOD, bad_row, GOOD]) for backend in ("numpy", "native", "compiled")}
    [text] = texts
    for part in parts:
        assert part in text


def test_it_finds_a_row_far_down(backend):
    x, rows = gn.Input("x"), np.ones(70_001)
    rows[[69_999, 70_000]] = -1
    assert "row 69999" in message(gn.total(np.sqrt(x)), backend, x=rows).replace(",", "")


def test_a_total_that_overflows_is_the_cause(backend):
    x = gn.Input("x")
    assert "'sum'" in message(gn.total(x).named("sum"), backend, x=[1e308, 1e308])


def test_a_parameter_or_a_constant_can_be_the_cause(backend):
    x = gn.Input("x")
    assert "Parameter 'w'" in message(x * gn.Parameter("w", np.nan), backend, x=1)
    assert "constant" in message(x * np.inf, backend, x=1)


def test_what_reaches_no_result_is_silent(backend):
    x = gn.Input("x")
    y = np.exp(-1 / x**2) + np.where(x > 0, np.log(x), 0)
    assert gn.compile(y, backend)(x=0) == 0
