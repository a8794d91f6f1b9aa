"""Simple solids as z-up triangle meshes, to compose synthetic shapes from."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

_SIDES = 12


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    vertices: np.ndarray
    triangles: np.ndarray

    def at(self, x: float = 0, y: float = 0, z: float = 0) -> "Part":
        return Part(self.vertices + np.array([x, y, z]), self.triangles)

    def scaled(self, x: float = 1, y: float = 1, z: float = 1) -> "Part":
        return Part(self.vertices * np.array([x, y, z]), self.triangles)

    def turned(self, axis: str, degrees: float) -> "Part":
        """Anticlockwise about a coordinate axis through the origin."""
        i, j = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}[axis]
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        rotation = np.eye(3)
        rotation[[i, i, j, j], [i, j, i, j]] = cos, sin, -sin, cos
        return Part(self.vertices @ rotation, self.triangles)


def join(parts: Sequence[Part]) -> Part:
    starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]])
    return Part(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.triangles + start for part, start in zip(parts, starts, strict=True)]),
    )


def lathe(radii: ArrayLike, heights: ArrayLike, sides: int = _SIDES) -> Part:
    """A profile revolved about the z axis. A radius of zero closes an end."""
    angles = (np.arange(sides) + 0.5) * (2 * np.pi / sides)
    x, y = (np.outer(np.asarray(radii), wave(angles)) for wave in (np.cos, np.sin))
    vertices = np.stack([x.ravel(), y.ravel(), np.repeat(heights, sides)], axis=1)
    return Part(vertices, _bands(len(x), sides))


@functools.cache
def _bands(rings: int, sides: int) -> np.ndarray:
    here = np.arange((rings - 1) * sides)
    beside = here - here % sides + (here + 1) % sides
    corners = [here, beside, beside + sides, here, beside + sides, here + sides]
    return np.stack(corners, axis=1).reshape(-1, 3)


def cylinder(radius: float, height: float, taper: float = 1, sides: int = _SIDES) -> Part:
    """Stands on the origin. Its top has `taper` times the radius."""
    return lathe([0, radius, radius * taper, 0], [0, 0, height, height], sides)


def box(width: float, depth: float, height: float, taper: float = 1) -> Part:
    """Stands on the origin."""
    return cylinder(np.sqrt(0.5), height, taper, sides=4).scaled(width, depth)


def ball(radius: float, up_to: float = 1) -> Part:
    """Centred on the origin. With `up_to` below 1, an open cup that reaches that far up."""
    angles = np.linspace(0, np.pi * up_to, 7)
    return lathe(radius * np.sin(angles), -radius * np.cos(angles))


def ring(radius: float, thickness: float) -> Part:
    """A torus that lies flat around the origin."""
    angles = np.linspace(0, 2 * np.pi, 6)
    return lathe(radius + thickness * np.cos(angles), thickness * np.sin(angles))


def rod(length: float, radius: float, taper: float = 1) -> Part:
    """Lies along the x axis, from the origin."""
    return cylinder(radius, length, taper, sides=6).turned("y", 90)


def around(part: Part, count: int) -> Part:
    """Copies spread evenly about the z axis."""
    return join([part.turned("z", 360 * i / count) for i in range(count)])


def pair(part: Part) -> Part:
    """The part and its mirror image, left and right."""
    return join([part, part.scaled(x=-1)])


def corners(part: Part, width: float, depth: float) -> Part:
    """Copies at the four corners of a rectangle."""
    return pair(join([part.at(width / 2, y) for y in (-depth / 2, depth / 2)]))
