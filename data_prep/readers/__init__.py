"""Bytes to geometry, a module per format, whose `read(stream, context)` raises ValueError."""

import importlib
from typing import BinaryIO

from data_prep.readers.geometry import Context, Geometry

# Imported on first use, since the libraries behind some take a while to load.
MODULES = {
    ".3mf": "threemf",
    ".asc": "text",
    ".bin": "kitti",
    ".csv": "text",
    ".e57": "e57",
    ".glb": "gltf",
    ".gltf": "gltf",
    ".las": "las",
    ".laz": "las",
    ".npy": "npy",
    ".npz": "npz",
    ".obj": "obj",
    ".off": "off",
    ".pcd": "pcd",
    ".ply": "ply",
    ".pts": "text",
    ".ptx": "ptx",
    ".step": "step",
    ".stl": "stl",
    ".stp": "step",
    ".txt": "text",
    ".xyz": "text",
}


def read(stream: BinaryIO, suffix: str, context: Context | None = None) -> Geometry:
    """Parses `stream` as the format that the file extension `suffix` names."""
    if (module := MODULES.get(suffix.lower())) is None:
        raise ValueError(f"is not of a known kind. Convert it to one of {' '.join(MODULES)}")
    return importlib.import_module(f"{__name__}.{module}").read(stream, context or Context())
