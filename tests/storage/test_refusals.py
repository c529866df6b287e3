"""Files that are damaged, or made to deceive."""

import copy
import io
import json
import os
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import graphnn as gn
from graphnn.ops import OPERATIONS
from tests.storage.files import document, forge, inputs, opened, sealed, written
from tests.storage.samples import every_kind_of_operation, mixed_error


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.graphnn"


def test_a_file_written_from_the_manual_loads(path):
    w = {"op": "parameter", "name": "w", "at": 1, "shape": [2]}
    forge(path, document(*inputs([2]), w, {"op": "matmul", "of": [0, 1]}), [0, 10, 100])
    assert gn.load(path)([1, 2]) == 210


def test_every_truncation_and_every_changed_byte_is_refused(path):
    gn.save(gn.Parameter("w", 2.0) * gn.Input("x"), path)
    whole = path.read_bytes()
    for place in range(len(whole)):
        written(path, whole[:place])
        with pytest.raises(ValueError, match="truncated"):
            gn.load(path)
        written(path, whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :])
        with pytest.raises(ValueError, match=r"damaged|altered|not a graphnn file"):
            gn.load(path)
    path.write_bytes(whole + b"\n")
    with pytest.raises(ValueError, match="checksum"):
        gn.load(path)


def test_an_edit_with_a_zip_tool_is_refused(path):
    gn.save(gn.Input("x") + 1, path)
    with zipfile.ZipFile(path) as old:
        members, comment = {name: old.read(name) for name in old.namelist()}, old.comment
    with zipfile.ZipFile(path, "w") as new:
        new.comment = comment
        for name, content in members.items():
            new.writestr(name, content.replace(b'"add"', b'"subtract"'))
    with pytest.raises(ValueError, match="altered"):
        gn.load(path)


def npy_claiming(shape):
    member = io.BytesIO()
    np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return member.getvalue()


PLAIN = document(*inputs([]))
HUGE = 1 << 40


