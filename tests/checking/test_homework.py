"""Claims as students type them: short numbers, keys such as de/dw, and a softmax network's output."""

import numpy as np
import pytest

import graphnn as gn
from graphnn.cli import main

x, z, w = gn.Input("x"), gn.Input("z"), gn.Parameter("w", 0.5)
o = gn.logistic(w * x).named("o")
e = ((o - z) ** 2 / 2).named("e")
ROW = {"x": 1.0, "z": 0.8}  # ∂e/∂w = −0.0417227

net = gn.Network([2, 3], output=gn.softmax, error=gn.cross_entropy, seed=0)
EXAMPLE = net.data([1, 2], 1)
SLOPES = np.outer([1, 2], net([1, 2]) - [0, 1, 0])


def kinds(finding):
    return [diagnosis.kind for diagnosis in finding.diagnoses]


@pytest.mark.parametrize(("claim", "digits"), [(-0.04, 1), (-0.042, 2), (-0.0417, 3)])
def test_a_short_number_is_told_the_most_digits_that_pass(claim, digits):
    [diagnosis] = gn.check(e, {w: claim}, ROW)[w].diagnoses
    assert f"digits={digits} " in diagnosis.text
    assert gn.check(e, {w: claim}, ROW, digits=digits)
    assert not gn.check(e, {w: claim}, ROW, digits=digits + 1)


def test_a_mistake_is_found_in_three_digits():
    assert kinds(gn.check(e, {w: 0.0417}, ROW)[w])[0] == "sign"
    assert kinds(gn.check(e, {w: -0.111}, ROW)[w])[0] == "missing factor"  # (o − z)·o·x


def test_a_rounded_matrix_is_not_told_to_reshape():
    assert kinds(gn.check(net, {"W1": SLOPES.round(3)}, EXAMPLE)["W1"]) == ["rounding"]


@pytest.mark.parametrize("key", ["dw", "de/dw", "∂e/∂w", "dE / dw"])
def test_keys_as_derivatives(key):
    report = gn.check(e, {key: -0.04172}, ROW)
    assert report["dw"] is report[w] and report


@pytest.mark.parametrize("key", ["W1[0, 1]", "dW1[0,1]", "de/dW1[0, 1]"])
def test_an_element_as_text(key):
    assert gn.check(net, {key: SLOPES[0, 1]}, EXAMPLE)


def test_the_derivative_of_another_node_is_refused(capsys):
    with pytest.raises(ValueError, match="one is of 'o'"):
        gn.check(e, {"do/dw": "o*(1 - o)*x"})
    assert main(["o = x^2; e = sin(o)", "--check", "do/dx = 2x"]) == 2
    assert "one is of 'o'" in capsys.readouterr().err


def test_claims_may_use_the_output_that_a_cross_entropy_bypasses():
    assert gn.check(net, {"s1": "o1 - z", "W1": lambda a, o1, z: np.outer(a, o1 - z)}, EXAMPLE)
    assert kinds(gn.check(net, {"s1": "z - o1"}, EXAMPLE)["s1"])[0] == "sign"
    with pytest.raises(ValueError, match="taken from its last sums"):
        gn.check(net, {"o1": "-z/o1"}, EXAMPLE)
