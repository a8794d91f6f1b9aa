"""Trains and measures every figure of docs/accuracy.md: python -m benchmarks.accuracy

It needs data/modelnet40.h5 and data/shapenet.h5, resumes its runs, and prints Markdown tables.
"""

import dataclasses
import functools
import itertools
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import flags

from data_prep.errors import UserError, run_command
from maml_pointnet.data.augment import perturbed
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.splits import distinct_shapes, split_shapes
from maml_pointnet.evaluation.evaluator import Evaluator
from maml_pointnet.evaluation.metrics import Predictions, Score
from maml_pointnet.evaluation.results import outputs
from maml_pointnet.prediction.support import Familiarity
from maml_pointnet.runs import model
from maml_pointnet.runtime import devices, launch
from maml_pointnet.runtime.tables import print_header, print_row

FLAGS = flags.FLAGS
SECTIONS = ("paper", "published", "robustness", "ablation", "bundled")
_THREE_CELLS = ((3, 3), (5, 1), (5, 5))
_QUERIES = 15


@functools.cache
def corpus(name: str) -> Corpus:
    return Corpus(Path("data", f"{name}.h5"))


@functools.cache
def trained(name: str, split: str, *changes: str) -> model.Model:
    workdir = Path(FLAGS.workdir, name)
    command = [sys.executable, "-m", "maml_pointnet.train", "--config=configs/fast.py"]
    settings = [f"--config.{change}" for change in (f"split={split}", *changes)]
    if subprocess.run([*command, f"--workdir={workdir}", *settings], stdout=sys.stderr).returncode:
        raise UserError(f"the run in {workdir} failed.")
    return model.load(workdir)


class Subject:
    """A model on one pool of shapes, which is embedded once for all the tasks tried on it."""

    def __init__(
        self,
        trained: model.Model,
        data: Corpus,
        shapes: np.ndarray,
        perturb: str = "",
        **fixed: int,
    ) -> None:
        self.model, self._fixed = trained, fixed
        self._params = devices.replicate(trained.params)
        pool = perturbed(data.pool(shapes), perturb, 0) if perturb else data.pool(shapes)
        self.pool = self._evaluator().embedded(self._params, pool)

    @classmethod
    def on_test_classes(cls, trained: model.Model, **options: Any) -> "Subject":
        data = corpus("modelnet40")
        return cls(trained, data, split_shapes(trained.config.split, data.data).test, **options)

    def predictions(self, way: int, shot: int, episodes: int = 600, **changes: int) -> Predictions:
        evaluator = self._evaluator(n_way=way, k_shot=shot, **{"n_query": _QUERIES} | changes)
        return evaluator.episodes(self._params, self.pool, episodes)

    def accuracies(self, *cell: int, **changes: int) -> np.ndarray:
        return self.predictions(*cell, **changes).accuracies()

    def _evaluator(self, **changes: int) -> Evaluator:
        return Evaluator(self.model.for_task(self._fixed | changes).method)


@functools.cache
def fold(split: str) -> Subject:
    return Subject.on_test_classes(trained(split.replace(":", "_"), split))


def paper() -> None:
    folds = [fold(f"paper:{index}") for index in range(5)]
    print_header("task", "mean", *(subject.model.config.split for subject in folds))
    for cell in itertools.product((3, 5), (1, 2, 3, 5, 7)):
        _folds_row("{}×{}".format(*cell), [subject.accuracies(*cell) for subject in folds])
    for cell in ((5, 1), (5, 5)):
        gains = [
            subject.accuracies(*cell) - subject.accuracies(*cell, inner_steps=0)
            for subject in folds
        ]
        _folds_row("gain from the inner steps, {}×{}".format(*cell), gains, digits=2)
    print_row("temperature", "", *(str(subject.model.temperature) for subject in folds))


def published() -> None:
    folds = [fold(f"cv4:{index}") for index in range(4)]
    print_header("task", "mean", *(subject.model.config.split for subject in folds))
    for shot in (1, 5):
        _folds_row(f"5×{shot}", [subject.accuracies(5, shot, 700, n_query=10) for subject in folds])
    subject = Subject.on_test_classes(trained("modelnet40-fs", "modelnet40-fs"), num_points=512)
    print_header("", "5×1", "5×5")
    print_row("modelnet40-fs", *(_mean([subject.accuracies(5, shot, 700)]) for shot in (1, 5)))


def robustness() -> None:
    clean = fold("paper:0")
    before = [clean.accuracies(*cell) for cell in _THREE_CELLS]
    print_header("loss from", *("{}×{}".format(*cell) for cell in _THREE_CELLS))
    changes: dict[str, dict] = {name: {"perturb": name} for name in ("heading", "noise", "half")}
    for name, options in (changes | {"256 points": {"num_points": 256}}).items():
        subject = Subject.on_test_classes(clean.model, **options)
        after = [subject.accuracies(*cell) for cell in _THREE_CELLS]
        print_row(name, *(_mean([old - new]) for old, new in zip(before, after, strict=True)))


