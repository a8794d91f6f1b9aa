"""Max pooling of a linear layer, by way of its critical points.

A maximum over points equals its winning point's value, and so do its derivatives of every order.
So we search for the winners without derivatives and differentiate the winners alone: no array of
shape [points, channels] is kept.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float, Int

from maml_pointnet.runtime.programs import unfused

Inputs = Float[Array, "clouds points inputs"]
Mask = Bool[Array, "clouds points"]
Kernel = Float[Array, "channels inputs"]
Pooled = Float[Array, "clouds channels"]
Winners = Int[Array, "clouds channels"]

# Points scored at once on a CPU, where the scores should stay in the cache.
_SEARCHED_AT_ONCE, _SCORED_AT_ONCE = 128, 256


@jax.custom_jvp
def max_pool(x: Inputs, mask: Mask, kernel: Kernel) -> Pooled:
    """Takes each channel's largest value of `x @ kernel.T` over the real points."""
    # Without a derivative, nothing needs to know which point won.
    return lax.platform_dependent(x, mask, kernel, cpu=maxima_in_tiles, default=maxima_at_once)


@max_pool.defjvp
def _max_pool_jvp(primals: tuple, tangents: tuple) -> tuple[Pooled, Pooled]:
    x, mask, kernel = primals
    # A backward pass that recomputes the forward one need not search again.
    found = checkpoint_name(search(lax.stop_gradient(x), mask, lax.stop_gradient(kernel)), "keep")
    return _at_winners_jvp((x, kernel, *found), tangents[::2])


@jax.custom_jvp
def _at_winners(x: Inputs, kernel: Kernel, scores: Pooled, winners: Winners) -> Pooled:
    """Gives the winners' scores, which the search knows already, as a function of its inputs."""
    return scores


@_at_winners.defjvp
def _at_winners_jvp(primals: tuple, tangents: tuple) -> tuple[Pooled, Pooled]:
    (x, kernel, _, winners), (dx, dkernel, *_) = primals, tangents
    # With channels first, the derivatives sum over adjacent rows, which is faster on a CPU.
    rows = winners.T + x.shape[1] * jnp.arange(len(x))

    def scores(x: Inputs, kernel: Kernel) -> Pooled:
        gathered = x.reshape(-1, x.shape[2]).at[rows].get(mode="promise_in_bounds")
        return jnp.einsum("cbi,ci->cb", gathered, kernel).T

    return _at_winners(*primals), scores(dx, kernel) + scores(x, dkernel)


def spread_pool(x: Inputs, mask: Mask, kernel: Kernel) -> Pooled:
    """Takes each channel's standard deviation over the real points, from the covariance of `x`."""
    # Training through it would double the cost of a step.
    x, kernel, real = lax.stop_gradient(x), lax.stop_gradient(kernel), mask[..., None]
    centred = jnp.where(real, x - x.mean(1, where=real, keepdims=True), 0)
    covariance = centred.mT @ centred / real.sum(1, keepdims=True)
    halves = unfused(jnp.broadcast_to(kernel, (len(x), *kernel.shape)) @ covariance)
    return jnp.sqrt(jnp.maximum((halves * kernel).sum(2), 0))


def critical_points(x: Inputs, mask: Mask, kernel: Kernel) -> Winners:
    """Finds the real point at which each channel of `x @ kernel.T` is largest."""
    return search(x, mask, kernel)[1]


@jax.jit
def search(x: Inputs, mask: Mask, kernel: Kernel) -> tuple[Pooled, Winners]:
    return lax.platform_dependent(x, mask, kernel, cpu=search_in_tiles, default=search_at_once)


def search_at_once(x: Inputs, mask: Mask, kernel: Kernel) -> tuple[Pooled, Winners]:
    """Finds the maxima and their points by one product, which suits an accelerator."""
    scores = jnp.where(mask[..., None], x @ kernel.T, -jnp.inf)
    return scores.max(1), scores.argmax(1).astype(jnp.int32)


def maxima_at_once(x: Inputs, mask: Mask, kernel: Kernel) -> Pooled:
    return search_at_once(x, mask, kernel)[0]


def search_in_tiles(x: Inputs, mask: Mask, kernel: Kernel) -> tuple[Pooled, Winners]:
    """Finds them a tile at a time, without `argmax`, which is slow on a CPU."""

    def of_tile(rows: Array, start: Array) -> tuple[Array, Array]:
        scores = kernel @ rows.T
        top = scores.max(1)
        row = jnp.where(scores == top[:, None], jnp.arange(len(rows), dtype=x.dtype), 0).max(1)
        return top, start + row.astype(jnp.int32)

    top, row = _map_tiles(of_tile, x, mask, _SEARCHED_AT_ONCE)
    winners = jnp.where(top == top.max(1, keepdims=True), row, 0).max(1)
    first = mask.argmax(1).astype(jnp.int32)[:, None]
    return top.max(1), jnp.where(jnp.take_along_axis(mask, winners, 1), winners, first)


def maxima_in_tiles(x: Inputs, mask: Mask, kernel: Kernel) -> Pooled:
    return _map_tiles(lambda rows, _: (kernel @ rows.T).max(1), x, mask, _SCORED_AT_ONCE).max(1)


def _map_tiles(function: Callable[[Array, Array], Any], x: Inputs, mask: Mask, most: int) -> Any:
    """Maps `function(rows, the first one's index)`, and stacks its results as [clouds, tiles]."""
    clouds, points, _ = x.shape
    tiles = -(-points // most)
    size, first = -(-points // tiles), mask.argmax(1)

    def of_tile(index: Array) -> Any:
        cloud, tile = jnp.divmod(index, tiles)
        start = jnp.minimum(tile * size, points - size)
        real = lax.dynamic_slice_in_dim(mask[cloud], start, size)
        rows = lax.dynamic_slice_in_dim(x[cloud], start, size)
        # A copy of a real point changes no maximum, and is cheaper than masking every score.
        return function(jnp.where(real[:, None], rows, x[cloud, first[cloud]]), start)

    found = lax.map(of_tile, jnp.arange(clouds * tiles, dtype=jnp.int32))
    return jax.tree.map(lambda part: part.reshape(clouds, tiles, -1), found)
