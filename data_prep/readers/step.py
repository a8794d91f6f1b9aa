"""STEP parts and assemblies, meshed by OpenCASCADE through the `step` extra."""

import codecs
import contextlib
import dataclasses
import io
import os
import tempfile
from collections.abc import Iterator
from typing import IO, BinaryIO

from data_prep.readers import geometry, gltf


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    data = stream.read().removeprefix(codecs.BOM_UTF8)
    if b"ISO-10303-21" not in data[:1024] or b"END-ISO-10303-21" not in data[-1024:]:
        raise ValueError("is truncated or not STEP: it lacks the first or the last line")
    try:
        import cascadio
    except ModuleNotFoundError:
        raise ValueError(
            "reading STEP needs the step extra. Run `pip install cascadio`, or export it as STL"
        ) from None
    with tempfile.TemporaryFile() as remarks:
        with _printing_to(remarks):
            meshed = cascadio.load(data, tol_linear=0.01, tol_angular=0.2, tol_relative=True)
        remarks.seek(0)
        if b"Incorrect Syntax" in remarks.read():  # after which it goes on, without some faces
            raise ValueError("is damaged: some of its lines are not STEP. Export it again")
    if not meshed:
        raise ValueError("holds no surface that could be meshed. Export it as STL")
    return dataclasses.replace(gltf.read(io.BytesIO(meshed), context), up="z")


@contextlib.contextmanager
def _printing_to(file: IO[bytes]) -> Iterator[None]:
    """OpenCASCADE prints its remarks on standard output, where they would spoil a CSV."""
    saved = os.dup(1)
    try:
        os.dup2(file.fileno(), 1)
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
