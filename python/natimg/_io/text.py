"""A matrix of numbers in CSV or text, as NumPy, pandas, R, MATLAB and spreadsheets save it."""

import csv
import json
import re
from pathlib import Path

import numpy as np

from natimg._utils.types import Array

SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
_SEPARATORS = "\t;,"  # the first that the last line holds is the file's; without any, spaces are
_SKIPPED = re.compile(r"\s*($|%|#(?!N/A|[A-Z/0]+[!?]))")  # comments, but not a spreadsheet's #REF!
_VALUE = re.compile(r"\W?\d[\d\We]*|\W?(nan|n/?a|inf)", re.IGNORECASE)  # as against a label
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

Rows = dict[int, list[str]]  # the cells of each line, by its number


def read_matrix(path: Path) -> Array:
    rows = _without_labels(_split(path.read_bytes()))
    has_decimal_commas = any(
        "," in cell and not _THOUSANDS.fullmatch(cell) for cells in rows.values() for cell in cells
    )
    top, width = min(rows), len(rows[min(rows)])
    for line, cells in rows.items():
        if len(cells) != width:
            raise ValueError(f"line {line} has {len(cells)} values, and line {top} has {width}")
        for cell in cells:
            if not _NUMBER.fullmatch(cell):
                raise ValueError(f"line {line}: {cell!r} is not a plain number, such as -1234.5")
            if "," in cell and not has_decimal_commas:
                raise ValueError(f"line {line}: is the comma in {cell!r} a decimal point? Use '.'")
    return np.array([[float(cell.replace(",", ".")) for cell in cells] for cells in rows.values()])


def _split(content: bytes) -> Rows:
    """Empty lines, comments and empty cells at the end of a line are left out."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    lines = {n: line for n, line in enumerate(text.splitlines(), 1) if not _SKIPPED.match(line)}
    last_line = next(reversed(lines.values()), "").strip().rstrip(";")
    separator = next((mark for mark in _SEPARATORS if mark in last_line), " ")
    trimmed = (
        line.lstrip("\t" * (separator != "\t")).rstrip(separator + "; ") for line in lines.values()
    )
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True)
    return {n: [cell.strip() for cell in cells] for n, cells in zip(lines, reader) if any(cells)}


def _without_labels(rows: Rows) -> Rows:
    """Take off any title, header row and column of row names."""
    header: list[str] = []
    while rows and not any(map(_VALUE.fullmatch, rows[min(rows)])):
        header = rows.pop(min(rows))
    if not rows:
        raise ValueError("it holds no numbers")
    first, *others = rows.values()
    # Columns may be headed by their numbers, offsets or wavelengths, in even steps.
    if not header and others and _is_evenly_spaced(first if first[0] else first[1:]):
        has_whole_numbers = any(cell.isdigit() for cells in others for cell in cells[1:])
        if not first[0] or (len(first) > 2 and not has_whole_numbers):
            header = rows.pop(min(rows))
        elif _is_count(first, start=0) or (len(first) > 2 and _is_count(first, start=1)):
            raise ValueError(f"line {min(rows)} could be data or a header: give the columns names")
    column = [cells[0] for cells in rows.values()]
    is_numbered = len(column) > 2 and (_is_count(column, start=0) or _is_count(column, start=1))
    # The row names have an empty heading from pandas, and may have none from R.
    lacks_a_heading = len(header) == len(rows[min(rows)]) - 1 > 1
    if header[:1] == [""] or (lacks_a_heading and all(map(str.isdigit, column))):
        return {line: cells[1:] for line, cells in rows.items()}
    if is_numbered:
        raise ValueError("the first column may be the rows' numbers: delete it, or write 1 as 1.0")
    return rows


def _is_count(cells: list[str], start: int) -> bool:
    return len(cells) > 1 and cells == [str(start + step) for step in range(len(cells))]


def _is_evenly_spaced(cells: list[str]) -> bool:
    if not all(cell.removeprefix("-").isdecimal() for cell in cells):
        return False
    steps = set(np.diff(list(map(int, cells))).tolist())
    return _is_count(cells, start=0) or (len(cells) > 2 and len(steps) == 1 and steps != {0})
