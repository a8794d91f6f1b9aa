"""Episodes as JSON, by their shapes' ids, so that two models can meet the same tasks."""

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


def save(path: Path, table: np.ndarray, shots: int, data: Dataset) -> None:
    parts = (np.split(ids, [shots], axis=1) for ids in np.array(data.ids, object)[table])
    episodes = [dict(zip(_PARTS, (p.tolist() for p in both), strict=True)) for both in parts]
    write_json(path, {"episodes": episodes})


def load(path: Path, data: Dataset, allowed: np.ndarray, title: str) -> tuple[np.ndarray, int]:
    """Gives the shapes as [episodes, way, shots + queries], and the shots.

    Each must be `allowed`, and `title` says in a message what those are.
    """
    content = read_json(path)
    try:
        support, queries = (np.array([e[p] for e in content["episodes"]], str) for p in _PARTS)
        ids = np.concatenate([support, queries], axis=2)
        if ids.ndim != 3 or not (support.size and queries.size):
            raise ValueError
    except (LookupError, TypeError, ValueError):
        raise UserError(
            f'{path} must hold "episodes" of one size, each with "support" and "queries": a list '
            "of shape ids for each class."
        ) from None
    rows = {data.ids[row]: row for row in np.flatnonzero(allowed)}
    if absent := {*ids.ravel().tolist()} - rows.keys():
        raise UserError(
            f"{path} has {len(absent)} shapes that are not in {title}, such as {min(absent)!r}. "
            "Evaluate on the data and the part that it was saved from."
        )
    table = np.vectorize(rows.get, [np.int32])(ids)
    for index, (shapes, labels) in enumerate(zip(table, data.label[table], strict=True)):
        is_pure = (labels == labels[:, :1]).all() and len({*labels[:, 0]}) == len(labels)
        if not is_pure or len(np.unique(shapes)) < shapes.size:
            raise UserError(
                f"{path}: episode {index} repeats a shape, or mixes or repeats classes."
            )
    return table, support.shape[2]
