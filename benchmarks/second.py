"""The exact second derivative of every weight, against the peers."""

import warnings
from functools import partial

import numpy as np
from sklearn.datasets import load_digits

import graphnn as gn
from benchmarks import engines
from benchmarks.timing import duration, factor, medians, table
from benchmarks.workloads import layered, wired


def graphnn(workload):
    e, parameters, feed = engines.graphnn_error(workload)
    return gn.Objective(e, feed, parameters, backend="native").second


def jax(workload):
    """A Hessian-vector product for each weight, in batches."""
    import jax

    error, data = engines.jax_error(workload)

    def diagonal(vector, data):
        _, product = jax.linearize(lambda p: jax.grad(error)(p, data), vector)
        numbers = jax.numpy.arange(len(vector))
        return jax.lax.map(lambda i: product((numbers == i).astype(float))[i], numbers, batch_size=16)

    jitted = jax.jit(partial(_jax_wired, jax, *workload.wiring) if workload.wiring else diagonal)
    return lambda vector: np.asarray(jitted(vector, data))


def _jax_wired(jax, sources, outputs, vector, data):
    """Forward mode twice, over a loop of neurons. Unrolled, this did not compile within minutes."""
    jnp, (*inputs, z) = jax.numpy, data

    def neuron(o, link):
        place, earlier, weights = link
        return o.at[place].set(jax.nn.sigmoid(weights[:-1] @ o[earlier] + weights[-1])), None

    def error(p):
        start = jnp.concatenate([jnp.stack(inputs), jnp.zeros((len(sources), len(z)))])
        links = (len(inputs) + jnp.arange(len(sources)), jnp.array(sources), p.reshape(len(sources), -1))
        return ((jax.lax.scan(neuron, start, links)[0][jnp.array(outputs)] - z) ** 2).sum() / 2

    def along(tangent):
        return jax.jvp(lambda p: jax.jvp(error, (p,), (tangent,))[1], (vector,), (tangent,))[1]

    return jax.lax.map(along, jnp.eye(len(vector)))


def casadi(workload):
    """Only the diagonal is built: the whole Hessian takes minutes."""

    def diagonal(ca, error, p):
        pairs = zip(ca.vertsplit(ca.gradient(error, p)), ca.vertsplit(p), strict=True)
        return ca.vertcat(*(ca.jtimes(slope, weight, 1) for slope, weight in pairs))

    call = engines.casadi(workload, derive=diagonal)
    return lambda vector: call(vector)[1]


def backpack(workload):
    import torch
    from backpack import backpack, extend
    from backpack.extensions import DiagHessian

    layers = [torch.nn.Linear(*W.shape, dtype=torch.float64) for W in workload.parameters[::2]]
    model = extend(torch.nn.Sequential(*(part for layer in layers for part in (layer, torch.nn.Sigmoid()))))
    squares, (a, z) = extend(torch.nn.MSELoss(reduction="sum")), map(torch.from_numpy, workload.data)

    def call(vector):
        for parameter, value in zip(model.parameters(), workload.split(vector), strict=True):
            parameter.data = torch.from_numpy(value.T.copy())
        with backpack(DiagHessian()), warnings.catch_warnings(action="ignore"):
            squares(model(a), z).backward()
        return np.concatenate([parameter.diag_h.numpy().T.ravel() for parameter in model.parameters()]) / 2

    return call


PEERS = {"BackPACK": backpack, "JAX": jax, "CasADi": casadi}


def _row(workload):
    calls = {"graphnn": graphnn(workload)} | {name: PEERS[name](workload) for name in workload.peers}
    calls = {name: partial(call, workload.vector) for name, call in calls.items()}
    expected = calls["graphnn"]()
    for name, call in calls.items():
        np.testing.assert_allclose(
            call(), expected, rtol=1e-8, atol=1e-11 * abs(expected).max(), err_msg=name
        )

    e, parameters, feed = engines.graphnn_error(workload)
    calls["gradient"] = partial(gn.compile(gn.grad(gn.total(e), parameters), "native"), feed)
    calls["one pass"] = partial(
        gn.compile(gn.second(gn.total(e), parameters, cross_terms=False), "native"), feed
    )
    times = medians(calls, rounds=3)
    peers = ", ".join(f"{name} {duration(times[name])}" for name in workload.peers)
    ratio = min(times[name] for name in workload.peers) / times["graphnn"]
    row = [
        workload.name,
        duration(times["graphnn"]),
        peers,
        factor(ratio, workload.target),
        f"{workload.target}×",
    ]
    row.append(f"{times['one pass'] / times['gradient']:.1f}")
    print(*row, sep=" | ", flush=True)
    return row


def report():
    pixels, digits = load_digits(return_X_y=True)
    on_digits = partial(layered, rows=len(digits), data=(pixels / 16, np.eye(10)[digits]))
    shapes = ([64, 32, 10], [64, 32, 32, 10])
    workloads = [on_digits(sizes, peers=("BackPACK",), target=10) for sizes in shapes]
    workloads += [on_digits(sizes, skip=True, peers=("JAX",), target=50) for sizes in shapes]
    workloads.append(wired(200, 256, peers=("JAX", "CasADi"), target=10))
    head = ["Workload", "native", "Peers", "Speed-up", "Target", "`cross_terms=False`, in gradients"]
    return table(head, list(map(_row, workloads)))
