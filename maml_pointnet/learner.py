"""Joins the network and the method that a config names."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray
from ml_collections import ConfigDict

from maml_pointnet.data.episodes import Clouds
from maml_pointnet.methods.interface import Method, Output, Params
from maml_pointnet.methods.maml import Maml
from maml_pointnet.models.pointnet import PointNet


class Network(NamedTuple):
    """A Flax module behind the plain functions that methods call."""

    module: PointNet

    def init(self, key: PRNGKeyArray) -> Params:
        return self.module.init(key, jnp.zeros((1, 1, 3)), jnp.ones((1, 1), bool))["params"]

    def apply(
        self, params: Params, clouds: Clouds, statistics: Any, key: PRNGKeyArray | None
    ) -> Output:
        (logits, penalty), written = self.module.apply(
            {"params": params, "statistics": statistics or {}},
            *clouds,
            rngs={} if key is None else {"dropout": key},
            mutable="statistics",
        )
        return Output(logits, written["statistics"], penalty)


def build(config: ConfigDict) -> tuple[Network, Method]:
    network = Network(PointNet(config.n_way, **config.model))
    adapted: Any = True
    if not config.adapt_tnets:
        names = jax.eval_shape(network.init, jax.random.key(0))
        adapted = {name: not name.endswith("_tnet") for name in names}
    method = Maml(network.apply, config.inner_lr, config.inner_steps, config.second_order, adapted)
    return network, method
