"""What a report says about the mistakes that students make."""

import numpy as np
import pytest

import graphnn as gn
from graphnn.checking.gates import Gated
from graphnn.checking.variations import Variations

x = gn.Input("x")


def why(y, node, claim, at=None, order=1):
    [finding] = gn.check(y, {node: claim}, at, order)
    assert not finding
    return finding.diagnoses[0].text if finding.diagnoses else None


@pytest.mark.parametrize(
    ("node", "claim", "text"),
    [
        ("w", "(o - z)*o*x", "The factor 1 − o is missing from ∂o/∂s = o·(1 − o)."),
        ("w", "(o - z)*x", "The factor ∂o/∂s = o·(1 − o) is missing."),
        ("w", "(z - o)*o*(1 - o)*x", "The sign is wrong."),
        ("w", "1.234*(o - z)*o*(1 - o)*x", "Yours is 1.234 times the derivative: a constant factor is off."),
        (
            "w",
            "(o - z)*σ(o)*(1 - σ(o))*x",
            "The factor ∂o/∂s = o·(1 − o) was evaluated at the output o, not at s.",
        ),
        ("s", "o - z", "This is ∂e/∂o, not ∂e/∂s. A was taken for δ, but δ is A times ∂o/∂s."),
        ("w", "sin(x) + z", None),
    ],
)
def test_a_neuron(neuron, node, claim, text):
    assert why(neuron.e, node, claim) == text


def test_it_says_when_nothing_fits():
    assert "None of the usual mistakes fits" in str(gn.check(np.exp(x), {x: 1.2345678}, {x: 1}))


def test_paths():
    a, b = gn.Input("a"), gn.Input("b")
    c, d = (a + b).named("c"), (b + 1).named("d")
    assert why(c * d, b, d) == "The path from b through d is missing."
    assert why(c * d, b, 2 * d + c) == "The path from b through c is counted twice."
    assert why(c * d, b, d - c) == "The path from b through d has the wrong sign."
    assert why(c * d, b, d + 3 * c) == "The path from b through d has an extra factor of 3."
    assert "appears there more than once" in why(x * x, x, x)


def test_assigning_in_place_of_adding():
    y = np.sin(x).named("u") + np.exp(x).named("v") + (x**3).named("w")
    assert why(y, x, np.exp(x)).startswith("Only the path from x through v is counted.")


def test_a_sign_in_a_rule():
    assert (
        why(np.cos(x).named("c") + x**2, x, np.sin(x) + 2 * x)
        == "The sign of the factor ∂c/∂x = −sin(x) is wrong."
    )


def test_a_weight_left_out_of_a_weighted_sum():
    u, v = gn.Parameter("u", 0.3), gn.Parameter("v", 0.7)
    s = gn.weighted_sum([x, gn.Input("t")], [u, v]).named("s")
    assert why(np.sin(s), x, np.cos(s)) == "The factor ∂s/∂x = u is missing."


class TestArrays:
    random = np.random.default_rng(0)
    X, W, b = (
        gn.Input("X", (4, 3)),
        gn.Parameter("W", random.normal(size=(3, 3))),
        gn.Parameter("b", np.zeros(3)),
    )
    h = (X @ W).named("h")
    s = (h + b).named("s")
    y, ds = np.sum(np.sin(s)), np.cos(s)

    def test_transposes(self):
        assert why(self.y, self.W, self.ds.T @ self.X) == "It is transposed."
        assert why(self.y, self.X, self.W @ self.ds.T) == "It is transposed."
        assert why(self.y, self.X, self.ds @ self.W) == "Going back from h to X, W must be transposed."

    def test_axes(self):
        assert why(self.y, self.b, self.ds) == "It still needs summing over axis 0, which b is shared along."
        assert "summed over axis 1, where axis 0" in why(self.y, self.b, self.ds.sum(axis=1))
        assert "summed over axis 1, which the derivative keeps" in why(self.y, self.s, self.ds.sum(axis=1))
        assert "Reshape them to (3,)" in why(self.y, self.b, self.ds.sum(axis=0)[:, None])

    def test_means(self):
        assert "a mean over the 4 elements was taken" in why(self.y, self.b, self.ds.mean(axis=0))
        assert "a sum over the 12 elements was taken" in why(np.mean(np.sin(self.s)), self.s, self.ds)


def test_a_mean_forgotten_in_one_term(neuron):
    loss = gn.average(neuron.e) + neuron.w**2
    claim = gn.total(neuron.delta * neuron.x) + 2 * neuron.w
    assert "a sum over the 3 rows was taken where a mean belongs" in why(loss, "w", claim, neuron.rows)


def test_rows_not_summed(neuron):
    assert "summing over the rows" in why(gn.total(neuron.e), "b", neuron.delta)


