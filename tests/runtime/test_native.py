"""Machine code: memory layouts, threads, accuracy of totals, other processors."""

import _thread
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest

import graphnn as gn
from graphnn.runtime.native import blas, jit, steps

MACHINE_CODE = ["native", "compiled"]
OLDER_PROCESSORS = {"haswell": "+avx,+avx2,+fma", "x86-64": ""}


@pytest.fixture(params=["host", *OLDER_PROCESSORS])
def processor(request, monkeypatch):
    """Code is generated for this machine, and as for those without AVX-512 or without any AVX."""
    if request.param != "host":
        if "+avx2" not in jit.host().features:
            pytest.skip("needs an x86 with AVX2")
        older = jit.host()._replace(name=request.param, features=OLDER_PROCESSORS[request.param])
        monkeypatch.setattr(jit, "host", lambda: older)


@pytest.fixture(params=["BLAS", "tiles"])
def products(request, monkeypatch):
    """Each way to multiply matrices, whichever this processor would choose."""
    monkeypatch.setattr(steps, "beats_blas", lambda places, width: request.param == "tiles")


def layers(sizes, rows):
    """A network's error and gradient, with its feed, and the same by hand in NumPy."""
    rng = np.random.default_rng(0)
    a, feed = gn.Input("a", sizes[0]), {"a": rng.normal(size=(rows, sizes[0])[rows is None :])}
    U, V = (gn.Parameter(name, rng.normal(size=sizes[n : n + 2]) / 4) for n, name in enumerate("UV"))
    e = gn.total(np.sum((np.tanh(a @ U) @ V) ** 2) / 2)
    x = np.atleast_2d(feed["a"])
    hidden = np.tanh(x @ U.value)
    out = hidden @ V.value
    expected = [
        np.sum(out**2) / 2,
        x.T @ (out @ V.value.T * (1 - hidden**2)),
        hidden.T @ out,
        out @ V.value.T,
    ]
    per_row = gn.grad(e, gn.Graph(e).successors(gn.Graph(e).successors(a)[0])[0])
    return [e, *gn.grad(e, [U, V]), per_row], feed, expected


def assert_all_close(actual, expected):
    for found, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(found, np.reshape(wanted, found.shape), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (3, 5, 2), (17, 9, 11), (70, 65, 1)])
@pytest.mark.parametrize("rows", [None, 0, 1, 9, 1001])
def test_products_of_any_size(sizes, rows, backend, products):
    outputs, feed, expected = layers(sizes, rows)
    assert_all_close(gn.compile(outputs, backend)(feed), expected)


@pytest.mark.parametrize("backend", MACHINE_CODE)
def test_products_in_pieces_that_blas_reads_in_place(monkeypatch, backend):
    monkeypatch.setattr(steps, "beats_blas", lambda places, width: False)
    monkeypatch.setattr(blas, "_reads_in_place", lambda: True)
    outputs, feed, expected = layers((261, 131, 127), 333)
    assert_all_close(gn.compile(outputs, backend)(feed), expected)
    A, B = gn.Input("A", (199, 199)), gn.Input("B", (199, 199))
    a, b = np.random.default_rng(0).normal(size=(2, 199, 199))
    products = gn.compile([A @ B, A.T @ B, A @ B.T, A.T @ B.T], backend)(A=a, B=b)
    assert_all_close(products, [a @ b, a.T @ b, a @ b.T, a.T @ b.T])


@pytest.mark.parametrize("seed", range(30))
def test_contractions_in_any_layout(seed, products):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("ijkl", rng.choice([1, 2, 7, 12], 4).tolist(), strict=True))
    roles = {label: rng.choice(["ab", "ac", "bc", "abc"]) for label in sizes}
    left, right, result = ("".join(rng.permutation([n for n in sizes if side in roles[n]])) for side in "abc")
    a, b = gn.Input("a", [sizes[n] for n in left]), gn.Input("b", [sizes[n] for n in right][::-1])
    flipped = a[..., ::-1] if a.shape and seed % 3 == 0 else a
    y = np.einsum(f"{left},{right}->{result}", flipped, b.T)
    for outputs in ([y], [gn.total(y)]):
        reference, machine = gn.compile(outputs, "numpy"), gn.compile(outputs, "native")
        for a_rows, b_rows in [((), ()), ((70,), ()), ((), (70,)), ((70,), (70,))]:
            feed = {"a": rng.normal(size=a_rows + a.shape), "b": rng.normal(size=b_rows + b.shape)}
            assert_all_close(machine(feed), reference(feed))


