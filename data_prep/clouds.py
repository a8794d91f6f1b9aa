"""A file or an array to a normalised cloud: the one way in, for preparation and prediction."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np

from data_prep import readers
from data_prep.files import File, blame
from data_prep.readers import arrays
from data_prep.readers.geometry import Context, Geometry
from data_prep.sampling import Cloud, Sampling, sample

_DEFAULT = Sampling()


@contextlib.contextmanager
def opened(source: object, columns: str | None, name: str = "the cloud") -> Iterator[Geometry]:
    """Reads a file, an array, or another library's cloud or mesh, in its own units.

    A failure within the context becomes a UserError that names the file, or else says `name`.
    """
    if isinstance(source, str | os.PathLike):
        source = File(os.fspath(source), os.fspath(source))
    if isinstance(source, File):
        with source.open() as stream:
            yield readers.read(stream, source.suffix, Context(source.shown, columns, source.beside))
    else:
        with blame(name):
            yield arrays.from_object(source, columns)


def read(source: object, sampling: Sampling = _DEFAULT, name: str = "the cloud") -> Cloud:
    """Gives the normalised cloud of whatever `opened` takes."""
    with opened(source, sampling.columns, name) as geometry:
        return sample(geometry, sampling)


def from_file(file: File | str | os.PathLike[str], sampling: Sampling = _DEFAULT) -> np.ndarray:
    """Gives the points alone: float32 [at most 2500, 3]. Any prefix is a random sample."""
    return read(file, sampling).points


def from_array(
    points: object, sampling: Sampling = _DEFAULT, name: str = "the cloud"
) -> np.ndarray:
    return read(points, sampling, name).points
