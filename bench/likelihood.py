"""Log-likelihood of 8 x 8 patches of BSDS300, in the protocol of Papamakarios et al. (2017).

Gray patches are dequantized and scaled to [0, 1]; their mean and their last pixel are dropped.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.decomposition import FastICA

import natimg
from natimg._models.mixtures import fit_mixture, mixture_log_density
from natimg._models.sampling.hmc import density_of, split_r_hat
from natimg._models.sampling.tail import _KNOT_QUANTILES, mass_by_level, tempered_levels
from table import table

MODELS = {
    "deep": natimg.DeepModel(
        (256, 128, 64),
        None,
        estimator="dsm",
        sigma=0.07,
        remove_dc=False,
        learn_nonlinearity="together",
        n_steps=7000,
        batch_size=256,
        precision="float32",
    ),
    "two-layer": natimg.TwoLayerModel(
        n_filters=128, remove_dc=False, nonlinearity="log", learn_nonlinearity="together"
    ),
}
N_TEMPERATURES = 6000  # the default's sweep misses a narrow mode of the deep model
N_CHAINS, N_MOVES = 96, 6000
GRID = 8, 12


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
        density_of(model.stack_), model.preprocessing_.support, span, 128, 6000, rng, dtype
    )
    shares = softmax(log_mass - levels + tempered_levels(density.tail_, levels))
    return [shares[levels > knot].sum() for knot in knots]


def whole(patches):
    """With the last pixel, which makes the mean zero."""
    return np.column_stack([patches, -patches.sum(axis=1)]).reshape(-1, 8, 8)


def draw_samples(density, real, path):
    """Real patches and samples on one gray scale, each sorted by contrast."""
    samples, chains = density.sample(N_CHAINS, rng=0, n_steps=N_MOVES, diagnostics=True)
    print(f"chains: acceptance {chains.acceptance:.2f}, R-hat {chains.r_hat:.3f}")
    is_high = chains.log_density > np.median(chains.log_density)
    crossed = is_high.any(axis=0) & ~is_high.all(axis=0)
    print(
        f"{crossed.sum()} of {N_CHAINS} chains crossed the median log density; "
        f"R-hat of those is {split_r_hat(chains.log_density[:, crossed]):.3f}"
    )
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    for ax, title, patches in zip(figure.subplots(1, 2), ("Real", "Samples"), (real, samples)):
        levels = density.model_.score_samples(patches)
        print(f"{title}: log density at 10, 50 and 90%:", np.quantile(levels, [0.1, 0.5, 0.9]))
        shown = whole(patches[: np.prod(GRID)])
        shown = shown[np.argsort(-shown.std(axis=(1, 2)))]
        framed = np.pad(shown, ((0, 0), (0, 1), (0, 1)), constant_values=np.nan)
        mosaic = np.vstack([np.hstack(row) for row in framed.reshape(*GRID, 9, 9)])
        ax.imshow(mosaic, cmap="gray", vmin=-0.25, vmax=0.25, interpolation="nearest")
        ax.set_title(title)
        ax.set_axis_off()
    figure.savefig(path, dpi=110)


def check_log_z(density, train):
    longer = natimg.PixelDensity(
        density.model_, n_temperatures=10_000, random_state=1, verbose=False
    )
    for fitted in (density, longer.fit(train)):
        print(
            f"{fitted.n_temperatures} temperatures: "
            f"log Z = {fitted.log_z_:.3f} ± {fitted.log_z_error_:.3f}, "
            f"from {fitted.effective_chains_:.0f} effective chains of {fitted.n_chains}; "
            f"{fitted.score(train[::10]):.3f} nats on training patches"
        )
    print("the model's mass above the data's quantiles:")
    for quantile, share in zip(_KNOT_QUANTILES, mass_above_knots(density)):
        print(f"  top {1 - quantile:.1%}: {share:.2%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument(
        "test", nargs="?", help="leave it out to choose settings on every tenth training image"
    )
    parser.add_argument("--model", choices=MODELS, default="deep")
    parser.add_argument("--samples", type=Path, help="where to draw samples beside real patches")
    arguments = parser.parse_args()
    seen, unseen = arguments.train, arguments.test
    if unseen is None:
        files = sorted(seen.iterdir())
        seen, unseen = [file for i, file in enumerate(files) if i % 10], files[::10]
    train, test = protocol(seen, 1_000_000, 0), protocol(unseen, 200_000, 1)

    start = time.perf_counter()
    model = MODELS[arguments.model].set_params(verbose=False)
    density = natimg.PixelDensity(
        model, n_temperatures=N_TEMPERATURES, random_state=0, verbose=False
    )
    density.fit(train)
    print(f"fitted in {time.perf_counter() - start:.0f} s")
    scores = {
        "Gaussian": multivariate_normal(train.mean(axis=0), np.cov(train.T)).logpdf(test),
        "ICA": ica(train, test),
        "natimg": density.score_samples(test),
    }
    rows = [
        [name, f"{values.mean():.2f}", f"{values.std() / len(values) ** 0.5:.2f}"]
        for name, values in scores.items()
    ]
    print(table(["model", "nats a patch", "standard error"], rows), flush=True)
    if arguments.samples:
        draw_samples(density, test[:: len(test) // N_CHAINS][:N_CHAINS], arguments.samples)
    check_log_z(density, train)


if __name__ == "__main__":
    main()
