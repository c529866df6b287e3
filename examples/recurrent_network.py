"""A recurrent network that reads handwritten digits one line of pixels at a time.

A Python loop unrolls the recurrence. Every step uses the same weights, so their gradient sums over the steps.
"""

import numpy as np
from sklearn.datasets import load_digits

import graphnn as gn

digits = load_digits()
random = np.random.default_rng(0)
training, held_out = np.split(random.permutation(len(digits.target)), [1400])
images, labels = digits.images / 16, digits.target
HIDDEN = 24

image, label = gn.Input("image", (8, 8)), gn.Input("label", dtype=int)
reading = gn.Parameter("reading", random.normal(0, 0.3, (8, HIDDEN)))
memory = gn.Parameter("memory", random.normal(0, HIDDEN**-0.5, (HIDDEN, HIDDEN)))
bias = gn.Parameter("bias", np.zeros(HIDDEN))
readout = gn.Parameter("readout", random.normal(0, 0.1, (HIDDEN, 10)))

states: list[gn.Node] = [gn.constant(np.zeros(HIDDEN))]
for line in image:
    states.append(gn.tanh(line @ reading + states[-1] @ memory + bias))
scores = states[-1] @ readout
e = gn.cross_entropy(scores, label)

data = {"image": images[training], "label": labels[training]}
result = gn.fit(gn.average(e) + 1e-3 * np.sum(memory**2), data, method="adam", rate=0.02, max_iterations=200)
print(result)

accuracy = np.mean(scores.argmax()(images[held_out]) == labels[held_out])
print(f"accuracy on {len(held_out)} unseen digits: {accuracy:.1%}")

# Derivatives at interior nodes show how much of the error's slope reaches each earlier step.
slopes = gn.compile([gn.average(np.linalg.norm(slope)) for slope in gn.grad(e, states[1:])])(data)
print("mean size of ∂e/∂state, by step:", np.round(slopes, 4))

assert accuracy > 0.93
