"""Drops the rows of a scan that are no part of the object: missed returns and strays.

Points are [3, n] and stay in the file's own units. Every length comes from the cloud itself.
"""

from typing import Any

import numpy as np

from data_prep.coordinates import choose_points, chunks, distances, normalise

_NEIGHBOURS = 6
# A point is loose if its neighbours are this many times as far off as those of most points.
_LOOSE = 3.5
_OFF_SURFACE = 2  # the same, once scatter is known to reach the object
_CLUMP = 0.1  # in radii
_THIN = 0.02  # the variance across a line or a sheet, beside that along it
# In radii of the object: where scatter starts to count as such, and where none is ever dropped.
_FAR, _NEAR = 1.6, 1.1
# A few points are dropped however they lie, if they make the cloud this many times as large.
_SPECK_SHARE, _SPECK_FACTOR = 0.01, 10
_MOST_STRAYS = 0.2
_SAMPLE = 1024
_GRID = 96


def without_missed_returns(xyz: np.ndarray) -> np.ndarray:
    is_real = is_return(xyz)
    return xyz if is_real.all() else xyz[:, is_real]


def is_return(xyz: np.ndarray) -> np.ndarray:
    """Is false for rows of 0 0 0, and for the heaps that they become once scans have been moved."""
    is_real = _without_marker(xyz, np.ones(xyz.shape[1], bool), np.zeros((3, 1)))
    rows = np.flatnonzero(is_real)
    spread = xyz[:, rows[:: max(1, len(rows) // _SAMPLE)]]
    xs = np.sort(spread[0])
    if not (xs[_NEIGHBOURS:] == xs[:-_NEIGHBOURS]).any():  # the usual case, and cheaper to tell
        return is_real
    spread = spread[:, np.lexsort(spread)]
    starts = np.flatnonzero(np.r_[True, (spread[:, 1:] != spread[:, :-1]).any(axis=0), True])
    repeats = np.diff(starts)
    for start in starts[:-1][repeats >= max(_NEIGHBOURS, 4 * np.median(repeats))]:
        is_real = _without_marker(xyz, is_real, spread[:, start, None], leeway=4)
    return is_real


def without_strays(xyz: np.ndarray) -> np.ndarray:
    """Drops loose points scattered around the object, and keeps its thin or sparse parts."""
    xyz, centred, reach = _without_specks(xyz)
    if np.mean(reach < 1 / _FAR) < 1 - _MOST_STRAYS or len(reach) < 4 * _NEIGHBOURS:
        return xyz
    body, spacing = _body(centred)
    centre = body.mean(axis=1, keepdims=True)
    radius = max(distances(body, centre).max(), 1e-12)
    for points in (centred, body):
        points -= centre
        points /= radius
    reach = distances(centred)
    if reach.max() < _FAR:
        return xyz
    loose = _scattered(centred, np.flatnonzero(reach > _NEAR))
    far = loose[reach[loose] >= _FAR]
    if not len(far) or (len(loose) > 1 and _in_shadow(centred[:, far])):
        return xyz
    # Scatter that keeps its distance does not explain the loose points close to the object.
    if (limit := min(reach[far].min() / _FAR, _FAR)) > _NEAR or len(far) < _NEIGHBOURS:
        return np.delete(xyz, loose[reach[loose] >= limit], axis=1)
    near = np.flatnonzero(reach <= _NEAR)
    close = near[_distances_from(body, centred[:, near]) > _OFF_SURFACE * spacing / radius]
    return np.delete(xyz, np.r_[loose, _scattered(centred, close)], axis=1)


def without_specks(xyz: np.ndarray) -> np.ndarray:
    """Drops a very few points that are very far off."""
    return _without_specks(xyz)[0]


def _without_specks(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What is left, the same normalised, and each of those points' distance from the centre."""
    while True:
        reach = distances(centred := normalise(xyz.copy()))
        if (near := reach < 1 / _SPECK_FACTOR).mean() < 1 - _SPECK_SHARE:
            return xyz, centred, reach
        xyz = xyz[:, near]


def _without_marker(
    xyz: np.ndarray, kept: np.ndarray, marker: np.ndarray, leeway: int = 1
) -> np.ndarray:
    """Keeps the rows at `marker` only if they are as frequent and as spaced as their neighbours."""
    marked = (xyz == marker).all(axis=0)
    if not marked.any() or not (rest := kept & ~marked).any():
        return kept
    others = xyz[:, rest]
    gaps = np.concatenate([abs(chunk - marker).sum(axis=0) for chunk in chunks(others)])
    nearest = others[:, np.argpartition(gaps, min(len(gaps) - 1, 64))[:64]]
    places, repeats = np.unique(nearest, axis=1, return_counts=True)
    between = abs(places[:, :, None] - places[:, None]).sum(axis=0)
    spacing = np.sort(between, axis=1)[:, min(len(between) - 1, _NEIGHBOURS)]
    is_real = marked.sum() <= leeway * repeats.max() and gaps.min() <= 1.5 * np.median(spacing)
    return kept if is_real else rest


def _tree(xyz: np.ndarray) -> Any:
    from scipy.spatial import KDTree  # slow to import, and most clouds do without

    return KDTree(xyz.T)


def _body(xyz: np.ndarray) -> tuple[np.ndarray, float]:
    """A sample of the points that are not loose, and how far apart they typically are."""
    radius = np.quantile(distances(xyz, np.median(xyz, axis=1, keepdims=True)), 1 - _MOST_STRAYS)
    chosen = choose_points(xyz, _SAMPLE, np.random.default_rng(0), max(radius, 1e-12))
    sample = np.unique(chosen, axis=1)
    spacings = _tree(sample).query(sample.T, [min(sample.shape[1], 1 + _NEIGHBOURS)])[0][:, 0]
    typical = float(np.median(spacings))
    return sample[:, spacings <= _LOOSE * typical], typical


def _distances_from(body: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Roughly how far off each point's neighbours in `body` are. A grid bounds the searches."""
    size, shape = 2.01 * _NEAR / _GRID, (_GRID,) * 3
    cells = np.concatenate(
        [
            np.ravel_multi_index(tuple((c / size + _GRID / 2).astype(int)), shape)
            for c in chunks(xyz)
        ]
    )
    occupied, found = np.flatnonzero(np.bincount(cells)), np.zeros(_GRID**3)
    centres = (np.transpose(np.unravel_index(occupied, shape)) + 0.5 - _GRID / 2) * size
    found[occupied] = _tree(body).query(centres, [min(_NEIGHBOURS, body.shape[1])])[0][:, 0]
    return found[cells]


def _in_shadow(xyz: np.ndarray) -> bool:
    """Whether the points all lie behind the unit ball from one direction, as a far side does."""
    direction = xyz.sum(axis=1, keepdims=True)
    direction /= max(np.linalg.norm(direction), 1e-12)
    depth = (xyz * direction).sum(axis=0)
    behind = (depth > 0) & (depth < _SPECK_FACTOR)
    return bool((behind & (distances(xyz - depth * direction) < _NEAR)).all())


def _scattered(xyz: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The candidates that fill space, and do not line up with each other as on a pole or a wall."""
    # A clump counts as one point, or any three clumps would make a sheet.
    _, clumps, sizes = np.unique(
        np.floor(xyz[:, candidates] / _CLUMP), axis=1, return_inverse=True, return_counts=True
    )
    if len(sizes) < _NEIGHBOURS:
        return candidates
    xyz = np.array([np.bincount(clumps, row) for row in xyz[:, candidates]]) / sizes
    neighbours = _tree(xyz).query(xyz.T, min(len(sizes), 2 * _NEIGHBOURS))[1]

    def spreads(rows: np.ndarray) -> np.ndarray:
        near = xyz.T[rows.T]
        near -= near.mean(axis=1, keepdims=True)
        return np.linalg.eigvalsh(near.mT @ near)

    thin, wide, long = np.concatenate([spreads(rows) for rows in chunks(neighbours.T)]).T
    # Far enough out, any shell of scatter is flat.
    regular = (wide < _THIN * long) | ((thin < _THIN * wide) & (distances(xyz) < 3))
    return candidates[(regular[neighbours].mean(axis=1) <= 0.5)[clumps]]
