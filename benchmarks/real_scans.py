"""The tables on what sensors give: real scans, poses, sizes, machine parts, and what each adds."""

import dataclasses
import functools
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.subjects import SHAPENET, mean, on_all_of
from data_prep import machine_parts as parts
from data_prep.primitives import Part
from maml_pointnet import FewShotClassifier
from maml_pointnet.methods import cue_head
from maml_pointnet.methods.cues import SIMILARITIES
from maml_pointnet.runs.model import Model
from maml_pointnet.runtime.tables import print_header, print_row

Sets = tuple[Path, ...]

_SHAPENET = (SHAPENET,)
_EPISODES = 1000
_CELLS = {"3×3": (3, 3), "5×1": (5, 1), "5×5": (5, 5)}
_NEVER = -1e3  # a logarithm that no evidence or inner step can outweigh


def accuracy(model: Model, sets: Sets) -> None:
    print_header("task", "mean", *(path.stem for path in sets))
    for name, cell in _CELLS.items():
        found = [on_all_of(path, model).predictions(*cell, _EPISODES) for path in sets]
        each = [one.accuracies() for one in found]
        print_row(name, mean(each), *(mean([one]) for one in each))
        errors = [100 * one.calibration_error(model.temperature) for one in found]
        print_row("its calibration error", *(f"{e:.1f}" for e in (np.mean(errors), *errors)))


def losses(model: Model, sets: Sets) -> None:
    """Prints the points lost to each change: (the data, before it, the examples, the queries)."""
    rows = {
        "every cloud in a random pose": (_SHAPENET, "", "pose", "pose"),
        "examples z-up, queries y-up": (_SHAPENET, "", "", "y-up"),
        "queries tilted by 20°": (_SHAPENET, "", "", "tilt"),
        "half of every cloud cut away": (_SHAPENET, "", "half", "half"),
        "whole examples, halved queries": (_SHAPENET, "", "", "half"),
        "noise of 1% of the radius": (_SHAPENET, "", "noise", "noise"),
        "256 points": (_SHAPENET, "", "thin", "thin"),
        "meaningless sizes": (_SHAPENET, "", "size", "size"),
        "scans: every cloud in a random pose": (sets, "", "pose", "pose"),
        "scans: meaningless sizes, against none": (sets, "no size", "size", "size"),
        "scans: queries in inches, against no sizes": (sets, "no size", "", "inches"),
    }
    print_header("points lost", "5×1", "5×5")
    for name, (data, before, *after) in rows.items():
        cells = (
            np.subtract(_each(model, data, cell, before), _each(model, data, cell, *after))
            for cell in ((5, 1), (5, 5))
        )
        print_row(name, *map(mean, cells))


def adaptation(model: Model, sets: Sets) -> None:
    print_header("gain from the inner steps, 5×5", "upright", "random pose", "meaningless size")
    for name, data in (("ShapeNet", _SHAPENET), ("scans", sets)):
        gains = (
            np.subtract(
                *(_each(model, data, (5, 5), change, **o) for o in ({}, {"inner_steps": 0}))
            )
            for change in ("", "pose", "size")
        )
        print_row(name, *(mean(gain, digits=2) for gain in gains))


def machine_parts(model: Model) -> None:
    shapes = parts.machine_parts()
    print_header("synthetic parts, one STL file each", "scans", "accuracy")
    print_row("five shapes", "1,000", f"{_part_accuracy(model, shapes, 200):.1f}")
    for name, part in shapes.items():
        found = _part_accuracy(model, parts.in_three_sizes(part), 60)
        print_row(f"the {name} in three sizes", "180", f"{found:.1f}")


def ablation(model: Model, sets: Sets, without_sensors: Model) -> None:
    """Takes each part away in turn. Only `without_sensors` is trained again."""
    print_header("", "scans 5×1", "scans 5×5", "random pose", "y-up queries", "half", "parts")
    for name, variant, options in _variants(model, without_sensors):
        base = without_sensors if variant is without_sensors else model
        change = "no size" if options else ""
        cells = [_each(base, sets, (5, shot), change, head=variant) for shot in (1, 5)]
        for changes in (("pose", "pose"), ("", "y-up"), ("half", "half")):
            cells.append(_each(base, _SHAPENET, (5, 5), *changes, head=variant))
        found = _part_accuracy(variant, parts.machine_parts(), 40, **options)
        print_row(name, *(f"{100 * np.mean(cell):.1f}" for cell in cells), f"{found:.1f}")


def _variants(model: Model, without_sensors: Model) -> Iterator[tuple[str, Model, dict]]:
    def with_head(head: Any) -> Model:
        return dataclasses.replace(model, params=model.params | {"head": head})

    def with_start(**changes: np.ndarray) -> Model:
        head = model.params["head"]
        moved = {name: np.float32(head["start"][name] + by) for name, by in changes.items()}
        return with_head(head | {"start": head["start"] | moved})

    up = np.array([1, 0])
    any_pose = np.array([name.startswith("any pose") for name in SIMILARITIES])
    yield "the whole recipe", model, {}
    yield "no scans or bites in pre-training", without_sensors, {}
    yield "no any-pose cue", with_start(gates=-_NEVER * up, weights=_NEVER * any_pose), {}
    y_ruled_out = model.params["head"] | {"z_up": np.float32([-_NEVER, 0, 0, 0])}
    yield "no trial with y up", with_head(y_ruled_out), {}
    yield "no upright cue", with_start(gates=_NEVER * up), {}
    yield "no size", model, {"size": "off"}
    yield "no views of meshes", model.for_task({"cue_maml.views": 0}), {}
    yield "no inner steps", model.for_task({"inner_steps": 0}), {}
    yield "no meta-training", with_head(jax.device_get(cue_head.initial_params())), {}


@functools.cache
def _each(
    model: Model,
    sets: Sets,
    cell: tuple,
    change: str,
    asked: str | None = None,
    **options: Any,
) -> list[np.ndarray]:
    """Gives each data set's episodes' accuracies, with the examples and queries so changed."""
    return [
        on_all_of(path, model, change).accuracies(
            *cell,
            600 if path == SHAPENET else _EPISODES,
            asked=on_all_of(path, model, change if asked is None else asked),
            **options,
        )
        for path in sets
    ]


def _part_accuracy(model: Model, shapes: Mapping[str, Part], scans: int, **options: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.npz"))
        files, clouds, labels = parts.task(shapes, scans, Path(folder))
        return 100 * FewShotClassifier(path, **options).fit(files, shapes).score(clouds, labels)
