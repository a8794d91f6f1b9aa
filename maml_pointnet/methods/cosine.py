"""Comparing features by their direction."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from maml_pointnet.methods.interface import Examples


def unit[Vectors: (Array, np.ndarray)](vectors: Vectors) -> Vectors:
    """Along the last axis. NumPy's arrays stay on the host."""
    xp: Any = vectors.__array_namespace__()
    return vectors / xp.sqrt(xp.square(vectors).sum(-1, keepdims=True) + 1e-12)


def class_means(support: Examples, way: int) -> Float[Array, "way width"]:
    """The direction of each class's mean feature."""
    return unit(jax.nn.one_hot(support.labels, way, dtype=support.inputs.dtype).T @ support.inputs)
