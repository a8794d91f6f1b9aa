"""A data set on the devices, from which pools of shapes are cut."""

import functools
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from jax.sharding import Mesh

from data_prep import store
from maml_pointnet.data.episodes import Pool, member_table
from maml_pointnet.training import devices


class Corpus:
    def __init__(self, path: str | Path, mesh: Mesh) -> None:
        self.path = Path(path).expanduser()
        self.data = store.load(self.path)
        self.mesh = mesh

    def pool(self, shapes: np.ndarray) -> Pool:
        """The masked shapes. All pools share one copy of the points, and one compiled program."""
        members = devices.replicate(member_table(self.data, shapes), self.mesh)
        return Pool(*self._clouds, members)

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """What a run folder and a result record of their data."""
        data, checksum = self.data, 0
        texts = "\n".join(data.class_names + data.official_split).encode()
        for part in (
            np.ascontiguousarray(data.points).data,
            data.num_points.data,
            data.label.data,
            texts,
        ):
            checksum = zlib.crc32(part, checksum)
        return {
            "path": str(self.path.resolve()),
            "source": data.source,
            "synthetic": data.synthetic,
            "crc32": f"{checksum:08x}",
        }

    @functools.cached_property
    def _clouds(self) -> tuple[Any, Any]:
        points = self.data.points[:, : self.data.num_points.max()]
        return devices.replicate((points, self.data.num_points), self.mesh)
