"""Objective and fit on a real cluster of two processes, against the same on one machine."""

import os
import pickle
import signal
import sys
import threading
import time

import numpy as np
import pytest

import graphnn as gn
from graphnn.rewrite import RowGroups, lower
from graphnn.runtime import NotFiniteWarning
from graphnn.runtime.program import Program, work_of
from graphnn.training.cluster import pieces
from graphnn.training.cluster.cuts import legs

distributed = pytest.importorskip("distributed")
da, dd, pd = map(pytest.importorskip, ("dask.array", "dask.dataframe", "pandas"))

both_ways = pytest.mark.parametrize("stages", [None, 2])
RANDOM = np.random.default_rng(0)
T = RANDOM.uniform(0, 3, 101)
Y = 8 * np.exp(-0.7 * T) + RANDOM.normal(0, 0.1, 101)
U = RANDOM.normal(size=(37, 2))


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 100}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=120)
    return cluster


def decay():
    t, y, a, k = gn.Input("t"), gn.Input("y"), gn.Parameter("a", 5.0), gn.Parameter("k", 1.0)
    return (a * np.exp(-k * t) - y) ** 2, a, k


def errors():
    e, a, k = decay()
    other = np.sum(np.tanh(gn.Input("u", 2) * a - k) ** 2)
    held = gn.Parameter("held", [2.0, 3.0], trainable=[True, False])
    cube = gn.Elementwise("cube", lambda x: x**3, lambda x, result: (3 * x**2,))
    return {
        "a function of a total": np.log(gn.total(e)) ** 2,
        "an average and a penalty": gn.average(e) + gn.Input("λ") * np.sum((held * a) ** 2),
        "two data sets": gn.total(e) * gn.average(other) + k**2,
        "a user's operation": cube(e + k),
        "a NaN that is not selected": np.where(e > 1, np.sqrt(e - 1), e),
        "no rows": (a - 1) ** 2 * k**4,
    }


def assert_same(remote, local, second=True):
    p = local.x0 * 1.1
    calls = [lambda o: o.value(p), lambda o: np.hstack(o.value_and_grad(p))]
    calls += [lambda o: o.second(p), lambda o: o.hessp(p, p[::-1]), lambda o: o.hess(p)] * second
    for call in calls:
        expected = call(local)
        np.testing.assert_allclose(call(remote), expected, rtol=1e-11, atol=1e-13 * np.max(np.abs(expected)))


@both_ways
@pytest.mark.parametrize("name", errors())
def test_evaluations_match_local_ones(client, name, stages):
    e, data = errors()[name], {"t": T, "y": Y, "u": U, "λ": 0.3}
    second = not stages or name == "a function of a total"
    assert_same(gn.Objective(e, data, client=client, stages=stages), gn.Objective(e, data), second)


@both_ways
def test_a_network_on_each_backend(client, backend, stages):
    net = gn.Network([2, 5, 4, 3], error=gn.cross_entropy, output=gn.softmax, seed=0)
    data = net.data(U, np.arange(37) % 3)
    remote = gn.Objective(net, data, backend=backend, client=client, stages=stages)
    assert_same(remote, gn.Objective(net, data), second=not stages)
    assert remote.backend == backend


def test_a_long_vector_of_parameters(client):
    net = gn.Network([2, 400, 400, 1], seed=0)
    data = net.data(U, U[:, 0])
    assert_same(gn.Objective(net, data, client=client), gn.Objective(net, data), second=False)


FRAME = pd.DataFrame({"t": T, "y": Y, "note": "unused"})
FEEDS = {
    "unequal chunks": lambda: {"t": da.from_array(T, 40), "y": da.from_array(Y, 33)},
    "many chunks": lambda: {"t": da.from_array(T, 5), "y": da.from_array(Y, 5)},
    "unknown chunks": lambda: {"t": (t := da.from_array(np.r_[-np.ones(50), T], 50))[t >= 0], "y": Y},
    "a frame": lambda: dd.from_pandas(FRAME, npartitions=3),
    "a series and a list": lambda: {"t": dd.from_pandas(FRAME, npartitions=3)["t"], "y": list(Y)},
}


@pytest.mark.parametrize(("name", "stages"), [*((name, None) for name in FEEDS), ("unequal chunks", 2)])
def test_dask_data(client, name, stages):
    e = decay()[0]
    remote = gn.Objective(e, FEEDS[name](), client=client, stages=stages)
    assert_same(remote, gn.Objective(e, FRAME), second=False)


