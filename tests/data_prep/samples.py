"""Small shapes, and writers of the formats that are independent of the readers."""

import io
import struct
from pathlib import Path

import numpy as np

# A house: a square floor, pentagonal gables, square walls and a roof of triangles. The
# coordinates are exact in float32.
VERTICES = np.array(
    [[x, y, z] for y in (0, 3) for x, z in [(0, 0), (2, 0), (2, 1), (0.75, 1.75), (0, 1)]]
)
POLYGONS = [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9], [0, 1, 6, 5], [1, 2, 7, 6], [2, 3, 8], [2, 8, 7]]
TRIANGLES = [
    *([0, 1, 2], [0, 2, 3], [0, 3, 4], [5, 6, 7], [5, 7, 8], [5, 8, 9]),
    *([0, 1, 6], [0, 6, 5], [1, 2, 7], [1, 7, 6], [2, 3, 8], [2, 8, 7]),
]


def points(count=40, seed=0):
    """Multiples of 1/8, which every format stores exactly."""
    return np.random.default_rng(seed).integers(-4000, 4000, (count, 3)) / 8


def rows(table, template="{} {} {}", end="\n"):
    return "".join(template.format(*map(float, row)) + end for row in table)


def off(vertices=VERTICES, faces=TRIANGLES, header="OFF\n", vertex="{} {} {}", after_face=""):
    listed = "".join(f"{len(f)} {' '.join(map(str, f))}{after_face}\n" for f in faces)
    return f"{header}{len(vertices)} {len(faces)} 0\n{rows(vertices, vertex)}{listed}"


def obj(vertices=VERTICES, faces=TRIANGLES, corner="{0}", first_index=1):
    listed = (" ".join(corner.format(i + first_index) for i in face) for face in faces)
    return rows(vertices, "v {} {} {}") + "".join(f"f {face}\n" for face in listed)


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def ply(vertices=VERTICES, faces=TRIANGLES, form="ascii"):
    header = (
        f"ply\nformat {form} 1.0\nelement vertex {len(vertices)}\n"
        + "".join(f"property double {axis}\n" for axis in "xyz")
        + f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    if form == "ascii":
        return (header + off(vertices, faces).split("\n", 2)[2]).encode()
    order = ">" if "big" in form else "<"
    packed = b"".join(struct.pack(f"{order}B{len(f)}i", len(f), *f) for f in faces)
    return header.encode() + np.asarray(vertices, f"{order}f8").tobytes() + packed


def text_stl(faces=TRIANGLES):
    facet = "facet normal 0 0 1\nouter loop\n{}endloop\nendfacet\n"
    facets = "".join(facet.format(rows(VERTICES[f], "vertex {} {} {}")) for f in faces)
    return f"solid house\n{facets}endsolid house\n"


def binary_stl():
    facets = (struct.pack("<12fH", 0, 0, 1, *VERTICES[f].ravel(), 0) for f in TRIANGLES)
    return b"solid, yet binary".ljust(80) + struct.pack("<I", len(TRIANGLES)) + b"".join(facets)


def normalised(cloud):
    centred = cloud - cloud.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=1).max()


def assert_same_points(actual, expected):
    """Equal as sets of points."""
    assert actual.shape == expected.shape
    distances = np.linalg.norm(actual[:, None] - expected, axis=2)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 1e-5


def write(root: Path, files: dict[str, str | bytes]) -> Path:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root
