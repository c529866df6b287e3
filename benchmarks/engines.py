"""Each engine's value and gradient of a workload: one call, from a flat NumPy vector to NumPy results."""

import os
import subprocess
import tempfile
from types import SimpleNamespace

import numpy as np

_COMMON = ("exp", "log", "sin", "tanh")


def _weighted_sum(nodes, weights, bias):
    return sum((weight * node for node, weight in zip(nodes, weights, strict=True)), bias)


def _namespace(library, **others):
    common = {name: getattr(library, name) for name in _COMMON}
    return SimpleNamespace(**{"weighted_sum": _weighted_sum, "sum": lambda x: x.sum(-1), **common, **others})


def graphnn_error(workload):
    """The error node, its parameters, and its feed."""
    import graphnn as gn

    m = _namespace(
        np,
        **{
            name: getattr(gn, name)
            for name in ("logistic", "relu", "softplus", "weighted_sum", "cross_entropy")
        },
        logsumexp=lambda x: gn.logsumexp(x, axis=-1),
    )
    feed = {gn.Input(f"x{i}", array.shape[1:]): array for i, array in enumerate(workload.data)}
    parameters = [gn.Parameter(f"w{i}", value) for i, value in enumerate(workload.parameters)]
    return workload.model(m, parameters, *feed), parameters, feed


def graphnn(workload, backend="compiled"):
    import graphnn as gn

    e, parameters, feed = graphnn_error(workload)
    return gn.Objective(e, feed, parameters, backend=backend).value_and_grad


def jax_error(workload):
    """The total error as a function of the flat vector and the data, and that data."""
    import jax

    jax.config.update("jax_enable_x64", True)
    jnp, nn = jax.numpy, jax.nn
    m = _namespace(
        jnp,
        logistic=nn.sigmoid,
        relu=nn.relu,
        softplus=nn.softplus,
        cross_entropy=lambda s, z: -(z * nn.log_softmax(s)).sum(-1),
        logsumexp=lambda x: nn.logsumexp(x, axis=-1),
    )

    def error(vector, data):
        scalars = all(np.ndim(value) == 0 for value in workload.parameters)
        return workload.model(m, jnp.unstack(vector) if scalars else workload.split(vector), *data).sum()

    return error, [jnp.asarray(array) for array in workload.data]


def jax(workload):
    import jax

    error, data = jax_error(workload)
    function = jax.jit(jax.value_and_grad(error))
    return lambda vector: tuple(map(np.asarray, function(vector, data)))


def pytorch(workload, compiled=False):
    import torch

    functional = torch.nn.functional
    m = _namespace(
        torch,
        logistic=torch.sigmoid,
        relu=torch.relu,
        softplus=lambda x: functional.softplus(x, threshold=40),
        cross_entropy=lambda s, z: functional.cross_entropy(s, z, reduction="none"),
        logsumexp=lambda x: torch.logsumexp(x, -1),
    )
    data = [torch.from_numpy(array) for array in workload.data]
    sizes, shapes = zip(*[(np.size(value), np.shape(value)) for value in workload.parameters], strict=True)

    def error(vector):
        parameters = [part.view(shape) for part, shape in zip(vector.split(sizes), shapes, strict=True)]
        return workload.model(m, parameters, *data).sum()

    if compiled:
        torch.compiler.reset()
        whole = torch.compile(torch.func.grad_and_value(error), dynamic=False, fullgraph=True)
        return lambda vector: tuple(x.numpy() for x in whole(torch.from_numpy(vector))[::-1])

    def eager(vector):
        leaf = torch.from_numpy(vector).requires_grad_()
        value = error(leaf)
        return value.item(), torch.autograd.grad(value, leaf)[0].numpy()

    return eager


def casadi(workload, compiled=False, derive=lambda ca, error, p: ca.gradient(error, p)):
    """One row as scalar code, mapped over the rows with its results summed; a few rows are unrolled."""
    import casadi as ca

    workload = workload.scalar_twin or workload
    m = _namespace(ca, logistic=lambda s: 1 / (1 + ca.exp(-s)))
    p, row = ca.SX.sym("p", len(workload.parameters)), ca.SX.sym("x", len(workload.data))
    error = workload.model(m, ca.vertsplit(p), *ca.vertsplit(row))
    function = ca.Function("row", [p, row], [error, ca.densify(derive(ca, error, p))])
    if (rows := len(workload.data[0])) > 1:
        function = function.map("rows", "serial", rows, [0], [0, 1])
        function = function.expand() if rows <= 8 else function
    if compiled:
        with tempfile.TemporaryDirectory() as folder:
            generator = ca.CodeGenerator("model.c")
            generator.add(function)
            source, library = generator.generate(folder + os.sep), os.path.join(folder, "model.so")
            flags = ["-O2", "-march=native", "-shared", "-fPIC"]
            subprocess.run(["gcc", *flags, source, "-o", library, "-lm"], check=True)
            function = ca.external(function.name(), library)

    buffer, evaluate = function.buffer()
    arrays = [workload.vector, np.stack(workload.data, axis=1).ravel(), np.empty(1), np.empty(p.numel())]
    given, _, value, derivative = arrays
    for position in range(2):
        buffer.set_arg(position, memoryview(arrays[position]))
        buffer.set_res(position, memoryview(arrays[2 + position]))

    def call(vector, keep_alive=(buffer, arrays)):
        given[:] = vector
        evaluate()
        return value[0], derivative.copy()

    return call


def drjit(workload):
    import drjit as dr
    from drjit.llvm.ad import Float64, UInt32

    workload = workload.scalar_twin or workload
    m = _namespace(dr, logistic=lambda s: dr.rcp(1 + dr.exp(-s)))
    data, rows = [Float64(array) for array in workload.data], len(workload.data[0])

    @dr.freeze
    def frozen(p, data):
        dr.enable_grad(p)
        weights = [dr.gather(Float64, p, dr.full(UInt32, i, rows)) for i in range(len(workload.parameters))]
        errors = workload.model(m, weights, *data)
        dr.backward(errors)
        value = dr.zeros(Float64, 1)
        dr.scatter_add(value, dr.detach(errors), dr.zeros(UInt32, rows))
        return value, dr.grad(p)

    return lambda vector: tuple(x.numpy() for x in frozen(Float64(vector), data))


ENGINES = {
    "graphnn": graphnn,
    "graphnn native": lambda workload: graphnn(workload, "native"),
    "graphnn auto": lambda workload: graphnn(workload, "auto"),
    "JAX": jax,
    "PyTorch": pytorch,
    "torch.compile": lambda workload: pytorch(workload, compiled=True),
    "CasADi": casadi,
    "CasADi gcc": lambda workload: casadi(workload, compiled=True),
    "Dr.Jit": drjit,
}
