"""Check backpropagation homework, written in batched NumPy as students write it.

Two exercises: a two-layer softmax network, and batch normalisation with an upstream gradient. Each is
checked as it should be, and then with a slip that students often make.
"""

from functools import partial

import numpy as np

import graphnn as gn

random = np.random.default_rng(0)

# Exercise 1. The forward pass is one row's; gn.average takes the mean over the batch.
N, D, H, C = 7, 4, 10, 3
REG = 0.05

X, y = gn.Input("X", D), gn.Input("y", dtype=int)
W1, b1 = gn.Parameter("W1", random.normal(size=(D, H))), gn.Parameter("b1", np.zeros(H))
W2, b2 = gn.Parameter("W2", random.normal(size=(H, C))), gn.Parameter("b2", np.zeros(C))
hidden = gn.relu((X @ W1 + b1).named("z1")).named("hidden")
scores = (hidden @ W2 + b2).named("scores")
loss = (gn.average(gn.cross_entropy(scores, y)) + REG * ((W1**2).sum() + (W2**2).sum())).named("loss")
batch = {"X": random.normal(size=(N, D)), "y": random.integers(C, size=N)}


def backward(X, y, W1, b1, W2, b2, *, forget_relu=False):
    """The student's code. Its arguments are named after nodes, and arrive as whole arrays."""
    n = X.shape[0]
    h = np.maximum(0, X @ W1 + b1)
    out = h @ W2 + b2
    probs = np.exp(out - out.max(axis=1, keepdims=True))
    probs /= probs.sum(axis=1, keepdims=True)

    dscores = probs
    dscores[np.arange(n), y] -= 1
    dscores /= n
    dhidden = dscores @ W2.T
    dz1 = dhidden if forget_relu else dhidden * (h > 0)
    return {
        "dscores": dscores,
        "dW2": h.T @ dscores + 2 * REG * W2,
        "db2": dscores.sum(axis=0),
        "dhidden": dhidden,
        "dW1": X.T @ dz1 + 2 * REG * W1,
        "db1": dz1.sum(axis=0, keepdims=True),
    }


print("A two-layer softmax network")
report = gn.check(loss, backward, at=batch)
print(report)
assert report

print("\nThe same, without the ReLU's mask")
report = gn.check(loss, partial(backward, forget_relu=True), at=batch)
print(report)
assert report[W2] and not report[W1]
assert report[W1].diagnoses[0].kind == "missing factor"

# Exercise 2. Batch normalisation mixes rows, so the whole batch is one input. An upstream gradient dout
# is the derivative of (out * dout).sum() with respect to out.
EPS = 1e-5
x, dout = gn.Input("x", (N, D)), gn.Input("dout", (N, D))
gamma, beta = gn.Parameter("gamma", random.normal(size=D)), gn.Parameter("beta", random.normal(size=D))
mu = x.mean(axis=0).named("mu")
centred = (x - mu).named("centred")
var = (centred**2).mean(axis=0).named("var")
xhat = (centred / (var + EPS) ** 0.5).named("xhat")
L = ((gamma * xhat + beta) * dout).sum().named("L")
point = {"x": random.normal(size=(N, D)), "dout": random.normal(size=(N, D))}


def dx(dout, gamma, xhat, var):
    dxhat = dout * gamma
    return (N * dxhat - dxhat.sum(axis=0) - xhat * (dxhat * xhat).sum(axis=0)) / (N * np.sqrt(var + EPS))


def dx_without_the_mean(dout, gamma, xhat, var):
    dxhat = dout * gamma
    return (N * dxhat - xhat * (dxhat * xhat).sum(axis=0)) / (N * np.sqrt(var + EPS))


print("\nBatch normalisation")
claims = {x: dx, gamma: lambda dout, xhat: (dout * xhat).sum(axis=0), beta: lambda dout: dout.sum(axis=0)}
report = gn.check(L, claims, at=point)
print(report)
assert report

print("\nThe same, as if the mean were a constant")
report = gn.check(L, {x: dx_without_the_mean}, at=point)
print(report)
assert not report
assert report[x].diagnoses[0].kind == "missing path" and mu in report[x].diagnoses[0].nodes
