"""MAML from a head that starts at the class means (Proto-MAML; Triantafillou et al., 2020).

The head is made from the support set, so one model serves any number of classes and examples. The
inner steps adapt it, on features that pre-training has fixed. With no inner step, it is ProtoNet's.
"""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from maml_pointnet.methods.cosine import class_means, unit
from maml_pointnet.methods.interface import Apply, Episode, Examples, Output, Params, assess
from maml_pointnet.methods.maml import Maml

Features = Float[Array, "examples width"]


@dataclasses.dataclass(frozen=True, eq=False)
class ProtoMaml:
    """Its parameters are `backbone`, with the `statistics` and `whitening` for it, and `head`."""

    backbone: Apply  # whose outputs are features
    way: int
    inner_lr: float
    inner_steps: int
    second_order: bool = True

    @staticmethod
    def initial_head() -> Params:
        """Logarithms of a factor on the inner rate, and of the logits' scale in each loop."""
        values = {"rate": 1.0, "support_scale": 4.0, "query_scale": 10.0}
        return {name: jnp.log(jnp.float32(value)) for name, value in values.items()}

    def loss(self, params: Params, episode: Episode, key: PRNGKeyArray) -> tuple[Array, Array]:
        support, query = (part._replace(inputs=self.embed(params, part.inputs)) for part in episode)
        logits = self.predict(params, self.adapt(params, support), query.inputs)
        return assess(Output(logits), query)

    def embed(self, params: Params, inputs: Any) -> Features:
        """Unit vectors that depend on no other example."""
        features = self.backbone(params["backbone"], inputs, params["statistics"], None).logits
        return unit(params["whitening"](features))

    def adapt(self, params: Params, support: Examples) -> Float[Array, "way width"]:
        """The head's weights for this support set."""
        start = class_means(support, self.way)
        head = params["head"] | {"start": start, "change": jnp.zeros_like(start)}
        return _weights(self._maml.inner_update(head, support)[0])

    def predict(self, params: Params, adapted: Array, queries: Features) -> Array:
        return jnp.exp(params["head"]["query_scale"]) * queries @ adapted.T

    @functools.cached_property
    def _maml(self) -> Maml:
        adapted = dict.fromkeys([*self.initial_head(), "start"], False) | {"change": True}
        return Maml(_apply_head, self.inner_lr, self.inner_steps, self.second_order, adapted)


def _apply_head(head: Params, features: Features, *_: Any) -> Output:
    return Output(jnp.exp(head["support_scale"]) * features @ _weights(head).T)


def _weights(head: Params) -> Array:
    # The factor enters once here and once in the gradient, so it multiplies the rate by exp(rate).
    return head["start"] + jnp.exp(head["rate"] / 2) * head["change"]
