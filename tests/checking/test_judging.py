"""Which claims hold: their forms, their tolerances, and the points at which they are tried."""

import math
import os
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphnn as gn

x, t = gn.Input("x"), gn.Input("t")
O = 1 / (1 + math.exp(-0.5))  # noqa: E741
SLOPE = (O - 0.8) * O * (1 - O)


def test_every_form_of_claim(neuron):
    n = neuron
    for sign in (1, -1):
        forms = [
            sign * SLOPE,
            np.array(sign * SLOPE),
            sign * n.delta * n.x,
            f"{sign}(o − z)·o(1 − o)·x",
            lambda o, z, x, sign=sign: sign * (o - z) * o * (1 - o) * x,
        ]
        assert [bool(gn.check(n.e, {n.w: form}, n.row)) for form in forms] == [sign == 1] * len(forms)


def test_keys_are_nodes_names_or_elements(neuron):
    assert gn.check(neuron.e, {"w": SLOPE, "ds": SLOPE, neuron.o: O - 0.8}, neuron.row)
    v = gn.Parameter("v", [1.0, 2.0])
    assert gn.check(v[0] * v[1] ** 2, {v[1]: 2 * v[0] * v[1]})
    assert not gn.check(v[0] * v[1] ** 2, {v[1]: v[1] ** 2})


def test_a_finding_is_found_by_its_claims_key():
    v = gn.Parameter("v", [1.0, 2.0])
    report = gn.check(v[0] * v[1] ** 2, {"dy/dv[0]": "v[1]^2", "v[1]": "v[0]"})
    assert report["dy/dv[0]"] and not report["v[1]"]
    assert "v[1]" in report and "v" not in report and v not in report
    assert v in gn.check(np.sum(v), {"dv": 1})


@pytest.mark.parametrize("key", ["d²y/dx²", "∂²y/∂x²", "d2y/dx2", "d^2y/dx^2"])
def test_a_key_may_be_a_second_derivative(key):
    assert gn.check(x**3, {key: "6x"}, order=2)
    assert not gn.check(x**3, {key: "3x"}, order=2)


def test_a_typed_fraction_is_a_number_at_the_given_point():
    assert gn.check(x**2 / 6, {x: "1/3"}, {x: 1})
    assert gn.check(np.sin(x), {x: "√3/2"}, {x: math.pi / 6})
    assert not gn.check(x**2 / 6, {x: "1/3"}, {x: 1.000001})
    assert "no point was given" in str(gn.check(x**2 / 6, {x: "1/3"}))
    assert gn.check(x / 3, {x: "1/3"})


def test_one_function_returns_all_claims(neuron):
    def backward(**nodes):
        delta = (nodes["o"] - nodes["z"]) * nodes["o"] * (1 - nodes["o"])
        return {"dw": delta * nodes["x"], "db": -delta}

    report = gn.check(neuron.e, backward)
    assert report["w"] and not report["b"]


def test_second_order():
    y = x**3 * t
    assert gn.check(y, {x: 6 * x * t, t: 0}, order=2)
    assert not gn.check(y, {x: 3 * x * t}, order=2)


def test_a_network_stands_for_its_error():
    net = gn.Network([2, 3, 2], seed=0)
    delta = (net.output - net.target) * net.output * (1 - net.output)
    assert gn.check(net, {net.sums[2]: delta, net.weights[2]: net.outputs[1][:, None] * delta})


class TestScale:
    def test_large_values(self):
        assert gn.check(x**2, {x: 2e12}, {x: 1e12})
        assert not gn.check(x**2, {x: 2.0001e12 + 1}, {x: 1e12})

    def test_a_small_derivative_beside_a_large_one(self):
        a, b = gn.Input("a"), gn.Input("b")
        report = gn.check(1e9 * a + b, {a: 1e9, b: 0}, {a: 1, b: 1})
        assert [finding.node.name for finding in report.wrong] == ["b"]
        assert "∂y/∂b is wrong" in str(report)

    def test_a_small_element_beside_a_large_one(self):
        v = gn.Parameter("v", [1.0, 1.0])
        assert "only v[1] is off" in str(gn.check(1e9 * v[0] + v[1], {v: [1e9, 0]}))

    def test_tiny_values(self):
        assert not gn.check(1 + 5e-9 * x, {x: 1e-9}, {x: 1})
        assert not gn.check(1 + 5e-200 * x, {x: 0}, {x: 1})

    def test_a_saturated_logistic(self):
        o, naive = gn.logistic(x).named("o"), 1 / (1 + math.exp(-30))
        for claim in (o * (1 - o), naive * (1 - naive), lambda o: o * (1 - o)):
            assert gn.check(o, {x: claim}, {x: 30})
        for claim in (0, 1.5 * naive * (1 - naive)):
            assert not gn.check(o, {x: claim}, {x: 30})

    def test_terms_that_cancel(self):
        for claim in (0, 1e-17, lambda x: (x + 0.1) - x - 0.1):
            assert gn.check(np.sin(x) ** 2 + np.cos(x) ** 2, {x: claim}, {x: 0.3})
        assert gn.check(0.1 * x + 0.2 * x - 0.3 * x, {x: 0})
        assert not gn.check(np.sin(x) ** 2 + np.cos(x) ** 2, {x: 1e-12}, {x: 0.3})

    def test_noise_is_no_excuse(self):
        assert not gn.check(x * x, {x: (1e20 + x) - 1e20})

    def test_float32(self):
        assert gn.check(np.exp(x), {x: lambda x: np.exp(np.float32(x))})
        assert not gn.check(np.exp(x), {x: lambda x: np.float32(1.001) * np.exp(np.float32(x))})

    @pytest.mark.parametrize(
        ("claim", "digits", "holds"),
        [
            (-0.04172, None, True),
            (-0.04174, None, False),
            (-0.04, None, False),
            (-0.04, 1, True),
            (-0.04, 2, False),
            ("-0.04", None, True),
            (" − 0.042", None, True),
            ("-0.040", None, False),
            ("0", None, False),
            (Decimal("-0.042"), None, True),
        ],
    )
    def test_digits(self, neuron, claim, digits, holds):
        assert bool(gn.check(neuron.e, {"w": claim}, neuron.row, digits=digits)) is holds

    def test_what_is_not_finite_never_passes_for_a_number(self):
        assert not gn.check(x * x, {x: np.nan}, {x: 1})
        assert not gn.check(np.sqrt(x), {x: 1}, {x: 0})
        assert "could not be checked" in str(gn.check(x * x, {x: np.sqrt(-1 - x * x)}))
        assert "undefined" in str(gn.check(np.log(x), {x: 1 / x}, {x: -1}))


