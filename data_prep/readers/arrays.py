"""Arrays, and other libraries' objects, as geometry."""

from typing import Any

import numpy as np

from data_prep.readers import columns, geometry


def from_object(value: Any, choice: str | None = None) -> geometry.Geometry:
    """An array, a pandas frame, or a cloud or mesh of trimesh, Open3D or laspy."""
    if hasattr(value, "to_records"):
        value = value.to_records(index=False)
    elif hasattr(value, "to_geometry"):  # trimesh's scene
        value = value.to_geometry()
    elif hasattr(value, "to_legacy"):  # Open3D's tensor classes
        value = value.to_legacy()
    if hasattr(value, "vertices"):
        faces = np.asarray(
            value.faces if hasattr(value, "faces") else getattr(value, "triangles", [])
        )
        return geometry.mesh(np.asarray(value.vertices), faces.reshape(-1, 3).astype(np.int64))
    if np.ma.isMaskedArray(value) and not value.dtype.names:
        value = value.astype(float).filled(np.nan)
    try:
        array = np.asarray(value.xyz if hasattr(value, "xyz") else getattr(value, "points", value))
    except ValueError:
        raise ValueError("has rows of different lengths") from None
    return from_array(array, choice)


def from_array(array: np.ndarray, choice: str | None = None) -> geometry.Geometry:
    """[points, 3 or more], an organised [height, width, 3 or more], or records with x, y and z."""
    if array.dtype.names:
        array, choice = _from_records(array.ravel(), choice), None
    if array.dtype.kind not in "fiu":
        raise ValueError(f"holds values of type {array.dtype}, not real numbers")
    if not array.size:
        raise ValueError("holds no points")
    if array.ndim == 3 and array.shape[2] > max(16, array.shape[0]):
        raise ValueError(
            f"has shape {list(array.shape)}: transpose it, so that x, y and z come last"
        )
    if array.ndim not in (2, 3) or array.shape[-1] < 3:
        raise ValueError(
            f"has shape {list(array.shape)}, where a cloud has [points, 3] or [height, width, 3], "
            "or is wider"
        )
    if array.ndim == 3 and _is_a_batch(array):
        raise ValueError(
            f"has shape {list(array.shape)}, and seems to be {len(array)} clouds, not one frame. "
            "Give each on its own"
        )
    table = array.reshape(-1, array.shape[-1])
    columns.check_upright(*table.shape)
    if choice:
        return geometry.cloud(table[:, columns.by_number(choice, table.shape[1])])
    columns.check_first_three(table[:, :3], table[:: max(1, len(table) // 1000), 3:])
    return geometry.cloud(table[:, :3])


def is_a_frame(array: np.ndarray) -> bool:
    """Unlike the clouds of a batch, a frame's rows change little from one to the next."""
    if len(array) < 64 or array.dtype.kind != "f":
        return False
    rows = np.nan_to_num(array[:, :: max(1, array.shape[1] // 16), :3].astype(np.float64) / 8)
    seen = rows.any(axis=2)
    near, far = (abs(rows - np.roll(rows, n, axis=0)).sum(axis=2)[seen] for n in (1, 30))
    return bool(seen.any() and np.median(near) < 0.1 * np.median(far))


def _is_a_batch(array: np.ndarray) -> bool:
    """In a sensor's frame, a point is nearer the next one in its row than one far along it."""
    if len(array) == 1 or array.shape[1] < 256:
        return False
    rows = np.nan_to_num(array[:: max(1, len(array) // 16), :, :3].astype(np.float64) / 4)
    rows = rows[rows.any(axis=2)]
    near, far = (abs(rows - np.roll(rows, n, axis=0)).sum(axis=1) for n in (1, 100))
    return bool(len(rows) and np.median(near) > 0.8 * np.median(far))


def _from_records(records: np.ndarray, choice: str | None) -> np.ndarray:
    names = list(records.dtype.names or ())
    found = columns.by_name(names, choice) or (choice and columns.by_number(choice, len(names)))
    if not found and not all(name.isdecimal() for name in names):  # pandas numbers unnamed columns
        columns.check_unnamed_header(names)
    return np.column_stack([records[names[column]] for column in found or range(len(names))])
