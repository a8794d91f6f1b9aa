"""Trains and measures every figure of docs/accuracy.md: python -m benchmarks.accuracy

It needs data/modelnet40.h5, data/shapenet.h5 and a folder of prepared scans. It resumes its runs,
and prints Markdown tables.
"""

import dataclasses
import functools
import itertools
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from absl import flags

from benchmarks import real_scans, strangers
from benchmarks.subjects import SHAPENET, Subject, corpus, mean, on_all_of, on_test_classes
from data_prep.errors import UserError, run_command
from maml_pointnet.data.splits import distinct_shapes
from maml_pointnet.evaluation.results import outputs
from maml_pointnet.runs import model
from maml_pointnet.runtime import launch
from maml_pointnet.runtime.tables import print_header, print_row

FLAGS = flags.FLAGS
_THREE_CELLS = ((3, 3), (5, 1), (5, 5))


@functools.cache
def trained(recipe: str, name: str, split: str, *changes: str) -> model.Model:
    workdir = Path(FLAGS.workdir, recipe, name)
    command = [sys.executable, "-m", "maml_pointnet.train", f"--config=configs/{recipe}.py"]
    settings = [f"--config.{change}" for change in (f"split={split}", *changes)]
    if subprocess.run([*command, f"--workdir={workdir}", *settings], stdout=sys.stderr).returncode:
        raise UserError(f"the run in {workdir} failed.")
    return model.load(workdir)


def fold(split: str, recipe: str | None = None) -> model.Model:
    return trained(recipe or FLAGS.recipe, split.replace(":", "_"), split)


@functools.cache
def shipped() -> model.Model:
    return model.load(FLAGS.model)


def scan_sets() -> real_scans.Sets:
    if not (paths := sorted(Path(FLAGS.scans).glob("*.h5"))):
        raise UserError(f"{FLAGS.scans} has no data sets. Name a folder of them with --scans.")
    return tuple(paths)


def paper() -> None:
    folds = [fold(f"paper:{index}") for index in range(5)]
    print_header("task", "mean", *(one.config.split for one in folds))
    for cell in itertools.product((3, 5), (1, 2, 3, 5, 7)):
        _folds_row("{}×{}".format(*cell), [on_test_classes(f).accuracies(*cell) for f in folds])


def published() -> None:
    folds = [fold(f"cv4:{index}") for index in range(4)]
    print_header("task", "mean", *(one.config.split for one in folds))
    for shot in (1, 5):
        found = [on_test_classes(one).accuracies(5, shot, 700, n_query=10) for one in folds]
        _folds_row(f"5×{shot}", found)
    subject = on_test_classes(fold("modelnet40-fs").for_task({"num_points": 512}))
    print_header("", "5×1", "5×5")
    print_row("modelnet40-fs", *(mean([subject.accuracies(5, shot, 700)]) for shot in (1, 5)))


def recent() -> None:
    """Ten trials in each fold, whose ten test classes are as few as a 10-way task needs."""
    folds = [on_test_classes(fold(f"cv4:{index}")) for index in range(4)]
    print_header("task", "mean", *(f"cv4:{index}" for index in range(4)), "over 100 trials")
    for cell in itertools.product((5, 10), (10, 20)):
        found = [one.accuracies(*cell, 100, n_query=20) for one in folds]
        each = (f"{100 * trials[:10].mean():.1f}" for trials in found)
        print_row("{}×{}".format(*cell), mean(trials[:10] for trials in found), *each, mean(found))


def half() -> None:
    whole, cut = (on_test_classes(fold("paper:0"), change) for change in ("", "half"))
    print_header("points lost", *("{}×{}".format(*cell) for cell in _THREE_CELLS))
    losses = (mean([whole.accuracies(*cell) - cut.accuracies(*cell)]) for cell in _THREE_CELLS)
    print_row("half of every cloud cut away, paper:0", *losses)


