"""MAML from a head that starts at the class means (Proto-MAML; Triantafillou et al., 2020).

The head is made from the support set, so one model serves any number of classes and examples. The
inner steps adapt it, on ProtoNet's whitened features, which pre-training has fixed.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from maml_pointnet.methods.embedding import Features
from maml_pointnet.methods.interface import Episode, Examples, Logits, Loss, Output
from maml_pointnet.methods.maml import Maml
from maml_pointnet.methods.pretraining import Pretrained, with_leads
from maml_pointnet.methods.protonet import Linear, Prototypes
from maml_pointnet.models.backbone import Params

# A factor on the inner rate, and the logits' scale in each loop. The head holds their logarithms.
_HEAD = {"rate": 1.0, "support_scale": 4.0, "query_scale": 10.0}
# The offsets' share of the inner loss's curvature, beside the weights'.
_OFFSET_SHARE = 0.25


class Adapted(NamedTuple):
    scores: Linear
    lead: Float[Array, "way way"]  # how much of the first class's lead over the second counts


class ProtoMaml(Pretrained):
    title = "Proto-MAML"

    def init(self, key: PRNGKeyArray, classes: int) -> Params:
        head = {name: jnp.log(jnp.float32(value)) for name, value in _HEAD.items()}
        return super().init(key, classes) | {"head": head}

    def head_loss(self, params: Params, episode: Episode, key: PRNGKeyArray) -> Loss:
        """Adapts the head to the support set, and scores the queries."""
        support, query = (part._replace(inputs=self.embed(params, part.inputs)) for part in episode)
        logits = self.predict(params, self.adapt(params, support), query.inputs)
        return Output(logits).loss(query)

    def adapt(self, params: Params, support: Examples) -> Adapted:
        """Makes the head for this support set, in which each class weighs the same."""
        classes = Prototypes.of(support, self.way)
        start = classes.nearest()
        if not self.config.inner_steps:
            return Adapted(start, jnp.ones((self.way, self.way), start.offsets.dtype))

        # What all the examples share tells no class from another, and where classes are alike it
        # would be nearly all of the curvature.
        centre, weights = classes.means.mean(0), 1 / (self.way * classes.sizes[support.labels])
        centred = support.inputs - centre
        spread = _largest_variance(centred, weights)
        constant = jnp.sqrt(_OFFSET_SHARE * spread)
        overlap = classes.overlap()
        rate = self._stable_rate(params["head"], jnp.hypot(spread, constant**2))
        # The steps would fit noise in classes that overlap, and favour the larger of unequal ones.
        rate *= (1 - overlap.min()) * classes.evenness

        # A factor on the inputs enters the gradient and the scores, so its square scales the rate.
        gain = jnp.sqrt(rate + 1e-12)
        inputs = start(support.inputs), gain * centred, jnp.full((len(centred), 1), gain * constant)
        zeros = jax.tree.map(jnp.zeros_like, start)
        head = {"scale": params["head"]["support_scale"], "change": zeros}
        rates = {"scale": None, "change": 1.0}
        maml = Maml(_apply_head, rates, self.config.inner_steps, self.config.second_order)
        head, _ = maml.inner_update(head, Examples(inputs, support.labels, weights))
        change = gain * head["change"].weights
        offsets = gain * constant * head["change"].offsets - change @ centre
        scores = Linear(start.weights + change, start.offsets + offsets)
        return Adapted(scores, 1 - 0.9 * overlap**8)

    def predict(self, params: Params, adapted: Adapted, queries: Features) -> Logits:
        """Gives logits, near even between classes that the support set does not tell apart."""
        behind = with_leads(adapted.scores(queries), adapted.lead)
        return jnp.exp(params["head"]["query_scale"]) * behind

    def _stable_rate(self, head: Params, variance: Array) -> Array:
        """Keeps the learned rate below a limit under which no step raises the support loss.

        Softmax regression's curvature is at most `steepness / 2` (Böhning, 1992), so rates up to
        `4 / steepness` descend. At even odds it is `steepness / way`, which a step should not pass.
        """
        steepness = jnp.exp(2 * head["support_scale"]) * variance
        limit = min(self.way, 4) / steepness
        return limit * jnp.tanh(self.config.inner_lr * jnp.exp(head["rate"]) / limit)


def _apply_head(head: Params, inputs: tuple[Array, Array, Array], *_: Any) -> Output:
    (start, features, constant), change = inputs, head["change"]
    scores = start + features @ change.weights.T + constant * change.offsets
    return Output(jnp.exp(head["scale"]) * scores)


def _largest_variance(centred: Features, weights: Array) -> Array:
    """Bounds the variance along any direction, by the Frobenius norm of the covariance."""
    rows = jnp.sqrt(weights)[:, None] * centred
    gram = rows @ rows.T if len(rows) < rows.shape[1] else rows.T @ rows
    return jnp.sqrt(jnp.square(gram).sum() + 1e-12)


METHOD = ProtoMaml
