"""Draw the manual's pictures into docs/images. The video model is from `natimg fit --frames`."""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
from matplotlib.figure import Figure
from scipy.ndimage import convolve, gaussian_filter

import natimg
from natimg import analysis, inverse, plot

IMAGES = Path(__file__).with_name("images")


def save(figure: Figure, name: str) -> None:
    figure.savefig(IMAGES / name, dpi=100, bbox_inches="tight", pad_inches=0.05)


def maps() -> None:
    model, photo = natimg.pretrained("three-layer"), skimage.data.camera()
    tuning = analysis.tuning_curves(model, layer="pool")
    figure = Figure((8, 3), layout="constrained")
    for ax, (name, angle) in zip(
        figure.subplots(1, 3), {"level": 0, "slanted": 60, "upright": 90}.items()
    ):
        miss = np.abs((tuning.best_orientation - angle + 90) % 180 - 90)
        unit = int(np.argmin(miss / 30 + tuning.circular_variance))
        plot.feature_map(model, photo, unit, layer=2, stride=2, ax=ax)
        ax.set_title(f"pool {unit}: {name} edges", fontsize=10)
    save(figure, "maps.jpg")


def colour() -> None:
    model = natimg.pretrained("three-layer-color")
    order = np.argsort(-analysis.color_tuning(model, layer=1).color_index)
    features = model.features_.reshape(-1, *model.patch_shape_)
    save(plot.images(features[order], columns=32, signed=True).figure, "colour.png")


def motion(path: Path) -> None:
    model = natimg.load(path)
    fits, tuning = analysis.fit_gabors(model), analysis.motion_tuning(model, layer=1)
    off_centre = np.hypot(fits.row - fits.row.mean(), fits.column - fits.column.mean())
    clearest = np.argsort(off_centre / 5 - tuning.direction_index - fits.r_squared)[:12]
    save(plot.space_time(model, fits, clearest.tolist()).figure, "motion.png")


def show(rows: list[dict[str, np.ndarray]], name: str) -> None:
    figure = Figure((2.2 * len(rows[0]), 2.4 * len(rows)), layout="constrained")
    for axes, row in zip(figure.subplots(len(rows), len(rows[0]), squeeze=False), rows):
        for ax, (title, picture) in zip(axes, row.items()):
            ax.imshow(picture.clip(0, 1), "gray", vmin=0, vmax=1, interpolation="nearest")
            ax.set_title(title, fontsize=10)
            ax.set_axis_off()
    save(figure, name)


def restoration() -> None:
    rng, face = np.random.default_rng(0), skimage.data.astronaut()[20:228, 120:328] / 255
    noisy = face + rng.normal(0, 40 / 255, face.shape)
    path, kernel = np.linspace(0, 1, 200), np.zeros((17, 17))
    kernel[np.int_(8 + 5 * np.sin(4 * path)), np.int_(2 + 12 * path)] = 1
    kernel = gaussian_filter(kernel, 0.5) / kernel.sum()
    shaken = convolve(face, kernel[..., None]) + rng.normal(0, 0.01, face.shape)
    small = face.reshape(104, 2, 104, 2, 3).mean(axis=(1, 3))
    holes = rng.random(face.shape[:2]) < 0.6
    holes[100:106] = holes[:, 60:66] = True
    spoiled = {
        "noise, σ = 40": noisy,
        "camera shake": shaken,
        "half the size": small,
        "pixels missing": face * ~holes[..., None],
    }
    restored = {
        "denoise": natimg.denoise(noisy),
        "deblur": natimg.deblur(shaken, kernel),
        "upscale": natimg.upscale(small, shrunk_by="area"),
        "inpaint": natimg.inpaint(face, holes),
    }
    show([spoiled, restored], "restoration.jpg")


def posterior() -> None:
    photo, sigma = skimage.data.camera()[80:184, 200:304] / 255, 50 / 255
    noisy = photo + np.random.default_rng(0).normal(0, sigma, photo.shape)
    found = inverse.Solver().sample(inverse.Noisy(noisy, sigma), rng=0)
    pictures = {"noise, σ = 50": noisy, "a sample": found.samples[0], "another": found.samples[1]}
    pictures |= {"mean of 16": found.mean, "spread; white is 40": found.spread * 255 / 40}
    show([pictures], "posterior.jpg")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("video_model", type=Path)
motion(parser.parse_args().video_model)
maps()
colour()
restoration()
posterior()
