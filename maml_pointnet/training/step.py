"""The compiled training step: sample tasks, take the meta-gradient, update with Adam."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PRNGKeyArray
from ml_collections import ConfigDict

from maml_pointnet import config as configs
from maml_pointnet import learner
from maml_pointnet.data.augment import Augmentation
from maml_pointnet.data.episodes import Pool, Sampler
from maml_pointnet.methods.interface import Episode, Params
from maml_pointnet.training import devices, programs
from maml_pointnet.training.meta_gradient import meta_gradient


class State(NamedTuple):
    """All that the next step depends on. Its episodes are a function of the seed and `step`."""

    step: Array
    params: Params
    optimizer: optax.OptState


class Report(NamedTuple):
    loss: Array
    accuracy: Array
    gradient_norm: Array


# Returns the new state, and each field of `Report` with an entry for each step.
Program = Callable[[State, Pool], tuple[State, tuple[Array, ...]]]


class Stepper:
    def __init__(self, config: ConfigDict, mesh: Mesh, cache: Path | None = None) -> None:
        self.network, self.method = learner.build(config)
        self.sampler = Sampler(config.n_way, config.k_shot, config.n_query, config.num_points)
        self._config = config
        self._cache = cache
        self.mesh = mesh
        self._augment = Augmentation(**config.augment)
        clip = optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity()
        self._optimizer = optax.chain(clip, optax.adam(config.meta_lr))
        self._everywhere = NamedSharding(mesh, PartitionSpec())
        self.initial_state = jax.jit(self._initial_state, out_shardings=self._everywhere)

    def compile(self, state: State, pool: Pool, steps: int) -> Program:
        """A program that runs `steps` steps with no word from the host, and reports on each."""

        def advance(state: State, pool: Pool) -> tuple[State, Report]:
            return lax.scan(functools.partial(self._step, pool), state, length=steps)

        settings = self._config.to_dict() | dict.fromkeys(configs.BOOKKEEPING)
        return programs.compile_update(
            advance,
            state,
            pool,
            sharding=self._everywhere,
            settings=(settings, steps),
            cache=self._cache,
        )

    def _keys(self) -> PRNGKeyArray:
        """One key for the initial parameters and one for the tasks."""
        return jax.random.split(jax.random.key(self._config.seed))

    def _initial_state(self) -> State:
        params = self.network.init(self._keys()[0])
        return State(jnp.zeros((), jnp.int32), params, self._optimizer.init(params))

    def _step(self, pool: Pool, state: State, _: None) -> tuple[State, Report]:
        grads, loss, accuracy = meta_gradient(
            self._task_loss,
            state.params,
            (pool, jax.random.fold_in(self._keys()[1], state.step)),
            tasks=self._config.meta_batch,
            chunk=self._config.task_chunk
            or devices.tasks_at_once(self.mesh, self.sampler.points_per_episode(pool)),
            mesh=self.mesh,
        )
        updates, optimizer = self._optimizer.update(grads, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        report = Report(loss, accuracy, optax.tree.norm(grads))
        return State(state.step + 1, params, optimizer), report

    def _task_loss(
        self, params: Params, data: tuple[Pool, PRNGKeyArray], task: Array
    ) -> tuple[Array, Array]:
        pool, step_key = data
        episode_key, loss_key, *keys = jax.random.split(jax.random.fold_in(step_key, task), 4)
        support, query = (
            part._replace(inputs=self._augment(part.inputs, key))
            for part, key in zip(self.sampler.episode(pool, episode_key), keys, strict=True)
        )
        return self.method.loss(params, Episode(support, query), loss_key)
