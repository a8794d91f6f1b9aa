"""Classifying unit vectors by the nearest class mean, fairly to classes of few examples."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from maml_pointnet.methods.interface import Examples


class Linear(NamedTuple):
    weights: Float[Array, "way width"]
    offsets: Float[Array, " way"]

    def __call__(self, features: Float[Array, "examples width"]) -> Float[Array, "examples way"]:
        return features @ self.weights.T + self.offsets


class Prototypes(NamedTuple):
    """What a support set says of each class."""

    sizes: Float[Array, " way"]
    means: Float[Array, "way width"]
    errors: Float[Array, " way"]  # the squared standard error of each mean; 0 for a lone example

    @classmethod
    def of(cls, support: Examples, way: int) -> "Prototypes":
        members = jax.nn.one_hot(support.labels, way, dtype=support.inputs.dtype)
        sizes = members.sum(0)
        means = members.T @ support.inputs / sizes[:, None]
        scatter = jnp.square(support.inputs - means[support.labels]).sum(1) @ members
        return cls(sizes, means, scatter / (sizes * jnp.maximum(sizes - 1, 1)))

    @property
    def evenness(self) -> Array:
        """1 for classes of one size, and near 0 for very unequal ones."""
        return self.sizes.min() / self.sizes.max()

    def nearest(self) -> Linear:
        """Scores each class by minus half the squared distance to its mean.

        A mean of k examples is itself noisy, and lies 1 + 1/k times as far from a new member, in
        squares, so that is divided out. It holds for the mean as it is. Classes of one size need no
        correction, and are compared by cosine, with each mean scaled to unit length.
        """
        squares = jnp.square(self.means).sum(1) + 1e-12
        centres = self.means / squares[:, None] ** (self.evenness / 2)
        factors = 1 / (1 + 1 / self.sizes)
        factors /= factors.mean()
        return Linear(factors[:, None] * centres, -factors * (1 + jnp.square(centres).sum(1)) / 2)

    def overlap(self) -> Float[Array, "way way"]:
        """The share of two means' squared distance that chance explains: 1 if they are alike."""
        centred = self.means - self.means.mean(0)
        squares = jnp.square(centred).sum(1)
        apart = jnp.maximum(squares + squares[:, None] - 2 * centred @ centred.T, 1e-12)
        shares = jnp.minimum((self.errors + self.errors[:, None]) / apart, 1)
        return jnp.fill_diagonal(shares, 1, inplace=False)
