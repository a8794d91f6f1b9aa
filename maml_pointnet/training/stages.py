"""The stages of a run: what each one trains, on which loss and at what rate."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray
from ml_collections import ConfigDict

from maml_pointnet.data.episodes import Pool
from maml_pointnet.data.tasks import Tasks
from maml_pointnet.methods.interface import Apply, Method, Params
from maml_pointnet.methods.pretraining import Pretraining


class Stage(NamedTuple):
    task_loss: Callable[[Params, Pool, PRNGKeyArray], tuple[Array, Array]]
    optimizer: optax.GradientTransformation
    names: tuple[str, ...] | None  # the parameters that it trains, if not all

    def trained(self, params: Params) -> Params:
        return {name: params[name] for name in self.names or params}


def method_stage(config: ConfigDict, method: Method, tasks: Tasks) -> Stage:
    def loss(params: Params, pool: Pool, key: PRNGKeyArray) -> tuple[Array, Array]:
        if config.method != "supervised":
            return method.loss(params, *tasks.episode(pool, key))
        batch_key, key = jax.random.split(key)
        settings = config.supervised
        return method.loss(
            params, tasks.batch(pool, settings.batch, batch_key, settings.class_weights), key
        )

    clip = optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity()
    rate = cyclic_rate(config.meta_lr, **config.cycle) if config.cycle.steps else config.meta_lr
    adam = optax.adamw(rate, weight_decay=config.weight_decay)
    return Stage(loss, optax.chain(clip, adam), method.trained)


def pretraining_stage(config: ConfigDict, backbone: Apply, tasks: Tasks) -> Stage:
    settings = config.pretrain
    losses = Pretraining(backbone, settings.scale, settings.dropout)

    def loss(params: Params, pool: Pool, key: PRNGKeyArray) -> tuple[Array, Array]:
        if settings.loss == "episodes":
            return losses.episode_loss(params, *tasks.episode(pool, key), config.n_way)
        batch_key, key = jax.random.split(key)
        return losses.class_loss(params, tasks.batch(pool, settings.batch, batch_key), key)

    warm_up = settings.steps // 20 + 1
    rate = optax.warmup_cosine_decay_schedule(0, settings.lr, warm_up, settings.steps + 2)
    adam = optax.adamw(rate, weight_decay=settings.weight_decay)
    return Stage(loss, adam, ("backbone", "classes"))


def cyclic_rate(peak: float, steps: int, floor: float, decay: float) -> optax.Schedule:
    """Triangles of `steps` steps (Smith, 2017), each `decay` times as high as the last."""

    def rate(step: optax.ScalarOrSchedule) -> Array:
        cycle, phase = jnp.divmod(jnp.asarray(step), steps)
        height = (1 - abs(2 * phase / steps - 1)) * decay**cycle
        return peak * (floor + (1 - floor) * height)

    return rate
