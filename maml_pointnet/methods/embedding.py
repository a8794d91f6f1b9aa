"""The base of methods that compare features, which a shape then needs computing only once."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from maml_pointnet.methods.interface import Draw, Episode, Loss, Method, Output
from maml_pointnet.models.backbone import Clouds, Params
from maml_pointnet.runtime import devices, programs

Features = Float[Array, "examples width"]

_STATISTICS_CLOUDS = 256


class Embedding(Method):
    """Its parameters are `backbone`, that one's `statistics` on training clouds, and any added."""

    embeds = True
    frozen: tuple[str, ...] = ("statistics",)
    calibration_points: int | None = None  # the most of each cloud, if not all

    def init(self, key: PRNGKeyArray, classes: int) -> Params:
        statistics = jax.tree.map(jnp.zeros_like, self.backbone.shapes.statistics)
        return {"backbone": self.backbone.init(key), "statistics": statistics}

    def loss(self, params: Params, episode: Any, key: PRNGKeyArray) -> Loss:
        """Adapts to the support set and scores the queries, with all of it differentiable."""
        (support, query), penalty = self.embed_episode(params, episode, key)
        logits = self.predict(params, self.adapt(params, support), query.inputs)
        return Output(logits, penalty=penalty).loss(query)

    def calibrate(self, params: Params, draw: Draw) -> Params:
        """Measures the backbone's statistics. No step that trains the backbone reads them."""
        statistics = devices.copy_to_host(self._statistics(params["backbone"], draw))
        return params | {"statistics": devices.replicate(statistics)}

    def embed(self, params: Params, clouds: Clouds) -> Features:
        return unit(self.features(params, clouds))

    def backbone_state(self, params: Params, adapted: Any) -> tuple[Params, Any]:
        return params["backbone"], params["statistics"]

    def features(self, params: Params, clouds: Clouds) -> Features:
        return self.backbone(params["backbone"], clouds, params["statistics"], None).features

    def embed_episode(
        self, params: Params, episode: Episode, key: PRNGKeyArray
    ) -> tuple[Episode, Any]:
        """Swaps a training episode's clouds for unit features, and gives the backbone's penalty."""
        support, query = episode
        clouds = jax.tree.map(lambda *parts: jnp.concatenate(parts), support.inputs, query.inputs)
        features, _, penalty = self.backbone(params["backbone"], clouds, None, key)
        known, asked = jnp.split(unit(features), [len(support.labels)])
        return Episode(support._replace(inputs=known), query._replace(inputs=asked)), penalty

    @functools.cached_property
    def _statistics(self) -> Callable[..., Params]:
        def statistics(params: Params, draw: Draw) -> Params:
            clouds = draw(_STATISTICS_CLOUDS, 0, self.calibration_points).inputs
            return self.backbone(params, clouds, None, None).statistics

        return programs.jit(statistics)


def unit[Vectors: (Array, np.ndarray)](vectors: Vectors) -> Vectors:
    """Scales vectors, along the last axis, to length one. NumPy's arrays stay on the host."""
    xp: Any = vectors.__array_namespace__()
    return vectors / xp.sqrt(xp.square(vectors).sum(-1, keepdims=True) + 1e-12)
