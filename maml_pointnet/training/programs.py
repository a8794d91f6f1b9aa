"""Compiles a function, keeping its trace on disk.

JAX's compilation cache is keyed by the traced program, so each launch would still spend seconds on
tracing a second derivative. A trace is keyed here by everything that it can depend on.
"""

import hashlib
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
from jax.sharding import NamedSharding

from maml_pointnet import cache as caching
from maml_pointnet import launch

# Read on import, so that it describes the code that runs even if the files change later.
_CODE = [
    [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))],
    [metadata.version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")],
]


def compile_update(
    update: Callable[[Any, Any], tuple[Any, Any]],
    state: Any,
    data: Any,
    *,
    sharding: NamedSharding,
    settings: object,
    cache: Path | None,
) -> Callable[[Any, Any], tuple[Any, tuple[jax.Array, ...]]]:
    """`update(state, data) -> (state, arrays)`, which overwrites `state` in place.

    The repr of `settings` must cover whatever `update` closes over.
    """
    leaves = jax.tree.leaves(state), jax.tree.leaves(data)
    state_tree, data_tree = jax.tree.structure(state), jax.tree.structure(data)

    def flat_update(state: list, data: list) -> tuple[list, tuple]:
        state, arrays = update(
            jax.tree.unflatten(state_tree, state), jax.tree.unflatten(data_tree, data)
        )
        return jax.tree.leaves(state), tuple(arrays)

    device = sharding.mesh.devices.flat[0]
    shapes = jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), leaves)
    key = (_CODE, settings, shapes, sharding.mesh.size, device.platform, jax.config.values)
    path = cache and cache / f"trace-{hashlib.sha256(repr(key).encode()).hexdigest()}"
    if not (path and (trace := caching.read(path))):
        trace = bytes(jax.export.export(jax.jit(flat_update))(*leaves).serialize())
        if path:
            caching.write(path, trace)

    call = jax.export.deserialize(bytearray(trace)).call
    program = jax.jit(call, donate_argnums=0, out_shardings=sharding).lower(*leaves).compile()
    launch.release_freed_memory()

    def run(state: Any, data: Any) -> tuple[Any, tuple[jax.Array, ...]]:
        state, arrays = program(jax.tree.leaves(state), jax.tree.leaves(data))
        return jax.tree.unflatten(state_tree, state), arrays

    return run
