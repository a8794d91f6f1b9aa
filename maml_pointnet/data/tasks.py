"""What a run trains on: augmented episodes and batches."""

from typing import NamedTuple

import jax
from jaxtyping import PRNGKeyArray

from maml_pointnet.data.augment import Augmentation
from maml_pointnet.data.episodes import Pool, Sampler
from maml_pointnet.methods.interface import Episode, Examples


class Tasks(NamedTuple):
    sampler: Sampler
    augment: Augmentation

    def episode(self, pool: Pool, key: PRNGKeyArray) -> tuple[Episode, PRNGKeyArray]:
        """An episode, and a key for its loss."""
        episode_key, loss_key, *keys = jax.random.split(key, 4)
        parts = map(self._augmented, self.sampler.episode(pool, episode_key), keys)
        return Episode(*parts), loss_key

    def batch(
        self, pool: Pool, size: int, key: PRNGKeyArray, weighting: float | None = None
    ) -> Examples:
        batch_key, augment_key = jax.random.split(key)
        return self._augmented(self.sampler.batch(pool, size, batch_key, weighting), augment_key)

    def _augmented(self, examples: Examples, key: PRNGKeyArray) -> Examples:
        return examples._replace(inputs=self.augment(examples.inputs, key))
