import numpy as np
import pandas as pd
import pytest

import graphnn as gn

x, a, w = gn.Input("x"), gn.Input("a", 2), gn.Parameter("w", 10.0)
y = (w * x + np.sum(a)).named("y")


def test_every_way_of_feeding_gives_the_same():
    assert y(x=1, a=[2, 3]) == y({"x": 1, a: [2, 3], "unrelated": "text"}) == y({x: 1}, a=(2, 3)) == 15
    assert (w * x)(2) == (w * x)(pd.DataFrame({"x": [2], "w": [0]}))[0] == 20


def test_feeding_a_parameter_overrides_it_for_one_call(backend):
    function = gn.compile(w * x, backend)
    assert [function(x=2), function(x=2), function(x=2, w=1), function({"x": 2, "w": 3}), function(2)] == [
        20,
        20,
        2,
        6,
        20,
    ]


def test_parameters_are_read_at_each_call(backend):
    k, v = gn.Parameter("k", 1.0), gn.Parameter("v", [1.0, 1.0])
    scalar, array = gn.compile(k * x, backend), gn.compile(np.sum(v) * x, backend)
    for value in (1, 2, 3, 4):
        k.value, v.value[0] = value, value
        assert (scalar(x=2), array(x=2)) == (2 * value, 2 * value + 2)


def test_one_row_is_shared_by_many(backend):
    assert gn.compile(y, backend)(x=[1, 2], a=[2, 3]).tolist() == [15, 25]


def test_results_keep_their_structure_and_belong_to_the_caller(backend):
    function = gn.compile({"same": a, "again": a, "test": x > 0}, backend)
    fed = np.ones((3, 2))
    first = function(x=1, a=fed)
    first["same"][:] = 5
    function(x=-1, a=2 * fed)
    assert fed.tolist() == first["again"].tolist() == [[1, 1]] * 3
    assert first["test"] is np.True_


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"x": 1}, "No value was fed for the input 'a'"),
        ({"x": 1, "a": [1, 2], "xx": 1}, "named 'xx'. Did you mean 'x'"),
        (
            {"x": 1, "a": np.ones((2, 5))},
            r"'a' has shape \(2,\), so it takes \(2,\) or \(rows, 2\), but got \(2, 5\). Is it t",
        ),
        ({"x": [1, 2], "a": np.ones((3, 2))}, "'x' got 2 rows.*'a' got 3"),
        ({"x": "1", "a": [1, 2]}, "'x' takes real numbers, but got text"),
        ({"x": 1j, "a": [1, 2]}, "'x' takes real numbers, but got complex"),
        ({"x": 1, "a": [1, 2], "y": 0}, "Only inputs and parameters can be fed"),
        ({"x": 1, "a": [1, 2], "w": [1, 2]}, "Only inputs take rows"),
    ],
)
def test_a_bad_feed_names_the_node_and_the_fix(feed, message):
    with pytest.raises((TypeError, ValueError), match=message):
        y(**feed)
    assert y(x=1, a=[2, 3]) == 15


def test_a_whole_number_input_refuses_fractions():
    with pytest.raises(ValueError, match=r"'i' holds whole numbers, but got 0\.5 in row 1"):
        gn.constant([1, 2])[gn.Input("i", dtype=int)]([1, 0.5])


def test_a_total_mixes_only_with_single_rows():
    k = gn.Input("k")
    mixed = gn.total(x) * k
    assert mixed(x=[1, 2], k=2) == 6
    with pytest.raises(ValueError, match="a total meets the many rows of Input 'k'"):
        mixed(x=[1, 2], k=[1, 2])
    with pytest.raises(ValueError, match="no input under it"):
        gn.total(w**2)


def test_auto_moves_up_by_counted_work_and_prepares_each_backend_once(monkeypatch):
    from graphnn.runtime import plan

    prepared, prepare = [], plan._Code._prepare
    monkeypatch.setattr(
        plan._Code, "_prepare", lambda code, name: prepared.append(name) or prepare(code, name)
    )
    node = np.tanh(w * x) + x
    assert all(node(x=0.25) == pytest.approx(np.tanh(2.5) + 0.25, rel=1e-15) for _ in range(11_000))
    assert prepared == ["numpy", "native", "compiled"]


def test_auto_does_not_compile_for_the_sake_of_matrix_products():
    a, data = gn.Input("a", 1000), np.ones((100, 1000))
    function = gn.compile(gn.total(np.sum(a @ gn.Parameter("W", np.ones((1000, 1000))))))
    assert all(function(data) == 1e8 for _ in range(30))
    assert function.backend == "native"


class TestTrace:
    def test_contributions_add_up_to_the_gradient(self):
        u = (w * x).named("u")
        left, right = (u**2).named("left"), (3 * u).named("right")
        trace = gn.trace(gn.total(left + right + w), {"x": [1, 2]}, order=2)
        assert {n.name: v.tolist() for n, v in trace.contributions("u").items()} == {
            "left": [20, 40],
            "right": [3, 3],
        }
        assert trace.grad[u].tolist() == [23, 43]
        assert list(trace.contributions(w).values()) == [109, 2]
        assert (trace.grad["w"], trace.second["w"]) == (111, 10)

    def test_it_prints_as_a_table_and_leaves_out_what_was_not_computed(self):
        trace = gn.trace(y, {"x": 1, "a": [2, 3]})
        assert str(trace).splitlines()[1].split() == ["x", "input", "1", "10"]
        assert "w" not in trace.second
        with pytest.raises(KeyError, match="order=2"):
            trace.second["w"]


def test_a_total_adds_what_the_user_wrote(backend):
    assert gn.compile(gn.total(w * x), backend)(w=1e-10, x=[1e308, 1e308]) == np.sum(
        1e-10 * np.array([1e308, 1e308])
    )
    assert gn.compile(gn.total(x / w), backend)(w=0, x=[]) == 0
