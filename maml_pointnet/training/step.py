"""The outer update, line 10 of Algorithm 1: draw tasks, average their gradients, and step."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

from maml_pointnet import config as configs
from maml_pointnet.data.episodes import Sampler
from maml_pointnet.methods.interface import Episode, Examples, Loss, Method, Stage
from maml_pointnet.models.backbone import Params
from maml_pointnet.runs.model import initial_params
from maml_pointnet.runtime import devices, programs


class State(NamedTuple):
    """All that the next step depends on. Its tasks are a function of the seed and `step`."""

    step: Array
    params: Params
    optimizers: dict[str, optax.OptState]  # by stage


class Trainer:
    """Makes a method's first state, and the step that leads from each state to the next."""

    def __init__(self, method: Method, classes: int, cache: Path | None = None) -> None:
        self.method, self.config, self.stages = method, method.config, method.stages()
        self.sampler = Sampler.of(self.config)
        self._classes, self._cache = classes, cache
        self.initial_state = jax.jit(self._initial_state, out_shardings=devices.everywhere())

    def step(self, stage: Stage, pool: Any, state: State) -> tuple[State, Float[Array, " 3"]]:
        """Takes one step, and gives its mean loss, mean accuracy and gradient's norm.

        `pool` is the training shapes, or what the stage has prepared of them.
        """

        def task_loss(trained: Params, shared: tuple, task: Array) -> Loss:
            params, pool, key = shared
            examples, key = self._draw(stage, pool, jax.random.fold_in(key, task))
            return stage.loss(params | trained, examples, key)

        config, trained = self.config, _trained(stage, state.params)
        key = jax.random.fold_in(jax.random.split(jax.random.key(config.seed))[1], state.step)
        points = self.sampler.points_per_episode(pool) if not stage.prepare else config.num_points
        chunk = config.task_chunk or devices.tasks_at_once(points)
        shared = state.params, pool, key

        grads, loss, accuracy = meta_gradient(task_loss, trained, shared, config.meta_batch, chunk)
        optimizer = stage.optimizer or _adam(config)
        updates, moments = optimizer.update(grads, state.optimizers[stage.name], trained)
        params = state.params | optax.apply_updates(trained, updates)
        state = State(state.step + 1, params, state.optimizers | {stage.name: moments})
        return state, jnp.stack([loss, accuracy, optax.tree.norm(grads)])

    def compile(self, stage: Stage, steps: int, state: State, pool: Any) -> Callable[..., Any]:
        """Compiles `steps` steps as one `program(state, pool)` that never waits for the host."""

        def advance(state: State, pool: Any) -> tuple[State, Array]:
            return lax.scan(lambda state, _: self.step(stage, pool, state), state, length=steps)

        settings = self.config.to_dict() | dict.fromkeys(configs.BOOKKEEPING)
        # Only an optimiser of the stage's own can depend on how long that is.
        settings["program"] = stage.name, steps, stage.end if stage.optimizer else None
        update = programs.jit(advance, self.config.precision)
        return programs.compile_update(update, state, pool, settings=settings, folder=self._cache)

    def _draw(self, stage: Stage, pool: Any, key: PRNGKeyArray) -> tuple[Any, PRNGKeyArray]:
        """Draws an augmented episode or batch, and a key for its loss."""

        def augmented(examples: Examples, key: PRNGKeyArray) -> Examples:
            return examples._replace(inputs=self.method.augment(examples.inputs, key))

        if stage.prepare:
            return pool, key
        if stage.batch:
            key, loss_key = jax.random.split(key)
            key, augment_key = jax.random.split(key)
            batch = self.sampler.batch(pool, stage.batch, key, stage.weighting)
            return augmented(batch, augment_key), loss_key
        key, loss_key, *keys = jax.random.split(key, 4)
        return Episode(*map(augmented, self.sampler.episode(pool, key), keys)), loss_key

    def _initial_state(self) -> State:
        params = initial_params(self.method, self._classes)
        optimizers = {
            stage.name: (stage.optimizer or _adam(self.config)).init(_trained(stage, params))
            for stage in self.stages
        }
        return State(jnp.zeros((), jnp.int32), params, optimizers)


def meta_gradient(
    task_loss: Callable[..., Loss], params: Params, data: Any, tasks: int, chunk: int
) -> tuple[Params, Array, Array]:
    """Averages the gradient, loss and accuracy of `task_loss(params, data, task)` for task < tasks.

    Each device takes `chunk` tasks at a time. Differentiating inside the loop over chunks means
    that only one chunk's activations are alive.
    """
    size = devices.mesh().size
    share = math.ceil(tasks / size)  # of each device, which takes it in so many rounds
    rounds = math.ceil(share / chunk)
    slots = jnp.arange(size * rounds * math.ceil(share / rounds)).reshape(size, rounds, -1)

    def chunk_loss(params: Params, data: Any, slots: Array) -> tuple[Array, Loss]:
        # Slots past the last task repeat it, with no weight.
        one_task = functools.partial(task_loss, params, data)
        results = programs.map_tasks(one_task, jnp.minimum(slots, tasks - 1))
        loss, accuracy = (jnp.where(slots < tasks, value, 0).sum() / tasks for value in results)
        return loss, (loss, accuracy)

    def on_device(params: Params, data: Any, slots: Array) -> tuple[Params, Array, Array]:
        def add_chunk(total: Params, slots: Array) -> tuple[Params, Loss]:
            grads, results = jax.grad(chunk_loss, has_aux=True)(params, data, slots)
            return jax.tree.map(jnp.add, total, grads), results

        zeros, own = jax.tree.map(jnp.zeros_like, params), slots[lax.axis_index(devices.AXIS)]
        grads, results = lax.scan(add_chunk, zeros, own)
        return lax.psum((grads, *map(jnp.sum, results)), devices.AXIS)

    return programs.on_each_device(on_device)(params, data, slots)


def cyclic_rate(peak: float, steps: int, floor: float, decay: float) -> optax.Schedule:
    """Makes triangles of `steps` steps (Smith, 2017), each `decay` times as high as the last."""

    def rate(step: optax.ScalarOrSchedule) -> Array:
        cycle, phase = jnp.divmod(jnp.asarray(step), steps)
        height = (1 - abs(2 * phase / steps - 1)) * decay**cycle
        return peak * (floor + (1 - floor) * height)

    return rate


def _adam(config: ConfigDict) -> optax.GradientTransformation:
    clip = optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity()
    rate = cyclic_rate(config.meta_lr, **config.cycle) if config.cycle.steps else config.meta_lr
    return optax.chain(clip, optax.adamw(rate, weight_decay=config.weight_decay))


def _trained(stage: Stage, params: Params) -> Params:
    return {name: params[name] for name in params if name not in stage.frozen}
