"""Clean pictures of many kinds, from 0 to 255, for the noise estimator to learn from."""

from string import ascii_letters

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve

from natimg._data.luminance import LUMA


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def scene(rng, photographs, kind, n_channels):
    """(height, width, channels). `kind` is the kind of noise that it will get."""
    side = int(log_uniform(rng, 12, 64) if rng.random() < 0.15 else log_uniform(rng, 64, 320))
    drawn_share = {"photons": 0.4, "camera": 0.05}.get(kind, 0.12)
    if rng.random() < drawn_share:
        draw = _specimen if kind == "photons" else rng.choice([_specimen, _shapes, _clouds])
        picture = draw(rng, side)
    elif rng.random() < {"clean": 0.25, "white": 0.1}.get(kind, 0.02):
        picture = _texture(rng, photographs, side)
    else:
        picture = _photograph(rng, photographs, side, 0.7 if kind == "camera" else 0.15)
        if rng.random() < 0.2:
            picture = _blurred(rng, picture)
        if rng.random() < 0.3:
            picture = _exposed(rng, picture)
    if n_channels == 1:
        picture = picture @ np.float32(LUMA)[:, None]
    elif kind != "camera" and rng.random() < 0.08:  # unrelated channels, as of three stains
        picture = np.dstack([np.rot90(picture[..., channel], channel) for channel in range(3)])
    return picture.clip(0, 255)


def _photograph(rng, photographs, side, enlarged_share):
    """A camera's whole frame shows things larger and softer than these small photographs do."""
    photograph = photographs[rng.integers(len(photographs))]
    if rng.random() < enlarged_share:
        zoom = log_uniform(rng, 1.2, 6)
    else:
        zoom = log_uniform(rng, 0.25, 1) if rng.random() < 0.3 else 1
    span = min(max(round(side / zoom), 2), *photograph.size)
    left, top = (int(rng.integers(length - span + 1)) for length in photograph.size)
    crop = photograph.crop((left, top, left + span, top + span))
    size = max(round(span * zoom), 12)
    if zoom < 1 and rng.random() < 0.3:  # with aliasing
        crop = crop.resize((size, size), Image.NEAREST)
    planes = [band.convert("F").resize((size, size), Image.BICUBIC) for band in crop.split()]
    picture = np.rot90(np.dstack(planes), rng.integers(4))
    return picture[..., rng.permutation(3)] if rng.random() < 0.2 else picture


def _texture(rng, photographs, side):
    """Grass, gravel and the like, with no smooth place in which to see that there is no noise."""

    def least_detail(crop):
        return np.quantile(gaussian_filter(np.abs(np.diff(crop[..., 1])), 3), 0.03)

    length = int(rng.integers(32, 100))
    tile = max((_photograph(rng, photographs, length, 0.3) for _ in range(8)), key=least_detail)
    spare = max(side - len(tile), 0)
    return np.pad(tile, [(0, spare), (0, spare), (0, 0)], "symmetric")


