"""Survey scans: LAS, and its compressed form LAZ."""

import os
from typing import BinaryIO

import laspy
import numpy as np

from data_prep.readers import geometry

_CHUNK_POINTS = 1 << 20


def read(stream: BinaryIO) -> geometry.Geometry:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    with laspy.open(stream, closefd=False, read_evlrs=False) as reader:
        header = reader.header
        if not header.are_points_compressed:
            room = max(0, size - header.offset_to_point_data) // header.point_format.size
            geometry.check_promise(header.point_count, room, "points")
        geometry.check_point_limit(header.point_count)
        # The stored integers times their scales; the offset would only cost precision.
        chunks = [
            np.stack([chunk.X, chunk.Y, chunk.Z], axis=1) * header.scales
            for chunk in reader.chunk_iterator(_CHUNK_POINTS)
        ]
    points = np.concatenate([np.empty((0, 3)), *chunks])
    geometry.check_promise(header.point_count, len(points), "points")
    return geometry.cloud(points)