class TestPoints:
    def test_right_only_because_x_is_one(self, neuron):
        for claim in (neuron.delta, lambda o, z: (o - z) * o * (1 - o)):
            report = gn.check(neuron.e, {neuron.w: claim}, neuron.row)
            assert not report
            assert "holds only at the given point" in str(report) and "relies on x = 1." in str(report)

    def test_right_only_because_a_parameter_is_zero(self):
        w = gn.Parameter("w", 0.0)
        assert not gn.check(np.exp(w), {w: lambda w: 1 + w})

    @pytest.mark.parametrize("seed", range(5))
    def test_both_signs_are_tried(self, seed):
        assert not gn.check(abs(x), {x: x / x}, {x: 2}, seed=seed)

    def test_only_points_in_the_domain_are_tried(self):
        v = gn.Input("v", 30)
        assert "6 random points" in str(gn.check(np.sum(np.log(v) + np.log(1 - v)), {v: 1 / v - 1 / (1 - v)}))
        assert gn.check(np.log(x - 1000), {x: lambda x: math.exp(-math.log(x - 1000))}, {x: 1001})

    def test_a_computed_index_stays_in_range(self):
        table = gn.constant([1.0, 2.0])[np.floor(x * 4)]
        assert gn.check(table * x, {x: table}, {x: 0.3})

    def test_hold(self, neuron):
        assert gn.check(neuron.e, {neuron.w: neuron.delta}, neuron.row, hold=["x"])

    def test_a_function_that_ignores_its_arguments(self, neuron):
        assert "outside arrays" in str(gn.check(neuron.e, {"w": lambda: SLOPE}, neuron.row))

    def test_targets_stay_distributions(self):
        s, z = gn.Input("s", 3), gn.Input("z", 3)
        by_hand = -np.sum(z * np.log(gn.softmax(s)))
        assert gn.check(by_hand, {s: gn.softmax(s) - z}, {s: [1, 2, 3], z: [0, 1, 0]})
        assert gn.check(gn.cross_entropy(s, z), {s: gn.softmax(s) - z})

    def test_labels_are_chosen_in_range(self):
        s, k = gn.Input("s", 3), gn.Input("k", dtype=int)
        assert gn.check(gn.cross_entropy(s, k), {s: lambda s, k: gn.softmax(s) - np.eye(3)[k]})

    def test_it_repeats_and_changes_nothing(self, neuron):
        def vandal(x):
            x *= 2
            return x

        data = {"x": np.array([1.0, 2.0]), "z": np.zeros(2)}
        state = np.random.get_state()[1].copy()  # noqa: NPY002
        assert len({str(gn.check(neuron.e, {"x": vandal, "w": neuron.x}, data)) for _ in range(2)}) == 1
        assert (neuron.w.value, data["x"].tolist()) == (0.5, [1, 2])
        assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


