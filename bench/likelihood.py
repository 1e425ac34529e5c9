"""Log-likelihood of 8 x 8 patches of BSDS300, in the protocol of Papamakarios et al. (2017).

Grey patches are dequantised and scaled to [0, 1]; their mean and their last pixel are dropped.
"""

import argparse
import time

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.decomposition import FastICA

import natimg
from natimg._models.mixtures import fit_mixture, mixture_log_density
from natimg._sampling.tail import _KNOT_QUANTILES, mass_by_level, tempered_levels
from table import table


def protocol(folder, n, seed):
    rng = np.random.default_rng(seed)
    levels = np.rint(255 * natimg.sample_patches(folder, n, 8, rng).reshape(n, 64))
    patches = (levels + rng.random(levels.shape, np.float32)) / 256
    return (patches - patches.mean(axis=1, keepdims=True))[:, :63]


def ica(train, test):
    """Each source has a flexible density of its own: a mixture, after arcsinh."""
    model = FastICA(whiten="unit-variance", random_state=0).fit(train[:100_000].astype(float))
    total = np.linalg.slogdet(model.components_)[1]
    for seen, unseen in zip(20 * model.transform(train[:100_000]).T, 20 * model.transform(test).T):
        log_p = mixture_log_density(fit_mixture(np.arcsinh(seen)), np.arcsinh(unseen))
        total = total + log_p + np.log(20) - np.log1p(unseen**2) / 2
    return total


def mass_above_knots(density):
    """Annealing can miss narrow modes at any length, so seek them with a fresh, slower sweep."""
    model, knots = density.model_, density.tail_[:, 0]
    span = knots[0] + np.array([-0.15, 1.3]) * np.ptp(knots)
    rng, dtype = np.random.default_rng(2), model.whitening_.dtype
    levels, log_mass = mass_by_level(
        model._density_on_support, model._support, span, 128, 6000, rng, dtype
    )
    shares = softmax(log_mass - levels + tempered_levels(density.tail_, levels))
    return [shares[levels > knot].sum() for knot in knots]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train")
parser.add_argument("test")
arguments = parser.parse_args()
train, test = protocol(arguments.train, 1_000_000, 0), protocol(arguments.test, 200_000, 1)

start = time.perf_counter()
model = natimg.TwoLayerModel(
    n_filters=128, remove_dc=False, nonlinearity="log", learn_nonlinearity="together", verbose=False
)
density = natimg.PixelDensity(model, random_state=0, verbose=False).fit(train)
print(f"fitted in {time.perf_counter() - start:.0f} s")
longer = natimg.PixelDensity(density.model_, n_temperatures=10_000, random_state=1, verbose=False)
for fitted in (density, longer.fit(train)):
    print(
        f"{fitted.n_temperatures} temperatures: "
        f"log Z = {fitted.log_z_:.3f} ± {fitted.log_z_error_:.3f}, "
        f"from {fitted.effective_chains_:.0f} effective chains of {fitted.n_chains}"
    )
print("the model's mass above the data's quantiles:")
for quantile, share in zip(_KNOT_QUANTILES, mass_above_knots(density)):
    print(f"  top {1 - quantile:.1%}: {share:.2%}")
scores = {
    "Gaussian": multivariate_normal(train.mean(axis=0), np.cov(train.T)).logpdf(test),
    "ICA": ica(train, test),
    "natimg": density.score_samples(test),
}
rows = [[name, f"{s.mean():.2f}", f"{s.std() / len(s) ** 0.5:.2f}"] for name, s in scores.items()]
print(table(["model", "nats a patch", "standard error"], rows))
