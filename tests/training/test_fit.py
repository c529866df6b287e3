"""When a fit stops, what it says then, and what it leaves behind."""

import copy
import io
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import graphnn as gn
from graphnn.training import progress
from graphnn.training.loop import METHODS

SAFEGUARDED = ["auto", "newton", "trust"]


def rosenbrock():
    x = gn.Parameter("x", [-1.2, 1.0])
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, x


@pytest.mark.parametrize("method", [*SAFEGUARDED, "levenberg"])
def test_safeguarded_methods_only_go_down(method, backend):
    e, x = rosenbrock()
    result = gn.fit(e, method=method, backend=backend)
    assert result.converged
    assert_allclose(x.value, 1, rtol=1e-10)
    assert (np.diff(result.history.errors) <= 1e-28).all()
    assert len(result.history) == result.iterations + 1
    assert_allclose(result.history[0], 24.2)


@pytest.mark.parametrize("method", SAFEGUARDED)
@pytest.mark.parametrize(
    ("write", "start", "solution"),
    [
        (lambda x: x - 1e-3 * np.log(x), 10.0, 1e-3),
        (lambda x: (np.sqrt(x - 5) - 0.01) ** 2, 9.0, 5.0001),
        (lambda x: np.sqrt(1 + (x - 3) ** 2), 1e3, 3),
        (lambda x: (x - 1e20) ** 2, 0.0, 1e20),
        (lambda x: (x - 1e-20) ** 2, 1.0, 1e-20),
        (lambda x: 1e-60 * (x - 3) ** 2, 0.0, 3),
        (lambda x: 1e60 * np.cosh(x - 3), 0.0, 3),
        (lambda x: 1e9 + (x - 3) ** 2 + (x - 3) ** 4, 0.0, 3),
        (lambda x: np.cosh(x - 3) - 1, 0.0, 3),
        (lambda x: (np.exp(x) - 2) ** 2, 100.0, np.log(2)),
    ],
)
def test_awkward_scales_and_domains(write, start, solution, method):
    x = gn.Parameter("x", start)
    result = gn.fit(write(x), method=method)
    assert result.converged, result
    assert_allclose(x.value, solution, rtol=1e-10)


@pytest.mark.parametrize("method", ["levenberg", "trust"])
def test_a_time_stamp_beside_an_amplitude(method):
    t = 1.7e9 + np.linspace(-30, 30, 41)
    b = gn.Parameter("b", [1, 1.7e9 + 4, 7])
    peak = b[0] * np.exp(-(((t - b[1]) / b[2]) ** 2)) - 3 * np.exp(-(((t - 1.7e9) / 10) ** 2))
    result = gn.fit(np.sum(peak**2), method=method)
    assert result.converged, result
    assert_allclose(b.value - [0, 1.7e9, 0], [3, 0, 10], atol=1e-6)


def test_data_in_tiny_units_is_not_taken_for_zero():
    t, a, k = np.linspace(0, 3, 9), gn.Parameter("a", 1.0), gn.Parameter("k", 1.0)
    assert gn.fit(np.sum((a * np.exp(-k * t) - 1.6e-19 * np.exp(-2 * t)) ** 2)).converged
    assert_allclose([a.value, k.value], [1.6e-19, 2], rtol=1e-9)


@pytest.mark.parametrize("size", [6, 600])
@pytest.mark.parametrize("method", SAFEGUARDED)
def test_scales_a_million_apart(method, size):
    scales = np.geomspace(1e-3, 1e3, size)
    w = gn.Parameter("w", np.zeros(size))
    u = w / scales - 1
    result = gn.fit(np.sum(np.cosh(u)) + np.sum((u[1:] - u[:-1]) ** 2), method=method)
    assert result.converged, result
    assert_allclose(w.value, scales, rtol=1e-8)


@pytest.mark.parametrize("size", [2, 300])
@pytest.mark.parametrize("method", METHODS)
def test_a_saddle_is_left_or_reported(method, size):
    w = gn.Parameter("w", np.zeros(size))
    result = gn.fit((w[0] * w[1] - 1) ** 2 + np.sum(w[2:] ** 2), method=method)
    if method in ("newton", "trust", "levenberg"):
        assert result.converged, result
        assert result.error < 1e-25
    else:
        assert not result.converged
        assert "saddle" in result.reason