class TestRows:
    def test_per_row_or_summed(self, neuron):
        each = (neuron.delta * neuron.x)(neuron.rows)
        for at in (neuron.rows, pd.DataFrame(neuron.rows)):
            assert gn.check(neuron.e, {"w": each}, at)
            assert "summed over the rows" in str(gn.check(neuron.e, {"w": each.sum()}, at))
            assert gn.check(neuron.e, {"w": each.sum()}, at)
            assert not gn.check(neuron.e, {"w": each.mean()}, at)

    def test_the_wrong_row_is_named(self, neuron):
        each = (neuron.delta * neuron.x)(neuron.rows) * [1, 1, 2]
        assert "only w in row 2 is off" in str(gn.check(neuron.e, {"w": each}, neuron.rows))

    def test_a_total_gets_rows_without_a_feed(self, neuron):
        assert gn.check(gn.total(neuron.e), {"b": gn.total(neuron.delta)})
        assert not gn.check(gn.total(neuron.e), {"b": gn.average(neuron.delta)})

    def test_no_rows_prove_nothing(self, neuron):
        assert gn.check(neuron.e, {"b": neuron.delta}, {"x": [], "z": []})
        assert not gn.check(neuron.e, {"b": neuron.x}, {"x": [], "z": []})

    def test_a_batch_needs_no_gradient_for_each_row(self):
        net, random = gn.Network([300, 300], seed=0), np.random.default_rng(0)
        data = {"a": random.random((300, 300)), "z": random.random((300, 300))}
        tracemalloc.start()
        report = gn.check(net, {"W1": lambda a, z, o1: a.T @ ((o1 - z) * o1)}, data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert report["W1"].diagnoses[0].kind == "missing factor"
        assert peak < 300**3 * 8  # the bytes of one gradient for each row


class TestKinks:
    @pytest.mark.parametrize("claims", [None, {x: 0}, {x: 1}, {x: 2}])
    def test_both_slopes_are_given(self, claims):
        report = gn.check(abs(x) + x, claims, {x: 0})
        assert "not differentiable here: its slope in x is 0 from the left and 2 from the right" in str(
            report
        )
        assert bool(report) is (claims == {x: 1})

    def test_a_formula_may_use_any_convention(self):
        assert gn.check(gn.relu(x), {x: x >= 0}, {x: 0})
        assert not gn.check(gn.relu(x), {x: x <= 0}, {x: 0})

    def test_second_order(self):
        assert "not twice differentiable" in str(gn.check(x * abs(x), {x: 2}, {x: 0}, order=2))
        assert "not differentiable" in str(gn.check(abs(x), {x: 0}, {x: 0}, order=2))

    def test_smooth_functions_have_none(self):
        for y in (abs(x) ** 2, gn.softplus(x), x**3, x * abs(x), abs(x - 1e-7)):
            assert "differentiable" not in str(gn.check(y, at={x: 0}))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"claims": {}}, TypeError, "claims maps each node"),
        ({"claims": [1.0]}, TypeError, "claims maps each node"),
        ({"claims": {"ww": 1}}, KeyError, "Did you mean 'w'"),
        ({"claims": {"w": 1, "dw": 1}}, ValueError, "twice"),
        ({"claims": {gn.Parameter("w", 0.5): 1}}, ValueError, "stale"),
        ({"claims": {"w": gn.Input("x")}}, ValueError, "does not depend on"),
        ({"claims": {"w": lambda oo: oo}}, TypeError, "Did you mean 'o'"),
        ({"claims": {"w": lambda *nodes: 0}}, TypeError, "by name"),
        ({"claims": {"w": lambda o: None}}, TypeError, "`return`"),
        ({"claims": {"w": lambda o: x}}, TypeError, "Pass that node"),
        ({"claims": {"w": "o*y"}}, ValueError, "'y' is not the name"),
        ({"claims": {"w": 1j}}, TypeError, "complex"),
        ({"at": {"x": 1}}, ValueError, "'z'"),
        ({"claims": {"w": "3.0e999"}}, ValueError, "too large"),
        ({"claims": {"d²e/dw²": 1}}, ValueError, "order=2"),
        ({"seed": None}, ValueError, "seed is a whole number"),
        ({"order": 3}, ValueError, "1 or 2"),
        ({"digits": 0}, ValueError, "1 to 17"),
        ({"hold": "o"}, ValueError, "has none"),
    ],
)
def test_bad_arguments(neuron, arguments, error, words):
    with pytest.raises(error, match=words):
        gn.check(neuron.e, **arguments)


def test_claims_need_one_number():
    v = gn.Input("v", 2)
    with pytest.raises(ValueError, match="upstream gradient"):
        gn.check(v * v, {v: 2 * v})


def test_reports_are_bounded_and_escaped():
    weights = [gn.Parameter(f"<b>{number}", 1.0) for number in range(100)]
    report = gn.check(sum(weights), {w: number % 2 for number, w in enumerate(weights)})
    assert len(report.wrong) == 50 and len(str(report).splitlines()) < 130
    assert "<b>" in str(report) and "<b>" not in report._repr_html_()
    assert "monospace" in report._repr_html_()  # a notebook's style may otherwise break the columns


def test_a_failed_assert_shows_the_whole_report(tmp_path):
    (tmp_path / "test_homework.py").write_text(
        "import graphnn as gn\n"
        "x, y, z = map(gn.Input, 'xyz')\n"
        "def test_it():\n"
        "    assert gn.check(x * y * z, {x: -y * z, y: x, z: 2 * x * y})\n"
    )
    command = [
        sys.executable,
        "-X",
        "utf8",
        "-m",
        "pytest",
        "-o",
        f"pythonpath={Path(gn.__file__).parents[1]}",
    ]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
    a, b, c = map(gn.Input, "xyz")
    assert str(gn.check(a * b * c, {a: -b * c, b: a, c: 2 * a * b})) in run.stdout
