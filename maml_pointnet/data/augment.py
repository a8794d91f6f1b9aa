"""Random changes to clouds, for training and for tests of robustness."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from maml_pointnet.data.episodes import Pool
from maml_pointnet.models import sensors
from maml_pointnet.models.backbone import Clouds
from maml_pointnet.runtime import programs


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Takes and gives clouds whose real points come first, in random order."""

    heading: bool = False  # turn each cloud about the vertical axis
    stretch: float = 0.0  # scale each axis by up to this fraction
    noise: float = 0.0  # the standard deviation of a Gaussian shift of each point
    thin: float = 0.0  # drop up to this fraction of the points
    cut: float = 0.0  # the chance that a plane cuts half of the points away
    scan: float = 0.0  # the chance that a simulated sensor scans it, in place of the two above
    bite: float = 0.0  # the chance that a part within a ball, or outside it, is missing

    def __call__(self, clouds: Clouds, key: PRNGKeyArray) -> Clouds:
        stretch_key, heading_key, noise_key, thin_key, cut_key = jax.random.split(key, 5)
        scan_key, bite_key = jax.random.split(jax.random.fold_in(key, 5))
        is_scan = jnp.zeros(len(clouds.mask), bool)
        if self.scan:
            clouds, is_scan = sensors.sometimes(sensors.scan, is_scan + self.scan, clouds, scan_key)
        if self.cut:
            clouds, _ = sensors.sometimes(_cut, self.cut * ~is_scan, clouds, cut_key)
        if self.bite:
            clouds, _ = sensors.sometimes(sensors.bite, self.bite * ~is_scan, clouds, bite_key)
        points, mask, radius = clouds
        if self.thin:
            kept = (1 - self.thin) ** jax.random.uniform(thin_key, (len(points), 1))
            mask &= is_scan[:, None] | (jnp.arange(mask.shape[1]) < kept * mask.sum(1)[:, None])
        if self.stretch:
            change = jax.random.uniform(stretch_key, (len(points), 1, 3), minval=-1, maxval=1)
            points *= 1 + self.stretch * change
        if self.heading:
            angle = jax.random.uniform(heading_key, (len(points), 1), maxval=2 * jnp.pi)
            x, y, z = jnp.unstack(points, axis=-1)
            cos, sin = jnp.cos(angle), jnp.sin(angle)
            points = jnp.stack([x * cos - y * sin, x * sin + y * cos, z], axis=-1)
        if self.noise:
            points += self.noise * jax.random.normal(noise_key, points.shape)
        return Clouds(points * mask[..., None], mask, radius)


def _cut(points: Array, mask: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
    """Cuts a cloud by a random plane through its centroid."""
    depth = points @ jax.random.normal(key, (3,))
    return points, mask & (depth <= depth.mean(where=mask))


def _resized(clouds: Clouds, key: PRNGKeyArray) -> Clouds:
    """Gives each cloud a meaningless size, from a third to three times its own or 1."""
    radius = 3 ** jax.random.uniform(key, (len(clouds.points),), minval=-1)
    if clouds.radius is not None:
        radius *= jnp.where(clouds.radius > 0, clouds.radius, 1)
    return clouds._replace(radius=radius)


PERTURBATIONS: dict[str, Callable[[Clouds, PRNGKeyArray], Clouds]] = {
    "heading": Augmentation(heading=True),
    "noise": Augmentation(noise=0.01),
    "half": Augmentation(cut=1.0),
    "pose": sensors.posed,
    "size": _resized,
}


def perturbed(pool: Pool, name: str, seed: int) -> Pool:
    """Changes the pool by one of `PERTURBATIONS`, drawn once for each shape."""

    def change(shape: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array]:
        points, count, radius, index = shape
        cloud = Clouds(points[None], jnp.arange(len(points))[None] < count, radius[None])
        cloud = PERTURBATIONS[name](cloud, jax.random.fold_in(jax.random.key(~seed), index))
        assert cloud.radius is not None
        return cloud.points[0], cloud.mask.sum(dtype=count.dtype), cloud.radius[0]

    radius = jnp.zeros(len(pool.points)) if pool.radius is None else pool.radius
    shapes = (pool.points, pool.num_points, radius, jnp.arange(len(pool.points)))
    points, num_points, radius = programs.jit(lambda shapes: programs.map_clouds(change, shapes))(
        shapes
    )
    return pool._replace(points=points, num_points=num_points, radius=radius)
