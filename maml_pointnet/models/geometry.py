"""Describes each point by its place in the object and by the surface around it.

Nothing here is learned. No description changes if the cloud is moved, scaled, turned about the
vertical axis or mirrored in a vertical plane, so a network spends no training on any of those.
Points lie along the last axis, where a CPU works on many at once.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

_UPPER = tuple(np.array(np.triu_indices(3), np.int32))
_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]], np.int32)  # undoes `_UPPER`
_STANDING = np.array([[1, 2, 0], [0, 2, 1], [0, 1, 2]], np.int32)  # each axis last, longer first
_SIZE = 0.6  # the root mean square radius, which unlike the largest no stray point decides


class Neighbourhoods(NamedTuple):
    offset: Float[Array, "3 points"]  # to the neighbours' centroid, in radii
    spread: Float[Array, "3 3 points"]  # their covariance, scaled to a trace of about one
    density: Float[Array, " points"]  # their share of the cloud, for each unit of area


class Surface(NamedTuple):
    """A centred cloud of a standard size, and the neighbourhoods of its first rows."""

    xyz: Float[Array, "3 rows"]
    weights: Float[Array, " rows"]  # equal for real rows, with a sum of one
    near: list[Neighbourhoods]  # by radius
    real: Bool[Array, " count"]

    @classmethod
    def of(
        cls, points: Float[Array, "rows 3"], mask: Array, count: int, radii: tuple[float, ...]
    ) -> "Surface":
        weights = (mask / mask.sum()).astype(points.dtype)
        xyz = jnp.where(mask, points.T, 0)
        xyz -= (xyz * weights).sum(1, keepdims=True)
        xyz *= _SIZE / jnp.sqrt((xyz**2 * weights).sum() + 1e-12)
        near = [neighbourhoods(xyz, weights, count, radius) for radius in radii]
        return cls(xyz, weights, near, mask[:count])

    @property
    def covariance(self) -> Float[Array, "3 3"]:
        return (self.xyz * self.xyz[:, None] * self.weights).sum(-1)

    def first(self, count: int | None) -> "Surface":
        near = jax.tree.map(lambda part: part[..., :count], self.near)
        return self._replace(near=near, real=self.real[:count])

    def own_heading(self, turn: Float[Array, "3 3"] | None = None) -> Float[Array, "3 3"]:
        """Finds the turn that lines walls and edges up with x and y, the longer side along x.

        It follows any `turn` that is given, and includes it.
        """
        whole, near = self.covariance, self.near[0].spread
        if turn is None:
            return _heading(whole, near, self.real)
        heading = _heading(_both_turned(turn, whole), _both_turned(turn, near), self.real)
        return _turned(heading, turn)

    def own_poses(self) -> Float[Array, "6 3 3"]:
        """Finds three axes along its walls and edges, and stands it on each end of each.

        They turn with the cloud, so the six results are the same, in some order, in any pose.
        """

        def align(_: Array, turn: Array) -> Array:
            return jnp.roll(self.own_heading(turn), 1, axis=0)

        # From the principal axes, it takes its own heading about each in turn.
        axes = lax.fori_loop(0, 6, align, jnp.linalg.eigh(self.covariance)[1].T)
        axes = axes[jnp.argsort(-jnp.diag(_both_turned(axes, self.covariance)))]
        return axes[_STANDING.repeat(2, 0)].at[1::2, 2].multiply(-1)

    def describe(self, turn: Float[Array, "3 3"]) -> Float[Array, "features count"]:
        """Describes the first rows by numbers near 1, as they lie after the turn."""
        xyz, count = _turned(turn, self.xyz), len(self.real)
        # Mirrors each point, with its neighbours, into the quadrant where x and y are positive.
        side = jnp.sign(xyz[:, :count]).at[2].set(1)
        place = xyz[:, :count] * side

        features = _place_features(xyz, self.weights, count)
        for offset, spread, density in self.near:
            spread = _both_turned(turn, spread) * side * side[:, None]
            features += [2 * _turned(turn, offset) * side, jnp.log(density[None] + 0.05)]
            features += _surface_features(spread, place)
        return jnp.concatenate(features)


def describe(
    points: Float[Array, "rows 3"], mask: Bool[Array, " rows"], count: int, radii: tuple[float, ...]
) -> Float[Array, "features count"]:
    """Describes the first `count` rows of an upright cloud, with all real rows as neighbours."""
    surface = Surface.of(points, mask, count, radii)
    return surface.describe(surface.own_heading())


def extents(
    points: Array, mask: Array, turns: Float[Array, "turns 3 3"]
) -> Float[Array, "turns 3"]:
    """Measures the length, width and height after each turn, with the length the greater.

    The farthest 1% of the points at each end are left out, as they may be strays.
    """
    along = _turned(turns, points.T)
    ends = lax.top_k(jnp.where(mask, jnp.stack([along, -along]), -jnp.inf), len(mask) // 100 + 1)[0]
    spans = ends[..., mask.sum() // 100].sum(0)
    return spans.at[:, :2].set(jnp.sort(spans[:, :2], descending=True))


def size_ratio[Logarithms: (Array, np.ndarray)](logarithms: Logarithms) -> Logarithms:
    """Puts logarithms of ratios of sizes on a circle, so that millimetres equal metres.

    A factor of 1,000 is one turn. The result is the chord, which for small ratios is the logarithm.
    """
    xp: Any = logarithms.__array_namespace__()
    diameter = math.log(1000) / math.pi
    return diameter * xp.sin(logarithms / diameter)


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


def _heading(whole: Array, spread: Array, real: Array) -> Float[Array, "3 3"]:
    def doubled_angle(spread: Array) -> Array:
        return spread[0, 0] - spread[1, 1] + 2j * spread[0, 1]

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


def _both_turned(turn: Array, matrices: Array) -> Array:
    return _turned(turn, _turned(turn, matrices).swapaxes(0, 1))


def _trace(matrices: Array) -> Array:
    return matrices[0, 0] + matrices[1, 1] + matrices[2, 2]
