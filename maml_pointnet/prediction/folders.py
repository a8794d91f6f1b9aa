"""Turns the paths that a command is given into files: folders, archives, and standard input."""

import contextlib
import io
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

from data_prep import folder, readers
from data_prep.errors import UserError
from data_prep.files import File
from data_prep.pipeline import ShapeFile
from data_prep.sources import is_collection, open_source
from maml_pointnet.prediction.classifier import FewShotClassifier
from maml_pointnet.runtime.progress import say


def paths(arguments: Iterable[str]) -> Iterator[Path]:
    """Yields each argument, and for "-" each line of standard input as it arrives."""
    for argument in arguments:
        lines: Iterable[str] = [argument]
        if argument == "-":
            lines = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape")
            lines = (line.removesuffix("\n") for line in lines if line.strip())
        yield from (Path(os.path.expanduser(line)) for line in lines)  # noqa: PTH111, as "~name" may be a file


def files(path: Path, stack: contextlib.ExitStack) -> list[File]:
    """Lists a scan, or the scans of a folder or archive, which stays open as long as `stack`."""
    if not is_collection(path):
        return [File(str(path), str(path))]
    source = stack.enter_context(open_source(path))
    shapes = source.shapes()
    if not shapes:
        raise UserError(f"{path} has no file that ends in one of {' '.join(readers.MODULES)}.")
    if others := [name[-1] for name in source.files if name not in shapes]:
        say(f"Note: ignoring {len(others)} files of other kinds, such as {', '.join(others[:3])}.")
    return list(shapes.values())


def all_files(arguments: Iterable[str], stack: contextlib.ExitStack) -> list[File]:
    return [file for path in paths(arguments) for file in files(path, stack)]


def fit(classifier: FewShotClassifier, path: Path) -> None:
    """Fits to a folder or archive that has a folder for each class."""
    with open_source(path) as source:
        layout = folder.find(source)
        examples, empty = cast(list[ShapeFile], layout.inputs), layout.faults
        if empty:
            raise UserError("\n  ".join(["add examples to these folders or remove them:", *empty]))
        classifier.fit([shape.file for shape in examples], [shape.class_name for shape in examples])
    if cut := len({*classifier.catalogue_.names} - {shape.file.shown for shape in examples}):
        say(f"Note: {cut} of the examples were cut out of scenes.")
