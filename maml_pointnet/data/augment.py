"""Random changes to training clouds."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from maml_pointnet.data.episodes import Clouds


@dataclasses.dataclass(frozen=True)
class Augmentation:
    heading: bool = False  # turn each cloud about the vertical axis
    stretch: float = 0.0  # scale each axis by up to this fraction
    noise: float = 0.0  # the standard deviation of a Gaussian shift of each point

    def __call__(self, clouds: Clouds, key: PRNGKeyArray) -> Clouds:
        points, mask = clouds
        stretch_key, heading_key, noise_key = jax.random.split(key, 3)
        if self.stretch:
            change = jax.random.uniform(stretch_key, (len(points), 1, 3), minval=-1, maxval=1)
            points *= 1 + self.stretch * change
        if self.heading:
            angle = jax.random.uniform(heading_key, (len(points), 1), maxval=2 * jnp.pi)
            x, y, z = jnp.unstack(points, axis=-1)
            cos, sin = jnp.cos(angle), jnp.sin(angle)
            points = jnp.stack([x * cos - y * sin, x * sin + y * cos, z], axis=-1)
        if self.noise:
            points += self.noise * jax.random.normal(noise_key, points.shape) * mask[..., None]
        return Clouds(points, mask)
