"""Denoising against depth: short fits of the deep prior with more and more layers."""

import argparse
import time

import numpy as np

import natimg
from scores import mean_psnr
from table import table

SIGMA = 25 / 255
LAYERS = natimg.DeepPrior().layers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train", nargs="+")
parser.add_argument("test")
parser.add_argument("--steps", type=int, default=1500)
arguments = parser.parse_args()
crops = natimg.sample_patches(arguments.train, 6 * arguments.steps, 64, rng=0, part="train")
clean = natimg.load_images(arguments.test)[:]
rng = np.random.default_rng(0)
noisy = [image + rng.normal(0, SIGMA, image.shape) for image in clean]

rows = []
for depth in (2, 3, 4, 6):
    prior = natimg.DeepPrior(LAYERS[:depth], n_steps=arguments.steps, random_state=0, verbose=False)
    start = time.perf_counter()
    prior.fit(crops)
    seconds = time.perf_counter() - start
    steps = [y + SIGMA**2 * prior.log_density_gradient(y, SIGMA) for y in noisy]
    size = f"{prior.stack_.size:,}"
    rows.append([str(depth), size, f"{seconds:.0f}", f"{mean_psnr(steps, clean):.2f}"])
print(table(["layers", "parameters", "seconds to fit", "one step at σ = 25, dB"], rows))
