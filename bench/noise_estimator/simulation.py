"""Pictures with known noise, as cameras, microscopes and programs make them."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.ndimage import gaussian_filter

from natimg._data.luminance import opponent_mixing
from natimg.inverse._noise_features import N_RINGS, SIDE, ring_powers
from noise_estimator.scenes import log_uniform, scene, sparse_scene

SHARES = {"clean": 0.2, "white": 0.25, "photons": 0.17, "camera": 0.38}
NOISE_REDUCED_SHARE = 0.45  # of the cameras
ROUNDING_VARIANCE = 1 / 12


@dataclass
class Example:
    """At brightness x, the noise's power is ``powers * variance(x)``, for each opponent channel
    and ring of frequencies. Red, green and blue are then multiplied by `channel_scales`."""

    clean: np.ndarray
    noisy: np.ndarray
    powers: np.ndarray
    variance: Callable = np.ones_like
    channel_scales: np.ndarray = field(default_factory=lambda: np.ones(3))
    kind: str = "gaussian"  # the most that a caller of `denoise` could rightly state


def example(rng, photographs):
    kind = rng.choice(list(SHARES), p=list(SHARES.values()))
    color_share = 0.25 if kind == "photons" else 0.55
    clean = scene(rng, photographs, kind, 3 if rng.random() < color_share else 1)
    simulate = {"clean": _clean, "white": _white, "photons": _photons, "camera": _camera}[kind]
    found = simulate(rng, np.float32(clean))
    _spoil(rng, found)
    return found


def sparse_example(rng, photographs):
    """Most patches of these are blank or clipped, and so say nothing of the noise."""
    clean = sparse_scene(rng, photographs, 3 if rng.random() < 0.3 else 1)
    choice = rng.random()
    if choice < 0.4:
        return _clean(rng, clean)
    if choice < 0.7 or np.median(clean) > 30:
        found = _white(rng, clean)
        found.noisy = found.noisy.clip(0, 255) if rng.random() < 0.8 else found.noisy
        return found
    light = clean / (clean.max() or 1) * log_uniform(rng, 0.5, 200)
    light += log_uniform(rng, 0.003, 0.5) * rng.integers(2)
    counts = np.float64(rng.poisson(light))
    return Example(light, counts, _flat(clean, 1), lambda x: x.clip(0) + 1e-3, kind="poisson")


def _flat(clean, power):
    return np.full((clean.shape[2], N_RINGS), power, float)


def _clean(rng, clean):
    found = Example(clean, clean, _flat(clean, 0), kind="white")
    if rng.random() < 0.12:
        return _compressed(rng, found, rng.integers(60, 98))
    return _rounded(found) if rng.random() < 0.7 else found


def _white(rng, clean):
    sigma = log_uniform(rng, 1, 10) if rng.random() < 0.35 else log_uniform(rng, 8, 80)
    noise = sigma * rng.standard_normal(clean.shape, np.float32)
    found = Example(clean, clean, _flat(clean, sigma**2), kind="white")
    if clean.shape[2] == 3 and rng.random() < 0.45:
        found.channel_scales = _channel_scales(rng, rng.choice([0.4, 0.9]))
        noise *= found.channel_scales
        if rng.random() < 0.3:  # each channel has a gain of its own
            found.noisy = clean * found.channel_scales + noise
            return found
    elif clean.shape[2] == 3 and rng.random() < 0.12:  # the channels share it
        gains = np.array([1, *[rng.random() * rng.integers(2)] * 2])
        noise = noise * gains @ opponent_mixing(3)
        found.powers *= gains[:, None] ** 2
    found.noisy = clean + noise
    if rng.random() < 0.2:
        return _compressed(rng, found, rng.integers(40, 98))
    if rng.random() < 0.1:
        found.noisy = found.noisy.clip(0, 255)
    return _rounded(found) if rng.random() < 0.4 else found


def _photons(rng, clean):
    light = (clean / (clean.max() or 1)) ** rng.choice([1, 2.2]) * log_uniform(rng, 0.7, 3000)
    read_noise = log_uniform(rng, 0.2, 6) * rng.integers(2)
    counts = rng.poisson(light) + rng.normal(0, read_noise, light.shape)
    powers = _flat(clean, 1)
    found = Example(light, counts, powers, lambda x: x.clip(0) + read_noise**2 + 1e-3)
    found.kind = "poisson"
    if rng.random() < 0.15:  # as after a detector with a slow response, or resampling
        width = rng.uniform(0.3, 1)
        found.noisy, found.clean = (gaussian_filter(a, (width, width, 0)) for a in (counts, light))
        white = rng.standard_normal((64, 64, clean.shape[2]))
        found.powers = _measured(gaussian_filter(white, (width, width, 0)))
        found.kind = "gaussian"
    if read_noise and rng.random() < 0.6:
        step = read_noise * log_uniform(rng, 0.1, 1)
        found.noisy = step * np.rint(found.noisy / step)
    if rng.random() < 0.3:  # stretched for display
        low, high = np.quantile(found.noisy, [rng.uniform(0, 0.02), rng.uniform(0.98, 1)])
        found.noisy = found.noisy.clip(low, high)
    return found


def _camera(rng, clean):
    """Demosaicing and noise reduction blur the noise, and more in color than in brightness."""
    n_channels = clean.shape[2]
    luma_width, color_width = rng.uniform(0.3, 1.3), rng.uniform(0.4, 3)
    noise = [_correlated(rng, clean.shape[:2], luma_width)]
    noise += [_correlated(rng, clean.shape[:2], color_width) for _ in range(n_channels - 1)]
    noise = np.dstack(noise) * np.array([1, *[log_uniform(rng, 0.15, 1.1)] * 2])[:n_channels]
    noise *= log_uniform(rng, 1.2, 25) * n_channels**0.5
    noise = noise @ opponent_mixing(n_channels)
    is_reduced = rng.random() < NOISE_REDUCED_SHARE
    if is_reduced:
        noise *= _kept_by_noise_reduction(rng, clean)
    found = Example(clean, clean, _measured(noise))
    if rng.random() < 0.7:  # a tone curve leaves most noise at some brightness
        peak, width = rng.uniform(-30, 280), rng.uniform(70, 250)
        found.variance = lambda x: 0.1 + np.exp(-(((x - peak) / width) ** 2))
    if n_channels == 3 and rng.random() < 0.3:
        found.channel_scales = _channel_scales(rng, 0.15)
        noise *= found.channel_scales
    found.noisy = clean + noise * np.sqrt(found.variance(clean))
    if is_reduced and rng.random() < 0.85:
        return _compressed(rng, found, rng.integers(75, 99), measured_share=0.95)
    if rng.random() < 0.6:
        return _compressed(rng, found, rng.integers(60, 99))
    return _rounded(found) if rng.random() < 0.6 else found


def _kept_by_noise_reduction(rng, clean):
    """A camera smooths the flat parts of its picture, and leaves the noise beside edges."""
    slopes = np.gradient(clean.mean(axis=2))
    detail = gaussian_filter(slopes[0] ** 2 + slopes[1] ** 2, rng.uniform(1, 4)) + 1e-6
    edginess = detail / (detail + np.quantile(detail, rng.uniform(0.5, 0.9)))
    in_flat_parts = log_uniform(rng, 0.2, 0.55)
    return (in_flat_parts + (1 - in_flat_parts) * edginess)[..., None]


def _correlated(rng, sides, width):
    """With a deviation of 1: fine grain, coarser blotches, and perhaps sharpening."""
    white = rng.standard_normal(sides, np.float32)
    noise = gaussian_filter(white, width)
    if rng.random() < 0.6:
        noise += rng.uniform(-0.5, 2) * gaussian_filter(white, width * rng.uniform(1.5, 4))
    if rng.random() < 0.4:
        noise += rng.uniform(0, 0.3) * white
    return noise / noise.std()


def _channel_scales(rng, spread):
    logs = rng.normal(0, spread, 3)
    return np.exp(logs - logs.mean())


def _rounded(found):
    found.noisy = np.rint(found.noisy.clip(0, 255))
    found.powers = found.powers + ROUNDING_VARIANCE
    return found


def _compressed(rng, found, quality, measured_share=0.5):
    """JPEG takes some of the noise away and adds its own, so what is left has to be measured."""
    file = io.BytesIO()
    picture = Image.fromarray(np.uint8(np.rint(found.noisy.clip(0, 255))).squeeze())
    picture.save(file, "JPEG", quality=int(quality), subsampling=int(rng.choice([0, 1, 2, 2])))
    found.noisy = np.atleast_3d(np.float32(Image.open(file)))
    error = (found.noisy - found.clean) / np.sqrt(found.variance(found.clean))
    error /= found.channel_scales[: error.shape[2]]
    found.powers = _measured(error, found.clean, measured_share)
    found.kind = "gaussian"
    return found


def _measured(noise, clean=None, share=1):
    """With `clean`, in its smoothest `share` alone, where the error is not lost detail."""

    def powers_of(image):
        planes = np.float32(image @ opponent_mixing(image.shape[2]).T)
        step = 7 if len(image) > 64 else 3
        windows = sliding_window_view(planes, (SIDE, SIDE), (0, 1))[::step, ::step]
        return ring_powers(windows.reshape(-1, *windows.shape[2:]))

    powers = powers_of(noise)
    if clean is not None:
        detail = powers_of(clean).sum(axis=(1, 2))
        powers = powers[detail <= np.quantile(detail, share)]
    return powers.mean(axis=0)


def _spoil(rng, found):
    """With what should not change the estimate: hot pixels, or a blank border."""
    noisy = found.noisy = np.array(found.noisy, float)
    if found.kind != "gaussian" and rng.random() < 0.1:
        is_hot = rng.random(noisy.shape) < log_uniform(rng, 5e-4, 0.02)
        noisy[is_hot] = noisy.max() + np.ptp(noisy) * rng.uniform(0, 3, is_hot.sum()).round(1)
    if rng.random() < 0.04:
        width = rng.integers(len(noisy) // 4) + 1
        value = rng.choice([noisy.min(), np.median(noisy), noisy.max()])
        noisy[:width] = noisy[:, -width:] = value
