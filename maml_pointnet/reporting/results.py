"""A measured accuracy, with all that it takes to repeat it."""

import dataclasses
from importlib import metadata
from typing import Any

import numpy as np

from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.splits import class_names
from maml_pointnet.methods.interface import Params
from maml_pointnet.reporting.evaluator import Evaluator, Score
from maml_pointnet.training import devices

Results = dict[str, Any]


def measure(
    evaluator: Evaluator,
    params: Params,
    corpus: Corpus,
    shapes: np.ndarray,
    episodes: int,
    train_classes: list[str],
) -> Results:
    """Evaluates on the masked shapes. Without any, the accuracy is None."""
    classes, pool = class_names(corpus.data, shapes), corpus.pool(shapes)
    score: dict[str, Any] = {"accuracy": None, "ci95": None, "episodes": 0}
    if classes:
        params = devices.replicate(params, corpus.mesh)
        accuracies = evaluator.accuracies(params, pool, episodes, "test")
        score = Score.of(accuracies)._asdict() | {"episodes": episodes}
    seen = set(map(_plain, train_classes))
    return {
        **score,
        **dataclasses.asdict(evaluator.sampler),
        "num_points": evaluator.sampler.rows(pool),
        "episode_seed": evaluator.seed,
        "classes": classes,
        "seen_classes": [name for name in classes if _plain(name) in seen],
        "data": corpus.identity,
        "devices": devices.describe(corpus.mesh),
        "versions": {name: metadata.version(name) for name in ("jax", "flax", "optax")},
    }


def summary(results: Results) -> str:
    """The result in a few plain lines."""
    model = "model: {workdir}, {checkpoint} checkpoint, step {step}".format(**results)
    if results["accuracy"] is None:
        return f"{model}\nno accuracy: split {results['split']} holds nothing out for testing"
    data = results["data"]
    lines = [
        model,
        f"data: {data['path']}" + (" (synthetic)" if data["synthetic"] else ""),
        f"classes: {', '.join(results['classes'])}",
        f"accuracy: {Score(results['accuracy'], results['ci95'])} "
        + "({n_way}-way {k_shot}-shot, {episodes} episodes, {num_points} points)".format(**results),
    ]
    if seen := results["seen_classes"]:
        lines.append(f"note: the model was trained on these classes: {', '.join(seen)}")
    return "\n".join(lines)


def _plain(name: str) -> str:
    """Makes "Night stand" and "night_stand" one class."""
    return "".join(filter(str.isalnum, name.casefold()))
