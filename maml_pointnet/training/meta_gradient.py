"""The gradient of a meta-batch's mean loss, in chunks of tasks and across devices."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from maml_pointnet.methods.interface import Params
from maml_pointnet.training.devices import AXIS, map_tasks

TaskLoss = Callable[[Params, Any, Array], tuple[Array, Array]]


def meta_gradient(
    task_loss: TaskLoss, params: Params, data: Any, *, tasks: int, chunk: int, mesh: Mesh
) -> tuple[Params, Array, Array]:
    """The mean gradient, loss and accuracy of `task_loss(params, data, task)` for task < tasks.

    Each device takes `chunk` tasks at a time. Differentiating inside the loop over chunks means
    that only one chunk's activations are alive.
    """
    share = -(-tasks // mesh.size)
    rounds = -(-share // chunk)
    slots = jnp.arange(mesh.size * rounds * -(-share // rounds)).reshape(mesh.size * rounds, -1)

    def chunk_loss(params: Params, data: Any, slots: Array) -> tuple[Array, tuple[Array, Array]]:
        # Slots past the last task repeat it, with no weight.
        results = map_tasks(
            lambda task: task_loss(params, data, task), jnp.minimum(slots, tasks - 1)
        )
        loss, accuracy = (jnp.where(slots < tasks, value, 0).sum() / tasks for value in results)
        return loss, (loss, accuracy)

    def on_device(params: Params, data: Any, slots: Array) -> tuple[Params, Array, Array]:
        def add_chunk(total: Params, slots: Array) -> tuple[Params, tuple[Array, Array]]:
            grads, results = jax.grad(chunk_loss, has_aux=True)(params, data, slots)
            return jax.tree.map(jnp.add, total, grads), results

        grads, results = lax.scan(add_chunk, jax.tree.map(jnp.zeros_like, params), slots)
        return lax.psum((grads, *map(jnp.sum, results)), AXIS)

    # With check_vma on, JAX would sum each task's inner gradient across devices, which is wrong.
    everywhere, divided = PartitionSpec(), PartitionSpec(AXIS)
    return jax.shard_map(
        on_device,
        mesh=mesh,
        in_specs=(everywhere, everywhere, divided),
        out_specs=everywhere,
        check_vma=False,
    )(params, data, slots)
