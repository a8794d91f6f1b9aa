"""Turns, normalises and thins points held as [3, n], the layout in which NumPy is fastest."""

from collections.abc import Iterator

import numpy as np

# For each axis that may point up, the axes that become x, y and z. All are rotations, where a bare
# swap would mirror.
UP_AXES = {
    "x": ("-z", "y", "x"),
    "y": ("x", "-z", "y"),
    "z": ("x", "y", "z"),
    "-x": ("z", "y", "-x"),
    "-y": ("x", "z", "-y"),
    "-z": ("x", "-y", "-z"),
}
# Irrational ratios, so that the points of a regular grid do not tie along this direction.
OBLIQUE = np.sqrt([[2.0], [3.0], [5.0]])

_CHUNK = 1 << 16


def z_up(points: np.ndarray, up: str) -> np.ndarray:
    """A float64 copy of [n, 3] points as [3, n], turned so that the axis `up` becomes z."""
    xyz = np.array([points[:, "xyz".index(axis[-1])] for axis in UP_AXES[up]], np.float64)
    for row, axis in zip(xyz, UP_AXES[up], strict=True):
        if axis.startswith("-"):
            row *= -1
    return xyz


def rescale(xyz: np.ndarray) -> np.ndarray:
    """In place: moves the points next to the origin at a size whose square cannot overflow."""
    xyz /= 2
    xyz -= xyz[:, :1].copy()
    if not (size := max(xyz.max(), -xyz.min())):
        raise ValueError("all of its points are equal, so it has no shape")
    xyz /= size
    return xyz


def normalise(xyz: np.ndarray) -> np.ndarray:
    """In place: centroid to the origin, farthest point to distance 1."""
    xyz = rescale(xyz)
    xyz -= xyz.mean(axis=1, keepdims=True)
    xyz /= distances(xyz).max()
    return xyz


def half_span(xyz: np.ndarray) -> float:
    """Half of the bounding box's longest side, which cannot overflow."""
    return float((xyz.max(axis=1) / 2 - xyz.min(axis=1) / 2).max())


def distances(xyz: np.ndarray, centre: np.ndarray | float = 0.0) -> np.ndarray:
    """How far each point is from `centre`, which is [3, 1]."""
    squares = np.concatenate([np.square(chunk - centre).sum(axis=0) for chunk in chunks(xyz)])
    return np.sqrt(squares, out=squares)


def choose_points(
    xyz: np.ndarray, count: int, rng: np.random.Generator, radius: float = 1.0
) -> np.ndarray:
    """Up to `count` random points of a centred cloud of that radius, whatever their order.

    They are those whose grid cells hash lowest, in that order.
    """
    # Cells a tenth of the spacing of a scanned surface: few hold two points, and few points lie
    # within rounding error of a wall.
    cells_per_unit = 10 * np.sqrt(xyz.shape[1]) / radius
    salt = rng.integers(1 << 64, dtype=np.uint64)
    keys = np.concatenate([_hash(chunk * cells_per_unit + OBLIQUE, salt) for chunk in chunks(xyz)])
    if len(keys) > count:
        lowest = np.flatnonzero(keys <= np.partition(keys, count)[count])
        xyz, keys = xyz[:, lowest], keys[lowest]
    return xyz.take(np.lexsort([(xyz * OBLIQUE).sum(axis=0), keys])[:count], axis=1)


def chunks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Slices of the last axis, which keep a large scan's temporaries small."""
    return (array[:, start : start + _CHUNK] for start in range(0, array.shape[1], _CHUNK))


def _hash(xyz: np.ndarray, salt: np.uint64) -> np.ndarray:
    """A pseudo-random uint64 for the unit cell around each point."""
    keys = np.full(xyz.shape[1], salt)
    for cells in np.floor(xyz).astype(np.int64).view(np.uint64):
        keys += cells
        for _ in range(2):
            keys *= np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
            keys ^= keys >> np.uint64(32)
    return keys
