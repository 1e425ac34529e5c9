"""natimg denoise, inpaint, deblur and upscale"""

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from natimg._base.files import Outputs
from natimg._base.limits import check_count
from natimg._base.types import Array
from natimg._cli.inputs import open_stored, say
from natimg._cli.outputs import check_outputs
from natimg._data.bands import Bands
from natimg._data.filetypes.enlarging import enlarged_notes
from natimg._data.filetypes.writing import check_format, write_images
from natimg._data.loading import read_single
from natimg._data.masks import marked
from natimg._data.stack import Frames, Notes
from natimg._models.loading import load_or_pretrained
from natimg._restoration import repair
from natimg._restoration.blurred import kernel_of
from natimg._restoration.denoising import Stated, denoise_bands
from natimg._restoration.photons import Photons
from natimg._restoration.shrunk import check_shrinking
from natimg._restoration.solver import Solve, Solver, drawing, solving

_MOST_PLANES = 16  # of a stack, to estimate its noise in
_MOST_DRAWS = 10_000
_LEAST_VARIANCE = 5  # of photon noise, for rounding to be small beside what is left of it
_USUAL = partial(solving, Solver())

Restore = Callable[[Array, Bands, Solve], Array]
# From some of a stack's pictures, to how each of them is restored.
Plan = Callable[[Sequence[Array], Bands], Restore]


def denoise(arguments: Namespace) -> None:
    sigma = arguments.sigma
    if isinstance(sigma, Path):
        sigma = read_single(sigma, "the map of sigma").pixels[0]
    stated = Stated(sigma, arguments.noise, arguments.gain, arguments.read_noise)
    found: list[Any] = []

    def plan(images: Sequence[Array], bands: Bands) -> Restore:
        noises = stated.noises_in(images, bands)
        found.extend(noises)
        _warn_of_rounding(images[0], noises[0])
        return lambda image, bands, solve: denoise_bands(image, bands, noises, solve)

    _restore(arguments, plan)
    if stated.kind == "poisson":
        what = "photon noise of"
    else:
        what = "estimated sigma" if sigma is None else "sigma"
    say(arguments, f"saved {arguments.out} ({what} {_listed(found)})")


def inpaint(arguments: Namespace) -> None:
    holes = marked(arguments.mask)

    def restore(image: Array, bands: Bands, solve: Solve) -> Array:
        return repair.inpaint_bands(image, bands, holes, arguments.sigma, solve)

    _restore(arguments, lambda *_: restore, partial(repair.inpainting, sigma=arguments.sigma))
    say(arguments, f"saved {arguments.out} ({holes.sum():,} pixels filled in)")


def deblur(arguments: Namespace) -> None:
    found: list[Any] = []

    def plan(images: Sequence[Array], bands: Bands) -> Restore:
        kernel = kernel_of(arguments.kernel, images[0].shape[:2])
        noises = repair.white_noises(images, bands, arguments.sigma)
        found.extend(noises)
        return lambda image, bands, solve: repair.deblur_bands(image, bands, kernel, noises, solve)

    _restore(arguments, plan)
    what = "estimated sigma" if arguments.sigma is None else "sigma"
    say(arguments, f"saved {arguments.out} ({what} {_listed(found)})")


def upscale(arguments: Namespace) -> None:
    factor, shrunk_by = arguments.factor, arguments.shrunk_by
    check_shrinking((1, 1), factor, shrunk_by)

    def restore(image: Array, bands: Bands, solve: Solve) -> Array:
        return repair.upscale_bands(image, bands, factor, arguments.sigma, shrunk_by, solve)

    _restore(arguments, lambda *_: restore, factor=factor)
    say(arguments, f"saved {arguments.out} ({factor} times as high and as wide)")


def _warn_of_rounding(image: Array, noise: Any) -> None:
    if not isinstance(noise, Photons) or image.dtype.kind == "f":
        return
    if noise.gain * image.mean() + noise.intercept < _LEAST_VARIANCE:
        warnings.warn(
            "the result is rounded to the file's whole numbers, which at so few counts undoes "
            "some of the work: convert the file to floats first",
            stacklevel=1,
        )


def _listed(noises: list[Any]) -> str:
    return "; ".join(dict.fromkeys(map(str, noises)))


