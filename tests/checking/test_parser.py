"""Typed formulas: what is read, what is refused, and that no text does anything else."""

import math
import random

import pytest

import graphnn as gn
from graphnn.checking.parser import FUNCTIONS, parse
from graphnn.checking.tokens import DEEPEST, LONGEST, FormulaError

X, Y = 0.7, 1.9


def value(text):
    node = parse(text, {}, new_inputs=True)
    return float(node({"x": X, "y": Y, "x1": X, "lambda": Y, "θ": Y}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x^2 + y**3", X**2 + Y**3),
        ("-x^2", -(X**2)),
        ("2^-x", 2**-X),
        ("x^y^2", X ** (Y**2)),
        ("x/y*2", X / Y * 2),
        ("ln(x) − 3·y × x ÷ 2", math.log(X) - 3 * Y * X / 2),
        ("x² – y⁻¹", X**2 - 1 / Y),
        ("x²y", X**2 * Y),
        ("\ufeffx₁\u00a0*\u200b x1\r\n", X * X),
        ("２＊（ｘ＋１）", 2 * (X + 1)),
        ("2x(1 − x)(y + 1)", 2 * X * (1 - X) * (Y + 1)),
        ("x/y - 2x", X / Y - 2 * X),
        ("3 sin(x)cos(y)", 3 * math.sin(X) * math.cos(Y)),
        ("√x + √(x + y)", math.sqrt(X) + math.sqrt(X + Y)),
        ("|x − |y − 5||", abs(X - abs(Y - 5))),
        ("[x + 1]*e^{-y}", (X + 1) * math.exp(-Y)),
        ("½πx + 1e-3x + 007", math.pi * X / 2 + 1e-3 * X + 7),
        ("np.exp(x) + math.log(y)", math.exp(X) + math.log(Y)),
        ("lambda*θ", Y * Y),
        ("σ(x) + sigmoid(-x)", 1),
        ("max(x, y)*(x ≤ y) + where(x > y, 1, 2)", Y + 2),
    ],
)
def test_what_people_type(text, expected):
    assert value(text) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() & vars(math).keys() - {"pow", "hypot", "atan2"}))
def test_functions_agree_with_math(name):
    variable, at = ("y", Y) if name == "acosh" else ("x", X)
    assert value(f"{name}({variable})") == pytest.approx(getattr(math, name)(at), rel=1e-14)


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("1/2→x", "two ways"),
        ("e^-2→x", "two ways"),
        ("√2→x", "two ways"),
        ("x →y", "operator is missing"),
        ("1 →000", "operator is missing"),
        ("0→,5*x", "decimals"),
        ("→1.2.3", "not a number"),
        ("→1e999", "too large"),
        ("1 + →sin x", "needs brackets"),
        ("→sinn(x)", "Did you mean 'sin'"),
        ("→f(x)", "no function 'f'"),
        ("x + →log(x, 2)", "takes 1 argument"),
        ("x*→(y + 1", "never closed"),
        ("x + 1→)", "closes nothing"),
        ("x →+", "ends too soon"),
        ("x + →* 2", "does not fit"),
        ("→\\frac{1}{x}", "LaTeX"),
        ("x→.real", "no meaning"),
        ('f(→"a")', "no meaning"),
    ],
)
def test_the_spot_is_named(marked, words):
    with pytest.raises(FormulaError, match=words) as refusal:
        value(marked.replace("→", ""))
    assert str(refusal.value).splitlines()[-1] == " " * (4 + marked.index("→")) + "^"


def test_limits():
    assert value("x" + "+x" * (LONGEST // 2 - 1)) == pytest.approx(X * (LONGEST // 2))
    assert value("(" * DEEPEST + "x" + ")" * DEEPEST) == X
    with pytest.raises(FormulaError, match="limit is 4,000"):
        value("x" + "+x" * LONGEST)
    with pytest.raises(FormulaError, match="more than 100 deep"):
        value("(" * (DEEPEST + 1) + "x" + ")" * (DEEPEST + 1))


def test_a_claim_names_nodes_as_they_print():
    theta, W = gn.Input("theta_1"), gn.Parameter("W", [[1.0, 2.0], [3.0, 4.0]])
    assert gn.check(theta * W[0, 1], {W[0, 1]: "θ₁", theta: "W[0, 1]"})


PIECES = [
    *"xyeπ012.,+-*/^@<>=()[]{}|√²⁻½·−  \n\t\0\\'\"#:;%_!重\ud800",
    *("**", "1e9", "9e307", "np.", "lambda", "if", "x[0]", "__class__", *(f"{name}(" for name in FUNCTIONS)),
]


def well_formed(draw, depth):
    """A formula as a person might type it, and its value by Python's own arithmetic."""
    if depth == 0:
        return draw.choice([("x", X), ("y", Y), ("2.5", 2.5), ("π", math.pi)])
    (a, p), (b, q) = well_formed(draw, depth - 1), well_formed(draw, draw.randrange(depth))
    return draw.choice(
        [
            (f"{a} + {b}", p + q),
            (f"{a} {draw.choice('-−–')}({b})", p - q),
            (f"({a}){draw.choice(['*', '·', ' × ', ''])}({b})", p * q),
            (f"[{a}]/(1 + ({b}){draw.choice(['^2', '**2', '²'])})", p / (1 + q * q)),
            (f"|{a}|", abs(p)),
            (f"sin({a})", math.sin(p)),
        ]
    )


def test_random_formulas_have_the_right_value():
    draw = random.Random(0)
    for _ in range(200):
        text, expected = well_formed(draw, 4)
        assert value(text) == pytest.approx(expected, rel=1e-9, abs=1e-9), text


def test_fuzzed_text_is_read_or_refused():
    draw, outcomes = random.Random(1), set()
    texts = [
        piece * (LONGEST // len(piece) - 1) + "x" for piece in ("-", "x^", "√", "|", "x/", "(x)", "x,", "x<")
    ]
    for _ in range(2000):
        texts.append("".join(draw.choices(PIECES, k=draw.randint(1, 8))))
        text, _ = well_formed(draw, 2)
        cut = draw.randrange(len(text))
        texts.append(text[:cut] + draw.choice(PIECES) + text[cut + draw.randrange(2) :])
    for text in texts:
        try:
            outcomes.add(isinstance(parse(text, {}, new_inputs=True), gn.Node))
        except FormulaError as refusal:
            outcomes.add("refused")
            assert len(str(refusal).encode()) < 1000
    assert outcomes == {True, "refused"}
