"""Which view is drawn, what it hides, and that nothing in it collides."""

import numpy as np
import pytest

import graphnn as gn
from graphnn.show.drawing.canvas import Canvas
from graphnn.show.drawing.colours import INK
from graphnn.show.drawing.marks import Shape, Text, circle, polyline
from tests.show.drawing.pictures import faults, gallery, links, symbols, words

VIEW_OF = {"baydin": "nodes", "baydin-gradient": "nodes", "large": "layers", "recurrence": "layers"}


@pytest.mark.parametrize("name", gallery()["DIAGRAMS"])
def test_the_gallery_is_legible(name):
    drawing = gallery()["DIAGRAMS"][name]()
    assert drawing.view == VIEW_OF.get(name, "meters")
    assert faults(drawing.canvas) == []
    if name == "recurrence":
        assert "with 4,996 neurons" in words(drawing)


def test_faults_are_found():
    canvas = Canvas(200, 200)
    with canvas.group("symbol"):
        canvas.add(Shape(circle(100 + 100j, 46), INK))
        for at, written in ((100 + 100j, "one"), (105 + 103j, "two"), (199 + 20j, "three")):
            canvas.add(Text(at, written, 10, INK))
    with canvas.group("link"):
        canvas.add(Shape(polyline([10 + 95j, 190 + 95j]), INK))
    expected = {
        "'one' overlaps 'two'",
        "'three' is clipped",
        "a link crosses 'one'",
        "a link crosses a meter",
    }
    assert expected <= set(faults(canvas))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("view", ["meters", "nodes", "layers"])
def test_random_wirings_are_legible(seed, view):
    random = np.random.default_rng(seed)
    size = random.integers(3, 14)
    matrix = np.triu(random.normal(size=(size, size)) * (random.random((size, size)) < 0.4), 1)
    matrix[0, -1] = 1
    net = gn.Network.from_matrix(matrix, [gn.logistic, gn.tanh, gn.relu, None][seed % 4], bias=bool(seed % 3))
    at = {"a": random.normal(size=net.input.size), "z": random.random(net.target.size)}
    assert faults(gn.draw(net, at, 1 + seed % 2, view).canvas) == []


@pytest.mark.parametrize("sizes", [[4, 8, 3], [2, 5, 5, 2], [6, 2, 6]])
def test_a_layer_runs_down_in_order_of_index(sizes):
    groups = gn.draw(gn.Network(sizes, seed=0)).canvas.groups
    for stem, size in zip(("a", "o₁", "o₂", "o₃"), sizes, strict=False):
        heights = {g.title: g.marks[0][0].path[0].imag for g in groups if g.title.startswith(f"{stem}[")}
        assert sorted(heights, key=heights.get) == [f"{stem}[{i}]" for i in range(size)]


def test_nodes_shows_every_operation_and_two_nodes_with_one_name():
    x = gn.Input("x")
    y = (np.sin(x).named("u") * np.cos(x).named("u") + 1).named("y")
    assert words(gn.draw(y, view="nodes", legend=False)) == [
        "x",
        "u = sin(x)",
        "u = cos(x)",
        "v₁ = u·u",
        "y = v₁ + 1",
    ]


@pytest.mark.parametrize("view", ["meters", "nodes"])
def test_a_view_forced_past_its_limit_is_refused(view):
    wide = gn.Network([784, 256, 10]) if view == "meters" else gn.Network([2] * 200)
    with pytest.raises(ValueError, match=r"at most 500 symbols.*view='layers'"):
        gn.draw(wide, view=view)


def test_a_wide_graph_folds_and_says_so():
    x = gn.Input("x")
    drawing = gn.draw(np.stack([np.sin(k * x).named(f"f{k}") for k in range(1, 301)]).sum(), {"x": 1})
    assert drawing.view == "layers" and "592 nodes hidden" in words(drawing)


def test_highlight_keeps_the_paths_to_the_error():
    net = gn.Network([2, 2, 2], seed=0)

    def lit(start):
        groups = gn.draw(net, highlight=start).canvas.groups
        return {
            g.title for g in groups if g.title and any(getattr(m, "colour", "") == INK for m, _ in g.marks)
        }

    assert lit(net.weights[1][0, 1]) == {"a[0]", "o₁[1]", "o₂[0]", "o₂[1]", "e"}
    assert lit(net.outputs[2][0]) == {"o₂[0]", "e"}
    assert lit("z") == {"z", "e"}


def test_focus_keeps_one_neuron_and_its_neighbours():
    net = gn.Network([784, 256, 3], seed=0)
    drawing = gn.draw(net, {"a": np.ones(784), "z": np.ones(3)}, focus=net.outputs[1][200])
    assert set(symbols(drawing)) == {*(f"a[{i}]" for i in range(10)), "o₁[200]", "o₂[0]", "o₂[1]", "o₂[2]"}
    assert all("o₁[200]" in ends for ends in links(drawing))
    assert "784 before it" in " ".join(words(drawing))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"view": "meter"}, ValueError, "view is one of"),
        ({"order": 3}, ValueError, "order is 1 or 2"),
        ({"quantities": ["gradient"]}, ValueError, "no quantity 'gradient'"),
        ({"focus": "o3"}, KeyError, "No node is named 'o3'"),
        ({"focus": "W1"}, ValueError, "cannot be the focus"),
        ({"highlight": gn.Input("other")}, ValueError, "does not depend on"),
        ({"highlight": ["W1", "b1"]}, TypeError, "Expected one node"),
        ({"at": {"a": [[1, 2]] * 3, "z": [[1]] * 3}, "row": 3}, IndexError, "no row 3"),
        ({"at": {"a": [[1, 2]] * 3, "z": [[1]] * 2}}, ValueError, "equally many rows"),
        ({"at": {"z": [1]}}, ValueError, "No value was fed"),
        ({"digits": 0}, ValueError, "digits"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        gn.draw(gn.Network([2, 1]), **options)


def test_a_number_is_refused():
    with pytest.raises(TypeError, match="without calling it"):
        gn.draw(0.5)
