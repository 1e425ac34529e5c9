"""natimg transform"""

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from tqdm import tqdm

import natcore
from natimg._cli.inputs import open_data_for, open_matrices, open_model, say
from natimg._cli.outputs import check_new_folder, check_outputs
from natimg._cli.sources import Locator, SourceTable, row_files
from natimg._data.frame_source import frame_source_in, scenes_of
from natimg._data.image_set import ImageSet
from natimg._data.places import why_left_out
from natimg._models.energy_model import EnergyModel
from natimg._models.fitted import image_geometry
from natimg._models.sliding_window import (
    SMALLER,
    SlidingWindow,
    check_pooling,
    check_sliding,
    sliding_window,
)
from natimg._utils.array_file import start_array, write_box
from natimg._utils.files import Outputs, with_ending
from natimg._utils.limits import check_disk
from natimg._utils.types import Array

_ROWS_AT_ONCE = 16_384
_LONGEST_STEM = 50  # letters, of up to four bytes

# A run of images or a shot, with the window that slides over it.
Scenes = list[tuple[range, SlidingWindow]]


def transform(arguments: Namespace) -> None:
    model = open_model(arguments.model)
    stack = model.to_stack(arguments.layer)
    _settle_arguments(arguments)
    if _wants_tiles(arguments) and model.geometry_ is None:
        saved = _save_vectors(arguments, model, stack)
    else:
        saved = _save_for_images(arguments, model, stack)
    say(arguments, f"saved {saved} of {stack.names[-1]} to {arguments.out}")


def _wants_tiles(arguments: Namespace) -> bool:
    return not arguments.maps and arguments.grid is None


def _settle_arguments(arguments: Namespace) -> None:
    if arguments.stride is not None:
        check_sliding(arguments.stride, arguments.padding)
    if arguments.grid is not None:
        arguments.pooling = arguments.pooling or "mean"
        check_pooling(arguments.grid, arguments.pooling)
        beside = with_ending(arguments.out.with_suffix(""), ".sources.csv")
        arguments.sources = arguments.sources or beside
    elif arguments.pooling:
        raise ValueError("--pooling needs --grid")
    if arguments.places and not _wants_tiles(arguments):
        raise ValueError("--places is for tiles, and cannot go with --maps or --grid")
    if arguments.maps:
        if arguments.sources:
            raise ValueError("--maps writes sources.csv in its folder, so leave out --sources")
        check_new_folder(arguments)
        return
    for path in (arguments.out, arguments.places):
        if path and path.suffix.lower() != ".npy":
            raise ValueError(f"{path} must end in .npy")
    check_outputs(arguments)


# ---- Models of vectors ----


def _save_vectors(arguments: Namespace, model: EnergyModel, stack: natcore.Stack) -> str:
    """Each vector counts as an image of one tile."""
    matrices = open_matrices(arguments)
    starts = np.cumsum([0, *(len(model.as_rows(matrix)) for matrix in matrices)])
    locate = partial(_locate_row, arguments.data, starts)
    with row_files(arguments, int(starts[-1]), locate) as (file, add_places):
        start_array(file, (starts[-1], stack.n_outputs), stack.dtype)
        for matrix, first in zip(matrices, starts):
            for start in range(0, len(matrix), _ROWS_AT_ONCE):
                rows = model.as_rows(matrix[start : start + _ROWS_AT_ONCE])
                file.write(rows.evaluate(partial(natcore.forward, stack)).data)
                add_places(np.outer(first + start + np.arange(len(rows)), [1, 0, 0]))
    return f"{starts[-1]:,} rows"


def _locate_row(paths: list[Path], starts: Array, number: int) -> tuple[Path, int]:
    file = int(np.searchsorted(starts, number, "right")) - 1
    return paths[file].absolute(), number - int(starts[file])


# ---- Models of images ----


def _save_for_images(arguments: Namespace, model: EnergyModel, stack: natcore.Stack) -> str:
    images = open_data_for(model, arguments, arguments.model)
    scenes = _scenes(arguments, model, stack, images)
    total = sum(sliding.n_windows for _, sliding in scenes)
    if arguments.grid is None:
        check_disk(arguments.out, sum(sliding.n_bytes for _, sliding in scenes), f": {SMALLER}")
    save = _save_tiles if _wants_tiles(arguments) else _save_maps if arguments.maps else _save_grid
    with tqdm(total=total, unit=" windows", unit_scale=True, disable=arguments.quiet) as bar:
        counted = [(numbers, replace(sliding, advance=bar.update)) for numbers, sliding in scenes]
        return save(arguments, counted, lru_cache(1)(images.source))


