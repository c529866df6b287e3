"""How numbers and names are written."""

import numpy as np
import pytest

from graphnn.show import text


@pytest.mark.parametrize(
    ("value", "plain", "latex"),
    [
        (-0.0, "0", "0"),
        (-0.04171809, "−0.04172", "-0.04172"),
        (1200, "1200", "1200"),
        (123456.7, "123457", "123457"),
        (-1e-9, "−1e−9", "-10^{-9}"),
        (2.5e12, "2.5e12", r"2.5 \times 10^{12}"),
        (-np.inf, "−∞", r"-\infty"),
        (np.nan, "NaN", r"\mathrm{NaN}"),
    ],
)
def test_numbers(value, plain, latex):
    assert (text.number(value), text.latex_number(value)) == (plain, latex)


def test_digits_are_significant_and_seventeen_are_exact():
    rng = np.random.default_rng(0)
    for value in rng.normal(size=300) * 10.0 ** rng.integers(-30, 30, 300):
        assert float(text.number(value, 17).replace("−", "-")) == value
        assert float(text.number(value, 3).replace("−", "-")) == pytest.approx(value, rel=5e-3, abs=0)


def test_arrays_stay_short():
    assert text.numbers([1, -0.0]) == "[1, 0]"
    assert text.numbers(np.ones((1000, 0))) == "[[], [], [], [], [], []]"
    assert text.numbers(np.arange(1e6)) == "⟨1000000 values, 0 to 999999⟩"
    assert text.numbers(np.full(60, 0.1)) == "⟨60 values, all 0.1⟩"


@pytest.mark.parametrize(
    ("typed", "plain", "latex"),
    [
        ("w5", "w₅", "w_{5}"),
        ("w₅", "w₅", "w_{5}"),
        ("W_1_2", "W₁,₂", "W_{1,2}"),
        ("delta_j", "δⱼ", r"\delta_{j}"),
        ("ẑ", "ẑ", r"\hat{z}"),
        ("theta_hat_1", "θ̂₁", r"\hat{\theta}_{1}"),
        ("b_out", "bₒᵤₜ", r"b_{\mathrm{out}}"),
        ("s_y", "s_y", "s_{y}"),
        ("w_x_h", "w_x_h", r"w_{\mathrm{x{,}h}}"),
        ("loss2", "loss₂", r"\mathrm{loss}_{2}"),
        ("learning_rate", "learning_rate", r"\mathrm{learning\_rate}"),
        ("重み", "重み", r"\mathrm{\text{重}\text{み}}"),
    ],
)
def test_names(typed, plain, latex):
    assert (text.name(typed), text.latex_name(typed)) == (plain, latex)


@pytest.mark.parametrize("typed", ["L1:a", "w\\", "w_{i,j}", 'a<b>&"c"', "</script>", "50%", "x" * 500])
def test_other_names_stay_as_typed(typed):
    assert text.name(typed) == typed


def test_control_characters_are_spelled_out():
    assert text.name("a\nb\x1b[0m") == r"a\nb\x1b[0m"


def test_width():
    assert [text.width(words) for words in ("abc", "θ̂₁", "重み")] == [3, 2, 4]
