"""STL meshes, in text and binary."""

import io
import re
from typing import BinaryIO

import numpy as np

from data_prep.readers import geometry, lines

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    data = stream.read()
    # A binary file may start with "solid" too. Text, read as a count, promises over 7 GB.
    count = int.from_bytes(data[80:_HEADER_BYTES], "little")
    room = (len(data) - _HEADER_BYTES) // _FACET.itemsize
    if 0 < count <= room:
        spare = data[_HEADER_BYTES + count * _FACET.itemsize :]
        if not len(spare) % _FACET.itemsize and len(set(spare)) > 2:
            raise ValueError(
                f"holds {room:,} triangles, but its header says {count:,}. Export it again"
            )
        vertices = np.frombuffer(data, _FACET, count, _HEADER_BYTES)["corners"].reshape(-1, 3)
    else:
        vertices = _text(data, count, room)
    return geometry.mesh(vertices, np.arange(len(vertices)).reshape(-1, 3))


def _text(data: bytes, count: int, room: int) -> np.ndarray:
    with lines.decode(io.BytesIO(data)) as stream:
        text = stream.read().lower()
    if not re.search(r"\bfacet\s[\s\S]{0,200}\bvertex\s", text[:4096]):
        if "\0" in text[:_HEADER_BYTES]:
            geometry.check_promise(count, max(room, 0), "triangles")
        raise ValueError("is not STL, or holds no triangle")
    rows = re.findall(r"vertex\s+((?:[-+.\d]|nan|inf)\S*[ \t]+\S+[ \t]+\S+)", text)
    if not rows or len(rows) % 3 or not re.search(r"end\s*solid", text[text.rfind(rows[-1]) :]):
        raise ValueError("is truncated: it has no `endsolid` after its last whole triangle")
    return lines.coordinates(rows)
