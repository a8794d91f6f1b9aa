"""Random changes to clouds, for training and for tests of robustness."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from maml_pointnet.data.episodes import Pool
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

    def __call__(self, clouds: Clouds, key: PRNGKeyArray) -> Clouds:
        points, mask = clouds
        stretch_key, heading_key, noise_key, thin_key, cut_key = jax.random.split(key, 5)
        if self.cut:
            keys = jax.random.split(cut_key, len(points))
            points, mask = jax.vmap(self._cut)(points, mask, keys)
        if self.thin:
            kept = (1 - self.thin) ** jax.random.uniform(thin_key, (len(points), 1))
            mask = jnp.arange(mask.shape[1]) < kept * mask.sum(1, keepdims=True)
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
        return Clouds(points * mask[..., None], mask)

    def _cut(self, points: Array, mask: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
        """Cuts a cloud through its centroid, and normalises what is left as a file would be."""
        chance_key, plane_key = jax.random.split(key)
        depth = points @ jax.random.normal(plane_key, (3,))
        kept = mask & (depth <= depth.mean(where=mask))
        rows = jnp.flatnonzero(kept, size=len(kept))
        real = jnp.arange(len(kept)) < kept.sum()
        half = (points[rows] - points.mean(0, where=kept[:, None])) * real[:, None]
        half /= jnp.sqrt(jnp.square(half).sum(1).max() + 1e-12)
        is_cut = jax.random.bernoulli(chance_key, self.cut) & kept.any()
        return jnp.where(is_cut, half, points), jnp.where(is_cut, real, mask)


PERTURBATIONS = {
    "heading": Augmentation(heading=True),
    "noise": Augmentation(noise=0.01),
    "half": Augmentation(cut=1.0),
}


def perturbed(pool: Pool, name: str, seed: int) -> Pool:
    """Changes the pool by one of `PERTURBATIONS`, drawn once for each shape."""

    def change(shape: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        points, count, index = shape
        cloud = Clouds(points[None], jnp.arange(len(points))[None] < count)
        points, mask = PERTURBATIONS[name](cloud, jax.random.fold_in(jax.random.key(~seed), index))
        return points[0], mask.sum(dtype=count.dtype)

    shapes = (pool.points, pool.num_points, jnp.arange(len(pool.points)))
    points, num_points = programs.jit(lambda shapes: lax.map(change, shapes))(shapes)
    return Pool(points, num_points, pool.members)
