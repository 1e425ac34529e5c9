"""natimg denoise and natimg inpaint"""

from argparse import Namespace
from typing import Any

import numpy as np

from natimg._base.types import Array
from natimg._cli.inputs import check_output, open_model, say
from natimg._data.containers import Choice
from natimg._data.images import read_image, read_pixels
from natimg._data.pictures import check_format, write_picture
from natimg._prior import restoration
from natimg._prior.noise_level import estimate_sigma


def _open(arguments: Namespace) -> tuple[Array, Any]:
    check_output(arguments.out, arguments.image, arguments.prior, getattr(arguments, "mask", None))
    pages = read_pixels(arguments.image, Choice(arguments.key, arguments.axes))
    check_format(arguments.out, pages)
    return pages, open_model(arguments.prior) if arguments.prior else None


def denoise(arguments: Namespace) -> None:
    pages, prior = _open(arguments)
    sigmas = [
        estimate_sigma(page) if arguments.sigma is None else arguments.sigma for page in pages
    ]
    for page, sigma in zip(pages, sigmas):
        page[...] = restoration.denoise(page, sigma, prior=prior)
    write_picture(arguments.out, pages)
    how = "estimated " * (arguments.sigma is None)
    say(arguments, f"saved {arguments.out} ({how}sigma {np.median(sigmas):.4g})")


def inpaint(arguments: Namespace) -> None:
    pages, prior = _open(arguments)
    mask = read_image(arguments.mask)
    missing = mask > mask.max() / 2
    if missing.all():
        raise ValueError(
            f"{arguments.mask} is light or transparent everywhere: paint the holes white on black"
        )
    for page in pages:
        page[...] = restoration.inpaint(page, missing, prior=prior)
    write_picture(arguments.out, pages)
    say(arguments, f"saved {arguments.out} ({missing.sum():,} pixels filled in)")
