"""Sizes past which input is refused, and the checks on settings that share their wording."""

import os
import shutil
import sys
from collections.abc import Collection
from numbers import Integral, Real
from pathlib import Path

MAX_IMAGE_PIXELS = 150_000_000
MAX_LOADED_BYTES = 8 << 30
MAX_PATCH_SIDE = 128
MAX_FEATURES = MAX_PATCH_SIDE**2
MAX_UNITS = 16_384
MAX_DEPTH = 16  # the kernels take 64 layers, and each of a model's is up to four of those
MAX_GRID = 64  # cells along a side, to pool a map over
MAX_DRAWS = 64  # noisy copies of a sample
MAX_SAMPLES = 2**31 - 1
MAX_BATCH = 1 << 20
MAX_NOISE_BATCH = 1 << 26
MAX_MODEL_BYTES = 4 << 30


def check_count(name: str, value: object, high: int = MAX_SAMPLES, low: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}, got {value!r}")


def check_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < value <= sys.float_info.max:  # type: ignore[operator]
        raise ValueError(f"{name} must be a positive number, got {value!r}")


def check_noise_ratio(name: str, value: float, batch_size: int) -> None:
    check_positive(name, value)
    if value * batch_size > MAX_NOISE_BATCH:
        raise ValueError(
            f"{name}={value:g} asks for {value * batch_size:.3g} noise samples in each step, with "
            f"batch_size={batch_size}; the limit is {MAX_NOISE_BATCH:,}"
        )


def check_memory(what: str, n_bytes: float, advice: str = "") -> None:
    """Refuse now what the system would otherwise start, and later kill."""
    if not hasattr(os, "sysconf"):  # Windows refuses it itself
        return
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if n_bytes > installed:
        raise ValueError(
            f"{what} needs at least {n_bytes / 1e9:,.0f} GB of memory, and this machine has "
            f"{installed / 1e9:,.0f}{advice}"
        )


def check_disk(path: Path, n_bytes: float, advice: str = "") -> None:
    """Refuse now a file, or a folder of them, that would fill the disk."""
    free = shutil.disk_usage(Path(os.path.realpath(path)).parent).free
    if n_bytes > free:
        raise ValueError(
            f"{path} would take {n_bytes / 1e9:,.1f} GB, and its disk has {free / 1e9:,.1f} "
            f"free{advice}"
        )


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_kind(model: object, kind: type, name: str | None = None) -> None:
    """`name` stands in for a class that users never see."""
    if not isinstance(model, kind):
        raise ValueError(f"this needs a {name or kind.__name__}, not a {type(model).__name__}")


def check_frequency(value: float) -> None:
    check_positive("frequency", value)
    if value > 0.5:
        raise ValueError(f"a frequency is in cycles a pixel, and at most 0.5, got {value!r}")


def check_image_size(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_IMAGE_PIXELS:
        raise ValueError(
            f"an image must have from 1 to {MAX_IMAGE_PIXELS:,} pixels, not {height} x {width}"
        )
