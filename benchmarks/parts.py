"""Synthetic machine parts in millimetres, and a depth camera that shares no code with training."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from data_prep.primitives import Part, around, box, cylinder, join, lathe

_PIXELS = 96
_NOISE = 0.004  # along each ray, as a share of the part's radius


def machine_parts() -> dict[str, Part]:
    """Gives five parts, each about 50 mm long, so that size does not tell them apart."""
    hub = lathe([6, 25, 25, 11, 11, 6, 6], [0, 0, 4, 4, 18, 18, 0], sides=32)
    teeth = around(box(6, 4, 8).at(x=22), 16)
    return {
        "bolt": join([cylinder(11, 8, sides=6), cylinder(6, 42, sides=24).at(z=8)]),
        "bracket": join([box(44, 28, 3), box(3, 28, 27).at(x=20.5, z=3)]),
        "flange": hub,
        "gear": join([lathe([4, 20, 20, 4, 4], [0, 0, 8, 8, 0], sides=32), teeth]),
        "nut": lathe([14, 25, 25, 14, 14], [0, 0, 20, 20, 0], sides=6),
    }


def write_stl(part: Part, path: Path) -> Path:
    facets = np.zeros(
        len(part.triangles), [("normal", "<f4", 3), ("xyz", "<f4", (3, 3)), ("", "<u2")]
    )
    facets["xyz"] = part.vertices[part.triangles]
    path.write_bytes(bytes(80) + len(facets).to_bytes(4, "little") + facets.tobytes())
    return path


def scan(part: Part, rng: np.random.Generator) -> np.ndarray:
    """Casts a ray through each pixel at the part in a random pose, and gives the first hits."""
    centred = part.vertices - (part.vertices.min(0) + part.vertices.max(0)) / 2
    radius = np.linalg.norm(centred, axis=1).max()
    placed = Rotation.random(rng=rng).apply(centred) + np.array([0, 0, 5 * radius])
    a, b, c = placed[part.triangles].transpose(1, 0, 2)
    grid = np.linspace(-0.21, 0.21, _PIXELS)
    rays = np.stack(np.broadcast_arrays(grid, grid[:, None], 1.0), -1).reshape(-1, 3)
    # A ray meets a triangle if it passes on the same side of all three edges.
    sides = np.stack([rays @ np.cross(p, q).T for p, q in ((a, b), (b, c), (c, a))])
    hits = (sides > 0).all(0) | (sides < 0).all(0)
    volume = (a * np.cross(b, c)).sum(1)
    depth = np.divide(volume, sides.sum(0), np.full(hits.shape, np.inf), where=hits).min(1)
    seen = np.isfinite(depth)
    return rays[seen] * rng.normal(depth[seen], _NOISE * radius)[:, None]


def task(
    parts: Mapping[str, Part], scans: int, folder: Path, seed: int = 0
) -> tuple[list[Path], list[np.ndarray], list[str]]:
    """Gives an STL file of each part, so many scans of each, and the scans' labels."""
    rng, labels = np.random.default_rng(seed), [name for name in parts for _ in range(scans)]
    files = [write_stl(part, folder / f"{name}.stl") for name, part in parts.items()]
    return files, [scan(parts[name], rng) for name in labels], labels


def in_three_sizes(part: Part) -> dict[str, Part]:
    return {f"{scale:.0%}": part.scaled(scale, scale, scale) for scale in (1, 1.2, 1.44)}
