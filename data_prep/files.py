"""One input file, on disk or inside a zip archive, and how its faults are reported."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import BinaryIO

from data_prep.errors import UserError
from data_prep.readers import lines

MAX_BYTES = 4 << 30


@dataclasses.dataclass(frozen=True, slots=True)
class File:
    """Small and picklable, so that a worker process can open the file for itself."""

    shown: str  # what messages call it
    path: str
    member: str | None = None  # its name in the zip archive at `path`

    def __str__(self) -> str:
        return self.shown

    @property
    def suffix(self) -> str:
        return PurePath(self.shown).suffix.lower()

    @contextlib.contextmanager
    def open(self, allow_empty: bool = False) -> Iterator[BinaryIO]:
        """A stream of the bytes. Whatever fails while it is open is blamed on the file."""
        with blame(self.shown):
            if self.member is None:
                _check_size(Path(self.path).stat().st_size, allow_empty)
                with Path(self.path).open("rb") as stream:
                    yield stream
            else:
                archive = open_zip(self.path)
                _check_size(archive.getinfo(self.member).file_size, allow_empty)
                yield io.BytesIO(archive.read(self.member))

    def parse_text[Parsed](self, parse: Callable[[str], Parsed]) -> Parsed:
        """Applies `parse` to the whole of a small text file, such as a list of names."""
        with self.open(allow_empty=True) as stream, lines.decode(stream) as text:
            return parse(text.read())

    def digest(self) -> bytes:
        with self.open(allow_empty=True) as stream:
            return hashlib.sha256(stream.read()).digest()


@contextlib.contextmanager
def blame(name: str) -> Iterator[None]:
    """Turns any failure into a UserError that names the input and the cause."""
    try:
        yield
    except UserError:
        raise
    except MemoryError as error:
        raise UserError(f"{name}: does not fit in memory. Thin it, or make room") from error
    except OSError as error:
        raise UserError(f"{name}: {error.strerror or error}") from error
    except ValueError as error:
        raise UserError(f"{name}: {error}") from error
    except Exception as error:  # the format libraries raise all kinds on a damaged file
        raise UserError(f"{name}: is damaged or truncated ({error!r:.200})") from error


@functools.cache
def open_zip(path: str) -> zipfile.ZipFile:
    """Stays open, as listing a large archive takes longer than reading a member."""
    return zipfile.ZipFile(path, metadata_encoding="utf-8")


def _check_size(size: int, allow_empty: bool) -> None:
    if not size and not allow_empty:
        raise ValueError("the file is empty")
    if size > MAX_BYTES:
        raise ValueError(
            f"its {size:,} bytes are past the size limit of {MAX_BYTES >> 30} GiB. Thin it first"
        )
