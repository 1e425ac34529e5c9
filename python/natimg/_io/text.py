"""A matrix of numbers in CSV or text, as NumPy, pandas, R, MATLAB and spreadsheets save it."""

import csv
import json
import re
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from natimg._utils.types import Array

SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
_SEPARATORS = "\t;,"  # the first that the last line holds is the file's; without any, spaces are
_SKIPPED = re.compile(r"\s*($|%|#(?!N/A|[A-Z/0]+[!?]))")  # comments, but not a spreadsheet's #REF!
_VALUE = re.compile(r"\W?\d[\d\We]*|\W?(nan|n/?a|inf)", re.IGNORECASE)  # as against a label
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_MISSING = frozenset(["", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none"])
_LINES_SAMPLED, _CELLS_SAMPLED = 200, 2000
_FEWEST_NUMBERED = 12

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
    lines = {n: line for n, line in _lines(content).items() if not _SKIPPED.match(line)}
    separator = _separator(next(reversed(lines.values()), "").strip().rstrip(";"))
    trimmed = {
        number: line.lstrip("\t" * (separator != "\t")).rstrip(separator + "; ")
        for number, line in lines.items()
    }
    return {number: cells for number, cells in _cells(trimmed, separator).items() if any(cells)}


def _lines(content: bytes) -> dict[int, str]:
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:  # spreadsheets on Windows still save in this code page
        text = content.decode("cp1252", errors="replace")
    return dict(enumerate(text.splitlines(), 1))


def _separator(line: str) -> str:
    return next((mark for mark in _SEPARATORS if mark in line), " ")


def _cells(lines: dict[int, str], separator: str) -> Rows:
    reader = csv.reader(lines.values(), delimiter=separator, skipinitialspace=True)
    return {number: [cell.strip() for cell in cells] for number, cells in zip(lines, reader)}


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


# ---- Tables, which keep their labels and may have gaps ----


class Table(NamedTuple):
    values: Array  # with NaN where a cell is missing
    header: list[str]  # of the columns of values; it is empty if there is none
    labels: list[tuple[str, list[str]]]  # the heading and cells of each other column


def read_table(path: Path, label_heading: re.Pattern[str]) -> Table:
    """A column holds labels if it has text, numbers the rows, or has such a heading."""
    header, lines, cells = _with_header(_split_with_gaps(path.read_bytes()), label_heading)
    labels, kept = [], []
    for place, column in enumerate(cells.T):
        heading = header[place] if header else ""
        is_index = place == 0 and (header[:1] == [""] or _stands_out(column, cells[:, 1:]))
        if (
            is_index
            or label_heading.fullmatch(heading)
            or _is_text(column)
            or _numbers_rows(column)
        ):
            labels.append((heading, list(column)))
        elif heading or any(column) or (not header and place < cells.shape[1] - 1):
            kept.append(place)  # the others come from a separator at the end of each line
    if not kept:
        raise ValueError("it holds no numbers")
    values = _numbers(cells[:, kept], lines)
    if labels:  # each row says what it is, so an empty one holds no place
        is_filled = (cells != "").any(axis=1)
        values = values[is_filled]
        labels = [(heading, list(compress(texts, is_filled))) for heading, texts in labels]
    return Table(values, [header[place] for place in kept if header], labels)


def _split_with_gaps(content: bytes) -> Rows:
    """A line of empty cells is kept, since the lines after it would otherwise move up."""
    lines = {n: line for n, line in _lines(content).items() if line.strip(" ")}
    data = [n for n, line in lines.items() if not _SKIPPED.match(line)]
    if not data:
        raise ValueError("it holds no numbers")
    unquoted = [re.sub(r'"[^"]*"', "", lines[n]) for n in data[-_LINES_SAMPLED:]]
    marks = [mark for mark in _SEPARATORS if all(mark in line for line in unquoted[1:] or unquoted)]
    separator = _separator("".join(marks))
    rows = _cells({n: line.strip(" ") for n, line in lines.items()}, separator)
    width = len(rows[data[-1]])
    # NumPy writes the header as a comment, and a name may start as a comment does.
    kept = {
        n: cells
        for n, cells in rows.items()
        if n >= data[0] and (len(cells) == width or not _SKIPPED.match(lines[n]))
    }
    for n in [n for n in lines if n < data[0] and lines[n].strip()][-1:]:
        comment = _cells({n: lines[n].lstrip("#% ")}, separator)
        if len(comment[n]) == width and not _is_text(kept[data[0]]):
            kept = comment | kept
    while len(kept) > 1 and width > 2 and _is_title(kept[min(kept)]):
        del kept[min(kept)]
    return kept


def _is_title(cells: list[str]) -> bool:
    return not any(cells[1:]) and _is_text(cells) and "." not in cells[0][-5:-1]  # nor a file


def _with_header(rows: Rows, label_heading: re.Pattern[str]) -> tuple[list[str], list[int], Array]:
    """The header if there is one, and the numbers and cells of the other lines."""
    (top, first), *others = rows.items()
    width = len(others[0][1]) if others else len(first)
    for line, cells in others:
        if len(cells) != width:
            raise ValueError(
                f"line {line} has {len(cells)} cells, and line {others[0][0]} has {width}"
            )
    lines = [line for line, _ in others]
    body = np.array([cells for _, cells in others], object).reshape(len(others), width)
    if len(first) == width - 1:  # R leaves out the heading of the row names
        if len(set(body[:, 0])) < len(body):
            raise ValueError(f"line {top} lacks a heading, or the commas are decimal points")
        return ["", *first], lines, body
    if len(first) != width:
        raise ValueError(f"line {top} has {len(first)} cells, and line {lines[0]} has {width}")
    if others and _is_header(first, body, label_heading):
        return first, lines, body
    return [], [top, *lines], np.vstack([np.array(first, object), body])


def _is_header(first: list[str], body: Array, label_heading: re.Pattern[str]) -> bool:
    if any(_is_text([cell]) and not _is_text(column) for cell, column in zip(first, body.T)):
        return True
    if label_heading.fullmatch(first[0]) or _is_numbering(first) or _stands_out(first, body):
        return True
    has_row_names = _is_text(body[:, 0]) or _is_numbering(list(body[:, 0]))
    has_column_names = _is_numbering(first[1:]) or _stands_out(first[1:], body[:, 1:])
    return not first[0] and (has_row_names or has_column_names)


def _is_text(cells: Any) -> bool:
    """Most are words: a stray one among numbers is a mistake, to be reported as one."""
    given = [cell for cell in cells[:_LINES_SAMPLED] if cell.lower() not in _MISSING]
    return 2 * sum(not _NUMBER.fullmatch(cell) for cell in given) > len(given)


def _is_numbering(cells: list[str]) -> bool:
    return len(cells) > 3 and (_is_count(cells, start=0) or _is_count(cells, start=1))


def _numbers_rows(column: Array) -> bool:
    """In any order. A short column of spike counts may do so by chance."""
    return len(column) >= _FEWEST_NUMBERED and _is_numbering(sorted(sorted(column), key=len))


def _stands_out(cells: Any, others: Array) -> bool:
    """Distinct whole numbers beside fractions are identifiers."""
    sample = [cell for cell in others.flat[:_CELLS_SAMPLED] if _NUMBER.fullmatch(cell)]
    n_whole = sum(cell.lstrip("-").isdecimal() for cell in sample)
    are_distinct = len(set(cells)) == len(cells) > 1 and all(map(str.isdecimal, cells))
    return are_distinct and 20 * n_whole < len(sample)


def _numbers(cells: Array, lines: list[int]) -> Array:
    has_decimal_commas = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells.flat)

    def number(cell: str, line: int) -> float:
        if not _NUMBER.fullmatch(cell):
            if cell.lower() in _MISSING:
                return np.nan
            raise ValueError(f"line {line}: {cell!r} is not a plain number, such as -1234.5")
        if "," in cell and not has_decimal_commas:
            raise ValueError(f"line {line}: is the comma in {cell!r} a decimal point? Use '.'")
        return float(cell.replace(",", "."))

    values = np.empty(cells.shape)
    for place, line in enumerate(lines):
        values[place] = [number(cell, line) for cell in cells[place]]
    return values
