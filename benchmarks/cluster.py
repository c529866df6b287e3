"""Clusters: two workers against one, the overhead of a call, and what follows for larger clusters.

Run `python -m benchmarks.cluster` in a clone, on a quiet machine with at least two cores.
"""

import statistics
from contextlib import contextmanager
from functools import partial

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

import graphnn as gn
from benchmarks.timing import duration, factor, seconds, table

SIZES = [64, 256, 256, 256, 256, 10]
ROWS = 60_000
ITERATIONS = 3
ROUNDS = 5
MANY = 100


@contextmanager
def workers(count):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(
            n_workers=count, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def objective(sizes, rows, blocks=None, **options):
    random = np.random.default_rng(0)
    data = {"a": random.normal(size=(rows, sizes[0])), "z": random.uniform(size=(rows, sizes[-1]))}
    if blocks:
        data = {name: da.from_array(array, (rows // blocks, -1)) for name, array in data.items()}
    return gn.Objective(gn.Network(sizes, seed=0), data, **options)


def median_seconds(calls, rounds):
    """The calls take turns, after a first round that prepares them."""
    times = [[seconds(call) for call in calls] for _ in range(1 + rounds)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def iteration_seconds(objectives):
    """A fit of n iterations takes n + 1 gradients, the first for its start."""
    fits = [partial(gn.fit, o, method="adam", max_iterations=ITERATIONS, progress=False) for o in objectives]
    return [whole / (ITERATIONS + 1) for whole in median_seconds(fits, ROUNDS)]


def overheads(client):
    """With one row in each block, all the time is overhead."""
    small = [2, 2, 1]
    cases = [
        objective(small, 2, 2, client=client),
        objective(small, MANY, MANY, client=client),
        objective(SIZES, 2, 2, client=client),
        objective(small, 8, client=client, stages=2),
    ]
    return median_seconds([partial(case.value_and_grad, case.x0) for case in cases], 4 * ROUNDS)


def report() -> str:
    with threadpool_limits(1), workers(1) as one, workers(2) as two:
        ways = {
            "no cluster, one thread": objective(SIZES, ROWS, backend="compiled", threads=1),
            "one worker": objective(SIZES, ROWS, client=one),
            "two workers": objective(SIZES, ROWS, client=two),
            "two workers, `stages=2`": objective(SIZES, ROWS, client=two, stages=2),
        }
        times = dict(zip(ways, iteration_seconds(ways.values()), strict=True))
        few, many, heavy, staged = overheads(two)

    size = ways["one worker"].size
    speeds = [
        [way, duration(time), factor(times["one worker"] / time, 1.6 if way == "two workers" else None)]
        for way, time in times.items()
    ]
    costs = [
        ["9 parameters, 2 blocks", duration(few)],
        [f"9 parameters, {MANY} blocks", duration(many)],
        [f"{size:,} parameters, 2 blocks", duration(heavy)],
        ["9 parameters, 8 blocks through 2 stages", duration(staged)],
    ]
    projection = [
        [duration(work), *(factor(work / (work / n + cost)) for n, cost in [(2, few), (MANY, many)])]
        for work in (0.01, 0.1, 1, 10, 100, 1000)
    ]
    return "\n\n".join(
        [
            f'One iteration of `"adam"` on a {"-".join(map(str, SIZES))} network with {ROWS:,} rows. Each worker is a '
            f"process with one thread, on loopback; the median of {ROUNDS} fits.",
            table(["Where", "Iteration", "Against one worker (target for two: 1.6×)"], speeds),
            "The overhead of one sweep, which is that of one iteration of a first-order method: a gradient on two "
            "workers, with one row in each block.",
            table(["Case", "Overhead"], costs),
            f"Each further block adds {duration((many - few) / (MANY - 2))}. Work that takes T on one thread takes "
            f"T/n plus the overhead on n, so with few parameters two workers pay from T = {duration(2 * few)}. "
            f"The speed-ups below are projected from that, not measured. For {MANY} workers they charge the whole "
            f"overhead of {MANY} blocks, and leave out the network between machines and the travel of long vectors.",
            table(["T", "2 workers", f"{MANY} workers"], projection),
        ]
    )


if __name__ == "__main__":
    print(report())
