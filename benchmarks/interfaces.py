"""Each interface that users call, on a small and a larger network, with default settings."""

import tempfile
from pathlib import Path

import numpy as np

import graphnn as gn
from benchmarks.timing import duration, medians, seconds, table


def _calls(sizes, rows, folder):
    rng = np.random.default_rng(0)
    net = gn.Network(sizes, activation=gn.tanh, output=None, error=gn.cross_entropy, seed=0)
    a, z = rng.normal(size=(rows, sizes[0])), np.eye(sizes[-1])[rng.integers(sizes[-1], size=rows)]
    data, row, last = {"a": a, "z": z}, {"a": a[0], "z": z[0]}, net.weights[len(sizes) - 1]
    objective = gn.Objective(net, data)
    start = objective.x0
    gradients = gn.compile(gn.grad(gn.total(net.error), list(net.weights.values())))
    jacobian, hessian = gn.jacobian(net.output, net.input), gn.hessian(gn.total(net.error), last)
    claim = gn.grad(net, last)(row)

    def fit():
        objective.assign(start)
        net.fit(a, z, method="newton", max_iterations=20)
        objective.assign(start)

    return {
        "`net(a)`, all rows": lambda: net(a),
        "`node(row)`": lambda: net.error(row),
        "`compile`d gradients": lambda: gradients(data),
        "`Objective.value_and_grad`": lambda: objective.value_and_grad(start),
        "`Objective.hessp`": lambda: objective.hessp(start, start),
        "`jacobian` of outputs by inputs, each row": lambda: jacobian(a=a),
        "`hessian` of the last weights": lambda: hessian(data),
        "`fit`, 20 Newton iterations": fit,
        "`trace` of a row": lambda: gn.trace(net, row),
        "`check` of the last weights": lambda: gn.check(net, {last: claim}, at=row),
        "`explain` of a first weight": lambda: str(gn.explain(net, net.weights[1][0, 0], at=row)),
        "`draw` to SVG": lambda: gn.draw(net, at=row).save(folder / "network.svg"),
    }


def _settled(call):
    """The first call's seconds, and the steady ones after "auto" has had two seconds to choose."""
    first = spent = seconds(call)
    while spent < 2:
        spent += seconds(call)
    return [duration(first), duration(medians({"": call}, rounds=3)[""])]


def report():
    cases = [([3, 5, 2], 37), ([57, 83, 41, 11], 7919)]
    with tempfile.TemporaryDirectory() as folder:
        small, large = (_calls(sizes, rows, Path(folder)) for sizes, rows in cases)
        rows = [[name, *_settled(small[name]), *_settled(large[name])] for name in small]
    names = [f"{'-'.join(map(str, sizes))}, {rows:,} rows" for sizes, rows in cases]
    head = ["Call", *(column for name in names for column in (f"{name}: first", "steady"))]

    x, y, k = gn.Input("x"), gn.Input("y"), gn.Parameter("k", 2.0)
    node = np.exp(x * k) + y * x - np.tanh(y) / k
    _settled(lambda: node(x=1.0, y=2.0))
    times = medians({"node": lambda: node(x=1.0, y=2.0), "add": lambda: np.add(1.0, 2.0)})
    ratio = times["node"] / times["add"]
    answer = (
        f"A ten-node graph answers in {duration(times['node'])}, the time of {ratio:.1f} scalar `np.add`s."
    )
    return f"{table(head, rows)}\n\n{answer}"
