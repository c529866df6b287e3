"""First calls, peak memory, import time and growth with the graph, each in a process of its own."""

import json
import statistics
import subprocess
import sys

from benchmarks.timing import duration, factor, table

_PRELUDE = """
import json, time
def peak():
    return 1024 * int(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result
"""

_FIRST_CALL = """
from benchmarks import engines, workloads
workload, name = workloads.with_targets()[{number}], {name!r}
def first():
    return engines.ENGINES[name](workload)(workload.vector)
cold = timed(first)[0]
memory = peak()
def again():
    from graphnn.training import twins
    twins._shelf.cache_clear()  # so that it counts as a graph of another form
    return timed(first)[0]
print(json.dumps([cold, min(again() for _ in range({again})) if {again} else None, memory]))
"""

_GROWTH = """
import numpy as np, graphnn as gn
x, w, before = gn.Input("x"), gn.Parameter("w", 0.9), peak()
def build(y=x):
    for _ in range({nodes} // 3):
        y = np.tanh(w * y) + x
    return y
building, y = timed(build)
deriving, slope = timed(lambda: gn.grad(y, w))
running = timed(lambda: slope(x=0.1))[0]
print(json.dumps([building, deriving, running, peak() - before, len(gn.Graph(slope))]))
"""


def _in_new_process(code):
    return json.loads(
        subprocess.run([sys.executable, "-c", _PRELUDE + code], capture_output=True, check=True).stdout
    )


def report():
    from benchmarks.workloads import with_targets

    workloads, rows = with_targets(), []
    for number, peers in ((1, ["JAX"]), (2, ["JAX"]), (4, ["CasADi", "JAX"]), (7, ["JAX"])):
        for name in ("graphnn auto", "graphnn native", "graphnn", *peers):
            again = 5 * (name in ("graphnn auto", "graphnn native", "CasADi"))
            cold, warm, memory = _in_new_process(_FIRST_CALL.format(number=number, name=name, again=again))
            engine = "graphnn compiled" if name == "graphnn" else name
            label = workloads[number].name if name == "graphnn auto" else ""
            rows.append(
                [label, engine, duration(cold), duration(warm) if warm else "", f"{memory / 2**20:.0f} MiB"]
            )
    return table(["Workload", "Engine", "In a new process", "For a second graph", "Peak memory"], rows)


def report_growth():
    rows = []
    for nodes in (10**4, 10**5, 10**6):
        *times, memory, all_nodes = _in_new_process(_GROWTH.format(nodes=nodes))
        sizes = [f"{memory / count / 1024:.1f} KiB" for count in (nodes, all_nodes)]
        rows.append([f"{nodes:,}", *(duration(time / nodes) for time in times), *sizes])
    head = [
        "Nodes",
        "Build",
        "Differentiate",
        "First call",
        "Peak memory",
        "The same, counting the derivative's nodes",
    ]

    imports = {"numpy": [], "graphnn": []}
    for _ in range(11):
        for name, times in imports.items():
            times.append(_in_new_process(f"print(timed(lambda: __import__({name!r}))[0])"))
    numpy, graphnn = map(statistics.median, imports.values())
    importing = f"`import graphnn` takes {duration(graphnn)}, {factor(graphnn / numpy)} `import numpy`."
    return f"{table(head, rows)}\n\n{importing}"
