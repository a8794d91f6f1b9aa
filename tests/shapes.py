"""Checks the jaxtyping shapes of a call's arguments and result, inside named tuples too.

mypy checks the other types. beartype would stop at `Self`, and looks into no named tuple.
"""

import functools
import inspect
import typing

import jax
import numpy as np
from jaxtyping import AbstractArray, jaxtyped


def checked(function):
    """The decorator that jaxtyping's import hook applies, with one set of axis names for a call."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            check(value, signature.parameters[name].annotation, name)
        check(result := function(*args, **kwargs), signature.return_annotation, "the result")
        return result

    return call


def check(value, annotation, name):
    parts = typing.get_args(annotation)
    if typing.get_origin(annotation) is tuple:
        for item, part in zip(value, parts, strict=False):
            check(item, part, name)
    elif hasattr(value, "_fields"):
        with jaxtyped("context"):  # a named tuple's axis names are its own
            for field, part in inspect.get_annotations(type(value)).items():
                check(getattr(value, field), part, f"{name}.{field}")
    elif isinstance(value, jax.Array | np.ndarray):
        options = parts if typing.get_origin(annotation) is typing.Union else [annotation]
        arrays = tuple(o for o in options if inspect.isclass(o) and issubclass(o, AbstractArray))
        if arrays and not isinstance(value, arrays):
            raise TypeError(f"{name} is {value.dtype}{list(value.shape)}, not {annotation}")
