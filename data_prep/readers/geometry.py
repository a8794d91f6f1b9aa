"""What every reader is given and returns, and the checks that hold whatever the format."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

MAX_BYTES = 4 << 30
MAX_POINTS = 100_000_000


def _nothing_beside(name: str) -> bytes:
    raise ValueError(f"needs the file {name!r} beside it")


class Context(NamedTuple):
    """What a reader may need to know besides the bytes."""

    name: str = ""
    columns: str | None = None  # the user's choice of a table's x, y and z, such as "2,3,4"
    beside: Callable[[str], bytes] = _nothing_beside  # reads a file that this one refers to


@dataclasses.dataclass(frozen=True, eq=False)
class Geometry:
    """A mesh, or without triangles a cloud. Build one with `mesh` or `cloud`."""

    vertices: np.ndarray  # [n, 3], finite, in the file's own precision
    triangles: np.ndarray  # int [m, 3], indices into vertices
    up: str = "z"  # the axis that points up, unless the user names another
    kept: np.ndarray | None = None  # which of the input's rows the vertices are, if not all


def cloud(points: np.ndarray) -> Geometry:
    """The finite rows of [n, 3] points. Organised scans mark gaps with NaN rows."""
    if not points.size:
        raise ValueError("holds no points")
    kept = None
    if not (finite := np.isfinite(points)).all():
        points = points[kept := finite.all(axis=1)]
    if not len(points):
        raise ValueError("holds no finite point")
    return Geometry(points, np.empty((0, 3), np.int64), kept=kept)


def mesh(vertices: np.ndarray, triangles: np.ndarray) -> Geometry:
    """A checked mesh; a cloud if there are no triangles."""
    if not len(triangles):
        return cloud(vertices)
    check_indices(triangles, vertices)
    if not np.isfinite(vertices).all():
        finite = np.isfinite(vertices).all(axis=1)
        if not finite[triangles].all():
            raise ValueError("a vertex of a face is not finite (NaN or infinity)")
        return Geometry(vertices[finite], (np.cumsum(finite) - 1)[triangles], kept=finite)
    return Geometry(vertices, triangles)


def assemble(parts: Sequence[tuple[Geometry, np.ndarray]]) -> Geometry:
    """One geometry from parts, each with the [copies, 4, 4] transforms that place it."""
    check_point_limit(sum(len(at) * max(len(p.vertices), len(p.triangles)) for p, at in parts))
    vertices, triangles, count = [np.empty((0, 3))], [np.empty((0, 3), np.int64)], 0
    for part, places in parts:
        moved = part.vertices @ places[:, :3, :3].mT + places[:, None, :3, 3]
        starts = count + len(part.vertices) * np.arange(len(places))
        vertices.append(moved.reshape(-1, 3))
        triangles.append((part.triangles + starts[:, None, None]).reshape(-1, 3))
        count += len(vertices[-1])
    return mesh(np.concatenate(vertices), np.concatenate(triangles))


def check_indices(indices: np.ndarray, vertices: np.ndarray) -> None:
    if indices.size and (indices.min() < 0 or indices.max() >= len(vertices)):
        raise ValueError(f"a face index is out of range: there are {len(vertices)} vertices")


def check_promise(promised: int, found: int, things: str) -> None:
    """Refuses a file that holds less than its header says."""
    if found < promised:
        raise ValueError(
            f"is truncated: the header promises {promised:,} {things} but the file holds {found:,}"
        )


def check_point_limit(promised: int) -> None:
    """For formats whose size on disk does not bound the memory that they take."""
    if promised > MAX_POINTS:
        raise ValueError(
            f"promises {promised:,} points or faces, past the limit of {MAX_POINTS:,}. Thin it"
        )


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"its {size:,} bytes are past the size limit of {MAX_BYTES >> 30} GiB. Thin it first"
        )
