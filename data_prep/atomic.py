"""Files that are either whole or absent."""

import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from data_prep.errors import UserError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream that becomes `path` once it is complete and on the disk."""
    target = path.resolve()  # a link keeps pointing at the new file
    partial = target.with_name(f".{target.name}.{secrets.randbits(64)}.partial")
    try:
        with explained(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("x+b") as stream:
                if target.exists():  # a private file stays private
                    shutil.copymode(target, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into a message."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"cannot write {path}: {error.strerror or error}. "
            "Make room or fix the path, then run the command again."
        ) from error


def remove_leftovers(path: Path) -> None:
    """Deletes what killed writers of `path` left. No other process may be writing it."""
    for partial in path.parent.glob(".*.partial"):
        if re.fullmatch(rf"\.{re.escape(path.name)}\.\d+\.partial", partial.name):
            partial.unlink()
