"""Prepares ShapeNet-Part (Yi et al., 2016) or ShapeNetCore (Chang et al., 2015).

    maml-pointnet prepare shapenet --source=ShapeNetCore.zip

Without --source, it downloads ShapeNet-Part.
"""

import json
import re
import sys

from data_prep import command, split_lists, synsets
from data_prep.download import Download
from data_prep.errors import UserError
from data_prep.files import File
from data_prep.pipeline import Layout, ShapeFile
from data_prep.sources import Source

DOWNLOAD = Download(
    "https://huggingface.co/datasets/wangps/shapenet_segmentation/resolve/"
    "dbde146b974e1fc8628b47b1b1c4e50d8bc1a2ef/"
    "shapenetcore_partanno_segmentation_benchmark_v0_normal.zip",
    "sha256:0e26411700bae2da38ee8ecc719ba4db2e6e0133486e258665952ad5dfced0fe",
)

# Each captures the synset and the model's id. Where a model has several files, the first wins.
_LAYOUTS = (
    r"(\d{8})/([^/]+)/(?:models/model_normalized|model)\.obj",  # Core v2 and v1
    r"(\d{8})/points/([^/]+)\.\w+",  # Part
    r"(\d{8})/([^/]+)\.\w+",  # Part with normals
)


def find(source: Source) -> Layout:
    models = _models(source)
    if not models:
        raise UserError(
            f"{source.path} has no ShapeNet shapes: they lie in <synset>/points/<id>.pts, "
            "<synset>/<id>.txt or <synset>/<id>/models/model_normalized.obj. "
            "For a folder per class, use `maml-pointnet prepare folder`."
        )
    names = {}
    for _, file in source.named(r"synsetoffset2category\.txt"):
        names.update(file.parse_text(_parse_names))
    names.update(synsets.NAMES)
    splits = split_lists.read(source, r"shuffled_(train|val|test)_file_list\.json", _parse_split)

    filled = {synset for synset, _ in models}
    present = {name[-1] for name in source.folders if re.fullmatch(r"\d{8}", name[-1])}
    empty = (present - filled) & names.keys()
    faults = [f"{source.path}: the class {s} ({names[s]}) is empty" for s in sorted(empty)] + [
        f"{source.path}: the synset {s} has no name. Add 'Name {s}' to synsetoffset2category.txt"
        for s in sorted(filled - names.keys())
    ]
    shapes = [
        ShapeFile(file, names[synset], f"{synset}/{model}", splits.get(f"{synset}/{model}", ""))
        for (synset, model), file in _without_repeats(models).items()
        if synset in names
    ]
    return Layout(shapes, "y", faults)


def _models(source: Source) -> dict[tuple[str, str], File]:
    models: dict[tuple[str, str], File] = {}
    paths = {"/".join(name): file for name, file in source.shapes().items()}
    for layout in _LAYOUTS:
        for path, file in paths.items():
            # The title is part of the path because the source may be one synset's own folder.
            if match := re.search(f"/{layout}$", f"/{source.title}/{path}", re.I):
                models.setdefault((match[1], match[2]), file)
    return dict(sorted(models.items()))


def _without_repeats(models: dict[tuple[str, str], File]) -> dict[tuple[str, str], File]:
    """ShapeNetCore files some models under two synsets. Such a model stays in the first."""
    first: dict[str, File] = {}
    kept = {
        (synset, model): file
        for (synset, model), file in models.items()
        if first.setdefault(model, file) is file or file.digest() != first[model].digest()
    }
    if repeats := len(models) - len(kept):
        print(f"Note: {repeats} models are in several synsets; kept the first.", file=sys.stderr)
    return kept


def _parse_names(text: str) -> dict[str, str]:
    rows = re.findall(r"(\S.*?)\s+(\d{8})", text)
    return {synset: name.lower().replace(" ", "_") for name, synset in rows}


def _parse_split(text: str) -> list[str]:
    return [entry.removeprefix("shape_data/") for entry in json.loads(text or "[]")]


if __name__ == "__main__":
    command.run(find, "data/shapenet.h5", lambda: DOWNLOAD)
