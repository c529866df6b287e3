import copy
import gc
import io
import multiprocessing
import pickle
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest

import graphnn as gn
from graphnn.graph import pickling
from graphnn.ops import OPERATIONS
from tests.storage.samples import FEED, assert_same_graph, chain, cube, mixed_error


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


COPIERS = {
    "pickle": pickled,
    "protocol 2": lambda thing: pickle.loads(pickle.dumps(thing, 2)),
    "pickle in Python": lambda thing: pickle._loads(pickle._dumps(thing)),
    "cloudpickle": lambda thing: pickle.loads(cloudpickle.dumps(thing)),
    "deepcopy": copy.deepcopy,
}
by_every_means = pytest.mark.parametrize("copied", COPIERS.values(), ids=COPIERS)
by_both_means = pytest.mark.parametrize("copied", [pickled, copy.deepcopy], ids=["pickle", "deepcopy"])


@by_every_means
def test_a_graph_keeps_its_structure_and_values(copied):
    e = mixed_error()
    value = e(FEED)
    graph = copied(gn.Graph(e))
    assert_same_graph(gn.Graph(e), graph)
    np.testing.assert_array_equal(graph["e"](FEED), value)


@by_every_means
def test_nodes_copied_together_stay_linked(copied):
    w = gn.Parameter("w", [1.0, 2.0])
    square = np.sum(w * w)
    twin = copied({"square": square, "slope": gn.grad(square, w), "by node": {w: "w"}})
    [new_w] = twin["by node"]
    new_w.value[0] = 3
    assert (twin["square"](), square()) == (13, 5)
    assert twin["slope"]().tolist() == gn.grad(twin["square"], new_w)().tolist() == [6, 4]


@by_both_means
@pytest.mark.parametrize("first, then", [("s", "s"), ("w", "c"), ("o", "s"), ("c", "o")])
def test_a_derivative_differentiates_as_before(copied, first, then):
    graph = gn.Graph(mixed_error())
    slope = np.sum(gn.grad(graph["e"], graph[first]) ** 2)
    new_slope, new_node = copied((slope, graph[then]))
    for derive in (gn.grad, gn.second):
        expected = derive(slope, graph[then])(FEED)
        assert np.abs(expected).max() > 0
        np.testing.assert_allclose(derive(new_slope, new_node)(FEED), expected, rtol=1e-12)


@by_both_means
def test_a_hundred_thousand_deep(copied):
    twin = copied(chain(100_000)[-1])
    [x] = gn.Graph(twin).inputs
    depth = 1
    while twin is not x:
        assert twin.predecessors[1] is x
        twin, depth = twin.predecessors[0], depth + 1
    assert depth == 100_000


@by_both_means
@pytest.mark.parametrize("step", [1, -1])
def test_listing_every_node_costs_each_node_a_fixed_amount(copied, step, monkeypatch):
    sums, visits = chain(3000), []
    follow = pickling.with_definition
    monkeypatch.setattr(pickling, "with_definition", lambda node: visits.append(1) or follow(node))
    assert copied(sums[::step])[::step][-1](x=1) == 3000
    assert len(visits) <= 4 * 3000
    assert len(pickle.dumps(sums[::step])) < 200 * 3000


@by_both_means
@pytest.mark.parametrize("seed", range(3))
def test_order_of_creation_survives_any_order_of_arrival(copied, seed):
    random = np.random.default_rng(seed)
    parameters = []
    for _ in range(4):  # copies of copies, among new parameters
        parameters += [gn.Parameter(f"p{len(parameters) + i}", 0) for i in range(100)]
        shuffled = copied([parameters[i] for i in random.permutation(len(parameters))])
        parameters = list(gn.Graph(*shuffled).parameters)
        assert [p.name for p in parameters] == [f"p{i}" for i in range(len(parameters))]
        assert len({p.serial for p in parameters}) == len(parameters)


@by_both_means
def test_a_copy_is_newer_than_its_original_and_older_than_what_follows(copied):
    w = gn.Parameter("w", 2.0)
    twin = copied(w)
    later = gn.Parameter("later", 5.0)
    product = later * twin * w
    assert gn.Graph(product).parameters == [w, twin, later]
    assert gn.grad(product, twin)() == 10


