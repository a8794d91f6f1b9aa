"""A simulated depth camera for meshes. It shares no code with the sensors that training uses."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from data_prep.primitives import Part

_PIXELS = 96
_NOISE = 0.004  # along each ray, as a share of the part's radius


def scan(part: Part, rng: np.random.Generator, upright: bool = False) -> np.ndarray:
    """Gives the returns from one part in a random pose, or as it stands, from above one side."""
    centred = part.vertices - (part.vertices.min(0) + part.vertices.max(0)) / 2
    radius, pose = np.linalg.norm(centred, axis=1).max(), Rotation.random(rng=rng)
    if upright:
        pose = Rotation.from_euler("zx", [rng.uniform(-70, 70), rng.uniform(125, 150)], True)
    ahead, grid = np.array([0, 0, 5 * radius]), np.linspace(-0.21, 0.21, _PIXELS)
    rays = _rays(grid, grid).reshape(-1, 3)
    depth = _depths(pose.apply(centred) + ahead, part.triangles, rays)
    seen = np.isfinite(depth)
    points = rays[seen] * rng.normal(depth[seen], _NOISE * radius)[:, None]
    return pose.inv().apply(points - ahead) if upright else points


def frame(
    parts: Sequence[Part], eye: Sequence[float], noise: float, width: int = 320, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Looks from `eye` at the origin, with z up.

    It gives an organised cloud in the camera's coordinates, with zeros for no return, and each
    pixel's part or -1. `noise` is in the parts' unit.
    """
    ahead = -np.array(eye) / np.linalg.norm(eye)
    right = np.cross(ahead, [0, 0, 1])
    right /= np.linalg.norm(right)
    turn = np.array([right, np.cross(ahead, right), ahead])
    rays = _rays(np.linspace(-0.4, 0.4, width), np.linspace(-0.3, 0.3, width * 3 // 4))
    depths = np.array([_depths((p.vertices - eye) @ turn.T, p.triangles, rays) for p in parts])
    seen = np.isfinite(nearest := depths.min(0))
    depth = np.where(seen, nearest + np.random.default_rng(seed).normal(0, noise, seen.shape), 0)
    return rays * depth[..., None], np.where(seen, depths.argmin(0), -1)


def _rays(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    return np.stack(np.broadcast_arrays(across, down[:, None], 1.0), -1)


def _depths(vertices: np.ndarray, triangles: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Gives the depth at which each ray first meets a mesh, or infinity."""
    image = vertices[:, :2] / vertices[:, 2:].clip(1e-9)
    near = ((rays[..., :2] >= image.min(0)) & (rays[..., :2] <= image.max(0))).all(-1)
    a, b, c = vertices[triangles].transpose(1, 0, 2)
    # A ray meets a triangle if it passes on the same side of all three edges.
    sides = np.stack([rays[near] @ np.cross(p, q).T for p, q in ((a, b), (b, c), (c, a))])
    volume = (a * np.cross(b, c)).sum(1)
    hits = (sides * volume > 0).all(0)
    found = np.full(near.shape, np.inf)
    found[near] = np.divide(volume, sides.sum(0), np.full(hits.shape, np.inf), where=hits).min(1)
    return found
