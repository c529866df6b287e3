"""What cannot fit is refused, and what can needs little memory: both in a process with a cap on each."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_AS, (3 << 29, 3 << 29))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
import numpy as np, pytest, graphnn as gn
"""


def run_capped(script):
    """With 1.5 GiB of memory and a minute of processor time."""
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command, root = [sys.executable, "-c", CAPPED + script], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env=one_thread, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def test_a_million_weights():
    run_capped("""
w = gn.Parameter("w", np.zeros(1_000_000))
e = np.sum((w - 1) ** 2)
objective = gn.Objective(e, threads=1)
p = objective.x0
for request, message in [
    (lambda: objective.hess(p), "7,450.6 GiB.*hessp"),
    (lambda: gn.hessian(e, w), "GiB.*hvp"),
    (lambda: gn.jacobian(2 * w, w), "GiB.*jvp"),
    (lambda: gn.fit(objective, method="levenberg"), "7,450.6 GiB.*'newton' or 'trust'"),
    (lambda: gn.fit(objective, max_iterations=0).standard_errors, "7,450.6 GiB.*parameters="),
    (lambda: gn.fit(objective, keep_parameters=True), "14.9 GiB.*max_iterations"),
]:
    with pytest.raises(ValueError, match=message):
        request()
assert not w.value.any()

assert (objective.second(p) == 2).all() and (objective.hessp(p, p + 1) == 2).all()
assert gn.fit(objective, stop_at=1e-12).converged and np.allclose(w.value, 1)
""")


def test_the_limits_are_where_the_manual_puts_them():
    run_capped("""
def bowl(size):
    return gn.Objective(np.sum(gn.Parameter("w", np.ones(size)) ** 2), threads=1)

with pytest.raises(ValueError, match="16,385 parameters"):
    bowl(16_385).hess(np.ones(16_385))
with pytest.raises(ValueError, match="limit is 4,096"):
    gn.fit(bowl(4097), method="levenberg")
assert np.array_equal(bowl(2000).hess(np.ones(2000)), 2 * np.eye(2000))
""")


def test_a_jacobian_larger_than_memory_is_never_held():
    run_capped("""
x, w = gn.Input("x"), gn.Parameter("w", np.zeros(64))
rows = np.linspace(0, 1, 3_200_000)  # by 64 parameters, that is 1.6 GB
e = (w @ np.maximum(0, 1 - abs(63 * x - np.arange(64.0))) - x) ** 2
errors = gn.fit(e, rows, max_iterations=0, threads=1).standard_errors
assert errors.degrees_of_freedom == len(rows) - 64 and np.isfinite(errors[w]).all()
""")
