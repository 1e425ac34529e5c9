"""Mean PSNR and time over a folder of clean images, beside scikit-image's denoisers.

The noise is not clipped, outputs are rounded to 8 bits, and no border is cropped. Each peer's one
strength setting is first chosen on training images, for each sigma.
"""

import argparse
import time

import numpy as np
from skimage import restoration

import natimg
from scores import psnr
from table import table

PEERS = {
    "non-local means": (
        lambda y, sigma, k: restoration.denoise_nl_means(
            y, 5 if sigma < 0.08 else 7, 6, k * sigma, sigma=sigma
        ),
        (0.3, 0.4, 0.5, 0.6, 0.8),
    ),
    "total variation": (
        lambda y, sigma, k: restoration.denoise_tv_chambolle(y, k * sigma),
        (0.4, 0.5, 0.6, 0.7, 0.85, 1),
    ),
    "wavelets": (
        lambda y, sigma, k: restoration.denoise_wavelet(y, k * sigma, "sym4", wavelet_levels=4),
        (0.9, 0.95, 1, 1.05, 1.1),
    ),
}


def evaluate(denoiser, images, sigma, *settings):
    rng, scores, seconds = np.random.default_rng(0), [], 0
    for clean in images:
        noisy = clean + rng.normal(0, sigma, clean.shape)
        start = time.perf_counter()
        result = denoiser(noisy, sigma, *settings)
        seconds += time.perf_counter() - start
        scores.append(psnr(result, clean))
    return np.mean(scores), seconds / len(images)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train")
parser.add_argument("test")
parser.add_argument("--sigmas", type=float, nargs="+", default=[15, 25, 50])
parser.add_argument("--color", action="store_true", help="in color, and without the peers")
parser.add_argument("--no-peers", action="store_true")
arguments = parser.parse_args()
train = natimg.load_images(arguments.train)[::20]
test = natimg.load_images(arguments.test, color=arguments.color)[:]
two_layer = natimg.pretrained("denoiser")
methods = {
    "natimg": (lambda y, sigma, _: natimg.denoise(y, sigma), [None]),
    "natimg, σ estimated": (lambda y, *_: natimg.denoise(y), [None]),
    "the two-layer prior": (lambda y, sigma, _: natimg.denoise(y, sigma, prior=two_layer), [None]),
    **({} if arguments.color or arguments.no_peers else PEERS),
}
rows = []
for name, (denoiser, choices) in methods.items():
    found = []
    for sigma in np.divide(arguments.sigmas, 255):
        tried = [evaluate(denoiser, train, sigma, k)[0] for k in choices] if choices[1:] else [0]
        found.append(evaluate(denoiser, test, sigma, choices[np.argmax(tried)]))
    rows.append([name, *(f"{score:.2f}" for score, _ in found), f"{max(s for _, s in found):.2f}"])
print(table(["dB", *(f"σ = {sigma:g}" for sigma in arguments.sigmas), "seconds an image"], rows))
