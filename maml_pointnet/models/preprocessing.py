"""What a network reads of a cloud. Nothing here is learned, and each step sees the whole cloud."""

import dataclasses
import functools

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from maml_pointnet.models import geometry


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    min_max: bool = False  # scale each axis to run from 0 to 1
    radii: tuple[float, ...] = ()  # with any, `geometry.describe` replaces the coordinates
    training_points: int | None = None  # how many are described in training

    def __call__(
        self,
        points: Float[Array, "clouds points 3"],
        mask: Bool[Array, "clouds points"],
        training: bool = False,
    ) -> tuple[Float[Array, "clouds kept width"], Bool[Array, "clouds kept"]]:
        if self.min_max:
            low = jnp.where(mask[..., None], points, jnp.inf).min(1, keepdims=True)
            high = jnp.where(mask[..., None], points, -jnp.inf).max(1, keepdims=True)
            points = (points - low) / jnp.maximum(high - low, 1e-6)
        if not self.radii:
            return points, mask
        # Episodes put the real points first, in random order, so this drops points at random.
        kept = mask[:, : self.training_points if training else None]
        describe = functools.partial(geometry.describe, count=kept.shape[1], radii=self.radii)
        return lax.map(lambda cloud: describe(*cloud), (points, mask)).mT, kept