def test_a_network_takes_dask_rows_and_labels(client):
    labels = np.arange(37) % 2
    lazy = da.from_array(U, (20, 2)), da.from_array(labels, 15)
    local = gn.Network([2, 3, 2], seed=0).fit(U, labels, max_iterations=3)
    remote = gn.Network([2, 3, 2], seed=0).fit(*lazy, max_iterations=3, client=client)
    np.testing.assert_allclose(remote.history.errors, local.history.errors, rtol=1e-9)


def test_chunked_columns_single_rows_and_no_rows(client):
    u, v, w = gn.Input("u", 2), gn.Input("v", 2), gn.Parameter("w", 1.0)
    e = np.sum((w * u - v) ** 2) + w
    for rows in (U.astype(np.float32), U[:1], U[:0]):
        data = {"u": da.from_array(rows, (20, 1)), "v": da.from_array(U[0], 1)}
        assert_same(
            gn.Objective(e, data, client=client), gn.Objective(e, {"u": rows, "v": U[0]}), second=False
        )


def test_rows_are_made_on_the_workers_and_pieces_are_prepared_once(client):
    def rows(block, here=os.getpid()):  # noqa: B008
        assert os.getpid() != here
        return block

    t = da.arange(200_000.0, chunks=50_000).map_blocks(rows, meta=np.empty(0))
    w = gn.Parameter("w", 0.0)
    objective = gn.Objective(gn.average((w - gn.Input("t")) ** 2), t, client=client)

    def prepared():
        return sum(client.run(lambda: pieces._load.cache_info().misses).values())

    before = prepared()
    results = {objective.value_and_grad(objective.x0)[1][0] for _ in range(6)}
    assert len(results) == 1
    assert results.pop() == pytest.approx(-199_999)
    assert 1 <= prepared() - before <= 2


@pytest.mark.parametrize("method", ["auto", "trust", "newton", "newton-raw", "descent", "adam", "sign"])
def test_every_method_takes_the_same_steps(client, method):
    options = {"method": method, "max_iterations": 3, **({"rate": 1e-4} if method == "descent" else {})}
    local, remote = (gn.fit(decay()[0], FRAME, client=where, **options) for where in (None, client))
    np.testing.assert_allclose(remote.history.errors, local.history.errors, rtol=1e-9)
    assert remote.method == local.method


def test_standard_errors(client):
    local = gn.fit(gn.average(decay()[0]), FRAME)
    remote = gn.fit(gn.average(decay()[0]), FEEDS["a frame"](), client=client)
    assert remote.converged
    np.testing.assert_allclose(remote.standard_errors.covariance, local.standard_errors.covariance, rtol=1e-8)


@pytest.mark.parametrize("feed", [FRAME.copy, FEEDS["a frame"]])
def test_a_result_is_pickled_without_its_rows(client, feed):
    result = gn.fit(decay()[0], feed(), client=client)
    with pytest.raises(RuntimeError, match="rows stayed on the cluster"):
        pickle.loads(pickle.dumps(result)).standard_errors["k"]
    expected = result.standard_errors["k"]
    copy = pickle.loads(pickle.dumps(result))
    assert (list(copy.history), copy.backend) == (list(result.history), result.backend)
    assert copy.standard_errors["k"] == expected
    with pytest.raises(RuntimeError, match="new Objective"):
        copy.objective.value(copy.objective.x0)


def spoiled(values, row, value):
    values = np.array(values, float)
    values[row] = value
    return da.from_array(values, 30)


def test_bad_data_is_named_by_its_row_in_the_whole(client):
    e = decay()[0]
    with pytest.raises(ValueError, match="'y' got NaN in row 77"):
        gn.fit(e, {"t": T, "y": spoiled(Y, [77, 95], np.nan)}, client=client)
    missing = FRAME.astype({"y": "Float64"})
    missing.loc[88, "y"] = pd.NA
    with pytest.raises(ValueError, match="'y' got a missing value in row 88"):
        gn.Objective(e, dd.from_pandas(missing, npartitions=3), client=client)
    picked = gn.Parameter("w", np.ones(3))[gn.Input("i", dtype=int)]
    with pytest.raises(ValueError, match=r"got 0\.5 in row 64"):
        gn.Objective(picked, spoiled(np.zeros(101), [64, 99], 0.5), client=client)


