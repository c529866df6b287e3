import math

import numpy as np
import pytest

import graphnn as gn


def test_a_node_shows_its_operation_links_and_shape():
    x, w = gn.Input("x", 3), gn.Parameter("w", 2.0)
    product = (w * x).named("p")
    o = gn.Node(gn.logistic, product, name="o")
    assert o.op is gn.logistic and o.name == "o" and o.shape == (3,)
    assert product.predecessors == (w, x)
    assert x in product.predecessors and o not in product.predecessors
    assert repr(o) == "<Node 'o': σ(p), shape (3,)>"


def test_equal_expressions_are_two_nodes_and_work_as_keys():
    x = gn.Input("x")
    a, b = x + 1, x + 1
    assert {a: 1, b: 2}[a] == 1
    assert isinstance(a == b, gn.Node)


def test_links_never_change():
    x = gn.Input("x")
    y = x + 1
    with pytest.raises(AttributeError, match="never changes"):
        y.predecessors = (y, x)


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [(bool, "np.where"), (float, "Call it"), (math.sin, "np.sin"), (np.asarray, "gn.array"), (len, "rows")],
)
def test_using_a_node_as_a_number_says_what_to_do(misuse, advice):
    with pytest.raises(TypeError, match=advice):
        misuse(gn.Input("x"))


def test_values_are_copied_in_and_keep_their_shape():
    given = np.array([1.0, 2.0])
    w, c, x = gn.Parameter("w", given), gn.constant(given), gn.Input("x", 2)
    trace = gn.trace(np.sum(w * c * x), {"x": given})
    given[:] = 0
    assert (w * c)().tolist() == [1, 4]
    assert trace.value["x"].tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"'w' has shape \(2,\), but was assigned shape \(3,\)"):
        w.value = [1, 2, 3]
    assert w.value.tolist() == [1, 2]


@pytest.mark.parametrize("data", ["1.5", 1j, None, [1, "a"]])
def test_only_real_numbers_become_nodes(data):
    with pytest.raises(TypeError, match="Parameter 'w' takes real numbers"):
        gn.Parameter("w", data)


def test_shapes_that_do_not_fit_are_refused_when_the_node_is_built():
    a, b = gn.Input("a", 3), gn.Input("b", 4)
    with pytest.raises(ValueError, match=r"Input 'a' of shape \(3,\) and Input 'b' of shape \(4,\)"):
        a + b
    with pytest.raises(ValueError, match="matmul to Input 'a'"):
        a @ b


def test_a_function_is_one_node_and_links_what_it_captures():
    x, w = gn.Input("x"), gn.Parameter("w", 3.0)
    twice = 2 * w
    y = gn.Node(lambda t: np.sin(t * twice) * t, x)
    assert y.predecessors == (x, twice)
    assert gn.grad(y, w)(x=0.5) == pytest.approx(math.cos(3) * 0.5)
    assert gn.second(y, twice)(x=0.5) == pytest.approx(-math.sin(3) * 0.5**3)


def test_a_function_that_ignores_an_operand_still_has_its_rows():
    assert gn.Node(lambda t: 7, gn.Input("x"))(x=[1, 2]).tolist() == [7, 7]


def test_calling_with_nodes_composes_and_leaves_other_inputs_open():
    x, t, w = gn.Input("x"), gn.Input("t"), gn.Parameter("w", 2.0)
    boundary = (w * np.exp(x) + t)(x=gn.constant(0))
    assert gn.Graph(boundary).inputs == (t,)
    assert (boundary(t=1), gn.grad(boundary, w)(t=1)) == (3, 1)


def test_composition_reads_from_left_to_right():
    x = gn.Input("x")
    assert ((x + 1) >> np.square >> (2 * x))(3) == 32
    assert (gn.relu >> (lambda v: v - 5))(-1.0) == -5
    assert ((lambda v: v - 5) >> gn.relu)(x)(7) == 2
    assert repr(gn.compose(gn.relu, gn.logistic) >> gn.exp) == "relu ∘ logistic ∘ exp"


