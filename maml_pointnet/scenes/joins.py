"""Joins the pieces of one object: a small part, a vessel's inside, or ends that look apart."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.spatial import KDTree

from maml_pointnet.scenes.ground import Plane, span
from maml_pointnet.scenes.pieces import Surface, connected, members
from maml_pointnet.scenes.viewpoint import Sight

Pairs = Iterator[tuple[Any, Any]]  # of pieces' numbers

_HOLLOW = 0.25  # the mean cosine between a piece's normals and the way to its centroid
_CONCENTRIC = 0.7  # in radii
_SMALL, _SMALL_SHARE = 100, 0.15  # in voxels, and beside the piece that it touches
_SCRAP = 20
_NEAR = 4  # in spacings
_LEAST_FACE, _FACE_POINTS = 25, 500
_PARALLEL, _FLAT = 0.96, 0.5
_HIDDEN = 5  # behind a surface, which is deeper than a cylinder hides its own tangent
_RIVALS = 12  # the nearest pieces that one may continue behind something


def joined(surface: Surface, piece: np.ndarray, sight: Sight | None) -> np.ndarray:
    """Numbers the objects that the pieces make."""
    rows = members(piece)
    hidden = _behind_others(surface, rows, sight) if sight else ()
    piece = _merged(piece, [*_vessels(surface, rows), *hidden])
    return _merged(piece, [*_small_parts(surface, piece)])


def _merged(piece: np.ndarray, pairs: list[tuple[int, int]]) -> np.ndarray:
    return connected(piece.max() + 1, *np.array(pairs, int).reshape(-1, 2).T)[piece]


def _small_parts(surface: Surface, piece: np.ndarray) -> Pairs:
    """Pairs a handle or a scrap with the far larger piece that it touches most."""
    sizes = np.bincount(piece)
    low, high = np.full((2, len(sizes), 3), [[[np.inf]], [[-np.inf]]])
    np.minimum.at(low, piece, surface.points)
    np.maximum.at(high, piece, surface.points)
    # An inner wall that the rays only graze comes apart into scraps, far from the rest.
    scraps = np.flatnonzero(sizes[piece] < _SCRAP)
    hosts, places = piece[surface.neighbours[scraps]], surface.points[scraps, None, :2]
    is_inside = ((low[hosts, :2] < places) & (places < high[hosts, :2])).all(2)
    reach = np.full(surface.distances.shape, _NEAR)
    reach[scraps] += 2 * _NEAR * is_inside
    a, b = (piece[end] for end in surface.links(reach))
    ends = np.r_[a[a != b], b[a != b]], np.r_[b[a != b], a[a != b]]
    counts = sizes[ends[1]] >= _SCRAP
    contact = coo_array((1.0 * counts, ends), (len(sizes),) * 2).tocsr()
    most = contact.argmax(axis=1)
    is_small = sizes < np.minimum(_SMALL, _SMALL_SHARE * sizes[most])
    for one in np.flatnonzero(is_small & (contact.sum(axis=1) > 0)):
        yield one, most[one]


def _vessels(surface: Surface, rows: list[np.ndarray]) -> Pairs:
    """Pairs a hollow piece with the outside that curves about the same centre.

    A sensor sees a bowl's far wall from within and its near wall from without, and misses the rim.
    """
    large = np.flatnonzero([len(own) >= _LEAST_FACE for own in rows])
    if len(large) < 2:
        return
    curves = (_curve(surface, rows[one]) for one in large)
    centres, radii, hollows = map(np.array, zip(*curves, strict=True))
    insides, outsides = hollows > _HOLLOW, hollows < -_HOLLOW
    gaps, nearest = KDTree(centres[outsides]).query(centres[insides])
    fits = gaps < _CONCENTRIC * radii[insides]
    yield from zip(large[insides][fits], large[outsides][nearest[fits]], strict=True)


def _curve(surface: Surface, own: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Gives where a piece's normals come nearest to meeting, how far off that is, and `_HOLLOW`."""
    points, normals = surface.points[own], surface.normals[own]
    points = points - (centroid := points.mean(0))
    across = 1.02 * np.eye(3) - normals.T @ normals / len(own)
    centre = np.linalg.solve(across, -np.vecdot(normals, points) @ normals / len(own))
    cosines = -np.vecdot(normals, points) / (np.linalg.norm(points, axis=1) + 1e-9)
    return centroid + centre, np.linalg.norm(points - centre, axis=1).mean(), cosines.mean()


def _behind_others(surface: Surface, rows: list[np.ndarray], sight: Sight) -> Pairs:
    """Pairs the pieces that have a face in one plane, with something in front of the gap."""
    faces = {one: found for one, own in enumerate(rows) if (found := [*_faces(surface, own)])}
    if len(faces) < 2:
        return
    numbers, centres = np.array(list(faces)), [found[0][0].point for found in faces.values()]
    nearest = KDTree(centres).query(centres, min(_RIVALS, len(faces)))[1]
    for one, others in zip(faces, numbers[nearest], strict=True):
        for other in others[others > one]:
            for (plane, a), (rival, b) in itertools.product(faces[one], faces[other]):
                if plane.normal @ rival.normal > _PARALLEL and _continues(a, b, sight):
                    yield one, other


def _faces(surface: Surface, own: np.ndarray) -> Iterator[tuple[Plane, np.ndarray]]:
    """Yields up to three flat faces of a piece, each with its points."""
    points, normals, least = surface.points[own], surface.normals[own], len(own) / 6
    for _ in range(3):
        if len(points) < _LEAST_FACE:
            return
        seeds = slice(None, None, -(-len(points) // 32))
        heights = normals[seeds] @ points.T - np.vecdot(normals[seeds], points[seeds])[:, None]
        agree = (normals[seeds] @ normals.T > _PARALLEL) & (abs(heights) < 1.5)
        on = agree[agree.sum(1).argmax()]
        if on.sum() < max(_LEAST_FACE, least):
            return
        plane = Plane.through(points[on])
        yield (
            plane._replace(normal=plane.normal * np.sign(plane.normal @ normals[on][0])),
            points[on],
        )
        points, normals = points[~on], normals[~on]


def _continues(a: np.ndarray, b: np.ndarray, sight: Sight) -> bool:
    a, b = (face[:: -(-len(face) // _FACE_POINTS)] for face in (a, b))
    plane = Plane.through(np.r_[a, b])
    if max(np.sqrt(np.square(plane.heights(face)).mean()) for face in (a, b)) > _FLAT:
        return False
    gap = KDTree(a).query(b)[0].min()
    if not 3 < gap < 1.5 * (span(a) + span(b)):
        return False
    # Lines from one face to the other must nowhere pass in front of what was seen.
    starts, ends = (face[np.linspace(0, len(face) - 1, 16, dtype=int)] for face in (a, b))
    behind = sight.behind(np.linspace(starts, ends, 24))
    return bool((behind < -2).mean() < 0.02 and (behind > _HIDDEN).mean() > 0.15)
