"""Cuts what stands on the ground into pieces, at gaps and at concave creases.

Points are voxels' centroids, and lengths are in voxels.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

_NEIGHBOURS, _FITTED = 20, 14  # of each point, and those that give its normal
_FAINT, _CREASE = 0.07, 0.14  # a point's mean bend, in about radians
_MENDED = 0.25  # the share of a cut that must be smooth
_SMOOTH, _GAP = 1.5, 2.5  # in spacings: the longest step within a piece, and within a group
_RISE = 0.6  # in spacings: how far such a step may leave the surface
_LEAST_CORE = 12
_ROUGH = 0.3  # a group with this share on creases is too coarsely scanned for them to mean much


class Surface(NamedTuple):
    points: np.ndarray  # [n, 3]
    normals: np.ndarray  # [n, 3], towards the eye
    spacings: np.ndarray  # [n]: about 1, or more where the scan is sparser than the voxels
    neighbours: np.ndarray  # [n, k], nearest first
    distances: np.ndarray  # [n, k], to those, in spacings

    @classmethod
    def of(cls, points: np.ndarray, eye: np.ndarray) -> "Surface":
        count = min(_NEIGHBOURS, len(points))
        distances, neighbours = KDTree(points).query(points, range(1, count + 1), workers=-1)
        spacings = np.median(distances[:, min(4, count - 1)][neighbours], axis=1).clip(1) / 1.1
        distances /= spacings[:, None]

        weights, near = _weights(distances[:, :_FITTED, None]), points[neighbours[:, :_FITTED]]
        near -= (weights * near).sum(1, keepdims=True)
        normals = np.linalg.eigh((weights * near).mT @ near)[1][..., 0]
        normals[np.vecdot(normals, eye - points) < 0] *= -1
        return cls(points, normals, spacings, neighbours, distances)

    def links(self, longest: float | np.ndarray = _GAP) -> tuple[np.ndarray, np.ndarray]:
        """Gives the pairs of points that are neighbours."""
        near = self.distances < longest
        return np.arange(len(near)).repeat(near.sum(1)), self.neighbours[near]

    def concavity(self) -> np.ndarray:
        """Gives how far each point's neighbours lean towards it."""
        bends = np.zeros(self.neighbours.shape)
        for places, normals in zip(self.points.T.copy(), self.normals.T.copy(), strict=True):
            steps = places[self.neighbours] - places[:, None]
            bends += steps * (normals[:, None] - normals[self.neighbours])
        bends /= self.distances * self.spacings[:, None] + 1e-9
        return (bends.clip(0) * _weights(self.distances)).sum(1)


def groups(surface: Surface) -> np.ndarray:
    """Numbers the sets of points that no gap divides."""
    return connected(len(surface.points), *surface.links())


def pieces(surface: Surface, group: np.ndarray) -> np.ndarray:
    """Numbers the parts between creases.

    It cuts at every faint crease, so that no chink in a true one lets two objects run together, and
    then mends each cut that is smooth for much of its length.
    """
    concavity, (a, b) = surface.concavity(), surface.links(_SMOOTH)
    is_rough = (np.bincount(group, concavity > _CREASE) > _ROUGH * np.bincount(group))[group]
    step = surface.points[a] - surface.points[b]
    rise = np.maximum(*(abs(np.vecdot(surface.normals[end], step)) for end in (a, b)))
    bend = np.maximum(concavity[a], concavity[b])
    bend[is_rough[a] | (rise > _RISE * surface.spacings[a])] = np.inf

    piece = _grown(surface, connected(len(group), a[bend < _FAINT], b[bend < _FAINT]), group)
    count, cut = piece.max() + 1, piece[a] != piece[b]
    ends = np.sort([piece[a[cut]], piece[b[cut]]], axis=0)
    pairs, which, lengths = np.unique(ends[0] * count + ends[1], False, True, True)
    mended = pairs[np.bincount(which, bend[cut] < _CREASE) > _MENDED * lengths]
    return connected(count, *np.divmod(mended, count))[piece]


def _grown(surface: Surface, piece: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Gives each point to the nearest large piece of its group, if that has any."""
    count, cores = len(piece), np.flatnonzero(np.bincount(piece)[piece] >= _LEAST_CORE)
    if not len(cores):
        return group
    lengths = surface.distances[surface.distances < _GAP] + 1e-6
    graph = coo_array((lengths, surface.links()), (count, count))
    source = csgraph.dijkstra(graph, False, cores, return_predecessors=True, min_only=True)[2]
    found = np.where(source >= 0, piece[source.clip(0)], count + group)
    return np.unique(found, return_inverse=True)[1]


def connected(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Numbers the components of the graph whose edges run from `a` to `b`."""
    graph = coo_array((np.ones(len(a), bool), (a, b)), (count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def members(numbers: np.ndarray) -> list[np.ndarray]:
    """Gives the positions of each number from 0."""
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers + 1)))[1:-1]


def _weights(distances: np.ndarray) -> np.ndarray:
    weights = np.exp(-np.square(distances / 2))
    return weights / weights.sum(1, keepdims=True)
