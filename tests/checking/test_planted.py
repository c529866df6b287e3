"""Mistakes planted in random graphs are all rejected, and nearly all named. `pytest -s` prints the figures."""

from collections import Counter
from functools import cache
from itertools import count

import numpy as np
import pytest

import graphnn as gn
from tests.checking.student import KINDS, Exercise, Mistake

GRAPHS = 200
ON_ARRAYS = {"mean for sum": 1, "transpose": 1, "axis not summed": 1, "cross terms": 0}


def changes_something(right, wrong):
    return np.shape(right) != np.shape(wrong) or not np.allclose(wrong, right, rtol=1e-6, atol=1e-12)


def names_it(diagnosis, mistake):
    """The kind must be right. A path, a factor or another node must also be the very one."""
    if diagnosis.kind != mistake.kind:
        return False
    if mistake.kind in ("missing path", "doubled path", "missing factor", "other node"):
        return [node.name for node in diagnosis.nodes] == list(filter(None, [mistake.operand, mistake.node]))
    return True


@cache
def exercise(number, arrays):
    return Exercise(np.random.default_rng([number, arrays]), arrays)


@cache
def report(number, arrays, mistake, order):
    """Every other claim is a function. The rest are numbers, which leave one point to diagnose from."""
    task = exercise(number, arrays)
    return gn.check(task.nodes["e"], {task.wrt: task.claim(mistake, order, number % 2)}, task.at, order)


@pytest.mark.parametrize("kind", KINDS)
def test_planted_mistakes(kind):
    random, order = np.random.default_rng(KINDS.index(kind)), 2 if kind == "cross terms" else 1
    tally = Counter()
    for number in count():
        arrays = ON_ARRAYS.get(kind, number % 3 == 0)
        task = exercise(number, arrays)
        mistake = task.plant(kind, random)
        if not mistake or not changes_something(*(task.claim(m, order, False) for m in (Mistake(), mistake))):
            continue
        assert report(number, arrays, Mistake(), order), task.steps
        [finding] = report(number, arrays, mistake, order)
        assert not finding, (task.steps, mistake)
        hits = [names_it(diagnosis, mistake) for diagnosis in finding.diagnoses]
        assert len(hits) <= 3
        tally.update(graphs=1, first=any(hits[:1]), listed=any(hits))
        if tally["graphs"] == GRAPHS:
            break
    print(f"\n{kind}: listed {tally['listed'] / GRAPHS:.1%}, first {tally['first'] / GRAPHS:.1%}")
    assert tally["listed"] >= 0.9 * GRAPHS


def test_arbitrary_errors_get_no_diagnosis():
    random, explained = np.random.default_rng(0), 0
    for number in range(GRAPHS):
        task = exercise(number, number % 3 == 0)
        right = task.claim(Mistake(), 1, False)
        wrong = right * random.uniform(1.1, 3, np.shape(right)) + 1e-3 * random.uniform(1, 2)
        [finding] = gn.check(task.nodes["e"], {task.wrt: wrong}, task.at)
        assert not finding
        explained += bool(finding.diagnoses)
    print(f"\narbitrary errors: {explained} diagnosed")
    assert explained <= 0.01 * GRAPHS
