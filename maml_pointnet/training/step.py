"""The compiled training step: sample tasks, take the gradient, update with Adam."""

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
from maml_pointnet import learner, precision
from maml_pointnet.data.augment import Augmentation
from maml_pointnet.data.episodes import Pool, Sampler
from maml_pointnet.data.tasks import Tasks
from maml_pointnet.methods.embedding import Embedding
from maml_pointnet.methods.interface import Params
from maml_pointnet.training import devices, programs, stages
from maml_pointnet.training.measurer import Measurer
from maml_pointnet.training.meta_gradient import meta_gradient


class State(NamedTuple):
    """All that the next step depends on. Its episodes are a function of the seed and `step`."""

    step: Array
    params: Params
    optimizers: dict[str, optax.OptState]  # by stage


class Report(NamedTuple):
    loss: Array
    accuracy: Array
    gradient_norm: Array


# Returns the new state, and each field of `Report` with an entry for each step.
Program = Callable[[State, Pool], tuple[State, tuple[Array, ...]]]


class Stepper:
    def __init__(
        self, config: ConfigDict, train_classes: int, mesh: Mesh, cache: Path | None = None
    ) -> None:
        network, self.method = learner.build(config)
        self.sampler = Sampler.of(config)
        self.mesh = mesh
        self._config = config
        self._train_classes = train_classes
        self._cache = cache
        self._measurer = Measurer(config, network.apply, mesh)

        tasks = Tasks(self.sampler, Augmentation(**config.augment))
        self._stages = {"meta": stages.method_stage(config, self.method, tasks)}
        if config.method == "proto_maml":
            self._stages["pretrain"] = stages.pretraining_stage(config, network.apply, tasks)
        self._everywhere = NamedSharding(mesh, PartitionSpec())
        self.initial_state = jax.jit(self._initial_state, out_shardings=self._everywhere)

    def compile(self, state: State, pool: Pool, steps: int, pretraining: bool = False) -> Program:
        """A program that runs `steps` steps with no word from the host, and reports on each."""
        stage = "pretrain" if pretraining else "meta"

        def advance(state: State, pool: Pool) -> tuple[State, Report]:
            return lax.scan(functools.partial(self._step, stage, pool), state, length=steps)

        settings = self._config.to_dict() | dict.fromkeys(configs.BOOKKEEPING)
        return programs.compile_update(
            precision.jit(advance, self._config.precision),
            state,
            pool,
            sharding=self._everywhere,
            settings=(settings, stage, steps),
            cache=self._cache,
        )

    def needs_measuring(self, step: int) -> bool:
        """Whether the state after `step` has a backbone whose statistics are out of date."""
        return isinstance(self.method, Embedding) and (
            step <= self._config.pretrain.steps or "backbone" in (self.method.trained or ())
        )

    def measured(self, state: State, pool: Pool) -> State:
        return state._replace(params=self._measurer.measured(state.params, pool))

    def _keys(self) -> PRNGKeyArray:
        """One key for the initial parameters and one for the tasks."""
        return jax.random.split(jax.random.key(self._config.seed))

    def _initial_state(self) -> State:
        params = learner.initial_params(self._config, self._train_classes, self._keys()[0])
        optimizers = {
            name: stage.optimizer.init(stage.trained(params))
            for name, stage in self._stages.items()
        }
        return State(jnp.zeros((), jnp.int32), params, optimizers)

    def _step(self, name: str, pool: Pool, state: State, _: None) -> tuple[State, Report]:
        stage = self._stages[name]

        def task_loss(trained: Params, data: tuple, task: Array) -> tuple[Array, Array]:
            params, pool, step_key = data
            return stage.task_loss(params | trained, pool, jax.random.fold_in(step_key, task))

        trained = stage.trained(state.params)
        grads, loss, accuracy = meta_gradient(
            task_loss,
            trained,
            (state.params, pool, jax.random.fold_in(self._keys()[1], state.step)),
            tasks=self._config.meta_batch,
            chunk=self._config.task_chunk
            or devices.tasks_at_once(self.mesh, self.sampler.points_per_episode(pool)),
            mesh=self.mesh,
        )
        updates, optimizer = stage.optimizer.update(grads, state.optimizers[name], trained)
        params = state.params | optax.apply_updates(trained, updates)
        report = Report(loss, accuracy, optax.tree.norm(grads))
        return State(state.step + 1, params, state.optimizers | {name: optimizer}), report
