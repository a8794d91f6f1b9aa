"""A file or an array to a normalised cloud: the one way in, for preparation and prediction."""

import os

import numpy as np
from numpy.typing import ArrayLike

from data_prep import readers
from data_prep.files import File, blame
from data_prep.readers import geometry
from data_prep.sampling import Sampling, sample

_DEFAULT = Sampling()


def from_file(file: File | str | os.PathLike[str], sampling: Sampling = _DEFAULT) -> np.ndarray:
    """float32 [at most 2500, 3], z-up in the unit sphere. Any prefix is a random sample.

    Raises a UserError that names the file and the cause.
    """
    if not isinstance(file, File):
        file = File(os.fspath(file), os.fspath(file))
    with file.open() as stream:
        return sample(readers.read(stream, file.suffix), sampling)


def from_array(
    points: ArrayLike, sampling: Sampling = _DEFAULT, name: str = "the cloud"
) -> np.ndarray:
    """What `from_file` gives for a file of these points, [n, 3] or wider. Errors say `name`."""
    with blame(name):
        return sample(geometry.cloud(points), sampling)