def ablation() -> None:
    def unwhitened(trained: model.Model) -> model.Model:
        params = trained.params | {
            "whitening": jax.tree.map(np.zeros_like, trained.params["whitening"])
        }
        return dataclasses.replace(trained, params=params)

    full = fold("paper:0").model
    untrained = trained("untrained", "paper:0", "steps=0")
    episodic = ("method=protonet", "n_way=8", "inner_steps=0", "pretrain.lr=0.01")
    budget = (f"{name}={full.config.pretrain.steps}" for name in ("steps", "pretrain.steps"))
    protonet = trained("protonet", "paper:0", *episodic, *budget)
    plain = ("backbone=pointnet", "model.tnets=False", "model.head=()", "pretrain.lr=0.005")
    pointnet = trained("pointnet", "paper:0", *plain, "num_points=256")
    rows = {
        "untrained features": (unwhitened(untrained), 0),
        "untrained features, whitened": (untrained, 0),
        "ProtoNet": (unwhitened(protonet), 0),
        "ProtoNet, whitened": (protonet, 0),
        "pre-training alone": (unwhitened(full), 0),
        "pre-training, whitened": (full, 0),
        "the full method": (full, full.config.inner_steps),
        "the full method on a plain PointNet, 256 points": (pointnet, full.config.inner_steps),
    }
    print_header("", *("{}×{}".format(*cell) for cell in _THREE_CELLS))
    for name, (variant, steps) in rows.items():
        subject = fold("paper:0") if variant is full else Subject.on_test_classes(variant)
        print_row(name, *(_mean([subject.accuracies(*c, inner_steps=steps)]) for c in _THREE_CELLS))


def bundled() -> None:
    shipped, data = model.load(), corpus("shapenet")
    everything = distinct_shapes(data.data)
    seen = outputs(data.data.class_names, shipped.train_classes)[data.data.label] >= 0
    cells = ((3, 1), (3, 3), (3, 5), (5, 1), (5, 3), (5, 5))
    print_header("ShapeNet", *("{}×{}".format(*cell) for cell in cells))
    for name, shapes in (("all classes", everything), ("unseen classes", everything & ~seen)):
        subject = Subject(shipped, data, shapes)
        answers = [subject.predictions(*cell) for cell in cells]
        print_row(name, *(_mean([found.accuracies()]) for found in answers))
        errors = (found.calibration_error(shipped.temperature) for found in answers)
        print_row("its calibration error", *(f"{100 * error:.1f}" for error in errors))

    limits = (0, 0.1, 0.25)
    print_header("flagged: known / strangers", *(f"familiarity ≤ {limit}" for limit in limits))
    for cell in ((3, 3), (5, 3), (5, 10)):
        known, strangers = _familiarities(subject, *cell)
        shares = (f"{(known <= n).mean():.0%} / {(strangers <= n).mean():.0%}" for n in limits)
        print_row("{}×{}".format(*cell), *shares)


def _familiarities(subject: Subject, way: int, shot: int) -> tuple[np.ndarray, np.ndarray]:
    """Of queries from the support set's classes and from one other class, in 600 episodes."""
    features, members = map(np.asarray, devices.copy_to_host(subject.pool)[:2])
    classes = [shapes[shapes >= 0] for shapes in members if shapes[0] >= 0]
    rng, found = np.random.default_rng(0), []
    for _ in range(600):
        chosen = rng.permutation(len(classes))[: way + 1]
        drawn = features[np.array([rng.permutation(classes[c])[: shot + 5] for c in chosen])]
        familiarity = Familiarity(np.concatenate(drawn[:way, :shot]), np.arange(way).repeat(shot))
        found.append([list(map(familiarity, queries)) for queries in drawn[:, shot:]])
    return np.array(found)[:, :way], np.array(found)[:, way]


def _mean(folds: Iterable[np.ndarray], digits: int = 1) -> str:
    mean, ci95 = Score.mean([Score.of(100 * episodes) for episodes in folds])
    return f"{mean:.{digits}f} ± {ci95:.{digits}f}"


def _folds_row(name: str, folds: list[np.ndarray], digits: int = 1) -> None:
    print_row(name, _mean(folds, digits), *(f"{100 * one.mean():.{digits}f}" for one in folds))


def main() -> None:
    if set(FLAGS.only) - set(SECTIONS):
        raise UserError(f"the only choice is --only, which takes {','.join(SECTIONS)}.")
    launch.start_jax(tasks=8)
    for section in FLAGS.only:
        globals()[section]()


if __name__ == "__main__":
    flags.DEFINE_list("only", list(SECTIONS), "The tables to make.")
    flags.DEFINE_string("workdir", "runs/accuracy", "The folder for the runs.")
    run_command(main)