@pytest.mark.parametrize("method", [*SAFEGUARDED, "descent"])
@pytest.mark.parametrize(
    ("write", "start"),
    [
        (lambda w: w**3, 0.0),
        (lambda w: w**3, 1.0),
        (lambda w: 1 + w**3, 1.0),
        (lambda w: 1 + (w - 2) ** 3, 3.0),
        (lambda w: 1 - w**4, 0.0),
        (lambda w: w[0] * w[1] * w[2], [0.0] * 3),
        (lambda w: w[0] ** 2 - w[1] ** 2, [1.0, 0.0]),
        (lambda w: w, 1.0),
        (lambda w: np.log(w), 1.0),
        (lambda w: 2 + np.sqrt(w - 1), 2.0),
        (lambda w: (1 - np.exp(-((w - 1e4) ** 2))) ** 2, 1.0),
        (lambda w: np.where(w < 1, 10, w**2), 3.0),
    ],
)
def test_no_minimum_is_claimed_where_there_is_none(write, start, method):
    w = gn.Parameter("w", start)
    result = gn.fit(write(w), method=method, max_iterations=1200, backend="native")
    assert not result.converged, result
    assert np.isfinite(result.error)
    assert np.isfinite(w.value).all()


@pytest.mark.parametrize("method", SAFEGUARDED)
@pytest.mark.parametrize(
    ("write", "start", "least"),
    [
        (lambda w: w**4, 1.0, 0),
        (lambda w: 1 + w**4, 0.0, 1),
        (lambda w: 1 + (w - 2) ** 4, 0.0, 1),
        (lambda w: (w[0] - w[1]) ** 2 + (w[0] + w[1]) ** 4, [1.0, 2.0], 0),
        (lambda w: np.sum((w[0] * w[1] - np.array([1, 3])) ** 2), [1.0, 5.0], 2),
        (lambda w: 1 + (w[0] - 1) ** 2 + 0 * w[1], [0.0, 0.0], 1),
        (lambda w: gn.relu(1 - w) ** 2, -3.0, 0),
    ],
)
def test_degenerate_minima_are_minima(write, start, least, method):
    result = gn.fit(write(gn.Parameter("w", start)), method=method)
    assert result.converged, result
    assert_allclose(result.error, least, rtol=1e-14, atol=1e-25)


@pytest.mark.parametrize("method", SAFEGUARDED)
@pytest.mark.parametrize("size", [1, 2, 300])
def test_a_minimum_at_zero_is_no_plateau(size, method):
    w = gn.Parameter("w", np.linspace(0.3, 1, size))
    result = gn.fit(np.sum((w - gn.Input("y")) ** 2), [-0.3, 0.1, 0.2], method=method)
    assert result.reason == "reached a minimum"
    assert_allclose(w.value, 0, atol=1e-9)


@pytest.mark.parametrize("method", SAFEGUARDED)
def test_leaving_a_maximum_near_zero_is_no_leap(method):
    w = gn.Parameter("w", [1e-20, 1e-30])
    assert gn.fit(np.sum(np.cos(w)), method=method).converged
    assert_allclose(np.cos(w.value), -1)


@pytest.mark.parametrize("method", SAFEGUARDED)
def test_a_start_on_the_ridge_of_a_kink_is_left(method):
    w = gn.Parameter("w", [0.0, 0.0])
    assert gn.fit(np.sum(w**2 - abs(w)), method=method).converged
    assert_allclose(abs(w.value), 0.5)


@pytest.mark.parametrize("iterations", [0, 3])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def test_a_result_is_copied_whatever_has_run(duplicate, iterations, backend):
    w = gn.Parameter("w", 0.0)
    result = gn.fit((w - gn.Input("y")) ** 2, [1, 2, 6], max_iterations=iterations, backend=backend)
    before = w.value
    assert result.objective.value_and_grad(np.zeros(1))[0] == 41
    twin = duplicate(result)
    assert (list(twin.history), twin.backend) == (list(result.history), backend)
    assert twin.standard_errors["w"] == pytest.approx(result.standard_errors[w])
    assert gn.fit(twin.objective).error == pytest.approx(14)
    assert w.value == before


def test_a_network_that_saturates_converges():
    result = gn.fit(
        gn.Network([2, 4, 1], seed=0), {"a": [[0, 0], [0, 1], [1, 0], [1, 1]], "z": [[0], [1], [1], [0]]}
    )
    assert result.converged
    assert result.error < 1e-26


def test_a_kink_is_a_stall():
    w = gn.Parameter("w", 0.0)
    result = gn.fit(abs(w - gn.Input("y")), [1.1, 2.3, 9.0])
    assert_allclose(w.value, 2.3)
    assert result.converged or "stalled" in result.reason