def test_second_order(neuron):
    w = gn.Parameter("w", 0.0)
    assert why((w + np.tanh(w)) ** 2 / 2, w, 2, order=2).startswith("The cross terms are missing.")
    assert why(neuron.e, "b", "(o*(1 - o))^2", order=2) == "The term with ∂²o/∂s² is missing."
    assert why(neuron.e, "b", neuron.delta, order=2) == "This is the first derivative, not the second."
    inner = np.tanh(x)
    outer = np.tanh(inner)
    assert "Gauss-Newton" in why(outer**2 / 2, x, ((1 - inner**2) * (1 - outer**2)) ** 2, order=2)


def test_the_advice_on_rounding_works(neuron):
    assert "digits=2" in why(neuron.e, "w", -0.0416, neuron.row)
    assert gn.check(neuron.e, {"w": -0.0416}, neuron.row, digits=2)


def test_a_number_that_is_far_off_is_not_put_down_to_rounding():
    assert why(np.sin(x), x, 0.1, {x: np.arccos(0.0589)}) is None
    assert "as if rounded" in why(np.sin(x), x, 0.1, {x: np.arccos(0.0989)})


def test_a_square_that_is_left_out_is_not_taken_for_a_wrong_sign():
    assert why(x * x + np.sin(x) + np.exp(x), x, "cos(x) + e^x") == "The path from x through x·x is missing."


def test_no_mistake_gives_infinity_at_any_number_of_digits():
    assert not gn.check(np.sin(x), {x: np.inf}, {x: 1}, digits=2)[x].diagnoses


def test_the_first_wrong_step(neuron):
    report = gn.check(neuron.e, {"w": "(o - z)*o*x", "s": "(o - z)*o", "o": "o - z"})
    assert str(report).endswith("the first wrong step is the one from ∂e/∂o to ∂e/∂s.")
    report = gn.check(neuron.e, {"w": "(z - o)*o*(1 - o)*x", "o": "z - o"})
    assert str(report).endswith("the first wrong step is ∂e/∂o. Mend it first.")


def test_very_many_paths():
    y = x
    for _ in range(200):
        y = y + y
    assert gn.check(y, {x: 2.0**200}, {x: 1})
    assert len(str(gn.check(y, {x: 2.0**199}, {x: 1}))) < 600


V, A, K = gn.Parameter("v", [0.5, 0.7, 0.9]), gn.Input("A", (3, 3)), gn.Input("k", dtype=int)
GRAPHS = {
    "labels": lambda: gn.average(gn.cross_entropy(V @ A, K)),
    "factorisation": lambda: np.sum(np.linalg.solve(A, V) ** 2),
    "selection": lambda: np.sum(np.where(V * x > 0, np.sqrt(V * x), 0)),
    "rows coupled": lambda: np.log(gn.total(np.sum(V * x) ** 2)),
    "a derivative inside": lambda: (gn.grad(np.sum(np.tanh(V * x)), x) - x) ** 2,
    "a user's function": lambda: gn.Node(lambda t: np.max(t * V) ** 3, x),
    "no derivative": lambda: np.sum(gn.stop_gradient(V) * V**2 * x),
}


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", GRAPHS)
def test_every_kind_of_operation(name, order):
    y = GRAPHS[name]()
    assert gn.check(y, order=order)
    assert why(y, V, -(gn.grad if order == 1 else gn.second)(y, V), order=order) == "The sign is wrong."


def test_trying_mistakes_does_not_rerun_the_forward_pass():
    calls = []
    counted = gn.Elementwise(
        "counted", lambda v: calls.append(len(v)) or np.sin(v), lambda v, _: (np.cos(v),)
    )
    w = gn.Parameter("w", 0.5)
    gated = Gated(gn.Graph(counted(w**2) ** 2), w)
    slope = gn.grad(gated.y, w)
    run = Variations([slope], {})
    calls.clear()
    [closed] = run.nudged([{gated.links[0].gate: -1.0}])
    assert closed(slope) == 0 != run.value(slope)
    assert not calls


def test_a_nudge_visits_only_the_nodes_that_it_reaches(monkeypatch):
    w = y = gn.Parameter("w", 0.5)
    for _ in range(2_000):
        y = np.sin(y)
    gated = Gated(gn.Graph(y), w)
    slope = gn.grad(gated.y, w)
    run, nudge = Variations([slope], {}), {gated.links[0].gate: 1.0}
    list(run.nudged([nudge]))  # the first one indexes the graph
    visited, parts = [], run._parts
    monkeypatch.setattr(run, "_parts", lambda node: visited.append(node) or parts(node))
    [doubled] = run.nudged([nudge])
    assert doubled(slope) == pytest.approx(2 * run.value(slope))
    assert 0 < len(visited) < 20
