"""`denoise` with no arguments: on noise from cameras and a microscope, and on clean photographs.

Settings, both natimg's and the blur's width, were chosen on the part that is called "tuning".
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import natimg
from scores import psnr
from table import table

BLUR_WIDTHS = (0.5, 0.7, 0.85, 1, 1.25, 1.5, 2, 2.5)


def read(path, color):
    return np.uint8(np.rint(255 * natimg.read_image(path, color=color)))


def rows_of(name, paths, is_tuning, noisy_word, color):
    noisy = [read(path, color) for path in paths]
    means = [read(p.with_name(p.name.replace(noisy_word, "mean")), color) / 255 for p in paths]

    def scores(restore):
        return np.array([psnr(restore(image) / 255, mean) for image, mean in zip(noisy, means)])

    blurs = [
        scores(lambda image, width=width: gaussian_filter(image, width, output=float, axes=(0, 1)))
        for width in BLUR_WIDTHS
    ]
    blur = max(blurs, key=lambda each: each[is_tuning].mean())
    columns = scores(lambda image: image), blur, scores(natimg.denoise)
    parts = {"tuning": is_tuning, "the rest": ~is_tuning, "all": is_tuning | True}
    return [
        [f"{name}, {part} ({chosen.sum()})", *(f"{each[chosen].mean():.2f}" for each in columns)]
        for part, chosen in parts.items()
    ]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the folder with real-noise/, bsd68/ and cbsd68/")
data = parser.parse_args().data
cameras = sorted((data / "real-noise/polyu").glob("*_real.JPG"))
cells = sorted((data / "real-noise/w2s").glob("*_noisy.tif"))
rows = rows_of("PolyU", cameras, np.arange(len(cameras)) % 5 == 0, "real", color=True)
rows += rows_of("W2S", cells, np.arange(len(cells)) < 6, "noisy", color=False)
print(table(["dB", "noisy", "Gaussian blur", "natimg"], rows), flush=True)

for name, color in (("bsd68", False), ("cbsd68", True)):
    photographs = [np.uint8(np.rint(255 * x)) for x in natimg.load_images(data / name, color=color)]
    with np.errstate(divide="ignore"):  # some come back exactly
        kept = [psnr(natimg.denoise(image) / 255, image / 255) for image in photographs]
    print(f"clean {name}: at least {min(kept):.1f} dB, and {np.median(kept):.1f} at the median")
