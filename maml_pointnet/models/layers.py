"""Linear layers with batch normalisation and ReLU: per point, pooled, and per cloud.

A layer that is given the `statistics` collection normalises by it. Otherwise it measures the batch
and writes the collection. The statistics are ordinary values, so derivatives flow through them.
"""

from collections.abc import Callable

import flax.linen as nn
from jax import lax
from jaxtyping import Array, Float

from maml_pointnet.models.points import Points, output_moments, rectified_layer
from maml_pointnet.models.pooling import critical_points, max_pool

EPSILON = 1e-5
_ENOUGH_CLOUDS = 6


def class_layer(classes: int, features: Float[Array, "clouds features"]) -> Array:
    """A network's last layer. With no classes, the features go to a method's own head."""
    if not classes:
        return features
    # From zero, the first inner step turns this layer into a comparison with class means.
    return nn.Dense(classes, kernel_init=nn.initializers.zeros, name="logits")(features)


def cloud_moments(z: Float[Array, "clouds features"]) -> tuple[Array, Array]:
    """Each feature's mean and variance, with the variance of few clouds drawn to the layer's mean.

    Among three clouds some features hardly vary, by chance, and dividing by that blows queries up.
    """
    variance = z.var(0)
    if len(z) < _ENOUGH_CLOUDS:
        variance += (_ENOUGH_CLOUDS - len(z)) / (_ENOUGH_CLOUDS - 1) * (variance.mean() - variance)
    return z.mean(0), variance


def pooled(module: nn.Module, x: Array, mask: Array, kernel: Array) -> Array:
    """`max_pool`, which also writes its critical points if the `winners` collection is open."""
    if module.is_mutable_collection("winners") and not module.is_initializing():
        module.sow("winners", "rows", critical_points(x, mask, kernel))
    return max_pool(x, mask, kernel)


class _NormalisedLayer(nn.Module):
    features: int

    def weights(self, inputs: int) -> Float[Array, "features inputs"]:
        # A row for each output, so that pooling multiplies its winners without a transpose.
        init = nn.initializers.lecun_normal(in_axis=1, out_axis=0)
        return self.param("kernel", init, (self.features, inputs))

    def normalisation(self, measure: Callable[[], tuple[Array, Array]]) -> tuple[Array, Array]:
        """Batch normalisation, written as `z * gain + shift`."""
        mean, variance = self.variable("statistics", "moments", measure).value
        scale = self.param("scale", nn.initializers.ones, (self.features,))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        gain = scale * lax.rsqrt(variance + EPSILON)
        return gain, bias - mean * gain

    def folded(self, x: Points) -> tuple[Array, Array]:
        """The kernel and shift of the one affine map that equals this layer before its ReLU."""
        kernel = self.weights(x.width)
        gain, shift = self.normalisation(lambda: output_moments(x, kernel))
        return kernel * gain[:, None], shift


class PointLayer(_NormalisedLayer):
    """The same layer at every point."""

    @nn.compact
    def __call__(self, x: Points) -> Points:
        return rectified_layer(x, *self.folded(x))


class PooledLayer(_NormalisedLayer):
    """A `PointLayer` followed by the maximum over points."""

    @nn.compact
    def __call__(self, x: Points) -> Float[Array, "clouds features"]:
        # The kernel carries the scale's sign, and the shift and the ReLU commute with a maximum.
        kernel, shift = self.folded(x)
        return nn.relu(pooled(self, x.values, x.mask, kernel) + shift)


class CloudLayer(_NormalisedLayer):
    """A layer on one vector for each cloud."""

    @nn.compact
    def __call__(self, x: Float[Array, "clouds inputs"]) -> Float[Array, "clouds features"]:
        z = x @ self.weights(x.shape[-1]).T
        gain, shift = self.normalisation(lambda: cloud_moments(z))
        return nn.relu(z * gain + shift)
