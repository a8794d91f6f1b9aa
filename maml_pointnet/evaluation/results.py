"""A measured accuracy, with all that it takes to repeat it."""

import dataclasses
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import numpy as np

from data_prep.outputs import Kind
from data_prep.store import Dataset
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.episodes import Embedded, Pool
from maml_pointnet.evaluation import metrics
from maml_pointnet.evaluation.evaluator import Evaluator, Trial
from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.model import Model
from maml_pointnet.training import devices
from maml_pointnet.training.run_folder import read_json

Results = dict[str, Any]
RESULTS_FILE = Kind(
    "a results file",
    (".json", ""),
    lambda path: {"accuracy", "ci95", "episode_seed"} <= set(read_json(path)),
)

_MOST_CONFUSED_CLASSES = 300  # the matrix grows with their square
_PROTOCOL_WORDS = {
    "random": "episodes",
    "disjoint": "disjoint tasks",
    "one_support": "query sets for one support set",
}


def measure(
    evaluator: Evaluator, model: Model, corpus: Corpus, pool: Pool | Embedded, protocol: str
) -> Results:
    """Evaluates on the pool's shapes. Without any, the accuracy is None."""
    data, config = corpus.data, model.config
    present = devices.copy_to_host(pool.members)[:, 0] >= 0
    classes = np.array(data.class_names)[present].tolist()
    task = dataclasses.asdict(evaluator.sampler)
    figures: Results = {"accuracy": None, "ci95": None, "episodes": 0}
    if classes:
        params = devices.replicate(model.params, corpus.mesh)
        if protocol == "classes":
            assert isinstance(pool, Pool)
            names = model.train_classes
            trial = evaluator.shapes(params, pool, outputs(data.class_names, names))
            choices = np.arange(len(names))[None]
            task |= {"n_way": len(names), "k_shot": 0, "n_query": 1}
        else:
            trial = evaluator.episodes(params, pool, config.evaluation.test_episodes, protocol)
            names, choices = classes, (np.cumsum(present) - 1)[data.label[trial.support[..., 0]]]
        figures = Score.of(trial.answers.accuracies())._asdict() | {
            "episodes": len(trial.queries),
            "shapes": len(np.union1d(trial.support, trial.queries)),
            "calibration_error": trial.answers.calibration_error(model.temperature),
            **_by_class(trial, choices, names),
            "example": _example(trial, data),
        }
    return {
        **figures,
        **task,
        "num_points": min(config.num_points, corpus.rows),
        "protocol": protocol,
        "inner_steps": config.inner_steps,
        "perturb": None,
        "episode_seed": evaluator.seed,
        "classes": classes,
        "seen_classes": np.array(classes)[outputs(classes, model.train_classes) >= 0].tolist(),
        "model": model.name,
        "split": config.split,
        "step": model.step,
        "temperature": model.temperature,
        "precision": config.precision,
        "data": corpus.identity,
        "devices": devices.describe(corpus.mesh),
        "hardware": devices.hardware(corpus.mesh),
        "versions": {name: metadata.version(name) for name in ("jax", "flax", "optax")},
    }


def outputs(classes: Sequence[str], train_classes: Sequence[str]) -> np.ndarray:
    """Each class's place among those that a model was trained on, or -1 for a new class."""
    exact = {name: place for place, name in enumerate(train_classes)}
    alike = {_plain(name): place for name, place in exact.items()}
    return np.array([exact.get(name, alike.get(_plain(name), -1)) for name in classes], int)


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
    if (precision := results.get("precision", "float32")) != "float32":
        model += f", trained with {precision} products"
    lines = [
        model,
        f"data: {data['path']}" + "".join(text for text, holds in remarks.items() if holds),
    ]
    accuracy = f"accuracy: {Score.read(results)} "
    protocol = results.get("protocol", "random")
    if protocol == "classes":
        each = ", ".join(f"{name} {value:.1%}" for name, value in results["class_accuracy"].items())
        part = f"{results['part']} shapes" if results["part"] else "shapes: all in the file"
        lines += [
            f"classes: {each}",
            accuracy
            + "({n_way} classes, {shapes} {0}, {num_points} points)".format(part, **results),
            "mean class accuracy: {mean_class_accuracy:.1%}\nMCC: {mcc:.3f}".format(**results),
        ]
        return "\n".join(lines)
    task = "({n_way}-way {k_shot}-shot, {episodes} {0}, {num_points} points)"
    lines += [
        f"classes: {', '.join(results['classes'])}",
        accuracy + task.format(_PROTOCOL_WORDS[protocol], **results),
    ]
    if seen := results["seen_classes"]:
        lines.append(f"note: the model was trained on these classes: {', '.join(seen)}")
    return "\n".join(lines)


def _by_class(trial: Trial, choices: np.ndarray, names: list[str]) -> Results:
    """`choices` is the class, among `names`, that each label of each episode stands for."""
    logits, labels = trial.answers
    true, found = (np.take_along_axis(choices, x, 1).ravel() for x in (labels, logits.argmax(-1)))
    sizes, right = np.bincount(true), np.bincount(true, true == found)
    each = {names[c]: float(right[c] / sizes[c]) for c in np.flatnonzero(sizes)}
    figures: Results = {
        "mean_class_accuracy": float(np.mean(list(each.values()))),
        "mcc": metrics.matthews(true, found, len(names)),
        "class_accuracy": each,
    }
    if len(names) <= _MOST_CONFUSED_CLASSES:
        counts = metrics.confusion(true, found, len(names))
        figures["confusion"] = {"classes": names, "counts": counts.tolist()}
    return figures


def _example(trial: Trial, data: Dataset) -> Results | None:
    """The first episode with a mistake, or else the first, by the ids of its shapes."""
    if not trial.support.size:
        return None
    index = int(np.argmax(trial.answers.accuracies() < 1))
    rows = len(trial.support[index]), -1
    return {
        "episode": index,
        "support": [[data.ids[shape] for shape in row] for row in trial.support[index]],
        "queries": [[data.ids[s] for s in row] for row in trial.queries[index].reshape(rows)],
        "found": trial.answers.logits[index].argmax(-1).reshape(rows).tolist(),
    }


def _plain(name: str) -> str:
    """Makes "Night stand" and "night_stand" one class."""
    return "".join(filter(str.isalnum, name.casefold()))
