"""Reads the lines above a text table, and works out how to read its rows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from data_prep.readers import columns, lines

COMMENT = ("#", "//", "%")
PADDING = ' \t\n,;"\0\x1a'

_MAX_PREAMBLE_LINES = 1000
_NAMED_ROWS = 8  # fewer lines of a word and three numbers are notes, such as an origin
_DELIMITERS = (";", ",", "\t", None)
_NUMBER = re.compile(
    r"[+-]?((\d+([.]\d*|,\d+)?|[.,]\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.I | re.ASCII
)


class Table(NamedTuple):
    delimiter: str | None  # None is any run of spaces and tabs
    columns: columns.Columns
    is_assumed: bool = False  # whether only their place makes these columns x, y and z
    is_indexed: bool = False  # whether each row starts with pandas' index
    numbered_line: bool = False  # whether it follows a line of 0,1,2, which may be a point
    width: int = 0  # the cells in a row
    heading: str = ""  # the header's line, which recurs in files that were joined


class _Header(NamedTuple):
    line: str
    names: list[str]
    delimiter: str | None
    columns: columns.Columns  # those that it names as coordinates


def find_table(text: Iterator[str], choice: str | None) -> tuple[Table, list[str], list[int]]:
    """The table, those of its lines that had to be read, and any count of points above it."""
    preamble: list[str] = []
    counts: list[int] = []
    header, numbered, named_rows = None, None, 0
    for line in text:
        if not (content := line.strip(PADDING)):
            continue
        if content.isdecimal():
            counts = [int(content)] if not (header and header.line[0] in PADDING) else []
        elif content.lower().startswith("ncols"):
            raise ValueError("is an ESRI grid of heights. Convert it to points, as x y z")
        elif not (header or numbered) and _numbers_its_columns(content):
            numbered = line
        elif not (header and _is_gap(line, header)):
            row = None if line.startswith(COMMENT) else _as_row(line, header)
            is_named = bool(row and not header and row[1][0] and not is_number(row[1][0]))
            named_rows = named_rows + 1 if is_named else 0
            if row and named_rows in (0, _NAMED_ROWS):
                start = len(preamble) - max(0, named_rows - 1)
                above = preamble[start - 1] if start else ""
                table = _layout(*row, header, above, numbered, choice)
                table = table._replace(width=len(row[1]), heading=header.line if header else "")
                damaged = [note for note in preamble[:start] if _resembles(note, row[1], table)]
                return table, [*damaged, *preamble[start:], line], counts
            header = _header(line, choice) or header
            preamble.append(line)
            if len(preamble) > _MAX_PREAMBLE_LINES:
                break
    raise ValueError("has no row of three numbers. Save it as text with a point on each line")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or (cell and lines.GAP.fullmatch(cell)))


def _numbers_its_columns(content: str) -> bool:
    """pandas heads unnamed columns 0,1,2."""
    cells = re.split(r"[,;]|\s+", content)
    return len(cells) >= 3 and cells == list(map(str, range(len(cells))))


def _names(line: str, delimiter: str | None) -> list[str]:
    line = re.sub(r"^\s*(#+|//|%+) *(\w+: )?", "", line)
    if delimiter is None:
        line = re.sub(r"\s(\(.*?\)|\[.*?\])", "", line)  # a unit is no name of its own
    return _trimmed(lines.split(line, delimiter))


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _header(line: str, choice: str | None) -> _Header | None:
    """What `line` announces, if it names the coordinates or the columns of the user's choice."""
    for delimiter in _DELIMITERS:
        names = _names(line, delimiter)
        if len(names) >= 3 and (found := columns.by_name(names, choice)):
            return _Header(line, names, delimiter, found)
    return None


def _is_gap(line: str, header: _Header) -> bool:
    """Whether it is a row with an empty coordinate."""
    cells = lines.split(line.rstrip("\n"), header.delimiter or " ")
    shift = len(cells) - len(header.names)
    if shift not in (0, 1) or (not header.delimiter and len(line.split()) >= len(header.names)):
        return False
    coordinates = [cells[column + shift * (not header.delimiter)] for column in header.columns]
    return "" in coordinates and all(not cell or is_number(cell) for cell in coordinates)


def _as_row(line: str, header: _Header | None) -> tuple[str | None, list[str]] | None:
    """The delimiter and the cells, if the line holds a point."""
    for delimiter in _DELIMITERS:
        cells = _trimmed(lines.split(line, delimiter))
        marks = "".join("n" if is_number(cell) else "w" if cell else "-" for cell in cells)
        is_announced = header and header.delimiter == delimiter
        if header and is_announced and all(marks[i : i + 1] == "n" for i in header.columns):
            return delimiter, cells
        # A name may come first. Tabs that pad the columns are split as spaces are.
        is_padded = delimiter == "\t" and "-" in marks
        if (re.match("w?nnn", marks) and not is_padded) or re.fullmatch("---n+", marks):
            return delimiter, cells
    return None


def _layout(
    delimiter: str | None,
    cells: list[str],
    header: _Header | None,
    above: str,
    numbered: str | None,
    choice: str | None,
) -> Table:
    table = header and _named_layout(delimiter, cells, header)
    if choice and (not table or (table.is_assumed and choice[0].isdecimal())):
        return Table(delimiter, columns.by_number(choice, len(cells)))
    if table:
        return table._replace(is_assumed=False) if choice else table
    if header and len(cells) > 3:  # with three, it is a title that mentions the axes
        raise ValueError(
            f"the line that mentions x, y and z has {len(header.names)} words but the rows have "
            f"{len(cells)} values. {columns.REMEDY}"
        )
    names = _names(above, delimiter)
    if above.startswith(COMMENT) or len(names) != len(cells) or any(map(is_number, names)):
        names = []  # a title
    is_indexed = bool(numbered and _starts_with_index(numbered, numbered.split(delimiter), cells))
    start = int(is_indexed or bool(cells[0] and not is_number(cells[0])))
    columns.check_unnamed_header(names[start:])
    first_three = (start, start + 1, start + 2)
    return Table(delimiter, first_three, True, is_indexed, bool(numbered and not is_indexed))


def _named_layout(delimiter: str | None, cells: list[str], header: _Header) -> Table | None:
    names, found = header.names, header.columns
    if len(names) == len(cells):
        return Table(delimiter, found, is_indexed=not names[0])
    if header.delimiter is None and _starts_with_index(header.line, names, cells):
        return Table(delimiter, tuple(column + 1 for column in found), is_indexed=True)
    if max(found) == 2:  # the other columns have no names, unless an unnamed one comes first
        return Table(delimiter, found, is_assumed=True)
    if header.delimiter and max(found) < len(cells) != len(names) + 1:
        return Table(delimiter, found)
    return None


def _starts_with_index(line: str, names: list[str], cells: list[str]) -> bool:
    """pandas leaves the index's name empty, whatever the separator."""
    named = sum(bool(name.strip()) for name in names)
    return line[0] in PADDING and cells[0].isdecimal() and len(cells) == named + 1


def _resembles(row: str, first: list[str], table: Table) -> bool:
    """Whether `row` is a damaged point, to be reported, rather than a title to pass over."""
    cells = lines.split(row, table.delimiter)
    if len(_trimmed(cells)) != len(first):
        return False
    return sum(bool(re.fullmatch(r"\W*\d[\W\d]*", cells[i])) for i in table.columns) >= 2
