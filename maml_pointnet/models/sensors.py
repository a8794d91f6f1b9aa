"""Simulated sensors: what a depth camera or a LiDAR returns of a whole shape.

Clouds are in the unit sphere, with their real points first and in random order.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from maml_pointnet.models.backbone import Clouds
from maml_pointnet.runtime import programs

Points = Float[Array, "rows 3"]
Mask = Bool[Array, " rows"]
Change = Callable[[Points, Mask, PRNGKeyArray], tuple[Points, Mask]]  # gives the points to keep

_FEWEST_RETURNS = 48
_SPACING_PROBES = 32


class View(NamedTuple):
    image: Float[Array, "2 rows"]  # across and up, in lengths at the object's centre
    depth: Float[Array, " rows"]
    seen: Mask
    crowd: Float[Array, " rows"]  # how many points of the same surface fall on about one pixel


def look(points: Points, mask: Mask, camera: Float[Array, "3 3"], distance: Array | float) -> View:
    """Projects a cloud into a camera, whose rows point right, up and from the object to it.

    Each point hides a disc behind it. About a tenth of the hidden points show through the gaps
    between discs, and wider ones would hide what lies beside an edge.
    """
    across, up, toward = jnp.matmul(camera, points.T, precision="highest")
    depth = jnp.where(mask, distance - toward, jnp.inf)
    x, y = image = jnp.stack([across, up]) * distance / depth
    probes = jnp.square(points[:_SPACING_PROBES, None] - points).sum(-1)
    gaps = jnp.sqrt(jnp.where(mask & (probes > 0), probes, 1).min(1))
    radius = 1.8 * gaps.mean(where=mask[:_SPACING_PROBES])

    close = jnp.square(x - x[:, None]) + jnp.square(y - y[:, None]) < radius**2
    nearest = jnp.where(close, depth[:, None], jnp.inf).min(0)
    crowd = (close & (depth[:, None] < depth + 2.5 * radius)).sum(0, dtype=points.dtype)
    return View(image, depth, mask & (depth <= nearest + 2.5 * radius), crowd)


def camera_at(heading: Array, elevation: Array | float) -> Float[Array, "3 3"]:
    (cos, sin), (level, rise) = ((jnp.cos(a), jnp.sin(a)) for a in (heading, elevation))
    return jnp.array(
        [[-sin, cos, 0], [-rise * cos, -rise * sin, level], [level * cos, level * sin, rise]]
    )


def returns(view: View, key: PRNGKeyArray) -> Mask:
    """Thins what is seen to about one return a pixel, so far and slanted surfaces are sparse."""
    typical = view.crowd.mean(where=view.seen)
    return view.seen & (jax.random.uniform(key, view.seen.shape) * view.crowd < 0.8 * typical)


def scan(points: Points, mask: Mask, key: PRNGKeyArray) -> tuple[Points, Mask]:
    """Scans an upright shape in the unit sphere, with a random sensor from a random place."""
    keys = jax.random.split(key, 4)
    draws = iter(jax.random.uniform(keys[0], (24,), points.dtype))
    lots = jax.random.uniform(keys[1], (len(mask), 5), points.dtype)

    def uniform(low: float, high: float) -> Array:
        return low + (high - low) * next(draws)

    def chance_of(chance: float) -> Array:
        return uniform(0, 1) < chance

    # Leftover floor takes the place of some points, under and around the object.
    low, high = (f(points, 0, where=mask[:, None], initial=0) for f in (jnp.min, jnp.max))
    floor = (low + (high - low) * (1.2 * lots[:, :3] - 0.1)).at[:, 2].set(low[2])
    points = jnp.where((lots[:, 3] < chance_of(0.25) * uniform(0, 0.15))[:, None], floor, points)

    is_lidar, is_above = chance_of(0.4), chance_of(0.15)
    elevation = jnp.where(is_lidar, uniform(0, 0.3), uniform(0, 1.0))
    camera = camera_at(uniform(0, 2 * jnp.pi), jnp.where(is_above, uniform(1, 1.57), elevation))
    view = look(points, mask, camera, 2.5 * 4 ** uniform(0, 1))
    kept = returns(view, keys[2])

    # Something round stands in the way, at one edge of the object.
    angle, width = uniform(0, 2 * jnp.pi), uniform(0.3, 1)
    side = jnp.stack([jnp.cos(angle), jnp.sin(angle)])
    edge = (side @ view.image).max(where=kept, initial=0)
    centre = side * (edge * uniform(0.1, 0.8) + width)
    kept &= ~(chance_of(0.35) & (jnp.square(view.image.T - centre).sum(1) < width**2))

    # A spinning LiDAR sees along rings.
    spacing = view.image[1].std(where=view.seen) * uniform(0.1, 0.6) + 1e-6
    off_ring = (view.image[1] / spacing + uniform(0, 1)) % 1 - 0.5
    points -= (is_lidar & ~is_above) * spacing * off_ring[:, None] * camera[1]
    kept &= lots[:, 4] < jnp.where(is_lidar, 0.2, 0.7) ** uniform(0, 1)

    # Noise lies along the rays, and a few returns stray far along them.
    spread = jnp.where(lots[:, 3] > 1 - chance_of(0.3) * uniform(0, 0.03), 0.25, uniform(0, 0.02))
    points += (spread * jax.random.normal(keys[3], mask.shape))[:, None] * camera[2]
    return points, jnp.where(kept.sum() < _FEWEST_RETURNS, view.seen, kept)


def from_all_around(shape: Clouds, count: int) -> Clouds:
    """Gives a depth camera's views of a batch of one shape, from evenly spread directions."""
    points, mask = shape.points[0], shape.mask[0]

    def view(index: Array) -> tuple[Array, Array, Array]:
        # Fibonacci's spiral.
        camera = camera_at(index * jnp.pi * (3 - 5**0.5), jnp.arcsin((2 * index + 1) / count - 1))
        seen = look(points, mask, camera, 6.0)
        return normalised(points, returns(seen, jax.random.key(0)))

    views, masks, radius = programs.map_clouds(view, jnp.arange(count, dtype=points.dtype))
    return Clouds(views, masks, None if shape.radius is None else shape.radius * radius)


