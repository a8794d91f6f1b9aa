"""Shrinks the directions in which features vary within the training classes.

What tells one chair from another, such as its proportions or which points were sampled, seldom
tells new classes apart either.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

# The covariance gets this many times its mean eigenvalue added, so small directions stay as
# they are and a few hundred describe the whole map.
_SHRINKAGE = 5.0


class Whitening(NamedTuple):
    centre: Float[Array, " width"]
    directions: Float[Array, "width rank"]  # orthogonal; a squared length is the share removed

    @classmethod
    def identity(cls, width: int, rank: int) -> Self:
        return cls(jnp.zeros(width, jnp.float32), jnp.zeros((width, min(rank, width)), jnp.float32))

    @classmethod
    def fit(
        cls,
        features: Float[Array, "examples width"],
        labels: Int[Array, " examples"],
        classes: int,
        rank: int,
    ) -> Self:
        if not rank:
            return cls.identity(features.shape[1], 0)
        members = jax.nn.one_hot(labels, classes, dtype=features.dtype)
        means = members.T @ features / jnp.maximum(members.sum(0), 1)[:, None]
        residuals = features - means[labels]
        values, vectors = jnp.linalg.eigh(residuals.T @ residuals)
        kept = (1 + jnp.maximum(values, 0) / (_SHRINKAGE * values.mean() + 1e-30)) ** -0.5
        return cls(features.mean(0), (vectors * jnp.sqrt(1 - kept))[:, ::-1][:, :rank])

    def __call__(self, features: Float[Array, "examples width"]) -> Float[Array, "examples width"]:
        centred = features - self.centre
        return centred - centred @ self.directions @ self.directions.T
