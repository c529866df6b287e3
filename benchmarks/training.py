"""Training: iterations against descent, digits on NIST's problems, and time against other libraries.

Run `python -m benchmarks.training` in a clone, with PyTorch and scikit-learn installed.
"""

import math
import time
import warnings
from contextlib import suppress
from functools import partial

import numpy as np

import graphnn as gn
from benchmarks.timing import factor, table
from graphnn.training import twins
from tests.training import nist, tasks
from tests.training.tasks import TASKS

SEEDS = 20
TIMED_SEEDS = 9


def summary(counts):
    return f"{np.median(counts):g} ({np.isfinite(counts).sum()})"


def iteration_table():
    rows = []
    for name, task in TASKS.items():
        count = partial(tasks.iterations, task.objective(backend="native"), task.goal, SEEDS)
        by_rate = {rate: count(method="descent", rate=rate, max_iterations=1500) for rate in tasks.RATES}
        rate = min(by_rate, key=lambda rate: np.median(by_rate[rate]))
        others = {
            m: count(method=m, max_iterations=1500) for m in ("newton-raw", "newton", "trust", "levenberg")
        }
        ratio = np.median(by_rate[rate]) / np.median(others["newton"])
        descent = f"{summary(by_rate[rate])} at rate {rate:.2g}"
        rows.append([f"{name}, to {task.goal:g}", descent, *map(summary, others.values()), f"{ratio:.1f}×"])
    header = ["Task", "descent", "newton-raw", "newton", "trust", "levenberg", "descent / newton"]
    return (
        f"Median iterations (and starts solved, of {SEEDS}), from N(0, 1) weights.\n\n{table(header, rows)}"
    )


def nist_table():
    rows = []
    for data, problems in [
        ("NIST's", [nist.read(name) for name in nist.certified()]),
        ("simulated", [nist.simulate(name) for name in nist.SIMULATED]),
    ]:
        for problem in problems:
            cells = []
            for start in (0, 1):
                result, values, deviations = problem.fit(start)
                digits = nist.digits(values, problem.solution), nist.digits(deviations, problem.deviations)
                cells.append(f"{digits[0]:.1f}, {digits[1]:.1f}, {result.iterations}")
            rows.append([problem.name, data, *cells])
    return (
        "Default settings: the fewest correct digits in a parameter, and in a standard error (11 at most), "
        f"then iterations.\n\n{table(['Problem', 'Data', 'Start 1', 'Start 2'], rows)}"
    )


# Each contender takes a task and a seed, and returns a function that trains and gives the final error.


def graphnn(task, seed, objective=None, new_form=False):
    """It builds the network and its Objective, unless it is given one. With `new_form`, it derives them anew."""
    start = tasks.start(task.objective(), seed)

    def train():
        if new_form:
            twins._shelf.cache_clear()
        fitted = objective or task.objective()
        fitted.assign(start)
        return gn.fit(fitted, stop_at=task.goal).error

    return train


class GoalReached(Exception):
    pass


def pytorch(optimiser, steps, task, seed):
    """The same network and the same starting weights."""
    import torch

    objective = task.objective()
    objective.assign(tasks.start(objective, seed))
    start = {parameter.name: parameter.value for parameter in objective.parameters}
    inputs, targets = torch.tensor(task.inputs), torch.tensor(task.targets)

    def train():
        w1, b1, w2, b2 = weights = [
            torch.tensor(start[n], requires_grad=True) for n in ("W1", "b1", "W2", "b2")
        ]
        method, least = optimiser(weights), math.inf

        def closure():
            nonlocal least
            method.zero_grad()
            outputs = torch.addmm(b2, torch.addmm(b1, inputs, w1).sigmoid(), w2).sigmoid()
            error = torch.nn.functional.mse_loss(outputs, targets, reduction="sum") / 2
            least = min(least, error.item())
            if least <= task.goal:
                raise GoalReached
            error.backward()
            return error

        with suppress(GoalReached):
            for _ in range(steps):
                method.step(closure)
        return least

    return train


def scikit_learn(classifier, task, seed):
    """Its MLP cannot stop at an error, so the fewest iterations that reach it are found first, untimed.

    It draws its own starting weights. The classifier has the same outputs but descends their cross-entropy;
    the regressor descends the same error but has linear outputs.
    """
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    def train(iterations):
        kind = MLPClassifier if classifier else MLPRegressor
        options = {"solver": "lbfgs", "alpha": 0, "tol": 0, "max_iter": iterations, "random_state": seed}
        model = kind(hidden_layer_sizes=task.sizes[1:-1], activation="logistic", **options).fit(
            task.inputs, task.targets.squeeze()
        )
        outputs = model.predict_proba(task.inputs) if classifier else model.predict(task.inputs)
        return np.sum((outputs.reshape(len(outputs), -1)[:, -task.sizes[-1] :] - task.targets) ** 2) / 2

    too_few, enough = 0, 512
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if train(middle) <= task.goal else (middle, enough)
    return partial(train, enough)


def median_seconds(contender, task):
    """The median over seeds of the best of three runs. One that misses the goal takes for ever."""

    def seconds(train):
        began = time.perf_counter()
        error = train()
        return time.perf_counter() - began if error <= task.goal else math.inf

    trainers = [contender(task, seed) for seed in range(TIMED_SEEDS)]
    return float(np.median([min(seconds(train) for _ in range(3)) for train in trainers]))


def time_table():
    import torch

    torch.set_num_threads(1)
    tight = {"max_iter": 500, "tolerance_grad": 0, "tolerance_change": 0}
    peers = {
        "PyTorch Adam": [partial(pytorch, partial(torch.optim.Adam, lr=lr), 600) for lr in (0.1, 0.3, 1)],
        "PyTorch L-BFGS": [
            partial(pytorch, partial(torch.optim.LBFGS, line_search_fn="strong_wolfe", **tight), 1)
        ],
        "scikit-learn": [partial(scikit_learn, classifier) for classifier in (True, False)],
    }
    rows = []
    for name, task in TASKS.items():
        with warnings.catch_warnings(action="ignore"):
            theirs = [min(median_seconds(setting, task) for setting in peer) for peer in peers.values()]
        settings = [{"new_form": True}, {}, {"objective": task.objective()}]
        ours = [median_seconds(partial(graphnn, **setting), task) for setting in settings]
        cells = [f"{1e3 * seconds:.2f} ({factor(min(theirs) / seconds)})" for seconds in ours]
        rows.append([name, *(f"{1e3 * seconds:.1f}" for seconds in theirs), *cells])
    header = ["Task", *peers, "graphnn, first of its form", "a new network", "Objective reused"]
    return (
        f"Milliseconds to the same error, median of {TIMED_SEEDS} seeds, each peer at its best setting; and how "
        f"many times sooner than the fastest peer (the target is 5).\n\n{table(header, rows)}"
    )


def report() -> str:
    return "\n\n".join([iteration_table(), nist_table(), time_table()])


if __name__ == "__main__":
    print(report())
