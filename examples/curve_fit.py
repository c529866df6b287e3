"""Fit a damped oscillation to measurements with error bars, and carry the uncertainty to what follows."""

import matplotlib.pyplot as plt
import numpy as np

import graphnn as gn

random = np.random.default_rng(3)
times = np.linspace(0, 6, 30)
sigmas = random.uniform(0.08, 0.25, times.size)
measured = random.normal(2.0 * np.exp(-0.4 * times) * np.cos(2.5 * times), sigmas)

t, y, sigma = gn.Input("t"), gn.Input("y"), gn.Input("sigma")
amplitude, decay = gn.Parameter("amplitude", 1.0), gn.Parameter("decay", 1.0)
frequency = gn.Parameter("frequency", 2.0)
curve = amplitude * np.exp(-decay * t) * np.cos(frequency * t)

chi_squared = ((curve - y) / sigma) ** 2
result = gn.fit(chi_squared, {"t": times, "y": measured, "sigma": sigmas}, absolute_sigma=True)
errors = result.standard_errors
half_life = np.log(2) / decay
print(result, errors, f"half-life = {half_life():.3f} ± {errors[half_life]:.3f}", sep="\n")

fine = np.linspace(0, 6, 300)
fitted, band = curve(t=fine), 2 * errors.at(curve, t=fine)
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
axes.errorbar(times, measured, sigmas, fmt="o", color="black", markersize=3, linewidth=1, label="measured")
axes.plot(fine, fitted, label=f"fit: half-life {half_life():.2f} ± {errors[half_life]:.2f}")
axes.fill_between(fine, fitted - band, fitted + band, alpha=0.25, label="± 2 standard errors")
axes.set(
    xlabel="t", ylabel="y", title=f"χ² = {result.error:.1f} on {errors.degrees_of_freedom} degrees of freedom"
)
axes.legend()
figure.savefig("curve_fit.png", dpi=150)
print("Wrote curve_fit.png")

assert result.converged
for parameter, truth in [(amplitude, 2.0), (decay, 0.4), (frequency, 2.5)]:
    assert abs(parameter.value - truth) < 3 * errors[parameter]
