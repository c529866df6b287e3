"""Makes the pictures of docs/diagrams.md: `python docs/gallery/make.py [folder] [extension]`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

import graphnn as gn


def xor():
    net = gn.Network([2, 2, 1])
    net.weights[1].value, net.biases[1].value = [[5.4, 3.6], [5.5, 3.6]], [-2.2, -5.5]
    net.weights[2].value, net.biases[2].value = [[7.4], [-8.0]], [-3.4]
    return gn.draw(net, at={"a": [1, 0], "z": [1]})


def mazur():
    i1, i2, z1, z2 = map(gn.Input, ("i1", "i2", "z1", "z2"))
    w = [
        gn.Parameter(f"w{n}", value)
        for n, value in enumerate([0.15, 0.2, 0.25, 0.3, 0.4, 0.45, 0.5, 0.55], 1)
    ]
    b = [gn.Parameter(f"b{n}", value) for n, value in enumerate([0.35, 0.35, 0.6, 0.6], 1)]
    h1 = gn.logistic(w[0] * i1 + w[1] * i2 + b[0]).named("h1")
    h2 = gn.logistic(w[2] * i1 + w[3] * i2 + b[1]).named("h2")
    o1 = gn.logistic(w[4] * h1 + w[5] * h2 + b[2]).named("o1")
    o2 = gn.logistic(w[6] * h1 + w[7] * h2 + b[3]).named("o2")
    e = (((o1 - z1) ** 2 + (o2 - z2) ** 2) / 2).named("E")
    return gn.draw(e, at={"i1": 0.05, "i2": 0.1, "z1": 0.01, "z2": 0.99})


def generic():
    x = gn.Input("x")
    i = gn.logistic(gn.Parameter("w_xi", 1) * x).named("i")
    j = gn.logistic(gn.Parameter("w_ij", 1) * i).named("j")
    k = gn.logistic(gn.Parameter("w_jk", 1) * j).named("k")
    return gn.draw(((k - gn.Input("z")) ** 2 / 2).named("e"), quantities=[])


def newton():
    x, z, w, b = gn.Input("x"), gn.Input("z"), gn.Parameter("w", 0.5), gn.Parameter("b", 0.0)
    o = gn.logistic(w * x + b).named("o")
    return gn.draw((o - z) ** 2 / 2, at={"x": 1, "z": 0.8}, order=2)


def classifier(focus=False):
    net = gn.Network([3, 4, 4, 2], activation=gn.tanh, output=gn.logistic, seed=3)
    return gn.draw(net, at={"a": [0.5, -1.2, 0.8], "z": [1, 0]}, focus=net.outputs[2][1] if focus else None)


def iris():
    flowers, species = load_iris(return_X_y=True)
    flowers = (flowers - flowers.mean(0)) / flowers.std(0)
    net = gn.Network([4, 8, 3], seed=0)
    net.fit(flowers, species, method="newton", stop_at=1.5, progress=False)
    return gn.draw(net, at=net.data(flowers, species), row=70)


def skip_links(**options):
    links = {("x", "g"): 1.5, ("y", "g"): -2, ("g", "h"): 2.5, ("y", "h"): 0.8, ("x", "k"): -1, ("h", "k"): 3}
    net = gn.Network.from_links(links | {("g", "k"): -0.6}, bias=False)
    return gn.draw(net, at={"a": [1, 0.5], "z": [0]}, **options)


def baydin(gradient=False):
    x1, x2 = gn.Input("x1"), gn.Input("x2")
    y = (np.log(x1) + x1 * x2 - np.sin(x2)).named("y")
    return gn.draw(gn.grad(y, [x1, x2]) if gradient else y, at={"x1": 2, "x2": 5}, digits=4)


def large():
    net = gn.Network([784, 256, 10], activation=gn.relu, output=gn.logistic, seed=0)
    row = {"a": np.random.default_rng(0).random(784), "z": np.eye(10)[3]}
    return gn.draw(net, at=row)


def recurrence():
    w, u = gn.Parameter("w", 0.9), gn.Parameter("u", 0.4)
    h = x = gn.Input("x")
    for step in range(1, 5001):
        h = gn.tanh(w * h + u).named(f"h{step}")
    return gn.draw(((h - 1) ** 2 / 2).named("e"), at={x: -0.3})


def logistic():
    s = gn.Input("s")
    return gn.plot(gn.logistic(s).named("o"), s, span=(-6, 6), order=2)


def error_against_output():
    x, z, w = gn.Input("x"), gn.Input("z"), gn.Parameter("w", -0.85)
    o = gn.logistic(w * x).named("o")
    return gn.plot(((o - z) ** 2 / 2).named("e"), o, span=(0, 1), at={"x": 1, "z": 0.8}, rate=0.5)


DIAGRAMS = {
    "mazur": mazur,
    "xor": xor,
    "generic": generic,
    "newton": newton,
    "classifier": classifier,
    "iris": iris,
    "skip-links": skip_links,
    "highlight": lambda: skip_links(highlight="w_y_h", quantities=["o", "w", "δ", "e′"]),
    "baydin": baydin,
    "baydin-gradient": lambda: baydin(gradient=True),
    "large": large,
    "focus": lambda: classifier(focus=True),
    "recurrence": recurrence,
}
PLOTS = {"logistic": logistic, "error": error_against_output}


def main(folder=Path(__file__).parent, extension="svg"):
    for name, make in DIAGRAMS.items():
        make().save(Path(folder, f"{name}.{extension}"))
    for name, make in PLOTS.items():
        figure = make().figure
        figure.savefig(Path(folder, f"{name}.png"), dpi=110)
        plt.close(figure)


if __name__ == "__main__":
    main(*sys.argv[1:])
