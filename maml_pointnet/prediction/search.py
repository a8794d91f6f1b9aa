"""Finds the shapes of a library that are most like a scan."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from data_prep.errors import UserError
from data_prep.files import File
from data_prep.sources import is_collection
from maml_pointnet.config import keeps_size
from maml_pointnet.evaluation.predictor import predictor_of, select
from maml_pointnet.prediction import folders
from maml_pointnet.prediction.classifier import FewShotClassifier
from maml_pointnet.prediction.reading import Reader, joined
from maml_pointnet.prediction.scans import Faults
from maml_pointnet.runs import model as models
from maml_pointnet.runtime import devices, progress, tables

_BLOCK = 128  # shapes compared at once, so that one compiled program serves any library


class Library:
    """The shapes of a folder, an archive or a saved classifier."""

    def __init__(
        self, path: Path, settings: dict[str, Any], stack: contextlib.ExitStack, faults: Faults
    ) -> None:
        self._faults, self._files, self._saved = faults, list[File](), None
        if is_collection(path):
            owner = FewShotClassifier(**settings)
            model, self._files = models.load(owner.model), folders.files(path, stack)
        elif path.suffix.lower() not in models.CLASSIFIER_FILE.suffixes or not path.exists():
            raise UserError(f"{path} is not a folder, an archive or a saved classifier.")
        elif "model" in settings:
            raise UserError(f"{path} has its own model. Leave --model out.")
        else:
            owner = FewShotClassifier.load(path).set_params(**settings)
            model, self._saved = owner.model_, owner.catalogue_
        if not model.method.embeds:
            raise UserError(f"{model.name} has no fixed features. Search with the bundled model.")
        self.scans, self._shapes = (
            Reader(model, owner.sampling(of_examples), keeps_size(owner.size))
            for of_examples in (False, True)
        )
        self._model, self._blocks = model, dict[bool, tuple[list[str], list[Any]]]()

    def matches(self, cloud: Any, top: int) -> Iterator[tuple[str, float]]:
        """Yields names and similarities. A scan also meets each mesh's simulated views."""
        with_views = self._model.method.enrols and not cloud.is_mesh
        if with_views not in self._blocks:
            self._blocks[with_views] = self._embedded(with_views)
        (names, blocks), query = self._blocks[with_views], self.scans.embed(cloud)
        similarity = predictor_of(self._model.method).similarity
        found = np.concatenate([similarity(self._model.on_device, query, b)[0] for b in blocks])
        for row in np.argsort(-found[: len(names)], kind="stable")[:top]:
            yield names[row], min(float(found[row]), 1)

    def _embedded(self, with_views: bool) -> tuple[list[str], list[Any]]:
        if self._saved:
            names, inputs = list(self._saved.names), self._saved.inputs
            inputs = inputs[:, :1] if self._model.method.enrols and not with_views else inputs
        else:
            bar = progress.bar(
                "library", len(self._files), "shape", iterable=self._files, leave=False
            )
            samples = self._shapes.samples(bar)
            good: list[File] = []

            def clouds() -> Iterator[Any]:
                for file, cloud in self._faults.passed(self._files, samples):
                    good.append(file)
                    yield cloud

            found = [
                *devices.side_by_side(lambda one: self._shapes.embed(one, with_views), clouds())
            ]
            if not found:
                raise UserError("none of the library's shapes could be read.")
            self._files, names, inputs = good, [file.shown for file in good], joined(found)
        rows = np.resize(np.arange(len(names)), (-(-len(names) // _BLOCK), _BLOCK))
        return names, [jax.device_put(select(inputs, block)) for block in rows]


def search(path: Path, scans: Sequence[str], top: int, settings: dict[str, Any]) -> None:
    """Prints the CSV. `settings` are those of `FewShotClassifier` that the user gave."""
    faults = Faults()
    with contextlib.ExitStack() as stack:
        library = Library(path, settings, stack, faults)
        tables.write_csv(sys.stdout, "file", "rank", "match", "similarity")
        for files in faults.batches(scans):
            for file, cloud in faults.passed(files, library.scans.samples(files)):
                for rank, (name, value) in enumerate(library.matches(cloud, top), 1):
                    cells = tables.path(file.shown), str(rank), tables.path(name)
                    tables.write_csv(sys.stdout, *cells, tables.Number(f"{value:.4f}"))
                sys.stdout.flush()
    faults.end()
