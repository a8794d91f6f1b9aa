"""The first stage of a run: trains the backbone, and measures the features that it gives."""

import dataclasses

import jax
import optax
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray
from ml_collections import ConfigDict

from maml_pointnet.data.episodes import Pool
from maml_pointnet.data.tasks import Tasks
from maml_pointnet.methods.interface import Apply, Params
from maml_pointnet.methods.pretraining import Pretraining
from maml_pointnet.methods.whitening import Whitening
from maml_pointnet.training import devices

_STATISTICS_CLOUDS = 256
_CLOUDS_AT_ONCE = 8
_fit_whitening = jax.jit(Whitening.fit, static_argnums=(2, 3))


class Pretrainer:
    def __init__(self, config: ConfigDict, backbone: Apply, tasks: Tasks, mesh: Mesh) -> None:
        self._config = config
        self._backbone = backbone
        self._tasks = tasks
        self._mesh = mesh
        points = min(config.whitening.points, config.num_points)
        self._sampler = dataclasses.replace(tasks.sampler, num_points=points)
        self._losses = Pretraining(backbone, config.pretrain.scale, config.pretrain.dropout)
        self._statistics = jax.jit(self._batch_statistics)
        self._features = devices.Spread(self._batch_features, mesh)

    def optimizer(self) -> optax.GradientTransformation:
        settings = self._config.pretrain
        warm_up = settings.steps // 20 + 1
        rate = optax.warmup_cosine_decay_schedule(0, settings.lr, warm_up, settings.steps + 2)
        return optax.adamw(rate, weight_decay=settings.weight_decay)

    def loss(self, params: Params, pool: Pool, key: PRNGKeyArray) -> tuple[Array, Array]:
        settings = self._config.pretrain
        if settings.loss == "episodes":
            episode, key = self._tasks.episode(pool, key)
            return self._losses.episode_loss(params, episode, key, self._config.n_way)
        batch_key, key = jax.random.split(key)
        batch = self._tasks.batch(pool, settings.batch, batch_key)
        return self._losses.class_loss(params, batch, key)

    def measured(self, params: Params, pool: Pool) -> Params:
        """`params` with the statistics and the whitening of its backbone on training clouds.

        No pre-training step reads them, so how often this is called changes nothing.
        """
        settings = self._config.whitening
        statistics = self._statistics(params["backbone"], pool)
        features, labels = self._features(
            params["backbone"],
            statistics,
            pool,
            count=-(-settings.clouds // _CLOUDS_AT_ONCE),
            points=_CLOUDS_AT_ONCE * self._sampler.rows(pool),
        )
        whitening = _fit_whitening(
            features.reshape(labels.size, -1), labels.ravel(), len(params["classes"]), settings.rank
        )
        found = {"statistics": devices.copy_to_host(statistics), "whitening": whitening}
        return params | devices.replicate(found, self._mesh)

    def _key(self, index: Array | int) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.key(~self._config.seed), index)

    def _batch_statistics(self, backbone: Params, pool: Pool) -> Params:
        clouds = self._sampler.batch(pool, _STATISTICS_CLOUDS, self._key(0)).inputs
        return self._backbone(backbone, clouds, None, None).statistics

    def _batch_features(
        self, backbone: Params, statistics: Params, pool: Pool, index: Array
    ) -> tuple[Array, Array]:
        clouds, labels, _ = self._sampler.batch(pool, _CLOUDS_AT_ONCE, self._key(1 + index))
        return self._backbone(backbone, clouds, statistics, None).logits, labels
