"""Bytes to geometry, a module per format. Each has `read(stream)` and raises ValueError."""

import importlib
from typing import BinaryIO

from data_prep.readers.geometry import Geometry

# Imported on first use, since trimesh, pypcd4 and laspy take a while to load.
MODULES = {
    ".csv": "text",
    ".glb": "glb",
    ".las": "las",
    ".laz": "las",
    ".npy": "npy",
    ".obj": "obj",
    ".off": "off",
    ".pcd": "pcd",
    ".ply": "ply",
    ".pts": "text",
    ".stl": "stl",
    ".txt": "text",
    ".xyz": "text",
}


def read(stream: BinaryIO, suffix: str) -> Geometry:
    """Parses `stream` as the format that the file extension `suffix` names."""
    if (module := MODULES.get(suffix.lower())) is None:
        raise ValueError(f"is not of a known kind. Convert it to one of {' '.join(MODULES)}")
    return importlib.import_module(f"{__name__}.{module}").read(stream)
