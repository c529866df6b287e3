"""Graphs on which other engines have gone wrong, with values worked out by hand."""

import gc
import weakref

import numpy as np
import pytest

import graphnn as gn


@pytest.fixture
def run(backend):
    return lambda outputs, **feed: np.array(gn.compile(outputs, backend)(feed)).tolist()


def test_a_node_with_several_successors_receives_their_sum(run):
    x = gn.Input("x")
    u = x * x
    f = u + u * u
    for _ in range(2):
        assert run([gn.grad(f, x), gn.second(f, x), gn.grad(f, u)], x=3) == [114, 110, 19]


def test_cross_terms(run):
    w = gn.Parameter("w", 0.0)
    e = (w + np.tanh(w)) ** 2 / 2
    assert run([gn.second(e, w), gn.second(e, w, cross_terms=False)]) == [4, 2]


def test_second_is_the_diagonal_and_not_the_row_sums(run):
    x, y = gn.Input("x"), gn.Input("y")
    assert run(gn.second((x + 2 * y) ** 2, [x, y]), x=1, y=1) == [2, 8]


def test_a_constant_derivative_keeps_its_feed_and_its_rows(run):
    x = gn.Input("x")
    f = 5 * x + 1
    assert run([gn.grad(f, x), gn.second(f, x), gn.grad(gn.grad(f, x), x)], x=[1, 2]) == [
        [5, 5],
        [0, 0],
        [0, 0],
    ]


def test_rows_interact_through_a_nonlinear_total(run):
    x, w = gn.Input("x"), gn.Parameter("w", 1.0)
    assert run(gn.second(gn.total(w * x) ** 2 / 2, w), x=[1, 2]) == 9
    y = np.log(gn.total(x**2))
    expected = [[0.4, 0.8], [0.24, -0.24], [0.24, -0.24], [0.24, -0.24]]
    derivatives = [gn.grad(y, x), gn.second(y, x), gn.grad(gn.grad(y, x), x), gn.hessian(y, x)]
    np.testing.assert_allclose(run(derivatives, x=[1, 2]), expected)


def test_a_total_of_a_per_row_derivative_of_a_total(run):
    x, w = gn.Input("x"), gn.Parameter("w", 3.0)
    slope = gn.grad(gn.total(w * x**2) ** 2, x)  # 4w²Sx, with S = Σx² = 5
    assert run(gn.grad(gn.total(slope), w), x=[1, 2]) == 8 * 3 * 5 * 3
    with pytest.raises(ValueError, match="pair rows with rows"):
        gn.grad(slope, w)
    with pytest.raises(ValueError, match="one total inside another"):
        gn.second(gn.total(slope**2), x)


def test_an_input_under_a_total_is_summed_only_if_it_is_one_row(run):
    x, k = gn.Input("x"), gn.Input("k")
    slope = gn.grad(gn.total(k * x) + k**2, k)
    assert run(slope, x=[1, 2], k=5) == 13
    assert run(gn.grad(gn.average(k * x), k), x=[1, 2], k=[5, 6]) == [0.5, 1]


def test_two_totals_range_over_two_data_sets(run):
    x, t, w = gn.Input("x"), gn.Input("t"), gn.Parameter("w", 2.0)
    e = gn.average((w * x) ** 2) + gn.total(w + t)
    assert run([e, gn.grad(e, w), gn.second(e, w)], x=[1, 3], t=[1, 1, 1]) == [29, 23, 10]


def test_an_index_means_those_elements_and_a_stranger_is_refused(run):
    W = gn.Parameter("W", [[1.0, 2.0], [3.0, 4.0]])
    e = np.sum(W**3)
    assert run([gn.grad(e, W[0, 1]), gn.second(e, W[1][0]), gn.jvp(e, {W[0, 1]: 2})]) == [12, 18, 24]
    assert run(gn.hessian(e, W[0])) == [[6, 0], [0, 12]]
    with pytest.raises(ValueError, match="stale copy"):
        gn.grad(e, W * 1)
    assert run(gn.grad(e, gn.Parameter("other", [1, 1]), unused="zero")) == [0, 0]


def test_indexing_every_element_gives_a_gradient_of_linear_size(run):
    p = gn.Parameter("p", np.arange(50.0))
    gradient = gn.grad(gn.total(sum(gn.Input(f"x{i}") * p[i] * p[i + 1] for i in range(49))), p)
    assert sum(node.size for node in gn.Graph(gradient)) < 50 * 50
    assert run(gradient, **{f"x{i}": [1, 1] for i in range(49)}) == [2, *range(4, 196, 4), 96]


