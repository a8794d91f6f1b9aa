"""Geometry to a normalised cloud of at most ROWS points in random order.

Every random choice depends on the seed and on where points lie in the shape, never on their place
in the file. So point order, face order, unit and offset do not change the result, and rounding the
coordinates changes only the few points that it carries across a boundary.
"""

import dataclasses
import sys
from typing import NamedTuple

import numpy as np

from data_prep import cleaning
from data_prep.coordinates import (
    OBLIQUE,
    UP_AXES,
    choose_points,
    chunks,
    half_span,
    normalise,
    rescale,
    z_up,
)
from data_prep.errors import UserError
from data_prep.readers.columns import split_choice
from data_prep.readers.geometry import Geometry
from data_prep.store import ROWS

METHODS = ("area", "vertices")
FEWEST_POINTS = 8  # the corners of a box


class Cloud(NamedTuple):
    points: np.ndarray  # float32 [at most ROWS, 3]: z-up, centred and scaled to the unit sphere
    radius: float  # of that sphere, in the input's own unit
    is_mesh: bool  # and so taken for a whole shape, where points may be one side of one


@dataclasses.dataclass(frozen=True)
class Sampling:
    up: str | None = None  # the axis that points up in the input; by default, its format's
    method: str = "area"  # how a mesh becomes points
    seed: int = 0
    columns: str | None = None  # a table's x, y and z: names, or numbers from 1, such as "2,3,4"

    def __post_init__(self) -> None:
        if self.up not in (None, *UP_AXES):
            raise UserError(f"up is {self.up!r}. It must be one of {' '.join(UP_AXES)}.")
        if self.method not in METHODS or self.seed < 0:
            raise UserError(
                f"sampling is {self.method!r} and seed {self.seed}. "
                f"They must be one of {' '.join(METHODS)}, and at least 0."
            )
        if self.columns is not None:
            try:
                split_choice(self.columns)
            except ValueError as error:
                raise UserError(f"{error}.") from None


def sample(geometry: Geometry, sampling: Sampling) -> Cloud:
    """Cleans a scan or samples a surface, and normalises the points."""
    rng, up = np.random.default_rng(sampling.seed), sampling.up or geometry.up
    vertices, triangles = geometry.vertices, geometry.triangles
    xyz = None
    if len(triangles) and sampling.method == "area":
        corners = z_up(vertices, up)
        unit = half_span(corners) / half_span(rescale(corners))
        xyz = _sample_surface(corners, triangles, rng)
    if xyz is None:
        if len(vertices) == triangles.size:  # STL repeats a vertex for each triangle that uses it
            vertices = np.unique(vertices, axis=0)
        # A mesh's vertices are sparse wherever it is flat, so loose ones are no strays.
        clean = cleaning.without_specks if len(triangles) else _clean_scan
        xyz = clean(z_up(vertices, up))
        unit = half_span(xyz) / half_span(normalise(xyz))
        xyz = choose_points(xyz, ROWS, rng)
        _check_has_shape(xyz)
    radius = min(unit * (half_span(xyz) / half_span(normalise(xyz))), sys.float_info.max)
    is_mesh = bool(len(triangles)) and sampling.method == "area"
    return Cloud(np.ascontiguousarray(xyz.T, np.float32), radius, is_mesh)


def _clean_scan(xyz: np.ndarray) -> np.ndarray:
    xyz = cleaning.without_missed_returns(xyz)
    check_not_degrees(xyz)
    return cleaning.without_strays(xyz)


def check_not_degrees(xyz: np.ndarray) -> None:
    """A degree is 111 km, so beside a height in metres it turns any object into a needle."""
    ordered = np.sort(xyz[:, :: max(1, xyz.shape[1] // 1024)])
    margin = ordered.shape[1] // 10
    low, high = ordered[:, margin], ordered[:, -1 - margin]
    extents = high / 2 - low / 2
    *flat, tall = np.argsort(extents)
    width, place = extents[flat].max(), abs(low[flat])
    is_on_a_map = place.min() <= 90 and width < place.max() / 1000 and place.max() <= 360
    # Under 50 m across it would be narrower than any wire, so even a flat object shows.
    if is_on_a_map and 0 < width < extents[tall] / (10 if width < 2e-4 else 1000):
        raise ValueError(
            "seems to hold longitude and latitude in degrees beside a height in metres. Export it "
            "in a projected system, such as UTM, so that all three axes have one unit. If it is "
            "a very thin part, move it to the origin"
        )


def _check_has_shape(xyz: np.ndarray) -> None:
    if len(np.unique(xyz[0, :64])) >= FEWEST_POINTS:  # cheaper to tell
        return
    if (count := np.unique(xyz, axis=1).shape[1]) < FEWEST_POINTS:
        raise ValueError(
            f"has {count} distinct points, too few to have a shape. It needs {FEWEST_POINTS}, and "
            "should have hundreds"
        )


def _sample_surface(
    xyz: np.ndarray, triangles: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """ROWS points, each uniform over the surface and from its own share of it; None for no area."""
    height = (xyz * OBLIQUE).sum(axis=0)
    corners = np.ascontiguousarray(triangles.T)
    order = np.argsort(height.take(corners).sum(axis=0))
    areas = np.concatenate([_areas(xyz, chunk) for chunk in chunks(corners)])
    cumulative = np.cumsum(areas[order])
    if not cumulative[-1]:
        return None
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
