"""Keeps traced programs between launches.

JAX's own cache is keyed by the traced program, so without this each launch spends seconds tracing.
"""

import functools
import hashlib
import pickle
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

from maml_pointnet.runtime import cache, devices, plugins

# Read on import, so that it describes the code that runs even if the files change later.
_CODE = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))
).digest()


def of_this_command() -> Path | None:
    """Gives the cache's folder if compiled programs are kept, which a command turns on."""
    return cache.folder() if jax.config.values["jax_compilation_cache_dir"] else None


def remembered[Value](make: Callable[[], Value], key: object, folder: Path | None) -> Value:
    """Calls `make`, unless `folder` has its result. The repr of `key` must cover what it reads."""
    if not folder or plugins.used:  # whose code the key does not cover
        return make()
    key = _CODE, _versions(), key, devices.describe(), jax.config.values
    path = folder / f"trace-{hashlib.sha256(repr(key).encode()).hexdigest()}"
    if content := cache.read(path):
        # The folder is the user's own, and holds machine code too, so a pickle adds no risk.
        return pickle.loads(content)
    cache.write(path, pickle.dumps(value := make()))
    return value


def kept(
    function: Callable[..., Any], arguments: tuple, settings: object, folder: Path | None
) -> Callable[..., Any]:
    """Gives `function` as traced for such arguments. `settings` is as `remembered`'s key."""
    leaves, tree = jax.tree.flatten(arguments)

    def traced() -> tuple[bytearray, Any]:
        trees = []

        def flat(*leaves: Any) -> list:
            found, results = jax.tree.flatten(function(*jax.tree.unflatten(tree, leaves)))
            trees.append(results)
            return found

        return jax.export.export(jax.jit(flat))(*leaves).serialize(), trees[0]

    key = settings, tree, [(leaf.shape, leaf.dtype) for leaf in leaves]
    trace, results = remembered(traced, key, folder)
    flat_call = jax.export.deserialize(trace).call

    def call(*arguments: Any) -> Any:
        return jax.tree.unflatten(results, flat_call(*jax.tree.leaves(arguments)))

    call.__name__ = function.__name__  # which names the program in profiles and dumps
    return call


@functools.cache
def _versions() -> list[str]:
    return [metadata.version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")]
