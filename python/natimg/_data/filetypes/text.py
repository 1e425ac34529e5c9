"""A matrix of numbers in CSV or text, as NumPy, pandas, R, MATLAB and spreadsheets save it."""

import csv
import json
import re
from pathlib import Path

import numpy as np

from natimg._base.types import Array

SUFFIXES = (".csv", ".tsv", ".txt")
_SEPARATORS = "\t;,"  # the first that the last line holds is the file's; without any, spaces are
_NUMBER = re.compile(r"[-+]?[.,]?\d.*|[-+]?(nan|inf)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SHORTEST_COUNT = 3  # a shorter 0, 1, ... is too likely to be data

Rows = dict[int, list[str]]  # the cells of each line, by its number


def read_matrix(path: Path) -> Array:
    rows = _without_labels(_split(path.read_bytes()))
    with_commas = [(line, cell) for line, cells in rows.items() for cell in cells if "," in cell]
    if with_commas and all(_THOUSANDS.fullmatch(cell) for _, cell in with_commas):
        line, cell = with_commas[0]
        raise ValueError(f"line {line}: is the comma in {cell!r} a decimal point? Use '.', or none")
    first_line = min(rows)
    matrix = np.empty((len(rows), len(rows[first_line])))
    for values, (line, cells) in zip(matrix, rows.items()):
        if len(cells) != len(values):
            raise ValueError(
                f"line {line} has {len(cells)} values, and line {first_line} has {len(values)}"
            )
        try:
            values[:] = [float(cell.replace(",", ".")) for cell in cells]
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
    return matrix


def _split(content: bytes) -> Rows:
    """Empty lines, comments and empty cells at the end of a line are left out."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    lines = {n: line for n, line in enumerate(text.splitlines(), 1) if re.match(r"\s*[^#\s]", line)}
    last_line = next(reversed(lines.values()), "").strip()
    separator = next((mark for mark in _SEPARATORS if mark in last_line), " ")
    reader = csv.reader(
        (line.rstrip(separator + " ") for line in lines.values()),
        delimiter=separator,
        skipinitialspace=True,
    )
    return {n: [cell.strip() for cell in cells] for n, cells in zip(lines, reader) if any(cells)}


def _without_labels(rows: Rows) -> Rows:
    """Take off any title, header row and column of row names."""
    header: list[str] = []
    while rows and not any(map(_NUMBER.fullmatch, rows[min(rows)])):
        header = rows.pop(min(rows))
    if not rows:
        raise ValueError("it holds no numbers")
    first, *others = rows.values()
    if not header and others:
        # pandas numbers the columns that have no names. Among fractions, those numbers stand out.
        has_fractions = any(re.search("[.,]", cell) for cells in others for cell in cells)
        if first == ["", *_count(0, len(first) - 1)] or (_is_count(first, 0) and has_fractions):
            header = rows.pop(min(rows))
        elif _is_count(first, 0):
            raise ValueError(f"line {min(rows)} could be data or a header: give the columns names")
    # The row names have an empty heading from pandas, and may have none from R.
    if header and (not header[0] or len(header) == len(rows[min(rows)]) - 1 > 1):
        return {line: cells[1:] for line, cells in rows.items()}
    column = [cells[0] for cells in rows.values()]
    if _is_count(column, 0) or _is_count(column, 1):
        raise ValueError(
            f"the first column, from line {min(rows)}, could be data or the rows' numbers: "
            "delete it, or write its values as 1.0, 2.0 and so on"
        )
    return rows


def _count(start: int, length: int) -> list[str]:
    return [str(start + step) for step in range(length)]


def _is_count(cells: list[str], start: int) -> bool:
    return len(cells) >= _SHORTEST_COUNT and cells == _count(start, len(cells))
