"""A shallow, wide PointNet, for points that `geometry` has described.

described points -> 128 -> 1536 -> max -> standardise -> classes

Deeper networks fit the training classes as well, and carry over less to new ones.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from maml_pointnet.models.layers import EPSILON, class_layer, cloud_moments, pooled


class ShallowPointNet(nn.Module):
    """Maps clouds to their logits, or with no `classes` to their features. It has no penalty."""

    classes: int
    hidden: int
    features: int

    @nn.compact
    def __call__(
        self, points: Float[Array, "clouds points width"], mask: Bool[Array, "clouds points"]
    ) -> tuple[Float[Array, "clouds outputs"], float]:
        x = nn.relu(nn.Dense(self.hidden, kernel_init=nn.initializers.he_normal())(points))
        init = nn.initializers.lecun_normal(in_axis=1, out_axis=0)
        x = pooled(self, x, mask, self.param("pooled", init, (self.features, self.hidden)))
        mean, variance = self.variable("statistics", "moments", lambda: cloud_moments(x)).value
        return class_layer(self.classes, (x - mean) / jnp.sqrt(variance + EPSILON)), 0.0
