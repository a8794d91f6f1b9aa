"""Stanford PLY meshes and clouds, in text and binary."""

import re
from typing import Any, BinaryIO

import numpy as np
from trimesh.exchange.ply import load_ply
from trimesh.geometry import triangulate_quads

from data_prep.readers import geometry

_MAX_HEADER_BYTES = 1 << 16


def read(stream: BinaryIO) -> geometry.Geometry:
    header, end, _ = stream.read(_MAX_HEADER_BYTES).partition(b"end_header")
    if b"ply" not in header[:8].lower() or not end:
        raise ValueError("is truncated or not PLY: it has no complete header")
    stream.seek(0)
    try:
        loaded = load_ply(stream, fix_texture=False, skip_materials=True)
    except ValueError as error:
        if "unexpected length" not in str(error):
            raise
        raise ValueError(
            "is truncated, or is binary PLY that mixes polygons of different sizes (export it "
            "with triangles, or as text): its length is not what the header promises"
        ) from error
    # trimesh accepts a text file that ends early, and a binary one that ends before its faces.
    for name, count in re.findall(rb"(?m)^element +(vertex|face) +(\d+)", header):
        element = loaded["metadata"]["_ply_raw"].get(name.decode(), {})
        geometry.check_promise(int(count), _complete_rows(element), f"{name.decode()} rows")
    faces = triangulate_quads(loaded.get("faces", []))
    return geometry.mesh(loaded.get("vertices", np.empty((0, 3))), faces)


def _complete_rows(element: dict[str, Any]) -> int:
    data = element.get("data", [])
    if not isinstance(data, dict):
        return len(data)
    # Text comes as a column for each property, made of Python objects if the rows are uneven.
    return min(
        sum(np.size(cell) >= (3 if name.startswith("vertex_ind") else 1) for cell in column)
        if column.dtype == object and name != "texcoord"
        else len(column)
        for name, column in data.items()
    )
