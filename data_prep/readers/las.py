"""Survey scans: LAS, and its compressed form LAZ."""

import os
from typing import BinaryIO

import laspy
import numpy as np

from data_prep.readers import geometry

_CHUNK_POINTS = 1 << 20
_UNCHUNKED = b"\x01\x00"  # how the compressor's record starts in LASzip 1.x


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    try:
        reader = laspy.open(stream, closefd=False, read_evlrs=False)
    except (laspy.LaspyException, ValueError) as error:
        raise ValueError("is truncated or not LAS: it has no complete header") from error
    with reader:
        header = reader.header
        if not header.are_points_compressed:
            room = max(0, size - header.offset_to_point_data) // header.point_format.size
            geometry.check_promise(header.point_count, room, "points")
        elif any(vlr.record_data[:2] == _UNCHUNKED for vlr in header.vlrs.get("LasZipVlr")):
            raise ValueError(
                "was compressed by LASzip 1.x, which is not read. Save it again as LAS or LAZ, "
                "with a current laszip, PDAL or CloudCompare"
            )
        geometry.check_point_limit(header.point_count)
        try:
            chunks = [
                np.stack([chunk.X, chunk.Y, chunk.Z], axis=1) * header.scales + header.offsets
                for chunk in reader.chunk_iterator(_CHUNK_POINTS)
            ]
        except (RuntimeError, ValueError) as error:
            raise ValueError("is truncated or damaged: its points do not decompress") from error
    points = np.concatenate([np.empty((0, 3)), *chunks])
    geometry.check_promise(header.point_count, len(points), "points")
    return geometry.cloud(points)