def test_nested_gradients_at_interior_nodes_agree_with_the_hessian():
    s = 2 * gn.Input("x")
    o = gn.logistic(s)
    e = o**3
    value = 1 / (1 + np.exp(-1))
    mixed = 6 * value * value * (1 - value)
    for node in (gn.grad(gn.grad(e, s), o), gn.grad(gn.grad(e, o), s), gn.hessian(e, [s, o])[0, 1]):
        assert node(x=0.5) == pytest.approx(mixed, rel=1e-14)


def test_a_derivative_at_a_constant():
    x, exponent = gn.Input("x"), gn.constant(2)
    assert gn.grad(x**exponent, exponent)(x=3) == pytest.approx(9 * np.log(3))


def test_a_partial_derivative_stays_partial_when_composed():
    x, y, t = gn.Input("x"), gn.Input("y"), gn.Input("t")
    u = 2 * t
    assert gn.grad(gn.grad(x**2 * y, x)(x=u, y=u), u)(t=1) == 8


def test_a_hundred_thousand_terms_need_no_recursion():
    x = y = gn.Input("x")
    for _ in range(99_999):
        y = y + x
    assert gn.grad(y, x)(x=1) == 100_000
    assert len(repr(y)) < 100
    watcher = weakref.ref(y.predecessors[0])
    del y
    gc.collect()
    assert watcher() is None


def test_doubling_two_hundred_times(run):
    x = y = gn.Input("x")
    for _ in range(200):
        y = y + y
    assert run([gn.grad(y, x), gn.second(y, x)], x=1) == [2.0**200, 0]


def test_weights_along_a_long_path_are_not_multiplied_together_first(run):
    x, w = gn.Input("x"), gn.Parameter("w", 1e30)
    y = x
    for _ in range(20):
        y = w * y * (x * 1e-30)
    assert run(gn.grad(gn.total(y), x), x=[1, 1]) == pytest.approx([21, 21])


@pytest.mark.parametrize(
    ("plug_in", "expected"),
    [
        (lambda x, u: gn.Node(lambda a, b: gn.grad(a * a * b, a), u, 2 * u), 72),  # 4u²
        (lambda x, u: gn.Node(lambda a: gn.grad(a * a * u, a), u), 36),  # 2u²
        (lambda x, u: gn.Node(lambda a: gn.grad(a * a * x, x), u), 18),  # u²
        (lambda x, u: gn.grad(x * gn.Input("y") ** 2, x)(y=u), 18),  # u²
    ],
)
def test_a_partial_derivative_stays_partial_in_what_is_plugged_in(run, plug_in, expected):
    x = gn.Input("x")
    u = x * x
    assert run(gn.grad(plug_in(x, u), u), x=3) == expected


def test_contributions_add_up_where_a_derivative_reuses_a_value():
    x = gn.Input("x")
    o = np.exp(x)
    square = o * o
    trace = gn.trace(gn.grad(square, x), {"x": 0})  # 2(o + ε)·eˣ
    assert trace.grad[o] == trace.contributions(o)[square] == sum(trace.contributions(o).values()) == 2


def test_a_derivative_at_a_node_inside_the_expression_of_another():
    x = gn.Input("x")
    slope = gn.grad(np.sin(x) * np.sin(x) / 2, x)
    bend = gn.grad(slope, x)
    trace = gn.trace(bend, {"x": 0.5})
    # With ε on either cosine, the slope gains ε·sin(x)/2.
    cosines = [node for node in gn.Graph(slope) if node.op.name == "cos"]
    np.testing.assert_allclose([trace.grad[node] for node in cosines], [np.cos(0.5) / 2] * 2)


def test_tracing_a_derivative_that_hands_a_total_back_to_its_rows():
    x = gn.Input("x")
    slope = gn.grad(np.log(gn.total(x**2)), x)
    np.testing.assert_allclose(gn.trace(slope, {"x": [1, 2]}, order=0).value[slope], [0.4, 0.8])


def test_an_empty_list_gives_an_empty_matrix():
    x = gn.Input("x", 2)
    assert gn.jacobian(x, [])(x=[1, 2]).shape == (2, 0)
    assert gn.hessian(x @ x, [])(x=[[1, 2]] * 3).shape == (3, 0, 0)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda x: gn.grad(x, x * x), "swapped"),
        (lambda x: gn.jacobian(x, 3), "a node or a list"),
        (lambda x: gn.hessian(x * [1, 2], x), "hessian needs"),
        (lambda x: gn.hvp(x * x, x), "node: tangent"),
        (lambda x: gn.jvp(x * x, [1]), "node: tangent"),
    ],
)
def test_a_misused_derivative_says_what_it_takes(attempt, words):
    with pytest.raises((TypeError, ValueError), match=words):
        attempt(gn.Input("x"))


