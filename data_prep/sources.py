"""Lists a folder, a zip or a tar archive alike, without the clutter that lies about in them."""

import contextlib
import dataclasses
import os
import re
import shutil
import tarfile
import tempfile
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from data_prep import readers
from data_prep.errors import UserError
from data_prep.files import File, blame, inside, open_zip, unpacked
from data_prep.readers import geometry

Name = tuple[str, ...]  # the parts of a path below the source
_Entry = tuple[str, File | None]  # a relative path, and its file unless it is a folder

_ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar(\.\w+)?|tgz|tbz2?|txz)$", re.I)
_HIDDEN = re.compile(r"\..*|__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN")
_PROSE = re.compile(r"(read[ _]?me.*|licen[cs]e|copying|changelog|credits|notes?)\.txt", re.I)


@dataclasses.dataclass(frozen=True)
class Source:
    path: Path
    files: dict[Name, File]  # sorted
    folders: set[Name]

    @property
    def title(self) -> str:
        """The same for a folder and its archive, and free of this machine's paths."""
        return _printable(_ARCHIVE_SUFFIX.sub("", self.path.resolve().name))

    def shapes(self) -> dict[Name, File]:
        """The files in a format that there is a reader for."""
        # Beside a .gltf, a .bin is its buffer and no scan.
        buffered = {name[:-1] for name, file in self.files.items() if file.suffix == ".gltf"}
        return {
            name: file
            for name, file in self.files.items()
            if file.suffix in readers.MODULES
            and not (file.suffix == ".bin" and name[:-1] in buffered)
        }

    def named(self, pattern: str) -> Iterator[tuple[re.Match[str], File]]:
        """The files, at any depth, whose own name matches a regular expression."""
        for name, file in self.files.items():
            if match := re.fullmatch(pattern, name[-1], re.I):
                yield match, file


def is_collection(path: Path) -> bool:
    """Whether `path` is a folder or named as an archive, rather than one shape's file."""
    return path.is_dir() or bool(_ARCHIVE_SUFFIX.search(path.name))


@contextlib.contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """Its files can be read until the context ends."""
    with contextlib.ExitStack() as stack:
        with blame(str(path)):
            if not path.exists():
                raise ValueError("there is no such folder or archive")
            if path.is_dir():
                entries = _walk(path)
            elif tarfile.is_tarfile(path):
                # A compressed tar has no random access, so the workers cannot read it in place.
                entries = _unpack_tar(
                    path, Path(stack.enter_context(tempfile.TemporaryDirectory()))
                )
            elif zipfile.is_zipfile(path):
                stack.callback(open_zip.cache_clear)
                entries = _list_zip(path)
            else:
                raise ValueError("is neither a folder nor a complete zip or tar archive")
            source = _index(path, entries)
        yield source


def _index(path: Path, entries: Iterable[_Entry]) -> Source:
    files: dict[Name, File] = {}
    folders: set[Name] = set()
    for relative, file in entries:
        name = tuple(part for part in _printable(relative).split("/") if part not in ("", "."))
        if not name or any(map(_HIDDEN.fullmatch, name)):
            continue
        folders.update(name[:depth] for depth in range(1, len(name) + (file is None)))
        if file and not _PROSE.fullmatch(name[-1]):
            files[name] = file
    return Source(path, dict(sorted(files.items())), folders)


def _printable(name: str) -> str:
    """Valid Unicode, with accents composed: macOS stores them as separate characters."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _walk(folder: Path, prefix: str = "", above: frozenset[Path] = frozenset()) -> Iterator[_Entry]:
    above |= {folder.resolve()}
    with blame(str(folder)):
        entries = list(os.scandir(folder))
    for entry in entries:
        if not Path(entry).is_dir():  # which, unlike the entry's own, is false for a broken link
            yield prefix + entry.name, File(entry.path, entry.path)
        # Links are followed, except in a circle.
        elif not _HIDDEN.fullmatch(entry.name) and Path(entry).resolve() not in above:
            yield prefix + entry.name, None
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", above)


def _list_zip(path: Path) -> Iterator[_Entry]:
    try:
        members = open_zip(str(path)).namelist()
    except UnicodeDecodeError as error:
        raise ValueError("its file names are not UTF-8. Unpack it, and pass the folder") from error
    for member in members:
        name = _inside(member)
        yield name, None if name.endswith("/") else File(f"{path}/{name}", str(path), member)


def _unpack_tar(path: Path, scratch: Path) -> Iterator[_Entry]:
    room = shutil.disk_usage(scratch).free
    with tarfile.open(path) as archive:
        for member in archive:
            name = _inside(member.name)
            with blame(f"{path}/{name}"):
                geometry.check_size(member.size)
            try:
                stream = archive.extractfile(member)  # follows a link only to another member
            except KeyError:
                raise ValueError(f"the member {name!r} points outside the archive") from None
            except RecursionError:
                raise ValueError(f"the member {name!r} is a link to itself") from None
            if stream is None:
                yield name, None
                continue
            if member.size > room:
                raise ValueError(f"does not fit in {scratch.parent}. Set TMPDIR to a larger disk")
            try:
                with stream, unpacked(scratch, name).open("wb") as target:
                    shutil.copyfileobj(stream, target)
                    room -= target.tell()
            except OSError as error:
                raise UserError(f"cannot unpack {path} into {scratch.parent}: {error}") from error
            yield name, File(f"{path}/{name}", str(scratch), name)


def _inside(member: str) -> str:
    return inside(member, f"the member {member!r}")
