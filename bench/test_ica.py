"""ICA on the scenes, beside scikit-learn's FastICA."""

import time
import warnings

import numpy as np
from scipy.stats import laplace
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

import natimg

SIDE, N_COMPONENTS, N_PATCHES, N_ITERATIONS = 16, 144, 100_000, 100


def timed_fit(model, rows):
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(rows)
    return time.perf_counter() - start


def test_ica_against_fastica(scenes):
    """Both get the same float32 patches and iterations, and their filters are scored alike."""
    train, test = (
        natimg.sample_patches(scenes, n, SIDE, rng=0, part=part).reshape(n, -1)
        for n, part in ((N_PATCHES, "train"), (20_000, "held-out"))
    )
    options = {"remove_dc": False, "gain_control": False, "verbose": False}
    ours = natimg.ICA(N_COMPONENTS, n_iterations=N_ITERATIONS, random_state=0, **options)
    theirs = FastICA(N_COMPONENTS, max_iter=N_ITERATIONS, whiten_solver="eigh", random_state=0)
    before, peer, after = (timed_fit(model, train) for model in (ours, theirs, ours))
    speed_up = 2 * peer / (before + after)

    def nats(filters):
        """Within the components that both keep, with a Laplacian density for each source."""
        seen, unseen = ((rows - train.mean(axis=0)) @ filters.T for rows in (train, test))
        sources = laplace.logpdf(unseen, scale=np.abs(seen).mean(axis=0)).sum(axis=1).mean()
        return sources + np.log(np.linalg.svd(filters, compute_uv=False)).sum()

    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((N_COMPONENTS,) * 2))[0]
    own, of_peer, random = map(nats, (ours.filters_, theirs.components_, rotation @ ours.filters_))
    print(f"\nnatimg: {before:.1f} and {after:.1f} s, {own:.2f} nats; speed-up {speed_up:.1f}")
    print(f"FastICA: {peer:.1f} s for {theirs.n_iter_} iterations, {of_peer:.2f} nats")
    print(f"randomly rotated filters: {random:.2f} nats")
    assert own > of_peer - 0.01 * (of_peer - random) and speed_up >= 2
