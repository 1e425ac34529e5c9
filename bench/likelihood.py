"""Log-likelihood of 8 x 8 patches of BSDS300, in the protocol of Papamakarios et al. (2017).

Gray patches are dequantized and scaled to [0, 1]; their mean and their last pixel are dropped.
Every tenth training image is kept back, to choose settings on.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import softmax
from sklearn.decomposition import PCA, FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

import natimg
from natimg import analysis
from natimg._models.sampling.hmc import density_of, split_r_hat
from natimg._models.sampling.tail import _KNOT_QUANTILES, mass_by_level, tempered_levels
from table import table

N_VALUES = 63
OURS = {"remove_dc": False, "learn_nonlinearity": "together", "random_state": 0, "verbose": False}
MODELS = {
    "gaussian": PCA(),
    "fastica": FastICA(random_state=0),
    "mixture": GaussianMixture(64, max_iter=30, reg_covar=1e-7, random_state=0),
    "ica": natimg.ICA(**OURS),
    "isa": natimg.ISA(**OURS),
    "tica": natimg.TopographicICA(**OURS),
    "two-layer": natimg.TwoLayerModel(n_filters=128, nonlinearity="log", **OURS),
    "deep": natimg.DeepModel(
        (448, 192, 64),
        None,
        estimator="dsm",
        sigma=0.06,
        n_steps=8000,
        batch_size=256,
        precision="float32",
        **OURS,
    ),
}
MOST_PATCHES = {"fastica": 200_000, "mixture": 300_000}  # scikit-learn holds several copies
N_TEMPERATURES = 6000  # the default's sweep misses a narrow mode of the deep model
N_SOURCE_WEIGHTS = 32  # in the mixture that is a source's density
N_CHAINS, N_MOVES = 96, 6000
GRID = 8, 12


def protocol(folder, n, seed):
    rng = np.random.default_rng(seed)
    levels = np.rint(255 * natimg.sample_patches(folder, n, 8, rng).reshape(n, 64))
    patches = (levels + rng.random(levels.shape, np.float32)) / 256
    return (patches - patches.mean(axis=1, keepdims=True))[:, :63]


def count_parameters(model):
    """Each model but the mixture has a Gaussian's mean and covariance, for its whitening."""
    of_gaussian = N_VALUES + N_VALUES * (N_VALUES + 1) // 2
    if isinstance(model, GaussianMixture):
        return model.n_components * (of_gaussian + 1) - 1
    if isinstance(model, PCA):
        return of_gaussian
    if isinstance(model, FastICA):
        of_rotation = N_VALUES * (N_VALUES - 1) // 2
        return of_gaussian + of_rotation + N_VALUES * N_SOURCE_WEIGHTS
    inner = model.model_
    has_fixed_pools = isinstance(inner, natimg.ISA | natimg.TopographicICA)
    n_fixed = inner.weights_[1].size if has_fixed_pools else 0
    return of_gaussian + inner.stack_.size - n_fixed + model.norm_mixture_.size


def fitted(name, train):
    """A normalized model, and the seconds that fitting and then normalizing it took."""
    model, start = MODELS[name], time.perf_counter()
    if not isinstance(model, natimg.EnergyModel):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(train[: MOST_PATCHES.get(name)].astype(float))
        return model, time.perf_counter() - start, None
    model.fit(train)
    middle = time.perf_counter()
    density = natimg.PixelDensity(
        model, n_temperatures=N_TEMPERATURES, random_state=0, verbose=False
    )
    return density.fit(train), middle - start, time.perf_counter() - middle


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
    parser.add_argument("test", nargs="?", help="leave it out while you choose settings")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--check", action="store_true", help="seek modes that annealing missed")
    parser.add_argument("--samples", type=Path, help="where to draw the last model's samples")
    arguments = parser.parse_args()
    files = sorted(arguments.train.iterdir())
    train = protocol([file for number, file in enumerate(files) if number % 10], 1_000_000, 0)
    unseen = {"validation": protocol(files[::10], 200_000, 1)}
    if arguments.test:
        unseen["test"] = protocol(arguments.test, 200_000, 1)
    together = np.concatenate(list(unseen.values()))

    rows = []
    for name in arguments.models:
        model, fitting, normalizing = fitted(name, train)
        scores = np.split(analysis.log_likelihood(model, together, train=train), len(unseen))
        nats = [f"{each.mean():.2f} ± {each.std() / len(each) ** 0.5:.2f}" for each in scores]
        seconds = [f"{fitting:.0f}", f"{normalizing:.0f}" if normalizing else ""]
        rows.append([name, *nats, *seconds, f"{count_parameters(model):,}"])
        print(*rows[-1], sep="; ", flush=True)
        if arguments.check and normalizing:
            check_log_z(model, train)
    print(table(["model", *unseen, "fit, s", "normalizing, s", "parameters"], rows), flush=True)
    if arguments.samples:
        real = together[:: len(together) // N_CHAINS][:N_CHAINS]
        draw_samples(model, real, arguments.samples)


if __name__ == "__main__":
    main()
