"""The one evaluator: any method's logits on episodes that a seed fixes."""

from typing import cast

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from data_prep.errors import UserError
from maml_pointnet.data.episodes import Embedded, Pool, Sampler
from maml_pointnet.methods.interface import Embedding, Method, Params
from maml_pointnet.reporting import progress
from maml_pointnet.reporting.metrics import Logits
from maml_pointnet.training import devices


class Evaluator:
    """Episode i depends on the seed, i and the pool alone, whatever the devices."""

    def __init__(self, method: Method, sampler: Sampler, mesh: Mesh, seed: int) -> None:
        self.sampler = sampler
        self.seed = seed
        self._method = method
        self._mesh = mesh
        self._episodes = devices.Spread(self._episode_logits, mesh)
        self._features = devices.Spread(self._shape_features, mesh)

    def logits(self, params: Params, pool: Pool | Embedded, episodes: int, title: str) -> Logits:
        pool = self.embedded(params, pool)
        points = self.sampler.points_per_episode(pool)
        with progress.bar(title, episodes, "episode", leave=False) as bar:
            logits = self._episodes(params, pool, count=episodes, points=points, done=bar.update)
        if not np.isfinite(logits).all():
            raise UserError(
                "the model's outputs are not finite. Train again with a lower inner_lr or meta_lr."
            )
        return logits

    def embedded(self, params: Params, pool: Pool | Embedded) -> Pool | Embedded:
        """The pool's features, for a method that has any: a shape recurs in many episodes."""
        if isinstance(pool, Embedded) or not isinstance(self._method, Embedding):
            return pool
        members = devices.copy_to_host(pool.members)
        shapes = members[members >= 0]
        members[members >= 0] = np.arange(len(shapes))
        with progress.bar("embed", len(shapes), "shape", leave=False) as bar:
            # Of one length for every pool of a data set, so that one compiled program serves all.
            padded = np.resize(shapes, members.size)
            count, points = len(shapes), self.sampler.rows(pool)
            features = self._features(
                params, pool, padded, count=count, points=points, done=bar.update
            )
        return devices.replicate(Embedded(features, members), self._mesh)

    def _key(self, index: Array) -> Array:
        return jax.random.fold_in(jax.random.key(self.seed), index)

    def _shape_features(self, params: Params, pool: Pool, shapes: Array, index: Array) -> Array:
        shape = shapes.at[index].get(mode="clip")
        cloud = pool.take(shape[None], self.sampler.rows(pool), self._key(shape))
        return cast(Embedding, self._method).embed(params, cloud)[0]

    def _episode_logits(self, params: Params, pool: Pool | Embedded, index: Array) -> Array:
        support, query = self.sampler.episode(pool, self._key(index))
        return self._method.predict(params, self._method.adapt(params, support), query.inputs)
