"""Object File Format, the format of ModelNet."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from data_prep.readers import geometry, lines, polygons


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    with lines.decode(stream) as text:
        rows = lines.content_lines(text)
        num_vertices, num_faces = _counts(rows)
        vertices = lines.coordinates(itertools.islice(rows, num_vertices))
        geometry.check_promise(num_vertices, len(vertices), "vertices")
        triangles, found = [np.empty((0, 3), np.int64)], 0
        for faces in lines.batches(itertools.islice(rows, num_faces)):
            triangles.append(_triangles(vertices, faces))
            found += len(faces)
        geometry.check_promise(num_faces, found, "faces")
    return geometry.mesh(vertices, np.concatenate(triangles))


def _counts(rows: Iterator[str]) -> tuple[int, int]:
    first = next(rows, "")
    if not (header := re.fullmatch(r"\s*(?:ST)?C?N?C?OFF(.*)", first, re.IGNORECASE)):
        raise ValueError(f"starts with {lines.quote(first)}, not with OFF")
    # Many ModelNet40 files glue the counts to the keyword: "OFF490 518 0".
    line = header[1].strip() or next(rows, "")
    if not (counts := re.match(r"\s*(\d{1,18})\s+(\d{1,18})(\s|$)", line)):
        raise ValueError(f"has {lines.quote(line)} where the vertex and face counts belong")
    return int(counts[1]), int(counts[2])


def _triangles(vertices: np.ndarray, faces: list[str]) -> np.ndarray:
    # Nearly every mesh is all triangles, which NumPy parses in one call.
    with contextlib.suppress(ValueError):
        table = np.loadtxt(faces, np.int64, usecols=range(4), comments=None, ndmin=2)
        if (table[:, 0] == 3).all():
            return table[:, 1:]
    return polygons.triangulate(vertices, map(_polygon, faces))


def _polygon(face: str) -> list[int]:
    size, *fields = face.split()
    with contextlib.suppress(ValueError):
        corners = [int(field) for field in fields[: int(size)]]  # a colour may follow
        if len(corners) == int(size):
            return corners
    raise ValueError(f"the face {lines.quote(face)} is truncated, or not a count and its indices")
