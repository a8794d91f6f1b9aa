"""Where the work runs: the devices of every host, as one mesh over which tasks are divided."""

import collections
import functools
import platform
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from data_prep.parallel import available_cores
from maml_pointnet import precision

AXIS = "tasks"

# About 4 GB of activations in a second-order step.
_ACCELERATOR_POINTS = 250_000
_ACCELERATOR_STEPS = 50


def task_mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), (AXIS,))


def describe(mesh: Mesh) -> str:
    hosts = jax.process_count()
    kind = mesh.devices[0].device_kind
    return f"{mesh.size} × {kind}" + (f" on {hosts} hosts" if hosts > 1 else "")


def hardware(mesh: Mesh) -> str:
    """What a reader needs to judge a time by."""
    if not is_cpu(mesh):
        return describe(mesh)
    info = Path("/proc/cpuinfo")
    name = info.exists() and re.search(r"^model name\s*: (.*)", info.read_text(), re.M)
    cores = available_cores() * jax.process_count()
    return f"{cores} CPU cores ({name[1] if name else platform.machine()})"


def is_cpu(mesh: Mesh) -> bool:
    return bool(mesh.devices[0].platform == "cpu")


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Puts host arrays, which every host must hold alike, on every device."""
    sharding = NamedSharding(mesh, PartitionSpec())

    def place(value: np.ndarray) -> Array:
        return jax.make_array_from_callback(value.shape, sharding, lambda _: value)

    return jax.tree.map(lambda value: place(np.asarray(value)), tree)


def map_tasks(function: Callable[[Array], Any], tasks: Array) -> Any:
    """`jax.vmap`, except that a lone task is not batched, which traces and runs faster."""
    if len(tasks) == 1:
        return jax.tree.map(lambda value: value[None], function(tasks[0]))
    return jax.vmap(function)(tasks)


class Spread:
    """`function(*arguments, index)` for a range of indices, divided among the devices."""

    def __init__(self, function: Callable[..., Any], mesh: Mesh) -> None:
        def block(chunk: int, start: Array, arguments: tuple) -> Any:
            def on_device(start: Array, arguments: tuple) -> Any:
                indices = start + chunk * lax.axis_index(AXIS) + jnp.arange(chunk)
                results = map_tasks(functools.partial(function, *arguments), indices)
                return lax.all_gather(results, AXIS, tiled=True)

            whole = PartitionSpec()
            return jax.shard_map(
                on_device, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False
            )(start, arguments)

        self._block = precision.jit(block, static_argnums=0)
        self._mesh = mesh

    def __call__(
        self, *arguments: Any, count: int, points: int, done: Callable[[int], Any] = int
    ) -> Any:
        """The results, stacked on the host. An index holds `points`; `done` hears of progress."""
        chunk = min(tasks_at_once(self._mesh, points), -(-count // self._mesh.size))
        starts = range(0, count, chunk * self._mesh.size)
        blocks = (self._block(chunk, np.int32(start), arguments) for start in starts)
        results = []
        for start, block in zip(starts, fetch_late(blocks, self._mesh), strict=True):
            results.append(block)
            done(min(starts.step, count - start))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def from_all_hosts(value: int) -> list[int]:
    """Every host's `value`. All hosts must call this together."""
    if jax.process_count() == 1:
        return [value]
    return multihost_utils.process_allgather(np.uint32(value)).tolist()


def is_writer() -> bool:
    """Whether this is the one process that writes files and messages."""
    return jax.process_index() == 0


def tasks_at_once(mesh: Mesh, points_per_task: int) -> int:
    """How many tasks a device should batch: one on a CPU, whose cache a task already fills."""
    return 1 if is_cpu(mesh) else max(1, _ACCELERATOR_POINTS // points_per_task)


def steps_at_once(mesh: Mesh) -> int:
    """How many steps to dispatch together: an accelerator's are too short to hide the host."""
    return 1 if is_cpu(mesh) else _ACCELERATOR_STEPS


def fetch_late[Tree](results: Iterable[Tree], mesh: Mesh) -> Iterator[Tree]:
    """Each result on the host, fetched once the next is queued so that the device never waits."""
    # On a CPU, queued work would only compete with the host and put off an answer to Ctrl-C.
    ahead = 0 if is_cpu(mesh) else 1
    queue: collections.deque[Tree] = collections.deque()
    for result in results:
        queue.append(result)
        if len(queue) > ahead:
            yield jax.device_get(queue.popleft())
    yield from map(jax.device_get, queue)


def copy_to_host[Tree](tree: Tree) -> Tree:
    """A copy that outlives the next step, which overwrites the devices' arrays."""
    return jax.tree.map(lambda value: np.array(value.addressable_data(0)), tree)
