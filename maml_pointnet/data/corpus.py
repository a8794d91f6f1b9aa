"""A prepared data set, known by its checksum, from which pools of shapes are cut."""

import functools
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import store
from data_prep.errors import UserError
from maml_pointnet.data.episodes import Pool, member_table
from maml_pointnet.models.backbone import single
from maml_pointnet.runtime import devices


class Corpus:
    def __init__(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        self.data = data = store.load(path, trim=True)
        self.rows = data.points.shape[1]  # of the largest cloud
        crc = zlib.crc32("\n".join(data.class_names + data.official_split).encode())
        for array in (data.points, data.num_points, data.label):
            crc = zlib.crc32(array.data, crc)
        # What a run folder and a result record of their data.
        self.identity: dict[str, Any] = {"path": str(path.resolve()), "source": data.source}
        self.identity |= {"synthetic": data.synthetic, "crc32": f"{crc:08x}"}

    def pool(self, shapes: np.ndarray) -> Pool:
        """Pools the masked shapes. All pools share one copy of the points, and one program."""
        points, num_points, *as_found = self._on_devices
        members = devices.replicate(member_table(self.data, shapes))
        return Pool(points, num_points, members, *as_found)

    @functools.cached_property
    def _on_devices(self) -> tuple:
        data = self.data
        return devices.replicate((data.points, data.num_points, single(data.radius), data.is_mesh))


def find(identity: dict[str, Any], named: str) -> Corpus:
    """Finds a run's data by its checksum: where it was, where its config says, or in data/."""
    name = Path(identity["path"]).name
    for path in (Path(identity["path"]), Path(named).expanduser(), Path("data", name)):
        if path.is_file():
            corpus = _load(path.resolve(), path.stat().st_mtime_ns)
            if corpus.identity["crc32"] == identity["crc32"]:
                return corpus
    raise UserError(f"{name}, which the run used, is missing or has changed. Restore it.")


@functools.lru_cache(2)
def _load(path: Path, written: int) -> Corpus:
    return Corpus(path)