def test_picklers_that_take_turns():
    sums = chain(6000)
    files = [io.BytesIO(), io.BytesIO()]
    picklers = [pickle.Pickler(file) for file in files]
    for end in (1999, 3999, 5999):
        for pickler in picklers:
            pickler.dump(sums[end])
    for file in files:
        reader = pickle.Unpickler(io.BytesIO(file.getvalue()))
        ends = [reader.load() for _ in range(3)]
        assert gn.compile(ends, backend="numpy")(x=1) == [2000, 4000, 6000]


def test_a_failed_pickle_does_not_spoil_the_next():
    end = chain(3000)[-1]
    with pytest.raises(TypeError) as kept_alive:
        pickle._dumps([end, (i for i in ())])
    assert pickled(end + 1)(x=1) == 3001
    assert kept_alive.traceback


def test_threads_pickle_at_once():
    end = chain(2000)[-1]
    with ThreadPoolExecutor(4) as pool:
        twins = list(pool.map(pickled, [end] * 4))
    assert gn.Graph(*twins[:1]).inputs[0].name == "x"
    assert len({node.serial for twin in twins for node in gn.Graph(twin)}) == 4 * 2000


@by_both_means
def test_nothing_is_kept_alive(copied):
    node = gn.Parameter("w", 1.0) * 2
    references = [weakref.ref(node), weakref.ref(copied(node))]
    del node
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_replaced_node_is_not_carried_along():
    large = gn.constant(np.ones(100_000))
    x = gn.Input("x", 100_000)
    [y] = gn.Graph(np.sum(np.exp(large))).replace({large: x}).outputs
    assert len(pickle.dumps(y)) < 2000


@by_both_means
def test_a_warning_still_names_the_line_and_the_pass(copied):
    x = gn.Input("x")
    slope = copied(gn.grad(np.sqrt(x).named("root"), x))
    with pytest.warns(gn.NotFiniteWarning, match=r"'root'.*backward pass.*test_pickling\.py:\d+"):
        slope(x=0)


@by_both_means
def test_constants_stay_read_only(copied):
    with pytest.raises(ValueError, match="read-only"):
        copied(gn.constant([1, 2])).value[0] = 5


def test_a_parameter_does_not_share_a_lent_buffer():
    w, buffers = gn.Parameter("w", [1.0, 2.0]), []
    twin = pickle.loads(pickle.dumps(w, 5, buffer_callback=buffers.append), buffers=buffers)
    twin.value[0] = 9
    assert w.value.tolist() == [1, 2]


def test_a_shallow_copy_shares_predecessors_only():
    w = gn.Parameter("w", [1.0, 2.0])
    y = np.exp(w).named("y")
    twin = copy.copy(y)
    assert twin is not y and twin.predecessors == [w] and twin.name == "y"
    copy.copy(w).value[0] = 9
    assert w.value[0] == 1


@by_every_means
def test_built_in_operations_go_by_name(copied):
    operations = list(OPERATIONS.values())
    assert copied(operations) == operations


@by_every_means
def test_a_users_operation_goes_with_its_lambdas(copied):
    growth = gn.Elementwise("exp", lambda x: np.exp(2 * x), lambda x, result: (2 * growth(x),))
    x = gn.Input("x")
    y, x = copied((cube(x) + growth(x), x))
    assert gn.second(y, x)(x=1.0) == pytest.approx(6 + 4 * np.exp(2), rel=1e-15)


@by_both_means
def test_a_compiled_function_that_has_run(copied, backend):
    e = mixed_error()
    function = gn.compile({"e": e, "slope": gn.grad(e, gn.Graph(e)["w"])}, backend=backend)
    expected = function(FEED)
    twin = copied(function)
    np.testing.assert_equal(twin(FEED), expected)
    assert twin.backend == backend


@by_every_means
def test_networks(copied):
    layered = gn.Network([2, 3, 1], activation=lambda s: s / (1 + s * s), seed=0)
    wired = gn.Network.from_links({("p", "h"): 0.5, ("q", "h"): 2.0, ("h", "y"): -1.0})
    for net in (layered, wired):
        twin = copied(net)
        assert_same_graph(gn.Graph(net.error), gn.Graph(twin.error))
        assert repr(twin) == repr(net)
        assert twin([0.3, 0.4]) == net([0.3, 0.4])
        assert all(weight in gn.Graph(twin.error) for weight in twin.weights.values())


def test_another_process_gets_the_same_values():
    e = cube(mixed_error())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_array_equal(pool.submit(e, FEED).result(), e(FEED))