def test_the_limit_and_the_goal():
    result = gn.fit(rosenbrock()[0], max_iterations=3)
    assert (result.converged, result.iterations) == (False, 3)
    assert "iteration limit" in repr(result)
    result = gn.fit(rosenbrock()[0], stop_at=0.5)
    assert result.converged
    assert result.history[-2] > 0.5 >= result.error
    assert gn.fit(rosenbrock()[0], stop_at=25).iterations == 0
    assert "above stop_at" in gn.fit(rosenbrock()[0] + 1, stop_at=0.5).reason


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_in_a_callback_leaves_the_last_step(interruption):
    e, x = rosenbrock()
    gn.fit(e, max_iterations=3, backend="numpy")
    after_three, x.value = x.value, [-1.2, 1]

    def callback(result):
        assert_allclose(e(), result.error)
        if result.iterations == 3:
            raise interruption

    with pytest.raises(interruption):
        gn.fit(e, callback=callback, backend="numpy")
    assert_array_equal(x.value, after_three)


def test_ctrl_c_within_a_step_leaves_the_one_before():
    def value(x):
        if (x > 0.35).any():
            raise KeyboardInterrupt
        return x

    w = gn.Parameter("w", 0.0)
    with pytest.raises(KeyboardInterrupt):
        gn.fit(-gn.Elementwise("tripwire", value, lambda x, result: (1,))(w), method="descent", rate=0.1)
    assert_allclose(w.value, 0.3)


def test_a_callback_can_stop_and_can_change_parameters():
    assert gn.fit(rosenbrock()[0], callback=lambda result: result.iterations == 2).iterations == 2
    w, aim = gn.Parameter("w", 0.0), gn.Parameter("aim", 1.0)

    def move_the_aim(result):
        aim.value = min(1 + result.iterations, 4)

    assert gn.fit((w - aim) ** 2, parameters=[w], callback=move_the_aim).converged
    assert_allclose(w.value, 4)


def test_nan_in_the_data_is_refused():
    w = gn.Parameter("w", [1.0, 1.0])
    e = (gn.Input("x", 2) @ w - gn.Input("z")) ** 2
    with pytest.raises(ValueError, match="Input 'x' got NaN in row 2"):
        gn.fit(e, {"x": [[1, 2], [3, -np.inf], [5, np.nan], [np.nan, 0]], "z": [1, 2, 3, 4]})
    with pytest.raises(ValueError, match=r"not finite at the start.*Input 'z' in row 1"):
        gn.fit(e, {"x": [[1, 2], [3, 4]], "z": [1, np.inf]})
    assert_array_equal(w.value, 1)


def test_a_dataframe_and_zero_rows():
    w = gn.Parameter("w", 0.0)
    e = (w * gn.Input("x") - gn.Input("z")) ** 2
    frame = pd.DataFrame({"x": [1, 2], "z": [3, 6], "w": [9, 9], "note": ["a", "b"]})
    gn.fit(e, frame)
    assert_allclose(w.value, 3)
    assert gn.fit(e, frame[:0]).error == 0
    assert_allclose(w.value, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "Newton"}, "Did you mean 'newton'"),
        ({"rate": 0.1}, "'auto' takes no rate. It is for 'descent'"),
        ({"max_iteration": 5}, "Did you mean 'max_iterations'"),
        ({"method": "descent", "rate": -1}, "rate"),
        ({"method": "descent", "rate": "0.1"}, "rate"),
        ({"method": "descent", "momentum": 1}, "below 1"),
        ({"method": "adam", "batch": 0}, "batch"),
        ({"method": "adam", "batch": 2}, "there are none"),
        ({"max_iterations": 2.5}, "whole number"),
        ({"stop_at": np.nan}, "stop_at"),
        ({"callback": 3}, "callback"),
        ({"progress": "yes"}, "progress"),
        ({"backend": "gpu"}, "backend"),
    ],
)
def test_bad_options_are_named(options, message):
    e, x = rosenbrock()
    with pytest.raises((ValueError, TypeError), match=message):
        gn.fit(e, **options)
    assert_array_equal(x.value, [-1.2, 1])


@pytest.mark.parametrize(
    ("terminal", "long", "wanted", "shown"),
    [(1, 1, None, True), (1, 0, None, False), (0, 1, None, False), (0, 0, True, True), (1, 1, False, False)],
)
def test_the_progress_bar(monkeypatch, terminal, long, wanted, shown):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_LONG", 0 if long else 1e9)
    gn.fit(rosenbrock()[0], progress=wanted)
    assert ("levenberg" in stream.getvalue()) == shown


def test_the_plot_shows_the_history():
    result = gn.fit(rosenbrock()[0], stop_at=1e-6)
    axes = result.plot(Figure().subplots())
    assert_array_equal(axes.lines[0].get_ydata(), result.history.errors)
    assert axes.get_yscale() == "log"