def test_in_works_on_a_list_of_derivatives():
    x, y = gn.Input("x"), gn.Input("y")
    slopes = gn.grad(x * y, [x, y])
    assert isinstance(slopes, list)
    assert slopes[1] in slopes and x not in slopes and slopes.index(slopes[1]) == 1
    assert y in gn.Graph(x).nodes + gn.Graph(y).nodes
    assert type(gn.compile(slopes)(x=1, y=2)) is list


def test_many_rows_for_what_the_rows_of_a_total_share_are_refused():
    x, v, w = gn.Input("x"), gn.Input("v"), gn.Parameter("w", 2.0)
    e = gn.total((w * x) ** 2)
    for node, expected in [(gn.jvp(e, {w: v}), 20), (gn.hvp(e, {w: v})[w], 10), (gn.grad(e, w)(w=v), 10)]:
        assert node(x=[1, 2], v=1) == expected
        with pytest.raises(ValueError, match="Input 'v' gives many rows"):
            node(x=[1, 2], v=[1, 3])
    assert gn.jvp(e, {x: v})(x=[1, 2], v=[1, 3]) == 56


def test_a_partial_of_the_wrong_shape_is_refused():
    x = gn.Input("x")
    with pytest.raises(ValueError, match="partial of 'wide'"):
        gn.grad(gn.Elementwise("wide", np.sin, lambda x, result: (np.cos(x) * [1, 1],))(x), x)


def test_no_route_pairs_rows_with_rows_in_silence():
    x, scale, w = gn.Input("x"), gn.Input("scale"), gn.Parameter("w", 2.0)
    y = gn.total(w * x * x) ** 2
    for per_row in (gn.grad(y, x), gn.hessian(y, x), gn.grad(y * scale, x), gn.jvp(gn.grad(y, x), {w: 1})):
        with pytest.raises(ValueError, match="pair rows with rows"):
            gn.grad(per_row, w)
    assert gn.grad(gn.grad(y * scale, w), w)(x=[1, 2], scale=3) == 150


def test_a_jacobian_by_row_through_one_total_inside_another(run):
    x, w = gn.Input("x"), gn.Parameter("w", 2.0)
    slope = gn.grad(gn.total((w * x) ** 2) ** 2, w)  # 4w³(Σx²)²
    assert run(gn.jacobian(slope, x), x=[1, 2]) == [640, 1280]
    with pytest.raises(ValueError, match="pair rows with rows"):
        gn.grad(gn.grad(slope**2, x), x)


def test_two_long_chains_of_slices_need_no_recursion():
    w = gn.Parameter("w", [1.0, 2.0, 3.0])
    a = b = w
    for _ in range(1001):
        a, b = a[::-1], b[::-1]
    assert gn.grad(np.sum(a * a) + b @ [1, 10, 100], w)().tolist() == [102, 14, 7]


def test_a_total_at_each_step_of_a_loop_gives_a_derivative_that_grows_in_step(run):
    def derivatives(steps):
        w, state, y = gn.Parameter("w", 1.0), gn.Input("x"), 0
        for _ in range(steps):
            state = state * w
            y = y + gn.total(state)
        return gn.grad(y, w), gn.second(y, w)

    assert len(gn.Graph(*derivatives(100))) < 2.1 * len(gn.Graph(*derivatives(50)))
    powers = np.arange(1, 11)
    assert run(derivatives(10), x=[1, 2]) == [3 * powers.sum(), 3 * powers @ (powers - 1)]


def test_totals_that_share_only_some_inputs_keep_their_own_rows(run):
    x, t, w = gn.Input("x"), gn.Input("t"), gn.Parameter("w", 1.0)
    u = w * w * x
    y = gn.total(u) + gn.total(u * t) + gn.total(2 * u) + gn.total(t * u * 10)
    derivatives = [gn.grad(y, w), gn.second(y, w)]
    assert run(derivatives, x=1, t=[1, 2, 3]) == [2 * (3 + 66)] * 2
    assert run(derivatives, x=[1, 2], t=2) == [2 * (9 + 66)] * 2