@pytest.mark.parametrize(
    "content, values, message",
    [
        (PLAIN | {"version": 2}, (), "newer format version 2.*Upgrade"),
        (PLAIN | {"version": True}, (), "format version"),
        (PLAIN | {"format": "other"}, (), "not a graphnn file"),
        (b"[" * 100_000, (), "damaged"),
        (b'{"format": NaN}', (), "not JSON"),
        (PLAIN, np.array([print], object), "float64"),
        (PLAIN, np.ones(3, np.float32), "float64"),
        (PLAIN, npy_claiming((HUGE,)), "room"),
        (document({"op": "parameter", "name": "w", "at": 0, "shape": [HUGE]}), [1], "of only 1"),
        (document({"op": "constant", "at": -1}), [1], "place -1"),
        (document(*inputs([HUGE, HUGE, 0])), (), "A shape is"),
        (document(*inputs([-1])), (), "A shape is"),
        (document(*inputs([1] * 33)), (), "A shape is"),
        (document(*inputs([HUGE, 1], [HUGE]), {"op": "add", "of": [0, 1]}), (), "node 2"),
        (document(*inputs([]), {"op": "exp", "of": [1]}), (), "earlier"),
        (document(*inputs([]), {"op": "exp", "of": [-1]}), (), "earlier"),
        (document(*inputs([]), {"op": "exp", "of": [0, 0]}), (), "takes 1 operand"),
        (document(*inputs([2]), {"op": "exp", "of": [0], "shape": [3]}), (), r"gives shape \(2,\)"),
        (document(*inputs([]), {"op": "os.system", "of": [0]}), (), "lacks"),
        (document(*inputs([]), {"op": "row_count", "of": [0]}), (), "no predecessors"),
        (document({"op": "placeholder", "per_row": False}), (), "cannot stand here"),
        (document(*inputs([]), {"function": 0, "of": [0]}), (), "earlier"),
        (
            document(*inputs([]), functions=[{"name": "f", "nodes": inputs([]), "result": 0}]),
            (),
            "function 0",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(path, content, values, message):
    with pytest.raises(ValueError, match=f"Cannot load.*model.graphnn.*{message}"):
        gn.load(forge(path, content, values))


def test_other_kinds_of_file(path):
    path.write_bytes(b"\x80\x04cos\nsystem\n.")
    with pytest.raises(ValueError, match="not a graphnn file"):
        gn.load(path)
    with path.open("wb") as file:
        np.savez(file, w=[1])
    with pytest.raises(ValueError, match="not a graphnn file"):
        gn.load(path)
    with pytest.raises(ValueError, match="compressed"):
        gn.load(forge(path, PLAIN, np.zeros(100_000), zipfile.ZIP_DEFLATED))


def test_a_member_that_claims_to_be_huge(path):
    content = bytearray(forge(path, PLAIN).read_bytes())
    struct.pack_into("<II", content, content.rindex(b"PK\1\2") + 20, 2**31, 2**31)
    with pytest.raises(ValueError, match="larger than the whole file"):
        gn.load(sealed(path, bytes(content)))


def applying(op, shapes, settings):
    return document(*inputs(*shapes), {"op": op, "of": list(range(len(shapes))), "settings": settings})


@pytest.mark.parametrize(
    "op, shapes, settings",
    [
        ("slice", [[4]], {"spans": [[2, 3, 1]]}),
        ("slice", [[4]], {"spans": [[1, 3, -1]]}),
        ("slice", [[4]], {"spans": [[0, 9, 0]]}),
        ("slice", [[4]], {"spans": [[0, 1, 1], [0, 1, 1]]}),
        ("slice", [[4]], {"spans": [[0.0, 2, 1]]}),
        ("embed", [[3]], {"spans": [[2, 3, 1]], "shape": [4]}),
        ("embed", [[2]], {"spans": [[0, 3, 1]], "shape": [4]}),
        ("overlay", [[1], [1]], {"spans": [[[0, 1, 1]], [[4, 1, 1]]], "shape": [4]}),
        ("overlay", [[1], [1]], {"spans": [[[0, 1, 1]]], "shape": [4]}),
        ("reshape", [[4]], {"rank": 1, "shape": [5]}),
        ("reshape", [[4]], {"rank": 2, "shape": [4]}),
        ("reshape", [[4]], {"rank": 1, "shape": [-2, -2]}),
        ("transpose", [[2, 3]], {"axes": [-1, -1]}),
        ("transpose", [[2, 3]], {"axes": [-2]}),
        ("broadcast", [[2]], {"shape": [4]}),
        ("broadcast", [[]], {"shape": [4]}),
        ("concatenate", [[2], [2]], {"axis": -1, "starts": [0, 9]}),
        ("concatenate", [[2, 2], [2, 3]], {"axis": -2, "starts": [0, 2]}),
        ("concatenate", [[2], [1, 2]], {"axis": -1, "starts": [0, 2]}),
        ("gather", [[0], [2]], {"distinct": False}),
        ("gather", [[2, 2], [2]], {"distinct": False}),
        ("scatter", [[2], [3]], {"size": 4, "distinct": False}),
        ("scatter", [[2], [2]], {"size": 0, "distinct": False}),
        ("sum", [[2]], {"axes": [0]}),
        ("sum", [[2]], {"axes": [-2]}),
        ("sum", [[2], []], {}),
        ("largest", [[0]], {"axes": [-1]}),
        ("cumsum", [[2]], {"axis": -2}),
        ("contract", [[2, 2], [2]], {"subscripts": [[0], [0, 1], [1]]}),
        ("contract", [[2, 2], [2]], {"subscripts": [[0, 0], [0], []]}),
        ("contract", [[2], [2]], {"subscripts": [[0], [1], []]}),
        ("contract", [[2], [2]], {"subscripts": [[-1], [-1], []]}),
        ("inv", [[2, 3]], {}),
        ("solve_columns", [[2, 2], [3, 1]], {}),
        ("differentiated_as", [[2], [3]], {}),
        ("derivative", [[2], [], [3]], {"method": "grad"}),
        ("row_sum", [[2]], {}),
        # Composites pass their settings on to primitives.
        ("mean", [[2, 2]], {"axes": [0]}),
        ("tensordot", [[2, 2], [2]], {"axes": [[0, 1], [0, 0]]}),
    ],
    ids=str,
)
def test_settings_and_shapes_that_disagree(path, op, shapes, settings):
    with pytest.raises(ValueError, match="cannot have operands of shapes"):
        gn.load(forge(path, applying(op, shapes, settings)))


@pytest.mark.parametrize(
    "uses",
    [
        [],
        [{"op": "add", "of": [3, 2]}],
        [{"op": "row_sum", "of": [3, 2]}],
        [{"op": "keeping", "of": [3, 0]}, {"op": "mean", "of": [4], "settings": {"axes": []}}],
    ],
)
def test_rows_cannot_be_hidden_from_the_check_that_their_counts_agree(path, uses):
    with pytest.raises(ValueError, match="has no value"):
        gn.load(forge(path, document(*inputs([], [], []), {"op": "rows_of_both", "of": [0, 1]}, *uses)))


def doubling_functions(count):
    argument = {"op": "placeholder", "per_row": True}
    functions = [{"name": "f", "nodes": [argument, {"op": "exp", "of": [0]}], "result": 1}]
    for inner in range(count):
        calls = [{"function": inner, "of": [0]}, {"function": inner, "of": [1]}]
        functions.append({"name": "f", "nodes": [argument, *calls], "result": 2})
    return document(*inputs([]), {"function": count, "of": [0]}, functions=functions)


@pytest.mark.parametrize(
    "content",
    [
        doubling_functions(60),
        applying("index", [[2, 10**9], [2]], {"key": ["array"]}),
        applying("index", [[2, 2], [10**5, 1], [10**5]], {"key": ["array", "array"]}),
        applying("assign", [[10**9], []], {"key": [0]}),
        applying("softmax", [[10**9]], {"axes": [-1]}),
        applying("logsumexp", [[10**5, 10**5]], {"axes": [-2, -1]}),
        applying("cross_entropy", [[10**9], []], {}),
        applying("roll", [[10**9]], {"shift": 1}),
        applying("tile", [[2]], {"reps": [10**5, 10**5]}),
        applying("repeat", [[2]], {"repeats": 10**9}),
        applying("pad", [[2, 2]], {"pad_width": 10**5, "mode": "wrap"}),
        applying("tril", [[10**5]], {"k": 0}),
        applying("diff", [[10**7]], {"n": 10**7, "axis": -1}),
        applying("polyval", [[10**7], []], {}),
        applying("convolve", [[10**5], [10**5]], {"mode": "full"}),
        applying("einsum", [[]] * 500, {"subscripts": "," * 499}),
    ],
    ids=lambda content: content["nodes"][-1].get("op", "functions"),
)
def test_a_small_file_cannot_ask_for_much_memory(path, content):
    forge(path, content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"limit is 1,024 MiB.*max_memory"):
            gn.load(path)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_the_limit_on_memory_can_be_moved(path):
    gn.save(np.roll(gn.Input("x", 100_000), 1), path)
    with pytest.raises(ValueError, match="max_memory"):
        gn.load(path, max_memory=2**20)
    assert gn.load(path, max_memory=2**24).shape == (100_000,)


def test_a_large_input_costs_nothing_to_load(path):
    gn.save(gn.error(gn.Input("x", (10**6, 10**3))[::2] @ np.ones(10**3), 0), path)
    assert gn.Graph(gn.load(path, max_memory=0))["x"].shape == (10**6, 10**3)


@pytest.mark.parametrize(
    "apply",
    [
        gn.softmax,
        gn.log_softmax,
        lambda x: gn.logsumexp(x, axis=-1),
        lambda x: gn.cross_entropy(x, x),
        lambda x: gn.weighted_product(x.ravel(), x.ravel()),
        lambda x: gn.fuzzy.XOR(gn.fuzzy.AND(x, x), gn.fuzzy.IMPLIES(gn.fuzzy.NOT(x), gn.fuzzy.OR(x, x))),
        lambda x: np.fmax(np.sort(x), np.fmin(np.sinc(x), np.median(x) * np.prod(x))),
        lambda x: np.kron(x, x[:2, :2]),
    ],
)
def test_an_operation_is_charged_only_for_what_it_builds(path, apply):
    y = apply(gn.Input("x", (2_000, 2_000)))
    gn.save(y, path)
    tracemalloc.start()
    try:
        assert gn.load(path, max_memory=1_000_000).shape == y.shape
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


SEEDS = range(int(os.environ.get("GRAPHNN_FUZZ_SEEDS", 1)))
ODDITIES = [None, True, -1, 0, 1, 2, 3, -3, 10**30, 0.5, "", "array", [], [0], [[]], {}, {"float": "nan"}]


def places_in(value):
    """Each (container, key) inside a JSON value."""
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places_in(value[key])


def mutate(value, random):
    places = list(places_in(value))
    container, key = places[random.integers(len(places))]
    old, choice = container[key], random.random()
    if type(old) is int and choice < 0.7:
        container[key] = old + int(random.choice([-2, -1, 1, 2]))
    elif key == "op" and choice < 0.8:
        container[key] = str(random.choice(sorted(OPERATIONS)))
    elif isinstance(old, list) and old and choice < 0.6:
        container[key] = copy.deepcopy([old[::-1], old[1:], old + old[:1]][random.integers(3)])
    elif choice > 0.9:
        del container[key]
    else:
        container[key] = copy.deepcopy(ODDITIES[random.integers(len(ODDITIES))])


def loaded_or_none(path):
    try:
        return gn.load(path)
    except ValueError as refusal:
        assert str(refusal).startswith("Cannot load") and len(str(refusal)) < 1000
        return None


@pytest.mark.parametrize("seed", SEEDS)
def test_fuzzed_documents_load_or_are_refused(path, seed):
    random, outcomes = np.random.default_rng(seed), set()
    for thing in (mixed_error(), gn.Network([2, 2, 1], seed=0), gn.Network.from_links({("p", "q"): 1})):
        gn.save(thing, path)
        original, values = opened(path)
        for _ in range(200):
            content = copy.deepcopy(original)
            mutate(content, random)
            loaded = loaded_or_none(forge(path, content, values))
            outcomes.add(loaded is None)
            assert repr(loaded)
    assert outcomes == {True, False}


def test_fuzzed_archives_with_a_right_checksum_load_or_are_refused(path):
    gn.save(gn.Parameter("w", 2.0) * gn.Input("x"), path)
    whole, random, outcomes = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0), set()
    for _ in range(500):
        content = whole.copy()
        content[random.integers(len(whole), size=2)] = random.choice([0, 1, 8, 127, 255], 2)
        loaded = loaded_or_none(sealed(path, content.tobytes()))
        outcomes.add(None if loaded is None else float(loaded(x=3)))
    assert outcomes == {None, 6.0}


def single_operations():
    """For each use of an operation with settings, a document of it alone, on inputs."""
    y = every_kind_of_operation()
    uses = {}
    for node in gn.Graph(gn.hessian(y, gn.Graph(y)["m"])):
        if node.predecessors and node.settings:
            shapes = [operand.shape for operand in node.predecessors]
            uses.setdefault(node.op.name, []).append(applying(node.op.name, shapes, dict(node.settings)))
    return list(uses.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_loads_has_its_declared_shape_and_one_value_on_all_backends(path, seed):
    """Shapes and settings are fuzzed, and the file is then made to agree with the shape that results."""
    random, uses, ran = np.random.default_rng(seed), single_operations(), 0
    for _ in range(500):
        choices = uses[random.integers(len(uses))]
        content = json.loads(json.dumps(choices[random.integers(len(choices))]))
        parts = [node["shape"] for node in content["nodes"][:-1]] + [content["nodes"][-1]["settings"]]
        mutate(parts, random)
        for record, part in zip(content["nodes"], parts, strict=False):
            record["settings" if "settings" in record else "shape"] = part
        content["nodes"][-1]["shape"] = [12345]
        with pytest.raises(ValueError) as refusal:
            gn.load(forge(path, content))
        _, gives, shape = str(refusal.value).partition("gives shape (")
        if not gives:
            continue
        content["nodes"][-1]["shape"] = [int(size) for size in shape.partition(")")[0].split(",") if size]
        node = gn.load(forge(path, content))
        graph = gn.Graph(node)
        feed = {x: random.integers(2, size=(3, *x.shape)) for x in graph.inputs}
        try:
            expected = gn.compile(node, "numpy").evaluate(feed, warn=False)[0]
        except IndexError:
            with pytest.raises(IndexError):
                gn.compile(node, "native").evaluate(feed, warn=False)
            continue
        assert expected.shape == (3, *node.shape)
        np.testing.assert_allclose(
            gn.compile(node, "native").evaluate(feed, warn=False)[0], expected, atol=1e-14
        )
        ran += 1
    assert ran > 50