def ablation() -> None:
    sets, changes = scan_sets(), ("augment.scan=0", "augment.bite=0")
    real_scans.ablation(shipped(), sets, trained("scans", "no_sensors", "all", *changes))


def proto_maml() -> None:
    full = fold("paper:0", "fast")
    untrained = trained("fast", "untrained", "paper:0", "steps=0")
    unwhitened = untrained.params | {
        "whitening": jax.tree.map(np.zeros_like, untrained.params["whitening"])
    }
    episodic = ("method=protonet", "n_way=8", "inner_steps=0", "pretrain.lr=0.01")
    budget = (f"{name}={full.config.pretrain.steps}" for name in ("steps", "pretrain.steps"))
    plain = ("backbone=pointnet", "model.tnets=False", "model.head=()", "pretrain.lr=0.005")
    rows = {
        "untrained features": dataclasses.replace(untrained, params=unwhitened).for_task(
            {"inner_steps": 0}
        ),
        "ProtoNet, whitened": trained("fast", "protonet", "paper:0", *episodic, *budget),
        "Proto-MAML without inner steps": full.for_task({"inner_steps": 0}),
        "Proto-MAML": full,
        "Proto-MAML on a plain PointNet": trained(
            "fast", "pointnet", "paper:0", *plain, "num_points=256"
        ),
    }
    print_header("", *("{}×{}".format(*cell) for cell in _THREE_CELLS))
    for name, variant in rows.items():
        print_row(name, *(mean([on_test_classes(variant).accuracies(*c)]) for c in _THREE_CELLS))


def bundled() -> None:
    data = corpus(SHAPENET).data
    seen = outputs(data.class_names, shipped().train_classes)[data.label] >= 0
    unseen = Subject(shipped(), SHAPENET, distinct_shapes(data) & ~seen)
    cells = ((3, 1), (3, 3), (3, 5), (5, 1), (5, 3), (5, 5))
    print_header("ShapeNet", *("{}×{}".format(*cell) for cell in cells))
    for name, subject in (("all classes", on_all_of(SHAPENET, shipped())), ("unseen", unseen)):
        answers = [subject.predictions(*cell) for cell in cells]
        print_row(name, *(mean([found.accuracies()]) for found in answers))
        errors = (found.calibration_error(shipped().temperature) for found in answers)
        print_row("its calibration error", *(f"{100 * error:.1f}" for error in errors))


def _folds_row(name: str, folds: list[np.ndarray]) -> None:
    print_row(name, mean(folds), *(f"{100 * one.mean():.1f}" for one in folds))


SECTIONS = {
    "scans": lambda: real_scans.accuracy(shipped(), scan_sets()),
    "parts": lambda: real_scans.machine_parts(shipped()),
    "losses": lambda: real_scans.losses(shipped(), scan_sets()),
    "adaptation": lambda: real_scans.adaptation(shipped(), scan_sets()),
    "unknown": lambda: strangers.unknown(shipped(), scan_sets()),
    "search": lambda: strangers.search(shipped(), scan_sets()),
    **{
        table.__name__: table
        for table in (bundled, ablation, half, paper, published, recent, proto_maml)
    },
}


def main() -> None:
    if set(FLAGS.only) - set(SECTIONS):
        raise UserError(f"--only takes {','.join(SECTIONS)}.")
    launch.start_jax(tasks=8)
    for section in FLAGS.only:
        SECTIONS[section]()


if __name__ == "__main__":
    flags.DEFINE_list("only", list(SECTIONS), "The tables to make.")
    flags.DEFINE_string("workdir", "runs/accuracy", "The folder for the runs.")
    flags.DEFINE_string("scans", "data/scans/report", "A folder of data sets of real scans.")
    flags.DEFINE_enum("recipe", "scans", ["scans", "fast"], "The config that trains the folds.")
    flags.DEFINE_string("model", None, "A model to measure in place of the bundled one.")
    run_command(main)
