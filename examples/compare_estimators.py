"""
Two estimators
==============

Score matching against noise-contrastive estimation, on data whose subspaces are known. An argument
on the command line sets the number of seeds.
"""

import sys
import time

import matplotlib.pyplot as plt
import numpy as np

import natimg

SIZES = [1000, 3000, 10_000, 30_000]
n_seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 3


def trial(estimator: str, n: int, seed: int) -> tuple[float, float]:
    """The share of the filters' energy outside their own subspaces, and the seconds taken."""
    data, mixing, subspaces = natimg.make_isa(n, 12, 3, rng=seed)
    model = natimg.TwoLayerModel(
        remove_dc=False, gain_control=False, estimator=estimator, random_state=seed, verbose=False
    )
    start = time.perf_counter()
    model.fit(data)
    seconds = time.perf_counter() - start
    energy = (model.filters_ @ mixing) ** 2 @ (subspaces[:, None] == np.unique(subspaces))
    return 1 - np.mean(energy.max(axis=1) / energy.sum(axis=1)), seconds


figure, (by_size, by_time) = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained", sharey=True)
for estimator in ("score-matching", "nce"):
    trials = [[trial(estimator, n, seed) for seed in range(n_seeds)] for n in SIZES]
    errors, seconds = np.median(trials, axis=1).T
    for n, error, taken in zip(SIZES, errors, seconds):
        print(f"{estimator:15} {n:6} samples: error {error:.5f} in {taken:.1f} s")
    by_size.loglog(SIZES, errors, "o-", label=estimator)
    by_time.semilogy(seconds, errors, "o")
by_size.set(xlabel="samples", ylabel="energy in the wrong subspaces")
by_time.set(xlabel="seconds", xlim=(0, 1.2 * by_time.get_xlim()[1]))
by_size.legend()
plt.show()
