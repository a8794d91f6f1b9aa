"""Episodes as JSON, by their shapes' ids, so that two models can meet the same tasks."""

import operator
from pathlib import Path

import numpy as np

from data_prep.errors import UserError
from data_prep.outputs import Kind
from data_prep.store import Dataset
from maml_pointnet.runs.files import read_json, write_json
from maml_pointnet.runs.folder import belongs_to_a_run

_PARTS = ("support", "queries")


def _recognises(path: Path) -> bool:
    return all(part in read_json(path)["episodes"][0] for part in _PARTS)


EPISODES_FILE = Kind("a file of episodes", (".json",), _recognises, belongs_to_a_run)


def save(path: Path, table: np.ndarray, shots: int, data: Dataset, seed: int = 0) -> None:
    parts = (np.split(ids, [shots], axis=1) for ids in np.array(data.ids, object)[table])
    episodes = [dict(zip(_PARTS, (p.tolist() for p in both), strict=True)) for both in parts]
    write_json(path, {"seed": seed, "episodes": episodes})


def load(
    path: Path, data: Dataset, allowed: np.ndarray, title: str
) -> tuple[np.ndarray, dict[str, int]]:
    """Gives the shapes as [episodes, way, shots + queries], and the settings that go with them.

    Each must be `allowed`, and `title` says in a message what those are.
    """
    content = read_json(path, "Correct it")
    try:
        support, queries = (np.array([e[p] for e in content["episodes"]], str) for p in _PARTS)
        ids = np.concatenate([support, queries], axis=2)
        settings = {"seed": operator.index(content["seed"])} if "seed" in content else {}
        if ids.ndim != 3 or not (support.size and queries.size):
            raise ValueError
    except (LookupError, TypeError, ValueError):
        raise UserError(
            f'{path} must hold "episodes" of one size, each with "support" and "queries": a list '
            'of shape ids for each class. Any "seed" is a whole number.'
        ) from None
    rows = {data.ids[row]: row for row in np.flatnonzero(allowed)}
    if absent := {*ids.ravel().tolist()} - rows.keys():
        raise UserError(
            f"{path} has {len(absent)} shapes that are not in {title}, such as {min(absent)!r}. "
            "Evaluate on the data and the part that it was saved from."
        )
    table = np.vectorize(rows.get, [np.int32])(ids)
    for index, shapes in enumerate(table):
        if fault := _fault(shapes, data):
            raise UserError(f"{path}: episode {index} {fault}.")
    way, shots = support.shape[1:]
    return table, settings | {"n_way": way, "k_shot": shots, "n_query": queries.shape[2]}


def _fault(shapes: np.ndarray, data: Dataset) -> str | None:
    labels = data.label[shapes]
    distinct, counts = np.unique(shapes, return_counts=True)
    if counts.max() > 1:
        return f"repeats the shape {data.ids[distinct[counts.argmax()]]!r}"
    if len(strays := shapes[labels != labels[:, :1]]):
        return f"mixes {data.ids[strays[0]]!r} into the list of another class"
    sizes = np.bincount(labels[:, 0])
    return f"repeats the class {data.class_names[sizes.argmax()]!r}" if sizes.max() > 1 else None
