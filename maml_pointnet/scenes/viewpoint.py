"""Where the sensor stood, and what it could not see. Lengths are in voxels, and z is up."""

import numpy as np
from scipy.spatial import KDTree

_PROBES = 1000
# The share of the objects' shadows that may fall on ground that was seen: surely, and at most.
_SURE, _MOST_LIT = 0.07, 0.3


def locate(objects: np.ndarray, ground: np.ndarray, origin: np.ndarray) -> np.ndarray | None:
    """Finds the place from which the objects' shadows fall on the holes in the ground.

    That is the origin in a sensor's own frame. A scene that was seen from all around has none.
    """
    probes = objects[:: -(-len(objects) // _PROBES)]
    tree = KDTree(ground[:, :2])
    spacing = tree.query(ground[:: -(-len(ground) // _PROBES), :2], [3])[0]
    reach = float(np.median(spacing).clip(max=3))

    def lit(eye: np.ndarray) -> float:
        below = probes[probes[:, 2] < 0.9 * eye[2]]
        if len(below) < 0.3 * len(probes):
            return 1
        shadows = eye + (below - eye) * (eye[2] / (eye[2] - below[:, 2:]))
        return np.isfinite(tree.query(shadows[:, :2], distance_upper_bound=0.7 * reach)[0]).mean()

    centre = np.median(probes, axis=0)
    radius = np.quantile(np.linalg.norm(ground - centre, axis=1), 0.9)
    from_origin = lit(origin) if np.linalg.norm(origin - centre) < 10 * radius else 1
    if from_origin < _SURE:
        return origin

    def place(heading: float, elevation: float, log_distance: float) -> np.ndarray:
        level = np.cos(elevation) * np.exp(1j * heading)
        direction = np.array([level.real, level.imag, np.sin(elevation)])
        return centre + radius * np.exp(log_distance) * direction

    # Low shadows fall off the table, where nothing refutes them, so the higher place wins a tie.
    def cost(trial: np.ndarray) -> float:
        return lit(place(*trial)) - 0.02 * np.sin(trial[1])

    best, steps = np.array([0, 0.9, 0.7]), np.array([np.pi / 6, 0.3, 0])
    grid = np.mgrid[-6:6, -1:3, 0:1].reshape(3, -1).T
    for scale in (1, 2, 4, 8):
        best = min(best + grid * steps / scale, key=cost)
        grid, steps[2] = np.mgrid[-1:2, -1:2, -1:2].reshape(3, -1).T, 0.8
    eye = origin if from_origin < lit(place(*best)) + _SURE else place(*best)
    return eye if lit(eye) < _MOST_LIT else None


class Sight:
    """What lies along each ray from the eye."""

    def __init__(self, points: np.ndarray, eye: np.ndarray) -> None:
        self.eye, self._ranges = eye, np.linalg.norm(points - eye, axis=1) + 1e-9
        self._rays = KDTree((points - eye) / self._ranges[:, None], balanced_tree=False)

    def behind(self, places: np.ndarray) -> np.ndarray:
        """Gives how far each place is behind the surface on its ray, or NaN where there is none."""
        ranges = np.linalg.norm(places - self.eye, axis=-1) + 1e-9
        angles, nearest = self._rays.query((places - self.eye) / ranges[..., None])
        return np.where(angles * ranges < 1.5, ranges - self._ranges[nearest], np.nan)
