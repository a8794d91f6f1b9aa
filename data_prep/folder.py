"""Prepares your own meshes or clouds, laid out as a folder per class.

    maml-pointnet prepare --source=shapes/ --out=data/shapes.h5

`maml-pointnet prepare modelnet40` and `maml-pointnet prepare shapenet` fetch and prepare those.
`maml-pointnet prepare scanobjectnn` reads a copy of that.
"""

import sys

from absl import flags

from data_prep import command, readers
from data_prep.coordinates import UP_AXES
from data_prep.errors import UserError
from data_prep.flag_help import UP_HELP
from data_prep.pipeline import Layout, ShapeFile
from data_prep.sources import Name, Source

_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def find_classes(source: Source) -> tuple[list[ShapeFile], list[str]]:
    """The files in `<class>/`, `<class>/<split>/` or `<split>/<class>/`, and the empty classes."""
    root = _root(source.folders)
    folders = {name[len(root) :] for name in source.folders if len(name) > len(root)}
    split_first = _only_splits(folders) and any(len(name) > 1 for name in folders)
    class_at, split_at = (1, 0) if split_first else (0, 1)
    found = []
    for name, file in source.shapes().items():
        below = name[len(root) :]
        if len(below) > class_at + 1:
            split = _SPLITS.get(below[split_at].lower(), "")
            found.append(ShapeFile(file, below[class_at], "/".join(below), split))
    if not found:
        raise UserError(
            f"{source.path} has no shapes in class folders. Give each class a folder of its own, "
            f"with files that end in one of {' '.join(readers.MODULES)}."
        )
    classes = {name[class_at] for name in folders if len(name) > class_at}
    empty = sorted(classes - {shape.class_name for shape in found})
    return found, [
        f"{source.path}: the class {name!r} is empty: it has no shape file" for name in empty
    ]


def find(source: Source, up: str | None = None) -> Layout:
    shapes, faults = find_classes(source)
    used = {shape.file for shape in shapes}
    if unused := [name[-1] for name, file in source.files.items() if file not in used]:
        print(
            f"Note: ignoring {len(unused)} files of other kinds or outside the class folders, "
            f"such as {', '.join(unused[:3])}.",
            file=sys.stderr,
        )
    return Layout(shapes, up, faults, as_found=True)


def _root(folders: set[Name]) -> Name:
    """The folders that merely enclose the data set."""
    root: Name = ()
    while len(tops := {name[:1] for name in folders}) == 1:
        inner = {name[1:] for name in folders if len(name) > 1}
        is_class = all(len(name) == 1 for name in inner) and _only_splits(inner)
        if is_class or _only_splits(tops):
            break
        root, folders = root + tops.pop(), inner
    return root


def _only_splits(folders: set[Name]) -> bool:
    return all(name[0].lower() in _SPLITS for name in folders)


if __name__ == "__main__":
    UP = flags.DEFINE_enum("up", None, list(UP_AXES), UP_HELP)
    command.run(lambda source: find(source, UP.value))
