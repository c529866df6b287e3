"""Train a network on Fisher's iris data by Newton's method, check its gradient by hand, and draw it."""

import numpy as np
from sklearn.datasets import load_iris

import graphnn as gn

measurements, species = load_iris(return_X_y=True)
a = (measurements - measurements.mean(axis=0)) / measurements.std(axis=0)
z = np.eye(3)[species]

net = gn.Network([4, 8, 3], seed=0)
result = net.fit(a, z, method="newton", backend="native", stop_at=1.5)
accuracy = np.mean(net(a).argmax(axis=1) == species)
print(result)
print(f"Training accuracy: {accuracy:.1%}")
assert accuracy >= 0.97

# Backpropagation by hand: ∂e/∂w = A·B·C, where A = ∂e/∂o, B = ∂o/∂s and C = ∂s/∂w.
hidden, output = net.outputs[1], net.outputs[2]
A2, B2, C2 = output - net.target, output * (1 - output), hidden
A1, B1, C1 = net.weights[2] @ (A2 * B2), hidden * (1 - hidden), net.input
by_hand = {net.weights[2]: np.outer(C2, A2 * B2), net.weights[1]: np.outer(C1, A1 * B1)}

flower = {"a": a[70], "z": z[70]}
report = gn.check(net, by_hand, at=flower)
print(report)
assert report

gn.draw(net, at=flower).save("iris.svg")
gn.draw(net, at=flower).save("iris.png")
print("Wrote iris.svg and iris.png")
