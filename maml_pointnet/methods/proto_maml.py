"""MAML from a head that starts at the class means (Proto-MAML; Triantafillou et al., 2020).

The head is made from the support set, so one model serves any number of classes and examples. The
inner steps adapt it, on features that pre-training has fixed. With no inner step, it is ProtoNet's.
"""

import dataclasses
import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from maml_pointnet.methods.cosine import class_means, unit
from maml_pointnet.methods.embedding import Embedding, Features
from maml_pointnet.methods.interface import Episode, Examples, Output, Params, assess
from maml_pointnet.methods.maml import Maml
from maml_pointnet.methods.whitening import Whitening

# A factor on the inner rate, and the logits' scale in each loop. The head holds their logarithms.
_HEAD = {"rate": 1.0, "support_scale": 4.0, "query_scale": 10.0}


@dataclasses.dataclass(frozen=True, eq=False)
class ProtoMaml(Embedding):
    inner_lr: float
    inner_steps: int
    second_order: bool = True
    whitening_rank: int = 0
    trained: ClassVar = ("head",)

    def initial_params(self, width: int, classes: int, key: PRNGKeyArray) -> Params:
        directions = jax.random.normal(key, (classes, width), jnp.float32)
        return {
            "head": {name: jnp.log(jnp.float32(value)) for name, value in _HEAD.items()},
            "classes": 0.05 * directions,  # for pre-training
            "whitening": Whitening.identity(width, self.whitening_rank),
        }

    def loss(self, params: Params, episode: Episode, key: PRNGKeyArray) -> tuple[Array, Array]:
        support, query = (part._replace(inputs=self.embed(params, part.inputs)) for part in episode)
        logits = self.predict(params, self.adapt(params, support), query.inputs)
        return assess(Output(logits), query)

    def embed(self, params: Params, inputs: Any) -> Features:
        return unit(params["whitening"](self.features(params, inputs)))

    def adapt(self, params: Params, support: Examples) -> Float[Array, "way width"]:
        """The head's weights for this support set."""
        start = class_means(support, self.way)
        head = params["head"] | {"start": start, "change": jnp.zeros_like(start)}
        return _weights(self._maml.inner_update(head, support)[0])

    def predict(self, params: Params, adapted: Array, queries: Features) -> Array:
        return jnp.exp(params["head"]["query_scale"]) * queries @ adapted.T

    @functools.cached_property
    def _maml(self) -> Maml:
        adapted = dict.fromkeys([*_HEAD, "start"], False) | {"change": True}
        return Maml(_apply_head, self.inner_lr, self.inner_steps, self.second_order, adapted)


def _apply_head(head: Params, features: Features, *_: Any) -> Output:
    return Output(jnp.exp(head["support_scale"]) * features @ _weights(head).T)


def _weights(head: Params) -> Array:
    # The factor enters once here and once in the gradient, so it multiplies the rate by exp(rate).
    return head["start"] + jnp.exp(head["rate"] / 2) * head["change"]
