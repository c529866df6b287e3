"""Data as people have it gives the same result as a clean array, or a clear refusal."""

import array
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graphnn as gn
from graphnn.graph import as_numbers

# Zeros and ones fit every type. The rows fill more than one block of the machine-code backends.
CLEAN = np.random.default_rng(0).integers(2, size=(301, 3)).astype(float)
WEIGHTS = np.array([0.3, -1.1, 0.7])


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), offset=1).reshape(values.shape)


def field_of_records(values):
    records = np.zeros(values.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = values
    return records["value"]


def in_pandas(values):
    """With an index that would scramble the rows if anything aligned on it."""
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index=np.arange(len(values))[::-1])


FORMS = {
    "list": lambda values: values.tolist(),
    "tuple of arrays": tuple,
    "list of ints": lambda values: values.astype(int).tolist(),
    **{
        str(kind): lambda values, kind=kind: values.astype(kind)
        for kind in ("bool", "uint8", "int64", "float16", "float32", "longdouble", ">f8", "object")
    },
    "Fortran order": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=0)[::2],
    "reversed": lambda values: np.flip(np.flip(values).copy()),
    "read-only": read_only,
    "unaligned": unaligned,
    "field of records": field_of_records,
    "masked, with nothing hidden": lambda values: np.ma.array(values, mask=False),
    "pandas": in_pandas,
    **{
        f"pandas {kind}": lambda values, kind=kind: in_pandas(values).astype(kind)
        for kind in ("Int64", "Float32", "boolean", "category")
    },
}


def model():
    x, t, w = gn.Input("x", 3), gn.Input("t"), gn.Parameter("w", WEIGHTS)
    e = (np.tanh(x @ w) - t) ** 2 / 2
    return e, w


def assert_right(form, backend, rows=CLEAN):
    """Per-row values, a summed gradient and an objective, against plain NumPy."""
    e, w = model()
    x, t = rows, rows[:, 1].copy()
    o = np.tanh(x @ WEIGHTS)
    errors, gradient = (o - t) ** 2 / 2, ((o - t) * (1 - o * o)) @ x
    feed = {"x": form(x), "t": form(t)}
    function = gn.compile([e, gn.grad(gn.total(e), w)], backend)
    results = function(feed)
    np.testing.assert_equal(results, function(x=x, t=t))
    np.testing.assert_allclose(results[0], errors, rtol=1e-13, strict=True)
    np.testing.assert_allclose(results[1], gradient, rtol=1e-13, strict=True)
    if len(rows):
        value, slope = gn.Objective(e, feed, backend=backend).value_and_grad(WEIGHTS)
        np.testing.assert_allclose([value, *slope], [errors.sum(), *gradient], rtol=1e-13)
    np.testing.assert_array_equal(np.asarray(feed["x"], float), x)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_gives_the_result_of_a_clean_array(form, backend):
    assert_right(form, backend)


def test_memory_mapped_files(tmp_path, backend):
    def mapped(values):
        np.save(tmp_path / f"{values.ndim}.npy", values)
        return np.load(tmp_path / f"{values.ndim}.npy", mmap_mode="r")

    assert_right(mapped, backend)


def test_one_row_repeated_by_broadcasting(backend):
    rows = np.tile(CLEAN[0], (40, 1))
    assert_right(lambda values: np.broadcast_to(values[0], values.shape), backend, rows)


@pytest.mark.parametrize("form", [np.array, in_pandas, FORMS["object"], FORMS["pandas Int64"]])
def test_zero_rows(form, backend):
    assert_right(form, backend, CLEAN[:0])


def test_a_dataframe_feeds_inputs_by_name_whatever_its_other_columns_hold(backend):
    p, q, w = gn.Input("p"), gn.Input("q"), gn.Parameter("w", 10)
    frame = pd.DataFrame({"q": [True, False], "note": ["a", None], "w": 0, "p": pd.array([3, 4], "Int8")})
    frame["unused"] = pd.array([None, 1], "Int64")
    assert gn.compile(p + w * q, backend)(frame).tolist() == [13, 4]


def test_narrow_types_are_promoted_before_any_arithmetic(backend):
    x = gn.Input("x")
    function = gn.compile(x * x - x, backend)
    assert function(np.array([200], np.uint8)).tolist() == [39_800]
    narrow = np.float32(0.1)
    assert function(narrow) == pytest.approx(float(narrow) ** 2 - float(narrow), rel=1e-15)


