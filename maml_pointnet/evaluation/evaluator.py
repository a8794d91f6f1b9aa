"""The one evaluator: any method's answers on shapes that a seed fixes."""

from typing import Any, NamedTuple, cast

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Int
from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet import learner, precision, progress
from maml_pointnet.data.episodes import Clouds, Embedded, Pool, Sampler
from maml_pointnet.evaluation import protocols
from maml_pointnet.evaluation.metrics import Answers
from maml_pointnet.methods.embedding import Embedding
from maml_pointnet.methods.interface import Method, Params
from maml_pointnet.methods.supervised import Supervised
from maml_pointnet.training import devices

# Lists are padded to a multiple of this, so that one compiled program serves most lengths.
_PADDING = 4096


class Trial(NamedTuple):
    answers: Answers
    support: Int[np.ndarray, "episodes way shots"]  # the shapes, as rows of the data set
    queries: Int[np.ndarray, "episodes queries"]


class Evaluator:
    """Episode i depends on the seed, i and the pool alone, whatever the devices."""

    def __init__(self, method: Method, sampler: Sampler, mesh: Mesh, seed: int) -> None:
        self.sampler = sampler
        self.seed = seed
        self._method = method
        self._mesh = mesh
        self._episodes = devices.Spread(self._episode_logits, mesh)
        self._adapt = precision.jit(self._adapted)
        self._query_sets = devices.Spread(self._query_logits, mesh)
        self._features = devices.Spread(self._shape_features, mesh)
        self._classes = devices.Spread(self._shape_logits, mesh)

    @classmethod
    def of(cls, config: ConfigDict, mesh: Mesh) -> "Evaluator":
        return cls(learner.build(config)[1], Sampler.of(config), mesh, config.evaluation.seed)

    def episodes(
        self, params: Params, pool: Pool | Embedded, count: int, protocol: str = "random"
    ) -> Trial:
        members = _members(pool)
        table = protocols.TABLES[protocol](self.sampler, members, count, self.seed)
        pool = self.embedded(params, pool)
        function = self._episodes
        fixed: tuple = params, pool
        if protocol == "one_support":
            adapted = self._adapt(params, pool, self._padded(table), 0)
            function, fixed = self._query_sets, (adapted, *fixed)
        points = self.sampler.points_per_episode(pool)
        logits = self._each(function, fixed, table, points, "episode")
        support, queries = np.split(table, [self.sampler.k_shot], axis=2)
        labels = np.indices(queries.shape)[1].reshape(len(table), -1)
        return Trial(Answers(logits, labels), support, queries.reshape(labels.shape))

    def shapes(self, params: Params, pool: Pool, outputs: Int[np.ndarray, " classes"]) -> Trial:
        """A supervised model on each shape, as an episode of one query and no support set.

        `outputs` is the model's output for each class of the data set.
        """
        members = _members(pool)
        shapes, labels = members[members >= 0], outputs[np.nonzero(members >= 0)[0]]
        logits = self._each(self._classes, (params, pool), shapes, self.sampler.rows(pool), "shape")
        no_support = np.zeros((len(shapes), 0, 0), int)
        return Trial(Answers(logits, labels[:, None]), no_support, shapes[:, None])

    def embedded(self, params: Params, pool: Pool | Embedded) -> Pool | Embedded:
        """The pool's features, for a method that has any: a shape recurs in many episodes."""
        if isinstance(pool, Embedded) or not isinstance(self._method, Embedding):
            return pool
        members = _members(pool)
        shapes = members[members >= 0]
        found = self._each(self._features, (params, pool), shapes, self.sampler.rows(pool), "shape")
        features = np.zeros((len(pool.points), found.shape[1]), found.dtype)
        features[shapes] = found
        return Embedded(*devices.replicate((features, members), self._mesh))

    def _each(
        self, function: devices.Spread, fixed: tuple, items: np.ndarray, points: int, unit: str
    ) -> np.ndarray:
        with progress.bar("evaluate", len(items), unit, leave=False) as bar:
            found = function(
                *fixed, self._padded(items), count=len(items), points=points, done=bar.update
            )
        if not np.isfinite(found).all():
            raise UserError(
                "the model's outputs are not finite. Train again with a lower inner_lr or meta_lr."
            )
        return found

    def _padded(self, items: np.ndarray) -> Array:
        length = -(-len(items) // _PADDING) * _PADDING
        return devices.replicate(np.resize(items, (length, *items.shape[1:])), self._mesh)

    def _cloud(self, pool: Pool, shapes: Array, index: Array) -> Clouds:
        shape = shapes.at[index].get(mode="clip")
        key = protocols.episode_key(self.seed, shape)
        return pool.take(shape[None], self.sampler.rows(pool), key)

    def _shape_features(self, params: Params, *cloud: Any) -> Array:
        return cast(Embedding, self._method).embed(params, self._cloud(*cloud))[0]

    def _shape_logits(self, params: Params, *cloud: Any) -> Array:
        return cast(Supervised, self._method).classify(params, self._cloud(*cloud))

    def _episode(self, pool: Pool | Embedded, table: Array, index: Array | int) -> Any:
        shapes = table.at[index].get(mode="clip")
        return self.sampler.episode(pool, protocols.episode_key(self.seed, index), shapes)

    def _adapted(self, params: Params, *episode: Any) -> Any:
        return self._method.adapt(params, self._episode(*episode).support)

    def _query_logits(self, adapted: Any, params: Params, *episode: Any) -> Array:
        return self._method.predict(params, adapted, self._episode(*episode).query.inputs)

    def _episode_logits(self, params: Params, *episode: Any) -> Array:
        return self._query_logits(self._adapted(params, *episode), params, *episode)


def _members(pool: Pool | Embedded) -> np.ndarray:
    return np.asarray(devices.copy_to_host(pool.members))
