"""Deblurring, upscaling and the posterior's intervals, on a folder of clean gray images."""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.signal import fftconvolve
from skimage.restoration import richardson_lucy, wiener

import natimg
from natimg.inverse import Blurred, Masked, Noisy, Shrunk, Solver
from natimg.inverse._kernels import kernel_of
from scores import mean_psnr
from table import table

TWO_LAYER_WEIGHT = 0.28  # the best for that prior, on held-out training images
PAD = 48
BALANCES, ITERATIONS = np.geomspace(0.001, 0.3, 12), (3, 5, 8, 12, 20, 30, 45, 70)
N_TO_CHOOSE_ON = 4
CROP, AROUND, N_SAMPLES = 80, 32, 8


def blurred(clean, kernel, sigma, rng):
    """Only the part that the kernel lies within is seen. Returns it, and its clean pixels."""
    seen = fftconvolve(clean, kernel, "valid")
    top, left = (side - 1 - side // 2 for side in kernel.shape)
    truth = clean[top : top + seen.shape[0], left : left + seen.shape[1]]
    return np.float32(seen + rng.normal(0, sigma, seen.shape)), truth


def with_borders_handled(method, image, kernel, setting):
    """The image is continued smoothly, in a way that wraps round and suits the blur."""
    padded = np.pad(image, PAD, "edge")
    for _ in range(4):
        wrapped = fftconvolve(np.pad(padded, PAD, "wrap"), kernel, "same")
        padded = wrapped[PAD:-PAD, PAD:-PAD]
        padded[PAD:-PAD, PAD:-PAD] = image
    return method(padded.clip(1e-4), kernel, setting)[PAD:-PAD, PAD:-PAD]


def at_its_best(method, settings, kernel, images, truths):
    """The setting is chosen on the first test images, which can only flatter it."""

    def score(setting, count=None):
        results = [with_borders_handled(method, y, kernel, setting) for y in images[:count]]
        return mean_psnr(results, truths)

    return score(max(settings, key=partial(score, count=N_TO_CHOOSE_ON)))


def deblurring(cleans, kernels):
    old, columns = natimg.pretrained("denoiser"), {}
    solve_old = partial(Solver(prior_weight=TWO_LAYER_WEIGHT).solve, prior=old)
    for name, level in product(("levin2", "levin4"), (2.55, 7.65)):
        kernel, sigma, rng = np.load(kernels / f"{name}.npy"), level / 255, np.random.default_rng(0)
        images, truths = zip(*(blurred(clean, kernel, sigma, rng) for clean in cleans))
        columns[f"`{name}`, σ = {level}"] = [
            mean_psnr([natimg.deblur(y, kernel, sigma) for y in images], truths),
            mean_psnr([solve_old(Blurred(y, kernel, sigma)) for y in images], truths),
            at_its_best(wiener, BALANCES, kernel, images, truths),
            at_its_best(richardson_lucy, ITERATIONS, kernel, images, truths),
        ]
    names = "natimg", "with the two-layer prior", "Wiener", "Richardson-Lucy"
    return in_columns("dB", names, columns)


def resized(image, factor):
    size = [round(side * factor) for side in image.shape[::-1]]
    return np.asarray(Image.fromarray(image).resize(size, Image.BICUBIC))


def shrunk(clean, factor):
    return np.rint(resized(clean, 1 / factor).clip(0, 1) * 255) / 255


def upscaling(cleans, _):
    columns = {}
    for factor in (2, 3, 4):
        truths = [x[: len(x) // factor * factor, : x.shape[1] // factor * factor] for x in cleans]
        images = [shrunk(truth, factor) for truth in truths]
        columns[f"× {factor}"] = [
            mean_psnr([natimg.upscale(y, factor) for y in images], truths),
            mean_psnr([resized(y, factor) for y in images], truths),
        ]
    return in_columns("dB", ("natimg", "bicubic"), columns)


def center(image, side):
    return image[(len(image) - side) // 2 :, (image.shape[1] - side) // 2 :][:side, :side]


def intervals(cleans, kernels):
    """On the center of each image. A problem gives a measurement, its truth and what counts."""
    rng = np.random.default_rng(0)

    def with_noise(x):
        return Noisy(np.float32(x + rng.normal(0, 25 / 255, x.shape)), 25 / 255), x, ...

    def with_blur(kernel, x):
        image, truth = blurred(x, kernel, 2.55 / 255, rng)
        return Blurred(image, kernel, 2.55 / 255), truth, ...

    def with_shrinking(factor, x):
        return Shrunk(shrunk(x, factor), factor), x, ...

    def with_gaps(x):
        holes = rng.random(x.shape) < 0.5
        return Masked(x, holes), x, holes

    def with_hole(x):
        holes = np.pad(np.ones([side - 2 * AROUND for side in x.shape], bool), AROUND)
        return Masked(x, holes), x, holes

    shake, spot = np.load(kernels / "levin2.npy"), kernel_of(3.0, (CROP, CROP))
    problems = {
        "denoising, σ = 25": (with_noise, CROP),
        "deblurring, `levin2`, σ = 2.55": (partial(with_blur, shake), CROP),
        "deblurring, a Gaussian of 3 pixels, σ = 2.55": (partial(with_blur, spot), CROP),
        "upscaling × 2": (partial(with_shrinking, 2), CROP),
        "upscaling × 4": (partial(with_shrinking, 4), CROP),
        "half of the pixels missing": (with_gaps, CROP),
        "a hole of 16 pixels": (with_hole, 16 + 2 * AROUND),
        "a hole of 64 pixels": (with_hole, 64 + 2 * AROUND),
    }
    rows = []
    for name, (pose, side) in problems.items():
        shares = []
        for clean in cleans:
            measurement, truth, counted = pose(center(clean, side))
            low, high = Solver().sample(measurement, n_samples=N_SAMPLES, rng=rng).interval(0.9)
            shares.append(np.mean(((low <= truth) & (truth <= high))[counted]))
        rows.append([name, f"{np.mean(shares):.0%}", f"{min(shares):.0%} to {max(shares):.0%}"])
    return table(["", "truth inside the 90% interval", "range over images"], rows)


def in_columns(corner, names, columns):
    rows = zip(names, *([f"{value:.2f}" for value in column] for column in columns.values()))
    return table([corner, *columns], [list(row) for row in rows])


PARTS = {part.__name__: part for part in (deblurring, upscaling, intervals)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images")
parser.add_argument("kernels", type=Path, help="a folder with levin2.npy and levin4.npy")
parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
parser.add_argument("--every", type=int, default=1, help="take only every so many images")
arguments = parser.parse_args()
chosen = natimg.load_images(arguments.images)[:: arguments.every]
for part in arguments.parts:
    print(PARTS[part](chosen, arguments.kernels), end="\n\n", flush=True)
