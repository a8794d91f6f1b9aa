"""From a frame to its objects. Every length comes from the cloud itself."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from data_prep import cleaning, clouds
from data_prep.coordinates import OBLIQUE, choose_points, distances
from data_prep.readers.geometry import Geometry
from data_prep.sampling import check_not_degrees
from maml_pointnet.scenes import ground, joins, pieces, viewpoint

FEWEST_POINTS = 100
_SAMPLE = 20_000  # a voxel is as wide as the spacing of so many of the points
_NOISE_IN_A_VOXEL = 6
_FEWEST_VOXELS, _LEAST_AREA, _LEAST_HEIGHT = 10, 35, 2  # of an object
_FARTHEST = 1 << 20  # in voxels, so that three indices fit in one integer


class Box(NamedTuple):
    centre: np.ndarray  # in the frame's own coordinates
    size: np.ndarray  # length, width and height, where the height is upright on the ground


def find_objects(cloud: object, *, touching: bool = True, columns: str | None = None) -> np.ndarray:
    """Gives each row of a cloud its object's number, or -1 for the ground, a wall or no return.

    Objects are numbered from 0, the largest first. An organised array [height, width, 3] gives
    [height, width]. With `touching=False`, only a gap separates objects, never a crease.
    """
    with clouds.opened(cloud, columns) as geometry:
        scene = Scene(geometry, touching)
    return scene.by_row(cloud)


class Scene:
    """A frame's returns, as `points`, and `numbers`, which gives each one's object or -1.

    `heights` are in voxels above the ground.
    """

    def __init__(self, geometry: Geometry, touching: bool = True) -> None:
        is_return = cleaning.is_return(geometry.vertices.T.astype(np.float64, order="C"))
        self.points = geometry.vertices[is_return]
        self._kept = np.ones_like(is_return) if geometry.kept is None else geometry.kept.copy()
        self._kept[self._kept] = is_return
        self._voxel, (table, *walls) = _survey(self.points)
        self._turn, self._centre = _upright(table), table.point

        voxels, rows = _thinned(self.upright(self.points) / self._voxel)
        heights = ground.clearances(voxels)
        for wall in walls:
            placed = self._voxel * voxels @ self._turn + self._centre
            heights[wall.heights(placed) < 2 * ground.CLEARANCE * self._voxel] = -np.inf
        origin = self.upright(np.zeros(3)) / self._voxel
        numbers = _objects(voxels, heights, origin, touching)
        self.numbers, self.heights = numbers[rows], heights[rows]
        self.is_ground = abs(self.heights) <= ground.CLEARANCE

    def upright(self, points: np.ndarray) -> np.ndarray:
        """Turns and moves points so that z is their height above the ground's plane."""
        return (points - self._centre) @ self._turn.T

    def box(self, rows: np.ndarray) -> Box:
        """Gives the upright box of least footprint around some points, less any few strays."""
        points = self.upright(self.points[rows])
        coarse = _thinned(points / self._voxel)[0]
        angles = np.exp(1j * np.radians(np.arange(90)))
        turned = (coarse[:: -(-len(coarse) // 2000), :2] @ [1, 1j])[:, None] * angles
        angle = angles[np.argmin(np.ptp(turned.real, axis=0) * np.ptp(turned.imag, axis=0))]
        turn = np.array([[angle.real, -angle.imag, 0], [angle.imag, angle.real, 0], [0, 0, 1]])
        low, high = np.quantile(points @ turn.T, [0.002, 0.998], axis=0)
        # Its foot went with the ground.
        if (gap := self.heights[rows].min()) < 2 * ground.CLEARANCE:
            low[2] = points[:, 2].min() - gap * self._voxel
        size = high - low
        size[:2] = size[:2].max(), size[:2].min()
        return Box((low + high) / 2 @ turn @ self._turn + self._centre, size)

    def by_row(self, cloud: object) -> np.ndarray:
        """Lays the points' numbers out as the `cloud` that they came from, with -1 for a gap."""
        numbers = np.full(len(self._kept), -1)
        numbers[self._kept] = self.numbers
        shape = getattr(cloud, "shape", ())
        is_records = getattr(getattr(cloud, "dtype", None), "names", None)
        return numbers.reshape((shape if is_records else shape[:-1]) or -1)


def _survey(points: np.ndarray) -> tuple[float, list[ground.Plane]]:
    """Gives the width of a voxel, and the planes of the ground and the walls."""
    xyz = points.T.astype(np.float64, order="C")
    check_not_degrees(xyz)
    xyz -= (centre := np.median(xyz, axis=1, keepdims=True))
    radius = np.median(distances(xyz.clip(-1e100, 1e100, out=xyz)))
    if not 1e-90 < radius < 1e90:
        raise ValueError("is no scene: most of its points are equal, or are out of range")
    xyz.clip(-1e6 * radius, 1e6 * radius, out=xyz)
    sample, voxel = _sample(xyz, radius)
    if not np.isfinite(voxel):
        raise ValueError(f"is no scene: it has under {FEWEST_POINTS} distinct points")
    planes = ground.bounding_planes(sample, voxel, -centre[:, 0])

    # A precise sensor resolves small objects on a large table, if the voxels are sized to them.
    finest = _NOISE_IN_A_VOXEL * ground.noise(planes[0], sample, voxel)
    if finest < voxel:
        above = planes[0].heights(xyz.T) > max(finest, 0.1 * voxel)
        voxel = min(voxel, max(finest, 0.1 * voxel, _sample(xyz[:, above], radius)[1]))
    return voxel, [plane._replace(point=plane.point + centre[:, 0]) for plane in planes]


def _sample(xyz: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
    """Gives some points in random order, and their spacing, which is infinite for too few."""
    if xyz.shape[1] < FEWEST_POINTS:
        return xyz.T, np.inf
    sample = choose_points(xyz, _SAMPLE, np.random.default_rng(0), radius).T
    sample = sample[np.r_[True, np.diff(sample, axis=0).any(1)]]  # copies come out side by side
    if len(sample) < FEWEST_POINTS:
        return sample, np.inf
    return sample, 0.95 * np.median(KDTree(sample).query(sample[:2000], [4])[0])


def _upright(table: ground.Plane) -> np.ndarray:
    """Gives a rotation that turns the table's normal to z, with y away from the origin."""
    across = np.cross(table.point, table.normal)
    if np.linalg.norm(across) <= 1e-6 * np.linalg.norm(table.point):
        across = np.cross(np.eye(3)[abs(table.normal).argmin()], table.normal)
    across /= np.linalg.norm(across)
    return np.array([across, np.cross(table.normal, across), table.normal])


def _thinned(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the centroid of the points in each unit cube, and each point's cube."""
    points = points.clip(3 - _FARTHEST, _FARTHEST - 3)
    cells = np.floor(points + OBLIQUE.T).astype(np.int64) + _FARTHEST
    keys = cells[:, 0] << 42 | cells[:, 1] << 21 | cells[:, 2]
    _, rows, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(rows, axis) / counts for axis in points.T], axis=1), rows


def _objects(
    voxels: np.ndarray, heights: np.ndarray, origin: np.ndarray, touching: bool
) -> np.ndarray:
    """Gives each voxel's object."""
    numbers, stands = np.full(len(voxels), -1), heights > ground.CLEARANCE
    floor = voxels[abs(heights) <= ground.CLEARANCE]
    if min(int(stands.sum()), len(floor)) < _FEWEST_VOXELS:
        return numbers
    eye = viewpoint.locate(voxels[stands], floor, origin)
    surface = pieces.Surface.of(voxels[stands], np.array([0, 0, 1e9]) if eye is None else eye)
    group = pieces.groups(surface)
    piece = pieces.pieces(surface, group) if touching else group
    found = joins.joined(surface, piece, None if eye is None else viewpoint.Sight(voxels, eye))

    counts, areas = np.bincount(found), np.bincount(found, surface.spacings**2)
    is_tall = np.bincount(group, heights[stands] > _LEAST_HEIGHT) > 0.1 * np.bincount(group)
    is_tall = np.bincount(found, is_tall[group]) > 0  # unlike a kerb
    counts *= (counts >= _FEWEST_VOXELS) & (areas >= _LEAST_AREA) & is_tall
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    numbers[stands] = np.where(counts, ranks, -1)[found]
    return numbers
