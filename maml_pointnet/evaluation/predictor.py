"""The one path from clouds to probabilities, which `evaluate` and `predict` both take.

clouds -> embed -> adapt (the support set) -> logits (a query) -> probabilities
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from data_prep.errors import UserError
from maml_pointnet.methods.embedding import unit
from maml_pointnet.methods.interface import Examples, Method
from maml_pointnet.models.backbone import Clouds, Params
from maml_pointnet.runtime import programs


class Reply(NamedTuple):
    logits: Float[Array, "queries way"]
    features: Float[Array, "queries width"]  # unit vectors
    affinities: Float[Array, "queries examples views"] | None  # if the method has its own


class Predictor:
    """A method's functions, compiled. They can be called alone or traced into a larger program."""

    def __init__(self, method: Method) -> None:
        self.method = method
        jit = functools.partial(programs.stored, settings=method.config.to_json())
        self.embed, self.views = jit(method.embed, effort=1), jit(method.views, effort=1)
        self.signature = jit(method.signature)
        self.similarity, self.logits = jit(method.similarity), jit(method.predict)
        self.adapt = jit(self._adapt)
        self.adapt_to_few = jit(self._adapt, effort=0)
        self.own_logits = jit(method.classify)
        self.answer, self.winners = jit(self._answer), jit(self._winners)

    def _adapt(self, params: Params, inputs: Any, labels: Array, real: Array | None = None) -> Any:
        """Each class weighs the same in the loss, however many examples it has."""
        counts = jnp.ones(len(labels), int) if real is None else real.astype(int)
        weights = counts / jnp.bincount(labels, counts, length=self.method.way)[labels]
        return self.method.adapt(params, Examples(inputs, labels, weights))

    def _answer(self, params: Params, adapted: Any, inputs: Any) -> Reply:
        if self.method.embeds:
            features = self.signature(inputs)
        else:
            weights, statistics = self.method.backbone_state(params, adapted)
            features = unit(self.method.backbone(weights, inputs, statistics, None).features)
        affinities = self.method.affinity(params, adapted, inputs)
        return Reply(self.method.predict(params, adapted, inputs), features, affinities)

    def _winners(self, params: Params, adapted: Any, clouds: Clouds) -> Int[Array, "clouds all"]:
        weights, statistics = self.method.backbone_state(params, adapted)
        return self.method.backbone.winners(weights, clouds, statistics)


# Shared, so that cross-validation does not compile again for each fold.
predictor_of = functools.lru_cache(16)(Predictor)


def probabilities(logits: Float[np.ndarray, "*queries way"], temperature: float) -> np.ndarray:
    if not np.isfinite(logits).all():
        raise UserError(
            "the model's outputs are not finite. Train it again with a lower inner_lr or meta_lr."
        )
    odds = np.exp((logits.astype(np.float64) - logits.max(-1, keepdims=True)) / temperature)
    return odds / odds.sum(-1, keepdims=True)


def select(inputs: Any, rows: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[rows], inputs)
