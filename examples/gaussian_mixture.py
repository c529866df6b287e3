"""A mixture of three Gaussians with full covariances, fitted to Fisher's irises by maximum likelihood.

The likelihood is written for one flower, in plain NumPy. Its maximum is compared with that of scikit-learn's EM.
"""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import graphnn as gn

flowers, species = load_iris(return_X_y=True)
K, D = 3, flowers.shape[1]
centres = KMeans(K, n_init=3, random_state=0).fit(flowers).cluster_centers_

x = gn.Input("x", D)
logits = gn.Parameter("logits", np.zeros(K))
means = gn.Parameter("means", centres)
# Any lower triangle L gives a valid covariance L·Lᵀ.
lower = np.tile(np.tri(D), (K, 1, 1))
factors = gn.Parameter("factors", 0.4 * lower * np.eye(D), trainable=lower)
covariances = factors @ factors.mT

offsets = x - means
distances = np.einsum("ki,kij,kj->k", offsets, np.linalg.inv(covariances), offsets)
log_densities = -(distances + np.linalg.slogdet(2 * np.pi * covariances).logabsdet) / 2
joint = gn.log_softmax(logits) + log_densities
# Written out, yet safe far from every centre: graphnn computes this as a log-sum-exp.
log_likelihood = np.log(np.sum(np.exp(joint)))

result = gn.fit(-log_likelihood, {"x": flowers}, method="trust")
print(result)

em = GaussianMixture(K, means_init=centres, reg_covar=0, tol=1e-12, max_iter=1000, random_state=0).fit(
    flowers
)
found, expected = gn.average(log_likelihood)(flowers), em.score(flowers)
agreement = adjusted_rand_score(species, joint.argmax()(flowers))
print(f"mean log-likelihood {found:.8f}; by EM {expected:.8f}")
print("weights", gn.softmax(logits)().round(3))
print(f"agreement with the species (adjusted Rand index): {agreement:.3f}")

assert result.converged and abs(found - expected) < 1e-8
assert np.allclose(covariances(), em.covariances_, atol=1e-5)
assert np.isfinite(log_likelihood(100 * flowers[0]))
