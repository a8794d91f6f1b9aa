"""Clouds as delimited text, a point on each line, as scanners and spreadsheets write them."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from data_prep.readers import columns, geometry, headers, lines

_ROWS_INSPECTED = 200
# A spreadsheet's row of totals would otherwise be one far point, and shrink all the others.
_TOTALS = re.compile(r"(sub|grand )?(totals?|sum)\b|end$", re.I)
_HALF_NUMBER = re.compile(r"(?m)\d,0\d+(,|$)")
_DECIMAL_COMMA = re.compile(r"\b0,|,(?!\d{3}\b)|\d{4}")
_HUNDREDS = re.compile(r"(?<![\d,])[1-9]\d\d(?![\d,])")


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    with lines.decode(stream) as text:
        table, first_lines, counts = headers.find_table(text, context.columns)
        rows = _rows(itertools.chain(first_lines, text), table, counts)
        sample = list(itertools.islice(rows, _ROWS_INSPECTED))
        _check_commas(sample, table.delimiter)
        rows = itertools.chain(sample, rows)
        if table.delimiter != ",":
            rows = (row.replace(",", ".") for row in rows)
        points = lines.coordinates(rows, table.columns, table.delimiter)
    columns.check_upright(len(points), table.width)
    geometry.check_promise(sum(counts), len(points), "points")
    if table.is_assumed:
        columns.check_first_three(points, _later_columns(sample, table))
    if table.numbered_line and _has_bare_integers(sample, table):
        points = np.vstack([[0, 1, 2], points])
    return geometry.cloud(points)


def _rows(text: Iterable[str], table: headers.Table, counts: list[int]) -> Iterator[str]:
    """The lines that hold points. A file with a count may have one before each scan."""
    for row in text:
        content = row.strip(headers.PADDING)
        if (
            not content
            or row.startswith(headers.COMMENT)
            or _TOTALS.match(content)
            or row == table.heading
        ):
            continue
        if content.isdecimal() and counts and table.columns[0] == 0:
            counts.append(int(content))
        elif not (content.isdecimal() and table.is_indexed):  # an index alone is a gap
            yield row.rstrip("\n") if table.delimiter else _filled(row.rstrip("\n"), table.width)


def _filled(row: str, width: int) -> str:
    """Marks the empty cells of a row that single spaces split, as pandas writes it."""
    if row.count(" ") == width - 1 and "" in (cells := row.split(" ")) and "\t" not in row:
        return " ".join(cell or "nan" for cell in cells)
    return row


def _check_commas(rows: list[str], delimiter: str | None) -> None:
    text = "\n".join(rows)
    if "." in text or "," not in text:
        return
    if delimiter == ",":  # a cell such as 05 is the second half of a number
        is_unclear = rows[0].count(",") >= 5 and bool(_HALF_NUMBER.search(text))
    else:  # whole numbers of up to three digits, beside others in groups of three
        is_unclear = not _DECIMAL_COMMA.search(text) and bool(_HUNDREDS.search(text))
    if is_unclear:
        raise ValueError(
            "has commas inside its numbers, whose meaning is not clear. Save it with decimal "
            "points, and without thousands separators"
        )


def _later_columns(rows: list[str], table: headers.Table) -> np.ndarray:
    """The numbers that follow the coordinates in every row."""
    cells = (lines.split(row, table.delimiter)[max(table.columns) + 1 :] for row in rows)
    later = [column for column in zip(*cells, strict=False) if any(map(headers.is_number, column))]
    numbers = [[lines.number(c) if headers.is_number(c) else 0 for c in column] for column in later]
    return np.reshape(numbers, (len(later), len(rows))).T


def _has_bare_integers(rows: list[str], table: headers.Table) -> bool:
    """If so, a first line of 0,1,2 is written like a point. pandas would write those as 0.0."""
    cells = (lines.split(row, table.delimiter)[column] for row in rows for column in table.columns)
    return any(cell.lstrip("-0").isdecimal() for cell in cells)