class TestGraph:
    a, b = gn.Input("a"), gn.Parameter("b", 1.0)
    c, d = (a + b).named("c"), np.exp(b).named("d")
    e = (c * d).named("e")
    graph = gn.Graph(e)

    def test_structure(self):
        graph = self.graph
        assert graph.nodes == (self.a, self.b, self.c, self.d, self.e)
        assert graph.levels == ((self.a, self.b), (self.c, self.d), (self.e,))
        assert graph.initial == (self.a, self.b) and graph.final == (self.e,)
        assert graph.successors("b") == (self.c, self.d)
        assert (self.b, self.d) in graph.links and (self.a, self.d) not in graph.links

    def test_replace_makes_a_new_graph(self):
        changed = self.graph.replace({"d": 10})
        assert changed["e"](a=1) == 20
        assert self.e(a=1) == 2 * math.e

    def test_names(self):
        with pytest.raises(KeyError, match="No node is named 'f'"):
            self.graph["f"]
        with pytest.raises(KeyError, match="2 nodes are named 'b'"):
            gn.Graph(self.e * gn.Parameter("b", 0))["b"]
        with pytest.raises(ValueError, match="Input 'a' shares its name"):
            gn.Graph(self.e * gn.Input("a"))


def test_forgetting_an_operations_partials_is_not_a_silent_zero():
    with pytest.raises(TypeError, match="partials"):
        gn.Elementwise("cube", lambda x: x**3)


def test_slices_of_the_collections_search_by_identity_too():
    x, w = gn.Input("x"), gn.Parameter("w", 2.0)
    y = np.sin(w * x)
    graph, slopes = gn.Graph(y), gn.grad(y, [x, w])
    assert y in graph.nodes[1:] and x not in graph.nodes[1:] and graph.nodes[::-1].index(w) == 2
    assert (x, y.predecessors[0]) in graph.links[1:] and (x, y) not in graph.links[1:]
    assert slopes[1] in slopes[::-1] and slopes[0] not in slopes[1:] and y in slopes + list(graph.final)


def test_conditions_and_indices_stay_such_when_rearranged(backend):
    x, labels = gn.Input("x", 4), gn.Input("labels", 2, dtype=int)
    expressions = [
        lambda x, labels: np.argsort(x)[:2],
        lambda x, labels: (x > 0)[0],
        lambda x, labels: (x > 0).reshape(2, 2).T[::-1],
        lambda x, labels: np.broadcast_to(labels[1], (3,)),
        lambda x, labels: np.argsort(x)[labels],
        lambda x, labels: np.concatenate([x > 0, x < 1]),
        lambda x, labels: np.stack([labels[0], x.argmax()]),
        lambda x, labels: np.where(x > 0, x > 1, x < -2),
        lambda x, labels: np.where(x > 0, x > 1, x),
        lambda x, labels: np.concatenate([labels, x]),
        lambda x, labels: x[::2],
    ]
    feed = {"x": np.array([0.5, -1.0, 2.0, -3.0]), "labels": np.array([3, 1])}
    results = gn.compile([expression(x, labels) for expression in expressions], backend)(feed)
    for expression, result in zip(expressions, results, strict=True):
        np.testing.assert_array_equal(result, expression(**feed), strict=True)


def test_a_dtype_passes_down_a_long_chain_without_recursion():
    flags = gn.Input("x", 2) > 0
    for _ in range(3000):
        flags = flags[::-1]
    assert flags.dtype is bool


@pytest.mark.parametrize("function", [gn.total, gn.average, gn.stop_gradient])
def test_operations_on_one_node_refuse_anything_else(function):
    x = gn.Input("x", 3)
    for args, kwargs in [((x,), {"axis": 1}), ((x, x), {}), ((), {})]:
        with pytest.raises(TypeError, match=f"^{function.name} takes"):
            function(*args, **kwargs)


@pytest.mark.parametrize("weights", [3, np.float64(3), gn.Parameter("w", 3.0)])
def test_a_weighted_sum_asks_for_a_weight_for_each_node(weights):
    with pytest.raises(TypeError, match="a weight for each node"):
        gn.weighted_sum([gn.Input("x"), gn.Input("y")], weights)
