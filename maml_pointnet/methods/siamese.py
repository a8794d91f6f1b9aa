"""A Siamese network (Koch, Zemel and Salakhutdinov, 2015): are two shapes of one class?

Twin copies of the backbone give features, and a weighted L1 distance between them gives the odds.
"""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from maml_pointnet.methods.cosine import unit
from maml_pointnet.methods.embedding import Embedding, Features, joined
from maml_pointnet.methods.interface import Episode, Examples, Params


@dataclasses.dataclass(frozen=True, eq=False)
class Siamese(Embedding):
    trained: ClassVar = ("backbone", "head")

    def initial_params(self, width: int, classes: int, key: PRNGKeyArray) -> Params:
        zero = jnp.zeros((), jnp.float32)
        return {"head": {"weights": jnp.ones(width, jnp.float32), "offset": zero}}

    def loss(self, params: Params, episode: Episode, key: PRNGKeyArray) -> tuple[Array, Array]:
        """Over all pairs in the episode, with like and unlike pairs weighing half each."""
        inputs, labels, _ = joined(episode)
        features, _, penalty = self.backbone(params["backbone"], inputs, None, key)
        odds = _log_odds(params["head"], unit(features), unit(features))
        alike = labels[:, None] == labels
        losses = optax.sigmoid_binary_cross_entropy(odds, alike.astype(odds.dtype))
        others = ~jnp.eye(len(labels), dtype=bool)
        loss = (losses.mean(where=alike & others) + losses.mean(where=~alike)) / 2
        known = len(episode.support.labels)
        votes = odds[known:, :known] @ self._shares(episode.support.labels)
        return loss + penalty, (votes.argmax(-1) == episode.query.labels).mean()

    def adapt(self, params: Params, support: Examples) -> Examples:
        return support

    def predict(self, params: Params, adapted: Examples, queries: Features) -> Array:
        """The mean log-odds of being like each class's examples."""
        return _log_odds(params["head"], queries, adapted.inputs) @ self._shares(adapted.labels)

    def _shares(self, labels: Array) -> Float[Array, "examples way"]:
        members = jax.nn.one_hot(labels, self.way)
        return members / members.sum(0)


def _log_odds(head: Params, first: Features, second: Features) -> Float[Array, "first second"]:
    # Unrelated unit vectors are about √width apart, so the odds start on a useful scale.
    distances = abs(first[:, None] - second) @ head["weights"] / first.shape[1] ** 0.5
    return 10 * (0.5 + head["offset"] - distances)