def _restore(
    arguments: Namespace, plan: Plan, solver_for: Callable[[Any], Solve] = _USUAL, factor: int = 1
) -> None:
    """Every picture of the file, and their spread if that is asked for."""
    check_outputs(arguments)
    check_count("--samples", arguments.samples, _MOST_DRAWS, low=2)
    stacks = open_stored(arguments, arguments.image, arguments.axes)
    results = [_enlarged(frames, factor) for frames in stacks]
    check_format(arguments.out, results)
    pictures = [pair for pair in zip(stacks, results) if pair[0].bands.colours != "mask"]
    spreads = [_blank_spread(result) for _, result in pictures] if arguments.spread else []
    if spreads:
        check_format(arguments.spread, spreads)
    prior = load_or_pretrained(arguments.prior) if arguments.prior else None
    solve, draw = solver_for(prior), drawing(Solver(), prior, arguments.seed)
    restorers = _planned(plan, [frames for frames, _ in pictures])
    n_runs = sum(len(frames.pixels) for frames, _ in pictures)
    n_runs *= 1 + arguments.samples * bool(spreads)
    with tqdm(total=n_runs, unit="plane", disable=arguments.quiet or n_runs == 1) as bar:
        for place, ((frames, result), restore) in enumerate(zip(pictures, restorers)):
            for number in range(len(frames.pixels)):
                image = _picture(frames, number)
                if spreads:
                    draws = _draws(restore, image, frames.bands, draw, arguments.samples, bar)
                    spreads[place].pixels[number] = _deviation(draws)
                result.pixels[number] = np.ma.getdata(restore(image, frames.bands, solve))
                bar.update()
    with Outputs() as outputs:
        write_images(arguments.out, results, outputs)
        if spreads:
            write_images(arguments.spread, spreads, outputs)


def _planned(plan: Plan, stacks: list[Frames]) -> list[Restore]:
    """Pictures of one size and type share a plan, however the file divides them."""
    layouts = [(each.pixels.shape[1:], each.pixels.dtype, each.bands) for each in stacks]
    plans = {}
    for layout in dict.fromkeys(layouts):
        alike = [frames for frames, own in zip(stacks, layouts) if own == layout]
        planes = [(frames, number) for frames in alike for number in range(len(frames.pixels))]
        chosen = np.unique(np.linspace(0, len(planes) - 1, _MOST_PLANES).round().astype(int))
        plans[layout] = plan([_picture(*planes[index]) for index in chosen], alike[0].bands)
    return [plans[layout] for layout in layouts]


def _picture(frames: Frames, number: int) -> Array:
    """Masked where it has the value that its file calls "no data"."""
    image, mark = frames.pixels[number], frames.notes.no_data
    if image.dtype == bool:
        image = image.astype(np.uint8)
    if mark is None:
        return image
    with np.errstate(over="ignore"):
        absent = np.isnan(image) if np.isnan(mark) else image == mark
    return np.ma.masked_array(image, absent)


def _enlarged(frames: Frames, factor: int) -> Frames:
    if factor == 1:
        return frames
    check_shrinking(frames.pixels.shape[1:], factor, "area")
    pixels = frames.pixels.repeat(factor, axis=1).repeat(factor, axis=2)
    return Frames(pixels, frames.bands, enlarged_notes(frames, factor))


def _blank_spread(like: Frames) -> Frames:
    bands = replace(Bands.usual(like.bands.count), alpha=None)
    return Frames(np.zeros(like.pixels.shape, np.float32), bands, Notes(array=like.notes.array))


def _draws(
    restore: Restore, image: Array, bands: Bands, draw: Solve, count: int, bar: tqdm
) -> Iterator[Array]:
    for _ in range(count):
        yield np.ma.filled(restore(image.astype(float), bands, draw), 0)
        bar.update()


def _deviation(draws: Iterator[Array]) -> Array:
    """Without holding them all."""
    first = next(draws)
    count, sums, squares = 1, np.zeros_like(first), np.zeros_like(first)
    for draw in draws:
        count += 1
        sums += draw - first
        squares += (draw - first) ** 2
    return np.sqrt(np.maximum(squares - sums**2 / count, 0) / (count - 1))
