"""natimg transform"""

import csv
import io
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

import natcore
from natimg._base.files import Outputs
from natimg._base.types import Array
from natimg._cli.inputs import open_data, open_layered, open_matrices, say
from natimg._cli.outputs import check_outputs
from natimg._data.tiles import Tiles
from natimg.analysis._layers import from_samples

_ROWS_AT_ONCE = 16_384
_SOURCE_COLUMNS = ("file", "frame", "row", "column")

# The file that an image came from, and its number there.
Locator = Callable[[int], tuple[Path | None, int]]


def transform(arguments: Namespace) -> None:
    model = open_layered(arguments.model)
    layer = arguments.layer or f"y{model._depth}"
    names = model._energy().names
    if layer not in names:
        raise ValueError(
            f"{arguments.model} has {model._depth} layers, and no output {layer}: "
            f"choose a number, or one of {', '.join(names)}"
        )
    forward = partial(natcore.forward, from_samples(model, layer))
    for path in (arguments.out, arguments.places):
        if path and path.suffix.lower() != ".npy":
            raise ValueError(f"{path} must end in .npy")
    check_outputs(arguments)
    batches: Iterable[tuple[Array, Array]]
    locate: Locator
    if model.patch_shape_ is None:
        matrices = open_matrices(arguments)
        starts = np.cumsum([0, *(len(model._input(matrix)) for matrix in matrices)])
        count, batches = int(starts[-1]), _in_batches(matrices, starts)
        locate = partial(_locate_row, arguments.data, starts)
    else:
        images = open_data(arguments, model.n_features_in_, model.luminance_)
        batches = tiles = Tiles(images, model.patch_shape_, arguments.stride)
        count, locate = tiles.count, lru_cache(1)(images.source)

    with Outputs() as outputs, ExitStack() as opened:
        out_file, places_file, sources_file = (
            opened.enter_context(outputs.open(path)) if path else None
            for path in (arguments.out, arguments.places, arguments.sources)
        )
        for places, samples in batches:
            responses = model._input(samples).evaluate(forward)
            for file, rows in ((out_file, responses), (places_file, places)):
                if file:
                    _append(file, rows, count)
            if sources_file:
                _append_sources(sources_file, places, locate)
    say(arguments, f"saved {count:,} rows of {layer} to {arguments.out}")


def _in_batches(matrices: list[Array], starts: Array) -> Iterator[tuple[Array, Array]]:
    """Each vector counts as an image of one tile."""
    for matrix, first in zip(matrices, starts):
        for start in range(0, len(matrix), _ROWS_AT_ONCE):
            rows = matrix[start : start + _ROWS_AT_ONCE]
            yield np.outer(first + start + np.arange(len(rows)), [1, 0, 0]), rows


def _locate_row(paths: list[Path], starts: Array, number: int) -> tuple[Path, int]:
    file = int(np.searchsorted(starts, number, "right")) - 1
    return paths[file].absolute(), number - int(starts[file])


def _append(file: BinaryIO, rows: Array, total: int) -> None:
    if not file.tell():
        header = {"descr": rows.dtype.str, "fortran_order": False, "shape": (total, rows.shape[1])}
        np.lib.format.write_array_header_1_0(file, header)
    file.write(rows.tobytes())


def _append_sources(file: BinaryIO, places: Array, locate: Locator) -> None:
    text = io.StringIO()
    table = csv.writer(text)
    if not file.tell():
        table.writerow(_SOURCE_COLUMNS)
    table.writerows((*locate(image), row, column) for image, row, column in places.tolist())
    file.write(text.getvalue().encode(errors="surrogateescape"))
