"""The paper's supervised baseline: a network trained from scratch on the support set alone."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from maml_pointnet.methods.interface import Apply, Examples, Output, Params, assess


@dataclasses.dataclass(frozen=True, eq=False)
class Scratch:
    """Its parameters are the backbone's random start. Nothing is learned before `adapt`."""

    backbone: Apply  # whose outputs are features
    way: int
    steps: int
    lr: float
    augment: Callable[[Any, PRNGKeyArray], Any]
    trained: ClassVar = None

    def loss(self, *_: Any) -> tuple[Array, Array]:
        raise TypeError("a network trained from scratch has no meta-training")

    def adapt(self, params: Params, support: Examples) -> tuple[Params, Any]:
        """Adam on fresh augmentations of the support set, at a rate that decays to zero."""
        optimizer = optax.adam(optax.cosine_decay_schedule(self.lr, self.steps))

        def support_loss(learned: Params, key: PRNGKeyArray) -> Array:
            augment_key, key = jax.random.split(key)
            output = self._apply(learned, self.augment(support.inputs, augment_key), None, key)
            return assess(output, support)[0]

        def step(state: tuple, key: PRNGKeyArray) -> tuple[tuple, None]:
            learned, moments = state
            updates, moments = optimizer.update(jax.grad(support_loss)(learned, key), moments)
            return (optax.apply_updates(learned, updates), moments), None

        features = jax.eval_shape(self.backbone, params, support.inputs, None, None).logits
        start = {"backbone": params, "head": jnp.zeros((features.shape[1], self.way), jnp.float32)}
        keys = jax.random.split(jax.random.key(0), self.steps)
        (learned, _), _ = lax.scan(step, (start, optimizer.init(start)), keys)
        return learned, self._apply(learned, support.inputs, None, None).statistics

    def predict(self, params: Params, adapted: tuple[Params, Any], queries: Any) -> Array:
        learned, statistics = adapted
        return self._apply(learned, queries, statistics, None).logits

    def network_state(self, params: Params, adapted: tuple[Params, Any]) -> tuple[Params, Any]:
        return adapted[0]["backbone"], adapted[1]

    def _apply(self, learned: Params, *arguments: Any) -> Output:
        output = self.backbone(learned["backbone"], *arguments)
        return output._replace(logits=output.logits @ learned["head"])
