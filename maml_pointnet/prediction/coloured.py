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

    def __init__(self, out: Path, classes: Sequence[Any]) -> None:
        self._out, self._names = out, [*map(str, classes), UNKNOWN]
        self._is_file = out.suffix.lower() == ".ply"
        self._stems: collections.Counter[str] = collections.Counter()
        if self._is_file:
            _KIND.check(out)
        elif out.exists() and not out.is_dir():
            raise UserError(f"--ply takes a folder or a name that ends in .ply, and not {out}.")

    def write(self, file: File, found: LabelledScene) -> None:
        path, scene = _KIND.check(self._path(file), [file.path]), found.scene
        labels = np.array([*(one.answer.place for one in found.objects), -1])[scene.numbers]
        shades = [*map(colours.of_class, range(len(self._names) - 1)), colours.UNKNOWN]
        rgb = np.array([*shades, colours.GROUND], np.uint8)[labels]
        columns = [*scene.points.T, *rgb.T, scene.numbers, labels]
        header = ["ply", "format binary_little_endian 1.0", _MARK]
        header += [f"comment label {n} {json.dumps(name)}" for n, name in enumerate(self._names)]
        header += [f"element vertex {len(labels)}"]
        header += [f"property {_TYPES[kind]} {name}" for name, kind, *_ in _VERTEX.descr]
        with atomic.replacing(path) as stream:
            stream.write("\n".join([*header, "end_header\n"]).encode())
            stream.write(np.rec.fromarrays(columns, _VERTEX).tobytes())

    def _path(self, file: File) -> Path:
        stem = PurePath(file.shown).stem
        self._stems[stem.casefold()] += 1
        if not self._is_file:
            count = self._stems[stem.casefold()]
            return self._out / f"{stem}.labelled{count if count > 1 else ''}.ply"
        if self._stems.total() > 1:
            raise UserError(f"{self._out} holds one scene. For several, give --ply a folder.")
        return self._out
