"""Losses that train a backbone on the training classes, before any meta-training."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from maml_pointnet.methods.cosine import unit
from maml_pointnet.methods.embedding import joined
from maml_pointnet.methods.interface import Apply, Episode, Examples, Output, Params, assess
from maml_pointnet.methods.prototypes import Prototypes


@dataclasses.dataclass(frozen=True)
class Pretraining:
    backbone: Apply  # whose outputs are features
    scale: float  # turns cosines into logits
    dropout: float  # of features

    def class_loss(self, params: Params, batch: Examples, key: PRNGKeyArray) -> tuple[Array, Array]:
        """Tells all the training classes apart, by a learned direction for each."""
        backbone_key, dropout_key = jax.random.split(key)
        features, _, penalty = self.backbone(params["backbone"], batch.inputs, None, backbone_key)
        features *= jax.random.bernoulli(dropout_key, 1 - self.dropout, features.shape)
        logits = self.scale * unit(features) @ unit(params["classes"]).T
        return assess(Output(logits, penalty=penalty), batch, smoothing=0.1)

    def episode_loss(
        self, params: Params, episode: Episode, key: PRNGKeyArray, way: int
    ) -> tuple[Array, Array]:
        """ProtoNet's (Snell, Swersky and Zemel, 2017), with cosines for distances."""
        support, query = episode
        inputs = joined(episode).inputs
        features, _, penalty = self.backbone(params["backbone"], inputs, None, key)
        known, asked = jnp.split(unit(features), [len(support.labels)])
        nearest = Prototypes.of(Examples(known, support.labels), way).nearest()
        return assess(Output(self.scale * nearest(asked), penalty=penalty), query)
