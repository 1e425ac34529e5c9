"""Recording where each of a command's results came from."""

import csv
import io
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from natimg._utils.array_file import start_array
from natimg._utils.files import Outputs
from natimg._utils.types import Array

# The file that an image came from, and its number there.
Locator = Callable[[int], tuple[Path | None, int]]


class SourceTable:
    """A CSV file whose columns are a file, a frame, and any that are named here."""

    def __init__(self, file: BinaryIO, locate: Locator, *columns: str) -> None:
        self._file, self._locate = file, locate
        self._write([("file", "frame", *columns)])

    def add(self, rows: Iterable[Sequence[Any]]) -> None:
        """Each starts with an image's number."""
        self._write((*self._locate(number), *rest) for number, *rest in rows)

    def _write(self, rows: Iterable[Sequence[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        self._file.write(text.getvalue().encode(errors="surrogateescape"))


@contextmanager
def row_files(
    arguments: Namespace, count: int, locate: Locator
) -> Iterator[tuple[BinaryIO, Callable[[Array], None]]]:
    """The file of --out, and a function that takes tiles' images, rows and columns, in order, for
    --places and --sources."""
    with Outputs() as outputs, ExitStack() as opened:
        out = opened.enter_context(outputs.open(arguments.out))
        places_file = table = None
        if arguments.places:
            places_file = opened.enter_context(outputs.open(arguments.places))
            start_array(places_file, (count, 3), np.dtype(np.int64))
        if arguments.sources:
            sources_file = opened.enter_context(outputs.open(arguments.sources))
            table = SourceTable(sources_file, locate, "row", "column")

        def add_places(places: Array) -> None:
            if places_file:
                places_file.write(places.astype(np.int64).tobytes())
            if table:
                table.add(places.tolist())

        yield out, add_places
