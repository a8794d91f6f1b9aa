"""The backbones, by the name that `config.backbone` gives. They know nothing of meta-learning."""

from collections.abc import Callable

import flax.linen as nn
from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet.models.backbone import Backbone
from maml_pointnet.models.pointnet import PointNet, ShallowPointNet
from maml_pointnet.runtime import plugins


def _described(module: nn.Module, config: ConfigDict) -> Backbone:
    local = config.local
    return Backbone(
        module, config.min_max, local.radii, local.training_points, local.described, local.posed
    )


BACKBONES: dict[str, Callable[[ConfigDict], Backbone]] = {
    "pointnet": lambda c: Backbone(PointNet(**c.model), c.min_max),
    "hybrid": lambda c: _described(PointNet(**c.model), c),
    "local": lambda c: _described(
        ShallowPointNet(c.local.hidden, c.local.features, c.local.spreads), c
    ),
}


def build(config: ConfigDict) -> Backbone:
    if plugins.is_outside(config.backbone):
        return Backbone(plugins.find("backbone", config.backbone, nn.Module)(), config.min_max)
    if config.backbone not in BACKBONES:
        known = " or ".join([*BACKBONES, "your own as module:Class"])
        raise UserError(f"backbone is {config.backbone!r}. Choose {known}.")
    return BACKBONES[config.backbone](config)
