"""The base of methods that first train the backbone to tell classes apart, and then a head."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from maml_pointnet.methods.embedding import unit
from maml_pointnet.methods.interface import Examples, Logits, Loss, Output, Stage
from maml_pointnet.methods.protonet import ProtoNet
from maml_pointnet.models.backbone import Params


class Pretrained(ProtoNet):
    """It adds the parameters `classes`, and a subclass adds `head`."""

    has_inner_steps = True

    def init(self, key: PRNGKeyArray, classes: int) -> Params:
        shape = classes, self.backbone.width
        directions = jax.random.normal(jax.random.fold_in(key, 1), shape, jnp.float32)
        return super().init(key, classes) | {"classes": 0.05 * directions}

    def stages(self) -> list[Stage]:
        settings = self.config.pretrain
        optimizer = self.optimizer(settings.steps)
        first = Stage("pretrain", settings.steps, self.loss, (*self.frozen, "head"), optimizer)
        if settings.loss == "classes":
            first = first._replace(loss=self.class_loss, batch=settings.batch)
        purpose = f"train only the head, as pretrain.steps is {settings.steps}"
        frozen = (*self.frozen, "backbone", "classes")
        second = Stage("meta", self.config.steps, self.head_loss, frozen, purpose=purpose)
        return [first._replace(purpose="train the backbone"), second]

    @abc.abstractmethod
    def head_loss(self, params: Params, episode: Any, key: PRNGKeyArray, /) -> Loss:
        """Scores the second stage."""

    def class_loss(self, params: Params, batch: Examples, key: PRNGKeyArray) -> Loss:
        """Scores telling all the training classes apart, by a learned direction for each."""
        settings, (backbone_key, dropout_key) = self.config.pretrain, jax.random.split(key)
        features, _, penalty = self.backbone(params["backbone"], batch.inputs, None, backbone_key)
        features *= jax.random.bernoulli(dropout_key, 1 - settings.dropout, features.shape)
        logits = settings.scale * unit(features) @ unit(params["classes"]).T
        return Output(logits, penalty=penalty).loss(batch, smoothing=0.1)


def with_leads(logits: Logits, lead: Float[Array, "way way"]) -> Logits:
    """Scales how far each class is behind the best by that pair's `lead`. No label changes."""
    # Not `max`, whose derivative is 0/0 where the compiler rounds two copies of a score apart.
    best = logits.argmax(1)
    return (logits - jnp.take_along_axis(logits, best[:, None], 1)) * lead[best]
