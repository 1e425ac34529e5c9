"""Opening files, folders and arrays as images."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from natimg._data.geometry import RGB
from natimg._data.image_set import Image, ImageSet, Origin, Part, Reading
from natimg._data.in_memory import as_shown
from natimg._data.luminance import LUMINANCES, Luminance
from natimg._data.nodata import read_masked
from natimg._data.survey import survey
from natimg._io.axes import open_array
from natimg._io.bands import Bands
from natimg._io.folders import find_images
from natimg._io.image_stack import Cache, Frames
from natimg._io.read_options import Ambiguous, ReadOptions, naming
from natimg._io.readers import is_video, open_file
from natimg._utils.limits import check_choice, check_count, check_memory, check_positive
from natimg._utils.threads import parallel_map
from natimg._utils.types import Array, PathLike

Source = PathLike | Array | Iterable[PathLike | Array]


def load_images(
    source: Source,
    *,
    color: bool = False,
    video: bool = False,
    luminance: Luminance = "linear",
    shrink_to: int | None = None,
    key: str | None = None,
    axes: str | None = None,
    skip_corrupt: bool = False,
    cache_mb: float = 256,
) -> ImageSet:
    """Open images, which are checked now and read again when they are used.

    Parameters
    ----------
    source : path, array, CPU tensor, PIL image, or a list of them
        Files, folders (searched to any depth, in natural order) and stacks. A video file gives
        its frames.
    color : bool
        Keep the channels: red, green and blue and any further bands, or all that an array has.
        Gray images among them get the same value in each, with a warning.
    video : bool
        Read the video files in a folder even if it has pictures too.
    luminance : {"linear", "log", "srgb"}
        Values as stored, their logarithm, or light decoded from sRGB.
    shrink_to : int, optional
        Average each image in the largest squares of pixels that leave its short side at least this
        long. That slows a video's motion, to speeds that small blocks of it can show.
    key : str, optional
        The array to read from files that hold several.
    axes : str, optional
        The order of an array's axes, such as "nhw", "hwn" or "nhwc": image, height, width and
        channel. "np" is one flattened square image a row.
    skip_corrupt : bool
        Leave out files that cannot be read, with a warning, instead of raising ValueError.
    cache_mb : float
        Megabytes of decoded images to keep in memory.

    Returns
    -------
    sequence of (height, width) float32 arrays, or in color (height, width, channels)
        Integers are divided by the value of white; floats are as stored. The sequence can be
        pickled, and its `source(i)` gives the file and frame that image `i` came from. An image in
        which its file or a masked array states no-data is a masked array, with NaN under the mask.

    Examples
    --------
    >>> images = natimg.load_images([photo, skimage.data.coffee()])
    >>> [image.shape for image in images]
    [(512, 512), (400, 600)]
    """
    options = ReadOptions(key, axes, color=bool(color), video=bool(video))
    return open_images(source, Reading(luminance, shrink_to), options, skip_corrupt, cache_mb)


def open_images(
    source: Source, reading: Reading, options: ReadOptions, skip_corrupt: bool, cache_mb: float
) -> ImageSet:
    check_choice("luminance", reading.luminance, LUMINANCES)
    if reading.shrink_to is not None:
        check_count("shrink_to", reading.shrink_to)
    check_positive("cache_mb", cache_mb)
    cache = Cache(cache_mb * 1e6)

    def parts_or_error(origin: Origin) -> list[Part] | str:
        try:
            with naming(origin):
                return _open(origin, cache, options, reading)
        except ValueError as error:
            if skip_corrupt and not isinstance(error, Ambiguous):
                return str(error)
            raise

    opened = list(parallel_map(parts_or_error, list(_list_origins(source, options))))
    parts = [part for found in opened if isinstance(found, list) for part in found]
    errors = [found for found in opened if isinstance(found, str)]
    if not parts:
        raise ValueError("; ".join(["there are no readable images", *errors[:3]]))
    if errors:
        listed = "; ".join(errors[:5] if len(errors) <= 5 else [*errors[:5], "..."])
        warnings.warn(f"skipped {len(errors)} unreadable file(s): {listed}", stacklevel=3)
    if not options.color and (banded := [part for part in parts if part.stack.bands.further]):
        warnings.warn(
            f"left out {len(banded[0].stack.bands.further)} band(s) of {banded[0].origin} and any "
            "like it: read it in color, or pass axes='hwn' or --axes hwn to make each an image",
            stacklevel=3,
        )
    return ImageSet(parts, reading, cache, _count_channels(parts) if options.color else 1)


def _count_channels(parts: list[Part]) -> int:
    """Those that all images have, apart from gray ones."""
    examples = {part.stack.bands.n_channels: part.origin for part in reversed(parts)}
    examples.pop(1, None)
    if len(examples) > 1:
        listed = ", and ".join(f"{origin} has {count}" for count, origin in examples.items())
        raise ValueError(f"the images differ in their number of channels: {listed}")
    if gray := [part for part in parts if part.n_gray]:
        n_gray, n_images = sum(part.n_gray for part in gray), sum(p.stack.count for p in parts)
        warnings.warn(
            f"{n_gray} of {n_images} image(s) are gray, such as {gray[0].origin}: they are read "
            "with the same value in each channel",
            stacklevel=4,
        )
    return next(iter(examples), RGB)


def _list_origins(source: Source, options: ReadOptions) -> Iterator[Origin]:
    is_list = isinstance(source, Iterable) and not hasattr(source, "__dlpack__")  # as arrays have
    items: Any = source if is_list and not isinstance(source, str) else [source]
    for position, item in enumerate(items):
        if not isinstance(item, str | os.PathLike):
            yield Origin(as_shown(item), "array", position)
        elif (path := Path(item).expanduser().absolute()).is_dir():
            for file in find_images(path, options.video):
                yield Origin(file, f"file {file.relative_to(path)}", position)
        elif path.exists():
            yield Origin(path, f"file {path.name}", position)
        else:
            raise FileNotFoundError(f"there is no file or folder {item}")


def _open(origin: Origin, cache: Cache, options: ReadOptions, reading: Reading) -> list[Part]:
    if isinstance(origin.content, Path):
        stacks = open_file(origin.content, cache, options)
    else:
        stacks = open_array(partial(np.asarray, origin.content), options)
        if np.ma.is_masked(origin.content):  # its mask follows it, as in a TIFF file
            (known,) = open_array(partial(np.asarray, ~np.ma.getmask(origin.content)), options)
            stacks.append(replace(known, bands=replace(known.bands, colors="mask")))
    parts, first_frame = [], 0
    for stack, following in zip_longest(stacks, stacks[1:]):
        if stack.count == 0 or stack.bands.colors == "mask":
            continue
        mask = following if following and following.bands.colors == "mask" else None
        if mask or stack.metadata.no_data is not None:
            stack = replace(stack, read=partial(read_masked, stack, mask))
        if stack.bands.further and options.axes == "hwn":
            n_bands, gray = stack.bands.count, Bands.usual(1, stack.bands.maximum)
            read = partial(_read_bands, stack.read, n_bands)
            stack = replace(stack, count=stack.count * n_bands, bands=gray, read=read)
        n_flat, n_gray = survey(stack, reading.luminance, options.color)
        short_side = min(stack.height, stack.width)
        shrinking = max(1, short_side // (reading.shrink_to or short_side))
        parts.append(Part(stack, origin, first_frame, n_flat, n_gray, shrinking))
        first_frame += stack.count
    if not parts:
        raise ValueError("it holds no images")
    return parts


def _read_bands(read: Callable[[Array], Array], n_bands: int, index: Array) -> Array:
    """Each band as an image."""
    pages, page = np.unique(index // n_bands, return_inverse=True)
    return read(pages)[page, :, :, index % n_bands, None]


def read_image(
    path: PathLike,
    *,
    color: bool = False,
    luminance: Luminance = "linear",
    key: str | None = None,
    axes: str | None = None,
) -> Image:
    """Read a file that holds one image.

    Parameters
    ----------
    path : path
    color, luminance, key, axes
        As in `load_images`.

    Returns
    -------
    (height, width) float32 array, or in color (height, width, channels)

    Examples
    --------
    >>> natimg.read_image(f"{skimage.data.data_dir}/coffee.png", color=True).shape
    (400, 600, 3)
    """
    images = load_images(path, color=color, luminance=luminance, key=key, axes=axes)
    if len(images) > 1:
        raise ValueError(f"{path} holds {len(images)} images: use load_images")
    return images[0]


def read_single(path: Path, what: str) -> Frames:
    """A file that must hold one image, which messages call `what`."""
    frames, *others = read_stored(path)[0]
    if others or len(frames.pixels) > 1:
        raise ValueError(f"{what} {path} holds several images, and must be one")
    return frames


def read_stored(
    path: Path, key: str | None = None, axes: str | None = None
) -> tuple[list[Frames], list[Path]]:
    """All that a file holds, in its own values and with its metadata; and the files it links to."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: give one file")
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    if is_video(path):
        raise ValueError(f"{path} is a video, which natimg does not write: save its frames as TIFF")
    with naming(path):
        stacks = open_file(path, Cache(0), ReadOptions(key, axes, to_write_back=True))
        n_values = sum(s.count * s.height * s.width * s.bands.count for s in stacks)
        if not n_values:
            raise ValueError("it holds no images")
        check_memory("reading it whole", n_values)
        linked_files = [linked for stack in stacks for linked in stack.linked_files]
        return [stack.read_all() for stack in stacks], linked_files


def load_in_own_colors(source: Source) -> ImageSet:
    """In color, unless all the images are gray."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".* image\(s\) are gray")
        images = load_images(source, color=True)
    return load_images(source) if images.is_gray else images
