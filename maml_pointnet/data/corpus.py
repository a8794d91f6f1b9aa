"""A data set on the devices, from which pools of shapes are cut."""

import dataclasses
import zlib
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from data_prep import store
from maml_pointnet.data.episodes import Pool, member_table
from maml_pointnet.training import devices


class Corpus:
    def __init__(self, path: str | Path, mesh: Mesh) -> None:
        self.path = Path(path).expanduser()
        self.mesh = mesh
        data = store.load(self.path, trim=True)
        if devices.is_cpu(mesh):
            # CPU devices share an array that is aligned as JAX's own are, instead of copying it.
            data = dataclasses.replace(data, points=np.asarray(jnp.asarray(data.points)))
        self.data = data
        self.rows = data.points.shape[1]  # of the largest cloud
        self._clouds = devices.replicate((data.points, data.num_points), mesh)
        # What a run folder and a result record of their data.
        self.identity: dict[str, Any] = {
            "path": str(self.path.resolve()),
            "source": data.source,
            "synthetic": data.synthetic,
            "crc32": checksum(data),
        }

    def pool(self, shapes: np.ndarray) -> Pool:
        """The masked shapes. All pools share one copy of the points, and one compiled program."""
        points, num_points = self._clouds
        members = devices.replicate(member_table(self.data, shapes), self.mesh)
        return Pool(points, num_points, members)


def checksum(data: store.Dataset) -> str:
    crc = zlib.crc32("\n".join(data.class_names + data.official_split).encode())
    for array in (data.points, data.num_points, data.label):
        crc = zlib.crc32(array.data, crc)
    return f"{crc:08x}"
