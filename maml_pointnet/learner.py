"""Joins the network and the method that a config names."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray
from ml_collections import ConfigDict

from maml_pointnet.data.augment import Augmentation
from maml_pointnet.data.episodes import Clouds
from maml_pointnet.methods.embedding import Embedding
from maml_pointnet.methods.interface import Method, Output, Params
from maml_pointnet.methods.maml import Maml
from maml_pointnet.methods.proto_maml import ProtoMaml
from maml_pointnet.methods.scratch import Scratch
from maml_pointnet.methods.siamese import Siamese
from maml_pointnet.methods.supervised import Supervised
from maml_pointnet.models.pointnet import PointNet
from maml_pointnet.models.preprocessing import Preprocessing
from maml_pointnet.models.shallow_pointnet import ShallowPointNet


class Network(NamedTuple):
    """A Flax module behind the plain functions that methods call."""

    module: nn.Module
    preprocess: Preprocessing = Preprocessing()

    def init(self, key: PRNGKeyArray) -> Params:
        return self.module.init(key, *self.preprocess(*_one_point()))["params"]

    def apply(
        self, params: Params, clouds: Clouds, statistics: Any, key: PRNGKeyArray | None
    ) -> Output:
        (logits, penalty), written = self.module.apply(
            {"params": params, "statistics": statistics or {}},
            *self.preprocess(*clouds, training=key is not None),
            rngs={} if key is None else {"dropout": key},
            mutable="statistics",
        )
        return Output(logits, written["statistics"], penalty)

    def winners(self, params: Params, clouds: Clouds, statistics: Any) -> Int[Array, "clouds all"]:
        """The critical points: the one that wins each channel of each pooling."""
        variables = {"params": params, "statistics": statistics}
        _, written = self.module.apply(variables, *self.preprocess(*clouds), mutable="winners")
        return jnp.concatenate(jax.tree.leaves(written), axis=1)


def backbone(config: ConfigDict, classes: int = 0) -> Network:
    local = config.local
    radii = () if config.backbone == "pointnet" else local.radii
    preprocess = Preprocessing(config.min_max, radii, local.training_points)
    if config.backbone == "local":
        return Network(ShallowPointNet(classes, local.hidden, local.features), preprocess)
    return Network(PointNet(classes, **config.model), preprocess)


def build(config: ConfigDict) -> tuple[Network, Method]:
    network = backbone(config, config.n_way if config.method == "maml" else 0)
    inner_loop = config.inner_lr, config.inner_steps, config.second_order
    common = network.apply, config.n_way
    match config.method:
        case "proto_maml":
            return network, ProtoMaml(*common, *inner_loop, config.whitening.rank)
        case "siamese":
            return network, Siamese(*common)
        case "supervised":
            settings = config.supervised
            return network, Supervised(*common, settings.focus, settings.smoothing)
        case "scratch":
            settings = config.scratch
            augment = Augmentation(**config.augment)
            return network, Scratch(*common, settings.steps, settings.lr, augment)
    adapted: Any = True
    if not config.adapt_tnets:
        names = jax.eval_shape(network.init, jax.random.key(0))
        adapted = {name: not name.endswith("_tnet") for name in names}
    return network, Maml(network.apply, *inner_loop, adapted)


def initial_params(config: ConfigDict, train_classes: int, key: PRNGKeyArray) -> Params:
    """The parameters of the method that `build` gives."""
    network, method = build(config)
    params = network.init(key)
    if not isinstance(method, Embedding):
        return params
    features, statistics, _ = jax.eval_shape(network.apply, params, _one_point(), None, None)
    own = method.initial_params(features.shape[1], train_classes, jax.random.fold_in(key, 1))
    # `training.measurer` fills the statistics in.
    return {"backbone": params, "statistics": jax.tree.map(jnp.zeros_like, statistics)} | own


def _one_point() -> Clouds:
    return Clouds(jnp.zeros((1, 1, 3), jnp.float32), jnp.ones((1, 1), bool))
