"""natimg transform"""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import natcore
from natimg._base.files import replacing
from natimg._base.types import Array
from natimg._cli.inputs import check_output, open_data, open_layered, open_vectors, say
from natimg._data.tiles import Tiles

_ROWS_AT_ONCE = 16_384


def transform(arguments: Namespace) -> None:
    model = open_layered(arguments.model)
    network = model._network()
    layer: Any = arguments.layer or ("y2" if network.layer3 is None else "y3")
    paths: list[Path] = [arguments.out, *[arguments.places] * bool(arguments.places)]
    for path in paths:
        if path.suffix.lower() != ".npy":
            raise ValueError(f"{path} must end in .npy")
        check_output(path, *arguments.data)
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("--out and --places must be different files")
    batches: Iterable[tuple[Array, Array]]
    if model.patch_shape_ is None:
        vectors = open_vectors(arguments)
        count, batches = len(model._input(vectors)), _in_batches(vectors)
    else:
        images = open_data(arguments, model.n_features_in_, model.luminance_)
        batches = tiles = Tiles(images, model.patch_shape_, arguments.stride)
        count = tiles.count
    with ExitStack() as stack:
        files = [stack.enter_context(replacing(path)) for path in paths]
        for places, samples in batches:
            responses = natcore.forward(network, model._input(samples).read(), layer)
            for file, rows in zip(files, (responses, places)):
                _append(file, rows, count)
    say(arguments, f"saved {count:,} rows of {layer} to {arguments.out}")


def _in_batches(vectors: Array) -> Iterator[tuple[Array, Array]]:
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        rows = vectors[start : start + _ROWS_AT_ONCE]
        yield np.outer(start + np.arange(len(rows)), [1, 0, 0]), rows


def _append(file: BinaryIO, rows: Array, total: int) -> None:
    if not file.tell():
        header = {"descr": rows.dtype.str, "fortran_order": False, "shape": (total, rows.shape[1])}
        np.lib.format.write_array_header_1_0(file, header)
    file.write(rows.tobytes())
