"""Value and gradient, against the peers."""

import statistics
from functools import partial

import numpy as np

from benchmarks.engines import ENGINES
from benchmarks.timing import duration, factor, medians, table
from benchmarks.workloads import others, with_targets

OURS = ("graphnn", "graphnn native")


def compare(workload):
    """The steady seconds of each engine, once all have given the same results."""
    vector = workload.vector
    calls = {name: partial(ENGINES[name](workload), vector) for name in (*OURS, *workload.peers)}
    results = {name: np.append(*call()) for name, call in calls.items()}
    for name, result in results.items():
        expected = results["graphnn"]
        np.testing.assert_allclose(
            result, expected, rtol=1e-8, atol=1e-11 * abs(expected).max(), err_msg=name
        )
    if workload.bare_products:
        calls["its matrix products alone"] = workload.bare_products
    return medians(calls)


def _row(workload):
    times = compare(workload)
    fastest, *slower = sorted(workload.peers, key=times.get)
    ratio = times[fastest] / times["graphnn"]
    rest = [*slower, *(name for name in times if name not in (*OURS, *workload.peers))]
    row = [workload.name, *(duration(times[name]) for name in OURS), f"{fastest} {duration(times[fastest])}"]
    row += [factor(ratio, workload.target), *([f"{workload.target}×"] if workload.target else [])]
    row.append(", ".join(f"{name} {duration(times[name])}" for name in rest))
    print(*row, sep=" | ", flush=True)
    return ratio, row


HEAD = ["Workload", "compiled", "native", "Fastest peer", "Speed-up"]


def report():
    return table([*HEAD, "Target", "Others"], [_row(workload)[1] for workload in with_targets()])


def report_others():
    ratios, rows = zip(*map(_row, others()), strict=True)
    return (
        table([*HEAD, "Others"], rows)
        + f"\n\nGeometric mean: {factor(statistics.geometric_mean(ratios), 2)}."
    )
