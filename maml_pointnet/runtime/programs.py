"""Turns pure functions into compiled programs that are exact, small in memory and quick to load."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec

from maml_pointnet.runtime import devices, launch, traces

_ACCELERATOR_CLOUDS = 128  # whose neighbourhoods take up to 3 GB


def jit(function: Callable[..., Any], precision: str = "float32", **options: Any) -> Any:
    """Compiles `function`, with all its products and those of its derivatives at `precision`.

    By default JAX lets recent GPUs keep ten bits of each factor, which spoils a meta-gradient.
    """

    @functools.wraps(function)
    def traced(*arguments: Any) -> Any:
        with jax.default_matmul_precision(precision):
            return function(*arguments)

    return jax.jit(traced, **options)


def repeat(step: Callable[[Any, Any], tuple[Any, Any]], state: Any, count: int) -> tuple[Any, Any]:
    """Runs `state, result = step(state, index)` for each index below `count`, and returns both.

    A derivative of this holds one step's activations at a time. It computes the earlier steps'
    again, bar the values named "keep", which changes nothing as a step is a pure function.
    """
    if count > 1:
        keep = jax.checkpoint_policies.save_only_these_names("keep")
        early_step = jax.checkpoint(step, policy=keep, prevent_cse=False)
        state, _ = lax.scan(early_step, state, jnp.arange(count - 1))
    return step(state, count - 1)


def unfused(value: Array) -> Array:
    """Keeps a product and a sum of it apart, in derivatives too. Fused, a CPU runs them slower."""
    return lax.optimization_barrier(value) if devices.is_cpu() else value


def map_clouds(function: Callable[[Any], Any], clouds: Any) -> Any:
    """Maps over the first axis: singly on a CPU, whose cache a cloud fills, or else in batches."""
    return lax.map(function, clouds, batch_size=None if devices.is_cpu() else _ACCELERATOR_CLOUDS)


def map_tasks(function: Callable[[Array], Any], tasks: Array) -> Any:
    """Maps as `jax.vmap` does, but leaves a lone task unbatched, which is faster."""
    if len(tasks) == 1:
        return jax.tree.map(lambda value: value[None], function(tasks[0]))
    return jax.vmap(function)(tasks)


def on_each_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """Runs `function` on every device, with whole arguments. It must give each the same result."""
    mesh, whole = devices.mesh(), PartitionSpec()
    # With check_vma on, JAX would sum each task's inner gradient across devices, which is wrong.
    return jax.shard_map(function, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)


class DeviceMap:
    """Maps `function(*arguments, index)` over a range of indices, divided among the devices."""

    def __init__(self, function: Callable[..., Any]) -> None:
        def block(chunk: int, start: Array, arguments: tuple) -> Any:
            def on_device(start: Array, arguments: tuple) -> Any:
                indices = start + chunk * lax.axis_index(devices.AXIS) + jnp.arange(chunk)
                results = map_tasks(functools.partial(function, *arguments), indices)
                return lax.all_gather(results, devices.AXIS, tiled=True)

            return on_each_device(on_device)(start, arguments)

        self._block = jit(block, static_argnums=0)

    def __call__(
        self, *arguments: Any, count: int, points: int, done: Callable[[int], Any] = int
    ) -> Any:
        """Stacks the results on the host. An index holds `points`; `done` hears of progress."""
        size = devices.mesh().size
        chunk = min(devices.tasks_at_once(points), -(-count // size))
        starts = range(0, count, chunk * size)
        blocks = (self._block(chunk, np.int32(start), arguments) for start in starts)
        results = []
        for start, block in zip(starts, devices.fetch_late(blocks), strict=True):
            results.append(block)
            done(min(starts.step, count - start))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def compile_update(
    update: Callable[..., Any], state: Any, data: Any, *, settings: object, folder: Path | None
) -> Callable[..., Any]:
    """Compiles `update(state, data) -> (state, array)`, to overwrite `state` in place."""
    call = traces.kept(update, (state, data), settings, folder)
    program = jax.jit(call, donate_argnums=0, out_shardings=devices.everywhere())
    compiled = program.lower(state, data).compile()
    launch.release_freed_memory()
    return compiled


def stored(function: Callable[..., Any], settings: object, effort: int = 2) -> Callable[..., Any]:
    """Does what `jit` does, and in a command keeps each trace for the next launch.

    At an `effort` of 1 it compiles a fifth sooner. At 0 it compiles in half the time, and runs half
    as fast, which suits a program of milliseconds.
    """
    options = dict[str, Any]()
    if effort < 2:
        options["compiler_options"] = {"xla_backend_optimization_level": effort}
    folder, inner, loaded = traces.of_this_command(), jit(function), dict[Any, Any]()

    def call(*arguments: Any) -> Any:
        leaves, tree = jax.tree.flatten(arguments)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return inner(*arguments)
        if (key := (tree, *((leaf.shape, leaf.dtype) for leaf in leaves))) not in loaded:
            # Otherwise an array from the host and one from a program would each be compiled for.
            options["in_shardings"] = jax.device_put(0).sharding
            name = settings, function.__name__
            loaded[key] = jax.jit(
                traces.kept(inner, arguments, name, folder) if folder else inner, **options
            )
        return loaded[key](*arguments)

    return call
