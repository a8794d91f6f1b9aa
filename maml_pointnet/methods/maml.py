"""Model-agnostic meta-learning (Finn, Abbeel and Levine, 2017): the paper's Algorithm 1.

`Maml` is its lines 5 to 8, for one task: θ' = θ - a ∇ L_support(θ), and then L_query(θ').
Line 10, the outer update of θ by the mean gradient of that loss, is `training/step.py`.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from maml_pointnet.methods.interface import Episode, Examples, Logits, Loss, Method, Output
from maml_pointnet.models.backbone import Clouds, Params, apply_head
from maml_pointnet.runtime.programs import repeat


@dataclasses.dataclass(frozen=True, eq=False)
class Maml:
    """MAML for any tree of parameters and any `apply(params, inputs, statistics, key)`."""

    apply: Callable[..., Output]
    inner_lr: Any = 0.4  # or a tree of rates, with None for what stays; or a function giving one
    inner_steps: int = 1
    second_order: bool = True

    def loss(self, params: Params, episode: Episode, key: PRNGKeyArray) -> Loss:
        """Adapts to the support set, and scores the queries, normalised by its statistics."""
        support_key, query_key = jax.random.split(key)
        adapted, statistics = self.inner_update(params, episode.support, support_key)
        output = self.apply(adapted, episode.query.inputs, statistics, query_key)
        return output.loss(episode.query)

    @functools.partial(jax.jit, static_argnums=0)
    def inner_update(
        self, params: Params, support: Examples, key: PRNGKeyArray | None = None
    ) -> tuple[Params, Any]:
        """Descends the support loss. Returns θ', and the last pass's batch statistics."""

        def support_loss(params: Params, index: Any) -> tuple[jax.Array, Any]:
            step_key = None if key is None else jax.random.fold_in(key, index)
            output = self.apply(params, support.inputs, None, step_key)
            return output.loss(support)[0], output.statistics

        def step(params: Params, index: Any) -> tuple[Params, Any]:
            grads, statistics = jax.grad(support_loss, has_aux=True)(params, index)
            if not self.second_order:
                grads = jax.lax.stop_gradient(grads)
            return _descend(params, self.inner_lr, grads), statistics

        if not self.inner_steps:
            return params, support_loss(params, 0)[1]
        return repeat(step, params, self.inner_steps)


def _descend(params: Params, inner_lr: Any, grads: Params) -> Params:
    """Gives `params - inner_lr * grads`."""

    def part(rate: Any, params: Params, grads: Params) -> Params:
        return params if rate is None else jax.tree.map(lambda p, g: p - rate * g, params, grads)

    rates = inner_lr(params) if callable(inner_lr) else inner_lr
    return jax.tree.map(part, rates, params, grads, is_leaf=lambda rate: rate is None)


class MamlMethod(Method):
    """The paper's method: `Maml` on a backbone and a last layer of `n_way` outputs."""

    title = "MAML"
    fixed_way = has_inner_steps = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.title = self.title if self.config.second_order else f"first-order {self.title}"

    @property
    def backbone_steps(self) -> int:
        return self.config.inner_steps

    def init(self, key: PRNGKeyArray, classes: int) -> Params:
        return self.backbone.init(key) | {"logits": self.backbone.zero_head(self.way)}

    def loss(self, params: Params, episode: Episode, key: PRNGKeyArray) -> Loss:
        return self._maml().loss(params, episode, key)

    def adapt(self, params: Params, support: Examples) -> tuple[Params, Any]:
        return self._maml().inner_update(params, support)

    def predict(self, params: Params, adapted: tuple[Params, Any], queries: Clouds) -> Logits:
        return self.apply(adapted[0], queries, statistics=adapted[1], key=None).logits

    def apply(self, params: Params, clouds: Clouds, statistics: Any, key: Any) -> Output:
        """Runs the backbone, and then the last layer."""
        features, statistics, penalty = self.backbone(params, clouds, statistics, key)
        return Output(apply_head(params["logits"], features), statistics, penalty)

    def inner_rates(self, params: Params) -> Params:
        """Gives each top-level part its rate in the inner steps, or None if it stays."""
        tnet_rate = self.config.inner_lr if self.config.adapt_tnets else None
        return {name: tnet_rate if "_tnet" in name else self.config.inner_lr for name in params}

    def _maml(self) -> Maml:
        return Maml(self.apply, self.inner_rates, self.config.inner_steps, self.config.second_order)


METHOD = MamlMethod
