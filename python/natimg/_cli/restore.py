"""natimg denoise and natimg inpaint"""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from natimg._base.types import Array
from natimg._cli.inputs import open_stored, say
from natimg._cli.outputs import check_outputs
from natimg._data.filetypes.writing import check_format, write_images
from natimg._data.masks import marked
from natimg._data.stack import Frames
from natimg._models.loading import load_or_pretrained
from natimg._restoration.restoration import denoise_bands, inpaint_bands


def denoise(arguments: Namespace) -> None:
    stacks, prior = _open(arguments)
    sigmas = []
    for frames, number, image in _images(stacks):
        restored, used = denoise_bands(image, frames.bands, arguments.sigma, prior)
        frames.pixels[number] = np.ma.getdata(restored)
        sigmas += used
    write_images(arguments.out, stacks)
    how = "estimated sigma" if arguments.sigma is None else "sigma"
    say(arguments, f"saved {arguments.out} ({how} {np.median(sigmas):.4g})")


def inpaint(arguments: Namespace) -> None:
    stacks, prior = _open(arguments)
    holes = marked(arguments.mask)
    for frames, number, image in _images(stacks):
        frames.pixels[number] = np.ma.getdata(inpaint_bands(image, frames.bands, holes, prior))
    write_images(arguments.out, stacks)
    say(arguments, f"saved {arguments.out} ({holes.sum():,} pixels filled in)")


def _open(arguments: Namespace) -> tuple[list[Frames], Any]:
    check_outputs(arguments)
    stacks = open_stored(arguments, arguments.image, arguments.axes)
    check_format(arguments.out, stacks)
    return stacks, load_or_pretrained(arguments.prior) if arguments.prior else None


def _images(stacks: list[Frames]) -> Iterator[tuple[Frames, int, Array]]:
    """Each picture, masked where it has the value that its file calls "no data"."""
    for frames in stacks:
        if frames.bands.colours == "mask":
            continue
        mark = frames.notes.no_data
        for number, image in enumerate(frames.pixels):
            if image.dtype == bool:
                image = image.astype(np.uint8)
            if mark is not None:
                with np.errstate(over="ignore"):
                    absent = np.isnan(image) if np.isnan(mark) else image == mark
                image = np.ma.masked_array(image, absent)
            yield frames, number, image
