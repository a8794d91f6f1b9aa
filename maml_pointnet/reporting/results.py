"""A measured accuracy, with all that it takes to repeat it."""

import dataclasses
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import numpy as np

from maml_pointnet.data.augment import perturbed
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.splits import class_names
from maml_pointnet.model import Model
from maml_pointnet.reporting import metrics
from maml_pointnet.reporting.evaluator import Evaluator
from maml_pointnet.reporting.metrics import Score
from maml_pointnet.training import devices

Results = dict[str, Any]


def measure(
    evaluator: Evaluator,
    model: Model,
    corpus: Corpus,
    shapes: np.ndarray,
    perturb: str | None = None,
) -> Results:
    """Evaluates on the masked shapes. Without any, the accuracy is None."""
    classes, pool = class_names(corpus.data, shapes), corpus.pool(shapes)
    score: dict[str, Any] = {"accuracy": None, "ci95": None, "episodes": 0}
    if classes:
        params = devices.replicate(model.params, corpus.mesh)
        pool = perturbed(pool, perturb, evaluator.seed) if perturb else pool
        logits = evaluator.logits(params, pool, model.config.evaluation.test_episodes, "test")
        score = Score.of(metrics.accuracies(logits))._asdict() | {
            "episodes": len(logits),
            "calibration_error": metrics.calibration_error(logits, model.temperature),
        }
    return {
        **score,
        **dataclasses.asdict(evaluator.sampler),
        "num_points": evaluator.sampler.rows(pool),
        "inner_steps": model.config.inner_steps,
        "perturb": perturb,
        "episode_seed": evaluator.seed,
        "classes": classes,
        "seen_classes": np.array(classes)[is_seen(classes, model.train_classes)].tolist(),
        "model": model.name,
        "split": model.config.split,
        "step": model.step,
        "temperature": model.temperature,
        "data": corpus.identity,
        "devices": devices.describe(corpus.mesh),
        "versions": {name: metadata.version(name) for name in ("jax", "flax", "optax")},
    }


def is_seen(classes: Sequence[str], train_classes: Sequence[str]) -> np.ndarray:
    seen = set(map(_plain, train_classes))
    return np.array([_plain(name) in seen for name in classes], bool)


def summary(results: Results) -> str:
    """The result in a few plain lines."""
    model = "model: {model}, step {step}".format(**results)
    if results["accuracy"] is None:
        return f"{model}\nno accuracy: split {results['split']} holds nothing out for testing"
    data = results["data"]
    remarks = {
        " (synthetic)": data["synthetic"],
        f", perturbed: {results['perturb']}": results["perturb"],
    }
    lines = [
        model,
        f"data: {data['path']}" + "".join(text for text, holds in remarks.items() if holds),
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
