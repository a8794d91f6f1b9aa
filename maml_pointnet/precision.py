"""How exact float32 matrix products are.

By default JAX lets recent GPUs keep ten bits of each factor, which spoils a meta-gradient.
So every program is traced inside `jit` here, and JAX's setting for other code is left alone.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax


def jit(function: Callable[..., Any], precision: str = "float32", **options: Any) -> Any:
    """`jax.jit`, with all the products in `function` and its own derivatives at `precision`."""

    @functools.wraps(function)
    def traced(*arguments: Any) -> Any:
        with jax.default_matmul_precision(precision):
            return function(*arguments)

    return jax.jit(traced, **options)