def test_what_lies_past_the_last_row_is_in_no_product(processor, products):
    a, W = gn.Input("a", 7), gn.Parameter("W", np.ones((7, 5)))
    slope = gn.compile(gn.grad(gn.total(np.sum((np.log(a) @ W) ** 2) / 2), W), "native")
    for rows in range(9, 27):
        with pytest.warns(gn.NotFiniteWarning):
            slope(-np.ones((40, 7)))  # which leaves NaN in the block
        logs = np.random.default_rng(rows).normal(size=(rows, 7))
        assert_all_close([slope(np.exp(logs))], [logs.T @ logs @ W.value])


@pytest.mark.parametrize("backend", MACHINE_CODE)
@pytest.mark.parametrize("rows", [700, 1301, 20_011])
def test_results_do_not_depend_on_the_number_of_threads(backend, rows):
    outputs, feed, expected = layers((70, 90, 8), rows)
    one, *others = (gn.compile(outputs, backend, threads)(feed) for threads in (1, 2, 5))
    assert_all_close(one, expected)
    for results in others:
        assert all(np.array_equal(a, b) for a, b in zip(one, results, strict=True))


@pytest.mark.parametrize("backend", MACHINE_CODE)
def test_long_totals_are_as_accurate_as_numpys_and_take_no_memory(backend, processor):
    x, whole = gn.Input("x"), gn.Input("whole", 10**7)
    data, function = np.full(10**7, 0.1), gn.compile(gn.total(x), backend)
    function(data[:100])
    tracemalloc.start()
    total = function(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20
    for found in (total, gn.compile(np.sum(whole), backend)(data)):
        assert abs(found - 1e6) <= 2 * np.spacing(1e6)


@pytest.mark.parametrize("backend", MACHINE_CODE)
def test_totals_stay_accurate_in_the_tall_blocks_that_return_to_python(backend, processor):
    same = gn.Elementwise("same", np.copy, lambda x, result: (1,))
    total, data = gn.compile(gn.total(same(gn.Input("x"))), backend), np.full(10**6, 0.1)
    assert abs(total(data) - 1e5) <= 2 * np.spacing(1e5)
    data[5] = np.inf
    with pytest.warns(gn.NotFiniteWarning):
        assert total(data) == np.inf


@pytest.mark.parametrize("backend", MACHINE_CODE)
def test_lanes_past_the_last_row_do_not_leak_into_a_total(backend):
    x = gn.Input("x")
    function = gn.compile(gn.total(np.log(x)), backend)
    with pytest.warns(gn.NotFiniteWarning):
        function(-np.ones(300))
    assert function(np.ones(13)) == 0


@pytest.mark.parametrize("backend", MACHINE_CODE)
def test_an_operation_without_machine_code_runs_by_blocks_and_may_raise(backend):
    def value(x):
        if (x > 1e6).any():
            raise OverflowError("too large")
        return x**3

    x, w = gn.Input("x"), gn.Parameter("w", 2.0)
    cube = gn.Elementwise("cube", value, lambda x, result: (3 * x**2,))
    function, data = gn.compile(gn.total(cube(x) * cube(w)), backend), np.arange(300_000.0) % 3
    with pytest.raises(OverflowError, match="too large"):
        function(np.append(data, 1e7))
    assert function(data) == 8 * 9 * 100_000


@pytest.mark.parametrize("backend", MACHINE_CODE)
def test_one_function_serves_many_threads_at_once(backend):
    x, w = gn.Input("x"), gn.Parameter("w", 2.0)
    function = gn.compile(gn.total(w * x), backend)

    def calls(n):
        data = np.full(200_000, float(n))
        return all(function(x=n) == 2 * n and (i % 50 or function(data) == 400_000 * n) for i in range(500))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(6) as pool:
            assert all(pool.map(calls, range(12)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    "method", [m for m in ("fork", "spawn") if m in multiprocessing.get_all_start_methods()]
)
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_use_in_another_process(method):
    outputs, feed, expected = layers((70, 90, 8), 5000)
    function = gn.compile(outputs, "native")
    function(feed)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_all_close(pool.apply_async(function, (feed,)).get(60), expected)


def test_ctrl_c_ends_a_long_call():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    x = y = gn.Input("x")
    for _ in range(3000):
        y = np.tanh(y + x)
    function = gn.compile(gn.total(y), "native")
    before = function([0.5, 1])
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        function(np.zeros(10**8))  # minutes of work
    assert function([0.5, 1]) == before


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="reads the process's size from /proc")
def test_a_thousand_dropped_graphs_keep_under_ten_mebibytes():
    script = """
import os, graphnn as gn
def resident_after(count):
    for n in range(count):
        x = gn.Input("x")
        cycle = [gn.compile(x * (n + 0.5) + 1, "compiled")]
        cycle.append(cycle)
        assert cycle[0](x=2) == 2 * n + 2
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
print(-resident_after(20) + resident_after(1000))
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 10 * 2**20


@pytest.mark.parametrize("backend", MACHINE_CODE)
def test_each_width_of_vector(processor, products, backend):
    for rows in (None, 77):
        outputs, feed, expected = layers((17, 9, 3), rows)
        assert_all_close(gn.compile(outputs, backend)(feed), expected)
    x, data = gn.Input("x"), np.geomspace(1e-300, 700, 1001)
    functions = [np.exp, np.log, np.tanh, np.expm1, np.log1p, np.floor, np.sin]
    for function, found in zip(functions, gn.compile([f(x) for f in functions], backend)(data), strict=True):
        np.testing.assert_array_max_ulp(found, function(data), 4)


@pytest.mark.parametrize(
    ("other", "instruction"),
    [
        (jit.Processor("aarch64-unknown-linux-gnu", "generic", "+neon"), "fmla"),
        (jit.Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f"), "vscalefpd"),
    ],
    ids=["AArch64", "AVX-512"],
)
def test_code_generation_for_other_processors(monkeypatch, other, instruction, products):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    assembly = []

    class CrossCompiled:
        def __init__(self, definitions, processor):
            module = llvm.parse_assembly("\n".join(dict.fromkeys(definitions)))
            assembly.append(processor.machine().emit_assembly(module))
            if len(assembly) == 2:  # the shared kernels, and then the graph's own
                raise InterruptedError

        def address(self, name):
            return 0

    monkeypatch.setattr(jit, "host", lambda: other)
    monkeypatch.setattr(jit, "Module", CrossCompiled)
    outputs, feed, _ = layers((17, 9, 3), 77)
    with pytest.raises(InterruptedError):
        gn.compile(outputs, "compiled")(feed)
    assert instruction in assembly[1]


@pytest.mark.parametrize("backend", MACHINE_CODE)
def test_large_arrays_without_rows_are_shared_among_threads(backend):
    rng = np.random.default_rng(0)
    v, M = gn.Input("v", 300_007), gn.Input("M", (301, 277))
    smooth = np.sum(np.tanh(v[1:] * v[:-1])) * np.sum(np.exp(v))
    y = smooth + np.sum(np.sin(M @ M[5:].T)) + np.sum((M.T @ M).max(axis=1) * M[:277].T)
    outputs, feed = [y, *gn.grad(y, [v, M])], {node: rng.normal(size=node.shape) / 9 for node in (v, M)}
    one, three = (gn.compile(outputs, backend, threads)(feed) for threads in (1, 3))
    assert_all_close(one, gn.compile(outputs, "numpy")(feed))
    assert all(np.array_equal(a, b) for a, b in zip(one, three, strict=True))


@pytest.mark.parametrize("rows", [None, 19])
@pytest.mark.parametrize("backend", MACHINE_CODE)
def test_slices_of_a_large_array_leave_zeros_around_their_gradients(backend, rows):
    M = gn.Input("M", (40, 30))
    value = np.random.default_rng(0).normal(size=(rows, 40, 30) if rows else (40, 30))
    slices = [np.s_[3:-2, 1:], np.s_[3:-2, 1:], np.s_[:, 4:9], np.s_[::3, 2:], np.s_[7:7, :]]
    expected = np.zeros_like(value)
    for part in slices:
        expected[(..., *part)] += np.cos(value[(..., *part)])
    slope = gn.compile(gn.grad(sum(np.sin(M[part]).sum() for part in slices), M), backend)
    slope(value + 1)  # which leaves other numbers in memory
    np.testing.assert_allclose(slope(value), expected, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("shape", [(1,), (2,), (50,), (3, 1), (2, 2), (4, 7), (2, 3, 5)])
@pytest.mark.parametrize("backend", MACHINE_CODE)
def test_running_sums_of_rows(backend, shape):
    x, value = gn.Input("x", shape), np.random.default_rng(0).normal(size=(77, *shape))
    for axis in range(-len(shape), 0):
        for before in (lambda v: v, lambda v, axis=axis: np.flip(2 * v, axis)):
            found = gn.compile(np.cumsum(np.cumsum(before(x), axis), axis) + x, backend)(value)
            np.testing.assert_array_equal(found, before(value).cumsum(axis).cumsum(axis) + value)


class TestShortCalls:
    """From its second call on, a short program runs as a built-in function."""

    @pytest.fixture
    def objective(self):
        x, w = gn.Input("x"), gn.Parameter("w", [1.0, 2.0])
        objective = gn.Objective(x * np.log(w[0]) + w[1] ** 2, {"x": [1.0, 2.0]}, backend="native")
        for _ in range(3):
            objective.value_and_grad(objective.x0)
        assert isinstance(objective._shortcut, type(len))
        return objective

    @pytest.mark.parametrize(
        "vector",
        [
            np.array([2.0, 3.0]),
            [2, 3],
            np.array([2, 3]),
            np.array([2, 3], np.float32),
            np.array([2, 3], ">f8"),
            np.array([2.0, 9.0, 3.0])[::2],
            np.array([3.0, 2.0])[::-1],
            np.frombuffer(bytes(1) + np.array([2.0, 3.0]).tobytes(), offset=1),
        ],
    )
    def test_any_vector_gives_the_same(self, objective, vector):
        value, gradient = objective.value_and_grad(vector)
        assert type(value) is float and value == pytest.approx(3 * np.log(2) + 18, rel=1e-15)
        assert gradient.tolist() == [1.5, 12.0]

    @pytest.mark.parametrize("vector", [np.ones(3), np.ones((2, 1)), np.array(1.0), np.ones(0)])
    def test_other_shapes_are_refused(self, objective, vector):
        with pytest.raises(ValueError, match="must have shape"):
            objective.value_and_grad(vector)

    def test_a_nan_still_warns(self, objective):
        with pytest.warns(gn.NotFiniteWarning, match="log"):
            assert np.isnan(objective.value_and_grad(np.array([-1.0, 0.0]))[0])

    def test_the_caller_owns_the_results_and_nothing_leaks(self, objective):
        good, bad = np.array([2.0, 3.0]), np.array([-1.0, 0.0])
        first = objective.value_and_grad(good)[1]
        blocks, references = sys.getallocatedblocks(), sys.getrefcount(good)
        for _ in range(5000):
            objective.value_and_grad(good + 1)
            objective._shortcut(good)
            objective._shortcut(bad)
        assert first.tolist() == [1.5, 12.0]
        assert sys.getallocatedblocks() < blocks + 500 and sys.getrefcount(good) == references

    def test_threads_may_share_it(self, objective):
        def slopes(w):
            return {objective.value_and_grad(np.array([1.0, w]))[1][1] for _ in range(20_000)}

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(slopes, range(4))) == [{0}, {4}, {8}, {12}]
