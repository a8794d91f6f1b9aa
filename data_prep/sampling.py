"""Geometry to a normalised cloud of at most ROWS points in random order.

Every random choice depends on the seed and on where points lie in the shape, never on their place
in the file. So point order, face order, unit and offset do not change the result, and rounding the
coordinates changes only the few points that it carries across a boundary.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from data_prep.errors import UserError
from data_prep.readers.geometry import Geometry
from data_prep.store import ROWS

UP_AXES = ("z", "y")
METHODS = ("area", "vertices")

# Irrational ratios, so that the points of a regular grid do not tie along this direction.
_OBLIQUE = np.sqrt([[2.0], [3.0], [5.0]])
_CHUNK = 1 << 16
# Points are strays if at most this share of a cloud makes it over this many times as large.
_STRAY_SHARE, _STRAY_FACTOR = 0.01, 10


@dataclasses.dataclass(frozen=True)
class Sampling:
    up: str = "z"  # the axis that points up in the input
    method: str = "area"  # how a mesh becomes points
    seed: int = 0

    def __post_init__(self) -> None:
        if self.up not in UP_AXES or self.method not in METHODS or self.seed < 0:
            raise UserError(
                f"up is {self.up!r}, sampling {self.method!r} and seed {self.seed}. They must be "
                f"one of {UP_AXES}, one of {METHODS}, and at least 0."
            )


def sample(geometry: Geometry, sampling: Sampling) -> np.ndarray:
    """float32 [at most ROWS, 3]: z-up, centred on its centroid and scaled to the unit sphere."""
    rng = np.random.default_rng(sampling.seed)
    vertices, triangles = geometry.vertices, geometry.triangles
    if len(triangles) and sampling.method == "area":
        xyz = _sample_surface(_z_up(vertices, sampling.up), triangles, rng)
    else:
        if len(vertices) == triangles.size:  # STL repeats a vertex for each triangle that uses it
            vertices = np.unique(vertices, axis=0)
        xyz = _choose_points(_without_strays(_normalise(_z_up(vertices, sampling.up))), rng)
    return np.ascontiguousarray(_normalise(xyz).T, np.float32)


def _z_up(points: np.ndarray, up: str) -> np.ndarray:
    """A float64 copy as [3, n], the layout in which NumPy works fastest on coordinates."""
    x, y, z = points.T
    xyz = np.array([x, y, z] if up == "z" else [x, z, y], np.float64)
    if up == "y":
        xyz[1] *= -1  # (x, -z, y) is a rotation, where a bare swap would mirror
    return xyz


def _rescale(xyz: np.ndarray) -> np.ndarray:
    """In place: moves the points next to the origin at a size whose square cannot overflow."""
    xyz /= 2
    xyz -= xyz[:, :1].copy()
    if not (size := max(xyz.max(), -xyz.min())):
        raise ValueError("all of its points are equal, so it has no shape")
    xyz /= size
    return xyz


def _normalise(xyz: np.ndarray) -> np.ndarray:
    """In place: centroid to the origin, farthest point to distance 1."""
    xyz = _rescale(xyz)
    xyz -= xyz.mean(axis=1, keepdims=True)
    xyz /= np.sqrt(max(np.square(chunk).sum(axis=0).max() for chunk in _chunks(xyz)))
    return xyz


def _without_strays(xyz: np.ndarray) -> np.ndarray:
    """A normalised cloud without a few far points, such as a scanner's 0 0 0 for no return."""
    while True:
        squares = np.concatenate([np.square(chunk).sum(axis=0) for chunk in _chunks(xyz)])
        near = squares < _STRAY_FACTOR**-2
        if near.mean() < 1 - _STRAY_SHARE:
            return xyz
        xyz = _normalise(xyz[:, near])


def _sample_surface(xyz: np.ndarray, triangles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """ROWS points, each uniform over the surface, and one from each equal share of the area."""
    xyz = _rescale(xyz)
    height = (xyz * _OBLIQUE).sum(axis=0)
    corners = np.ascontiguousarray(triangles.T)
    order = np.argsort(height.take(corners).sum(axis=0))
    areas = np.concatenate([_areas(xyz, chunk) for chunk in _chunks(corners)])
    cumulative = np.cumsum(areas[order])
    if not cumulative[-1]:
        raise ValueError("none of its faces has any area; --sampling=vertices reads the vertices")
    shares = (np.arange(ROWS) + rng.random(ROWS)) * (cumulative[-1] / ROWS)
    chosen = triangles[order[rng.permutation(np.searchsorted(cumulative, shares))]]
    chosen = np.take_along_axis(chosen, np.argsort(height[chosen], axis=1), axis=1)
    a, b, c = (xyz.take(corner, axis=1) for corner in chosen.T)
    u, v = rng.random((2, ROWS))
    return a + np.sqrt(u) * (b - a + v * (c - b))


def _areas(xyz: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Twice each triangle's area."""
    a, b, c = (xyz.take(corner, axis=1) for corner in corners)
    (ux, uy, uz), (vx, vy, vz) = b - a, c - a
    return np.sqrt((uy * vz - uz * vy) ** 2 + (uz * vx - ux * vz) ** 2 + (ux * vy - uy * vx) ** 2)


def _choose_points(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The ROWS points of a normalised cloud whose grid cells hash lowest, in that order."""
    # Cells a tenth of the spacing of a scanned surface: few hold two points, and few points lie
    # within rounding error of a wall.
    cells_per_unit = 10 * np.sqrt(xyz.shape[1])
    salt = rng.integers(1 << 64, dtype=np.uint64)
    keys = np.concatenate(
        [_hash(chunk * cells_per_unit + _OBLIQUE, salt) for chunk in _chunks(xyz)]
    )
    if len(keys) > ROWS:
        lowest = np.flatnonzero(keys <= np.partition(keys, ROWS)[ROWS])
        xyz, keys = xyz[:, lowest], keys[lowest]
    return xyz.take(np.lexsort([(xyz * _OBLIQUE).sum(axis=0), keys])[:ROWS], axis=1)


def _hash(xyz: np.ndarray, salt: np.uint64) -> np.ndarray:
    """A pseudo-random uint64 for the unit cell around each point."""
    keys = np.full(xyz.shape[1], salt)
    for cells in np.floor(xyz).astype(np.int64).view(np.uint64):
        keys += cells
        for _ in range(2):
            keys *= np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
            keys ^= keys >> np.uint64(32)
    return keys


def _chunks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Slices of the last axis, which keep a large scan's temporaries small."""
    return (array[:, start : start + _CHUNK] for start in range(0, array.shape[1], _CHUNK))
