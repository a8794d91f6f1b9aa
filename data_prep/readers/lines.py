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
    return itertools.chain.from_iterable(
        filter(str.strip, re.sub("#.*", "", block).split("\n")) for block in blocks
    )


def batches(lines: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(lines)
    return iter(lambda: list(itertools.islice(remaining, _BATCH_LINES)), [])


def coordinates(
    lines: Iterable[str], columns: Sequence[int] = (0, 1, 2), **dialect: Any
) -> np.ndarray:
    """Three columns of every line as float64. `dialect` goes to `numpy.loadtxt`."""

    def parse(batch: list[str]) -> np.ndarray:
        try:
            return np.loadtxt(batch, usecols=columns, comments=None, ndmin=2, **dialect)
        except ValueError:
            if len(batch) == 1:
                raise ValueError(f"the line {quote(batch[0])} lacks a numeric x, y or z") from None
        # Halving finds the faulty line, which NumPy's message only numbers within the batch.
        half = len(batch) // 2
        return np.concatenate([parse(batch[:half]), parse(batch[half:])])

    return np.concatenate([np.empty((0, 3)), *map(parse, batches(lines))])


def quote(line: str) -> str:
    return repr(line.strip()[:60])
