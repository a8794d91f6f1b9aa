"""Reads a user's files and arrays, one at a time, into what a model takes."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from data_prep import clouds as reader
from data_prep.errors import UserError
from data_prep.files import File
from data_prep.sampling import Cloud as Sample
from data_prep.sampling import Sampling
from data_prep.store import ROWS
from maml_pointnet.evaluation.predictor import predictor_of
from maml_pointnet.models.backbone import Clouds, single
from maml_pointnet.runs.model import Model

Cloud = ArrayLike | str | os.PathLike[str] | File


class Reader(NamedTuple):
    """Its methods yield a batch of one for each cloud, or else that cloud's fault."""

    model: Model
    sampling: Sampling
    keeps_size: bool = False

    def clouds(self, clouds: Iterable[Cloud]) -> Iterator[Clouds | UserError]:
        for cloud in self._read(clouds):
            yield cloud if isinstance(cloud, UserError) else self._padded(cloud)

    def embedded(self, clouds: Iterable[Cloud], as_examples: bool = False) -> Iterator[Any]:
        predictor, params = predictor_of(self.model.method), jax.device_put(self.model.params)
        for cloud in self._read(clouds):
            if isinstance(cloud, UserError):
                yield cloud
            elif as_examples and cloud.is_mesh and predictor.method.enrols:
                yield predictor.enrol(params, self._padded(cloud, ROWS))
            else:
                yield predictor.embed(params, self._padded(cloud))

    def _read(self, clouds: Iterable[Cloud]) -> Iterator[Sample | UserError]:
        for index, cloud in enumerate(many(clouds)):
            try:
                if isinstance(cloud, str | os.PathLike | File):
                    yield reader.read_file(cloud, self.sampling)
                else:
                    yield reader.read_array(cloud, self.sampling, f"cloud {index}")
            except UserError as fault:
                yield fault

    def _padded(self, cloud: Sample, rows: int | None = None) -> Clouds:
        """Pads or cuts a cloud to one size, so that one compiled program serves them all."""
        rows = rows or min(self.model.config.num_points, ROWS)
        points = np.zeros((1, rows, 3), np.float32)
        points[0, : len(cloud.points)] = cloud.points[:rows]
        radius = single(np.array([cloud.radius * self.keeps_size]))
        return Clouds._make([points, np.arange(rows)[None] < len(cloud.points), radius])


def examples_like(model: Model, count: int, enrolled: bool) -> Any:
    """Gives the shapes and types of so many embedded examples."""
    predictor = predictor_of(model.method)
    cloud = Reader(model, Sampling())._padded(Sample(np.zeros((1, 3)), 0, False))
    one = jax.eval_shape(predictor.enrol if enrolled else predictor.embed, model.params, cloud)
    return jax.tree.map(lambda x: x.update(shape=(count, *x.shape[1:])), one)


def joined(examples: list[Any]) -> Any:
    """Makes one batch of embedded examples. Those with one view repeat it to match any others."""
    return jax.tree.map(lambda *leaves: np.concatenate(np.broadcast_arrays(*leaves)), *examples)


def many(clouds: Iterable[Cloud]) -> Iterable[Cloud]:
    is_table = getattr(clouds, "ndim", None) == 2
    if is_table or isinstance(clouds, str | os.PathLike) or not isinstance(clouds, Iterable):
        raise UserError("this takes a list of clouds. For one cloud, pass [cloud].")
    return clouds