def _scenes(
    arguments: Namespace, model: EnergyModel, stack: natcore.Stack, images: ImageSet
) -> Scenes:
    """Those that are large enough."""
    patch = image_geometry(model)
    strides = patch.sides if _wants_tiles(arguments) and not stack.is_convolutional else (1, 1)
    if arguments.stride is not None:
        strides = arguments.stride, arguments.stride
    scenes, n_small = [], 0
    for numbers in scenes_of(images, patch):
        frame_source = frame_source_in(images, numbers, patch)
        sliding = sliding_window(
            stack, patch, frame_source, strides, arguments.padding, model.preprocessing_
        )
        if sliding.n_windows:
            scenes.append((numbers, sliding))
        else:
            n_small += len(numbers)
    if n_small:
        problem = f"{n_small} of {len(images)} image(s) are {why_left_out(patch)}"
        if not scenes:
            raise ValueError(problem)
        warnings.warn(f"{problem}: left out", stacklevel=1)
    return scenes


def _firsts(numbers: range, sliding: SlidingWindow) -> range:
    """The images that get maps or a vector of their own: each picture, or a shot's first."""
    return numbers if sliding.patch.frames == 1 else numbers[:1]


def _save_tiles(arguments: Namespace, scenes: Scenes, locate: Locator) -> str:
    count, stack = sum(sliding.n_windows for _, sliding in scenes), scenes[0][1].stack
    with row_files(arguments, count, locate) as (file, add_places):
        start = start_array(file, (count, stack.n_outputs), stack.dtype)
        for numbers, sliding in scenes:
            _write_as_rows(file, start, sliding)
            start += sliding.n_bytes
            if arguments.places or arguments.sources:
                _list_tiles(numbers, sliding, add_places)
    return f"{count:,} rows"


def _write_as_rows(file: BinaryIO, start: int, sliding: SlidingWindow) -> None:
    for windows, maps in sliding.pieces():
        corner = [*(some.start for some in windows), 0]
        write_box(file, start, (*sliding.places, len(maps)), corner, np.moveaxis(maps, 0, -1))


def _list_tiles(
    numbers: range, sliding: SlidingWindow, add_places: Callable[[Array], None]
) -> None:
    for first in range(0, sliding.n_windows, _ROWS_AT_ONCE):
        some = np.arange(first, min(first + _ROWS_AT_ONCE, sliding.n_windows))
        counted = np.transpose(np.unravel_index(some, sliding.places))
        add_places(counted * (1, *sliding.strides) - sliding.margins + (numbers[0], 0, 0))


def _save_grid(arguments: Namespace, scenes: Scenes, locate: Locator) -> str:
    count, stack = sum(len(_firsts(*scene)) for scene in scenes), scenes[0][1].stack
    with (
        Outputs() as outputs,
        outputs.open(arguments.out) as file,
        outputs.open(arguments.sources) as sources,
    ):
        table = SourceTable(sources, locate)
        start_array(file, (count, stack.n_outputs * arguments.grid**2), stack.dtype)
        for numbers, sliding in scenes:
            for rows in sliding.pooled(arguments.grid, arguments.pooling):
                file.write(rows.tobytes())
            table.add([number] for number in _firsts(numbers, sliding))
    return f"{count:,} rows, listed in {arguments.sources},"


def _save_maps(arguments: Namespace, scenes: Scenes, locate: Locator) -> str:
    count = 0
    with Outputs() as outputs:
        outputs.make_folder(arguments.out)
        with outputs.open(arguments.out / "sources.csv") as sources:
            table = SourceTable(sources, locate, "maps")
            for number, sliding in _one_by_one(scenes):
                stem = Path(locate(number)[0] or "").stem[:_LONGEST_STEM]
                name = f"{count:06}-{stem}.npy"
                with outputs.open(arguments.out / name) as file:
                    sliding.to_file(file)
                table.add([(number, name)])
                count += 1
    return f"{count:,} files of maps"


def _one_by_one(scenes: Scenes) -> Iterator[tuple[int, SlidingWindow]]:
    for numbers, sliding in scenes:
        if sliding.patch.frames > 1:
            yield numbers[0], sliding
            continue
        for frame, number in enumerate(numbers):
            yield number, replace(sliding, frame_source=sliding.frame_source.only(frame))
