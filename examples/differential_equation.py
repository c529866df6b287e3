"""A network that solves a differential equation: the damped oscillator u″ + u′ + 9u = 0, u(0) = 1, u′(0) = 0.

There is no data. The loss holds the network's derivatives with respect to its input, and its values at t = 0.
Training differentiates that loss again, with respect to the weights.
"""

import numpy as np

import graphnn as gn

random = np.random.default_rng(0)
HIDDEN, END = 12, 3.0

t = gn.Input("t")
steepness = gn.Parameter("steepness", random.normal(0, 1.5, HIDDEN))
centres = gn.Parameter("centres", np.linspace(0, END, HIDDEN))
heights = gn.Parameter("heights", random.normal(0, 0.1, HIDDEN))

u = gn.tanh(steepness * (t - centres)) @ heights
velocity, acceleration = gn.grad(u, t), gn.second(u, t)

# Calling a node with a node composes, so these still train; u(t=0) would be a plain number.
start = gn.constant(0)
boundary = (u(t=start) - 1) ** 2 + velocity(t=start) ** 2
loss = gn.average((acceleration + velocity + 9 * u) ** 2) + 10 * boundary

result = gn.fit(loss, {"t": np.linspace(0, END, 60)}, stop_at=1e-6)
print(result)

times = np.linspace(0, END, 301)
frequency = np.sqrt(9 - 1 / 4)
exact = np.exp(-times / 2) * (np.cos(frequency * times) + np.sin(frequency * times) / (2 * frequency))
worst = np.abs(u(times) - exact).max()
print(f"largest difference from the exact solution: {worst:.1e}")

assert worst < 1e-3
