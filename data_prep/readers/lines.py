"""Lines of text to tables of numbers, in batches, for the three text formats."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, TextIO

import numpy as np

_BATCH_LINES = 1 << 16
_BLOCK_CHARACTERS = 1 << 20


def decode(stream: BinaryIO) -> TextIO:
    # Numbers are ASCII, so a title or comment in another encoding does no harm.
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")


def content_lines(text: TextIO) -> Iterator[str]:
    """The lines without `#` comments and blank ones. Works on blocks, to loop in C."""
    blocks = iter(lambda: text.read(_BLOCK_CHARACTERS) + text.readline(), "")
    bare = (re.sub("#.*", "", block) if "#" in block else block for block in blocks)
    return itertools.chain.from_iterable(filter(str.strip, block.split("\n")) for block in bare)


def batches(lines: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(lines)
    return iter(lambda: list(itertools.islice(remaining, _BATCH_LINES)), [])


def coordinates(
    lines: Iterable[str], columns: Sequence[int] = (0, 1, 2), **dialect: Any
) -> np.ndarray:
    """Three columns of every line as float64. `dialect` goes to `numpy.loadtxt`."""

    def parse(batch: list[str]) -> np.ndarray:
        table = None if dialect.get("delimiter") else _fixed_point_table(batch)
        if table is not None and table.shape[1] > max(columns):
            return table[:, columns]
        try:
            return np.loadtxt(batch, usecols=columns, comments=None, ndmin=2, **dialect)
        except ValueError:
            if len(batch) == 1:
                raise ValueError(f"the line {quote(batch[0])} lacks a numeric x, y or z") from None
        # Halving finds the faulty line, which NumPy's message only numbers within the batch.
        half = len(batch) // 2
        return np.concatenate([parse(batch[:half]), parse(batch[half:])])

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