def bite(points: Points, mask: Mask, key: PRNGKeyArray) -> tuple[Points, Mask]:
    """Hides up to about 60% of a shape: the part within some ball, or the part outside it."""
    direction_key, key = jax.random.split(key)
    far, side, share = jax.random.uniform(key, (3,), points.dtype)
    direction = jax.random.normal(direction_key, (3,), points.dtype)
    squares = jnp.square(points - (0.4 + far) * direction / jnp.linalg.norm(direction)).sum(1)
    beyond = jnp.sign(side - 0.5) * (squares - squares.mean(where=mask))
    return points, mask & (beyond < (1.3 * share - 0.3) * squares.std(where=mask))


def sometimes(
    change: Change, chances: Float[Array, " clouds"], clouds: Clouds, key: PRNGKeyArray
) -> tuple[Clouds, Bool[Array, " clouds"]]:
    """Changes each cloud by its chance, normalises it as a file would be, and says which it did."""

    def one(cloud: tuple[Array, Array, Array, PRNGKeyArray]) -> tuple[Array, ...]:
        points, mask, chance, key = cloud
        chance_key, change_key = jax.random.split(key)

        def changed() -> tuple[Array, Array, Array]:
            moved, kept = change(points, mask, change_key)
            return normalised(moved, jnp.where(kept.any(), kept, mask))

        happens = jax.random.bernoulli(chance_key, chance)
        same = points, mask, jnp.ones((), points.dtype)
        return *lax.cond(happens, changed, lambda: same), happens

    keys = jax.random.split(key, len(chances))
    points, mask, radius, changed = programs.map_clouds(
        one, (clouds.points, clouds.mask, chances, keys)
    )
    return Clouds(points, mask, None if clouds.radius is None else clouds.radius * radius), changed


def normalised(points: Points, kept: Mask) -> tuple[Points, Mask, Float[Array, ""]]:
    """Moves the kept points to the front and into the unit sphere, and gives their radius."""
    rows = jnp.flatnonzero(kept, size=len(kept))
    real = jnp.arange(len(kept)) < kept.sum()
    centred = (points[rows] - points.mean(0, where=kept[:, None])) * real[:, None]
    radius = jnp.sqrt(jnp.square(centred).sum(1).max() + 1e-12)
    return centred / radius, real, radius


def posed(clouds: Clouds, key: PRNGKeyArray) -> Clouds:
    """Turns each cloud by a rotation of its own, each as likely as any other."""

    def turn(heading: Array, height: Array, roll: Array) -> Array:
        level = camera_at(jnp.pi * heading, jnp.arcsin(height))
        return camera_at(jnp.pi * roll, jnp.pi / 2) @ level

    draws = jax.random.uniform(key, (3, len(clouds.points)), clouds.points.dtype, minval=-1)
    return clouds._replace(points=clouds.points @ jax.vmap(turn)(*draws).mT)