@both_ways
def test_bad_results_are_traced_to_their_row_in_the_whole(client, stages):
    w, options = gn.Parameter("w", np.ones(3)), {"client": client, "stages": stages}
    objective = gn.Objective(w[gn.Input("i", dtype=int)] ** 2, spoiled(np.zeros(101), [71, 99], 3), **options)
    with pytest.raises(IndexError, match="Index 3 from Input 'i' in row 71 is out of range"):
        objective.value_and_grad(objective.x0)
    e = gn.total(np.log(w[0] * gn.Input("t")).named("logarithm")) ** 2
    with pytest.raises(ValueError, match=r"'logarithm' \(log\), in the forward pass in row 93"):
        gn.fit(e, spoiled(T, 93, -1), **options)
    objective = gn.Objective(np.log(-gn.total(w[0] * gn.Input("t"))), T, **options)
    with pytest.warns(
        NotFiniteWarning, match=f"log node, in the forward pass, from operands .{-T.sum():.6g}"
    ):
        objective.value(objective.x0)


def test_refusals(client):
    e = decay()[0]
    for data, options, message in [
        (FRAME, {"stages": 3}, "from 1 to 2, but got 3"),
        (FRAME, {"stages": 1.5}, "whole number"),
        (FRAME, {"method": "adam", "batch": 10}, "Leave out batch"),
        ({"t": da.ones(100), "y": Y}, {}, "got 100 rows.*got 101"),
        ({"t": da.ones((101, 2)), "y": Y}, {}, r"but got \(101, 2\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            gn.fit(e, data, client=client, **options)
    with pytest.raises(TypeError, match="Pass client="):
        gn.fit(e, FRAME, stages=2)
    with pytest.raises(TypeError, match=r"Client\(cluster\)"):
        gn.fit(e, FRAME, client=client.cluster)


@pytest.mark.parametrize("stages", [2, 3, 4])
def test_stages_are_balanced_and_keep_a_layer_with_its_derivatives(stages):
    net = gn.Network([64] * 13, seed=0)
    error = gn.total(net.error)
    outputs, many = [error, *gn.grad(error, list(net.parameters))], [net.input, net.target]
    program = Program(lower(outputs, RowGroups(outputs, many)), [], many)
    [sweep] = [stage.nodes for stage in program.stages if stage.group is not None]
    way = legs(error, sweep, stages)
    assert [leg.stage for leg in way] == [*range(stages), *reversed(range(stages - 1))]
    work = [sum(work_of(leg.nodes) for leg in way if leg.stage == stage) for stage in range(stages)]
    assert max(work) < 1.15 * np.mean(work)
    stage_of = {node: leg.stage for leg in way for node in leg.nodes}
    crossing = {
        n for node in stage_of for n in node.predecessors if stage_of.get(n, stage_of[node]) != stage_of[node]
    }
    assert len(crossing) <= 3 * (stages - 1)


def test_blocks_stream_through_different_workers_first_in_first_out(client):
    def slowly(x):
        time.sleep(0.02)
        return x

    slow = gn.Elementwise("slow", slowly, lambda x, result: (1,))
    e = slow(np.sin(np.sin(np.sin(np.sin(np.sin(slow(gn.Parameter("w", 1.0) * gn.Input("t"))))))))
    objective = gn.Objective(e, T, client=client, stages=2)
    objective.value_and_grad(objective.x0)
    with distributed.get_task_stream(client) as stream:
        objective.value_and_grad(objective.x0)
    runs = {}
    for task in stream.data:
        if task["key"][0].startswith("graphnn-stage"):
            [span] = [span for span in task["startstops"] if span["action"] == "compute"]
            runs.setdefault(task["key"][0], []).append((span["start"], task["key"][1], task["worker"]))
    forth, turn, back = sorted(map(sorted, runs.values()))
    for leg in (forth, turn, back):
        assert [block for _, block, _ in leg] == list(range(8))
    homes = [{worker for *_, worker in leg} for leg in (forth, turn, back)]
    assert homes[0] == homes[2]
    assert homes[0].isdisjoint(homes[1])
    assert back[0][0] < forth[-1][0]  # the first block is back before the last sets out


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
@pytest.mark.parametrize(
    ("feed", "stages"), [(FEEDS["a series and a list"], None), (FRAME.copy, None), (FRAME.copy, 2)]
)
def test_a_fit_outlives_a_worker(client, feed, stages):
    objective = gn.Objective(decay()[0], feed(), client=client, stages=stages)
    start, options = objective.x0, {"method": "adam", "rate": 0.1, "max_iterations": 6}
    undisturbed = gn.fit(objective, **options)
    holders = client.has_what()
    victim = max(holders, key=lambda address: len(holders[address]))
    killing = threading.Timer(0.005, os.kill, (client.run(os.getpid)[victim], signal.SIGKILL))

    def kill(result):
        if result.iterations == 2:
            killing.start()

    objective.assign(start)
    disturbed = gn.fit(objective, callback=kill, **options)
    assert victim not in client.nthreads()
    assert list(disturbed.history) == list(undisturbed.history)
    assert np.array_equal(disturbed.point.x, undisturbed.point.x)
