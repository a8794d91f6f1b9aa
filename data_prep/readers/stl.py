"""STL meshes, in text and binary."""

import os
from typing import BinaryIO

import numpy as np
from trimesh.exchange.stl import HeaderError, load_stl_ascii, load_stl_binary

from data_prep.readers import geometry

_TAIL_BYTES = 1024


def read(stream: BinaryIO) -> geometry.Geometry:
    try:
        loaded = load_stl_binary(stream)
    except HeaderError:
        # trimesh would silently drop a solid that lacks its end.
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL_BYTES))
        if b"endsolid" not in stream.read().lower().rpartition(b"vertex ")[2]:
            raise ValueError(
                "is truncated or not STL: it has neither the length that a binary header "
                "promises nor the `endsolid` of a text file"
            ) from None
        stream.seek(0)
        loaded = load_stl_ascii(stream)
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    vertices = np.concatenate([np.empty((0, 3), np.float32), *(s["vertices"] for s in solids)])
    return geometry.mesh(vertices, np.arange(len(vertices)).reshape(-1, 3))
