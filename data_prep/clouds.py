"""A file or an array to a normalised cloud: the one way in, for preparation and prediction."""

import os

import numpy as np

from data_prep import readers
from data_prep.files import File, blame
from data_prep.readers import arrays
from data_prep.readers.geometry import Context
from data_prep.sampling import Cloud, Sampling, sample

_DEFAULT = Sampling()


def read_file(file: File | str | os.PathLike[str], sampling: Sampling = _DEFAULT) -> Cloud:
    """Gives a file's cloud, or raises a UserError that names the file and the cause."""
    if not isinstance(file, File):
        file = File(os.fspath(file), os.fspath(file))
    context = Context(file.shown, sampling.columns, file.beside)
    with file.open() as stream:
        return sample(readers.read(stream, file.suffix, context), sampling)


def read_array(points: object, sampling: Sampling = _DEFAULT, name: str = "the cloud") -> Cloud:
    """Does the same for an array, or another library's cloud or mesh. Errors say `name`."""
    with blame(name):
        return sample(arrays.from_object(points, sampling.columns), sampling)


def from_file(file: File | str | os.PathLike[str], sampling: Sampling = _DEFAULT) -> np.ndarray:
    """Gives the points alone: float32 [at most 2500, 3]. Any prefix is a random sample."""
    return read_file(file, sampling).points


def from_array(
    points: object, sampling: Sampling = _DEFAULT, name: str = "the cloud"
) -> np.ndarray:
    return read_array(points, sampling, name).points
