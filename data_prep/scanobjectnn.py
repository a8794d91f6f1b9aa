"""Prepares ScanObjectNN (Uy et al., 2019) from a local copy of its h5_files.

    maml-pointnet prepare scanobjectnn --source=h5_files.zip --variant=OBJ_BG

Its authors hand it out on request, so it is never downloaded.
"""

from absl import flags

from data_prep import command
from data_prep.errors import UserError
from data_prep.pipeline import Layout
from data_prep.shards import Shard
from data_prep.sources import Source

# In the order of the files' labels.
CLASSES = ["bag", "bin", "box", "cabinet", "chair", "desk", "display", "door", "shelf", "table"]
CLASSES += ["bed", "pillow", "sink", "sofa", "toilet"]
# The folder, and how the files' names end.
VARIANTS = {
    "OBJ_ONLY": ("main_split_nobg", ""),
    "OBJ_BG": ("main_split", ""),
    "PB_T50_RS": ("main_split", "_augmentedrot_scale75"),
}


def find(source: Source, variant: str) -> Layout:
    (folder, ending), shards = VARIANTS[variant], []
    for start, part in (("training", "train"), ("test", "test")):
        wanted = folder, f"{start}_objectdataset{ending}.h5"
        files = (f for name, f in source.files.items() if (source.title, *name)[-2:] == wanted)
        if not (file := next(files, None)):
            raise UserError(
                f"{source.path} has no {'/'.join(wanted)}. Pass the whole of ScanObjectNN's "
                "h5_files, or another --variant."
            )
        shards.append(Shard(file, part, part, CLASSES))
    return Layout(shards, up="y")


if __name__ == "__main__":
    VARIANT = flags.DEFINE_enum(
        "variant", "OBJ_BG", list(VARIANTS), "Without background, with it, or also displaced."
    )
    command.run(lambda source: find(source, VARIANT.value), "data/scanobjectnn.h5")
