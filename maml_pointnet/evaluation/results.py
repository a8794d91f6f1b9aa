"""A measured accuracy, with all that it takes to repeat it."""

import dataclasses
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import numpy as np

from data_prep.outputs import Kind
from data_prep.store import Dataset
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.episodes import AnyPool, Pool
from maml_pointnet.evaluation import metrics
from maml_pointnet.evaluation.evaluator import Evaluator
from maml_pointnet.evaluation.metrics import Predictions, Score
from maml_pointnet.runs.files import read_json
from maml_pointnet.runs.folder import belongs_to_a_run
from maml_pointnet.runs.model import Model
from maml_pointnet.runtime import devices

Results = dict[str, Any]
_KEYS = {"accuracy", "ci95", "episode_seed"}
RESULTS_FILE = Kind(
    "a results file", (".json", ""), lambda path: _KEYS.issubset(read_json(path)), belongs_to_a_run
)

_MOST_CONFUSED_CLASSES = 300  # the matrix grows with their square
_FEW_SHAPES = 100  # which episodes reuse so often that their interval misleads
_UNITS = {"disjoint": "disjoint tasks", "one_support": "query sets for one support set"}


def measure(
    evaluator: Evaluator,
    model: Model,
    corpus: Corpus,
    pool: AnyPool,
    protocol: str,
    table: Any = None,
) -> Results:
    """Evaluates on the pool's shapes. Without any, the accuracy is None.

    `table` holds the episodes, if they are drawn already.
    """
    data, config = corpus.data, model.config
    present = devices.copy_to_host(pool.members)[:, 0] >= 0
    classes = np.array(data.class_names)[present].tolist()
    task = dataclasses.asdict(evaluator.sampler)
    figures: Results = {"accuracy": None, "ci95": None, "episodes": 0}
    if classes:
        params = devices.replicate(model.params)
        if protocol == "classes":
            assert isinstance(pool, Pool)
            names = model.train_classes
            found = evaluator.shapes(params, pool, outputs(data.class_names, names))
            choices = np.arange(len(names))[None]
            task |= {"n_way": len(names), "k_shot": 0, "n_query": 1}
        else:
            count = config.evaluation.test_episodes
            found = evaluator.episodes(params, pool, count, protocol, table=table)
            names, choices = classes, (np.cumsum(present) - 1)[data.label[found.support[..., 0]]]
        figures = Score.of(found.accuracies())._asdict() | {
            "episodes": len(found.queries),
            "shapes": len(np.union1d(found.support, found.queries)),
            "calibration_error": found.calibration_error(model.temperature),
            **_by_class(found, choices, names),
            "example": _example(found, data),
        }
    return {
        **figures,
        **task,
        "num_points": min(config.num_points, corpus.rows),
        "protocol": protocol,
        "inner_steps": config.inner_steps if model.method.has_inner_steps else 0,
        "perturb": None,
        "size": "auto",
        "episode_seed": evaluator.seed,
        "classes": classes,
        "seen_classes": np.array(classes)[outputs(classes, model.seen_classes) >= 0].tolist(),
        "model": model.name,
        "split": config.split,
        "step": model.step,
        "temperature": model.temperature,
        "precision": config.precision,
        "data": corpus.identity,
        "devices": devices.describe(),
        "hardware": devices.hardware(),
        "versions": {name: metadata.version(name) for name in ("jax", "flax", "optax")},
    }


def outputs(classes: Sequence[str], train_classes: Sequence[str]) -> np.ndarray:
    """Gives each class's place among a model's training classes, or -1 for a new class."""
    exact = {name: place for place, name in enumerate(train_classes)}
    alike = {_plain(name): place for name, place in exact.items()}
    return np.array([exact.get(name, alike.get(_plain(name), -1)) for name in classes], int)


def summary(results: Results) -> str:
    """Puts the results in a few plain lines."""
    model = "model: {model}, step {step}".format(**results)
    if results["accuracy"] is None:
        return f"{model}\nno accuracy: split {results['split']} holds nothing out for testing"
    if results["precision"] != "float32":
        model += f", trained with {results['precision']} products"
    data = f"data: {results['data']['path']}" + " (synthetic)" * results["data"]["synthetic"]
    data += f", perturbed: {results['perturb']}" if results["perturb"] else ""
    data += ", without sizes" * (results["size"] == "off")
    if results["protocol"] == "classes":
        classes = [f"{name} {value:.1%}" for name, value in results["class_accuracy"].items()]
        task = "{n_way} classes, {shapes} "
        task += "{part} shapes" if results["part"] else "shapes: all in the file"
        more = "\nmean class accuracy: {mean_class_accuracy:.1%}\nMCC: {mcc:.3f}".format(**results)
    else:
        classes, seen = results["classes"], ", ".join(results["seen_classes"])
        task = "{n_way}-way {k_shot}-shot, {episodes} " + _UNITS.get(
            results["protocol"], "episodes"
        )
        more = seen and f"\nnote: the model was trained on these classes: {seen}"
        if results["shapes"] < _FEW_SHAPES:
            more += (
                f"\nnote: the interval holds for these {results['shapes']} shapes, not for new ones"
            )
    figure = f"{Score.read(results)} ({task.format(**results)}, {results['num_points']} points)"
    return f"{model}\n{data}\nclasses: {', '.join(classes)}\naccuracy: {figure}{more}"


def _by_class(found: Predictions, choices: np.ndarray, names: list[str]) -> Results:
    """Scores each class. `choices` says which of `names` each episode's labels stand for."""
    pair = found.labels, found.logits.argmax(-1)
    true, given = (np.take_along_axis(choices, labels, 1).ravel() for labels in pair)
    sizes, right = np.bincount(true), np.bincount(true, true == given)
    each = {names[c]: float(right[c] / sizes[c]) for c in np.flatnonzero(sizes)}
    figures: Results = {"mean_class_accuracy": float(np.mean(list(each.values())))}
    figures |= {"mcc": metrics.matthews(true, given, len(names)), "class_accuracy": each}
    if len(names) <= _MOST_CONFUSED_CLASSES:
        counts = metrics.confusion(true, given, len(names))
        figures["confusion"] = {"classes": names, "counts": counts.tolist()}
    return figures


def _example(found: Predictions, data: Dataset) -> Results | None:
    """Describes the first episode with a mistake, or else the first, by its shapes' ids."""
    if not found.support.size:
        return None
    index = int(np.argmax(found.accuracies() < 1))
    rows = len(found.support[index]), -1
    return {
        "episode": index,
        "support": [[data.ids[shape] for shape in row] for row in found.support[index]],
        "queries": [[data.ids[s] for s in row] for row in found.queries[index].reshape(rows)],
        "found": found.logits[index].argmax(-1).reshape(rows).tolist(),
    }


def _plain(name: str) -> str:
    """Makes "Night stand" and "night_stand" one class."""
    return "".join(filter(str.isalnum, name.casefold()))
