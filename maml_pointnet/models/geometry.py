"""Describes each point by its place in the object and by the surface around it.

Nothing here is learned. No description changes if the cloud is moved, scaled, turned about the
vertical axis or mirrored in a vertical plane, so a network spends no training on any of those.
Points lie along the last axis, where a CPU works on many at once.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

_UPPER = tuple(np.array(np.triu_indices(3), np.int32))
_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]], np.int32)  # undoes `_UPPER`
_SIZE = 0.6  # the root mean square radius, which unlike the largest no stray point decides


class Neighbourhoods(NamedTuple):
    offset: Float[Array, "3 points"]  # to the neighbours' centroid, in radii
    spread: Float[Array, "3 3 points"]  # their covariance, scaled to a trace of about one
    density: Float[Array, " points"]  # their share of the cloud, for each unit of area


def describe(
    points: Float[Array, "rows 3"], mask: Bool[Array, " rows"], count: int, radii: tuple[float, ...]
) -> Float[Array, "features count"]:
    """Describes the first `count` rows by numbers near 1, with all real rows as neighbours."""
    weights = (mask / mask.sum()).astype(points.dtype)
    xyz = jnp.where(mask, points.T, 0)
    xyz -= (xyz * weights).sum(1, keepdims=True)
    xyz *= _SIZE / jnp.sqrt((xyz**2 * weights).sum() + 1e-12)

    near = [neighbourhoods(xyz, weights, count, radius) for radius in radii]
    turn = _own_heading(xyz, weights, near[0].spread, mask[:count])
    xyz = _turned(turn, xyz)
    # Mirrors each point, with its neighbours, into the quadrant where x and y are positive.
    side = jnp.sign(xyz[:, :count]).at[2].set(1)
    place = xyz[:, :count] * side

    features = _place_features(xyz, weights, count)
    for offset, spread, density in near:
        spread = _turned(turn, _turned(turn, spread).swapaxes(0, 1)) * side * side[:, None]
        features += [2 * _turned(turn, offset) * side, jnp.log(density[None] + 0.05)]
        features += _surface_features(spread, place)
    return jnp.concatenate(features)


def neighbourhoods(xyz: Array, weights: Array, count: int, radius: float) -> Neighbourhoods:
    """Measures moments under a bell of deviation about `radius`.

    Unlike a set of nearest neighbours it does not grow as a scan thins, and it needs no search.
    """
    centres, steep = xyz[:, :count], 1 / (8 * radius**2)
    ones, squares = jnp.ones_like(xyz[:1]), jnp.square(xyz).sum(0, keepdims=True)
    # 1 - steep |p - c|², as one product.
    closeness = jnp.matmul(
        jnp.concatenate([xyz, ones, squares]).T,
        jnp.concatenate(
            [2 * steep * centres, 1 - steep * squares[:, :count], -steep * ones[:, :count]]
        ),
        precision="highest",
    )
    powers = jnp.concatenate([ones, xyz, xyz[_UPPER[0]] * xyz[_UPPER[1]]]) * weights
    sums = jnp.matmul(powers, jnp.maximum(closeness, 0) ** 4, precision="highest")
    share = sums[0] + 1e-12
    mean = sums[1:4] / share
    covariance = (sums[4:] / share)[_SYMMETRIC] - mean * mean[:, None]
    spread = covariance / (_trace(covariance) + 0.05 * radius**2)
    return Neighbourhoods((mean - centres) / radius, spread, share / radius**2)


def _own_heading(xyz: Array, weights: Array, spread: Array, real: Array) -> Float[Array, "3 3"]:
    """Finds the turn that lines walls and edges up with x and y, with the longer side along x."""

    def doubled_angle(spread: Array) -> Array:
        return spread[0, 0] - spread[1, 1] + 2j * spread[0, 1]

    whole = (xyz * xyz[:, None] * weights).sum(-1)
    long_side = doubled_angle(whole) / (whole[0, 0] + whole[1, 1] + 1e-6)
    # Squared, directions at right angles agree. A square table has those, but no longer side.
    walls = (doubled_angle(spread) ** 2 * real).sum() / real.sum()
    angle = jnp.angle(walls + 0.02 * long_side**2) / 4
    angle += jnp.where((long_side * jnp.exp(-2j * angle)).real < 0, jnp.pi / 2, 0)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def _place_features(xyz: Array, weights: Array, count: int) -> list[Array]:
    """Says where a point lies: in true proportions, and with each axis scaled to the object's."""
    scaled = xyz / jnp.sqrt((xyz**2 * weights).sum(1, keepdims=True) + 1e-3)
    low = jnp.where(weights > 0, xyz[2], jnp.inf).min()
    high = jnp.where(weights > 0, xyz[2], -jnp.inf).max()
    # Mirroring hides which end of a chair has the back. These moments change sign with the axis,
    # so their products with a coordinate tell the ends apart, and fade out in a symmetric object.
    lean = jnp.tanh(3 * (scaled[:2] * scaled[2] * weights).sum(1, keepdims=True))
    skew = jnp.tanh(2 * (scaled[:2] ** 3 * weights).sum(1, keepdims=True))

    xyz, scaled = xyz[:, :count], scaled[:, :count]
    true, folded = (jnp.concatenate([abs(v[:2]), v[2:]]) for v in (xyz, scaled))
    return [
        2 * true,
        2 * jnp.hypot(xyz[:1], xyz[1:2]),
        0.7 * folded,
        3 * (xyz[2:] - low) / (high - low + 0.02) - 1.5,
        lean * scaled[:2],
        skew * scaled[:2],
        jnp.sin(folded),
        jnp.cos(folded),
    ]


def _surface_features(spread: Array, place: Array) -> list[Array]:
    """Describes the shape of a neighbourhood, without an eigendecomposition."""
    # The adjugate of a flat patch's covariance is a multiple of n n', for its normal n.
    rows = [jnp.cross(spread[i - 2], spread[i - 1], axis=0) for i in range(3)]
    adjugate = jnp.stack(rows)
    area, volume = _trace(adjugate), (spread[0] * rows[0]).sum(0)
    normal = adjugate / (area + 0.02)
    plane_distance = jnp.sqrt(jnp.maximum((normal * place * place[:, None]).sum((0, 1)), 0))
    diagonal = (_UPPER[0] == _UPPER[1])[:, None]
    return [
        jnp.where(diagonal, 4 * spread[_UPPER] - 1.3, 6 * spread[_UPPER]),
        jnp.where(diagonal, 3 * normal[_UPPER] - 1, 4 * normal[_UPPER]),
        jnp.stack([10 * area - 2, 60 * volume - 1, 4 * plane_distance - 1]),
    ]


def _turned(turn: Array, vectors: Array) -> Array:
    return jnp.tensordot(turn, vectors, 1, precision="highest")


def _trace(matrices: Array) -> Array:
    return matrices[0, 0] + matrices[1, 1] + matrices[2, 2]
