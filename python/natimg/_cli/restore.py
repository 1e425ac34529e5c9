"""natimg denoise, inpaint, deblur and upscale"""

from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from natimg._cli.inputs import open_stored, say
from natimg._cli.outputs import check_outputs
from natimg._data.loading import read_single
from natimg._data.masks import marked
from natimg._data.nodata import masked_by_page
from natimg._io.bands import Bands
from natimg._io.enlarging import enlarged_metadata
from natimg._io.image_stack import Frames
from natimg._io.writing import check_format, write_images
from natimg._models.loading import load_or_pretrained
from natimg._utils.files import Outputs
from natimg._utils.limits import check_count
from natimg._utils.types import Array
from natimg.inverse._kernels import kernel_of
from natimg.inverse._noise_settings import NoiseSettings
from natimg.inverse._noisy import check_holes
from natimg.inverse._planes import enlarged_by_repeating
from natimg.inverse._shrunk import check_shrinking
from natimg.inverse._solver import Solver, drawing, solving
from natimg.inverse._stacks import Restoration, check_room, with_alpha
from natimg.inverse._tasks import Deblurring, Denoising, Inpainting, Task, Upscaling

_MOST_DRAWS = 10_000
_MOST_LISTED = 4  # estimates of the noise


def denoise(arguments: Namespace) -> None:
    settings = NoiseSettings(
        _sigma(arguments), arguments.noise, arguments.gain, arguments.read_noise
    )
    _restore(arguments, _read(arguments), Denoising(), settings)


def inpaint(arguments: Namespace) -> None:
    stacks, holes, sigma = _read(arguments), marked(arguments.mask), _sigma(arguments)
    for frames in _pictures(stacks):
        check_holes(holes, frames.pixels.shape[1:])
    task = Inpainting(holes, denoises=bool(np.any(sigma)))
    _restore(arguments, stacks, task, NoiseSettings(sigma), f"{holes.sum():,} pixels filled in; ")


def deblur(arguments: Namespace) -> None:
    stacks = _read(arguments)
    kernel = kernel_of(arguments.kernel, min(frames.pixels.shape[1:3] for frames in stacks))
    _restore(arguments, stacks, Deblurring(kernel), NoiseSettings(_sigma(arguments)))


def upscale(arguments: Namespace) -> None:
    stacks, task = _read(arguments), Upscaling(arguments.factor, arguments.shrunk_by)
    for frames in stacks:
        check_shrinking(frames.pixels.shape[1:], task.factor, task.shrunk_by)
    summary = f"{task.factor} times as high and as wide; "
    _restore(arguments, stacks, task, NoiseSettings(_sigma(arguments)), summary)


def _sigma(arguments: Namespace) -> Array | float | None:
    if isinstance(arguments.sigma, Path):
        return read_single(arguments.sigma, "the map of sigma").pixels[0]
    return arguments.sigma


def _read(arguments: Namespace) -> list[Frames]:
    """What the file holds, with what the options say of it."""
    check_outputs(arguments)
    check_count("--samples", arguments.samples, _MOST_DRAWS, low=2)
    stacks = open_stored(arguments, arguments.image, arguments.axes)
    for number, frames in enumerate(stacks):
        if arguments.nodata is not None:
            frames = frames._replace(metadata=replace(frames.metadata, no_data=arguments.nodata))
        stacks[number] = with_alpha(frames) if arguments.alpha and _is_picture(frames) else frames
    return stacks


def _is_picture(frames: Frames) -> bool:
    return frames.bands.colors != "mask"


def _pictures(stacks: list[Frames]) -> list[Frames]:
    return list(filter(_is_picture, stacks))


def _masked_pictures(stacks: list[Frames]) -> list[Frames]:
    """A TIFF's mask page belongs to the picture before it."""
    pictures: list[Frames] = []
    for frames in stacks:
        if _is_picture(frames):
            pictures.append(frames)
        elif pictures and pictures[-1].pixels.shape[1:3] == frames.pixels.shape[1:3]:
            pixels = masked_by_page(pictures[-1].pixels, frames.pixels)
            pictures[-1] = pictures[-1]._replace(pixels=pixels)
    return pictures


def _restore(
    arguments: Namespace,
    stacks: list[Frames],
    task: Task,
    settings: NoiseSettings,
    summary: str = "",
) -> None:
    """Every picture of the file, and their spread if that is asked for."""
    prior = load_or_pretrained(arguments.prior) if arguments.prior else None
    solve, draw = solving(Solver(), prior), drawing(Solver(), prior, arguments.seed)
    check_room(task, settings, _pictures(stacks), bool(arguments.spread))
    results = [_enlarged(frames, task.factor) for frames in stacks]
    check_format(arguments.out, results)
    spreads = [_blank_spread(frames) for frames in _pictures(results) if arguments.spread]
    if spreads:
        check_format(arguments.spread, spreads)
    restoration = Restoration(task, settings, _masked_pictures(stacks))
    if restoration.needs_floats or settings.kind == "poisson":
        results = _as_floats(arguments.out, results, is_required=restoration.needs_floats)

    verbose = not arguments.quiet
    if spreads:
        restoration.measure_spread(draw, arguments.samples, _pixels_of(spreads), verbose)
    restoration.restore(solve, _pixels_of(_pictures(results)), verbose)
    with Outputs() as outputs:
        write_images(arguments.out, results, outputs)
        if spreads:
            write_images(arguments.spread, spreads, outputs)
    say(arguments, f"saved {arguments.out} ({summary}{_noise_in_words(restoration, settings)})")


def _pixels_of(stacks: list[Frames]) -> list[Array]:
    return [frames.pixels for frames in stacks]


def _noise_in_words(restoration: Restoration, settings: NoiseSettings) -> str:
    noises = [noise for own in restoration.noises.values() for _, noise in own]
    found = list(dict.fromkeys(map(str, noises)))
    if len(found) > _MOST_LISTED:
        sigmas = [noise.sigma for noise in noises]
        found = [f"from {min(sigmas):.4g} to {max(sigmas):.4g}"]
    is_stated = settings.sigma is not None or None not in (settings.gain, settings.read_noise)
    return f"{'sigma' if is_stated else 'estimated sigma'} {'; '.join(found)}"


def _enlarged(frames: Frames, factor: int) -> Frames:
    if factor == 1:
        return frames
    pixels = enlarged_by_repeating(frames.pixels, factor)
    return Frames(pixels, frames.bands, enlarged_metadata(frames, factor))


def _as_floats(path: Path, stacks: list[Frames], *, is_required: bool) -> list[Frames]:
    """If the format can hold them."""
    floats = [
        frames._replace(pixels=frames.pixels.astype(np.result_type(frames.pixels, np.float32)))
        if _is_picture(frames)
        else frames
        for frames in stacks
    ]
    with suppress(ValueError):
        check_format(path, floats)
        return floats
    if is_required:
        raise ValueError(
            f"the image has so few levels that rounding would spoil the result, and {path} "
            "holds only whole numbers: use .tif or .npy"
        )
    return stacks


def _blank_spread(like: Frames) -> Frames:
    pixels = np.zeros(like.pixels.shape, np.result_type(like.pixels, np.float32))
    no_data = None if like.metadata.no_data is None else np.nan
    metadata = replace(like.metadata, no_data=no_data, profile=None, imagej=None)
    return Frames(pixels, Bands.usual(like.bands.count), metadata)
