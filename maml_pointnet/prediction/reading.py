"""Reads a user's files and arrays, one at a time, into what a model takes."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from data_prep import clouds as reader
from data_prep.errors import UserError
from data_prep.files import File
from data_prep.readers.arrays import is_a_frame
from data_prep.sampling import Cloud as Sample
from data_prep.sampling import Sampling
from data_prep.store import ROWS
from maml_pointnet.evaluation.predictor import predictor_of, select
from maml_pointnet.models.backbone import Clouds, single
from maml_pointnet.runs.model import Model

Cloud = ArrayLike | str | os.PathLike[str] | File | Sample


class Reader:
    def __init__(self, model: Model, sampling: Sampling, keeps_size: bool = False) -> None:
        self.model, self.sampling, self.keeps_size = model, sampling, keeps_size

    def samples(self, clouds: Iterable[Cloud]) -> Iterator[Sample | UserError]:
        """Yields each cloud's points, or else its fault."""
        for index, cloud in enumerate(many(clouds)):
            try:
                if not isinstance(cloud, Sample):
                    cloud = reader.read(cloud, self.sampling, name_of(cloud, index))
                yield cloud
            except UserError as fault:
                yield fault

    def embed(self, cloud: Sample, as_example: bool = False) -> Any:
        """Starts work on a batch of one."""
        predictor, params = predictor_of(self.model.method), self.model.on_device
        if not (as_example and cloud.is_mesh and predictor.method.enrols):
            return predictor.embed(params, self.padded(cloud))
        # One at a time, so that the scans' program serves these too.
        views = jax.device_get(predictor.views(self.padded(cloud, ROWS)))
        each = (select(views, [row]) for row in range(len(views.points)))
        return np.concatenate([predictor.embed(params, view) for view in each], axis=1)

    def padded(self, cloud: Sample, rows: int | None = None) -> Clouds:
        """Pads or cuts a cloud to one size, so that one compiled program serves them all."""
        rows = rows or min(self.model.config.num_points, ROWS)
        points = np.zeros((1, rows, 3), np.float32)
        points[0, : len(cloud.points)] = cloud.points[:rows]
        radius = single(np.array([cloud.radius * self.keeps_size]))
        return Clouds._make([points, np.arange(rows)[None] < len(cloud.points), radius])


def name_of(cloud: Cloud, index: int) -> str:
    if isinstance(cloud, str | os.PathLike):
        return os.fspath(cloud)
    return cloud.shown if isinstance(cloud, File) else f"cloud {index}"


def or_raise[Result](result: Result | UserError) -> Result:
    if isinstance(result, UserError):
        raise result
    return result


def examples_like(model: Model, count: int, enrolled: bool) -> Any:
    """Gives the shapes and types of so many embedded examples."""
    predictor = predictor_of(model.method)
    cloud = Reader(model, Sampling()).padded(Sample(np.zeros((1, 3)), 0, False))
    one = jax.eval_shape(predictor.embed, model.params, cloud)
    if enrolled:
        views = len(jax.eval_shape(predictor.views, cloud).points)
        one = one.update(shape=(1, views, *one.shape[2:]))
    return jax.tree.map(lambda x: x.update(shape=(count, *x.shape[1:])), one)


def joined(batches: list[Any]) -> Any:
    """Makes one batch of embedded examples. Those with one view repeat it to match any others."""

    def join(*leaves: np.ndarray) -> np.ndarray:
        each = np.broadcast_shapes(*(leaf.shape[1:] for leaf in leaves))
        return np.concatenate([np.broadcast_to(leaf, (len(leaf), *each)) for leaf in leaves])

    return jax.tree.map(join, *batches)


def many(clouds: Iterable[Cloud]) -> Iterable[Cloud]:
    is_one = getattr(clouds, "ndim", None) == 2
    is_one |= isinstance(clouds, np.ndarray) and clouds.ndim == 3 and is_a_frame(clouds)
    if is_one or isinstance(clouds, str | os.PathLike) or not isinstance(clouds, Iterable):
        raise UserError("this takes a list of clouds. For one cloud, pass [cloud].")
    return clouds
