"""Almost no inner loop (Raghu, Raghu, Bengio and Vinyals, 2020): MAML that adapts the last layer.

The outer update still trains the backbone, through the inner steps as well.
"""

from typing import Any

import jax

from maml_pointnet.methods.interface import Episode, Examples, Loss, Output
from maml_pointnet.methods.maml import Maml, MamlMethod
from maml_pointnet.models.backbone import Params, apply_head


class Anil(MamlMethod):
    title = "ANIL"
    backbone_steps = 0

    def loss(self, params: Params, episode: Episode, key: jax.Array) -> Loss:
        support_key, query_key = jax.random.split(key)
        adapted, statistics = self.adapt(params, episode.support, support_key)
        return self.apply(adapted, episode.query.inputs, statistics, query_key).loss(episode.query)

    def adapt(self, params: Params, support: Examples, key: Any = None) -> tuple[Params, Any]:
        """Encodes the support set once, and takes the inner steps on its features."""
        features, statistics, _ = self.backbone(params, support.inputs, None, key)
        config = self.config
        maml = Maml(_last_layer, config.inner_lr, config.inner_steps, config.second_order)
        head, _ = maml.inner_update(params["logits"], support._replace(inputs=features))
        return params | {"logits": head}, statistics


def _last_layer(head: Params, features: jax.Array, *_: Any) -> Output:
    return Output(apply_head(head, features))


METHOD = Anil
