"""Wavefront OBJ, the format of ShapeNetCore. All objects are merged and materials ignored."""

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO

from data_prep.readers import geometry, lines, polygons


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    rows: list[str] = []
    faces = []
    stream.seek(-1, os.SEEK_END)
    ends_whole, line = stream.read() in b"\r\n\0", ""
    stream.seek(0)
    with lines.decode(stream) as text:
        for line in _joined(lines.content_lines(text)):
            keyword = line.split(maxsplit=1)[0]
            if keyword == "v":
                rows.append(line)
            elif keyword == "f":
                faces.append(_polygon(line, len(rows)))
    if not ends_whole and line.startswith("f ") and len(faces[-1]) < 3:
        raise ValueError(f"is truncated in its last face, {lines.quote(line)}")
    vertices = lines.coordinates(rows, (1, 2, 3))
    return geometry.mesh(vertices, polygons.triangulate(vertices, faces))


def _joined(rows: Iterator[str]) -> Iterator[str]:
    """A backslash continues a statement on the next line."""
    for row in rows:
        while row.endswith("\\") and (following := next(rows, None)):
            row = f"{row[:-1]} {following}"
        yield row


def _polygon(line: str, vertices_so_far: int) -> list[int]:
    with contextlib.suppress(ValueError):
        corners = [int(corner.partition("/")[0]) for corner in line.split()[1:]]
        # Indices count from 1, or if negative back from the latest vertex.
        return [index + vertices_so_far if index < 0 else index - 1 for index in corners]
    raise ValueError(f"the face {lines.quote(line)} is not a list of indices")
