"""Max pooling of a linear layer, by way of its critical points.

A maximum over points equals its winning point's value, and so do its derivatives of every order.
So we search for the winners without derivatives and differentiate the winners alone: no array of
shape [points, channels] is kept.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float, Int

Inputs = Float[Array, "clouds points inputs"]
Mask = Bool[Array, "clouds points"]
Kernel = Float[Array, "channels inputs"]
Winners = Int[Array, "clouds channels"]

# Points scored at once on a CPU, where the scores should stay in the cache.
_CPU_TILE = 1280


@jax.jit
def max_pool(x: Inputs, mask: Mask, kernel: Kernel) -> Float[Array, "clouds channels"]:
    """Takes each channel's largest value of `x @ kernel.T` over the real points."""
    clouds, points, inputs = x.shape
    winners = critical_points(lax.stop_gradient(x), mask, lax.stop_gradient(kernel))
    # A backward pass that recomputes the forward one need not search again.
    winners = checkpoint_name(winners, "keep")
    # With channels first, the derivatives sum over adjacent rows, which is faster on a CPU.
    rows = winners.T + points * jnp.arange(clouds)
    gathered = x.reshape(-1, inputs).at[rows].get(mode="promise_in_bounds")
    return jnp.einsum("cbi,ci->cb", gathered, kernel).T


def spread_pool(x: Inputs, mask: Mask, kernel: Kernel) -> Float[Array, "clouds channels"]:
    """Takes each channel's standard deviation over the real points, from the covariance of `x`."""
    # Training through it would double the cost of a step.
    x, kernel, real = lax.stop_gradient(x), lax.stop_gradient(kernel), mask[..., None]
    centred = jnp.where(real, x - x.mean(1, where=real, keepdims=True), 0)
    covariance = centred.mT @ centred / real.sum(1, keepdims=True)
    return jnp.sqrt(jnp.maximum((covariance @ kernel.T * kernel.T).sum(1), 0))


def critical_points(x: Inputs, mask: Mask, kernel: Kernel) -> Winners:
    """Finds the real point at which each channel of `x @ kernel.T` is largest."""
    return lax.platform_dependent(x, mask, kernel, cpu=search_in_tiles, default=search_at_once)


def search_at_once(x: Inputs, mask: Mask, kernel: Kernel) -> Winners:
    """Finds them by one product and one reduction, which suits an accelerator."""
    return jnp.where(mask[..., None], x @ kernel.T, -jnp.inf).argmax(1).astype(jnp.int32)


def search_in_tiles(x: Inputs, mask: Mask, kernel: Kernel) -> Winners:
    """Finds them a tile at a time, without `argmax`, which is slow on a CPU."""
    clouds, points, _ = x.shape
    tiles = -(-points // _CPU_TILE)
    size = -(-points // tiles)
    first = mask.argmax(1).astype(jnp.int32)

    def search(index: Array) -> tuple[Array, Array]:
        cloud, tile = jnp.divmod(index, tiles)
        start = jnp.minimum(tile * size, points - size)
        real = lax.dynamic_slice_in_dim(mask[cloud], start, size)
        rows = lax.dynamic_slice_in_dim(x[cloud], start, size)
        # A copy of a real point changes no maximum, and is cheaper than masking every score.
        scores = jnp.where(real[:, None], rows, x[cloud, first[cloud]]) @ kernel.T
        top = scores.max(0)
        row = jnp.where(scores == top, jnp.arange(size, dtype=x.dtype)[:, None], 0).max(0)
        return top, start + row.astype(jnp.int32)

    found = lax.map(search, jnp.arange(clouds * tiles, dtype=jnp.int32))
    top, row = (part.reshape(clouds, tiles, -1) for part in found)
    winners = jnp.where(top == top.max(1, keepdims=True), row, 0).max(1)
    return jnp.where(jnp.take_along_axis(mask, winners, 1), winners, first[:, None])
