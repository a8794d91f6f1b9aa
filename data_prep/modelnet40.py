"""Prepares ModelNet40 (Wu et al., 2015) from any of its three releases.

    maml-pointnet prepare modelnet40 --source=ModelNet40.zip

Without --source, it downloads the release that --release names.
"""

import dataclasses
from pathlib import PurePosixPath

from absl import flags

from data_prep import command, folder, shards, split_lists
from data_prep.download import Download
from data_prep.pipeline import Layout
from data_prep.sources import Source

DOWNLOADS = {
    "meshes": Download(
        "https://modelnet.cs.princeton.edu/ModelNet40.zip",
        "md5:79bcee68fdf02f581938ba15f4cdca51",
        " Or pass --release=hdf5, which comes from another host.",
    ),
    "hdf5": Download(
        "https://huggingface.co/datasets/Msun/modelnet40/resolve/"
        "d5dc795541800feeb7a4b3bd3142729a0d2adf7a/modelnet40_ply_hdf5_2048.zip",
        "sha256:f01b8189281fae5790e39deb9f3eca86e446b771bdc665c6ad05f28d039b20e7",
    ),
}


def find(source: Source) -> Layout:
    if found := shards.find(source):
        return Layout(found, up="y")
    shapes, faults = folder.find_classes(source)
    # Only modelnet40_normal_resampled has text clouds without train and test folders.
    resampled = all(s.file.suffix == ".txt" and not s.official_split for s in shapes)
    listed = split_lists.read(source, r"modelnet\d+_(train|test)\.txt", str.split)
    by_id = {}
    # One model may be there in two formats or in both parts: the test part wins, then the mesh.
    for shape in sorted(
        shapes,
        key=lambda s: (split_lists.PRECEDENCE.index(s.official_split), s.file.suffix == ".off"),
    ):
        stem = PurePosixPath(shape.id).stem
        # A name such as chair_0001 is a model's own; a bare number may start again in each part.
        own_name = stem.startswith(f"{shape.class_name}_")
        id_ = f"{shape.class_name}/{stem}" if own_name else shape.id
        split = shape.official_split or listed.get(stem, "")
        by_id[id_] = dataclasses.replace(shape, id=id_, official_split=split)
    return Layout([by_id[id_] for id_ in sorted(by_id)], "y" if resampled else None, faults)


if __name__ == "__main__":
    RELEASE = flags.DEFINE_enum(
        "release",
        "meshes",
        list(DOWNLOADS),
        "What to download: 2.0 GB of meshes or 0.4 GB of clouds.",
    )
    command.run(find, "data/modelnet40.h5", lambda: DOWNLOADS[RELEASE.value])
