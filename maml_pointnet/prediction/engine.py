"""A model's compiled functions on single clouds.

Clouds go through one at a time and padded to one size. So no answer can depend on another query,
and one compiled program serves every cloud.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from data_prep.store import ROWS
from maml_pointnet import config as configs
from maml_pointnet import learner, precision
from maml_pointnet.data.episodes import Clouds
from maml_pointnet.methods.cosine import unit
from maml_pointnet.methods.embedding import Embedding
from maml_pointnet.methods.interface import Examples, Params
from maml_pointnet.model import Model

Encoded = Any  # what a method reads of clouds: their features, or the clouds themselves


class Engine:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.params = jax.device_put(model.params)
        self._rows = min(model.config.num_points, ROWS)
        self._embed = _embedder(model.config.to_json())
        self.embeds = self._embed is not None

    def encode(self, cloud: Float[np.ndarray, "points 3"]) -> Encoded:
        """A batch of one, from a cloud that `data_prep.clouds` made."""
        clouds = self.padded(cloud)
        return self._embed(self.params, clouds) if self._embed else clouds

    def padded(self, cloud: Float[np.ndarray, "points 3"]) -> Clouds:
        points = np.zeros((1, self._rows, 3), np.float32)
        points[0, : len(cloud)] = cloud[: self._rows]
        return Clouds._make([points, np.arange(self._rows)[None] < len(cloud)])

    def template(self, count: int) -> Encoded:
        """The shapes and types of `count` encoded clouds."""
        one = jax.eval_shape(lambda: self.encode(np.zeros((1, 3))))
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct((count, *x.shape[1:]), x.dtype), one)

    def task(self, way: int) -> "Task":
        return _task(self.model.config_for({"n_way": way}).to_json())


class Task:
    """Adapting to a config's number of classes, and answering among them."""

    def __init__(self, config: ConfigDict) -> None:
        _, self._method = learner.build(config)
        self._backbone = learner.backbone(config)
        self._way = config.n_way
        self.adapt = precision.jit(self._adapt)
        self.answer = precision.jit(self._answer)
        self.left_out = precision.jit(self._left_out)
        self.winners = precision.jit(self._winners)

    def _adapt(self, params: Params, inputs: Encoded, labels: Int[Array, " examples"]) -> Any:
        # Each class weighs the same in the loss, however many examples it has.
        weights = 1 / jnp.bincount(labels, length=self._way)[labels]
        return self._method.adapt(params, Examples(inputs, labels, weights))

    def _answer(self, params: Params, adapted: Any, query: Encoded) -> tuple[Array, Array]:
        """One query's logits and unit-length features."""
        features = query
        if not isinstance(self._method, Embedding):
            fast, statistics = self._method.network_state(params, adapted)
            features = unit(self._backbone.apply(fast, query, statistics, None).logits)
        return self._method.predict(params, adapted, query)[0], features[0]

    def _winners(self, params: Params, adapted: Any, cloud: Clouds) -> Int[Array, " channels"]:
        fast, statistics = self._method.network_state(params, adapted)
        return self._backbone.winners(fast, cloud, statistics)[0]

    def _left_out(self, params: Params, inputs: Encoded, labels: Array, index: Array) -> Array:
        """An example's class, after adapting to all the others."""
        others = jnp.arange(len(labels) - 1)
        others += others >= index
        adapted = self._adapt(params, select(inputs, others), labels[others])
        return self._method.predict(params, adapted, select(inputs, index[None]))[0].argmax()


# Classifiers share these, so that cross-validation does not compile again for each fold.
@functools.lru_cache(8)
def _task(config: str) -> Task:
    return Task(configs.from_json(config))


@functools.lru_cache(8)
def _embedder(config: str) -> Callable[[Params, Clouds], Array] | None:
    _, method = learner.build(configs.from_json(config))
    return precision.jit(method.embed) if isinstance(method, Embedding) else None


def select(encoded: Encoded, rows: Any) -> Encoded:
    return jax.tree.map(lambda leaf: leaf[rows], encoded)


def concatenate(batches: list[Encoded]) -> Encoded:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)