def test_a_result_is_not_a_view_of_the_data(backend):
    data = CLEAN.copy()
    x = gn.Input("x", 3)
    for result in gn.compile([x, x[::-1]], backend)(data):
        assert not np.shares_memory(result, data) and result.flags.writeable


def test_other_containers_and_kinds_of_number():
    for data in (range(1, 3), array.array("i", [1, 2]), [Decimal(1), Fraction(4, 2)], pd.Index([1, 2])):
        np.testing.assert_array_equal(as_numbers(data, "x"), [1.0, 2.0], strict=True)
    assert as_numbers(10**30, "x") == 1e30


def test_clean_data_is_not_copied():
    assert as_numbers(CLEAN, "x") is CLEAN
    series = pd.Series(CLEAN[:, 0])
    assert np.shares_memory(as_numbers(series, "x"), series.to_numpy())


def endless_list():
    items = []
    items.append(items)
    return items


MASKED = np.ma.array([1.0, 2.0], mask=[False, True])
ABSENT = pd.Series([1, None], dtype="Int64")
REFUSED = {
    "masked": (MASKED, "masked entries"),
    "masked rows": ([MASKED, MASKED], "masked entries"),
    "masked, deep in lists": ([[[1.0, np.ma.masked]]], "masked entries"),
    "None": ([1, None], "None at index 1"),
    "NA": ([1, pd.NA], "<NA> at index 1"),
    "nullable integers": (ABSENT, "missing value in row 1"),
    "nullable floats": (ABSENT.astype("Float64"), "missing value in row 1"),
    "nullable truth": (ABSENT.astype("boolean").array, "missing value in row 1"),
    "categories": (pd.Series([1, None], dtype="category"), "missing value in row 1"),
    "a column": (pd.DataFrame({"p": [1.0, 2.0], "q": ABSENT}), "row 1 of column 'q'"),
    "rows with gaps": ([ABSENT, ABSENT], "missing value"),
    "text": (["1.5", "2"], "text"),
    "a column of text": (pd.Series(["1.5", "2"]), "'1.5' at index 0"),
    "complex": ([1j], "complex"),
    "dates": (pd.Series(pd.to_datetime(["2020-01-01"])), "dates"),
    "durations": (np.array([np.timedelta64(1, "s"), 1.5], object), "timedelta"),
    "ragged": ([[1, 2], [3]], "different lengths"),
    "endless": (endless_list(), "different lengths"),
    "huge": ([10**400], "too large"),
    "sparse": (scipy.sparse.csr_array(np.eye(2)), "toarray"),
    "a set": ({1, 2}, "got a set"),
}


@pytest.mark.parametrize("data, cause", REFUSED.values(), ids=REFUSED)
def test_what_is_not_a_number_is_refused_at_every_door(data, cause):
    x, w = gn.Input("x"), gn.Parameter("w", [1, 2])
    for door, name in [
        (lambda: gn.Objective(np.sum(w * x), {"x": data}), "Input 'x'"),
        (lambda: gn.trace(x > 0, {"x": data}), "Input 'x'"),
        (lambda: gn.Parameter("v", data), "Parameter 'v'"),
        (lambda: setattr(w, "value", data), "Parameter 'w'"),
        (lambda: gn.constant(data), "constant"),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"{name}.*{cause}"):
            door()
    assert w.value.tolist() == [1, 2]


@pytest.mark.parametrize("data", [MASKED, ABSENT])
def test_a_comparison_does_not_swallow_a_missing_value(data, backend):
    with pytest.raises(ValueError, match=r"Input 'x'.*(masked|missing)"):
        gn.compile(gn.Input("x") > 0, backend)(x=data)


def test_arrow_nulls_are_refused():
    arrow = pytest.importorskip("pyarrow")
    assert as_numbers(arrow.array([1, 2]), "x").tolist() == [1, 2]
    with pytest.raises(ValueError, match="missing values"):
        as_numbers(arrow.array([1, None]), "x")


def test_a_nan_can_be_selected_away_and_is_otherwise_warned_of(backend):
    x, data = gn.Input("x"), pd.Series([1.0, np.nan, 2.0])
    assert gn.compile(gn.total(gn.where(np.isnan(x), 0, x)), backend)(data) == 3
    with pytest.warns(gn.NotFiniteWarning, match="row 1"):
        assert np.isnan(gn.compile(gn.total(x), backend)(data))
