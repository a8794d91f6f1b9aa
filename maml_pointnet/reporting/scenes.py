"""The report's clouds: Figure 1's task, and critical points. They need the data set."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data_prep import store
from data_prep.errors import UserError
from maml_pointnet.data.corpus import checksum
from maml_pointnet.data.splits import split_shapes
from maml_pointnet.evaluation.results import Results
from maml_pointnet.evaluation.suite import Question
from maml_pointnet.prediction.classifier import FewShotClassifier
from maml_pointnet.reporting.gallery import Tile
from maml_pointnet.reporting.runs import KINDS, Run, data_name

_POINTS = 1024
_MOST_ROWS, _MOST_SHOTS, _CRITICAL_CLOUDS = 5, 5, 6


class Scene(NamedTuple):
    caption: str
    rows: list[tuple[str, list[Tile | None]]]


def figure_1(runs: list[Run]) -> Scene | None:
    """Like the paper's, of a 3×3 transfer task if there is one."""
    transfer = Question(3, 3, "transfer")
    for run in sorted(runs, key=lambda run: (transfer not in run.answers, run.kind != "fast")):
        if results := _with_example(run):
            return _task(run, results)
    return None


def critical_points(run: Run) -> Scene | None:
    classifier = FewShotClassifier(run.folder.path)
    if results := _with_example(run):
        data, example = _data(results["data"], run), results["example"]
        support, queries = (_rows(data, example[part]) for part in ("support", "queries"))
        labels = np.indices(support.shape)[0].ravel()
        classifier.fit([_cloud(data, shape) for shape in support.ravel()], labels)
        shapes = queries.T.ravel()
    elif run.kind == "supervised" and run.results and run.results["classes"]:
        data = _data(run.record["data"], run)
        test = np.flatnonzero(split_shapes(run.config.split, data).test)
        firsts = test[np.unique(data.label[test], return_index=True)[1]]
        shapes = firsts[:: max(1, len(firsts) // _CRITICAL_CLOUDS)]
    else:
        return None
    shapes = shapes[:_CRITICAL_CLOUDS]
    found = classifier.critical_points([_cloud(data, shape) for shape in shapes])
    tiles: list[Tile | None] = [
        Tile(points, f"{_name(data, shape)}\n{(wins > 0).sum()} of {len(wins)}", "Greys", wins)
        for shape, (points, wins) in zip(shapes, found, strict=True)
    ]
    return Scene(_credit(run), [("", tiles)])


def _with_example(run: Run) -> Results | None:
    candidates = (run.answers.get(key) for key in (Question(3, 3, "transfer"), Question(*run.cell)))
    return next((results for results in candidates if results and results.get("example")), None)


def _task(run: Run, results: Results) -> Scene:
    data, example = _data(results["data"], run), results["example"]
    support, queries = (_rows(data, example[part]) for part in ("support", "queries"))
    names = [_name(data, shapes[0]) for shapes in support]
    found = np.array(example["found"])
    wrong = found != np.arange(len(found))[:, None]
    rows = []
    # Of a task too large to draw, the mistakes are kept.
    for label in np.sort(np.argsort(~wrong.any(1), kind="stable")[:_MOST_ROWS]):
        tiles: list[Tile | None] = [
            Tile(_cloud(data, shape)[:_POINTS], "support", "Greys")
            for shape in support[label, :_MOST_SHOTS]
        ]
        for index in np.sort(np.argsort(~wrong[label], kind="stable")[:_MOST_SHOTS]):
            missed = bool(wrong[label, index])
            caption = f"taken for {names[found[label, index]]}" if missed else "query"
            cloud = _cloud(data, queries[label, index])[:_POINTS]
            tiles.append(Tile(cloud, caption, "Blues", wrong=missed))
        rows.append((names[label], tiles))
    which = f"task {example['episode'] + 1}, the first with a mistake" if wrong.any() else "task 1"
    score = f"{(~wrong).sum()} of {wrong.size} queries right"
    return Scene(f"{_credit(run)} on {data_name(results['data'])}: {which}; {score}", rows)


def _credit(run: Run) -> str:
    return f"{run.name} ({KINDS[run.kind]}, {run.status} run)"


def _data(identity: dict[str, Any], run: Run) -> store.Dataset:
    # A run that has been moved may find its data where its config says, or in data/.
    for path in (Path(identity["path"]), Path(run.config.data), "data" / _file(identity)):
        if path.is_file():
            data, crc32 = _load(path, path.stat().st_mtime_ns)
            if crc32 == identity["crc32"]:
                return data
    raise UserError(f"{_file(identity)}, which {run.name} was measured on, is missing or changed.")


def _file(identity: dict[str, Any]) -> Path:
    return Path(Path(identity["path"]).name)


@functools.lru_cache(2)
def _load(path: Path, written: int) -> tuple[store.Dataset, str]:
    data = store.load(path, trim=True)
    return data, checksum(data)


def _rows(data: store.Dataset, ids: list[list[str]]) -> np.ndarray:
    return np.array([[data.ids.index(name) for name in row] for row in ids])


def _cloud(data: store.Dataset, shape: int) -> np.ndarray:
    return data.points[shape, : data.num_points[shape]]


def _name(data: store.Dataset, shape: int) -> str:
    return data.class_names[data.label[shape]]
