"""Finds what the objects stand on, and the walls behind them.

Points are [n, 3]. Unless a tolerance is given they are in voxels, and z is about their height.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

CLEARANCE = 1.3  # a point no higher than this is part of the ground
_TRIALS, _JUDGES, _PATCH = 200, 2000, 200
_MOST_PLANES = 4
_LEAST_SHARE = 0.08  # of the points, on a wall
_CELL, _MOST_CELLS = 10, 256  # of the map of the ground's height
_SLOPE = 0.03
_RIM, _MIDDLE = 0.03, 0.1  # how far into a table, in widths, one ends and the other starts


class Plane(NamedTuple):
    point: np.ndarray
    normal: np.ndarray  # of length one

    @classmethod
    def through(cls, points: np.ndarray) -> "Plane":
        centred = points - (centre := points.mean(0))
        return cls(centre, np.linalg.eigh(centred.T @ centred)[1][:, 0])

    def heights(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal - self.point @ self.normal


def largest_plane(points: np.ndarray, tolerance: float) -> Plane:
    """RANSAC, on points in random order. Each trial takes three that are near each other."""
    judges, rng = points[:_JUDGES], np.random.default_rng(0)
    near = KDTree(judges).query(judges[:_TRIALS], range(1, min(_PATCH, len(judges)) + 1))[1]
    a, b, c = judges[rng.permuted(near, axis=1)[:, np.arange(3) % near.shape[1]].T]
    normals = np.cross(b - a, c - a)
    lengths = np.linalg.norm(normals, axis=1)
    on = abs(judges @ normals.T - (a * normals).sum(1)) < tolerance * lengths
    plane = Plane.through(judges[on[:, on.sum(0).argmax()]] if on.any() else judges)
    for _ in range(3):
        plane = Plane.through(points[abs(plane.heights(points)) <= tolerance])
    return plane


def bounding_planes(sample: np.ndarray, tolerance: float, origin: np.ndarray) -> list[Plane]:
    """Gives the table or ground, and then any walls. Each faces the objects."""
    found: list[tuple[Plane, np.ndarray]] = []
    rest = sample
    while len(found) < _MOST_PLANES and len(rest) >= _LEAST_SHARE * len(sample):
        plane = largest_plane(rest, tolerance)
        on = abs(plane.heights(rest)) <= 2 * tolerance
        if found and on.sum() < _LEAST_SHARE * len(sample):
            break
        found.append((plane, rest[on]))
        rest = rest[~on]

    # An object's face is narrow beside the table, and a wall is not.
    is_wide = [span(own) > 0.6 * span(found[0][1]) for _, own in found]
    planes: list[Plane] = []
    for index, (plane, own) in enumerate(found):
        faces = (points for i, (_, points) in enumerate(found) if i != index and not is_wide[i])
        objects = np.concatenate([rest, *faces])
        plane, is_bound = _facing(plane, own, objects, tolerance, origin)
        over = objects[plane.heights(objects) > 0]
        is_table = len(own) > 0.15 * len(sample) and is_in_the_middle(over, own)
        if not planes or (is_bound and (is_wide[index] or is_table)):
            planes.append(plane)
    if len(planes) == 1:
        return planes

    # The objects are nearest to what they stand on, which is the largest plane if in doubt.
    within = rest[np.all([plane.heights(rest) > 0 for plane in planes], axis=0)]
    gaps = [np.median(np.r_[plane.heights(within), 0]) for plane in planes]
    ground = planes[np.argmin([0.7 * gaps[0], *gaps[1:]])]
    above = sample[ground.heights(sample) > -2 * tolerance]
    walls = (plane for plane in planes if abs(plane.normal @ ground.normal) < 0.3)
    return [ground, *(p for p in walls if (p.heights(above) < -3 * tolerance).mean() < 0.02)]


def span(points: np.ndarray) -> float:
    """Gives the length of a set along its longest axis, as if it were spread evenly."""
    return float(np.sqrt(12 * np.linalg.eigvalsh(np.cov(points.T, bias=True))[-1]))


def clearances(points: np.ndarray) -> np.ndarray:
    """Gives heights above the ground itself, which in a street rises and falls about its plane."""
    low, high = np.quantile(points[:, :2], [0.002, 0.998], axis=0)
    size = max(_CELL, (high - low).max() / _MOST_CELLS)
    cells = tuple(((points[:, :2].clip(low, high) - low) / size).astype(int).T)
    lowest = np.full([index.max() + 1 for index in cells], np.inf)
    np.minimum.at(lowest, cells, points[:, 2])

    # It spreads from the plane to the cells whose lowest point carries it on.
    is_ground = abs(lowest) < 1
    if not is_ground.any():
        return points[:, 2].copy()
    for reach in (1.5, 1.5, 1.5, 3, 3, 3, 6, 6, 6, 12, 12, 24):
        gaps, nearest = ndimage.distance_transform_edt(~is_ground, return_indices=True)
        level = lowest[tuple(nearest)]
        is_ground |= (gaps < reach) & (abs(lowest - level) < 0.5 + _SLOPE * size * gaps)

    # The lowest point lies below the ground by its noise, so the level is the mean of those near.
    on = is_ground[cells] & (points[:, 2] < level[cells] + 2 * CLEARANCE)
    totals, counts = np.zeros((2, *lowest.shape))
    np.add.at(totals, cells, on * points[:, 2])
    np.add.at(counts, cells, on)
    totals, counts = ndimage.convolve(np.stack([totals, counts]), np.ones((1, 3, 3)))
    nearest = ndimage.distance_transform_edt(
        counts == 0, return_distances=False, return_indices=True
    )
    return points[:, 2] - (totals / counts.clip(1))[tuple(nearest)][cells]


def noise(plane: Plane, points: np.ndarray, tolerance: float) -> float:
    """Gives the deviation of the points that are on a plane."""
    heights = abs(plane.heights(points))
    return 1.48 * float(np.median(heights[heights <= max(tolerance, heights.min())]))


def _facing(
    plane: Plane, own: np.ndarray, objects: np.ndarray, tolerance: float, origin: np.ndarray
) -> tuple[Plane, bool]:
    """Turns a plane to the side that has more close by, and says if nearly all is on that side."""
    least = np.clip(6 * noise(plane, own, tolerance), 0.2 * tolerance, 3 * tolerance)
    objects = np.concatenate([objects, own])
    objects = objects[abs(plane.heights(objects)) > least]
    gaps = KDTree(own[:_JUDGES]).query(objects)[0]
    votes = np.sign(plane.heights(objects)) / (1 + gaps / (10 * tolerance)) ** 3
    # A table's own edge hangs below it. If there is little else, the origin is the sensor's side.
    amid, sensor = _depth_within(objects, own) > _RIM, plane.heights(origin)
    side = votes[amid].sum() + 3 * np.sign(sensor) * (abs(sensor) > least)
    side += 2 * np.tanh(votes[~amid].sum())
    faced = plane._replace(normal=plane.normal * (-1 if side < 0 else 1))
    votes[~amid] /= 30
    return faced, abs(votes.sum()) > 0.9 * abs(votes).sum()


def is_in_the_middle(objects: np.ndarray, flat: np.ndarray) -> bool:
    """Tells a table, with things in its middle, from a box's face, with others at its edges."""
    return bool(2 * (_depth_within(objects, flat) > _MIDDLE).sum() > len(objects))


def _depth_within(objects: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """Gives how far inside a flat set's outline each point lies, as a share of the set's width."""
    axes, angles = np.linalg.eigh(np.cov(flat.T, bias=True))[1], np.arange(24) * np.pi / 24
    directions = axes[:, 1:] @ [np.cos(angles), np.sin(angles)]
    outline, places = flat[:: -(-len(flat) // _JUDGES)] @ directions, objects @ directions
    low, high = np.quantile(outline, [0.001, 0.999], axis=0)
    return (np.minimum(places - low, high - places) / (high - low + 1e-300)).min(1)
