"""Measures a backbone on training clouds: the statistics that normalise it, and the whitening."""

import dataclasses

import jax
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray
from ml_collections import ConfigDict

from maml_pointnet import precision
from maml_pointnet.data.episodes import Pool, Sampler
from maml_pointnet.methods.interface import Apply, Params
from maml_pointnet.methods.whitening import Whitening
from maml_pointnet.training import devices

_STATISTICS_CLOUDS = 256
_CLOUDS_AT_ONCE = 8
_fit_whitening = precision.jit(Whitening.fit, static_argnums=(2, 3))


class Measurer:
    def __init__(self, config: ConfigDict, backbone: Apply, mesh: Mesh) -> None:
        self._config = config
        self._backbone = backbone
        self._mesh = mesh
        self._whitens = config.method == "proto_maml"
        self._sampler = Sampler.of(config)
        if self._whitens and config.whitening.points < config.num_points:
            self._sampler = dataclasses.replace(self._sampler, num_points=config.whitening.points)
        self._statistics = precision.jit(self._batch_statistics)
        self._features = devices.Spread(self._batch_features, mesh)

    def measured(self, params: Params, pool: Pool) -> Params:
        """No step that trains the backbone reads what this sets, so it may be called at any."""
        statistics = self._statistics(params["backbone"], pool)
        found = {"statistics": devices.copy_to_host(statistics)}
        if self._whitens:
            found["whitening"] = self._whitening(params, statistics, pool)
        return params | devices.replicate(found, self._mesh)

    def _whitening(self, params: Params, statistics: Params, pool: Pool) -> Whitening:
        settings = self._config.whitening
        features, labels = self._features(
            params["backbone"],
            statistics,
            pool,
            count=-(-settings.clouds // _CLOUDS_AT_ONCE),
            points=_CLOUDS_AT_ONCE * self._sampler.rows(pool),
        )
        return _fit_whitening(
            features.reshape(labels.size, -1), labels.ravel(), len(params["classes"]), settings.rank
        )

    def _key(self, index: Array | int) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.key(~self._config.seed), index)

    def _batch_statistics(self, backbone: Params, pool: Pool) -> Params:
        # Classes are as frequent here as in the batches that the backbone learns from.
        weighting = 0 if self._config.method == "supervised" else None
        clouds = self._sampler.batch(pool, _STATISTICS_CLOUDS, self._key(0), weighting).inputs
        return self._backbone(backbone, clouds, None, None).statistics

    def _batch_features(
        self, backbone: Params, statistics: Params, pool: Pool, index: Array
    ) -> tuple[Array, Array]:
        clouds, labels, _ = self._sampler.batch(pool, _CLOUDS_AT_ONCE, self._key(1 + index))
        return self._backbone(backbone, clouds, statistics, None).logits, labels
