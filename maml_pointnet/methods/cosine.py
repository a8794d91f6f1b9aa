"""Comparing features by their direction."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from maml_pointnet.methods.interface import Examples


def unit(vectors: Float[Array, "... width"]) -> Float[Array, "... width"]:
    return vectors / jnp.sqrt(jnp.square(vectors).sum(-1, keepdims=True) + 1e-12)


def class_means(support: Examples, way: int) -> Float[Array, "way width"]:
    """The direction of each class's mean feature."""
    return unit(jax.nn.one_hot(support.labels, way, dtype=support.inputs.dtype).T @ support.inputs)
