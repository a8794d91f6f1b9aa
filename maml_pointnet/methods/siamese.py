"""A Siamese network (Koch, Zemel and Salakhutdinov, 2015): are two shapes of one class?

Twin copies of the backbone give features, and a weighted L1 distance between them gives the odds.
"""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from maml_pointnet.methods.embedding import Embedding, Features
from maml_pointnet.methods.interface import Episode, Examples, Logits, Loss
from maml_pointnet.models.backbone import Params


class Siamese(Embedding):
    title = "Siamese"

    def init(self, key: PRNGKeyArray, classes: int) -> Params:
        weights, offset = jnp.ones(self.backbone.width, jnp.float32), jnp.zeros((), jnp.float32)
        return super().init(key, classes) | {"head": {"weights": weights, "offset": offset}}

    def loss(self, params: Params, episode: Episode, key: PRNGKeyArray) -> Loss:
        """Scores all pairs in the episode, with like and unlike pairs weighing half each."""
        embedded, penalty = self.embed_episode(params, episode, key)
        features, labels, _ = jax.tree.map(lambda *parts: jnp.concatenate(parts), *embedded)
        odds = _log_odds(params["head"], features, features)
        alike = labels[:, None] == labels
        losses = optax.sigmoid_binary_cross_entropy(odds, alike.astype(odds.dtype))
        others = ~jnp.eye(len(labels), dtype=bool)
        loss = (losses.mean(where=alike & others) + losses.mean(where=~alike)) / 2
        known = len(episode.support.labels)
        votes = odds[known:, :known] @ self._shares(episode.support.labels)
        return loss + penalty, (votes.argmax(-1) == episode.query.labels).mean()

    def adapt(self, params: Params, support: Examples) -> Examples:
        return support

    def predict(self, params: Params, adapted: Examples, queries: Features) -> Logits:
        """Gives the mean log-odds of being like each class's examples."""
        return _log_odds(params["head"], queries, adapted.inputs) @ self._shares(adapted.labels)

    def _shares(self, labels: Array) -> Float[Array, "examples way"]:
        members = jax.nn.one_hot(labels, self.way)
        return members / members.sum(0)


def _log_odds(
    head: Params, first: Float[Array, "first width"], second: Float[Array, "second width"]
) -> Float[Array, "first second"]:
    # Unrelated unit vectors are about √width apart, so the odds start on a useful scale.
    distances = abs(first[:, None] - second) @ head["weights"] / first.shape[1] ** 0.5
    return 10 * (0.5 + head["offset"] - distances)


METHOD = Siamese
