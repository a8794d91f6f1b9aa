"""Per-point features, with the moments that batch normalisation needs of them."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float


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
        return self._replace(
            total=jnp.einsum("ci,cij->cj", self.total, transform, precision="highest"),
            gram=jnp.einsum(
                "cia,cij,cjb->cab", transform, self.gram, transform, precision="highest"
            ),
            transform=transform,
        )


@jax.jit
def output_moments(x: Points, kernel: Float[Array, "outputs width"]) -> tuple[Array, Array]:
    """Mean and variance of `x @ kernel.T` over all real points, without computing it.

    For `z = W x`, the mean is `W mean(x)` and the variance is `diag(W cov(x) W')`.
    """
    count = x.mask.sum()
    mean = x.total.sum(0) / count
    covariance = x.gram.sum(0) / count - jnp.outer(mean, mean)
    variance = (jnp.dot(kernel, covariance, precision="highest") * kernel).sum(1)
    return (kernel * mean).sum(1), jnp.maximum(variance, 0)


@jax.jit
def rectified_layer(x: Points, kernel: Float[Array, "outputs width"], shift: Array) -> Points:
    """`relu(x @ kernel.T + shift)` at every real point."""
    if x.transform is None:
        # A kernel for each cloud here too: XLA then derives every order without transposed copies.
        kernels = jnp.broadcast_to(kernel.T, (len(x.values), *kernel.T.shape))
    else:
        kernels = x.transform @ kernel.T
    return Points.of(_masked_relu(x.values @ kernels + shift, x.mask[..., None]), x.mask)


@jax.custom_jvp
def _gram(x: Array) -> Array:
    return lax.dot_general(x, x, (((1,), (1,)), ((0,), (0,))))


@_gram.defjvp
def _gram_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # The product rule's two terms are each other's transpose, so one product gives both.
    half = lax.dot_general(primals[0], tangents[0], (((1,), (1,)), ((0,), (0,))))
    return _gram(*primals), half + half.mT


@jax.custom_jvp
def _masked_relu(z: Array, mask: Array) -> Array:
    # XLA would repeat a cheap `where` in every later use, and so keep `z` as well as the result.
    # It never repeats a division, and dividing by one or by infinity is exact.
    return jnp.maximum(z, 0) / jnp.where(mask, 1, jnp.inf).astype(z.dtype)


@_masked_relu.defjvp
def _masked_relu_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    # Reading the slope off the output means that the input need not be kept.
    y = _masked_relu(*primals)
    return y, jnp.where(y > 0, tangents[0], 0)
