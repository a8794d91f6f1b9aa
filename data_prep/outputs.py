"""The one rule for every file that a user names as an output.

It replaces only a file of the kind being written, never an input, and its extension does not lie.
"""

import dataclasses
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from data_prep.errors import UserError


@dataclasses.dataclass(frozen=True)
class Kind:
    title: str  # what messages call such a file
    suffixes: tuple[str, ...]  # with "" if a name may have none
    recognises: Callable[[Path], object]  # true for a file of this kind; may raise for another
    in_a_run: Callable[[Path], bool] | None = None  # for a kind that run folders hold too

    def check(
        self, name: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str] | None] = ()
    ) -> Path:
        """The path to write, or a UserError."""
        path = Path(name).expanduser()
        if path.is_dir():
            example = path / f"name{self.suffixes[0]}"
            raise UserError(f"{path} is a folder. Name a file, such as {example}.")
        if path.suffix.lower() not in self.suffixes:
            endings = " or ".join(filter(None, self.suffixes))
            raise UserError(f"{path} would be {self.title}, so its name must end in {endings}.")
        if self.in_a_run and self.in_a_run(path.resolve()):
            raise UserError(f"{path} is a run folder's own file. Choose another name.")
        # Replacing needs only the folder's permission, and would ignore that of the file.
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        for place in (folder, path):
            if place.exists() and not os.access(place, os.W_OK):
                raise UserError(f"{place} is read-only. Allow writing to it, or choose another.")
        if not path.exists():
            return path
        sources = (Path(source).expanduser() for source in inputs if source)
        if any(source.exists() and path.samefile(source) for source in sources):
            raise UserError(f"{path} is one of the inputs. Choose another name for the output.")
        if not path.is_file() or (path.stat().st_size and not self._holds(path)):
            raise UserError(
                f"{path} exists and is not {self.title}, so it is left as it is. "
                "Choose another name, or delete it first."
            )
        return path

    def _holds(self, path: Path) -> bool:
        try:
            return bool(self.recognises(path))
        except (UserError, OSError, ValueError, LookupError, TypeError):
            return False


def head(path: Path) -> bytes:
    """The start of a file, by which most kinds are known."""
    with path.open("rb") as stream:
        return stream.read(4096)
