import errno
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphnn as gn
from graphnn.ops import OPERATIONS
from graphnn.ops.kinds import Elementwise, Primitive
from graphnn.storage.rules import RULES
from tests.ops.cases import CASES
from tests.random_graphs import RandomProgram
from tests.storage.files import opened
from tests.storage.samples import (
    FEED,
    MATRICES,
    assert_same_graph,
    chain,
    cube,
    every_kind_of_operation,
    mixed_error,
)

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, modes and links")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.graphnn"


@pytest.fixture
def reloaded(path):
    def round_trip(thing, **options):
        gn.save(thing, path)
        return gn.load(path, **options)

    return round_trip


def test_a_node_keeps_its_structure_and_values(reloaded, backend):
    e = mixed_error()
    loaded = reloaded(e)
    assert_same_graph(gn.Graph(e), gn.Graph(loaded))
    np.testing.assert_array_equal(gn.compile(loaded, backend)(FEED), gn.compile(e, backend)(FEED))


def test_every_kind_of_operation_and_derivative(reloaded):
    y = every_kind_of_operation()
    m, v = gn.Graph(y)["m"], gn.Graph(y)["v"]
    outputs = [y, *gn.grad(gn.average(y) ** 2, [m, v]), gn.second(y, v), gn.second(y, v, cross_terms=False)]
    outputs += [gn.jvp(y, {m: 1, v: [1, 2, 3]}), gn.hessian(y, v), gn.grad(v[0], m, unused="zero")]
    graph = gn.Graph(*outputs)
    loaded = reloaded(graph)
    assert_same_graph(graph, loaded)
    values = [gn.compile(list(g.outputs), "numpy")(MATRICES) for g in (loaded, graph)]
    np.testing.assert_equal(*values)


def test_higher_derivatives_of_totals(reloaded):
    x, t = gn.Input("x"), gn.Input("t")
    y = gn.grad(gn.grad(gn.grad(gn.total(x**4 * t**3), x) ** 2, t), x)
    loaded = reloaded(y)
    assert "rows_of_both" in {node.op.name for node in gn.Graph(loaded)}
    np.testing.assert_array_equal(loaded(x=[1, 2], t=[3, 4]), y(x=[1, 2], t=[3, 4]))


def test_every_array_function(reloaded):
    outputs = []
    for number, case in enumerate(CASES):
        inputs = [gn.Input(f"x{number}_{i}", shape) for i, shape in enumerate(case.shapes)]
        outputs += gn.grad(np.sum(case.function(*inputs) ** 2), inputs, unused="zero")
    graph = gn.Graph(*outputs)
    assert_same_graph(graph, reloaded(graph))


def test_each_primitive_has_a_rule():
    kinds = {name: op for name, op in OPERATIONS.items() if not isinstance(op, Elementwise)}
    assert {name for name, op in kinds.items() if isinstance(op, Primitive)} == set(RULES)


@pytest.mark.parametrize("seed", range(6))
def test_a_loaded_gradient_differentiates_rightly(reloaded, seed):
    program = RandomProgram(seed, arrays=True)
    feed = program.feed()
    for node in (program.parameters[1], program.interior[3]):
        slope, twin = reloaded(gn.Graph(gn.grad(program.y, node), node)).outputs
        by_name = {leaf.name: value for leaf, value in feed.items()}
        curvature = np.diag(gn.jacobian(slope, twin)(by_name).reshape(node.size, node.size))
        first, second = program.reference(feed, node)
        np.testing.assert_allclose(slope(by_name), first, rtol=1e-10, atol=1e-12)
        np.testing.assert_allclose(curvature, second.ravel(), rtol=1e-10, atol=1e-12)


def test_a_file_does_not_rely_on_how_a_composite_is_built(path, monkeypatch):
    x = gn.Input("x", 3)
    y = gn.logsumexp(x).named("y")
    gn.save(gn.Graph(gn.grad(y * y, x), x, y), path)
    monkeypatch.setattr(OPERATIONS["logsumexp"], "define", lambda x, axes: np.log(np.exp(x) @ np.ones(3)))
    slope, x, y = gn.load(path).outputs
    at = np.array([0.1, 0.5, -1])
    value, p = np.log(np.exp(at).sum()), np.exp(at) / np.exp(at).sum()
    hessian = 2 * np.outer(p, p) + 2 * value * (np.diag(p) - np.outer(p, p))
    np.testing.assert_allclose(gn.jacobian(slope, x)(at), hessian, rtol=1e-13)
    np.testing.assert_allclose(gn.jacobian(slope, y)(at), 2 * p, rtol=1e-13)


