import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphnn as gn

RANDOM = np.random.default_rng(0)
DATA = {"a": RANDOM.normal(size=(30, 2)), "z": RANDOM.uniform(size=(30, 1))}


def train(path, hidden=3, data=DATA, **options):
    net = gn.Network([2, hidden, 1], seed=0)
    return gn.fit(net, data, **{"max_iterations": 14, "checkpoint": path, "checkpoint_every": 0} | options)


def assert_same(first, second):
    assert_array_equal(first.objective.x0, second.objective.x0)
    assert_array_equal(first.history.errors, second.history.errors)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "descent", "momentum": 0.5, "batch": 8, "seed": 3},
        {"method": "adam", "batch": 8},
        {"method": "sign"},
        {"method": "auto"},
        {"method": "newton"},
        {"method": "trust"},
        {"method": "trust", "hidden": 60},
        {"method": "levenberg", "keep_parameters": True},
    ],
    ids=str,
)
def test_a_resumed_fit_ends_where_an_undisturbed_one_does(tmp_path, options):
    whole = train(tmp_path / "whole", checkpoint_every=99, **options)
    train(tmp_path / "parts", max_iterations=6, checkpoint_every=99, **options)
    steps = []
    resumed = train(tmp_path / "parts", callback=steps.append, checkpoint_every=99, **options)
    assert len(steps) == 8
    assert_same(resumed, whole)
    assert_array_equal(resumed.history.vectors, whole.history.vectors)


def test_what_a_callback_changes_is_recorded_and_resumed(tmp_path):
    def clip(result):
        result.objective.assign(result.objective.x0.clip(-0.3, 0.3))

    options = {"method": "descent", "callback": clip, "keep_parameters": True}
    first = train(tmp_path / "parts", max_iterations=1, **options)
    assert first.history[-1] == first.error
    assert_array_equal(first.history.vectors[-1], first.objective.x0)
    assert_same(train(tmp_path / "parts", **options), train(tmp_path / "whole", **options))


def test_a_killed_process_is_resumed(tmp_path):
    code = (
        "import os, signal, sys; from tests.training.test_checkpoint import train\n"
        "train(sys.argv[1], callback=lambda r: r.iterations == 6 and os.kill(os.getpid(), signal.SIGTERM))"
    )
    killed = subprocess.run([sys.executable, "-c", code, tmp_path / "run"], cwd=Path(__file__).parents[2])
    assert killed.returncode not in (0, 1)
    steps = []
    assert_same(train(tmp_path / "run", callback=steps.append), train(tmp_path / "whole"))
    assert len(steps) == 9


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    train(tmp_path / "run", max_iterations=2)
    before = (tmp_path / "run").read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        train(tmp_path / "run")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "newton"}, "method 'descent', not 'newton'"),
        ({"rate": 0.5}, "rate"),
        ({"hidden": 4}, "parameters"),
        ({"data": DATA | {"z": 1 - DATA["z"]}}, "other data"),
    ],
)
def test_another_fit_is_refused(tmp_path, change, message):
    train(tmp_path / "run", method="descent", max_iterations=2)
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(ValueError, match=message):
        train(tmp_path / "run", **{"method": "descent"} | change)
    assert (tmp_path / "run").read_bytes() == before


def test_a_damaged_file_is_refused_or_harmless(tmp_path):
    path = tmp_path / "run"
    objective = gn.Objective(gn.Network([2, 1], seed=0), DATA, backend="numpy")
    options = {"method": "adam", "checkpoint": path, "checkpoint_every": 99}
    gn.fit(objective, max_iterations=2, **options)
    whole = path.read_bytes()
    expected = gn.fit(objective, max_iterations=3, **options).error
    random, refused = np.random.default_rng(0), 0
    for place in random.integers(len(whole), size=150):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                assert gn.fit(objective, max_iterations=3, **options).error == expected
            except ValueError as refusal:
                refused += 1
                assert "Delete it" in str(refusal)
    assert refused > 150


def test_a_missing_folder_is_refused_before_training(tmp_path):
    with pytest.raises(FileNotFoundError, match="folder"):
        train(tmp_path / "nowhere" / "run")
