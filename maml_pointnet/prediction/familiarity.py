"""How like the examples a cloud is, on a scale that the examples set themselves.

A cloud's similarity to the nearest class mean is ranked among the examples' own similarities, each
measured with that example left out. A new member of a known class is then about equally likely to
take any rank, whatever the objects are, while a stranger sinks below them all.
"""

import numpy as np
from jaxtyping import Float, Int

from maml_pointnet.methods.cosine import unit

# Two samplings of one surface are less alike than this; one scan in two formats is more.
_COPY_COSINE = 0.999


def distinct_examples(
    features: Float[np.ndarray, "examples width"], labels: np.ndarray
) -> list[int]:
    """The positions of all but copies within a class, which would vouch for each other."""
    kept: list[int] = []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        own = features[members]
        kept += [int(n) for i, n in enumerate(members) if (own[:i] @ own[i] < _COPY_COSINE).all()]
    return sorted(kept)


class Familiarity:
    def __init__(
        self, features: Float[np.ndarray, "examples width"], labels: Int[np.ndarray, " examples"]
    ) -> None:
        sums = np.zeros((labels.max() + 1, features.shape[1]), features.dtype)
        np.add.at(sums, labels, features)
        self._means = unit(sums)
        similarities = features @ self._means.T
        others = unit(sums[labels] - features)
        similarities[np.arange(len(labels)), labels] = (features * others).sum(1)
        has_others = np.bincount(labels)[labels] > 1
        self._references = np.sort(similarities.max(1)[has_others])

    def __call__(self, features: Float[np.ndarray, " width"]) -> float:
        """The share of the examples that fit worse; NaN if no class has two."""
        if not len(self._references):
            return np.nan
        rank = np.searchsorted(self._references, (self._means @ features).max())
        return float(rank / len(self._references))
