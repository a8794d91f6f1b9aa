"""Joins the network and the method that a config names."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray
from ml_collections import ConfigDict

from maml_pointnet.data.episodes import Clouds
from maml_pointnet.methods.interface import Method, Output, Params
from maml_pointnet.methods.maml import Maml
from maml_pointnet.methods.proto_maml import ProtoMaml
from maml_pointnet.methods.whitening import Whitening
from maml_pointnet.models.local_pointnet import LocalPointNet
from maml_pointnet.models.pointnet import PointNet


class Network(NamedTuple):
    """A Flax module behind the plain functions that methods call."""

    module: nn.Module

    def init(self, key: PRNGKeyArray) -> Params:
        return self.module.init(key, *_one_point())["params"]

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


def has_fixed_classes(config: ConfigDict) -> bool:
    """Whether the network itself has an output for each of `n_way` classes."""
    return bool(config.method == "maml")


def backbone(config: ConfigDict, classes: int = 0) -> Network:
    if config.backbone == "local":
        return Network(LocalPointNet(classes, **config.local))
    return Network(PointNet(classes, **config.model))


def build(config: ConfigDict) -> tuple[Network, Method]:
    inner_loop = config.inner_lr, config.inner_steps, config.second_order
    if not has_fixed_classes(config):
        network = backbone(config)
        return network, ProtoMaml(network.apply, config.n_way, *inner_loop)
    network = backbone(config, config.n_way)
    adapted: Any = True
    if not config.adapt_tnets:
        names = jax.eval_shape(network.init, jax.random.key(0))
        adapted = {name: not name.endswith("_tnet") for name in names}
    return network, Maml(network.apply, *inner_loop, adapted)


def initial_params(config: ConfigDict, train_classes: int, key: PRNGKeyArray) -> Params:
    """The parameters of the method that `build` gives."""
    network, _ = build(config)
    params = network.init(key)
    if has_fixed_classes(config):
        return params
    features, statistics, _ = jax.eval_shape(network.apply, params, _one_point(), None, None)
    width = features.shape[1]
    directions = jax.random.normal(jax.random.fold_in(key, 1), (train_classes, width), jnp.float32)
    return {
        "backbone": params,
        "classes": 0.05 * directions,
        "head": ProtoMaml.initial_head(),
        # `training.pretrainer` measures these two.
        "statistics": jax.tree.map(jnp.zeros_like, statistics),
        "whitening": Whitening.identity(width, config.whitening.rank),
    }


def _one_point() -> Clouds:
    return Clouds(jnp.zeros((1, 1, 3), jnp.float32), jnp.ones((1, 1), bool))
