"""Linear layers with batch normalisation and ReLU: per point, pooled, and per cloud.

A layer that is given the `statistics` collection normalises by it. Otherwise it measures the batch
and writes the collection. The statistics are ordinary values, so derivatives flow through them.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float

from maml_pointnet.models.pooling import critical_points, max_pool
from maml_pointnet.runtime.programs import unfused

EPSILON = 1e-5
_ENOUGH_CLOUDS = 6


class Points(NamedTuple):
    """The features `values @ transform` of a batch of clouds. Padded rows are zero.

    The transform is left pending because `(x T) W = x (T W)`: the next layer takes it into its
    small kernel and saves a pass over the points. Moments that nobody reads are compiled away.
    """

    values: Float[Array, "clouds points width"]
    mask: Bool[Array, "clouds points"]
    total: Float[Array, "clouds width"]
    gram: Float[Array, "clouds width width"]
    transform: Float[Array, "clouds width width"] | None = None

    @classmethod
    def of(cls, values: Array, mask: Array) -> Self:
        """Wraps `values`, whose padded rows must already be zero."""
        return cls(values, mask, values.sum(1), checkpoint_name(_gram(values), "keep"))

    @property
    def width(self) -> int:
        return self.values.shape[-1]

    def transformed(self, transform: Float[Array, "clouds width width"]) -> Self:
        total = jnp.einsum("ci,cij->cj", self.total, transform, precision="highest")
        gram = jnp.einsum("cia,cij,cjb->cab", transform, self.gram, transform, precision="highest")
        return self._replace(total=total, gram=gram, transform=transform)


def cloud_moments(z: Float[Array, "clouds features"]) -> tuple[Array, Array]:
    """Gives each feature's mean and variance, with that of few clouds drawn to the layer's mean.

    Among three clouds some features hardly vary, by chance, and dividing by that blows queries up.
    """
    variance = z.var(0)
    if len(z) < _ENOUGH_CLOUDS:
        variance += (_ENOUGH_CLOUDS - len(z)) / (_ENOUGH_CLOUDS - 1) * (variance.mean() - variance)
    return z.mean(0), variance


def pooled(module: nn.Module, x: Array, mask: Array, kernel: Array) -> Array:
    """Runs `max_pool`, and writes its critical points if the `winners` collection is open."""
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
        """Gives batch normalisation in the form `z * gain + shift`."""
        mean, variance = self.variable("statistics", "moments", measure).value
        scale = self.param("scale", nn.initializers.ones, (self.features,))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        gain = scale * lax.rsqrt(variance + EPSILON)
        return gain, bias - mean * gain

    def folded(self, x: Points) -> tuple[Array, Array]:
        """Gives the kernel and shift of the affine map that equals this layer before its ReLU."""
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


@jax.jit
def output_moments(x: Points, kernel: Float[Array, "outputs width"]) -> tuple[Array, Array]:
    """Gives the mean and variance of `x @ kernel.T` over all real points, without computing it.

    For `z = W x`, the mean is `W mean(x)` and the variance is `diag(W cov(x) W')`.
    """
    count = x.mask.sum()
    mean = x.total.sum(0) / count
    covariance = x.gram.sum(0) / count - jnp.outer(mean, mean)
    variance = (jnp.dot(kernel, covariance, precision="highest") * kernel).sum(1)
    return (kernel * mean).sum(1), jnp.maximum(variance, 0)


@jax.jit
def rectified_layer(x: Points, kernel: Float[Array, "outputs width"], shift: Array) -> Points:
    """Computes `relu(x @ kernel.T + shift)` at every real point."""
    if x.transform is None:
        # A kernel for each cloud here too: XLA then derives every order without transposed copies.
        kernels = jnp.broadcast_to(kernel.T, (len(x.values), *kernel.T.shape))
    else:
        kernels = x.transform @ kernel.T
    return Points.of(_masked_relu(x.values @ unfused(kernels) + shift, x.mask[..., None]), x.mask)


def _over_points(a: Array, b: Array) -> Array:
    """Gives each cloud's `a.T @ b`."""
    return unfused(lax.dot_general(a, b, (((1,), (1,)), ((0,), (0,)))))


@jax.custom_jvp
def _gram(x: Array) -> Array:
    return _over_points(x, x)


@_gram.defjvp
def _gram_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # The product rule's two terms are each other's transpose, so one product gives both.
    half = _over_points(primals[0], tangents[0])
    return _gram(*primals), half + half.mT


@jax.custom_jvp
def _masked_relu(z: Array, mask: Array) -> Array:
    # XLA would repeat a cheap `where` in every later use, and so keep `z` as well as the result.
    # It never repeats a division, and dividing by one or by infinity is exact.
    return jnp.maximum(z, 0) / jnp.where(mask, 1, jnp.inf).astype(z.dtype)


@_masked_relu.defjvp
def _masked_relu_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # Reading the slope off the output means that the input need not be kept.
    y = _masked_relu(*primals)
    return y, jnp.where(y > 0, tangents[0], 0)
