"""The layout of `modelnet40_ply_hdf5_2048`: HDF5 shards beside a list of class names."""

import dataclasses

from data_prep import clouds, store
from data_prep.errors import UserError
from data_prep.files import File
from data_prep.readers import shard
from data_prep.sampling import Sampling
from data_prep.sources import Source


@dataclasses.dataclass(frozen=True)
class Shard:
    file: File
    name: str
    official_split: str
    class_names: list[str]

    def read(self, sampling: Sampling) -> list[store.Shape]:
        with self.file.open() as stream:
            rows = shard.read(stream, self.class_names)
        return [
            store.Shape(
                clouds.from_array(points, sampling, f"{self.file}, row {row}"),
                class_name,
                f"{class_name}/{self.name}_{row}",
                self.official_split,
            )
            for row, (points, class_name) in enumerate(rows)
        ]


def find(source: Source) -> list[Shard]:
    """Empty if the source has another layout."""
    files = {m[1]: (m[2].lower(), f) for m, f in source.named(r"(ply_data_(train|test)\w*)\.h5")}
    if not files:
        return []
    if not (lists := [file for _, file in source.named(r"shape_names\.txt")]):
        raise UserError(
            f"{source.path} has HDF5 shards but no shape_names.txt to name their labels. "
            "Pass the whole of modelnet40_ply_hdf5_2048."
        )
    class_names = lists[0].parse_text(str.split)
    return [Shard(file, name, split, class_names) for name, (split, file) in files.items()]
