"""What every reader returns, and the checks that hold whatever the format."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

MAX_POINTS = 100_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Geometry:
    """A mesh, or without triangles a cloud. Build one with `mesh` or `cloud`."""

    vertices: np.ndarray  # [n, 3], finite, in the file's own precision
    triangles: np.ndarray  # int [m, 3], indices into vertices


def cloud(points: ArrayLike) -> Geometry:
    """The finite rows of the first three columns. Organised scans mark gaps with NaN rows."""
    points = np.asarray(points)
    if points.dtype.kind not in "fiu":
        raise ValueError(f"holds values of type {points.dtype}, not real numbers")
    if not points.size:
        raise ValueError("holds no points")
    if points.ndim != 2 or points.shape[1] < 3:
        raise ValueError(f"has shape {list(points.shape)}, where a cloud has [points, 3] or wider")
    if len(points) == 3 and points.shape[1] > 16:
        raise ValueError(f"has shape {list(points.shape)}: transpose it, so that a row is a point")
    points = points[:, :3]
    if not (finite := np.isfinite(points)).all():
        points = points[finite.all(axis=1)]
    if not len(points):
        raise ValueError("holds no finite point")
    return Geometry(points, np.empty((0, 3), np.int64))


def mesh(vertices: np.ndarray, triangles: np.ndarray) -> Geometry:
    """A checked mesh; a cloud if there are no triangles."""
    if not len(triangles):
        return cloud(vertices)
    if triangles.min() < 0 or triangles.max() >= len(vertices):
        raise ValueError(f"a face index is out of range: there are {len(vertices)} vertices")
    if not np.isfinite(vertices).all():
        raise ValueError("a vertex of the mesh is not finite (NaN or infinity)")
    return Geometry(vertices, triangles)


def triangulate(polygons: Sequence[Sequence[int]]) -> np.ndarray:
    """Cuts each polygon into a fan of triangles around its first corner."""
    fans = [(p[0], p[i], p[i + 1]) for p in polygons for i in range(1, len(p) - 1)]
    return np.array(fans, np.int64).reshape(-1, 3)


def check_promise(promised: int, found: int, things: str) -> None:
    """Refuses a file that holds less than its header says."""
    if found < promised:
        raise ValueError(
            f"is truncated: the header promises {promised:,} {things} but the file holds {found:,}"
        )


def check_point_limit(promised: int) -> None:
    """For compressed formats, whose size on disk does not bound the memory that they take."""
    if promised > MAX_POINTS:
        raise ValueError(
            f"the header promises {promised:,} points, past the limit of {MAX_POINTS:,}"
        )