def _blurred(rng, picture):
    """Out of focus, or shaken."""
    if rng.random() < 0.6:
        width = log_uniform(rng, 0.5, 3)
        return gaussian_filter(picture, (width, width, 0))
    path = np.cumsum(rng.normal(size=2) + np.cumsum(rng.normal(0, 0.3, (40, 2)), axis=0), axis=0)
    side = 2 * int(rng.integers(2, 10)) + 1
    path = (path - path.min(axis=0)) / np.ptp(path, axis=0).max() * side
    kernel = np.histogram2d(*path.T, side, [(0, side + 0.01)] * 2)[0] / len(path)
    padded = np.pad(picture, [(side // 2,) * 2] * 2 + [(0, 0)], "symmetric")
    return np.float32(fftconvolve(padded, kernel[..., None], "valid", axes=(0, 1)))


def _exposed(rng, picture):
    gain = log_uniform(rng, 0.1, 1.6)
    offset = rng.uniform(0, max(255 * (1 - gain), 0)) * rng.integers(2)
    return offset + gain * 255 * (picture.clip(0) / 255) ** log_uniform(rng, 0.7, 2.2)


def _field(rng, side, exponent):
    """Gaussian, with a deviation of 1 and amplitudes that fall as a power of frequency."""
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 1 / side
    spectrum = np.fft.rfft2(rng.standard_normal((side, side))) / frequency**exponent
    field = np.fft.irfft2(spectrum, (side, side))
    return np.float32((field - field.mean()) / field.std())


def _clouds(rng, side):
    field = _field(rng, side, rng.uniform(1.2, 3))
    return rng.uniform(60, 200, 3) + field[..., None] * rng.uniform(5, 40)


def _specimen(rng, side):
    """Cells, filaments and spots on a dark ground, as under a microscope or in the night sky."""
    cell = 1 / (1 + np.exp(-rng.uniform(2, 8) * (_field(rng, side, 3) - rng.uniform(-1, 1))))
    body = np.exp(rng.uniform(0.1, 0.8) * _field(rng, side, rng.uniform(1, 2)))
    filaments = np.exp(-((_field(rng, side, 2.2) / 0.05) ** 2))
    spots = (rng.random((side, side)) < log_uniform(rng, 3e-4, 0.02)) * rng.exponential(60, side)
    parts = np.dstack([cell * body, cell * filaments, spots]) * rng.random(3) ** 2
    width = log_uniform(rng, 0.7, 3)
    light = gaussian_filter(parts, (width, width, 0)) @ rng.random((3, 3))
    light = light / (light.max() or 1) + log_uniform(rng, 1e-3, 0.2)
    return np.float32(255 * light / light.max())


def _shapes(rng, side):
    """Flat shapes and lettering, as in a diagram."""
    canvas = Image.new("RGB", (2 * side, 2 * side), tuple(rng.integers(0, 256, 3).tolist()))
    pen = ImageDraw.Draw(canvas)
    for _ in range(int(log_uniform(rng, 3, 200))):
        corner = rng.uniform(0, 2 * side, 2)
        box = [*corner, *(corner + log_uniform(rng, 4, 2 * side) * rng.uniform(0.3, 1, 2))]
        color = tuple(rng.integers(0, 256, 3).tolist())
        if rng.random() < 0.2:
            pen.text(box[:2], str(rng.random()), color, font_size=rng.integers(14, 50))
        else:
            rng.choice([pen.ellipse, pen.rectangle, pen.line])(box, color)
    return np.float32(canvas.resize((side, side), rng.choice([Image.BOX, Image.NEAREST])))


def sparse_scene(rng, photographs, n_channels):
    """A few things on a ground that is exactly flat: lettering, points of light, or a cut-out."""
    side = int(log_uniform(rng, 40, 260))
    draw = rng.choice([_lettering, _lettering, _points, _points, _points, _cut_out])
    picture = draw(rng, photographs, side)
    return picture @ np.float32(LUMA)[:, None] if n_channels == 1 else picture


def _lettering(rng, photographs, side):
    paper, ink = rng.permutation([255, 0]).tolist() if rng.random() < 0.3 else (255, 0)
    if rng.random() < 0.3:
        paper, ink = (tuple(rng.integers(0, 256, 3).tolist()) for _ in range(2))
    else:
        paper, ink = (paper,) * 3, (ink,) * 3
    canvas = Image.new("RGB", (side, side), paper)
    pen, size = ImageDraw.Draw(canvas), int(log_uniform(rng, 8, 36))
    for top in range(0, side, int(size * rng.uniform(1.1, 2.5))):
        words = "".join(rng.choice(list(ascii_letters + " " * 10), rng.integers(3, 50)))
        pen.text((rng.integers(8), top), words, ink, font_size=size)
        if rng.random() < 0.1:
            pen.line(rng.uniform(0, side, 8).tolist(), ink)
    return np.float32(canvas)


def _points(rng, photographs, side):
    is_lit = rng.random((side, side)) < log_uniform(rng, 5e-4, 0.02)
    is_lit[side // 2, side // 2] = True
    strengths = is_lit * rng.uniform(rng.random(), 1, is_lit.shape)
    light = gaussian_filter(strengths, log_uniform(rng, 0.7, 3))
    return np.float32(255 * light[..., None] / light.max() * rng.uniform(0.3, 1, 3))


def _cut_out(rng, photographs, side):
    picture = _photograph(rng, photographs, side, 0.15).clip(0, 255)
    is_shown = _field(rng, len(picture), 2.5) > rng.uniform(0, 1.3)
    return np.float32(np.where(is_shown[..., None], picture, rng.choice([0, 255])))
