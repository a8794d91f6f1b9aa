"""Writes labelled scenes as PLY files, for CloudCompare and the like."""

import collections
import json
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from data_prep import atomic, outputs
from data_prep.errors import UserError
from data_prep.files import File
from data_prep.sources import is_collection
from maml_pointnet.plots import colours
from maml_pointnet.prediction.classifier import LabelledScene
from maml_pointnet.prediction.labels import UNKNOWN

_MARK = "comment labelled by maml-pointnet"
_KIND = outputs.Kind("a labelled scene", (".ply",), lambda p: _MARK.encode() in outputs.head(p))
_TYPES = {"<f8": "double", "|u1": "uchar", "<i4": "int"}
# CloudCompare takes a property that starts with "scalar_" as a scalar field.
_VERTEX = np.dtype(
    [(axis, "<f8") for axis in "xyz"]
    + [(channel, "u1") for channel in ("red", "green", "blue")]
    + [("scalar_object", "<i4"), ("scalar_label", "<i4")]
)


class Coloured:
    """`out` is a folder, which gets a file for each scene, or one scene's PLY file."""

    def __init__(self, out: Path, scans: Sequence[str]) -> None:
        self._out = out
        self._is_file = out.suffix.lower() == ".ply"
        self._stems: collections.Counter[str] = collections.Counter()
        if self._is_file and (len(scans) > 1 or scans[0] == "-" or is_collection(Path(scans[0]))):
            raise UserError(f"{out} would hold one scene. For several, give --ply a folder.")
        if not self._is_file and out.exists() and not out.is_dir():
            raise UserError(f"--ply takes a folder or a name that ends in .ply, and not {out}.")
        _KIND.check(out if self._is_file else out / ".labelled.ply")

    def write(self, file: File, found: LabelledScene, classes: Sequence[Any]) -> Path:
        names = [*map(str, classes), UNKNOWN]
        path, scene = _KIND.check(self._path(file), [file.path]), found.scene
        labels = np.array([*(one.answer.place for one in found.objects), -1])[scene.numbers]
        rgb = np.array([*colours.of_labels(len(classes)), colours.GROUND], np.uint8)[labels]
        columns = [*scene.points.T, *rgb.T, scene.numbers, labels]
        header = ["ply", "format binary_little_endian 1.0", _MARK]
        header += [f"comment label {n} {json.dumps(name)}" for n, name in enumerate(names)]
        header += [f"element vertex {len(labels)}"]
        header += [f"property {_TYPES[kind]} {name}" for name, kind, *_ in _VERTEX.descr]
        with atomic.replacing(path) as stream:
            stream.write("\n".join([*header, "end_header\n"]).encode())
            stream.write(np.rec.fromarrays(columns, _VERTEX).tobytes())
        return path

    def _path(self, file: File) -> Path:
        stem = PurePath(file.shown).stem
        self._stems[stem.casefold()] += 1
        count = self._stems[stem.casefold()]
        name = f"{stem}.labelled{count if count > 1 else ''}.ply"
        return self._out if self._is_file else self._out / name