def test_values_come_back_bit_for_bit(reloaded):
    bits = np.array([1 << 63, 1, 0x7FF8000000000123, 0xFFF0000000000000, 0x3FB999999999999A], np.uint64)
    awkward = bits.view(np.float64)
    leaves = [gn.Parameter("w", awkward), gn.constant(awkward), gn.Parameter("none", np.zeros((0, 2)))]
    leaves += [gn.Parameter("f", np.asfortranarray(np.arange(6).reshape(2, 3)))]
    graph = gn.Graph(*leaves, *map(gn.constant, awkward), gn.constant(0))
    loaded = reloaded(graph)
    assert_same_graph(graph, loaded)
    loaded["w"].value[1] = 5
    assert not loaded.outputs[1].value.flags.writeable


@pytest.mark.parametrize("name", ["L1:a", "w\\", 'a<b>&"c"', "重み", "\udc80\n\0"])
def test_any_name(reloaded, name):
    assert reloaded(gn.Parameter(name, 1)).name == name


def test_deep_and_doubling_graphs(reloaded):
    assert len(gn.Graph(reloaded(chain(100_000)[-1]))) == 100_000
    x = gn.Input("x")
    for _ in range(200):
        x = x + x
    assert reloaded(x)(x=1) == 2.0**200


def test_equal_graphs_give_equal_files(tmp_path):
    for name in "ab":
        gn.save(mixed_error(), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_function_that_many_nodes_use_is_written_once(path):
    table, x = gn.constant(np.arange(1000.0)), gn.Input("x")
    for _ in range(50):
        x = gn.Node(lambda t: np.mean(table * t) / 499.5, x)
    gn.save(x, path)
    document, values = opened(path)
    assert (len(document["functions"]), len(values)) == (1, 1001)
    assert gn.load(path)(x=3) == 3


NETWORKS = {
    "layered": lambda: gn.Network([2, 3, 2], np.tanh, seed=0, output=None, masks={1: [[1, 0, 1], [0, 1, 1]]}),
    "classifier": lambda: gn.Network([2, 2], seed=0, bias=False, output=gn.softmax, error=gn.cross_entropy),
    "own functions": lambda: gn.Network(
        [2, 2], lambda s: s * s, seed=0, error=lambda o, z: np.sum(abs(o - z))
    ),
    "wired": lambda: gn.Network.from_links({("a", (1, "h")): 2, (0.5, None): 1, ((1, "h"), np.int64(7)): -1}),
}


@pytest.mark.parametrize("make", NETWORKS.values(), ids=NETWORKS)
def test_a_network_goes_on_training_as_if_never_saved(reloaded, make):
    net = make()
    loaded = reloaded(net)
    assert type(loaded) is gn.Network and repr(loaded) == repr(net)
    assert_same_graph(gn.Graph(net.output, net.error), gn.Graph(loaded.output, loaded.error))
    for field in ("weights", "biases", "sums", "outputs"):
        names = [{key: node.name for key, node in getattr(n, field).items()} for n in (net, loaded)]
        assert names[0] == names[1]
    assert (loaded.input_neurons, loaded.output_neurons) == (net.input_neurons, net.output_neurons)
    a, z = [[0.1, 0.9], [0.8, 0.3]], [[1, 0], [0, 1]]
    before = net(a)
    for each in (net, loaded):
        each.fit(a, z, "descent", rate=0.1, max_iterations=3)
    np.testing.assert_array_equal(loaded(a), net(a))
    assert (net(a) != before).all()


@pytest.mark.parametrize("operations", [cube, [cube, np.sum, lambda t: t], {"cube": cube}])
def test_a_users_operation_is_handed_to_load(reloaded, operations):
    y = reloaded(gn.Node(lambda t: cube(t) + 1, gn.Input("x")), operations=operations)
    assert gn.grad(y, gn.Graph(y)["x"])(x=2) == 12


def test_a_missing_operation_is_named(reloaded):
    own_exp = gn.Elementwise("exp", np.exp2, partials=None)
    y = own_exp(cube(gn.Input("x")))
    with pytest.raises(ValueError, match=r"'cube', 'exp'.*operations="):
        reloaded(y)
    assert reloaded(y, operations=[cube, own_exp])(x=2) == 256
    with pytest.raises(ValueError, match="cube takes 2 operand"):
        reloaded(y, operations={"cube": gn.Elementwise("cube", np.add, partials=None), "exp": own_exp})
    with pytest.raises(ValueError, match="two operations named 'cube'"):
        reloaded(y, operations=[cube, gn.Elementwise("cube", np.sin, partials=None)])
    with pytest.raises(TypeError, match="operations="):
        reloaded(y, operations=["cube"])


def test_what_cannot_be_saved_leaves_the_old_file(path):
    x = gn.Input("x")
    gn.save(x + 1, path)
    before, leaked = path.read_bytes(), []
    gn.Node(lambda t: leaked.append(t + 1) or t, x)
    for thing, kind, message in [
        ([x, x], TypeError, r"Graph\(\*nodes\)"),
        (cube(x) + gn.Elementwise("cube", np.sin, partials=None)(x), ValueError, "both named 'cube'"),
        (gn.Network.from_links({(object(), "y"): 1}), TypeError, "name of a neuron"),
        (leaked[0], ValueError, "inside a function"),
    ]:
        with pytest.raises(kind, match=message):
            gn.save(thing, path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(IsADirectoryError):
        gn.save(gn.Input("x"), tmp_path)
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        gn.save(gn.Input("x"), tmp_path / "no" / "such")
    with pytest.raises(FileNotFoundError):
        gn.load(tmp_path / "absent")
    with pytest.raises(ValueError, match="not an ordinary file"):
        gn.load(tmp_path)


@pytest.fixture(params=["the system's own draft", "a named draft"])
def either_draft(request, monkeypatch):
    if request.param == "a named draft":
        monkeypatch.setattr("graphnn.files._nameless_file", lambda folder: None)


@pytest.mark.usefixtures("either_draft")
def test_a_disk_that_fills_up_leaves_the_old_file_whole(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    gn.save(gn.Parameter("old", 1), path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        gn.save(gn.Parameter("new", 2), path)
    assert gn.load(path).name == "old" and list(path.parent.iterdir()) == [path]


@posix_only
@pytest.mark.parametrize("reaction, status", [("SIG_DFL", "killed"), ("SIG_IGN", "failed")])
def test_a_process_that_dies_in_mid_write_leaves_the_old_file_whole(path, reaction, status):
    gn.save(gn.Parameter("old", 1), path)
    script = f"""
import resource, signal, sys, numpy as np
from graphnn import Parameter, save
signal.signal(signal.SIGXFSZ, signal.{reaction})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
save(Parameter("new", np.ones(100_000)), sys.argv[1])
"""
    root = Path(gn.__file__).parents[1]
    child = subprocess.run(
        [sys.executable, "-B", "-c", script, path], cwd=root, capture_output=True, text=True
    )
    if status == "killed":
        assert child.returncode == -signal.SIGXFSZ
        assert sys.platform != "linux" or list(path.parent.iterdir()) == [path]
    else:
        assert "File too large" in child.stderr and list(path.parent.iterdir()) == [path]
    assert gn.load(path).name == "old"


@posix_only
@pytest.mark.usefixtures("either_draft")
def test_a_new_file_has_the_usual_mode(path):
    gn.save(gn.Input("x"), path)
    path.with_name("plain").touch()
    assert path.stat().st_mode == path.with_name("plain").stat().st_mode


@posix_only
@pytest.mark.usefixtures("either_draft")
def test_saving_again_keeps_a_link_and_the_mode(path):
    gn.save(gn.Parameter("old", 1), path)
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    gn.save(gn.Parameter("new", 2), link)
    assert link.is_symlink() and gn.load(path).name == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_fits_result_is_refused_with_what_to_save_instead(tmp_path):
    result = gn.fit((gn.Parameter("w", 0.0) - 1) ** 2)
    with pytest.raises(TypeError, match="After a fit, save the model"):
        gn.save(result, tmp_path / "fit.graphnn")
