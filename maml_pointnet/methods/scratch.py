"""The paper's supervised baseline: a network trained from scratch on the support set alone."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from data_prep.errors import UserError
from maml_pointnet.methods.interface import Examples, Logits, Method, Output, Stage
from maml_pointnet.models.backbone import Clouds, Params


class Scratch(Method):
    """Its parameters are the backbone's random start. Nothing is learned before `adapt`."""

    title = "from scratch"

    @property
    def backbone_steps(self) -> int:
        return self.settings.steps

    def stages(self) -> list[Stage]:
        if self.config.steps or self.config.pretrain.steps:
            raise UserError("method scratch learns only from each support set. Set steps to 0.")
        return []

    def adapt(self, params: Params, support: Examples) -> tuple[Params, Any]:
        """Runs Adam on fresh augmentations of the support set, at a rate that decays to zero."""
        optimizer = optax.adam(optax.cosine_decay_schedule(self.settings.lr, self.settings.steps))

        def support_loss(learned: Params, key: PRNGKeyArray) -> Array:
            augment_key, key = jax.random.split(key)
            output = self._apply(learned, self.augment(support.inputs, augment_key), None, key)
            return output.loss(support)[0]

        def step(state: tuple, key: PRNGKeyArray) -> tuple[tuple, None]:
            learned, moments = state
            updates, moments = optimizer.update(jax.grad(support_loss)(learned, key), moments)
            return (optax.apply_updates(learned, updates), moments), None

        head = jnp.zeros((self.backbone.width, self.way), jnp.float32)
        start = {"backbone": params, "head": head}
        keys = jax.random.split(jax.random.key(0), self.settings.steps)
        (learned, _), _ = lax.scan(step, (start, optimizer.init(start)), keys)
        return learned, self._apply(learned, support.inputs, None, None).statistics

    def predict(self, params: Params, adapted: tuple[Params, Any], queries: Clouds) -> Logits:
        learned, statistics = adapted
        return self._apply(learned, queries, statistics, None).logits

    def backbone_state(self, params: Params, adapted: tuple[Params, Any]) -> tuple[Params, Any]:
        return adapted[0]["backbone"], adapted[1]

    def _apply(self, learned: Params, *arguments: Any) -> Output:
        features, statistics, penalty = self.backbone(learned["backbone"], *arguments)
        return Output(features @ learned["head"], statistics, penalty)


METHOD = Scratch
