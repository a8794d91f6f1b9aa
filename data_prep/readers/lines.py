"""Lines of text to tables of numbers, in batches, for the text formats."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, TextIO

import numpy as np

# How spreadsheets and C libraries write "no value".
GAP = re.compile(r"|(?-i:NA)|[+-]?(nan\(\w*\)|1[.,]#(qnan|snan|ind|inf)\d*)", re.I)

_BATCH_LINES = 1 << 14
_BLOCK_CHARACTERS = 1 << 20


def decode(stream: BinaryIO) -> TextIO:
    # Numbers are ASCII, so a title or comment in another encoding does no harm.
    start = stream.read(4)
    stream.seek(-len(start), io.SEEK_CUR)
    return io.TextIOWrapper(stream, json.detect_encoding(start), errors="replace")


def blocks(text: TextIO) -> Iterator[str]:
    """Runs of whole lines, so that the loops over them are in C."""
    return iter(lambda: text.read(_BLOCK_CHARACTERS) + text.readline(), "")


def content_lines(text: TextIO) -> Iterator[str]:
    """The lines without `#` comments and blank ones."""
    bare = (re.sub(r"(?<!1\.)#.*", "", block) if "#" in block else block for block in blocks(text))
    return itertools.chain.from_iterable(filter(str.strip, block.split("\n")) for block in bare)


def batches(lines: Iterable[str]) -> Iterator[list[str]]:
    return map(list, itertools.batched(lines, _BATCH_LINES))


def split(line: str, delimiter: str | None) -> list[str]:
    """A line's cells. None splits at any run of spaces and tabs."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    if delimiter is None:
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def number(cell: str) -> float:
    """Also of a decimal comma, and NaN for a gap. Raises ValueError for anything else."""
    try:
        return float(cell.replace(",", ".").replace("_", "?"))  # Python allows 1_000
    except ValueError:
        if GAP.fullmatch(cell):
            return np.nan
        raise


def coordinates(
    lines: Iterable[str], columns: Sequence[int] = (0, 1, 2), delimiter: str | None = None
) -> np.ndarray:
    """Three columns of every line as float64, with NaN for a gap."""

    def parse(batch: list[str]) -> np.ndarray:
        table = None if delimiter else _fixed_point_table(batch)
        if table is not None and table.shape[1] > max(columns):
            return table[:, columns]
        try:
            return np.loadtxt(
                batch, usecols=columns, comments=None, ndmin=2, delimiter=delimiter, quotechar='"'
            )
        except ValueError:
            return np.array([parse_slowly(line) for line in batch])

    def parse_slowly(line: str) -> list[float]:
        try:
            cells = split(line, delimiter)
            return [number(cells[column]) for column in columns]
        except (ValueError, IndexError, csv.Error):
            raise ValueError(f"the line {quote(line)} lacks a numeric x, y or z") from None

    return np.concatenate([np.empty((0, 3)), *map(parse, batches(lines))])


def _fixed_point_table(rows: list[str]) -> np.ndarray | None:
    """Parses rows printed like "%.6f %.6f %.6f", as in ModelNet and ShapeNet; None for any other.

    Without its point each number is an integer, which parses five times as fast as a float. This is
    exact: the integer and the power of ten are both float64 values, so their quotient is the
    correctly rounded number.
    """
    text = "\n".join([*rows, ""]).encode()
    characters = np.frombuffer(text, np.uint8)
    ends, points = np.flatnonzero(characters <= ord(" ")), np.flatnonzero(characters == ord("."))
    width = len(ends) // len(rows)
    if not len(points) == len(ends) == width * len(rows):
        return None
    decimals = int(ends[0] - points[0]) - 1
    regular = (ends - points == decimals + 1).all()
    even_rows = (characters[ends[width - 1 :: width]] == ord("\n")).all()
    if not (regular and even_rows and 0 < decimals <= 15) or characters[points + 1].min() < ord(
        "0"
    ):
        return None
    try:
        table = np.fromstring(text.translate(None, b"."), np.int64, sep=" ").reshape(-1, width)
    except ValueError:
        return None
    exact = len(table) == len(rows) and table.min() > -(2**53) and table.max() < 2**53
    return table / 10**decimals if exact else None


def quote(line: str) -> str:
    return repr(line.strip()[:60])
