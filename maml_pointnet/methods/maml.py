"""Model-agnostic meta-learning (Finn, Abbeel and Levine, 2017): the paper's Algorithm 1.

Lines 5 to 8, for one task, are here. `training.meta_gradient` takes line 10's gradient.
"""

import dataclasses
import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from maml_pointnet.methods.interface import Apply, Episode, Examples, Params, assess


@dataclasses.dataclass(frozen=True, eq=False)
class Maml:
    """MAML for any parameter tree and apply function."""

    apply: Apply
    inner_lr: float = 0.4
    inner_steps: int = 1
    second_order: bool = True
    adapted: Any = True  # which parameters the inner update changes: booleans, as a prefix tree
    trained: ClassVar = None

    def loss(self, params: Params, episode: Episode, key: PRNGKeyArray) -> tuple[Array, Array]:
        """The query loss after adapting to the support set, and the query accuracy."""
        support_key, query_key = jax.random.split(key)
        fast, statistics = self.inner_update(params, episode.support, support_key)
        output = self.apply(fast, episode.query.inputs, statistics, query_key)
        return assess(output, episode.query)

    def adapt(self, params: Params, support: Examples) -> tuple[Params, Any]:
        return self.inner_update(params, support)

    def predict(self, params: Params, adapted: tuple[Params, Any], queries: Any) -> Array:
        fast, statistics = adapted
        return self.apply(fast, queries, statistics, None).logits

    def network_state(self, params: Params, adapted: tuple[Params, Any]) -> tuple[Params, Any]:
        return adapted

    @functools.partial(jax.jit, static_argnums=0)
    def inner_update(
        self, params: Params, support: Examples, key: PRNGKeyArray | None = None
    ) -> tuple[Params, Any]:
        """The adapted parameters, and the support set's statistics from its last pass."""

        def step(params: Params, index: Array | int) -> tuple[Params, Any]:
            def support_loss(params: Params) -> tuple[Array, Any]:
                step_key = None if key is None else jax.random.fold_in(key, index)
                output = self.apply(params, support.inputs, None, step_key)
                return assess(output, support)[0], output.statistics

            grads, statistics = jax.grad(support_loss, has_aux=True)(params)
            if not self.second_order:
                grads = lax.stop_gradient(grads)
            return jax.tree.map(self._descend, self.adapted, params, grads), statistics

        if self.inner_steps == 0:
            return params, self.apply(params, support.inputs, None, key).statistics
        if self.inner_steps > 1:
            # The meta-gradient recomputes these steps, bar what the network names "keep", so that
            # it holds one step's activations at a time.
            keep = jax.checkpoint_policies.save_only_these_names("keep")
            early_step = jax.checkpoint(step, policy=keep, prevent_cse=False)
            params, _ = lax.scan(early_step, params, jnp.arange(1, self.inner_steps))
        return step(params, 0)

    def _descend(self, adapted: bool, params: Params, grads: Params) -> Params:
        if not adapted:
            return params
        return jax.tree.map(lambda value, grad: value - self.inner_lr * grad, params, grads)
