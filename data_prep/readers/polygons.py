"""Cuts polygons, convex or not, and strips into triangles."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np

from data_prep.readers import geometry


def triangulate(vertices: np.ndarray, polygons: Iterable[Sequence[int]] | np.ndarray) -> np.ndarray:
    """Triangles that cover the polygons. One of fewer than three corners has no area to cover."""
    if isinstance(polygons, np.ndarray):
        return _cut(vertices, polygons.astype(np.int64))
    by_size = collections.defaultdict(list)
    for polygon in polygons:
        by_size[len(polygon)].append(polygon)
    try:
        tables = [np.array(group, np.int64) for group in by_size.values()]
    except OverflowError:
        raise ValueError("a face index is out of range") from None
    return np.concatenate([np.empty((0, 3), np.int64), *(_cut(vertices, t) for t in tables)])


def fans(polygons: np.ndarray) -> np.ndarray:
    """[polygons, corners - 2, 3]: the triangles around each polygon's first corner."""
    return np.stack(np.broadcast_arrays(polygons[:, :1], polygons[:, 1:-1], polygons[:, 2:]), -1)


def strip(indices: np.ndarray) -> np.ndarray:
    """Each three indices in a row. A negative one starts a new strip."""
    triangles = np.stack([indices[:-2], indices[1:-1], indices[2:]], axis=1)
    return triangles[(triangles >= 0).all(axis=1)]


def _cut(vertices: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    if polygons.shape[1] < 3:
        return np.empty((0, 3), np.int64)
    if polygons.shape[1] == 3:
        return polygons
    geometry.check_indices(polygons, vertices)
    with np.errstate(all="ignore"):  # `geometry.mesh` reports a corner that is not finite
        spokes = vertices[polygons].astype(np.float64) / 2
        spokes -= spokes[:, :1].copy()
        spokes /= abs(spokes).max(axis=(1, 2), keepdims=True)
        facing = np.cross(spokes[:, 1:-1], spokes[:, 2:])
        normals = facing.sum(axis=1)
        # A fan covers its polygon exactly unless one of its triangles is turned over.
        folded = ((facing * normals[:, None]).sum(axis=2) < -1e-9).any(axis=1)
    cut = map(_clip_ears, polygons[folded], spokes[folded], normals[folded])
    return np.concatenate([fans(polygons[~folded]).reshape(-1, 3), *cut])


def _clip_ears(polygon: np.ndarray, corners: np.ndarray, normal: np.ndarray) -> np.ndarray:
    import mapbox_earcut

    flat = np.ascontiguousarray(np.delete(corners, abs(normal).argmax(), axis=1))
    ends = np.array([len(flat)], np.uint32)
    return polygon[mapbox_earcut.triangulate_float64(flat, ends)].reshape(-1, 3)
