"""One input file, on disk or inside a zip archive, and how its faults are reported."""

import contextlib
import dataclasses
import errno
import functools
import hashlib
import io
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import BinaryIO

from data_prep.errors import UserError
from data_prep.readers import geometry, lines

_UNREADABLE = "could not be read. It may be truncated, or an unusual variant. Export it again"


@dataclasses.dataclass(frozen=True, slots=True)
class File:
    """Small and picklable, so that a worker process can open the file for itself."""

    shown: str  # what messages call it
    path: str
    member: str | None = None  # its name in the zip at `path`, or in the tar unpacked there

    def __str__(self) -> str:
        return self.shown

    @property
    def suffix(self) -> str:
        return PurePath(self.shown).suffix.lower()

    @contextlib.contextmanager
    def open(self, allow_empty: bool = False) -> Iterator[BinaryIO]:
        """A stream of the bytes. Whatever fails while it is open is blamed on the file."""
        with blame(self.shown):
            if self.member is None or Path(self.path).is_dir():
                path = unpacked(Path(self.path), self.member) if self.member else Path(self.path)
                _check_size(path.stat().st_size, allow_empty)
                with path.open("rb") as stream:
                    yield stream
            else:
                archive = open_zip(self.path)
                try:
                    info = archive.getinfo(self.member)
                except KeyError:
                    raise ValueError("is not in the archive") from None
                _check_size(info.file_size, allow_empty)
                if info.flag_bits & 1:
                    raise ValueError("is encrypted. Unpack the archive, and pass the folder")
                yield io.BytesIO(archive.read(info))

    def beside(self, name: str) -> bytes:
        """The bytes of a file that this one refers to, in its own folder or below."""
        name = posixpath.normpath(inside(name, f"the file {name!r} that it refers to"))
        if self.member is None:
            other = File(f"{self}: its buffer {name}", str(Path(self.path).parent / name))
        else:
            member = posixpath.join(posixpath.dirname(self.member), name)
            other = File(f"{self}: its buffer {name}", self.path, member)
        with other.open() as stream:
            return stream.read()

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
        cause = "is a link to itself" if error.errno == errno.ELOOP else error.strerror
        raise UserError(f"{name}: {cause or _UNREADABLE}") from error
    except ValueError as error:
        raise UserError(f"{name}: {error}") from error
    except (KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a library written in Rust panics with no Exception
        raise UserError(f"{name}: {_UNREADABLE}") from error


def inside(name: str, title: str) -> str:
    """A relative path with forward slashes, which does not leave its folder."""
    name = name.replace("\\", "/")
    if ".." in name.split("/") or re.match(r"/|[A-Za-z]+:/", name):
        raise ValueError(f"{title} points outside its folder")
    return name


def unpacked(scratch: Path, member: str) -> Path:
    """Where a tar's member is put: never under a name that the archive chose."""
    return scratch / hashlib.sha256(member.encode(errors="surrogateescape")).hexdigest()


@functools.cache
def open_zip(path: str) -> zipfile.ZipFile:
    """Stays open, as listing a large archive takes longer than reading a member."""
    return zipfile.ZipFile(path, metadata_encoding="utf-8")


def _check_size(size: int, allow_empty: bool) -> None:
    if not size and not allow_empty:
        raise ValueError("the file is empty")
    geometry.check_size(size)
