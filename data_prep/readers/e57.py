"""ASTM E57, from survey scanners: all of a file's scans, each where its pose puts it."""

import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pye57

from data_prep.readers import geometry


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    if stream.read(8) != b"ASTM-E57":
        raise ValueError("is not an E57 file")
    stream.seek(0)
    # The library reads only named files, and the stream may be a member of an archive.
    with tempfile.TemporaryDirectory() as scratch:
        with (path := Path(scratch, "scan.e57")).open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        try:
            with pye57.E57(str(path)) as file:
                scans = range(file.scan_count)
                geometry.check_point_limit(sum(file.get_header(i).point_count for i in scans))
                points = [_points(file, index) for index in scans]
        except pye57.libe57.E57Exception as error:
            raise ValueError("is truncated or damaged: it fails E57's own checks") from error
    return geometry.cloud(np.concatenate([np.empty((0, 3)), *points]))


def _points(file: pye57.E57, index: int) -> np.ndarray:
    header = file.get_header(index)
    if not header.point_count:
        return np.empty((0, 3))
    fields = file.read_scan(index, ignore_missing_fields=True)
    points = np.stack([fields[f"cartesian{axis}"] for axis in "XYZ"], axis=1)
    # The pose has moved any missed returns that were not flagged to the scanner's place.
    return points[(points != header.translation).any(axis=1)] if header.has_pose() else points
