"""Operations as users meet them: on numbers, as single nodes, declared anew, replaced, and refused."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import graphnn as gn
from graphnn.graph import walk


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (np.linalg.eigh, "linalg.eigh"),
        (np.fft.fft, "fft.fft"),
        (np.unique, "unique"),
        (scipy.special.j0, "j0"),
        (np.maximum.accumulate, "maximum.accumulate"),
        (lambda x: np.sum(x, where=True), "sum.*'where'"),
        (lambda x: x.max(initial=0), "max.*'initial'"),
        (lambda x: x.mean(dtype=np.float32), "mean.*'dtype'"),
        (lambda x: x.reshape(4, order="F"), "reshape.*'order'"),
        (lambda x: np.exp(x, where=True), "exp.*'where'"),
        (lambda x: np.sum(x, out=np.zeros(())), "sum.*out"),
        (lambda x: np.pad(x, 1, "mean"), "pad.*'mean'"),
        (lambda x: np.linalg.norm(x, 2), "norm.*ord=2"),
        (lambda x: np.roll(x, x[0, 0]), "fixed numbers"),
        (lambda x: np.delete(x, x.argmax()), "fixed numbers"),
        (lambda x: np.split(x, x.argmax()), "fixed numbers"),
        (lambda x: x.sum(x.argmax()), "fixed numbers"),
        (lambda x: np.linalg.norm(x[0], x[0, 0]), "fixed numbers"),
        (lambda x: np.linalg.matrix_power(x, 2.5), "integer"),
        (lambda x: x[x.argmax() :], "np.arange"),
        (lambda x: x.astype(np.float32), "float32"),
        (lambda x: x.sort(), "np.sort"),
        (lambda x: x * 1j, "complex"),
        (lambda x: np.where(x), "where"),
        (lambda x: gn.softmax(x, x), "softmax"),
        (lambda x: gn.logsumexp(x, b=x), r"^logsumexp takes \(x, axis, keepdims\).*'b'"),
        (lambda x: gn.cross_entropy(x), r"^cross_entropy takes \(logits, target\)"),
        (lambda x: gn.fuzzy.AND([x, x]), "^AND takes"),
        (lambda x: gn.cases(x > 0, 1, otherwise=0), "pair"),
    ],
)
def test_what_is_unsupported_raises_at_once_by_name(attempt, words):
    with pytest.raises(TypeError, match=words):
        attempt(gn.Input("x", (2, 2)))


@pytest.mark.parametrize(
    "attempt",
    [
        lambda x: x.mean(2),
        lambda x: np.einsum("ijk", x),
        lambda x: np.einsum("ij,ij", x, x.T),
        lambda x: np.einsum("ii", x),
        lambda x: np.einsum("ij->ik", x),
        lambda x: np.tensordot(x, x, 1),
        lambda x: np.cross(x.T, x.T),
        lambda x: np.split(x, 2, 1),
        lambda x: np.squeeze(x, 0),
        lambda x: np.linalg.solve(x[:, :2], x[0]),
        lambda x: x[:0].argmax(),
        lambda x: gn.cross_entropy(x, x[0]),
        lambda x: gn.cross_entropy(x[0, :1], 0),
        lambda x: gn.assign(x, 0, [1, 2]),
        lambda x: gn.weighted_product([x, x], [1]),
        np.linalg.inv,
    ],
)
def test_shapes_are_checked_when_a_node_is_built(attempt):
    with pytest.raises(ValueError):
        attempt(gn.Input("x", (2, 3)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(0) + x.prod(0) + x.any(0) - x.all(0),
        lambda x: x.cumprod(0),
        lambda x: x.cumsum(1),
        lambda x: x.max(1) + x.argmin(1) + x.var(1) + np.linalg.norm(x, axis=1),
        lambda x: np.linalg.norm(x),
        lambda x: np.sort(x),
        lambda x: np.diff(x, axis=0),
        lambda x: np.tile(x, 2),
        lambda x: np.roll(x, 1),
        lambda x: np.pad(x, 1),
        lambda x: np.diag(x[:, 0]),
        lambda x: np.trace(x),
        lambda x: np.einsum("ij,ik", x, x),
        lambda x: np.linalg.det(x @ x.T),
        lambda x: np.linalg.inv(x @ x.T),
        lambda x: np.linalg.solve(x @ x.T, x),
    ],
)
def test_empty_arrays_are_as_in_numpy(function, backend):
    x, empty = gn.Input("x", (0, 2)), np.zeros((0, 2))
    y = function(x)
    outputs = [y, gn.grad(y.sum(), x), gn.second((y**2).sum(), x)]
    value, gradient, diagonal = gn.compile(outputs, backend)(x=[empty] * 3)
    assert_array_equal(value, [function(empty * 1.0) * 1.0] * 3)
    assert gradient.shape == diagonal.shape == (3, 0, 2)


def test_no_rows_give_no_results(backend):
    x = gn.Input("x", (2, 2))
    y = np.linalg.solve(x, np.sort(x).cumsum(0)).sum() + np.linalg.det(x) + gn.assign(x, [0], 1).max()
    assert gn.compile(gn.grad(y, x), backend)(x=np.zeros((0, 2, 2))).shape == (0, 2, 2)


def test_logsumexp_at_infinities_is_scipys(backend):
    x = gn.Input("x", 2)
    rows = [[-np.inf, -np.inf], [np.inf, 1], [np.inf, np.inf], [-np.inf, np.inf], [1, np.nan], [np.nan, 1]]
    [found] = gn.compile(gn.logsumexp(x), backend).evaluate({x: rows}, warn=False)
    assert_array_equal(found, [-np.inf, np.inf, np.inf, np.inf, np.nan, np.nan])


def test_places_and_conditions_have_numpys_types(backend):
    x, rows = gn.Input("x", 3), np.array([[1, 5, 5], [2, np.nan, np.nan], [-np.inf] * 3])
    functions = [lambda x: x.argmax(-1), lambda x: x.argmin(-1), lambda x: np.argsort(x, kind="stable")]
    functions += [lambda x: (x > 1).any(-1), np.isnan, lambda x: x.argmax(-1, keepdims=True)]
    for found, function in zip(
        gn.compile([f(x) for f in functions], backend)(x=rows), functions, strict=True
    ):
        assert_array_equal(found, function(rows), strict=True)


def test_a_singular_matrix_spoils_only_its_own_row(backend):
    a = gn.Input("a", (2, 2))
    rows = np.array([np.eye(2) * 4, np.zeros((2, 2)), np.full((2, 2), np.nan)])
    outputs = [np.linalg.inv(a), np.linalg.solve(a, np.eye(2)), np.linalg.cholesky(a) / 8]
    for found in gn.compile(outputs, backend).evaluate({a: rows}, warn=False):
        assert_array_equal(found[0], np.eye(2) / 4)
        assert np.isnan(found[1:, 1]).all()


def test_the_second_derivative_of_a_large_determinant():
    random = np.random.default_rng(0)
    a, b, t = *random.normal(size=(2, 20, 20)), gn.Input("t")
    y, ratio = np.linalg.det(a + t * b), np.linalg.solve(a, b)
    expected = np.linalg.det(a) * (np.trace(ratio) ** 2 - np.trace(ratio @ ratio))
    assert_allclose([gn.second(y, t)(t=0), gn.grad(gn.grad(y, t), t)(t=0)], expected, rtol=1e-10)


@cache
def hard_determinants(size=17):
    """Matrices a and b, and the exact second derivative of det(a + t·b) at 0."""
    random = np.random.default_rng(0)
    a, b = random.integers(-9, 10, (2, 7, size, size)).astype(float)
    a[:3, 0] = a[:3, 1] + a[:3, 2]  # one rank short
    a[1, 0] += 1e-12 * b[0, 0]  # nearly so
    units = np.outer(*2.0 ** random.integers(-25, 26, (2, size)))
    a[2], b[2] = a[2] * units, b[2] * units
    a[3, :2] = a[3, 2:4]  # two ranks short
    a[4, :, :2] = 0
    a[5, 0] *= 1e-200
    bends = []
    with mp.workdps(150):
        for start, direction in zip(map(mp.matrix, a.tolist()), map(mp.matrix, b.tolist()), strict=True):
            step = mp.mpf(10) ** -20
            # Never at t = 0, where mpmath's elimination finds no pivot.
            near, far = (
                mp.det(start + t * direction) + mp.det(start - t * direction) for t in (step, 2 * step)
            )
            bends.append(float((far - near) / (3 * step**2)))
    return a, b, bends


def test_a_large_determinant_bends_rightly_at_and_near_singular_matrices(backend):
    starts, directions, expected = hard_determinants()
    a, b, t = gn.Input("a", starts.shape[1:]), gn.Input("b", starts.shape[1:]), gn.Input("t")
    y = np.linalg.det(a + t * b)
    bends = [gn.second(y, t), gn.grad(gn.grad(y, t), t), gn.jvp(gn.jvp(y, {t: 1}), {t: 1})]
    assert_allclose(gn.compile(bends, backend)(a=starts, b=directions, t=0), [expected] * 3, rtol=1e-11)
    stacked = gn.hessian(np.linalg.det(starts[:2] + t * directions[:2]).sum(), t)
    assert_allclose(gn.compile(stacked, backend)(t=0), sum(expected[:2]), rtol=1e-11)


@pytest.mark.parametrize("scale", [1e-299, 1e-200, 1e-120, 1e-49, 1, 1e49, 1e120, 1e200, 1e299])
def test_a_norm_bends_rightly_at_any_length(scale, backend):
    x, unit = gn.Input("x", 3), np.array([0.6, -0.8, 0])
    y, expected = np.linalg.norm(x), np.eye(3) - np.outer(unit, unit)
    gradient, along = gn.grad(y, x), {x: np.eye(3)[0]}
    outputs = [y, gradient, gn.hessian(y, x), gn.second(y, x)]
    outputs += [gn.grad(gradient[0], x), gn.jvp(gn.jvp(y, along), along)]
    length, slope, *bends = gn.compile(outputs, backend)(x=scale * unit)
    assert_allclose([length / scale, *slope], [1, *unit], rtol=1e-15)
    for found, truth in zip(bends, [expected, np.diag(expected), expected[0], expected[0, 0]], strict=True):
        assert_allclose(found * scale, truth, rtol=1e-14)


def test_a_norm_has_its_value_at_the_ends_of_the_range(backend):
    x = gn.Input("x", 2)
    rows = np.array([[1e308, 1e308], [3e-320, 4e-320], [0, 0], [np.inf, 1], [np.nan, 1]])
    [found] = gn.compile(np.linalg.norm(x), backend).evaluate({x: rows}, warn=False)
    assert_allclose(found, np.hypot(*rows.T), rtol=1e-15, atol=1e-323)


def test_embeddings_sum_their_gradients_by_label(backend):
    table, words = gn.Parameter("table", np.arange(8.0).reshape(4, 2)), gn.Input("words", 2, dtype=int)
    e = gn.total((table[words] ** 2).sum() / 2)
    gradient, diagonal = gn.compile([gn.grad(e, table), gn.second(e, table)], backend)(words=[[0, 3], [3, 3]])
    assert_array_equal(diagonal, [[1, 1], [0, 0], [0, 0], [3, 3]])
    assert_array_equal(gradient, table.value * diagonal)


def test_compound_operations_are_one_node_and_compose():
    x = gn.Input("x", 3)
    functions = [gn.softmax, gn.logsumexp, np.mean, np.std, np.prod, np.sort, np.linalg.norm, gn.fuzzy.NOT]
    for node in [f(x) for f in functions] + [gn.Node(gn.softmax, x), gn.cross_entropy(x, x)]:
        assert gn.Graph(node).nodes == [x, node]
    assert_allclose((gn.softmax >> np.log >> gn.logsumexp)([1, 2, 3]), 0, atol=1e-15)


def test_arguments_may_be_given_by_name(tmp_path):
    x, label, p = gn.Input("x", 2), gn.Input("label", dtype=int), gn.Input("p")
    e = gn.cross_entropy(x, target=label)
    assert e.predecessors == (x, label)
    assert_allclose(gn.grad(e, x)(x=[0, 0], label=[0, 1]), [[-0.5, 0.5], [0.5, -0.5]])
    assert_allclose(gn.cross_entropy(target=label, logits=[0, 1000])(label=0), 1000)
    assert_allclose(gn.cross_entropy([0, 1000], target=0), 1000)
    assert gn.grad(gn.fuzzy.IMPLIES(1, q=p), p)(p=0.5) == 1
    assert_allclose(gn.softmax(x=x)(x=[1, 1]), [0.5, 0.5])
    gn.save(gn.logsumexp(x, 0, np.True_), tmp_path / "y.graphnn")
    assert_array_equal(gn.load(tmp_path / "y.graphnn")(x=[3, -np.inf]), [3.0], strict=True)


def test_a_users_operation_runs_to_any_order_and_prints(backend):
    bump = gn.Elementwise(
        "bump", lambda x, a: np.exp(-a * x**2), lambda x, a, r: (-2 * a * x * r, -(x**2) * r)
    )
    x = gn.Input("x")
    y = bump(x, 0.5)
    third = gn.grad(gn.second(y, x), x)
    points = np.linspace(-2, 2, 7)
    assert_allclose(
        gn.compile(third, backend)(x=points), (3 * points - points**3) * bump(points, 0.5), atol=1e-15
    )
    assert "bump" in str(gn.formula(y))
    assert "bump" in gn.draw(y).digraph.source


def test_jacobians_and_hessians_have_their_shapes(backend):
    random = np.random.default_rng(0)
    w, x = gn.Parameter("w", random.normal(size=(2, 3))), gn.Input("x", 3)
    rows = random.normal(size=(4, 3))
    s = w @ x
    e = gn.average((s**2).sum() / 2)
    outputs = [gn.jacobian(s, w), gn.jacobian(s, [x, w[1]]), gn.jacobian(np.outer(s, x), s)]
    outputs += [gn.hessian(e, w), gn.hessian(e, w[0]), gn.hvp(e, {w: w})[w]]
    by_w, by_list, tall, hessian, block, product = gn.compile(outputs, backend)(x=rows)
    moments = rows.T @ rows / 4
    assert_allclose(by_w, np.einsum("ij,rk->rijk", np.eye(2), rows))
    assert_allclose(by_list, [np.hstack([w.value, [0 * row, row]]) for row in rows])
    assert_allclose(tall, np.einsum("ik,rj->rijk", np.eye(2), rows))
    assert_allclose(hessian, np.einsum("ik,jl->ijkl", np.eye(2), moments))
    assert_allclose(block, moments)
    assert_allclose(product, w.value @ moments)


def test_stop_gradient_holds_in_every_mode(backend):
    x = gn.Input("x")
    held = gn.stop_gradient(x**2)
    y = held * x**2
    outputs = [y, gn.grad(y, x), gn.jvp(y, {x: 1}), gn.second(y, x), gn.hessian(y, x), gn.grad(y, held)]
    assert gn.compile(outputs, backend)(x=3) == [81, 54, 54, 18, 18, 9]
    inner = gn.stop_gradient(np.exp(x))
    assert gn.compile(gn.grad(np.log(1 + inner), x), backend)(x=3) == 0


def test_replace_builds_a_new_graph_and_leaves_the_old():
    x, other = gn.Input("x", 2), gn.Input("other", 2)
    hidden = np.tanh(x).named("hidden")
    y = gn.logsumexp(hidden).named("y")
    graph = gn.Graph(y)
    changed = graph.replace({hidden: 2 * other})
    assert changed.inputs == [other]
    assert_allclose(gn.grad(changed["y"], other)(other=[0, 0]), [1, 1])
    assert_allclose(gn.grad(graph["y"], x)(x=[0, 0]), [0.5, 0.5])
    with pytest.raises(ValueError, match="shape"):
        graph.replace({hidden: gn.Input("wide", 3)})


def test_importing_loads_no_heavy_library():
    script = "import sys, graphnn; print(*{'scipy', 'llvmlite', 'matplotlib', 'sympy'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()


def test_the_manual_lists_only_functions_that_are_supported():
    page = (Path(__file__).parents[2] / "docs" / "operations.md").read_text(encoding="utf-8")
    rows = page.split("## From NumPy and SciPy")[1].split("\n\n")[1].splitlines()[2:]
    assert len(rows) > 10
    for row in rows:
        _, family, functions = row.split("|", 2)
        module = np.linalg if "linalg" in family else scipy.special if "scipy" in family else np
        for name in re.findall(r"`(\w+)`", functions):
            name = getattr(getattr(module, name, None), "__name__", name)
            assert "linalg." * (module is np.linalg) + name in gn.ops.NUMPY


@pytest.mark.parametrize(
    "key",
    [np.s_[:, [True, False]], [True, False, False], np.s_[None, ..., [True, False]], np.s_[0, [True, True]]],
)
def test_a_mask_must_fit_its_own_axes(key):
    for array in (np.zeros((2, 3)), gn.Input("x", (2, 3))):
        with pytest.raises(IndexError):
            array[key]


def test_booleans_are_never_taken_for_the_indices_0_and_1():
    x, mask = gn.Input("x", 3), gn.constant([False, True, True])
    assert_array_equal(x[mask](x=[4, 5, 6]), [5, 6])
    assert_array_equal(gn.assign(x, mask, [1, 2])(x=[4, 5, 6]), [4, 1, 2])
    assert_array_equal(gn.assign(x, (x > 4)[::-1], 0)(x=[4, 5, 6]), [0, 0, 6])
    for condition in ((x > 0)[::-1], [x[0] > 0, x[1] > 0, x[2] > 0], (x[None] > 0).ravel(), mask[::-1]):
        with pytest.raises(TypeError, match="condition"):
            x[condition]
    assert_array_equal(x[(x > 4).astype(int)[::-1]](x=[4, 5, 6]), [5, 5, 4])


def test_indexing_does_not_search_a_whole_chain_of_selections(monkeypatch):
    x, place = gn.Input("x", 3), gn.Input("place", dtype=int)
    for _ in range(1000):
        place = np.where(x[0] > 0, place, 1)
    visited, picked_from = [], walk._picked_from
    monkeypatch.setattr(walk, "_picked_from", lambda node: visited.append(node) or picked_from(node))
    assert x[place](x=[4, 5, 6], place=2) == 6
    assert 0 < len(visited) < 10


def test_between_equal_bounds_clip_follows_the_bound(backend):
    x, a = gn.Input("x"), gn.Input("a")
    slopes = [*gn.grad(np.clip(x, a, a), [x, a]), gn.grad(np.clip(x, 1, 1), x)]
    assert_array_equal(gn.compile(slopes, backend)(x=[0, 1, 2], a=1), [[0] * 3, [1] * 3, [0] * 3])


def test_a_power_bends_without_overflow_where_base_and_exponent_are_tiny(backend):
    x, y = gn.Input("x"), gn.Input("y")
    bends = [gn.second(x**y, x), gn.grad(gn.grad(x**y, x), x), gn.hessian(x**y, x)]
    assert_allclose(gn.compile(bends, backend)(x=1e-200, y=[1e-200, 0]), [[-1e200, 0]] * 3)
