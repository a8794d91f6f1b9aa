"""A user's labels, which may be of any hashable type and come back as they went in."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from data_prep.errors import UserError

UNKNOWN = "unknown"


def vector(labels: Any, count: int) -> np.ndarray:
    """Makes a vector of labels, of objects where NumPy would turn one type into another."""
    if hasattr(labels, "__array__"):
        labels = np.asarray(labels)
        labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    elif isinstance(labels, Iterable) and not isinstance(labels, str):
        values = np.fromiter(map(plain, labels), object)
        is_plain = {*map(type, values)} in ({str}, {bool}, {int}, {float}, {int, float})
        labels = np.array(values.tolist()) if is_plain else values
    if np.shape(labels) != (count,):
        raise UserError(f"{count} clouds need as many labels, not shape {np.shape(labels)}.")
    # Only a missing value, such as NaN or pandas' NA, is not equal to itself.
    if any(not isinstance(x, Hashable) or plain(x == x) is not True for x in labels):
        raise UserError("a label is missing or NaN, or is a list. Give each cloud one label.")
    return labels


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.dtype.kind == second.dtype.kind:
        return np.concatenate([first, second])
    return vector([*first, *second], len(first) + len(second))


def classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the sorted classes and each label's place. Those with no order go by their repr."""
    keys = [*map(plain, labels)]
    firsts = {key: row for row, key in reversed([*enumerate(keys)])}
    try:
        order = sorted(firsts)
    except TypeError:
        order = sorted(firsts, key=repr)
    places = {key: place for place, key in enumerate(order)}
    return labels[[firsts[key] for key in order]], np.array([places[k] for k in keys], np.int32)


def plain(label: Any) -> Any:
    """Turns NumPy's text and numbers into Python's."""
    return label.item() if isinstance(label, np.character | np.number | np.bool) else label


def in_turns(labels: np.ndarray) -> np.ndarray:
    """Orders positions so that the classes, which are numbered, take turns."""
    order = np.argsort(labels, kind="stable")
    turns = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return order[np.argsort(turns, kind="stable")]
