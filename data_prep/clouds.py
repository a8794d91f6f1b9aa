"""A file or an array to a normalised cloud: the one way in, for preparation and prediction."""

import os

import numpy as np

from data_prep import readers
from data_prep.files import File, blame
from data_prep.readers import arrays
from data_prep.readers.geometry import Context
from data_prep.sampling import Sampling, sample

_DEFAULT = Sampling()


def from_file(file: File | str | os.PathLike[str], sampling: Sampling = _DEFAULT) -> np.ndarray:
    """float32 [at most 2500, 3], z-up in the unit sphere. Any prefix is a random sample.

    Raises a UserError that names the file and the cause.
    """
    if not isinstance(file, File):
        file = File(os.fspath(file), os.fspath(file))
    context = Context(file.shown, sampling.columns, file.beside)
    with file.open() as stream:
        return sample(readers.read(stream, file.suffix, context), sampling)


def from_array(
    points: object, sampling: Sampling = _DEFAULT, name: str = "the cloud"
) -> np.ndarray:
    """What `from_file` gives for an array, or for another library's cloud or mesh.

    Errors say `name`.
    """
    with blame(name):
        return sample(arrays.from_object(points, sampling.columns), sampling)
