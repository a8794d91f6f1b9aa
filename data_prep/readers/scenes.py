"""Flattens a hierarchy of placed parts, as glTF and 3MF hold, into one geometry."""

import functools
import graphlib
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from data_prep.readers import geometry

IN_PLACE = np.eye(4)[None]

_MOST_COPIES = 1_000_000


class Node[Key](NamedTuple):
    parts: list[tuple[geometry.Geometry, np.ndarray]]  # each with its [copies, 4, 4] transforms
    children: list[tuple[Key, np.ndarray]]  # each with its [4, 4] transform


def flatten[Key: Hashable](
    roots: list[tuple[Key, np.ndarray]], node: Callable[[Key], Node[Key]]
) -> geometry.Geometry:
    """Each node is read once, however many times it is placed."""
    node = functools.cache(node)
    below, waiting = {}, [key for key, _ in roots]
    while waiting:
        if (key := waiting.pop()) not in below:
            below[key] = [child for child, _ in node(key).children]
            waiting += below[key]
    try:
        parents_first = list(graphlib.TopologicalSorter(below).static_order())[::-1]
    except graphlib.CycleError:
        raise ValueError("is damaged: a part of its scene contains itself") from None

    places: dict[Key, list[np.ndarray]] = {key: [] for key in below}
    for key, matrix in roots:
        places[key].append(matrix[None])
    parts, copies = [], 0
    for key in parents_first:
        here = np.concatenate(places.pop(key))
        own, children = node(key)
        copies += len(here) * (len(children) + sum(len(at) for _, at in own))
        if copies > _MOST_COPIES:
            raise ValueError(f"places more than the limit of {_MOST_COPIES:,} parts")
        parts += [(part, (here[:, None] @ at).reshape(-1, 4, 4)) for part, at in own]
        for child, matrix in children:
            places[child].append(here @ matrix)
    return geometry.assemble(parts)
