"""Methods that compare features, which then need computing only once for each shape."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from maml_pointnet.methods.cosine import unit
from maml_pointnet.methods.interface import Apply, Episode, Examples, Params

Features = Float[Array, "examples width"]


@dataclasses.dataclass(frozen=True, eq=False)
class Embedding:
    """A method whose `adapt` and `predict` read what `embed` gives.

    Its parameters are `backbone`, that backbone's `statistics` on training clouds, and its own.
    """

    backbone: Apply  # whose outputs are features
    way: int

    def initial_params(self, width: int, classes: int, key: PRNGKeyArray) -> Params:
        """The method's own, for features of this width and so many training classes."""
        raise NotImplementedError

    def features(self, params: Params, inputs: Any) -> Features:
        return self.backbone(params["backbone"], inputs, params["statistics"], None).logits

    def embed(self, params: Params, inputs: Any) -> Features:
        """Unit vectors that depend on no other example, and on no support set."""
        return unit(self.features(params, inputs))

    def network_state(self, params: Params, adapted: Any) -> tuple[Params, Any]:
        return params["backbone"], params["statistics"]


def joined(episode: Episode) -> Examples:
    """The support set and then the queries, for one pass of a backbone."""
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *episode)
