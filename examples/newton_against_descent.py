"""Descent, raw Newton and safeguarded Newton learn XOR from the same starting weights."""

import matplotlib.pyplot as plt

import graphnn as gn

inputs = [[0, 0], [0, 1], [1, 0], [1, 1]]
targets = [[0], [1], [1], [0]]
goal = 0.001


def train(method: str, **options):
    net = gn.Network([2, 4, 1], seed=1)
    result = net.fit(inputs, targets, method=method, stop_at=goal, max_iterations=400, **options)
    print(result)
    return result


descent = train("descent", rate=10)
raw = train("newton-raw")  # e″ is often negative or zero, and all weights overshoot together
newton = train("newton")

figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
descent.plot(axes, label="descent, rate 10")
raw.plot(axes, label="raw Newton: w − e′/e″")
newton.plot(axes, label="safeguarded Newton")
axes.axhline(goal, color="grey", linestyle=":")
axes.set_title("A 2-4-1 network learns XOR")
figure.savefig("newton_against_descent.png", dpi=150)
print("Wrote newton_against_descent.png")

assert newton.converged and descent.converged and not raw.converged
assert 5 * newton.iterations <= descent.iterations
