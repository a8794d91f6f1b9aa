"""A shallow, wide PointNet on descriptions of each point's neighbourhood.

points -> geometry -> 128 -> 1536 -> max -> standardise -> classes

Deeper networks fit the training classes as well, and carry over less to new ones.
"""

import functools

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from maml_pointnet.models import geometry
from maml_pointnet.models.layers import EPSILON, class_layer
from maml_pointnet.models.pooling import max_pool


class LocalPointNet(nn.Module):
    """Maps clouds to their logits, or with no `classes` to their features. It has no penalty."""

    classes: int
    radii: tuple[float, ...]
    hidden: int
    features: int
    training_points: int

    @nn.compact
    def __call__(
        self, points: Float[Array, "clouds points 3"], mask: Bool[Array, "clouds points"]
    ) -> tuple[Float[Array, "clouds outputs"], float]:
        count = mask.shape[1]
        if self.has_rng("dropout"):
            # Episodes put the real points first, in random order, so this drops points at random.
            count = min(count, self.training_points)
        describe = functools.partial(geometry.describe, count=count, radii=self.radii)
        x = lax.map(lambda cloud: describe(*cloud), (points, mask))
        x = nn.relu(nn.Dense(self.hidden, kernel_init=nn.initializers.he_normal())(x.mT))
        init = nn.initializers.lecun_normal(in_axis=1, out_axis=0)
        x = max_pool(x, mask[:, :count], self.param("pooled", init, (self.features, self.hidden)))
        mean, variance = self.variable("statistics", "moments", lambda: (x.mean(0), x.var(0))).value
        return class_layer(self.classes, (x - mean) / jnp.sqrt(variance + EPSILON)), 0.0
