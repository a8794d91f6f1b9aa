"""What a classifier keeps of its examples, and their place in its file. It needs no scan again."""

from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import jax
import numpy as np

from data_prep import clouds as reader
from data_prep import sampling
from data_prep.errors import UserError
from maml_pointnet.config import SUPPORT_SCENES
from maml_pointnet.evaluation.predictor import select
from maml_pointnet.prediction import labels as labelling
from maml_pointnet.prediction.reading import Cloud, Reader, examples_like, joined, name_of
from maml_pointnet.runs import files
from maml_pointnet.runs.model import Model
from maml_pointnet.runtime import devices

SKETCH_POINTS = 768


def sketch(points: np.ndarray) -> np.ndarray:
    """Keeps enough of a normalised cloud to draw it, in 127ths."""
    return np.resize(127 * points, (SKETCH_POINTS, 3)).round().astype(np.int8)


class Catalogue(NamedTuple):
    inputs: Any  # as the model embeds them
    labels: np.ndarray
    names: np.ndarray  # of objects: each example's file, or its place in a list
    sketches: np.ndarray  # [examples, SKETCH_POINTS, 3], or zeros where a file has none

    @classmethod
    def of(cls, read: Reader, clouds: list[Cloud], labels: np.ndarray, scenes: str) -> "Catalogue":
        """Reads examples. One that is a scene gives each of its objects."""
        if scenes not in SUPPORT_SCENES:
            raise UserError(f"support_scene is {scenes!r}. Choose {', '.join(SUPPORT_SCENES)}.")
        faults: list[str] = []
        noted: list[tuple[int, str, np.ndarray]] = []

        def samples() -> Iterator[sampling.Cloud]:
            for index, cloud in enumerate(clouds):
                try:
                    found = _objects(cloud, name_of(cloud, index), read.sampling, scenes)
                except UserError as fault:
                    faults.append(str(fault))
                if not faults:
                    noted.extend((index, name, sketch(one.points)) for name, one in found.items())
                    yield from found.values()

        inputs = [*devices.side_by_side(lambda one: read.embed(one, as_example=True), samples())]
        if faults:
            raise UserError("\n  ".join(["mend or remove these examples:", *faults]))
        rows, names, sketches = map(list, zip(*noted, strict=True))
        return cls(joined(inputs), labels[rows], np.array(names, object), np.array(sketches))

    def plus(self, other: "Catalogue") -> "Catalogue":
        return Catalogue(
            joined([self.inputs, other.inputs]),
            labelling.joined(self.labels, other.labels),
            np.concatenate([self.names, other.names]),
            np.concatenate([self.sketches, other.sketches]),
        )

    def only(self, rows: np.ndarray) -> "Catalogue":
        return select(self, rows)

    def save(self, path: Path, model: Model, settings: dict[str, Any]) -> None:
        labels = [*map(labelling.plain, self.labels)]
        if self.labels.dtype.kind in "mM" or {*map(type, labels)} - {str, int, float, bool}:
            raise UserError("a file holds labels that are text or numbers. Use those, or pickle.")
        # A file's folders are of no use elsewhere, and may name its owner.
        notes = settings | {"labels": labels, "names": [PurePath(n).name for n in self.names]}
        notes["enrolled"] = model.method.enrols and self.inputs.shape[1] > 1
        model.save(path, notes, extra=self.inputs, sketches=self.sketches)

    @classmethod
    def load(cls, path: Path, model: Model) -> "Catalogue":
        notes: Any = model.classifier
        count = len(notes["labels"])
        sketches = np.zeros((count, SKETCH_POINTS, 3), np.int8)
        like = {"extra": examples_like(model, count, notes["enrolled"])}
        if notes["names"]:
            like["sketches"] = jax.ShapeDtypeStruct(sketches.shape, sketches.dtype)
        tree, _ = files.read_arrays(path, like)
        own = notes["names"] or [f"example {row}" for row in range(count)]
        names = [f"{label}/{name}" for label, name in zip(notes["labels"], own, strict=True)]
        labels = labelling.vector(notes["labels"], count)
        return cls(tree["extra"], labels, np.array(names, object), tree.get("sketches", sketches))


def _objects(
    cloud: Cloud, name: str, how: sampling.Sampling, scenes: str
) -> dict[str, sampling.Cloud]:
    with reader.opened(cloud, how.columns, name) as geometry:
        if scenes != "no":
            from maml_pointnet.prediction import frames  # SciPy is slow to import

            if found := frames.examples(geometry, is_certain=scenes == "yes"):
                return {f"{name}#{number}": one for number, one in enumerate(found)}
        return {name: sampling.sample(geometry, how)}
