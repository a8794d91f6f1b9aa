"""Comparing features by their direction."""

from typing import Any

import numpy as np
from jaxtyping import Array


def unit[Vectors: (Array, np.ndarray)](vectors: Vectors) -> Vectors:
    """Along the last axis. NumPy's arrays stay on the host."""
    xp: Any = vectors.__array_namespace__()
    return vectors / xp.sqrt(xp.square(vectors).sum(-1, keepdims=True) + 1e-12)
