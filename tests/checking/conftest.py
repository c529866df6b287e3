from types import SimpleNamespace

import pytest

import graphnn as gn


@pytest.fixture
def neuron():
    x, z = gn.Input("x"), gn.Input("z")
    w, b = gn.Parameter("w", 0.5), gn.Parameter("b", 0.0)
    s = (w * x + b).named("s")
    o = gn.logistic(s).named("o")
    e = ((o - z) ** 2 / 2).named("e")
    delta = (o - z) * o * (1 - o)
    row, rows = {"x": 1.0, "z": 0.8}, {"x": [1.0, 2.0, -3.0], "z": [0.0, 1.0, 0.5]}
    return SimpleNamespace(x=x, z=z, w=w, b=b, s=s, o=o, e=e, delta=delta, row=row, rows=rows)
