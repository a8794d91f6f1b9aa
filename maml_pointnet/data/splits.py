"""Which shapes a run trains, validates and tests on."""

import hashlib
import re
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from data_prep.errors import UserError, nearest_hint
from data_prep.store import Dataset, copy_keys

# Ye, Zhu, Liao, Zhang, Chen and Fan's held-out classes.
_MODELNET40_FS = ["bookshelf", "bottle", "flower_pot", "keyboard", "night_stand", "person", "piano"]
_MODELNET40_FS += ["range_hood", "sink", "vase"]
_VALIDATE_EVERY, _TEST_EVERY = 10, 5


class Split(NamedTuple):
    """Three disjoint boolean masks over a data set's shapes. No two shapes in them are equal."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def split_of(config: ConfigDict, data: Dataset) -> Split:
    if not config.classes.train:
        return split_shapes(config.split, data)
    parts = {part: config.classes[part] for part in Split._fields}
    for part, names in parts.items():
        for name in names:
            if name not in data.class_names:
                hint = nearest_hint(name, data.class_names)
                raise UserError(f"{config.split} names {name!r}, which the data set lacks.{hint}")
            if others := [other for other in parts if other != part and name in parts[other]]:
                raise UserError(f"{config.split} has {name!r} in both {part} and {others[0]}.")
    distinct, labels = distinct_shapes(data), np.array(data.class_names)[data.label]
    return Split(*(distinct & np.isin(labels, names) for names in parts.values()))


def split_shapes(name: str, data: Dataset) -> Split:
    if name == "official":
        validation, test = _official_shapes(data)
    else:
        validation, test = (mask[data.label] for mask in _held_out_classes(name, data.class_names))
    distinct = distinct_shapes(data)
    return Split(distinct & ~(validation | test), distinct & validation, distinct & test)


def distinct_shapes(data: Dataset) -> np.ndarray:
    """Masks out copies of an earlier shape, which would leak across a split or an episode."""
    firsts: dict[tuple, int] = {}
    keys = map(copy_keys, data.points, data.label, data.radius)
    return np.array([{firsts.setdefault(k, n) for k in own} == {n} for n, own in enumerate(keys)])


def class_names(data: Dataset, shapes: np.ndarray) -> list[str]:
    """Lists the sorted classes that the masked shapes belong to."""
    return [data.class_names[label] for label in np.unique(data.label[shapes])]


def _held_out_classes(name: str, classes: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    index = np.arange(len(classes))
    none = np.zeros(len(classes), bool)
    if re.fullmatch("paper:[0-4]", name):
        fold = int(name[-1])
        return index % 5 == (fold + 1) % 5, index % 5 == fold
    if re.fullmatch("cv4:[0-3]", name):
        if len(classes) != 40:
            remedy = "Use paper:0 to paper:4, which divide any number."
            raise UserError(f"split {name} needs 40 classes, not {len(classes)}. {remedy}")
        return none, index // 10 == int(name[-1])
    if name == "modelnet40-fs":
        if missing := sorted(set(_MODELNET40_FS) - set(classes)):
            raise UserError(
                f"split {name} tests on {', '.join(missing)}, which the data set lacks. "
                "Use ModelNet40, or another split."
            )
        test = np.isin(classes, _MODELNET40_FS)
        return np.isin(index, index[~test][::5]), test
    if name == "all":
        return none, none
    raise UserError(
        f"there is no split {name!r}. Choose paper:0 to paper:4, cv4:0 to cv4:3, modelnet40-fs, "
        "official, all, or a .json file of class names."
    )


def _official_shapes(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    part = np.array(data.official_split)
    validation, test = part == "val", part == "test"
    if not test.any():
        # A hash of the ids shuffles them alike under any seed and any version of NumPy.
        order = np.argsort([hashlib.sha256(name.encode()).digest() for name in data.ids])
        for label in range(len(data.class_names)):
            test[order[(~validation & (data.label == label))[order]][1::_TEST_EVERY]] = True
    if not validation.any():
        for label in range(len(data.class_names)):
            shapes = np.flatnonzero(~test & (data.label == label))
            validation[shapes[::_VALIDATE_EVERY]] = len(shapes) > 1
    return validation, test
