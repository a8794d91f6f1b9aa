"""A shard, as of `modelnet40_ply_hdf5_2048`: many clouds and their labels in one HDF5 file."""

from collections.abc import Sequence
from typing import BinaryIO

import h5py
import numpy as np


def read(stream: BinaryIO, class_names: Sequence[str]) -> list[tuple[np.ndarray, str]]:
    """Each cloud with the name of its class."""
    with h5py.File(stream, "r") as file:
        if "data" not in file or "label" not in file:
            raise ValueError("is an HDF5 file of another layout: a shard holds `data` and `label`")
        clouds, labels = file["data"][()], file["label"][()].ravel()
    if clouds.ndim != 3 or len(clouds) != len(labels):
        raise ValueError(f"has {len(labels)} labels for data of shape {list(clouds.shape)}")
    if not np.isin(labels, range(len(class_names))).all():
        raise ValueError(f"has a label outside the {len(class_names)} class names")
    return [(cloud, class_names[int(label)]) for cloud, label in zip(clouds, labels, strict=True)]
