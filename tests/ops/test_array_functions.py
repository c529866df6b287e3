"""Each array function against NumPy and mpmath, forward against reverse, and backend against backend."""

import json
import zlib

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphnn as gn
from graphnn.graph import upstream
from graphnn.graph.walk import with_definition
from graphnn.ops import NUMPY, OPERATIONS
from graphnn.ops.kinds import Elementwise
from graphnn.ops.markers import Marker
from graphnn.ops.rows import RowSum
from tests.ops.cases import CASES
from tests.ops.exact import DIGITS, exactly, slope_and_bend

ROWS = 5
OVER_ROWS = ("average", "row_count")


class Trial:
    """A case on random rows. Its result is reduced to a scalar y in which all elements interact."""

    def __init__(self, case):
        self.case = case
        random = np.random.default_rng(zlib.crc32(case.text.encode()))
        self.inputs = [gn.Input(f"x{i}", shape) for i, shape in enumerate(case.shapes)]
        self.rows = [random.uniform(0.1, 0.9, (ROWS, *shape)) for shape in case.shapes]
        self.direction = [random.normal(size=shape) for shape in case.shapes]
        self.node = case.function(*self.inputs)
        self.weights = random.normal(size=self.node.shape)
        self.y = self.reduced(self.node)

    def reduced(self, result):
        total = np.sum(self.weights * result)
        return total + total * total

    def derivatives(self):
        y, wrt = self.y, self.inputs
        along = dict(zip(wrt, self.direction, strict=True))
        slope = gn.jvp(y, along, unused="zero")
        return {
            "grad": flat(gn.grad(y, wrt, unused="zero")),
            "second": flat(gn.second(y, wrt, unused="zero")),
            "hessian": gn.hessian(y, wrt, unused="zero"),
            "hvp": flat(gn.hvp(y, along, unused="zero").values()),
            "jvp": slope,
            "jvp of jvp": gn.jvp(slope, along, unused="zero"),
        }

    def exact_along(self, direction):
        start = [exactly(rows[0]) for rows in self.rows]
        moves = list(zip(start, map(exactly, direction), strict=True))
        found = slope_and_bend(lambda t: self.reduced(self.case.reference(*[x + d * t for x, d in moves])))
        return [float(derivative) for derivative in found]

    def unit_directions(self):
        sizes = [node.size for node in self.inputs]
        for unit in np.eye(sum(sizes)):
            parts = np.split(unit, np.cumsum(sizes)[:-1])
            yield [part.reshape(node.shape) for part, node in zip(parts, self.inputs, strict=True)]


def flat(parts):
    return np.concatenate([np.ravel(part) for part in parts])


def assert_close(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    finite = np.abs(np.asarray(expected, float)[np.isfinite(expected)])
    assert_allclose(actual, expected, rtol=1e-11, atol=1e-12 * finite.max(initial=1))


def check_derivatives(case):
    trial = Trial(case)
    feed = dict(zip(trial.inputs, trial.rows, strict=True))
    found = {key: rows[0] for key, rows in gn.compile(trial.derivatives(), "numpy")(feed).items()}
    with mp.workdps(DIGITS):
        gradient, diagonal = np.transpose([trial.exact_along(unit) for unit in trial.unit_directions()])
        slope, bend = trial.exact_along(trial.direction)
    direction = flat(trial.direction)
    assert_close(found["grad"], gradient)
    assert_close(found["second"], diagonal)
    assert_close(np.diag(found["hessian"]), diagonal)
    assert_close(found["hessian"], found["hessian"].T)
    assert_close(found["hvp"], found["hessian"] @ direction)
    assert_close([found["jvp"], found["jvp of jvp"], found["hvp"] @ direction], [slope, bend, bend])


each_case = pytest.mark.parametrize("case", CASES, ids=[case.text for case in CASES])


@each_case
def test_value_is_numpys_with_rows_and_without(case):
    trial = Trial(case)
    function = gn.compile(trial.node, "numpy")
    used = [place for place, node in enumerate(trial.inputs) if node in function.graph.inputs]
    for many in dict.fromkeys([tuple(used), (used[0],), (used[-1],), ()]):
        fed = [rows if place in many else rows[0] for place, rows in enumerate(trial.rows)]
        expected = [
            case.reference(*[rows[row if place in many else 0] for place, rows in enumerate(trial.rows)])
            for row in range(ROWS)
        ]
        found = function({trial.inputs[place]: fed[place] for place in used})
        assert_close(found, np.array(expected if many else expected[0], float))
    assert_close(found, case.function(*fed))  # the same call on plain arrays


@each_case
def test_derivatives_are_mpmaths_in_both_modes(case):
    check_derivatives(case)


@each_case
def test_backends_agree_on_awkward_rows(case):
    trial = Trial(case)
    outputs = [trial.node, *gn.grad(trial.y, trial.inputs, unused="zero")]
    feed = {}
    for node, rows in zip(trial.inputs, trial.rows, strict=True):
        feed[node] = np.repeat(rows[:, None], 2, 1)[::-1, 0]  # strided, backwards
    for row, awkward in enumerate([np.inf, np.nan, 5e-324]):
        feed[trial.inputs[-1]][row : row + 1].flat[-1:] = awkward
    expected = gn.compile(outputs, "numpy").evaluate(feed, warn=False)
    for backend in ("native", "compiled"):
        found = gn.compile(outputs, backend).evaluate(feed, warn=False)
        for result, reference in zip(found, expected, strict=True):
            assert_close(result, reference)


def test_a_wrong_transpose_fails(monkeypatch):
    cumsum = OPERATIONS["cumsum"]
    monkeypatch.setattr(cumsum, "transposed", lambda adjoint, node, _: cumsum(adjoint, **node.settings))
    with pytest.raises(AssertionError):
        check_derivatives(next(case for case in CASES if "cumsum" in case.text))


def test_a_wrong_second_order_rule_fails(monkeypatch):
    cofactors, right = OPERATIONS["cofactors"], OPERATIONS["cofactors"].tangent
    monkeypatch.setattr(cofactors, "tangent", lambda *args: right(*args) * (1 + 1e-8))
    with pytest.raises(AssertionError):
        check_derivatives(next(case for case in CASES if case.text == "det(M)"))


def test_the_cases_cover_the_tables_with_plain_settings(monkeypatch):
    untried = {name for name in NUMPY if not isinstance(OPERATIONS.get(name), Elementwise)}
    for name in set(untried):
        spy = lambda *args, _name=name, _real=NUMPY[name], **kwargs: (  # noqa: E731
            untried.discard(_name) or _real(*args, **kwargs)
        )
        monkeypatch.setitem(NUMPY, name, spy)
    trials = [Trial(case) for case in CASES]
    nodes = upstream([g for t in trials for g in gn.grad(t.y, t.inputs, unused="zero")], with_definition)
    assert untried <= {"psi", "matvec", "vecmat"}  # an alias of digamma; two that older NumPy lacks

    ops = {node.op for node in nodes if node.predecessors}
    assert all(OPERATIONS[op.name] is op for op in ops)
    assert not [
        name
        for name, op in OPERATIONS.items()
        if op not in ops and not isinstance(op, Elementwise | Marker | RowSum) and name not in OVER_ROWS
    ]
    json.dumps([dict(node.settings) for node in nodes], allow_nan=False)
    assert all(hash(tuple(node.settings.values())) is not None for node in nodes)
