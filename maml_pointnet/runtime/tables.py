"""Writes every table, as Markdown or CSV, so that a user's names stay text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

# Where a spreadsheet would start a formula. In many locales it splits lines at semicolons.
FORMULA = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])")
# An underscore inside a word is plain. The last two would start a link.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.I)


class Number(str):
    """A formatted figure, whose minus sign starts no formula."""


def path(name: str) -> str:
    """With "./" a path that starts like a formula is text, and still the same path."""
    return "./" * bool(FORMULA.match(name)) + name


def write_csv(stream: TextIO, *cells: str) -> None:
    """Writes one line."""
    safe = (cell if isinstance(cell, Number) else FORMULA.sub(r"\1'", cell) for cell in cells)
    csv.writer(stream, lineterminator="\n").writerow(safe)


def markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def markdown_table(header: Sequence[str], *body: Sequence[str]) -> str:
    return "\n".join(map(_markdown_row, (header, ["---"] * len(header), *body)))


def print_header(*cells: str) -> None:
    """Starts a Markdown table whose rows come one by one."""
    print("\n" + markdown_table(cells))


def print_row(*cells: str) -> None:
    print(_markdown_row(cells), flush=True)


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(markdown_text, cells))} |"
