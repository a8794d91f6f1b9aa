"""Clouds as delimited text, a point on each line, as scanners and spreadsheets write them."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from data_prep.readers import geometry, lines

_MAX_PREAMBLE_LINES = 1000
_NUMBER = re.compile(
    r"[+-]?((\d+([.]\d*|,\d+)?|[.,]\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.I | re.ASCII
)
_COMMENT = ("#", "//")
# A spreadsheet's row of totals would otherwise be one far point, and shrink all the others.
_TOTALS = re.compile(r"(sub|grand )?(totals?|sum)\b", re.I)
_PADDING = ' \t\n,;"'


@dataclasses.dataclass(frozen=True)
class _Table:
    delimiter: str | None  # None is any run of spaces and tabs
    columns: tuple[int, ...]
    maybe_numbered: bool = False  # whether an unnamed first column could be a row number


@dataclasses.dataclass(frozen=True)
class _Header:
    table: _Table
    width: int


def read(stream: BinaryIO) -> geometry.Geometry:
    with lines.decode(stream) as text:
        header, promised = None, 0
        preamble: list[str] = []
        for line in itertools.islice(text, _MAX_PREAMBLE_LINES):
            line = _name_numbered_columns(line)
            if table := _table_starting_at(line, header):
                damaged = [row for row in preamble if _resembles(row, line, table)]
                points = _points(itertools.chain(damaged, [line], text), table)
                geometry.check_promise(promised, len(points), "points")
                return geometry.cloud(points)
            if (content := line.strip(_PADDING)).isdecimal():
                promised = int(content)
            header = _header(line) or header
            preamble.append(line)
    raise ValueError(
        "has no row of three numbers. Save it as UTF-8 text with a point on each line, and name "
        "the columns x, y and z in a header row unless they come first"
    )


def _name_numbered_columns(line: str) -> str:
    """pandas heads unnamed columns 0,1,2, which would otherwise be read as a point."""
    cells = re.split("[,;\t]", line.rstrip().lstrip(",;\t"))
    if len(cells) < 3 or cells != list(map(str, range(len(cells)))):
        return line
    return re.sub(r"0(.)1(.)2", r"x\1y\2z", line, count=1)


def _points(rows: Iterable[str], table: _Table) -> np.ndarray:
    rows = (
        row.rstrip("\n")
        for row in rows
        if (content := row.lstrip(_PADDING))
        and not row.startswith(_COMMENT)
        and not _TOTALS.match(content)
    )
    if table.delimiter != ",":
        rows = (row.replace(",", ".") for row in rows)
    points = lines.coordinates(rows, table.columns, delimiter=table.delimiter, quotechar='"')
    if table.maybe_numbered and len(points) > 8 and (np.diff(points[:, 0]) == 1).all():
        raise ValueError("its first column counts the rows. Name x, y and z in a header row")
    return points


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _header(line: str) -> _Header | None:
    """The table that `line` announces by naming x, y and z, if it does."""
    line = re.sub(r"^\s*(#+|//) *(\w+: )?|\(.*?\)|\[.*?\]", "", line.lower())  # markers and units
    for delimiter in (";", ",", "\t", None):
        names = [re.findall("[a-z]+", cell) for cell in _split(line, delimiter)]
        columns = {axis: _column(axis, names) for axis in "xyz"}
        if min(columns.values()) >= 0 and len(set(columns.values())) == 3:
            return _Header(_Table(delimiter, tuple(columns.values())), len(names))
    return None


def _column(axis: str, names: list[list[str]]) -> int:
    """The plainest name with `axis` as a word: "x" before "pos_x", which is before "normal_x"."""
    ranked = [("normal" in name, len(name), i) for i, name in enumerate(names) if axis in name]
    return min(ranked)[-1] if ranked else -1


def _table_starting_at(line: str, header: _Header | None) -> _Table | None:
    """How to read the rows, if `line` is the first of them."""
    if line.startswith(_COMMENT):
        return None
    if header and header.table.delimiter and _holds_point(line, header.table):
        return header.table
    for delimiter in (";", ",", None):
        width = len(_split(line.rstrip(_PADDING), delimiter))
        unnamed = _Table(delimiter, (0, 1, 2), maybe_numbered=width > 3)
        if header and (header.width == width or max(header.table.columns) == 2):
            if _holds_point(line, named := _Table(delimiter, header.table.columns)):
                return named
        elif _holds_point(line, unnamed):
            # Words that do not match the columns may be a title, or names with spaces in them.
            if header and width > 3:
                raise ValueError(
                    f"the line that mentions x, y and z has {header.width} words but the rows "
                    f"have {width} values. Give each column one name, or remove that line"
                )
            return unnamed
    return None


def _resembles(row: str, first: str, table: _Table) -> bool:
    """Whether `row` is a damaged point, to be reported, rather than a title to pass over."""
    cells = _split(row, table.delimiter)
    if len(cells) != len(_split(first, table.delimiter)):
        return False
    return sum(bool(re.fullmatch(r"\W*\d[\W\d]*", cells[i])) for i in table.columns) >= 2


def _holds_point(line: str, table: _Table) -> bool:
    cells = _split(line, table.delimiter)
    return all(i < len(cells) and _NUMBER.fullmatch(cells[i].strip('"')) for i in table.columns)
