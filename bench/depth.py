"""What depth and joint training give: the table of docs/explanation/results-density.md.

Each row is a DeepModel on 16 x 16 patches. Deeper models share their lower stages, so those are
fitted once, and counted in the time of each. Finished fits are kept, and not repeated.
"""

import argparse
import json
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from itertools import product
from pathlib import Path

import numpy as np

import natcore
import natimg
from natimg import analysis
from table import table

SIZES = (120, 42, 20, 20, 20)
N_COMPONENTS = 160
DEPTHS = (2, 3, 4, 5)
# NCE has the default. The others' steps cost more, so they take fewer.
STEPS = {"nce": 12_000, "cnce": 6000, "dsm": 3000}
SEEDS = (0, 1, 2)
ANNEALING = {"n_chains": 32, "n_temperatures": 400}
COLUMNS = {"error": ".3f", "likelihood": ".1f", "gabor": ".2f", "seconds": ".0f"}


def dequantized(patches, rng):
    return patches + rng.random(patches.shape, np.float32) / 255


def measure(model, train, held_out, seed):
    rng = np.random.default_rng(seed)
    density = natimg.PixelDensity(model, random_state=seed, verbose=False, **ANNEALING)
    density.fit(dequantized(train[::25], rng))
    return {
        "error": 1 - model.score(held_out),
        "likelihood": density.score(dequantized(held_out, rng)),
        "log_z_error": density.log_z_error_,
        "gabor": float(np.median(analysis.fit_gabors(model).r_squared)),
    }


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - start


def fit_all_depths(folder, estimator, seed):
    """The stages of DeepModel.fit, with a look at the model after each."""
    train = natimg.PatchStream(folder, 1_000_000, 16, rng=seed, part="train")[:]
    held_out = natimg.PatchStream(folder, 10_000, 16, rng=seed, part="held-out")[:]
    model = natimg.DeepModel(
        SIZES[:2],
        N_COMPONENTS,
        joint=False,
        estimator=estimator,
        n_steps=STEPS[estimator],
        random_state=seed,
        verbose=False,
    )
    seconds = 0

    def fit(model):
        return model.fit(train, validation=held_out)

    for depth in DEPTHS:
        model.set_params(layers=SIZES[:depth], warm_start=True)
        seconds += timed(fit, model)[1]
        together, extra = timed(fit, deepcopy(model))  # with no new layer, all go on together
        for training, fitted, cost in [("in turn", model, 0), ("together", together, extra)]:
            figures = measure(fitted, train, held_out, seed)
            yield {"depth": depth, "training": training, "seconds": seconds + cost, **figures}


def results(folder, out, estimator, seed):
    path = out / f"{estimator}-{seed}.json"
    if not path.exists():
        warnings.simplefilter("ignore")
        with natcore.threads(1):
            path.write_text(json.dumps(list(fit_all_depths(folder, estimator, seed))))
    return [{"estimator": estimator, **row} for row in json.loads(path.read_text())]


def mean_and_range(values, form):
    return f"{np.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("--out", type=Path, default=Path("build/depth"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(natcore.build_info().threads) as pool:
        jobs = [
            pool.submit(results, arguments.images, arguments.out, estimator, seed)
            for seed, estimator in product(SEEDS, STEPS)
        ]
        found = [row for job in jobs for row in job.result()]
    lines = []
    for key in product(STEPS, DEPTHS, ("in turn", "together")):
        seeds = [row for row in found if (row["estimator"], row["depth"], row["training"]) == key]
        cells = [mean_and_range([row[name] for row in seeds], COLUMNS[name]) for name in COLUMNS]
        lines.append([*map(str, key), *cells])
    figures = ["`joint_error`", "nats a patch", "median Gabor R²", "seconds"]
    print(table(["estimator", "layers", "trained", *figures], lines))
    errors = [row["log_z_error"] for row in found]
    print(f"\nStandard error of log Z: {mean_and_range(errors, '.2f')} nats")


if __name__ == "__main__":
    main()
