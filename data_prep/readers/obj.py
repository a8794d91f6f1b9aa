"""Wavefront OBJ, the format of ShapeNetCore. All objects are merged and materials ignored."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

from data_prep.readers import geometry, lines


def read(stream: BinaryIO) -> geometry.Geometry:
    vertices: list[str] = []
    polygons = []
    with lines.decode(stream) as text:
        for line in _joined(lines.content_lines(text)):
            keyword = line.split(maxsplit=1)[0]
            if keyword == "v":
                vertices.append(line)
            elif keyword == "f":
                polygons.append(_polygon(line, len(vertices)))
    return geometry.mesh(lines.coordinates(vertices, (1, 2, 3)), geometry.triangulate(polygons))


def _joined(rows: Iterator[str]) -> Iterator[str]:
    """A backslash continues a statement on the next line."""
    for row in rows:
        while row.endswith("\\") and (following := next(rows, None)):
            row = f"{row[:-1]} {following}"
        yield row


def _polygon(line: str, vertices_so_far: int) -> list[int]:
    with contextlib.suppress(ValueError):
        corners = [int(corner.partition("/")[0]) for corner in line.split()[1:]]
        if len(corners) >= 3:
            # Indices count from 1, or if negative back from the latest vertex.
            return [index + vertices_so_far if index < 0 else index - 1 for index in corners]
    raise ValueError(f"the face {lines.quote(line)} is truncated, or not a list of indices")
