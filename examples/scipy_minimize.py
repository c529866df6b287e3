"""A model handed to scipy.optimize.minimize: robust regression of diabetes progression, with Student's t noise.

graphnn supplies the exact gradient and Hessian. The Hessian at the optimum then gives standard errors.
"""

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import gammaln
from sklearn.datasets import load_diabetes

import graphnn as gn

patients = load_diabetes()
names = ["bmi", "bp", "s5"]
features = stats.zscore(patients.data[:, [patients.feature_names.index(name) for name in names]])
progression = stats.zscore(patients.target)

x, z = gn.Input("x", len(names)), gn.Input("z")
slopes, intercept = gn.Parameter("slopes", np.zeros(len(names))), gn.Parameter("intercept", 0.0)
log_scale = gn.Parameter("log_scale", 0.0)
freedom = gn.Parameter("freedom", 5.0)  # left out of the fit below, so it stays fixed

residual = (z - x @ slopes - intercept) / gn.exp(log_scale)
normaliser = -log_scale + gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - np.log(np.pi * freedom) / 2
log_density = normaliser - (freedom + 1) / 2 * np.log1p(residual**2 / freedom)

objective = gn.Objective(-log_density, {"x": features, "z": progression}, [slopes, intercept, log_scale])
newton = minimize(objective.value_and_grad, objective.x0, jac=True, hess=objective.hess, method="trust-exact")
objective.assign(newton.x)

errors = np.sqrt(np.diag(np.linalg.inv(objective.hess(newton.x))))
print(f"{newton.nit} iterations to a negative log-likelihood of {newton.fun:.6f}")
for name, estimate, error in zip([*names, "intercept", "log scale"], newton.x, errors, strict=True):
    print(f"{name:>10} {estimate:7.3f} ± {error:.3f}")


def by_scipy_alone(p):
    return -stats.t.logpdf(progression, 5, features @ p[:3] + p[3], np.exp(p[4])).sum()


reference = minimize(by_scipy_alone, objective.x0)
assert newton.success and np.isclose(newton.fun, by_scipy_alone(newton.x), rtol=1e-12)
assert np.allclose(newton.x, reference.x, atol=1e-5)
